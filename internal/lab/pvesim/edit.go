package pvesim

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"pvebox/internal/lab/pvesim/schema"
)

// edit is one request's changes to a guest's options.
type edit struct {
	set             Options
	deletes, revert []string
}

// guestOptions returns those of a call's parameters that are options of the guest.
func guestOptions(c *call, options schema.Object) Options {
	set := Options{}
	for key, value := range c.params {
		if _, isOption := options.Lookup(key); isOption {
			set[key] = value
		}
	}
	return set
}

func readEdit(c *call, g *guest) (edit, error) {
	e := edit{guestOptions(c, g.schema.Options), schema.SplitList(c.params["delete"]), schema.SplitList(c.params["revert"])}
	if len(e.set)+len(e.deletes)+len(e.revert) == 0 {
		return e, die("no options specified")
	}
	for verb, keys := range map[string][]string{"delete": e.deletes, "revert": e.revert} {
		for _, key := range keys {
			if _, known := g.schema.Options.Lookup(key); !known {
				return e, badParam(verb, "unknown option '%s'", key)
			}
			if e.set.has(key) || verb == "delete" && slices.Contains(e.revert, key) {
				return e, badParam(verb, "you can't use '-%s' and '-%s %[1]s' at the same time", key, verb)
			}
		}
	}
	return e, nil
}

// stored returns a plain value as it reads back from the file.
func (g *guest) stored(key, value string) (string, error) {
	switch {
	case key == "description":
		return storedDescription(g.kind, value), nil
	case strings.ContainsAny(value, "\r\n"):
		return "", die("unable to parse value of '%s' - property contains a line feed", key)
	}
	return cmp.Or(strings.TrimSpace(value), " "), nil
}

// tidy removes what a config file cannot hold.
func (g *guest) tidy() {
	if g.current["description"] == "" {
		delete(g.current, "description")
	}
}

// datacenterValue returns one key of a datacenter option that is a property string.
func (s *Sim) datacenterValue(option, key string) string {
	return schema.Object{}.Read(s.datacenter[option])[key]
}

func (s *Sim) normalTags(text string) string {
	if !among(s.datacenterValue("tag-style", "case-sensitive"), "1 on yes true") {
		text = strings.ToLower(text)
	}
	var tags []string
	for _, tag := range schema.SplitList(text) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	if s.datacenterValue("tag-style", "ordering") != "config" {
		slices.SortStableFunc(tags, func(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) })
	}
	return strings.Join(tags, ";")
}

// checkTagAccess keeps registered tags for those who may modify the system.
func (s *Sim) checkTagAccess(c *call, before, after string) error {
	for _, tag := range schema.SplitList(s.datacenter["registered-tags"]) {
		if slices.Contains(schema.SplitList(before), tag) != slices.Contains(schema.SplitList(after), tag) {
			return s.require(c, "/", "Sys.Modify")
		}
	}
	return nil
}

// checkBridgeAccess asks for SDN.Use on a NIC's bridge, or on each of its VLANs.
func (s *Sim) checkBridgeAccess(c *call, nic Options) error {
	if nic["bridge"] == "" {
		return nil
	}
	path := s.bridgePath(nic["bridge"])
	vlans := schema.SplitList(nic["tag"] + ";" + nic["trunks"])
	if len(vlans) == 0 {
		return s.require(c, path, "SDN.Use")
	}
	for _, vlan := range vlans {
		if err := s.require(c, path+"/"+vlan, "SDN.Use"); err != nil {
			return err
		}
	}
	return nil
}

// requireOnGuest also accepts the privilege on the pool that a new guest is made in.
func (s *Sim) requireOnGuest(c *call, g *guest, anyOf ...string) error {
	if pool := c.params["pool"]; pool != "" && s.can(c, "/pool/"+pool, anyOf...) {
		return nil
	}
	return s.require(c, g.aclPath(), anyOf...)
}

func checkSSHKeys(text string) error {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			return die("SSH public key validation error")
		}
	}
	return nil
}

// firstError returns the first of several checks that failed.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

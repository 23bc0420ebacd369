package pvesim

import (
	"net/netip"
	"slices"
	"strings"
)

// ipSet is a named list of networks. A guest's "ipfilter-netN" has all that the NIC may send from.
type ipSet struct {
	comment string
	entries []Options
}

func (s *Sim) findSet(f *firewallFile, reference string) *ipSet {
	if name, own := strings.CutPrefix(reference, "guest/"); own || f.sets[name] != nil {
		return f.sets[name]
	}
	return s.firewalls.cluster.sets[strings.TrimPrefix(reference, "dc/")]
}

func (s *Sim) setRoutes(scope firewallScope) []route {
	with := func(handle func(*call, *ipSet) (reply, error)) handler {
		return func(c *call) (reply, error) {
			set := scope.file(c).sets[c.params["name"]]
			if set == nil {
				return nil, die("no such IPSet '%s'", c.params["name"])
			}
			return handle(c, set)
		}
	}
	path := scope.path + "/ipset"
	return []route{
		on("GET "+path, scope.read, func(c *call) (reply, error) { return withDigest(scope.file(c).setIndex()), nil }),
		on("POST "+path, scope.write, func(c *call) (reply, error) { return nil, scope.file(c).saveSet(c) }),
		on("GET "+path+"/{name}", scope.read, with(func(_ *call, set *ipSet) (reply, error) { return withDigest(set.entries), nil })),
		on("POST "+path+"/{name}", scope.write, with(addToSet)),
		on("DELETE "+path+"/{name}/{cidr}", scope.write, with(removeFromSet)),
		// Nothing looks for rules that name the set. They are skipped from then on.
		on("DELETE "+path+"/{name}", scope.write, with(func(c *call, set *ipSet) (reply, error) {
			if len(set.entries) > 0 && !c.params.on("force") {
				return nil, die("IPSet '%s' is not empty", c.params["name"])
			}
			delete(scope.file(c).sets, c.params["name"])
			return nil, nil
		})),
	}
}

func (f *firewallFile) setIndex() (index []Options) {
	for _, name := range sortedKeys(f.sets) {
		index = append(index, commented(Options{"name": name}, f.sets[name].comment))
	}
	return index
}

// saveSet creates a set, or renames the one that "rename" names.
func (f *firewallFile) saveSet(c *call) error {
	name, old, set := c.params["name"], c.params["rename"], &ipSet{}
	if old != "" {
		if err := checkListDigest(c, f.setIndex()); err != nil {
			return err
		}
		set = f.sets[old]
	}
	switch {
	case !firewallName.MatchString(name):
		return badParam("name", "value does not match the regex pattern")
	case set == nil:
		return badParam("name", "IPSet '%s' does not exist", old)
	case f.sets[name] != nil && name != old:
		return badParam("name", "IPSet '%s' already exists", name)
	}
	if delete(f.sets, old); c.params.has("comment") {
		set.comment = c.params["comment"]
	}
	f.sets[name] = set
	return nil
}

func networkOf(cidr string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(cidr); err == nil {
		return address.Prefix(address.BitLen())
	}
	return netip.ParsePrefix(cidr)
}

func addToSet(c *call, set *ipSet) (reply, error) {
	network, err := networkOf(c.params["cidr"])
	cidr := network.Masked().String()
	if network.IsSingleIP() {
		cidr = network.Addr().String()
	}
	switch {
	case err != nil:
		return nil, badParam("cidr", "value does not look like a valid IP address or CIDR network")
	case slices.ContainsFunc(set.entries, func(e Options) bool { return e["cidr"] == cidr }):
		return nil, badParam("cidr", "address '%s' already exists", cidr)
	case network.Bits() == 0:
		return nil, badParam("cidr", "a zero prefix is not allowed in ipset entries")
	}
	entry := commented(Options{"cidr": cidr}, c.params["comment"])
	if c.params.on("nomatch") {
		entry["nomatch"] = "1"
	}
	set.entries = slices.Insert(set.entries, 0, entry)
	return nil, nil
}

// removeFromSet succeeds for an entry that is not there.
func removeFromSet(c *call, set *ipSet) (reply, error) {
	if err := checkListDigest(c, set.entries); err != nil {
		return nil, err
	}
	set.entries = slices.DeleteFunc(set.entries, func(e Options) bool { return e["cidr"] == c.params["cidr"] })
	return nil, nil
}

// holds lets the narrowest entry around an address decide.
func (set *ipSet) holds(address netip.Addr) bool {
	bits, inside := -1, false
	for _, entry := range set.entries {
		if network, _ := networkOf(entry["cidr"]); network.Contains(address) && network.Bits() > bits {
			bits, inside = network.Bits(), !entry.on("nomatch")
		}
	}
	return inside
}

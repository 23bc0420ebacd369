package pvesim

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const noAccess = "NoAccess"

// access is the cluster's user configuration.
type access struct {
	users   map[string]*user
	groups  map[string]string   // comment by name
	roles   map[string][]string // privileges by name
	builtin map[string]bool
	acl     map[string]map[subject]holding // by path
	tickets map[string]ticket
}

// subject is whom an ACL entry is for.
type subject struct{ kind, id string } // kind: user, group or token

// holding maps roles, or privileges, to whether they propagate. False still means held.
type holding map[string]bool

// builtinRoles returns Proxmox's roles. Each area has privileges at four levels,
// and each level has those below it.
func builtinRoles(major int) map[string][]string {
	type levels struct{ root, admin, user, audit string }
	vm := levels{
		admin: "VM.Config.Disk VM.Config.CPU VM.Config.Memory VM.Config.Network VM.Config.HWType VM.Config.Options " +
			"VM.Allocate VM.Clone VM.Migrate VM.Snapshot VM.Snapshot.Rollback",
		user:  "VM.Config.CDROM VM.Config.Cloudinit VM.Console VM.Backup VM.PowerMgmt",
		audit: "VM.Audit",
	}
	if major >= 9 {
		vm.admin += " VM.GuestAgent.Unrestricted VM.Replicate"
		vm.user += " VM.GuestAgent.FileRead VM.GuestAgent.FileWrite VM.GuestAgent.FileSystemMgmt"
		vm.audit += " VM.GuestAgent.Audit"
	} else {
		vm.admin += " VM.Monitor"
	}
	roles := map[string][]string{noAccess: {}, "PVETemplateUser": {"VM.Audit", "VM.Clone"}}
	grant := func(role string, lists ...string) {
		all := append(roles[role], strings.Fields(strings.Join(lists, " "))...)
		slices.Sort(all)
		roles[role] = slices.Compact(all)
	}
	for area, l := range map[string]levels{
		"VM":        vm,
		"Sys":       {"Sys.PowerMgmt Sys.Modify Sys.Incoming Sys.AccessNetwork Permissions.Modify", "Sys.Console Sys.Syslog", "", "Sys.Audit"},
		"Datastore": {"", "Datastore.Allocate Datastore.AllocateTemplate", "Datastore.AllocateSpace", "Datastore.Audit"},
		"SDN":       {"", "SDN.Allocate", "SDN.Use", "SDN.Audit"},
		"User":      {"Realm.Allocate", "User.Modify Group.Allocate Realm.AllocateUser", "", ""},
		"Pool":      {"", "Pool.Allocate", "Pool.Audit", "Pool.Audit"},
		"Mapping":   {"Mapping.Modify", "", "Mapping.Use", "Mapping.Audit"},
	} {
		grant("Administrator", l.root, l.admin, l.user, l.audit)
		grant("PVEAdmin", l.admin, l.user, l.audit)
		grant("PVEAuditor", l.audit)
		grant("PVE"+area+"Admin", l.admin, l.user, l.audit)
		if l.user != "" {
			grant("PVE"+area+"User", l.user, l.audit)
		}
	}
	grant("PVEMappingAdmin", "Mapping.Modify")
	return roles
}

// rolesAt walks down to path. At each step a user's entry beats a group's, and replaces what was inherited.
func (a *access) rolesAt(id, path string) holding {
	steps := []string{"/"}
	for i := 1; i <= len(path) && path != "/"; i++ {
		if i == len(path) || path[i] == '/' {
			steps = append(steps, path[:i])
		}
	}
	own, groups := subject{"token", id}, []string(nil)
	if u := a.users[id]; u != nil {
		own, groups = subject{"user", id}, u.groups
	}
	roles := holding{}
	for _, step := range steps {
		found := holding{}
		take := func(who subject) {
			for role, propagate := range a.acl[step][who] {
				if propagate || step == path {
					found[role] = found[role] || propagate
				}
			}
		}
		if take(own); len(found) == 0 {
			for _, group := range groups {
				take(subject{"group", group})
			}
		}
		if len(found) > 0 {
			roles = found
		}
	}
	return roles
}

// poolsOf returns the pools whose ACLs also reach path.
func (s *Sim) poolsOf(path string) (pools []string) {
	if id, isGuest := strings.CutPrefix(path, "/vms/"); isGuest {
		vmid, _ := strconv.Atoi(id)
		if g := s.guests[vmid]; g != nil && g.pool != "" {
			return []string{g.pool}
		}
	} else if id, isStorage := strings.CutPrefix(path, "/storage/"); isStorage {
		for name, p := range s.pools {
			if slices.Contains(p.storages, id) {
				pools = append(pools, name)
			}
		}
	}
	return pools
}

// rolesOf returns the sets of roles that bound a user or token on path. A
// token with separate privileges has two: its own and its user's.
func (s *Sim) rolesOf(id, path string) []holding {
	owner, tokenName, isToken := strings.Cut(id, "!")
	switch u := s.access.users[owner]; {
	case u == nil || isToken && u.tokens[tokenName] == nil:
		return []holding{nil}
	case isToken && u.tokens[tokenName].conf.on("privsep"):
		return []holding{s.granted(id, path), s.granted(owner, path)}
	}
	return []holding{s.granted(owner, path)}
}

func (s *Sim) granted(id, path string) holding {
	if id == RootUser {
		return holding{"Administrator": true}
	}
	roles := s.access.rolesAt(id, path)
	for _, pool := range s.poolsOf(path) {
		for role := range s.access.rolesAt(id, "/pool/"+pool) {
			if _, direct := roles[role]; !direct {
				roles[role] = false
			}
		}
	}
	if _, barred := roles[noAccess]; barred {
		return nil
	}
	return roles
}

// gives reports whether every one of the sets has a role with the privilege.
func (a *access) gives(sets []holding, privilege string) (held, propagates bool) {
	held, propagates = true, true
	for _, roles := range sets {
		found, foundPropagating := false, false
		for role, propagate := range roles {
			if slices.Contains(a.roles[role], privilege) {
				found, foundPropagating = true, foundPropagating || propagate
			}
		}
		held, propagates = held && found, propagates && foundPropagating
	}
	return held, propagates
}

// privileges returns what a user or token holds on path.
func (s *Sim) privileges(id, path string) holding {
	sets, all := s.rolesOf(id, path), holding{}
	for _, privilege := range s.access.roles["Administrator"] {
		if held, propagates := s.access.gives(sets, privilege); held {
			all[privilege] = propagates
		}
	}
	return all
}

// can reports whether the caller holds any of the privileges on path.
func (s *Sim) can(c *call, path string, anyOf ...string) bool {
	sets := s.rolesOf(c.user, path)
	return slices.ContainsFunc(anyOf, func(privilege string) bool {
		held, _ := s.access.gives(sets, privilege)
		return held
	})
}

// require is can, as an error.
func (s *Sim) require(c *call, path string, anyOf ...string) error {
	if s.can(c, path, anyOf...) {
		return nil
	}
	return forbidden(path + ", " + strings.Join(anyOf, "|"))
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// needs checks for any of the privileges on a path such as /vms/{vmid}.
func (s *Sim) needs(path string, anyOf ...string) permission {
	return func(c *call) error {
		filled := placeholder.ReplaceAllStringFunc(path, func(name string) string { return c.params[strings.Trim(name, "{}")] })
		return s.require(c, cleanPath(filled), anyOf...)
	}
}

func cleanPath(path string) string {
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

func (a *access) grant(path string, who subject, role string, propagate bool) {
	if a.acl[path] == nil {
		a.acl[path] = map[subject]holding{}
	}
	if a.acl[path][who] == nil {
		a.acl[path][who] = holding{}
	}
	a.acl[path][who][role] = propagate
}

// revoke removes the entries that match, and whatever that leaves empty.
func (a *access) revoke(matches func(path string, who subject, role string) bool) {
	for path, entries := range a.acl {
		for who, roles := range entries {
			maps.DeleteFunc(roles, func(role string, _ bool) bool { return matches(path, who, role) })
			if len(roles) == 0 {
				delete(entries, who)
			}
		}
		if len(entries) == 0 {
			delete(a.acl, path)
		}
	}
}

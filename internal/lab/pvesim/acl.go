package pvesim

import (
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

func (s *Sim) aclRoutes() []route {
	groups, roles := s.needs("/access/groups", "Group.Allocate"), s.needs("/access", "Sys.Modify")
	return []route{
		on("GET /access/acl", nil, s.listACL),
		on("PUT /access/acl", func(c *call) error { return s.mayGrant(c, cleanPath(c.params["path"])) }, s.updateACL),
		on("GET /access/groups", nil, s.listGroups),
		on("POST /access/groups", groups, s.createGroup),
		on("GET /access/groups/{groupid}", s.needs("/access/groups", "Sys.Audit", "Group.Allocate"), s.withGroup(s.getGroup)),
		on("PUT /access/groups/{groupid}", groups, s.withGroup(s.updateGroup)),
		on("DELETE /access/groups/{groupid}", groups, s.withGroup(s.deleteGroup)),
		on("GET /access/roles", nil, s.listRoles),
		on("POST /access/roles", roles, s.createRole),
		on("GET /access/roles/{roleid}", nil, s.getRole),
		on("PUT /access/roles/{roleid}", roles, s.withOwnRole(s.setRole)),
		on("DELETE /access/roles/{roleid}", roles, s.withOwnRole(s.deleteRole)),
	}
}

// mayGrant also lets whoever may allocate a guest, storage or pool grant rights on it.
func (s *Sim) mayGrant(c *call, path string) error {
	for prefix, privilege := range (Options{"/vms/": "VM.Allocate", "/storage/": "Datastore.Allocate", "/pool/": "Pool.Allocate"}) {
		if strings.HasPrefix(path, prefix) {
			return s.require(c, path, "Permissions.Modify", privilege)
		}
	}
	return s.require(c, path, "Permissions.Modify")
}

func (s *Sim) listACL(c *call) (reply, error) {
	var rows []object
	for path, entries := range s.access.acl {
		if !s.can(c, "/access", "Sys.Audit") && s.mayGrant(c, path) != nil {
			continue
		}
		for who, roles := range entries {
			for role, propagate := range roles {
				rows = append(rows, object{"path": path, "type": who.kind, "ugid": who.id, "roleid": role, "propagate": bit(propagate)})
			}
		}
	}
	return s.shuffled(rows), nil
}

var aclPaths = regexp.MustCompile(`^/(|access(/(groups|realm)(/[\w.-]+)?)?|(nodes|storage)(/[\w.-]+)?|pool(/[\w.-]+){0,3}|` +
	`vms(/[1-9]\d{2,})?|(sdn|mapping)(/[\w.-]+){0,4})$`)

func (a *access) exists(who subject) bool {
	owner, name, _ := strings.Cut(who.id, "!")
	switch _, isGroup := a.groups[who.id]; who.kind {
	case "group":
		return isGroup
	case "token":
		return a.users[owner] != nil && a.users[owner].tokens[name] != nil
	}
	return a.users[who.id] != nil
}

func (s *Sim) updateACL(c *call) (reply, error) {
	path, roles := cleanPath(c.params["path"]), schema.SplitList(c.params["roles"])
	var subjects []subject
	for _, kind := range []string{"user", "group", "token"} {
		for _, id := range schema.SplitList(c.params[kind+"s"]) {
			if subjects = append(subjects, subject{kind, id}); !s.access.exists(subject{kind, id}) {
				return nil, die("ACL update failed: %s '%s' does not exist", kind, id)
			}
		}
	}
	if len(subjects) == 0 {
		return nil, badParam("users", "either 'users', 'groups' or 'tokens' is required.")
	}
	if !aclPaths.MatchString(path) && !c.params.on("delete") {
		return nil, badParam("path", "invalid ACL path '%s'", c.params["path"])
	}
	for _, role := range roles {
		if err := s.checkGrantable(c, path, role); err != nil {
			return nil, err
		}
	}
	if c.params.on("delete") {
		s.access.revoke(func(at string, who subject, role string) bool {
			return at == path && slices.Contains(subjects, who) && slices.Contains(roles, role)
		})
		return nil, nil
	}
	for _, who := range subjects {
		for _, role := range roles {
			s.access.grant(path, who, role, c.params["propagate"] != "0")
		}
	}
	return nil, nil
}

// checkGrantable lets a caller without Permissions.Modify pass on only what it holds.
func (s *Sim) checkGrantable(c *call, path, role string) error {
	privileges, exists := s.access.roles[role]
	if !exists {
		return die("ACL update failed: role '%s' does not exist", role)
	}
	lacks := func(privilege string) bool { return !s.can(c, path, privilege) }
	if lacks("Permissions.Modify") && (len(privileges) == 0 || slices.ContainsFunc(privileges, lacks)) {
		return badParam("roles", "Cannot add or remove role '%s' - requires 'Permissions.Modify' or superset of privileges.", role)
	}
	return nil
}

func (a *access) members(group string) []string {
	return slices.DeleteFunc(sortedKeys(a.users), func(id string) bool { return !slices.Contains(a.users[id].groups, group) })
}

func (a *access) groupRow(group string) object {
	if a.groups[group] == "" {
		return object{}
	}
	return object{"comment": a.groups[group]}
}

func (s *Sim) listGroups(c *call) (reply, error) {
	var rows []object
	for _, group := range sortedKeys(s.access.groups) {
		if s.can(c, "/access/groups/"+group, "User.Modify", "Sys.Audit", "Group.Allocate") {
			row := s.access.groupRow(group)
			row["groupid"], row["users"] = group, strings.Join(s.access.members(group), ",")
			rows = append(rows, row)
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) createGroup(c *call) (reply, error) {
	group := c.params["groupid"]
	if _, exists := s.access.groups[group]; exists {
		return nil, die("create group failed: group '%s' already exists", group)
	}
	s.access.groups[group] = c.params["comment"]
	return nil, nil
}

func (s *Sim) withGroup(handle func(c *call, group string) reply) handler {
	return func(c *call) (reply, error) {
		if _, exists := s.access.groups[c.params["groupid"]]; !exists {
			return nil, die("group '%s' does not exist", c.params["groupid"])
		}
		return handle(c, c.params["groupid"]), nil
	}
}

func (s *Sim) getGroup(_ *call, group string) reply {
	row := s.access.groupRow(group)
	row["members"] = s.access.members(group)
	return row
}

func (s *Sim) updateGroup(c *call, group string) reply {
	if c.params.has("comment") {
		s.access.groups[group] = c.params["comment"]
	}
	return nil
}

func (s *Sim) deleteGroup(_ *call, group string) reply {
	delete(s.access.groups, group)
	for _, u := range s.access.users {
		u.groups = slices.DeleteFunc(u.groups, func(name string) bool { return name == group })
	}
	s.access.revoke(func(_ string, who subject, _ string) bool { return who == subject{"group", group} })
	return nil
}

func (s *Sim) listRoles(*call) (reply, error) {
	var rows []object
	for _, role := range sortedKeys(s.access.roles) {
		rows = append(rows, object{"roleid": role, "privs": strings.Join(s.access.roles[role], ","), "special": bit(s.access.builtin[role])})
	}
	return s.shuffled(rows), nil
}

func (s *Sim) getRole(c *call) (reply, error) {
	privileges, exists := s.access.roles[c.params["roleid"]]
	if !exists {
		return nil, die("role '%s' does not exist", c.params["roleid"])
	}
	row := object{}
	for _, privilege := range privileges {
		row[privilege] = 1
	}
	return row, nil
}

func (s *Sim) createRole(c *call) (reply, error) {
	role := c.params["roleid"]
	if strings.HasPrefix(strings.ToUpper(role), "PVE") {
		return nil, badParam("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	}
	if _, exists := s.access.roles[role]; exists {
		return nil, die("create role failed: role '%s' already exists", role)
	}
	return nil, s.setRole(c, role)
}

func (s *Sim) withOwnRole(change func(c *call, role string) error) handler {
	return func(c *call) (reply, error) {
		role := c.params["roleid"]
		if _, exists := s.access.roles[role]; !exists {
			return nil, die("role '%s' does not exist", role)
		}
		if s.access.builtin[role] {
			return nil, die("auto-generated role '%s' cannot be modified", role)
		}
		return nil, change(c, role)
	}
}

func (s *Sim) setRole(c *call, role string) error {
	privileges := schema.SplitList(c.params["privs"])
	if err := s.checkPrivilegeNames(privileges); err != nil {
		return err
	}
	if c.params.on("append") {
		privileges = append(privileges, s.access.roles[role]...)
	}
	slices.Sort(privileges)
	s.access.roles[role] = slices.Compact(privileges)
	return nil
}

func (s *Sim) deleteRole(_ *call, role string) error {
	delete(s.access.roles, role)
	s.access.revoke(func(_ string, _ subject, granted string) bool { return granted == role })
	return nil
}

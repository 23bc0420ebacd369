package pvesim

import (
	"maps"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

func (s *Sim) userRoutes() []route {
	const one, oneToken = " /access/users/{userid}", " /access/users/{userid}/token/{tokenid}"
	modify := func(c *call) error { return s.mayManage(c, c.params["userid"], "User.Modify") }
	audit := func(c *call) error { return s.mayManage(c, c.params["userid"], "User.Modify", "Sys.Audit") }
	allocate := func(c *call) error {
		return firstError(s.require(c, "/access/realm/"+realmOf(c.params["userid"]), "Realm.AllocateUser"), modify(c))
	}
	ownOrModify := func(c *call) error {
		if c.user == c.params["userid"] {
			return nil
		}
		return modify(c)
	}
	return []route{
		on("GET /access/users", nil, s.listUsers),
		on("POST /access/users", allocate, s.createUser),
		on("GET"+one, audit, s.withUser(getUser)),
		on("PUT"+one, modify, s.withUser(s.updateUser)),
		on("DELETE"+one, allocate, s.withUser(s.deleteUser)),
		on("GET"+one+"/token", ownOrModify, s.withUser(func(_ *call, u *user) (reply, error) { return s.shuffled(u.tokenRows()), nil })),
		on("POST"+oneToken, ownOrModify, s.withUser(s.createToken)),
		on("GET"+oneToken, ownOrModify, s.withToken(func(_ *call, _ *user, t *token) reply { return t.row() })),
		on("PUT"+oneToken, ownOrModify, s.withToken(updateToken)),
		on("DELETE"+oneToken, ownOrModify, s.withToken(s.deleteToken)),
	}
}

func realmOf(userID string) string { return userID[strings.LastIndex(userID, "@")+1:] }

// mayManage wants a privilege on all groups, or else on one of the user's and on each that the call names.
func (s *Sim) mayManage(c *call, userID string, anyOf ...string) error {
	refusal := s.require(c, "/access/groups", anyOf...)
	onGroup := func(group string) bool { return s.can(c, "/access/groups/"+group, anyOf...) }
	named := schema.SplitList(c.params["groups"])
	member := named
	if u := s.access.users[userID]; u != nil {
		member = u.groups
	}
	if slices.ContainsFunc(member, onGroup) && !slices.ContainsFunc(named, func(group string) bool { return !onGroup(group) }) {
		return nil
	}
	return refusal
}

func (s *Sim) withUser(handle func(*call, *user) (reply, error)) handler {
	return func(c *call) (reply, error) {
		u := s.access.users[c.params["userid"]]
		if u == nil {
			return nil, die("no such user ('%s')", c.params["userid"])
		}
		return handle(c, u)
	}
}

func (s *Sim) withToken(handle func(*call, *user, *token) reply) handler {
	return s.withUser(func(c *call, u *user) (reply, error) {
		t := u.tokens[c.params["tokenid"]]
		if t == nil {
			return nil, die("no such token '%s' for user '%s'", c.params["tokenid"], c.params["userid"])
		}
		return handle(c, u, t), nil
	})
}

func (t *token) row() object { return t.conf.object("privsep", "expire") }

func (u *user) tokenRows() (rows []object) {
	for _, name := range sortedKeys(u.tokens) {
		row := u.tokens[name].row()
		row["tokenid"] = name
		rows = append(rows, row)
	}
	return rows
}

func (s *Sim) listUsers(c *call) (reply, error) {
	var rows []object
	for _, id := range sortedKeys(s.access.users) {
		u := s.access.users[id]
		if id != c.user && s.mayManage(c, id, "User.Modify", "Sys.Audit") != nil ||
			c.params.has("enabled") && c.params["enabled"] != u.conf["enable"] {
			continue
		}
		row := u.conf.object("enable", "expire")
		row["userid"], row["realm-type"] = id, realmOf(id)
		if c.params.on("full") {
			row["groups"], row["tokens"] = strings.Join(u.groups, ","), u.tokenRows()
		}
		rows = append(rows, row)
	}
	return s.shuffled(rows), nil
}

func getUser(_ *call, u *user) (reply, error) {
	row, tokens := u.conf.object("enable", "expire"), object{}
	for name, t := range u.tokens {
		tokens[name] = t.row()
	}
	if row["groups"], row["tokens"] = append([]string{}, u.groups...), tokens; len(tokens) == 0 {
		row["tokens"] = nil
	}
	return row, nil
}

func (s *Sim) createUser(c *call) (reply, error) {
	id, u := c.params["userid"], newUser(c.params["password"])
	switch {
	case s.access.users[id] != nil:
		return nil, die("create user failed: user '%s' already exists", id)
	case c.params.has("password") && realmOf(id) != "pve":
		return nil, die("create user failed: cannot set a password in the realm '%s'", realmOf(id))
	}
	if err := s.configureUser(c, u); err != nil {
		return nil, die("create user failed: %v", err)
	}
	s.access.users[id] = u
	return nil, nil
}

func (s *Sim) updateUser(c *call, u *user) (reply, error) {
	if err := s.configureUser(c, u); err != nil {
		return nil, die("update user failed: %v", err)
	}
	return nil, nil
}

func (s *Sim) configureUser(c *call, u *user) error {
	groups := schema.SplitList(c.params["groups"])
	for _, group := range groups {
		if _, exists := s.access.groups[group]; !exists {
			return die("no such group '%s'", group)
		}
	}
	if c.params.on("append") || !c.params.has("groups") {
		groups = append(groups, u.groups...)
	}
	slices.Sort(groups)
	u.groups = slices.Compact(groups)
	u.conf.update(c.params.without("userid", "password", "groups", "append"))
	return nil
}

// update sets options, and removes those that are sent empty.
func (o Options) update(changes Options) {
	maps.Copy(o, changes)
	maps.DeleteFunc(o, func(_, value string) bool { return value == "" })
}

func (s *Sim) deleteUser(c *call, _ *user) (reply, error) {
	id := c.params["userid"]
	if id == RootUser {
		s.access.users[id] = newUser(RootPassword) // the file always has root
	} else {
		delete(s.access.users, id)
	}
	s.access.revoke(func(_ string, who subject, _ string) bool { return who.id == id || strings.HasPrefix(who.id, id+"!") })
	return nil, nil
}

func (c *call) tokenID() string { return c.params["userid"] + "!" + c.params["tokenid"] }

func (s *Sim) createToken(c *call, u *user) (reply, error) {
	if u.tokens[c.params["tokenid"]] != nil {
		return nil, badParam("tokenid", "Token already exists.")
	}
	t := &token{conf: Options{"privsep": "1", "expire": "0"}, secret: s.newUUID(c.tokenID())}
	u.tokens[c.params["tokenid"]] = t
	return object{"full-tokenid": c.tokenID(), "value": t.secret, "info": updateToken(c, u, t)}, nil
}

func updateToken(c *call, _ *user, t *token) reply {
	t.conf = t.conf.without(schema.SplitList(c.params["delete"])...)
	t.conf.update(c.params.without("userid", "tokenid", "delete"))
	return t.row()
}

func (s *Sim) deleteToken(c *call, u *user, _ *token) reply {
	delete(u.tokens, c.params["tokenid"])
	s.access.revoke(func(_ string, who subject, _ string) bool { return who.id == c.tokenID() })
	return nil
}

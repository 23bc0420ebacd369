package nbsim

import (
	"encoding/hex"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

const v2Prefix = "nbt_"

// authenticate sets the call's user and token. NetBox answers 403, not 401.
func (c *call) authenticate() *failure {
	words := strings.Fields(c.request.Header.Get("Authorization"))
	if len(words) == 0 || !strings.EqualFold(words[0], "Token") && (c.release < v45 || !strings.EqualFold(words[0], "Bearer")) {
		return refuse(http.StatusForbidden, "Authentication credentials were not provided.")
	}
	if len(words) != 2 {
		return refuse(http.StatusForbidden, `Invalid authorization header: Must be in the form "Bearer <key>.<token>" or "Token <token>"`)
	}
	tokens := c.byLabel[tokenType]
	found := c.lookup(tokens, tokens.byName["credential"], strings.ToLower(words[1]))
	if len(found) == 0 || found[0].text("credential") != words[1] {
		switch {
		case c.release < v45:
			return refuse(http.StatusForbidden, "Invalid token")
		case strings.HasPrefix(words[1], v2Prefix):
			return refuse(http.StatusForbidden, "Invalid v2 token")
		}
		return refuse(http.StatusForbidden, "Invalid v1 token")
	}
	if f := c.checkToken(found[0]); f != nil {
		return f
	}
	c.token, c.user = found[0], c.follow(found[0], "user")
	return nil
}

func (c *call) checkToken(token *row) *failure {
	client, _ := netip.ParseAddrPort(c.request.RemoteAddr)
	allowed := token.get("allowed_ips").items()
	expiry, expires := parseTime(token.text("expires"))
	switch {
	case len(allowed) > 0 && !slices.ContainsFunc(allowed, func(v value) bool { return v.network().Contains(client.Addr()) }):
		return refuse(http.StatusForbidden, "Source IP %s is not permitted to authenticate using this token.", client.Addr())
	case token.get("enabled") == no:
		return refuse(http.StatusForbidden, "Token disabled")
	case expires && !c.server.options.Now().Before(expiry):
		return refuse(http.StatusForbidden, "Token expired")
	case c.follow(token, "user").get("is_active") == no:
		return refuse(http.StatusForbidden, "User inactive")
	}
	return nil
}

// action is the permission that the request's method needs.
func (c *call) action() string {
	switch c.request.Method {
	case http.MethodPost:
		return "add"
	case http.MethodPut, http.MethodPatch:
		return "change"
	case http.MethodDelete:
		return "delete"
	}
	return "view"
}

type grantKey struct {
	action string
	model  *model
}

// grantCache holds a user's constraints; a row must satisfy any one of them.
type grantCache map[grantKey][]object

func (c *call) constraints(action string, m *model) []object {
	key := grantKey{action, m}
	granted, known := c.grants[key]
	if known {
		return granted
	}
	if c.user.get("is_superuser") == yes {
		granted = append(granted, object{})
	}
	if m.label == tokenType && action != "grant" {
		granted = append(granted, object{"user": num(c.user.id)})
	}
	permissions := c.referrers(permissionType, "users", c.user)
	for _, group := range c.members(c.user, "groups") {
		permissions = append(permissions, c.referrers(permissionType, "groups", group)...)
	}
	for _, p := range permissions {
		if p.get("enabled") == yes && lists(p.get("actions"), action) && lists(p.get("object_types"), m.label) {
			for _, constraint := range spread(p.get("constraints")) {
				granted = append(granted, constraint.object())
			}
		}
	}
	c.grants[key] = granted
	return granted
}

// mayAtAll reports whether the user has the permission, however constrained.
func (c *call) mayAtAll(action string, m *model) bool {
	return (action == "view" || c.token.get("write_enabled") == yes) && len(c.constraints(action, m)) > 0
}

func (c *call) may(action string, r *row) bool {
	return slices.ContainsFunc(c.constraints(action, r.model), func(constraint object) bool { return c.satisfies(r, constraint) })
}

// mint gives a token its secret. "credential" is what a client presents.
func mint(token *row, secret string) {
	if secret == "" {
		secret = hex.EncodeToString(randomBytes(20))
	}
	credential := secret
	switch token.get("version") {
	case "2":
		key := hex.EncodeToString(randomBytes(6))
		credential = v2Prefix + key + "." + secret
		token.set("key", str(key))
		token.set("pepper_id", num(1))
	case null:
		token.set("key", str(secret))
	}
	token.set("credential", str(credential))
}

// insert stores a row outside any request.
func (s *Server) insert(label string, values object) *row {
	r := newRow(s.store.byLabel[label])
	for name, v := range values {
		r.set(name, v)
	}
	now := s.tick()
	for _, name := range []string{"created", "last_updated", "date_joined"} {
		r.set(name, now)
	}
	if label == tokenType {
		mint(r, "")
	}
	r.id = s.store.nextID(r.model)
	s.store.replace(r.model, r.id, r)
	return r
}

func (s *Server) grantToken(username string, v2 bool) string {
	var user *row
	for r := range s.store.all(userType) {
		if r.text("username") == username {
			user = r
		}
	}
	if user == nil {
		user = s.insert(userType, object{"username": str(username), "is_superuser": yes})
	}
	version := 1
	if v2 {
		version = 2
	}
	return s.insert(tokenType, object{"user": num(user.id), "version": num(version)}).text("credential")
}

// seed adds what a fresh installation has.
func (s *Server) seed() {
	s.Token = s.grantToken("lab", s.store.release >= v45)
	s.V1Token = s.grantToken("lab", false)
	if s.options.Plugin {
		for _, name := range []string{"proxmox_node", "proxmox_storage"} {
			s.insert(customFieldType, object{"name": str(name), "type": str("text"), "object_types": list(str(vmType))})
		}
	}
}

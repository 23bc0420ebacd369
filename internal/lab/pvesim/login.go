package pvesim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const ticketLife = 2 * time.Hour

type user struct {
	conf     Options // enable, expire, comment, email, ...
	password string
	groups   []string
	tokens   map[string]*token
}

type token struct {
	conf   Options // privsep, expire, comment
	secret string
}

type ticket struct {
	user, csrf string
	issued     time.Time
}

func newUser(password string) *user {
	return &user{conf: Options{"enable": "1", "expire": "0"}, password: password, tokens: map[string]*token{}}
}

// Grant is one ACL entry, with a role or with privileges of your choice.
type Grant struct {
	Path        string // default "/"
	Role        string // such as PVEAuditor, Administrator or NoAccess
	Privileges  []string
	NoPropagate bool
}

func (s *Sim) initAccess() {
	s.access = access{
		users: map[string]*user{RootUser: newUser(RootPassword)}, groups: map[string]string{},
		roles: builtinRoles(s.spec.Major), builtin: map[string]bool{},
		acl: map[string]map[subject]holding{}, tickets: map[string]ticket{},
	}
	for role := range s.access.roles {
		s.access.builtin[role] = true
	}
	s.firstToken = s.addToken(TokenID, []Grant{{Role: "Administrator"}})
}

// Token returns a token with every privilege, as "user@realm!id=secret". It is not root@pam.
func (s *Sim) Token() string { return s.firstToken }

// AddToken makes the token id ("user@realm!name"), and its user if need be, and
// gives both the grants. It returns "user@realm!name=secret". With no grants,
// the token logs in and sees nothing.
func (s *Sim) AddToken(id string, grants ...Grant) (string, error) {
	defer s.lock()()
	if owner, name, _ := strings.Cut(id, "!"); name == "" || !strings.Contains(owner, "@") {
		return "", fmt.Errorf("token %q is not of the form user@realm!name", id)
	}
	for _, g := range grants {
		if _, known := s.access.roles[g.Role]; !known && g.Role != "" {
			return "", fmt.Errorf("role %q does not exist", g.Role)
		}
		if err := s.checkPrivilegeNames(g.Privileges); err != nil {
			return "", err
		}
	}
	return s.addToken(id, grants), nil
}

func (s *Sim) checkPrivilegeNames(privileges []string) error {
	for _, privilege := range privileges {
		if !slices.Contains(s.access.roles["Administrator"], privilege) {
			return badParam("privs", "invalid format - invalid privilege '%s'", privilege)
		}
	}
	return nil
}

func (s *Sim) addToken(id string, grants []Grant) string {
	owner, name, _ := strings.Cut(id, "!")
	if s.access.users[owner] == nil {
		s.access.users[owner] = newUser("")
	}
	t := &token{conf: Options{"privsep": "1", "expire": "0"}, secret: s.newUUID(id)}
	s.access.users[owner].tokens[name] = t
	for _, g := range grants {
		roles := strings.Fields(g.Role)
		if len(g.Privileges) > 0 {
			custom := fmt.Sprintf("Custom%d", len(s.access.roles)-len(s.access.builtin)+1)
			s.access.roles[custom] = slices.Clone(g.Privileges)
			roles = append(roles, custom)
		}
		for _, role := range roles {
			s.access.grant(cleanPath(g.Path), subject{"user", owner}, role, !g.NoPropagate)
			s.access.grant(cleanPath(g.Path), subject{"token", id}, role, !g.NoPropagate)
		}
	}
	return id + "=" + t.secret
}

func unauthorized(message string) error {
	return &Error{Status: http.StatusUnauthorized, Message: message}
}

func (s *Sim) expired(conf Options) bool {
	expire := conf.number("expire", 0)
	return expire > 0 && int64(expire) < s.now().Unix()
}

func (s *Sim) activeUser(id string) *user {
	if u := s.access.users[id]; u != nil && u.conf.on("enable") && !s.expired(u.conf) {
		return u
	}
	return nil
}

func (s *Sim) validTicket(text string) (ticket, bool) {
	t, known := s.access.tickets[text]
	return t, known && s.now().Sub(t.issued) < ticketLife && s.activeUser(t.user) != nil
}

func (s *Sim) authenticate(c *call, r *http.Request) error {
	header := r.Header.Get("Authorization")
	if rest, isToken := strings.CutPrefix(header, "PVEAPIToken"); isToken {
		id, secret, _ := strings.Cut(strings.TrimLeft(rest, "= "), "=")
		owner, name, _ := strings.Cut(id, "!")
		u := s.activeUser(owner)
		if u == nil || u.tokens[name] == nil || u.tokens[name].secret != secret || s.expired(u.tokens[name].conf) {
			return unauthorized("Authentication failed!")
		}
		c.user = id
		return nil
	}
	text := ""
	if cookie, err := r.Cookie("PVEAuthCookie"); err == nil {
		text = cookie.Value
	} else if rest, isTicket := strings.CutPrefix(header, "PVEAuthCookie"); isTicket {
		text = strings.TrimLeft(rest, "= ")
	}
	t, valid := s.validTicket(unescape(text))
	switch {
	case text == "":
		return unauthorized("No ticket")
	case !valid:
		return unauthorized("permission denied - invalid PVE ticket")
	case c.method != http.MethodGet && r.Header.Get("CSRFPreventionToken") != t.csrf:
		return unauthorized("Permission denied - invalid csrf token")
	}
	c.user = t.user
	return nil
}

func (s *Sim) loginRoutes() []route {
	login := on("POST /access/ticket", nil, s.createTicket).withoutQuorum()
	login.public = true
	return []route{login, on("GET /access/permissions", nil, s.listPermissions)}
}

// createTicket takes a password, or a ticket that is still good in its place.
func (s *Sim) createTicket(c *call) (reply, error) {
	id, password := c.params["username"], c.params["password"]
	if !strings.Contains(id, "@") {
		id += "@" + cmp.Or(c.params["realm"], "pam")
	}
	u := s.activeUser(id)
	old, renewable := s.validTicket(password)
	if u == nil || password == "" || password != u.password && (!renewable || old.user != id) {
		return nil, unauthorized("authentication failure")
	}
	c.user = id
	s.logLogin(cmp.Or(s.node(c.entry), s.nodes[0]), id)
	t := ticket{id, fmt.Sprintf("%08X:%s", s.now().Unix(), rand.Text()), s.now()}
	text := fmt.Sprintf("PVE:%s:%08X::%s", id, s.now().Unix(), rand.Text())
	s.access.tickets[text] = t
	data := object{"username": id, "ticket": text, "CSRFPreventionToken": t.csrf, "cap": object{}}
	if !s.spec.Standalone {
		data["clustername"] = s.spec.Cluster
	}
	return data, nil
}

func (s *Sim) listPermissions(c *call) (reply, error) {
	id := cmp.Or(c.params["userid"], c.user)
	if id != c.user && !strings.HasPrefix(id, c.user+"!") {
		if err := s.require(c, "/access", "Sys.Audit"); err != nil {
			return nil, err
		}
	}
	paths := append(sortedKeys(s.access.acl), strings.Fields("/ /access /access/groups /nodes /pool /sdn /storage /vms")...)
	for _, g := range s.guests {
		if g.pool != "" {
			paths = append(paths, g.aclPath())
		}
	}
	for _, p := range s.pools {
		for _, member := range p.storages {
			paths = append(paths, "/storage/"+member)
		}
	}
	if c.params.has("path") {
		paths = []string{cleanPath(c.params["path"])}
	}
	data := object{}
	for _, path := range paths {
		held := object{}
		for privilege, propagate := range s.privileges(id, path) {
			held[privilege] = bit(propagate)
		}
		if len(held) > 0 || c.params.has("path") {
			data[path] = held
		}
	}
	return data, nil
}

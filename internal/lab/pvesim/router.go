package pvesim

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// reply is what a handler returns as "data": anything that encodes as JSON.
type reply any

type handler func(*call) (reply, error)

// permission is the check that a route makes before its handler runs.
type permission func(*call) error

type route struct {
	method   string
	pattern  string
	segments []string
	allowed  permission // nil: anyone who is logged in
	handle   handler
	public   bool          // needs no login
	local    bool          // needs no quorum, though it is no GET
	params   schema.Object // checked where the published schema is not at hand
}

// on declares a route such as "GET /nodes/{node}/dns".
func on(methodAndPath string, allowed permission, handle handler) route {
	method, pattern, _ := strings.Cut(methodAndPath, " ")
	return route{
		method: method, pattern: pattern, segments: strings.Split(pattern[1:], "/"),
		allowed: allowed, handle: handle, params: schema.Extra[methodAndPath],
	}
}

func (r route) taking(params schema.Object) route { r.params = params; return r }

func (r route) withoutQuorum() route { r.local = true; return r }

func (s *Sim) allRoutes() []route {
	return slices.Concat(
		s.guestRoutes(QEMU), s.guestRoutes(LXC), s.agentRoutes(), s.cloudInitRoutes(), s.taskRoutes(), s.firewallRoutes(),
		s.clusterRoutes(), s.nodeRoutes(), s.haRoutes(), s.poolRoutes(), s.sdnRoutes(), s.networkRoutes(),
		s.storageRoutes(), s.contentRoutes(), s.loginRoutes(), s.userRoutes(), s.aclRoutes(), s.backupRoutes(),
		s.haRuleRoutes(), s.haEditRoutes(), s.replicationRoutes(), s.replicationEditRoutes(), s.hardwareRoutes(),
	)
}

// match returns the parts of the path that the pattern names, or nil.
func (r *route) match(segments []string) Options {
	if last := len(r.segments) - 1; r.segments[last] == "{volume}" && len(segments) > last {
		segments = append(segments[:last:last], strings.Join(segments[last:], "/"))
	}
	fits := func(want, got string) bool { return want == got || want[0] == '{' }
	if !slices.EqualFunc(r.segments, segments, fits) {
		return nil
	}
	named := Options{}
	for i, want := range r.segments {
		if want[0] == '{' {
			named[strings.Trim(want, "{}")] = segments[i]
		}
	}
	return named
}

func (s *Sim) findRoute(c *call) error {
	segments := strings.FieldsFunc(unescape(c.path), func(r rune) bool { return r == '/' })
	for i := range s.routes {
		r := &s.routes[i]
		if r.method != c.method {
			continue
		}
		named := r.match(segments)
		if named == nil {
			continue
		}
		c.route, c.params = r, c.sent.clone()
		for key, value := range named {
			if c.sent.has(key) && c.sent[key] != value {
				return badParam(key, "duplicate parameter (already defined in URI) with conflicting values!")
			}
		}
		maps.Copy(c.params, named)
		return nil
	}
	return notImplemented("Method '%s %s' not implemented", c.method, unescape(c.path))
}

// dispatch keeps Proxmox's order: login, route, privileges, proxying, schema, handler.
// A person's call has no request, and is logged in already.
func (s *Sim) dispatch(c *call, r *http.Request) (reply, error) {
	routeErr := s.findRoute(c)
	if r != nil && (c.route == nil || !c.route.public) {
		if err := s.authenticate(c, r); err != nil {
			return nil, err
		}
	}
	if routeErr != nil {
		return nil, routeErr
	}
	if c.route.allowed != nil {
		if err := c.route.allowed(c); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(*call) error{s.proxy, s.validate, s.needQuorum} {
		if err := step(c); err != nil {
			return nil, err
		}
	}
	return c.route.handle(c)
}

func (s *Sim) proxy(c *call) error {
	if !strings.HasPrefix(c.route.pattern, "/nodes/{node}") {
		return nil
	}
	name := c.params["node"]
	if name == "localhost" {
		name = c.entry
	}
	c.node = s.node(name)
	switch {
	case c.node == nil:
		return die("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
	case !c.node.online() && !s.byPerson:
		return &Error{Status: StatusNoConnection, Message: "No route to host"}
	}
	return nil
}

func (s *Sim) validate(c *call) error {
	params := c.route.params
	if endpoint, described := s.api[c.route.pattern][c.method]; described {
		params = endpoint.Parameters.Properties
	} else if params == nil {
		return nil
	}
	if problems := params.Check(c.params); len(problems) > 0 {
		return invalid(problems)
	}
	return nil
}

func (s *Sim) needQuorum(c *call) error {
	if s.noQuorum && c.method != http.MethodGet && !c.route.local && !s.byPerson {
		return die("cluster not ready - no quorum?")
	}
	return nil
}

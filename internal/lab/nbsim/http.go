package nbsim

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// call is one request, and its transaction.
type call struct {
	*store
	server  *Server
	request *http.Request
	query   url.Values
	base    string // scheme, host and base path
	id      string
	body    value

	user, token *row
	grants      grantCache
	nested      map[nesting]value
	customs     map[*model][]*row
	contexts    []contextRule
	kin         map[*row]kin

	undo   []undoStep
	events eventQueue
}

type reply struct {
	status   int
	body     value
	html     string
	etag     string
	location string
}

// failure is a refusal. Its errors are keyed by field, or hold a "detail".
type failure struct {
	status int
	errors object
	etag   string
}

// allFields keys the errors of a model that concern no single field.
const allFields = "__all__"

// nonField is the serializers' word for the same.
func (s *schema) nonField() string {
	if s.release >= v47 {
		return allFields
	}
	return "non_field_errors"
}

func invalid(field, format string, args ...any) *failure {
	_, complaint := complain(format, args...)
	return &failure{status: http.StatusBadRequest, errors: object{field: complaint}}
}

func refuse(status int, format string, args ...any) *failure {
	return &failure{status: status, errors: object{"detail": str(fmt.Sprintf(format, args...))}}
}

func denied() *failure {
	return refuse(http.StatusForbidden, "You do not have permission to perform this action.")
}

// crash is an exception that NetBox does not catch.
func (s *schema) crash(exception, message string) *failure {
	return &failure{status: http.StatusInternalServerError, errors: object{
		"error": str(message), "exception": str(exception),
		"netbox_version": str(s.release.String()), "python_version": str(pythonVersion),
	}}
}

func (f *failure) reply() reply {
	return reply{status: f.status, body: f.errors.value(), etag: f.etag}
}

func page(status int, title string) reply {
	return reply{status: status, html: "<html><head><title>" + title + "</title></head><body><h1>" + title + "</h1></body></html>\n"}
}

// badRequest is a 400 whose body is a bare list, as NetBox's paging gives.
func badRequest(message string) reply {
	return reply{status: http.StatusBadRequest, body: list(str(message))}
}

// ServeHTTP answers one request. Requests take turns, each a transaction.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, "the request's body was cut short", http.StatusBadRequest)
		return
	}
	c := s.newCall(r)
	answer := c.serve(body)

	header := w.Header()
	text := string(answer.body)
	if answer.html != "" {
		text = answer.html
		header.Set("Content-Type", "text/html; charset=utf-8")
	} else {
		header.Set("API-Version", c.release.series())
		if text != "" {
			header.Set("Content-Type", "application/json")
		}
	}
	header.Set("X-Request-ID", c.id)
	if answer.etag != "" {
		header.Set("ETag", answer.etag)
	}
	if answer.location != "" {
		header.Set("Location", answer.location)
	}
	header.Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, text) // the client has gone
}

func (s *Server) newCall(r *http.Request) *call {
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return &call{
		store: s.store, server: s, request: r, query: r.URL.Query(), id: newUUID(),
		base:   scheme + "://" + cmp.Or(r.Header.Get("X-Forwarded-Host"), r.Host) + s.basePath,
		grants: grantCache{}, nested: map[nesting]value{}, customs: map[*model][]*row{},
	}
}

func newUUID() string {
	b := randomBytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

func (c *call) serve(body []byte) reply {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := c.route(body)
	if answer.status >= http.StatusBadRequest {
		c.abandon()
	}
	c.sendEvents()
	if !s.options.NoLog {
		s.log = append(s.log, Request{
			Method: c.request.Method, Path: strings.TrimPrefix(c.request.URL.Path, s.basePath), Query: c.query,
			Body: body, Status: answer.status, User: c.user.text("username"),
		})
	}
	return answer
}

// param is a query parameter's last value.
func (c *call) param(name string) string {
	if values := c.query[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (c *call) writes() bool { return isWrite(c.request.Method) }

func (c *call) route(body []byte) reply {
	r := c.request
	if refusal, refused := refuseLongRequest(r); refused {
		return refusal
	}
	if r.URL.Path == c.server.basePath+"/" || r.URL.Path == c.server.basePath+"/login/" {
		return page(http.StatusOK, "NetBox")
	}
	path, inside := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/")+"/", c.server.basePath+"/api/")
	handle := c.handler(strings.TrimSuffix(path, "/"))
	if !inside || handle == nil {
		return page(http.StatusNotFound, "Page Not Found")
	}
	if !strings.HasSuffix(r.URL.Path, "/") {
		moved := page(http.StatusMovedPermanently, "Moved Permanently")
		moved.location = (&url.URL{Path: r.URL.Path + "/", RawQuery: r.URL.RawQuery}).String()
		return moved
	}
	if f := c.authenticate(); f != nil {
		return f.reply()
	}
	if f := c.readBody(body); f != nil {
		return f.reply()
	}
	return handle()
}

// handler finds the view of a path below /api/, or nil.
func (c *call) handler(path string) func() reply {
	switch {
	case path == "":
		return c.onlyGet(c.root)
	case path == "status":
		return c.onlyGet(c.status)
	case path == "authentication-check" && c.release >= v45:
		return c.onlyGet(func() value { return c.render(c.user, c.user.model.fields) })
	case c.byPath[path] != nil:
		return func() reply { return c.collection(c.byPath[path]) }
	}
	path, allocates := strings.CutSuffix(path, "/available-ips")
	slash := strings.LastIndexByte(path, '/')
	m, id := c.byPath[path[:max(slash, 0)]], value(path[slash+1:]).int()
	switch {
	case m == nil || allocates && m.label != prefixType && m.label != rangeType:
		return nil
	case allocates:
		return func() reply { return c.availableIPs(m, id) }
	}
	return func() reply { return c.single(m, id) }
}

func (c *call) notAllowed() reply {
	return refuse(http.StatusMethodNotAllowed, "Method %q not allowed.", c.request.Method).reply()
}

func (c *call) onlyGet(view func() value) func() reply {
	return func() reply {
		if c.writes() {
			return c.notAllowed()
		}
		return reply{status: http.StatusOK, body: view()}
	}
}

func (c *call) readBody(body []byte) *failure {
	c.body = emptyObject
	if len(body) == 0 || !c.writes() {
		return nil
	}
	contentType := c.request.Header.Get("Content-Type")
	if media, _, _ := mime.ParseMediaType(contentType); media != "application/json" {
		return refuse(http.StatusUnsupportedMediaType, "Unsupported media type %q in request.", contentType)
	}
	if err := json.Unmarshal(body, &c.body); err != nil {
		return refuse(http.StatusBadRequest, "JSON parse error - %v", err)
	}
	return nil
}

// admit checks the method and the permission that every row of the request needs.
func (c *call) admit(m *model) (refusal reply, refused bool) {
	if c.writes() && m.has(noWrites) {
		return c.notAllowed(), true
	}
	if c.request.Method != http.MethodOptions && !c.mayAtAll(c.action(), m) {
		return denied().reply(), true
	}
	return reply{}, false
}

func (c *call) collection(m *model) reply {
	if refusal, refused := c.admit(m); refused {
		return refusal
	}
	var write func(*model) reply
	switch c.request.Method {
	case http.MethodGet, http.MethodHead:
		return c.list(m)
	case http.MethodOptions:
		return c.metadata(m, "List")
	case http.MethodPost:
		if write = c.bulkCreate; !c.body.isList() {
			return c.createOne(m)
		}
	case http.MethodPut, http.MethodPatch:
		write = c.bulkUpdate
	case http.MethodDelete:
		write = c.bulkDelete
	default:
		return c.notAllowed()
	}
	if c.release >= v47 && c.body.isList() && strings.EqualFold(c.param("background"), "true") {
		return c.inBackground(m, write)
	}
	return write(m)
}

func notFound(m *model) *failure {
	return refuse(http.StatusNotFound, "No %s matches the given query.", m.className())
}

func (c *call) single(m *model, id int) reply {
	if refusal, refused := c.admit(m); refused {
		return refusal
	}
	switch c.request.Method {
	case http.MethodOptions:
		return c.metadata(m, "Instance")
	case http.MethodPost:
		return c.notAllowed()
	}
	r := c.find(m, id)
	if r == nil || !c.may(c.action(), r) {
		return notFound(m).reply()
	}
	switch c.request.Method {
	case http.MethodPut, http.MethodPatch:
		return c.updateOne(r)
	case http.MethodDelete:
		return c.deleteOne(r)
	}
	return c.one(http.StatusOK, r)
}

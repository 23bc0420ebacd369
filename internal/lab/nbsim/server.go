package nbsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// Options describes the NetBox to imitate. The zero value is a stock 4.7.
type Options struct {
	// Version is a series ("4.2") or a release ("4.5.2").
	Version string
	// Plugin installs netbox-proxbox.
	Plugin bool
	// MaxPageSize is MAX_PAGE_SIZE; the default is 1000.
	MaxPageSize int
	// BasePath is BASE_PATH, such as "netbox".
	BasePath string
	// ExtraStatuses extends FIELD_CHOICES.
	ExtraStatuses []Status
	// Validator is a custom validator. It sees each row that is about to be
	// saved, and its error refuses the write. It must not call the server.
	Validator func(Object) error
	// AllowDuplicateIPs turns ENFORCE_GLOBAL_UNIQUE off.
	AllowDuplicateIPs bool
	// NoWorker leaves out the background worker, so no webhook is sent.
	NoWorker bool
	// Now replaces the clock. Timestamps still never repeat or run backwards.
	Now func() time.Time
	// Listen is the address for [Start]; the default is a free loopback port.
	Listen string
	// NoLog keeps no request log, for a server that runs for long.
	NoLog bool
}

// Status is a choice that an operator has added to a model's status field.
type Status struct {
	Type  string // such as "virtualization.virtualmachine"
	Value string
	Label string // the default is the value, capitalised
}

// Object is a row as a custom validator sees it.
type Object struct {
	Type string // such as "virtualization.virtualmachine"
	ID   int    // 0 for a new row
	Name string // its "display"
	// JSON is the row in the form of a reply.
	JSON json.RawMessage
}

// Request is an entry of the request log.
type Request struct {
	Method string
	Path   string // without the base path, such as "/api/dcim/sites/"
	Query  url.Values
	Body   []byte
	Status int
	User   string // empty if the token was refused
}

// IsWrite reports whether the request tried to change something.
func (r Request) IsWrite() bool { return isWrite(r.Method) }

// String gives the request on one line, for a test's failure message.
func (r Request) String() string {
	target := url.URL{Path: r.Path, RawQuery: r.Query.Encode()}
	return strings.TrimSpace(fmt.Sprintf("%d %s %s %s", r.Status, r.Method, &target, r.Body))
}

func isWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

// Server is one NetBox. It is safe for concurrent use.
type Server struct {
	// URL is the address for a client, with the base path. [Start] sets it.
	URL string
	// Token belongs to the superuser "lab". It is a v2 token from 4.5 on.
	Token string
	// V1Token is a v1 token of the same user.
	V1Token string

	options  Options
	basePath string
	http     *http.Server
	worker   worker

	mu         sync.Mutex
	store      *store
	last       time.Time
	log        []Request
	interleave func()
}

// New makes an empty NetBox to serve as an [http.Handler].
func New(options Options) (*Server, error) {
	version, err := parseRelease(options.Version)
	if err != nil {
		return nil, err
	}
	if options.MaxPageSize < 0 {
		return nil, fmt.Errorf("the page size %d is negative; leave it out for 1000", options.MaxPageSize)
	}
	options.MaxPageSize = cmp.Or(options.MaxPageSize, 1000)
	if options.Now == nil {
		options.Now = time.Now
	}
	schema := newSchema(version, options.Plugin)
	for _, extra := range options.ExtraStatuses {
		if err := schema.addStatus(extra); err != nil {
			return nil, err
		}
	}
	s := &Server{
		options:  options,
		basePath: strings.TrimSuffix("/"+strings.Trim(options.BasePath, "/"), "/"),
		store:    &store{schema: schema, tables: make([]table, len(schema.models))},
	}
	s.seed()
	return s, nil
}

func (s *schema) addStatus(extra Status) error {
	m := s.byLabel[extra.Type]
	if m == nil || m.byName["status"] == nil {
		return fmt.Errorf("%q has no status; name a type such as %s", extra.Type, vmType)
	}
	f := m.byName["status"]
	f.choices = append(f.choices, option{value: extra.Value, label: cmp.Or(extra.Label, capitalise(extra.Value))})
	return nil
}

// Start makes an empty NetBox and serves it over HTTP until [Server.Close].
func Start(options Options) (*Server, error) {
	s, err := New(options)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cmp.Or(options.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("start the NetBox stand-in: %w", err)
	}
	s.URL = "http://" + listener.Addr().String() + s.basePath
	s.http = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }() // it returns when closed
	return s, nil
}

// Close stops serving, and drops the webhooks that are not yet sent.
func (s *Server) Close() {
	if s.http != nil {
		_ = s.http.Close() // nothing can be done about it
	}
	s.worker.close()
}

// Version is the release that the server imitates, such as "4.7.3".
func (s *Server) Version() string { return s.store.release.String() }

// Requests lists the requests since the start or [Server.ClearLog], oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

// Writes lists the POST, PUT, PATCH and DELETE requests, refused ones included.
func (s *Server) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// ClearLog empties the request log.
func (s *Server) ClearLog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = nil
}

// Count tells how many rows a type, such as "ipam.ipaddress", has.
func (s *Server) Count(objectType string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.Collect(s.store.all(objectType)))
}

// AddSuperuser returns a new token of a superuser, whom it makes if need be.
// Use it for a person whose edits must not pass for pvebox's own.
func (s *Server) AddSuperuser(name string) (token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grantToken(name, s.store.release >= v45)
}

// DuringNextPatch runs edit once, after the next PATCH has loaded its rows and
// before it saves them. NetBox saves every column, so without If-Match the PATCH
// undoes whatever edit writes to those rows. edit may call the server.
func (s *Server) DuringNextPatch(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interleave = edit
}

// WaitForWebhooks returns once every webhook that is due has been sent.
func (s *Server) WaitForWebhooks() { s.worker.wait() }

// tick gives the time of a write: later than any before it, and never a whole
// second, which would be printed without decimals and sort out of turn.
func (s *Server) tick() value {
	now := s.options.Now().UTC().Truncate(time.Microsecond)
	if !now.After(s.last) {
		now = s.last.Add(time.Microsecond)
	}
	if now.Nanosecond() == 0 {
		now = now.Add(time.Microsecond)
	}
	s.last = now
	return stamp(now)
}

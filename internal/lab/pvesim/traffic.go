package pvesim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Request is one entry of the request log.
type Request struct {
	Method string
	Path   string  // below /api2/json, such as /nodes/pve1/qemu/101/config
	Params Options // the query and the body
	Status int     // 0 if the connection was dropped
	Error  string  // the reason phrase of a refusal
	User   string
	Entry  string // the node that the client talked to
}

// String gives the request on one line, with passwords hidden.
func (r Request) String() string {
	text := r.Method + " " + r.Path
	for _, key := range r.Params.keys() {
		value := r.Params[key]
		if strings.HasSuffix(key, "password") {
			value = passwordMask
		}
		text += fmt.Sprintf(" %s=%q", key, value)
	}
	return strings.TrimSpace(fmt.Sprintf("%s -> %d %s", text, r.Status, r.Error))
}

// IsWrite reports whether the request tried to change something. A login and an agent's ping do not.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && r.Path != "/access/ticket" && !strings.HasSuffix(r.Path, "/agent/ping")
}

// Fault replaces the reply to matching requests.
type Fault struct {
	Method string // default: any
	Path   string // matches a path that contains it; default: any
	Skip   int    // matching requests to let through first
	Times  int    // default 1; negative: until cancelled

	// Status is the reply's. From 596 up the request is carried out first, as
	// it is with After. With neither Status nor Drop, only Delay applies.
	Status  int
	Message string // the reason phrase, and the body's message
	Body    string // the whole body, in place of Proxmox's own form
	Drop    bool   // close the connection without a reply
	After   bool   // carry the request out, and spoil only the reply
	Delay   time.Duration
}

func (f *Fault) carriedOut() bool {
	return f.After || f.Status >= StatusBrokeLater || f.Status == 0 && !f.Drop
}

func (f *Fault) replace(genuine answer) answer {
	switch {
	case f.Drop:
		return answer{}
	case f.Status == 0:
		return genuine
	case f.Body != "":
		return answer{f.Status, f.Message, jsonType, []byte(f.Body)}
	}
	usual := map[int]string{StatusNoConnection: "Connection refused", StatusBrokeLater: "Connection timed out"}
	return errorAnswer(&Error{Status: f.Status, Message: cmp.Or(f.Message, usual[f.Status], http.StatusText(f.Status))})
}

// traffic is what the simulator knows of requests as such. It has its own
// lock, so that requests that wait for the state count as in flight.
type traffic struct {
	mu             sync.Mutex
	log            []Request
	discard        bool
	count          int
	inFlight, peak int
	latency        time.Duration
	faults         []*Fault
}

func (t *traffic) lock() (unlock func()) {
	t.mu.Lock()
	return t.mu.Unlock
}

func (t *traffic) enter() (leave func()) {
	defer t.lock()()
	t.inFlight++
	t.peak = max(t.peak, t.inFlight)
	return sync.OnceFunc(func() {
		defer t.lock()()
		t.inFlight--
	})
}

// plan returns the fault that a call meets, if any, and the latency of its reply.
func (t *traffic) plan(c *call) (*Fault, time.Duration) {
	defer t.lock()()
	for _, f := range t.faults {
		if f.Times == 0 || cmp.Or(f.Method, c.method) != c.method || !strings.Contains(unescape(c.path), f.Path) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		f.Times--
		met := *f
		return &met, t.latency
	}
	return nil, t.latency
}

func (t *traffic) record(c *call, a answer) {
	defer t.lock()()
	t.count++
	if !t.discard {
		t.log = append(t.log, Request{c.method, unescape(c.path), c.sent, a.status, firstLine(a.reason), c.user, c.entry})
	}
}

// Inject makes the next matching request fail. The result cancels what is left of the fault.
func (s *Sim) Inject(f Fault) (cancel func()) {
	defer s.traffic.lock()()
	f.Times = cmp.Or(f.Times, 1)
	s.traffic.faults = append(slices.DeleteFunc(s.traffic.faults, func(f *Fault) bool { return f.Times == 0 }), &f)
	return func() {
		defer s.traffic.lock()()
		f.Times = 0
	}
}

// SetLatency adds d to every reply from now on.
func (s *Sim) SetLatency(d time.Duration) {
	defer s.traffic.lock()()
	s.traffic.latency = d
}

// Requests returns the log, oldest first.
func (s *Sim) Requests() []Request {
	defer s.traffic.lock()()
	return slices.Clone(s.traffic.log)
}

// Writes returns the logged requests that tried to change something, refused ones included.
func (s *Sim) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// RequestCount returns the number of requests since the last reset.
func (s *Sim) RequestCount() int {
	defer s.traffic.lock()()
	return s.traffic.count
}

// MaxInFlight returns the most requests that were being served at once since the last reset.
func (s *Sim) MaxInFlight() int {
	defer s.traffic.lock()()
	return s.traffic.peak
}

// ResetRequests empties the log, and resets the count and the peak.
func (s *Sim) ResetRequests() {
	defer s.traffic.lock()()
	s.traffic.log, s.traffic.count, s.traffic.peak = nil, 0, s.traffic.inFlight
}

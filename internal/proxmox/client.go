// Package proxmox is the client for the Proxmox VE API.
//
// Reading gives a [Snapshot] that also says what could not be read: start at
// [Client.Survey] and [Client.Fill]. A write is sent at most once; [Uncertain],
// [Transient], [LostRace] and [Moved] tell what its failure means. The package
// knows Proxmox's formats, such as [Props], but not what any option is for.
package proxmox

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// idleTimeout is well below the 5 s after which pveproxy hangs up.
const idleTimeout = 3 * time.Second

// Access says how to reach a cluster.
type Access struct {
	// URLs are tried in order. Each is a scheme, host and port.
	URLs []string
	// Token is "user@realm!id=secret". Without one, Username and Password log in.
	Token    model.Secret
	Username string
	Password model.Secret
	// RootCAs is nil for the system's.
	RootCAs *x509.CertPool
	// Fingerprints pin certificates by their SHA-256, in place of RootCAs.
	Fingerprints [][32]byte
	Insecure     bool
	// Timeout limits each request.
	Timeout time.Duration
}

// Options is what a client is made from.
type Options struct {
	Access
	// Hidden are the secrets that are sent to guests. No error or task may repeat one.
	Hidden  []model.Secret
	Observe func(model.Call)
	// Now is the clock for tickets and for the pace of agents; nil is the system's.
	Now func() time.Time
}

// Client talks to one cluster. It is safe for concurrent use, and meant to
// outlive a pass: it remembers its ticket, the URL that works, hung nodes and silent agents.
type Client struct {
	options   Options
	account   account
	endpoints endpoints
	limiter   limiter
	agents    agentMemory
	facts     factMemory
	jobs      jobWrites
	expiry    atomic.Pointer[knownExpiry]

	repooled sync.Map // VMIDs whose pool this client has set
}

// New returns a client. It sends nothing yet.
func New(o Options) *Client {
	if o.Now == nil {
		o.Now = time.Now
	}
	o.Timeout = cmp.Or(o.Timeout, transport.DefaultTimeout)
	c := &Client{options: o, agents: agentMemory{guests: map[int]agentRecord{}}}
	c.account = account{options: &c.options, send: c.sendAdmitted, turn: semaphore.NewWeighted(1)}
	c.limiter = limiter{inFlight: semaphore.NewWeighted(maxInFlight), ask: c.do, gates: map[string]*nodeGate{}}
	c.endpoints = endpoints{options: &c.options, account: &c.account, http: transport.NewClient(transport.Options{
		Side: model.Proxmox, RootCAs: o.RootCAs, Fingerprints: o.Fingerprints, Insecure: o.Insecure,
		Timeout: o.Timeout, IdleTimeout: idleTimeout, Observe: o.Observe,
	})}
	return c
}

// Params are a request's parameters. Booleans are "1" and "0".
type Params map[string]string

// Path joins segments into an API path, escaping each.
func Path(segments ...string) string {
	var b strings.Builder
	for _, segment := range segments {
		b.WriteString("/" + url.PathEscape(segment))
	}
	return b.String()
}

var volumePath = regexp.MustCompile(`^(/nodes/[^/]+/storage/[^/]+/content)/[^/]+$`)

// checkPath refuses a path that a bad name would lead to another endpoint.
// Proxmox unescapes before it routes, and skips empty segments: deleting the
// interface "" would discard a node's staged network.
func checkPath(path string) error {
	plain, err := url.PathUnescape(path)
	bad := err != nil || !strings.HasPrefix(path, "/") ||
		strings.Contains(volumePath.ReplaceAllString(path, "$1"), "%2F")
	for segment := range strings.SplitSeq(strings.TrimPrefix(plain, "/"), "/") {
		bad = bad || segment == "" || segment == "." || segment == ".."
	}
	if bad {
		return fmt.Errorf("%q is not a path of the Proxmox API: a name in it is empty, only dots, or holds a slash", path)
	}
	return nil
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, path string, params Params) (Config, error) {
	return get[Config](ctx, c, path, params)
}

// GetList reads a list of objects, in no particular order.
func (c *Client) GetList(ctx context.Context, path string, params Params) ([]Config, error) {
	return get[[]Config](ctx, c, path, params)
}

func get[T any](ctx context.Context, c *Client, path string, params Params) (T, error) {
	return fetch[T](ctx, c, request{method: http.MethodGet, path: path, params: params})
}

// fetch decodes a reply's data. Null is an error: it must not pass for an
// empty list.
func fetch[T any](ctx context.Context, c *Client, r request) (T, error) {
	var none T
	data, err := c.do(ctx, r)
	if err != nil {
		return none, err
	}
	var value *T
	if err := json.Unmarshal(data, &value); err != nil {
		return none, r.badReply("its data has the wrong shape")
	}
	if value == nil {
		return none, r.badReply("it has no data")
	}
	return *value, nil
}

// Package netbox reads NetBox in pages and writes it in batches.
//
// Reads decode into the lean types of rows.go. Writes are described as [Op]
// values, which may refer to rows that do not exist yet, and are carried out in
// dependency order by [Client.Apply]. The package decides nothing.
package netbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/samber/lo"
	"golang.org/x/sync/semaphore"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// inFlight bounds the requests that all clusters together have open, and remembered the writes that they keep in mind.
const inFlight, remembered = 6, 4096

// Options says how to reach NetBox.
type Options struct {
	// URL has any base path, but no "/api" and no final slash.
	URL   string
	Token model.Secret
	// RootCAs is nil for the system's.
	RootCAs  *x509.CertPool
	Insecure bool
	// Timeout limits each request.
	Timeout time.Duration
}

// Client talks to one NetBox. It is safe for concurrent use.
type Client struct {
	options Options
	http    *http.Client
	*common
}

// common is what the clients of one process share.
type common struct {
	slots, urgentSlots *semaphore.Weighted
	own                OwnWrites
	// suspects has the fingerprints of the writes that met a crash.
	suspects *lru.Cache[string, struct{}]
	granted  sync.Map // of permissions that a preflight has found
}

// New returns a client. It sends nothing yet.
func New(o Options) *Client {
	shared := &common{slots: semaphore.NewWeighted(inFlight), urgentSlots: semaphore.NewWeighted(inFlight / 2)}
	shared.own.ids, shared.suspects = lo.Must(lru.New[string, struct{}](remembered)), lo.Must(lru.New[string, struct{}](remembered))
	return (&Client{options: o, common: shared}).Observed(nil)
}

// Observed returns a client that shares this one's limits and memory, so that each
// cluster can count its own requests.
func (c *Client) Observed(observe func(model.Call)) *Client {
	o := c.options
	return &Client{options: o, common: c.common, http: transport.NewClient(transport.Options{
		Side: model.NetBox, RootCAs: o.RootCAs, Insecure: o.Insecure, Timeout: o.Timeout, Observe: observe,
		// Gunicorn closes an idle connection after 2 seconds.
		IdleTimeout: time.Second,
	})}
}

// URL is NetBox's address, without a final slash.
func (c *Client) URL() string { return c.options.URL }

// OwnWrites are those of the whole process.
func (c *Client) OwnWrites() *OwnWrites { return &c.own }

type urgent struct{}

// Urgent gives a context's requests a few slots of their own, so that they do not queue behind the pages of a full read.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgent{}, true) }

// Request is one call to the API.
type Request struct {
	Method string
	// Model is what a refusal is blamed on. Path, if set, replaces its list path.
	Model   *Model
	Path    string
	Query   url.Values
	Body    json.RawMessage
	IfMatch string
}

func (r Request) path() string { return cmp.Or(r.Path, lo.FromPtr(r.Model).Path) }

// Do sends a request and returns the reply's body. Any status but 2xx is an [*Error].
func (c *Client) Do(ctx context.Context, r Request) (json.RawMessage, error) {
	req, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	slots := c.slots
	if ctx.Value(urgent{}) != nil {
		slots = c.urgentSlots
	}
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer slots.Release(1)

	writes := r.Method != http.MethodGet && r.Method != http.MethodOptions
	if writes {
		c.own.underWay.Add(1)
		defer c.own.underWay.Add(-1)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, transport.Explain(model.NetBox, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if writes {
		c.own.ids.Add(resp.Header.Get("X-Request-ID"), struct{}{})
	}
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return nil, transport.Explain(model.NetBox, err)
	case resp.StatusCode/100 != 2:
		return nil, &Error{Status: resp.StatusCode, request: r, server: c.options.URL, body: c.withoutToken(body)}
	case resp.StatusCode != http.StatusNoContent && !json.Valid(body):
		return nil, fmt.Errorf("%s/api/%s did not answer in JSON, so it is not NetBox's API; check PVEBOX_NETBOX_URL, and any login proxy in front of it", c.options.URL, r.path())
	}
	return body, nil
}

func (c *Client) build(ctx context.Context, r Request) (*http.Request, error) {
	target := c.options.URL + "/api/" + r.path()
	if len(r.Query) > 0 {
		target += "?" + encodeQuery(r.Query)
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, target, bytes.NewReader(r.Body))
	if err != nil {
		return nil, fmt.Errorf("the NetBox URL cannot be used: %w", err)
	}
	req.Header.Set("Authorization", "Token "+c.options.Token.Reveal())
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Accept-Language", "en")
	req.Header.Set("User-Agent", "pvebox")
	if r.Body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.IfMatch != "" {
		req.Header.Set("If-Match", r.IfMatch)
	}
	return req, nil
}

// withoutToken guards against a proxy or debug page that echoes the request.
func (c *Client) withoutToken(body []byte) []byte {
	token := c.options.Token.Reveal()
	secret := token[strings.LastIndexByte(token, '.')+1:]
	if len(secret) < 8 {
		return body
	}
	return bytes.ReplaceAll(body, []byte(secret), []byte("[hidden]"))
}

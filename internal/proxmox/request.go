package proxmox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	pve "github.com/luthermonson/go-proxmox"
	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

type request struct {
	method, path string
	params       Params
	limits       transport.Limits
	// unqueued is sent outside all limits on requests, as the question to a node that may be hung is.
	unqueued bool
	// file makes the request a multipart upload.
	file *upload
	// changes, if set, receives the reply's key of that name, which stands
	// beside the data.
	changes *string
}

type upload struct {
	name string
	body io.Reader
	size int64
}

func (r request) badReply(why string) error {
	return &ReplyError{Method: r.method, Path: r.path, Reason: why}
}

// repeatable reports whether sending the request twice is the same as once.
func (r request) repeatable() bool { return r.method == http.MethodGet || r.path == ticketPath }

// do sends a request with credentials.
func (c *Client) do(ctx context.Context, r request) (json.RawMessage, error) {
	if err := checkPath(r.path); err != nil {
		return nil, err
	}
	who, err := c.account.credentials(ctx, "")
	if err != nil {
		return nil, err
	}
	data, err := c.sendAdmitted(ctx, r, who)
	// A 401 comes before anything is done, so even a write can go again, unless
	// its body was a stream.
	if statusOf(err) == http.StatusUnauthorized && who.ticket != "" {
		fresh, loginErr := c.account.credentials(ctx, who.ticket)
		if loginErr != nil {
			return nil, loginErr
		}
		if r.file == nil {
			return c.sendAdmitted(ctx, r, fresh)
		}
	}
	return data, err
}

// sendAdmitted waits until the limits let a request go, and sends it.
func (c *Client) sendAdmitted(ctx context.Context, r request, who credentials) (data json.RawMessage, err error) {
	if r.unqueued {
		return c.endpoints.send(ctx, r, who)
	}
	err = c.limiter.throughGate(ctx, r, func() error {
		release, err := c.limiter.admit(ctx, r)
		if err != nil {
			return err
		}
		defer release()
		data, err = c.endpoints.send(ctx, r, who)
		return err
	})
	return data, err
}

// exchange sends a request to one URL. The library's client is made anew each
// time, so it holds no session and has no retry, failover or logger of its own.
func (e *endpoints) exchange(ctx context.Context, base string, r request, who credentials) (json.RawMessage, error) {
	ctx = transport.WithLimits(ctx, r.limits)
	client := *e.http
	if r.changes != nil {
		client.Transport = changesTap{client.Transport, r.changes}
	}
	api := pve.NewClient(strings.TrimRight(base, "/")+"/api2/json",
		pve.WithHTTPClient(&client), pve.WithUserAgent("pvebox"),
		pve.WithRequestInterceptor(func(req *http.Request) error {
			*req = *req.WithContext(ctx) // the library's upload takes no context
			who.sign(req)
			return nil
		}))

	data := json.RawMessage("null")
	err := r.sendWith(ctx, api, &data)
	if refusal, ok := pve.AsAPIError(err); ok {
		return nil, e.account.refused(r, who, refusal)
	}
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, notObject := errors.AsType[*json.UnmarshalTypeError](err)
	if notJSON || notObject {
		return nil, r.badReply("it is not the API's JSON")
	}
	if err != nil {
		return nil, transport.Explain(model.Proxmox, err)
	}
	return data, nil
}

func (r request) sendWith(ctx context.Context, api *pve.Client, data *json.RawMessage) error {
	switch {
	case r.file != nil:
		return api.UploadReader(r.path, r.params, r.file.name, r.file.body, r.file.size, data)
	case len(r.params) == 0:
		return api.Req(ctx, r.method, r.path, nil, data)
	case r.method == http.MethodGet || r.method == http.MethodDelete:
		query := url.Values(lo.MapValues(r.params, func(value, _ string) []string { return []string{value} }))
		return api.Req(ctx, r.method, r.path+"?"+query.Encode(), nil, data)
	}
	body, err := json.Marshal(r.params)
	if err != nil {
		return err
	}
	return api.Req(ctx, r.method, r.path, body, data)
}

// changesTap reads the key "changes" from a reply, as the library returns only
// "data".
type changesTap struct {
	next    http.RoundTripper
	changes *string
}

func (t changesTap) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(res.Body)
	res.Body.Close()
	if err != nil {
		return nil, err
	}
	res.Body = io.NopCloser(bytes.NewReader(body))
	var envelope Config
	if json.Unmarshal(body, &envelope) == nil {
		*t.changes = envelope["changes"]
	}
	return res, nil
}

// Package transport is the HTTP client under both API clients.
//
// It reads every reply whole before it returns, so a cut or oversized body is
// an error of the request and never a surprise to a decoder. It repeats a
// request only where that can do no harm, and follows no redirect.
// Start at [NewClient]; [Explain] words its errors for people.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"pvebox/internal/model"
)

// What an unset option means.
const (
	DefaultTimeout     = 60 * time.Second
	DefaultIdleTimeout = 30 * time.Second
	DefaultMaxReply    = 64 << 20
)

const (
	connectTimeout = 10 * time.Second
	maxIdlePerHost = 16
	maxHeaderBytes = 1 << 20
)

// Options configures a client.
type Options struct {
	Side model.Side
	// RootCAs is nil for the system's.
	RootCAs *x509.CertPool
	// Fingerprints pin certificates by their SHA-256. They replace RootCAs, and
	// are checked even if Insecure is set.
	Fingerprints [][32]byte
	Insecure     bool
	// Timeout limits each attempt, from connecting to the reply's last byte.
	Timeout time.Duration
	// IdleTimeout must be below the server's, or writes meet dead connections.
	IdleTimeout time.Duration
	// MaxReply is the largest body accepted, in bytes after decompression.
	MaxReply int64
	// Observe, if set, hears of every attempt. It is called concurrently.
	Observe func(model.Call)
}

// Limits overrides a client's options for one request. A zero field keeps the
// client's value.
type Limits struct {
	Timeout  time.Duration
	MaxReply int64
	// Once turns retries off.
	Once bool
}

type limitsKey struct{}

// WithLimits returns a context whose requests run under other limits.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return context.WithValue(ctx, limitsKey{}, limits)
}

// NewClient returns a client that honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
// It speaks HTTP/1.1 only: Proxmox puts its errors in the reason phrase, which
// HTTP/2 lacks.
func NewClient(o Options) *http.Client {
	base := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        tlsConfig(o),
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        cmp.Or(o.IdleTimeout, DefaultIdleTimeout),
		MaxIdleConnsPerHost:    maxIdlePerHost,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	return &http.Client{
		Transport:     &roundTripper{options: o, base: base},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func tlsConfig(o Options) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: o.RootCAs, InsecureSkipVerify: o.Insecure}
	if len(o.Fingerprints) == 0 {
		return config
	}
	config.InsecureSkipVerify = true // the pin takes the place of the chain and the name
	config.VerifyConnection = func(state tls.ConnectionState) error {
		seen := sha256.Sum256(state.PeerCertificates[0].Raw)
		if !slices.Contains(o.Fingerprints, seen) {
			return &PinError{Seen: seen}
		}
		return nil
	}
	return config
}

type roundTripper struct {
	options Options
	base    *http.Transport
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *roundTripper) CloseIdleConnections() { t.base.CloseIdleConnections() }

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	limits, _ := req.Context().Value(limitsKey{}).(Limits)
	limits.Timeout = cmp.Or(limits.Timeout, t.options.Timeout, DefaultTimeout)
	limits.MaxReply = cmp.Or(limits.MaxReply, t.options.MaxReply, DefaultMaxReply)

	// Once there is a connection, bytes may have left; until then none can have.
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	res, err := t.retry(req.WithContext(ctx), limits)
	if err != nil {
		return nil, &Error{Server: req.URL.Scheme + "://" + req.URL.Host, Err: err, unsent: !connected.Load()}
	}
	res.Request = req
	return res, nil
}

// attempt sends the request once, and returns a reply whose body is in memory.
func (t *roundTripper) attempt(req *http.Request, limits Limits) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), limits.Timeout)
	defer cancel()

	start := time.Now()
	call := model.Call{Side: t.options.Side, Method: req.Method}
	var body []byte
	res, err := t.base.RoundTrip(req.WithContext(ctx))
	if err == nil {
		call.Status = res.StatusCode
		body, err = readBody(res, limits.MaxReply)
		res.Body.Close()
	}
	if t.options.Observe != nil {
		call.Duration = time.Since(start)
		t.options.Observe(call)
	}

	switch {
	case err != nil && req.Context().Err() != nil:
		return nil, req.Context().Err()
	case err != nil && ctx.Err() != nil:
		return nil, &TimeoutError{After: limits.Timeout}
	case err != nil:
		return nil, err
	}
	if err := misdirected(req, res, body); err != nil {
		return nil, err
	}
	res.Body = io.NopCloser(bytes.NewReader(body))
	return res, nil
}

func readBody(res *http.Response, limit int64) ([]byte, error) {
	if res.ContentLength > limit {
		return nil, &TooLargeError{Limit: limit}
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCut, err)
	}
	if int64(len(body)) > limit {
		return nil, &TooLargeError{Limit: limit}
	}
	return body, nil
}

// misdirected turns the replies that mean "wrong URL" into errors. Following a
// redirect would turn a write into a GET that succeeds, and could carry the
// credential to another host.
func misdirected(req *http.Request, res *http.Response, body []byte) error {
	switch {
	case res.StatusCode/100 == 3 && res.StatusCode != http.StatusNotModified:
		return newRedirectError(req, res)
	case res.StatusCode == http.StatusBadRequest && req.URL.Scheme == "http" && plainToTLS.Match(body):
		return errWantsTLS
	}
	return nil
}

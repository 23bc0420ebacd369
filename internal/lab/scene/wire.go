package scene

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"pvebox/internal/model"
)

// Request is one that pvebox sent.
type Request struct {
	Side model.Side
	// Path includes the query.
	Method, Path string
	Body         string
}

// IsWrite reports whether the request tried to change something. A login does not.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodOptions && !strings.HasSuffix(r.Path, "/access/ticket")
}

func (r Request) String() string {
	return string(r.Side) + " " + r.Method + " " + r.Path + " " + model.Line(r.Body, 700)
}

// Exchange is a request on its way.
type Exchange struct {
	Request
	// Writer is pvebox's end.
	Writer http.ResponseWriter
	// Serve hands the request to the server, with the reply going to a writer.
	Serve func(http.ResponseWriter)
}

// Pass serves the request as usual.
func (e Exchange) Pass() { e.Serve(e.Writer) }

// ServeUnheard serves the request, and returns the reply in place of sending it.
func (e Exchange) ServeUnheard() *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	e.Serve(reply)
	return reply
}

// Hangup ends the connection with no reply. It does not return.
func (Exchange) Hangup() { panic(http.ErrAbortHandler) }

// Wire logs pvebox's requests, and lets a story stand in their way.
type Wire struct {
	mu     sync.Mutex
	log    []Request
	hook   func(Exchange)
	open   atomic.Int64
	serial atomic.Int64
}

// Intercept sends every request through a function, concurrently. Nil ends that.
func (w *Wire) Intercept(hook func(Exchange)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hook = hook
}

// Requests lists those of the latest pass, or since [Wire.Clear].
func (w *Wire) Requests() []Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.log)
}

// Writes lists the requests that tried to change any of some sides.
func (w *Wire) Writes(sides ...model.Side) []Request {
	return slices.DeleteFunc(w.Requests(), func(r Request) bool { return !r.IsWrite() || !slices.Contains(sides, r.Side) })
}

// Clear empties the log.
func (w *Wire) Clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = nil
}

func (w *Wire) wrapProxmox(next http.Handler) http.Handler { return w.wrap(model.Proxmox, next) }
func (w *Wire) wrapNetBox(next http.Handler) http.Handler  { return w.wrap(model.NetBox, next) }

func (w *Wire) wrap(side model.Side, next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		w.open.Add(1)
		defer w.open.Add(-1)
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The sender is gone, and a server acts on no part of a request.
		}
		e := Exchange{Request: Request{Side: side, Method: r.Method, Path: r.URL.RequestURI(), Body: string(body)}, Writer: writer}
		e.Serve = func(to http.ResponseWriter) {
			// A server finishes a request whose sender has died.
			again := r.Clone(context.WithoutCancel(r.Context()))
			again.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(to, again)
		}
		w.mu.Lock()
		w.log = append(w.log, e.Request)
		hook := w.hook
		w.mu.Unlock()
		if hook == nil {
			hook = Exchange.Pass
		}
		hook(e)
	})
}

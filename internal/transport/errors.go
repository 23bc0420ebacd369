package transport

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

var (
	errCut      = errors.New("the reply was cut short")
	errWantsTLS = errors.New("the server expects TLS")
	// plainToTLS matches what Go, nginx and Apache answer to plain HTTP on a TLS port.
	plainToTLS = regexp.MustCompile(`(?i)HTTP request (was sent )?to (an )?HTTPS|plain HTTP to an SSL`)
)

// Error is a request that got no usable reply. Every failure of the client
// has one in its chain.
type Error struct {
	// Server is the scheme, host and port.
	Server string
	Err    error
	unsent bool
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Timeout reports whether time ran out, as [net.Error] does.
func (e *Error) Timeout() bool {
	cause, ok := errors.AsType[net.Error](e.Err)
	return ok && cause.Timeout()
}

// Unsent reports whether the request surely never reached the server.
func Unsent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.unsent
}

// TimeoutError is an attempt that outlasted its time-out. The end of the
// caller's own context is reported as that context's error instead.
type TimeoutError struct{ After time.Duration }

func (e *TimeoutError) Error() string { return fmt.Sprintf("no answer within %s", e.After) }

// Timeout implements [net.Error].
func (*TimeoutError) Timeout() bool { return true }

// Temporary implements [net.Error].
func (*TimeoutError) Temporary() bool { return true }

// TooLargeError is a reply past the size limit.
type TooLargeError struct{ Limit int64 }

func (e *TooLargeError) Error() string {
	if e.Limit%(1<<20) == 0 {
		return fmt.Sprintf("the reply is larger than the limit of %d MiB", e.Limit>>20)
	}
	return fmt.Sprintf("the reply is larger than the limit of %d bytes", e.Limit)
}

// PinError is a certificate that is none of the pinned ones.
type PinError struct{ Seen [32]byte }

func (e *PinError) Error() string {
	return "the certificate's fingerprint is " + Fingerprint(e.Seen) + ", which is not a pinned one"
}

// Fingerprint writes a SHA-256 as Proxmox shows it: "AB:CD:...".
func Fingerprint(sum [32]byte) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sum[:]), " ", ":")
}

// RedirectError is a redirect, which is never followed.
type RedirectError struct {
	Status int
	// Location is the target, without credentials or query. It may be empty.
	Location string
	// Use is the base URL to configure. It is empty if the target is not the same
	// API elsewhere, but something like a login page.
	Use string
}

func (e *RedirectError) Error() string {
	switch {
	case e.Use != "":
		return fmt.Sprintf("the server redirects (%d), and no redirect is followed; set the URL to %s", e.Status, e.Use)
	case e.Location != "":
		return fmt.Sprintf("the server redirects (%d) to %s, and no redirect is followed; "+
			"use a URL that reaches the API directly, past any login page", e.Status, e.Location)
	}
	return fmt.Sprintf("the server redirects (%d) without saying where; use a URL that reaches the API directly", e.Status)
}

// apiPart matches the end of a path that a client adds to the configured URL.
var apiPart = regexp.MustCompile(`/(api|api2|graphql)/.*`)

func newRedirectError(req *http.Request, res *http.Response) *RedirectError {
	e := &RedirectError{Status: res.StatusCode}
	to, err := res.Location()
	if err != nil {
		return e
	}
	e.Location = (&url.URL{Scheme: to.Scheme, Host: to.Host, Path: to.Path}).String()
	base, sameAPI := strings.CutSuffix(e.Location, apiPart.FindString(req.URL.EscapedPath()))
	// pveproxy sends plain HTTP to the root of its TLS side.
	otherRoot := strings.Trim(to.Path, "/") == "" && (to.Scheme != req.URL.Scheme || to.Host != req.URL.Host)
	if sameAPI || otherRoot {
		e.Use = strings.TrimSuffix(base, "/")
	}
	return e
}

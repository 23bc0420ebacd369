package transport

import (
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Retries only ride out a blip. An outage is for the next pass, so they are
// few and quick.
const (
	maxAttempts = 3
	firstWait   = 50 * time.Millisecond
	waitFactor  = 4
	// maxRetryAfter is the longest Retry-After that is waited for. Past it the
	// reply is returned: asking sooner than told would only prolong the refusal.
	maxRetryAfter = 30 * time.Second
)

var errAgain = errors.New("try again")

func (t *roundTripper) retry(req *http.Request, limits Limits) (*http.Response, error) {
	hasBody := req.Body != nil && req.Body != http.NoBody
	if limits.Once || hasBody && req.GetBody == nil {
		return t.attempt(req, limits)
	}

	var (
		res      *http.Response
		err      error
		attempts int
	)
	try := func() (struct{}, error) {
		if attempts++; attempts > 1 && hasBody {
			if req.Body, err = req.GetBody(); err != nil {
				return struct{}{}, backoff.Permanent(err)
			}
		}
		res, err = t.attempt(req.Clone(req.Context()), limits) //nolint:bodyclose // in memory, and the caller's
		return struct{}{}, verdict(req.Method, res, err)
	}
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.Multiplier = firstWait, waitFactor
	_, ended := backoff.Retry(req.Context(), try, backoff.WithBackOff(waits), backoff.WithMaxTries(maxAttempts))
	if ended != nil && req.Context().Err() != nil {
		return nil, req.Context().Err()
	}
	return res, err
}

// verdict is nil if an attempt's outcome is final, and else says when to go on.
func verdict(method string, res *http.Response, err error) error {
	reads := method == http.MethodGet || method == http.MethodOptions
	if err != nil {
		if reads && broken(err) {
			return errAgain
		}
		return nil
	}
	gateway := res.StatusCode >= http.StatusBadGateway && res.StatusCode <= http.StatusGatewayTimeout
	// A 429 says that the request was not carried out, so even a write may go again.
	if again := res.StatusCode == http.StatusTooManyRequests || reads && gateway; !again {
		return nil
	}
	switch wait := retryAfter(res.Header.Get("Retry-After"), time.Now()); {
	case wait > maxRetryAfter:
		return nil
	case wait > 0:
		return &backoff.RetryAfterError{Duration: wait}
	}
	return errAgain
}

// broken reports whether a connection ended before the reply did.
func broken(err error) bool {
	for _, cause := range []error{errCut, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// retryAfter reads the header in either form, seconds or a date. It is 0 for
// anything else.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	if when, err := http.ParseTime(header); err == nil {
		return max(when.Sub(now), 0)
	}
	return 0
}

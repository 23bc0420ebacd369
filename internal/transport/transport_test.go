package transport

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"pvebox/internal/model"
)

func serve(t *testing.T, handler http.HandlerFunc) (url string, hits *atomic.Int32) {
	t.Helper()
	hits = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, hits
}

func send(ctx context.Context, o Options, method, url string, body io.Reader) (status int, reply string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return 0, "", err
	}
	client := NewClient(o)
	defer client.CloseIdleConnections()
	res, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return res.StatusCode, string(text), err
}

func answer(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if len(header) == 2 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func cutShort(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	_, _ = io.WriteString(w, "half")
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestOnlySafeRequestsAreRepeated(t *testing.T) {
	for _, c := range []struct {
		name         string
		first        http.HandlerFunc
		reads, write bool // whether each goes again
	}{
		{"hang-up", hangUp, true, false},
		{"cut body", cutShort, true, false},
		{"502", answer(502), true, false},
		{"503", answer(503), true, false},
		{"504", answer(504), true, false},
		{"429", answer(429), true, true},
		{"429 with a long wait", answer(429, "Retry-After", "3600"), false, false},
		{"500", answer(500), false, false},
		{"595", answer(595), false, false},
		{"403", answer(403), false, false},
	} {
		for _, method := range []string{"GET", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"} {
			t.Run(c.name+"/"+method, func(t *testing.T) {
				t.Parallel()
				var failed atomic.Bool
				url, hits := serve(t, func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					if !failed.Swap(true) {
						c.first(w, r)
						return
					}
					_, _ = w.Write(body)
				})
				_, reply, err := send(t.Context(), Options{}, method, url, strings.NewReader("payload"))
				again := c.write || c.reads && (method == "GET" || method == "OPTIONS")
				if again && (hits.Load() != 2 || reply != "payload") || !again && hits.Load() != 1 {
					t.Errorf("%d requests, reply %q, error %v; want a repeat: %v", hits.Load(), reply, err, again)
				}
				if Unsent(err) {
					t.Error("a request that arrived counts as unsent")
				}
			})
		}
	}
}

func TestRetriesEndAndAreObserved(t *testing.T) {
	url, _ := serve(t, answer(503))
	var calls []model.Call
	o := Options{Side: model.NetBox, Observe: func(c model.Call) { c.Duration = 0; calls = append(calls, c) }}
	status, _, err := send(t.Context(), o, "GET", url, nil)
	if status != 503 || err != nil {
		t.Errorf("got %d, %v; want the last reply", status, err)
	}
	call := model.Call{Side: model.NetBox, Method: "GET", Status: 503}
	if diff := cmp.Diff([]model.Call{call, call, call}, calls); diff != "" {
		t.Error(diff)
	}
}

func TestSentOnce(t *testing.T) {
	url, hits := serve(t, answer(429))
	if _, _, err := send(t.Context(), Options{}, "POST", url, io.MultiReader(strings.NewReader("x"))); err != nil || hits.Load() != 1 {
		t.Errorf("a stream was sent %d times: %v", hits.Load(), err)
	}
	if _, _, err := send(WithLimits(t.Context(), Limits{Once: true}), Options{}, "GET", url, nil); err != nil || hits.Load() != 2 {
		t.Errorf("Once led to %d requests in all: %v", hits.Load(), err)
	}
}

func TestRetryAfterIsWaitedForUntilTheContextEnds(t *testing.T) {
	url, hits := serve(t, answer(429, "Retry-After", "20"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, _, err := send(ctx, Options{}, "GET", url, nil); !errors.Is(err, context.DeadlineExceeded) || hits.Load() > 1 {
		t.Errorf("%d requests, error %v", hits.Load(), err)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "7": 7 * time.Second, "-7": 0, "soon": 0,
		"Fri, 02 Jan 2026 03:04:15 GMT": 10 * time.Second,
		"Thu, 01 Jan 2026 03:04:15 GMT": 0,
		"99999999999999999":             (1<<31 - 1) * time.Second,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q: got %v, want %v", header, got, want)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("18446744073709551615")
	f.Add("Fri, 02 Jan 9999 03:04:15 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		if wait := retryAfter(header, time.Unix(1e9, 0)); wait < 0 {
			t.Errorf("negative wait %v", wait)
		}
	})
}

func TestTimeoutIsNotRetried(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"before the header": hang,
		"in the body": func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			hang(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, _ := serve(t, handler)
			attempts := 0
			_, _, err := send(t.Context(), Options{Timeout: 100 * time.Millisecond, Observe: func(model.Call) { attempts++ }}, "GET", url, nil)
			if _, ok := errors.AsType[*TimeoutError](err); !ok || attempts != 1 {
				t.Errorf("%d attempts, error %v", attempts, err)
			}
		})
	}
}

func TestReplySizeIsBounded(t *testing.T) {
	big := strings.Repeat("x", 10_000)
	for name, handler := range map[string]http.HandlerFunc{
		"declared": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "10000")
			_, _ = io.WriteString(w, big)
		},
		"chunked": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, big) },
		"compressed": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zip := gzip.NewWriter(w)
			_, _ = io.WriteString(zip, big)
			zip.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, hits := serve(t, handler)
			_, _, err := send(t.Context(), Options{MaxReply: 9_999}, "GET", url, nil)
			if _, ok := errors.AsType[*TooLargeError](err); !ok || hits.Load() != 1 {
				t.Errorf("%d requests, error %v", hits.Load(), err)
			}
			if _, reply, err := send(t.Context(), Options{MaxReply: 10_000}, "GET", url, nil); reply != big {
				t.Errorf("a reply at the limit: %d bytes, error %v", len(reply), err)
			}
		})
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	other, followed := serve(t, answer(200))
	for _, c := range []struct {
		status         int
		location, want string
	}{
		{301, other + "/netbox/api/tags/?limit=1", "set the URL to " + other + "/netbox"},
		{308, other + "/api/tags/", "set the URL to " + other},
		{301, other + "/", "set the URL to " + other},
		{302, other + "/login?state=MARKER", "to " + other + "/login, and no redirect is followed; use a URL that reaches the API directly, past any login page"},
		{307, "", "without saying where; use a URL that reaches the API directly"},
	} {
		url, _ := serve(t, answer(c.status, "Location", c.location))
		_, _, err := send(t.Context(), Options{}, "POST", url+"/api/tags/?limit=1", strings.NewReader("{}"))
		err = Explain(model.NetBox, err)
		if _, ok := errors.AsType[*RedirectError](err); !ok || !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("to %q: got %v, want it to end in %q", c.location, err, c.want)
		}
	}
	if followed.Load() != 0 {
		t.Error("a redirect was followed")
	}
}

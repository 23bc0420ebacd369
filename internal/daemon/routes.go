package daemon

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"pvebox/internal/model"
)

// maxBody limits every request to the page and the API.
const maxBody = 1 << 20

const closedMessage = "the status page and the API are off, as the daemon listens beyond loopback; set PVEBOX_API_TOKEN to serve them"

func (d *daemon) routes() http.Handler {
	// Whatever is added to private gets the token, origin, Host and size checks.
	private := http.NewServeMux()
	private.HandleFunc("GET /{$}", d.servePage)
	private.HandleFunc("GET /style.css", serveStyle)
	private.HandleFunc("POST /sync", d.serveSyncForm)
	private.HandleFunc("GET /api/v1/status", d.serveStatus)
	private.HandleFunc("GET /api/v1/plan", d.servePlan)
	private.HandleFunc("POST /api/v1/sync", d.serveSync)
	d.definitionRoutes(private)

	scrape := d.Metrics.Handler()
	if d.loopback {
		// Elsewhere Prometheus may use any name, and there is nothing to rebind to.
		scrape = d.knownHost(scrape)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", scrape)
	mux.HandleFunc("GET /healthz", d.serveHealth)
	mux.HandleFunc("GET /readyz", d.serveReady)
	mux.HandleFunc("POST /webhook", d.serveWebhook)
	mux.Handle("/", d.knownHost(noBrowsers(sameSite(d.authorized(http.MaxBytesHandler(private, maxBody))))))
	return withHeaders(mux)
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// knownHost stops DNS rebinding, in which another site points its own name at
// this address. An IP address cannot be rebound, so each is allowed.
func (d *daemon) knownHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cfg := d.current.Load().config.Daemon
		host := hostOf(r.Host)
		_, err := netip.ParseAddr(host)
		if err != nil && host != "localhost" && host != hostOf(cfg.Listen) && !slices.Contains(cfg.AllowedHosts, host) {
			fail(w, http.StatusMisdirectedRequest, fmt.Sprintf("%q is not a name of this daemon; add it to PVEBOX_ALLOWED_HOSTS", host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostOf(hostport string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostport}).Hostname()), ".")
}

// sameSite refuses what another site makes a browser send, except a link to
// the page. That covers reads too, as even a plan is work for both sides.
func sameSite(next http.Handler) http.Handler {
	writes := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		foreign := !slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
		if writes.Check(r) != nil || foreign && r.URL.Path != "/" {
			fail(w, http.StatusForbidden, "a request from another site is refused")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// authorized takes the token as a bearer token, or as a browser's password.
func (d *daemon) authorized(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := d.current.Load().config.Daemon.APIToken; {
		case !token.IsSet() && !d.loopback:
			fail(w, http.StatusForbidden, closedMessage)
		case token.IsSet() && !carries(r, token):
			w.Header().Set("WWW-Authenticate", `Basic realm="pvebox", charset="UTF-8"`)
			fail(w, http.StatusUnauthorized, "give PVEBOX_API_TOKEN as a bearer token, or as the password of any user name")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func carries(r *http.Request, token model.Secret) bool {
	_, given, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(rest)
	}
	// Digests have one length, so the comparison hides the token's too.
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token.Reveal()))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// serveReady is content with one working cluster, so that a dead one does not
// take the others' webhooks away.
func (d *daemon) serveReady(w http.ResponseWriter, _ *http.Request) {
	working := func(c ClusterStatus) bool { return c.LastPass != nil && c.LastPass.Result != model.ResultFailed }
	if !slices.ContainsFunc(d.status().Clusters, working) {
		http.Error(w, "no cluster's latest pass has run to its end", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	// An error here means that the client has gone.
	_ = encoder.Encode(body)
}

type errorReply struct {
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, status int, message string) { reply(w, status, errorReply{message}) }

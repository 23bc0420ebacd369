package transport

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"pvebox/internal/model"
)

func serveTLS(t *testing.T) (server *httptest.Server, roots *x509.CertPool, pin [32]byte) {
	t.Helper()
	server = httptest.NewUnstartedServer(answer(http.StatusOK))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots = x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return server, roots, sha256.Sum256(server.Certificate().Raw)
}

func TestWaysToTrustACertificate(t *testing.T) {
	server, roots, pin := serveTLS(t)
	for name, o := range map[string]Options{
		"CA":          {RootCAs: roots},
		"one of pins": {Fingerprints: [][32]byte{{1}, pin}},
		"insecure":    {Insecure: true},
	} {
		if status, _, err := send(t.Context(), o, "GET", server.URL, nil); status != 200 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestExplainFailedRequests(t *testing.T) {
	secure, roots, pin := serveTLS(t)
	plain, _ := serve(t, answer(200))
	hanging, _ := serve(t, hang)
	cut, _ := serve(t, cutShort)
	closed := httptest.NewServer(nil)
	closed.Close()

	for _, c := range []struct {
		name, url string
		options   Options
		unsent    bool
		want      string
	}{
		{"refused", closed.URL, Options{}, true, "connection refused; check that pveproxy is running"},
		{"unknown CA", secure.URL, Options{}, true, "pin its fingerprint: PVEBOX_PROXMOX_FINGERPRINT=" + Fingerprint(pin)},
		{"wrong pin", secure.URL, Options{Fingerprints: [][32]byte{{1}}, RootCAs: roots, Insecure: true}, true, "fingerprint is " + Fingerprint(pin)},
		{"https to http", strings.Replace(plain, "http:", "https:", 1), Options{}, true, "begin the URL with http://"},
		{"http to https", strings.Replace(secure.URL, "https:", "http:", 1), Options{}, false, "begin the URL with https://"},
		{"hangs", hanging, Options{Timeout: 300 * time.Millisecond}, false, "no answer within 300ms"},
		{"cut", cut, Options{}, false, "the reply was cut short"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, _, cause := send(t.Context(), c.options, "GET", c.url+"/api2/json/version?key=MARKER", nil)
			err := Explain(model.Proxmox, cause)
			if err == nil {
				t.Fatal("no error")
			}
			if text := err.Error(); !strings.HasPrefix(text, "Proxmox at "+c.url+": ") || !strings.Contains(text, c.want) || strings.Contains(text, "MARKER") {
				t.Errorf("got %q, want %q in it", text, c.want)
			}
			if Unsent(err) != c.unsent || !errors.Is(err, cause) {
				t.Errorf("Unsent is %v, and the cause is kept: %v", Unsent(err), errors.Is(err, cause))
			}
		})
	}
}

func TestExplainCauses(t *testing.T) {
	server, roots, _ := serveTLS(t)
	cert := server.Certificate()
	refusal := func(o x509.VerifyOptions) error {
		_, err := cert.Verify(o)
		return &tls.CertificateVerificationError{UnverifiedCertificates: []*x509.Certificate{cert}, Err: err}
	}
	for want, cause := range map[string]error{
		"cannot resolve the name nb.test (no such host)":    &net.OpError{Op: "dial", Err: &net.DNSError{Name: "nb.test", Err: "no such host"}},
		"cannot reach the proxy (connection refused)":       &net.OpError{Op: "proxyconnect", Err: syscall.ECONNREFUSED},
		"no route to the host":                              &net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH},
		`is not for nb.test but for "example.com`:           refusal(x509.VerifyOptions{Roots: roots, DNSName: "nb.test"}),
		"has expired or is not yet valid (1970-01-01 to":    refusal(x509.VerifyOptions{Roots: roots, CurrentTime: cert.NotAfter.AddDate(1, 0, 0)}),
		"unknown authority; set PVEBOX_NETBOX_CA_FILE":      refusal(x509.VerifyOptions{Roots: x509.NewCertPool()}),
		"larger than the limit of 64 MiB; check that the U": &TooLargeError{Limit: DefaultMaxReply},
		"NetBox at https://nb.test: two lines":              errors.New("two\nlines"),
	} {
		if got := Explain(model.NetBox, &Error{Server: "https://nb.test", Err: cause}).Error(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestExplainLeavesOtherErrorsAlone(t *testing.T) {
	once := Explain(model.NetBox, &Error{Err: io.EOF})
	for _, err := range []error{nil, io.EOF, errors.Join(io.EOF, once)} {
		if got := Explain(model.NetBox, err); got != err { //nolint:errorlint // it must be the very same error
			t.Errorf("%v became %v", err, got)
		}
	}
}

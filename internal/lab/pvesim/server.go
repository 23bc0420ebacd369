package pvesim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
)

// idleTimeout is how long pveproxy keeps an unused connection.
const idleTimeout = 5 * time.Second

// authority is the cluster's certificate authority.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue signs template with parent's key, or with its own if there is no parent.
func issue(template *x509.Certificate, parent *authority) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &authority{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().AddDate(2, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, &key.PublicKey, parent.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &authority{cert, key}, err
}

func (s *Sim) serve() (err error) {
	s.ca, err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Proxmox Virtual Environment", Organization: []string{"PVE Cluster Manager CA"}},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return err
	}
	for _, n := range s.nodes {
		leaf, err := issue(&x509.Certificate{
			Subject:     pkix.Name{CommonName: n.Name},
			DNSNames:    []string{"localhost", n.Name},
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, s.ca)
		if err != nil {
			return err
		}
		n.cert = tls.Certificate{Certificate: [][]byte{leaf.cert.Raw}, PrivateKey: leaf.key}
		n.fingerprint = strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(leaf.cert.Raw)), " ", ":")
		if n.handler = s.NodeHandler(n.Name); s.spec.Wrap != nil {
			n.handler = s.spec.Wrap(n.handler)
		}
		if err := n.listen(); err != nil {
			return err
		}
	}
	return nil
}

// listen serves HTTP/1.1 only, as pveproxy does. A node that returns keeps its port.
func (n *node) listen() error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", n.Port))
	if err != nil {
		return fmt.Errorf("serve node %s: %w", n.Name, err)
	}
	n.Port = listener.Addr().(*net.TCPAddr).Port
	server := &http.Server{
		Handler: n.handler, IdleTimeout: idleTimeout, ReadHeaderTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	n.stop = func() {
		_ = listener.Close() // Serve may not have taken it over yet
		_ = server.Close()
	}
	secure := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{n.cert}})
	go func() { _ = server.Serve(secure) }() // ends with an error when stopped
	return nil
}

// Close stops every node's server.
func (s *Sim) Close() {
	defer s.lock()()
	if s.isClosed() {
		return
	}
	close(s.closed)
	for _, n := range s.nodes {
		n.stop()
	}
}

func (s *Sim) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// URL returns the first node's address, such as https://127.0.0.1:40123.
func (s *Sim) URL() string { return s.URLs()[0] }

// URLs returns every node's address, in the order of the spec.
func (s *Sim) URLs() []string { return s.eachNode((*node).url) }

// Fingerprints returns the SHA-256 of every node's certificate, in the order of the spec.
func (s *Sim) Fingerprints() []string {
	return s.eachNode(func(n *node) string { return n.fingerprint })
}

// NodeNames returns every node's name, in the order of the spec.
func (s *Sim) NodeNames() []string { return s.eachNode(func(n *node) string { return n.Name }) }

func (s *Sim) eachNode(value func(*node) string) []string {
	defer s.lock()()
	values := make([]string, len(s.nodes))
	for i, n := range s.nodes {
		values[i] = value(n)
	}
	return values
}

// CAPEM returns the certificate that signed every node's.
func (s *Sim) CAPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.ca.cert.Raw})
}

// Client returns a new HTTP client that trusts the cluster. It does not log in.
func (s *Sim) Client() *http.Client {
	roots := x509.NewCertPool()
	roots.AddCert(s.ca.cert)
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: idleTimeout / 2,
	}}
}

// Handler returns the first node's API, without TLS and without [Spec.Wrap].
// An error's reason phrase needs a connection that can be hijacked; without
// one, only the body has the message.
func (s *Sim) Handler() http.Handler { return s.NodeHandler(s.nodes[0].Name) }

// NodeHandler is [Sim.Handler] for the named node.
func (s *Sim) NodeHandler(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveHTTP(s.presentName(name), w, r) })
}

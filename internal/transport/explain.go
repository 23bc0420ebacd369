package transport

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"pvebox/internal/model"
)

type explained struct {
	text string
	err  error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.err }

// Explain words a failure of the client as one line with its cause and fix.
// The result wraps err. Any other error, and one already explained, is
// returned as it is.
func Explain(side model.Side, err error) error {
	failure, ok := errors.AsType[*Error](err)
	if _, done := errors.AsType[*explained](err); done || !ok {
		return err
	}
	system := "NetBox"
	if side == model.Proxmox {
		system = "Proxmox"
	}
	text := fmt.Sprintf("%s at %s: %s", system, failure.Server, advise(side, failure))
	return &explained{strings.Join(strings.Fields(text), " "), err}
}

func advise(side model.Side, err *Error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		return fmt.Sprintf("cannot reach the proxy (%v); check HTTPS_PROXY and HTTP_PROXY, or name this host in NO_PROXY", op.Err)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("cannot resolve the name %s (%s); check the URL and this machine's DNS", dns.Name, dns.Err)
	}
	if advice := adviseTLS(side, err); advice != "" {
		return advice
	}
	_, tooLarge := errors.AsType[*TooLargeError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "the request was interrupted"
	case errors.Is(err, syscall.ECONNREFUSED) && side == model.Proxmox:
		return "connection refused; check that pveproxy is running, and the URL's port (usually 8006)"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused; check that NetBox is running, and the URL's port"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return "no route to the host; check that it is up, and the network in between"
	case err.Timeout() && err.unsent:
		return "timed out while connecting; check the URL, that the host is up, and any firewall in between"
	case err.Timeout():
		return fmt.Sprintf("timed out (%v); check the server's load, or raise timeout in the config", err)
	case tooLarge:
		return fmt.Sprintf("%v; check that the URL leads to the API", err)
	case broken(err):
		return fmt.Sprintf("the connection broke (%v); check the server's log, and any proxy in between", err)
	}
	return err.Error()
}

func adviseTLS(side model.Side, err error) string {
	if errors.Is(err, errWantsTLS) {
		return "the server expects TLS; begin the URL with https://"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the server does not speak TLS on this port; check the port, or begin the URL with http://"
	}
	if pin, ok := errors.AsType[*PinError](err); ok {
		return pin.Error() + "; if the certificate was renewed or is another node's, compare it with that node's own and add it to fingerprint"
	}
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(refused.UnverifiedCertificates) > 0 {
		return adviseCertificate(side, refused.UnverifiedCertificates[0], refused.Err)
	}
	return ""
}

func adviseCertificate(side model.Side, cert *x509.Certificate, err error) string {
	orPin := ""
	if side == model.Proxmox {
		orPin = ", or check and pin its fingerprint: PVEBOX_PROXMOX_FINGERPRINT=" + Fingerprint(sha256.Sum256(cert.Raw))
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Sprintf("the certificate is not for %s but for %q; use one of its names in the URL%s", wrong.Host, names(cert), orPin)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Sprintf("the certificate has expired or is not yet valid (%s to %s); renew it, or check this machine's clock",
			invalid.Cert.NotBefore.Format(time.DateOnly), invalid.Cert.NotAfter.Format(time.DateOnly))
	}
	cause := fmt.Sprintf("the certificate is not trusted (%v)", err)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		cause = "the certificate is signed by an unknown authority"
	}
	if side == model.Proxmox {
		return cause + "; set PVEBOX_PROXMOX_CA_FILE (ca_file) to a copy of /etc/pve/pve-root-ca.pem" + orPin
	}
	return cause + "; set PVEBOX_NETBOX_CA_FILE (ca_file) to its CA's certificate"
}

func names(cert *x509.Certificate) string {
	const shown = 6
	all := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		all = append(all, ip.String())
	}
	return strings.Join(all[:min(len(all), shown)], ", ")
}

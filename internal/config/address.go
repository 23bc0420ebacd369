package config

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var hostForm = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostForm.MatchString(host) && !credential.MatchString(host)
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// IsLoopback reports whether a host name or address is this machine's alone.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// parseURL reads an address as it is typed, or copied from a browser.
func parseURL(text, example string) (*url.URL, error) {
	full := text
	if addr, err := netip.ParseAddr(text); err == nil && addr.Is6() {
		full = "[" + text + "]"
	}
	if !strings.Contains(full, "://") {
		full = "https://" + full
	}
	u, err := url.Parse(full)
	switch {
	case strings.Contains(text, "@"):
		return nil, fmt.Errorf("holds a user or a token; give only an address, such as %s", example)
	case err != nil, u.Scheme != "https" && u.Scheme != "http", !isHost(u.Hostname()),
		u.Port() != "" && !isPort(u.Port()), strings.HasSuffix(u.Host, ":"):
		return nil, fmt.Errorf("%s is not an address such as %s", quote(text), example)
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

type netboxURL string

func (n *netboxURL) UnmarshalText(text []byte) error {
	u, err := parseURL(string(text), "https://netbox.example.net")
	if err != nil {
		return err
	}
	if strings.HasSuffix(strings.ToLower(u.Path), "/api") {
		u.Path = strings.TrimRight(u.Path[:len(u.Path)-len("/api")], "/")
	}
	*n = netboxURL(u.String())
	return nil
}

type proxmoxURL string

var proxmoxPath = regexp.MustCompile(`(?i)^(/+api2?(/json|/extjs)?)?$`)

func (p *proxmoxURL) UnmarshalText(text []byte) error {
	const example = "https://pve1.example.net:8006"
	u, err := parseURL(string(text), example)
	switch {
	case err != nil:
		return err
	case !proxmoxPath.MatchString(u.Path):
		return fmt.Errorf("Proxmox has no base path; remove %s", quote(u.Path))
	case u.Scheme == "http" && !IsLoopback(u.Hostname()):
		return errors.New("Proxmox speaks only HTTPS, and http:// would send the token in the clear; write https://")
	case u.Port() == "":
		u.Host += ":8006"
	}
	*p = proxmoxURL(u.Scheme + "://" + u.Host)
	return nil
}

// address is where the daemon listens. A port alone means loopback.
type address string

func (a *address) UnmarshalText(raw []byte) error {
	text := strings.TrimSuffix(strings.TrimPrefix(string(raw), "http://"), "/")
	if isPort(text) {
		text = "127.0.0.1:" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || !isPort(port) || host != "" && !isHost(host) {
		return fmt.Errorf(`%s is not an address such as 127.0.0.1:9841, or ":9841" for every interface`, quote(string(raw)))
	}
	*a = address(text)
	return nil
}

// hostname is a DNS name. A scheme or port round it is dropped.
type hostname string

func (h *hostname) UnmarshalText(text []byte) error {
	u, err := parseURL(string(text), "pvebox.example.net")
	if err != nil {
		return err
	}
	*h = hostname(strings.TrimSuffix(u.Hostname(), "."))
	return nil
}

type fingerprint struct{ sum [32]byte }

var fingerprintNoise = regexp.MustCompile(`(?i)^.*=|^sha-?256:|[\s:-]`)

func (f *fingerprint) UnmarshalText(text []byte) error {
	sum, err := hex.DecodeString(fingerprintNoise.ReplaceAllString(string(text), ""))
	if err != nil || len(sum) != len(f.sum) {
		return errors.New(`is not a SHA-256 fingerprint of 32 hex pairs, AB:CD:...; "pvenode cert info" on the node prints it`)
	}
	f.sum = [32]byte(sum)
	return nil
}

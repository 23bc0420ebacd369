package config

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pvebox/internal/model"
)

// What applies where the config is silent.
const (
	DefaultListen   = "127.0.0.1:9841"
	defaultSchedule = "@every 1m"
	// NetBox takes its time over a batch; Proxmox answers at once or starts a task.
	defaultNetBoxTimeout  = 2 * time.Minute
	defaultProxmoxTimeout = 30 * time.Second
)

// Source says where a config comes from.
type Source struct {
	// Path is the config file. Empty means that there is none.
	Path string
	// Getenv reads a variable. Nil means the process's own.
	Getenv func(string) string
	// ClustersOptional suits a command that talks to NetBox alone.
	ClustersOptional bool
	// WithoutNetBox suits one that talks to Proxmox alone. The config's NetBox is then empty.
	WithoutNetBox bool
}

// Load reads and checks a config. A variable wins over the file. It sends no
// request, and its error is always an [*Error].
func Load(source Source) (*Config, error) {
	l := newLoader(source)
	var f file
	if !l.read(&f) {
		return nil, l.err()
	}
	l.overlay(&f, source)
	var nb NetBox
	if !source.WithoutNetBox {
		nb = l.netbox(&f.NetBox)
	}
	cfg := l.build(&f, nb)
	if err := l.err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// ListenAddress returns the daemon's address alone. It needs no credentials,
// so a health check still works while the rest of the config is being edited.
func ListenAddress(source Source) (string, error) {
	l := newLoader(source)
	var f file
	parsed := l.read(&f)
	fromEnv(l, "PVEBOX_LISTEN", "listen", &f.Listen)
	if l.failed["listen"] || !parsed && f.Listen == "" {
		return "", l.err()
	}
	return cmp.Or(string(f.Listen), DefaultListen), nil
}

// loader remembers where each key came from, and collects the problems.
type loader struct {
	path   string
	getenv func(string) string
	// lines and variables say, by key, which line or variable gave the value.
	lines     map[string]int
	variables map[string]string
	// failed has the keys that already have a problem, so that each gets one.
	failed   map[string]bool
	problems []Problem
	warnings []string
	nodes    int
}

func newLoader(source Source) *loader {
	l := &loader{
		path: source.Path, getenv: source.Getenv,
		lines: map[string]int{}, variables: map[string]string{}, failed: map[string]bool{},
	}
	if l.getenv == nil {
		l.getenv = os.Getenv
	}
	return l
}

func (l *loader) read(f *file) bool {
	if l.path == "" {
		return true
	}
	data, err := readFile(l.path)
	if err != nil {
		l.problems = append(l.problems, Problem{Key: "config file", Message: err.Error()})
		return false
	}
	return l.parse(asUTF8(data), f)
}

// fail records a problem at the variable or line that set a key, or else at
// the line of the nearest section round it.
func (l *loader) fail(key, format string, args ...any) {
	if l.failed[key] {
		return
	}
	l.failed[key] = true
	if name, ok := l.variables[key]; ok {
		l.problems = append(l.problems, Problem{Key: name, Message: fmt.Sprintf(format, args...)})
		return
	}
	at := key
	for l.lines[at] == 0 && at != "" {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	l.failAt(l.lines[at], key, format, args...)
}

func (l *loader) failAt(line int, key, format string, args ...any) {
	l.problems = append(l.problems, Problem{File: l.path, Line: line, Key: model.Line(key, maxKeyShown), Message: fmt.Sprintf(format, args...)})
}

// missing records that a key is needed, unless a spoilt attempt at it is on record.
func (l *loader) missing(section, name, variable, what string) {
	key := section + "." + name
	switch {
	case l.failed[""] || l.failed[section] || l.failed[key] || l.failed[key+"_file"] || l.failed[key+"_env"]:
	case l.lines[section] == 0:
		l.problems = append(l.problems, Problem{Key: variable, Message: "is not set; it takes " + what})
	default:
		l.fail(key, "is missing; it takes %s", what)
	}
}

func (l *loader) err() error {
	if len(l.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(l.problems, func(a, b Problem) int { return a.Line - b.Line })
	if len(l.problems) > model.MaxFaults {
		l.problems = append(l.problems[:model.MaxFaults], Problem{File: l.path, Message: model.MoreFaults})
	}
	return &Error{l.problems}
}

// locate resolves a path in the file against the file's own folder.
func (l *loader) locate(path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
		return absolute(path)
	}
	return absolute(filepath.Join(filepath.Dir(l.path), path))
}

func (l *loader) build(f *file, nb NetBox) *Config {
	cfg := &Config{NetBox: nb, Daemon: Daemon{
		Listen:        cmp.Or(string(f.Listen), DefaultListen),
		AllowedHosts:  model.Words(f.AllowedHosts),
		APIToken:      l.secret("api_token", f.APIToken, f.APITokenFile, f.APITokenEnv, cleanToken),
		WebhookSecret: l.secret("webhook_secret", f.WebhookSecret, f.WebhookSecretFile, f.WebhookSecretEnv, cleanPassword),
	}}
	shared := l.settings(model.DefaultSettings(), &f.settingsFile, "")
	shared.Tenants = l.tenants(f.Tenants)
	for i := range f.Clusters {
		c, key := &f.Clusters[i], fmt.Sprintf("clusters[%d]", i)
		settings := l.settings(shared, &c.settingsFile, key)
		settings.Name = c.Name
		cfg.Clusters = append(cfg.Clusters, Cluster{
			Proxmox: l.proxmox(c, key), Settings: settings,
			Schedule: string(cmp.Or(c.Schedule, f.Schedule, defaultSchedule)),
		})
	}
	l.label(cfg.Clusters)
	cfg.Warnings = l.warnings
	return cfg
}

func (l *loader) netbox(f *netboxFile) NetBox {
	if f.URL == "" {
		l.missing("netbox", "url", "PVEBOX_NETBOX_URL", "NetBox's address, such as https://netbox.example.net")
	}
	nb := NetBox{
		URL: string(f.URL), Insecure: f.Insecure, RootCAs: l.trust(&f.accessFile, "netbox", false),
		Token:   l.secret("netbox.token", f.Token, f.TokenFile, f.TokenEnv, cleanNetBoxToken),
		Timeout: defaultNetBoxTimeout,
	}
	setDuration(&nb.Timeout, f.Timeout)
	if !nb.Token.IsSet() {
		l.missing("netbox", "token", "PVEBOX_NETBOX_TOKEN", "a NetBox API token")
	}
	return nb
}

func (l *loader) proxmox(f *clusterFile, key string) Proxmox {
	pve := Proxmox{
		URLs: model.Words(slices.Concat(f.URL, f.URLs)), Username: f.Username, Insecure: f.Insecure,
		Token:    l.secret(key+".token", f.Token, f.TokenFile, f.TokenEnv, cleanProxmoxToken),
		Password: l.secret(key+".password", f.Password, f.PasswordFile, f.PasswordEnv, cleanPassword),
		RootCAs:  l.trust(&f.accessFile, key, len(f.Fingerprint) > 0),
		Timeout:  defaultProxmoxTimeout,
	}
	setDuration(&pve.Timeout, f.Timeout)
	for _, pin := range f.Fingerprint {
		pve.Fingerprints = append(pve.Fingerprints, pin.sum)
	}
	if len(pve.URLs) == 0 && !l.failed[key+".url"] {
		l.missing(key, "urls", "PVEBOX_PROXMOX_URL", "a node's address, such as https://pve1.example.net:8006")
	}
	switch {
	case pve.Token.IsSet() && (f.Username != "" || pve.Password.IsSet()):
		l.fail(key, "has both a token and a username or password; keep one")
	case f.Username == "" && !pve.Token.IsSet():
		l.missing(key, "token", "PVEBOX_PROXMOX_TOKEN", "a Proxmox API token, as user@realm!id=secret")
	case f.Username == "":
	case strings.Contains(f.Username, "!") || !strings.Contains(f.Username, "@"):
		l.fail(key+".username", "must be user@realm, such as root@pam; an API token goes under token")
	case !pve.Password.IsSet():
		l.missing(key, "password", "", "the user's password")
	}
	return pve
}

// trust checks that there is one way to judge a certificate, and reads the CAs.
func (l *loader) trust(f *accessFile, key string, pinned bool) *x509.CertPool {
	switch {
	case f.Insecure && (pinned || f.CAFile != ""):
		l.fail(key+".insecure", "would turn off the CA file or fingerprint that is also set; keep one")
	case pinned && f.CAFile != "":
		l.fail(key+".fingerprint", "takes the place of the CA file that is also set; keep one")
	case f.CAFile != "":
		pool, err := readCAs(l.locate(f.CAFile))
		if err != nil {
			l.fail(key+".ca_file", "%v", err)
		}
		return pool
	}
	return nil
}

// secret reads a secret that is given as KEY, KEY_file or KEY_env.
func (l *loader) secret(key, value, path, variable string, clean cleaner) model.Secret {
	return l.secretAt(secretFile{key, key + "_file", key + "_env"}, secretFile{value, path, variable}, clean)
}

// secretAt reads a secret. Each field of keys names the same field of given.
func (l *loader) secretAt(keys, given secretFile, clean cleaner) model.Secret {
	key, text := keys.Value, given.Value
	switch {
	case given == secretFile{}:
		return model.Secret{}
	case given.Value != "" && given.File+given.Env != "", given.File != "" && given.Env != "":
		l.fail(keys.Value, "is given in more than one way; keep the value, the file or the variable")
		return model.Secret{}
	case given.File != "":
		secret, err := secretFromFile(l.locate(given.File), clean)
		if err != nil {
			l.fail(keys.File, "%v", err)
		}
		return secret
	case given.Env != "":
		if key, text = keys.Env, l.getenv(strings.Trim(given.Env, "${}")); text == "" {
			l.fail(key, "the variable %s is not set", quote(given.Env))
		}
	}
	text, err := clean(text)
	if err != nil {
		l.fail(key, "%v", err)
	}
	return model.NewSecret(text)
}

// label names each cluster, with its port only where its host is not enough.
func (l *loader) label(clusters []Cluster) {
	first := make([]url.URL, len(clusters))
	hosts := map[string]int{}
	for i, c := range clusters {
		if len(c.Proxmox.URLs) > 0 && c.Settings.Name == "" {
			_, first[i].Host, _ = strings.Cut(c.Proxmox.URLs[0], "://")
			hosts[first[i].Hostname()]++
		}
	}
	seen := map[string]int{}
	for i := range clusters {
		label := cmp.Or(clusters[i].Settings.Name, first[i].Hostname())
		if hosts[first[i].Hostname()] > 1 {
			label = first[i].Host
		}
		if other, twice := seen[strings.ToLower(label)]; twice && label != "" {
			l.fail(fmt.Sprintf("clusters[%d].name", i), "clusters[%d] is also called %s; give each its own name", other, quote(label))
		}
		clusters[i].Label, seen[strings.ToLower(label)] = label, i
	}
}

package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"unicode"
)

// proxmoxVariables describe the only cluster.
var proxmoxVariables = []string{
	"PVEBOX_PROXMOX_URL", "PVEBOX_PROXMOX_TOKEN", "PVEBOX_PROXMOX_CA_FILE",
	"PVEBOX_PROXMOX_FINGERPRINT", "PVEBOX_PROXMOX_INSECURE",
}

// overlay writes the variables over the file's values.
func (l *loader) overlay(f *file, source Source) {
	if !source.WithoutNetBox {
		fromEnv(l, "PVEBOX_NETBOX_URL", "netbox.url", &f.NetBox.URL)
		l.overlayAccess("PVEBOX_NETBOX", "netbox", &f.NetBox.accessFile)
	}
	l.overlayDaemon(f)

	given := l.firstSet(proxmoxVariables)
	if len(f.Clusters) == 0 && (given != "" || !source.ClustersOptional) {
		f.Clusters = []clusterFile{{}}
	}
	switch {
	case len(f.Clusters) == 1:
		l.overlayCluster(&f.Clusters[0])
	case given != "":
		l.warnings = append(l.warnings, fmt.Sprintf(
			"%s and the other PVEBOX_PROXMOX variables are not used, as the config file lists %d clusters", given, len(f.Clusters)))
	}
}

func (l *loader) overlayDaemon(f *file) {
	fromEnv(l, "PVEBOX_LISTEN", "listen", &f.Listen)
	fromEnv(l, "PVEBOX_SCHEDULE", "schedule", &f.Schedule)
	listFromEnv(l, "PVEBOX_ALLOWED_HOSTS", "allowed_hosts", &f.AllowedHosts, splitList)
	l.secretFromEnv("PVEBOX_API_TOKEN", "api_token", &f.APIToken, &f.APITokenFile, &f.APITokenEnv)
	l.secretFromEnv("PVEBOX_WEBHOOK_SECRET", "webhook_secret", &f.WebhookSecret, &f.WebhookSecretFile, &f.WebhookSecretEnv)
}

func (l *loader) overlayCluster(c *clusterFile) {
	const key = "clusters[0]"
	if listFromEnv(l, "PVEBOX_PROXMOX_URL", key+".urls", &c.URLs, splitList) {
		c.URL = nil
	}
	// One way to trust the certificate replaces another, as one login does.
	if l.firstSet([]string{"PVEBOX_PROXMOX_CA_FILE", "PVEBOX_PROXMOX_FINGERPRINT"}) != "" {
		c.CAFile, c.Fingerprint, c.Insecure = "", nil, false
	}
	if l.firstSet([]string{"PVEBOX_PROXMOX_TOKEN"}) != "" {
		c.Username, c.Password, c.PasswordFile, c.PasswordEnv = "", "", "", ""
	}
	listFromEnv(l, "PVEBOX_PROXMOX_FINGERPRINT", key+".fingerprint", &c.Fingerprint, func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	})
	l.overlayAccess("PVEBOX_PROXMOX", key, &c.accessFile)
}

func (l *loader) overlayAccess(prefix, key string, a *accessFile) {
	l.secretFromEnv(prefix+"_TOKEN", key+".token", &a.Token, &a.TokenFile, &a.TokenEnv)
	fromEnv(l, prefix+"_INSECURE", key+".insecure", &a.Insecure)
	if path := unquote(l.getenv(prefix + "_CA_FILE")); path != "" {
		a.CAFile, l.variables[key+".ca_file"] = absolute(path), prefix+"_CA_FILE"
	}
}

func (l *loader) firstSet(names []string) string {
	for _, name := range names {
		for _, variable := range []string{name, name + "_FILE"} {
			if unquote(l.getenv(variable)) != "" {
				return variable
			}
		}
	}
	return ""
}

// valueOrFile returns a variable and its _FILE form, of which at most one is set.
func (l *loader) valueOrFile(name, key string) (value, path string) {
	value, path = unquote(l.getenv(name)), unquote(l.getenv(name+"_FILE"))
	switch {
	case value != "":
		l.variables[key] = name
		if path != "" {
			l.fail(key, "is set, and so is %s_FILE; unset one", name)
		}
		return value, ""
	case path != "":
		l.variables[key] = name + "_FILE"
		return "", absolute(path)
	}
	return "", ""
}

// lookup returns a variable's value, or the text of the file that NAME_FILE names.
func (l *loader) lookup(name, key string) string {
	value, path := l.valueOrFile(name, key)
	if path == "" {
		return value
	}
	data, err := readFile(path)
	if value = unquote(string(asUTF8(data))); err != nil {
		l.fail(key, "%v", err)
	} else if value == "" {
		l.fail(key, "%s is empty", quote(path))
	}
	return value
}

func (l *loader) secretFromEnv(name, key string, value, path, variable *string) {
	if v, p := l.valueOrFile(name, key); v != "" || p != "" {
		*value, *path, *variable = v, p, ""
		l.variables[key+"_file"] = l.variables[key]
	}
}

func fromEnv[T comparable](l *loader, name, key string, into *T) {
	if text := l.lookup(name, key); text != "" {
		if err := setText(reflect.ValueOf(into).Elem(), text); err != nil {
			l.fail(key, "%v", err)
		}
	}
}

func listFromEnv[T comparable](l *loader, name, key string, into *[]T, split func(string) []string) bool {
	items := split(l.lookup(name, key))
	if len(items) == 0 {
		return false
	}
	*into = make([]T, len(items))
	for i, item := range items {
		if err := setText(reflect.ValueOf(&(*into)[i]).Elem(), item); err != nil {
			l.fail(key, "%v", err)
		}
	}
	return true
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// absolute pins a path to the working directory, and expands a leading "~/".
func absolute(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	abs, _ := filepath.Abs(path)
	return cmp.Or(abs, path)
}

package config

import (
	"strings"
	"testing"
)

func TestASlipInTenantsIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`tenants:`:                                 "has no entry",
		`tenants: {a: {quota: {memory: 4096}}}`:    "not a size with a unit",
		`tenants: {"*": {quota: {cpus: 4}}}`:       "tenants.*.quota.cpus: unknown key",
		`tenants: {a: {quota: {guests: -1}}}`:      "not a whole number",
		`tenants: {a: {allow: [snapshoot]}}`:       "is not known",
		`tenants: {a: {pools: ["[a"]}}`:            "shell pattern",
		`tenants: {a: {storages: }}`:               "has no value",
		`tenants: {a: {urls: [cloud.debian.org]}}`: "a scheme, a host and a path",
		`tenants: {team-*: {}}`:                    `only "*" alone`,
		`tenants: {Ops: {}, ops: {}}`:              "the same tenant",
		`clusters: [{tenants: {a: {}}}]`:           "unknown key",
	} {
		if _, err := load(t, text, four(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestAnEmptyListIsNotOneThatWasLeftOut(t *testing.T) {
	limits := mustLoad(t, `tenants: {a: {storages: [], allow: []}}`, four(nil)).Clusters[0].Settings.Tenants["a"]
	if limits.Storages == nil || limits.Bridges != nil || limits.Allows("power") {
		t.Errorf("%#v", limits)
	}
}

func TestAURLPatternNeverReachesOutOfItsHost(t *testing.T) {
	urls := mustLoad(t, `tenants: {a: {urls: "https://*.example.net/images/*"}}`, four(nil)).Clusters[0].Settings.Tenants["a"].URLs
	for url, want := range map[string]bool{
		"https://cdn.example.net/images/12/disk.qcow2?x=1":    true,
		"https://CDN.example.net/images/a.iso":                true,
		"http://cdn.example.net/images/a.iso":                 false,
		"https://other.test/a.example.net/images/a.iso":       false,
		"https://cdn.example.net@other.test/images/a.iso":     false,
		"https://cdn.example.net:8443/images/a.iso":           false,
		"https://cdn.example.net/images/%2e%2e/private/a.iso": false,
	} {
		if urls.MatchURL(url) != want {
			t.Errorf("%s: want %v", url, want)
		}
	}
}

package intent

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pvebox/internal/model"
)

func FuzzContext(f *testing.F) {
	for _, seed := range []string{
		`null`, `[]`, `{"cpu": "host", "protection": true, "features": "nesting=1,keyctl=0"}`,
		`{"source": {"image": {"url": "https://example.net/a.qcow2", "checksum": "sha256:00"}}, "disk": "4G"}`,
		`{"networks": {"net0": {"model": "virtio", "prefix": "192.0.2.0/24", "rate": 1.5}, "net1": null}}`,
		`{"mounts": {"mp0": {"path": "/data", "backup": false}}, "lxc": {"unprivileged": true}}`,
		`{"disks": {"scsi0": {"discard": true, "serial": "a"}}, "extra": {"tablet": 0}, "nameserver": ["192.0.2.1"]}`,
		`{"cloud_init": {"user": "ops", "password": "secret:ops", "packages": ["htop"]}, "on_drift": {"default": "revert", "memory": "adopt"}}`,
	} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, raw []byte, isVM bool) {
		kind := map[bool]model.Kind{true: model.KindQEMU, false: model.KindLXC}[isVM]
		guest, problems := Parse(raw, "proxmox", kind)
		if !json.Valid(raw) && !IsNull(raw) && len(problems) == 0 {
			t.Errorf("%q is not JSON, and was taken", raw)
		}
		for _, p := range problems {
			if p.Reason == "" || strings.ContainsFunc(p.Error(), unicode.IsControl) {
				t.Errorf("the problem %q is not one line with a reason", p)
			}
		}
		for _, s := range guest.Settings {
			switch {
			case dangerous.MatchString(s.Target()):
				t.Errorf("%s sets %s", s.Name, s.Target())
			case s.Part != "" && strings.Contains(s.Value, ","):
				t.Errorf("%s = %q would add a part to %s", s.Name, s.Value, s.Target())
			case s.Type != Keys && s.Type != UserData && strings.ContainsAny(s.Value, "\r\n\x00"):
				t.Errorf("%s = %q would add a line to the config", s.Name, s.Value)
			}
		}
	})
}

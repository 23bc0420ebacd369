package intent

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/model"
)

func TestContextsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		kind          model.Kind
		context, want string
	}{
		{vm, `null`, ""},
		{vm, `{"protection": "Yes", "balloon": "1.5 GiB", "bios": "OVMF", "sockets": "2"}`, "protection=1 sockets=2 bios=ovmf balloon=1536"},
		{vm, `{"cpu": null, "cloud_init": null, "networks": {"net1": null}}`, "cpu= networks.net1="},
		{vm, `{"cpu": "host", "qemu": {"cpu": "kvm64"}, "lxc": {"nonsense": 1}}`, "cpu=kvm64"},
		{vm, `{"swap": 0, "ostype": "debian", "mounts": {"mp0": {"path": "/x"}}, "node": {"anything": 1}}`, ""},
		{vm, `{"source": {"image": {"url": "https://example.net/a.qcow2", "storage": "big"}}}`,
			"source.image=https://example.net/a.qcow2 source.url=https://example.net/a.qcow2 source.storage=big"},
		{vm, `{"networks": {"net0": {"prefix": "192.0.2.9/24"}}, "hostpci3": "mapping=gpu", "extra": {"tablet": false}}`,
			"hostpci3=mapping=gpu networks.net0.prefix=192.0.2.0/24 extra.tablet=0"},
		{container, `{"features": "nesting=1,mount=nfs;cifs", "nameserver": "192.0.2.1, 192.0.2.2"}`,
			"nameserver=192.0.2.1 192.0.2.2 features.nesting=1 features.mount=nfs;cifs"},
	} {
		guest, problems := Parse([]byte(c.context), "proxmox", c.kind)
		var got []string
		for _, s := range guest.Settings {
			got = append(got, s.Name+"="+s.Value)
		}
		if problems != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q and %v, want %q", c.context, got, problems, c.want)
		}
	}
}

func TestEachFaultNamesItsPlaceAndItsFix(t *testing.T) {
	for context, want := range map[string]string{
		`[]`:                                 "proxmox: it must be an object",
		`{"qemu": {"bois": "ovmf"}}`:         `proxmox.qemu.bois: unknown key; did you mean "bios"?`,
		`{"bios": "ovfm"}`:                   `did you mean "ovmf"?`,
		`{"memory": 4096}`:                   "lives in the row's memory",
		`{"networks": {"net0": {"tag": 5}}}`: "lives in an interface row",
		`{"networks": {"net32": {"firewall": true}}}`:                           "proxmox.networks.net32: ",
		`{"networks": {"net0": "virtio"}}`:                                      "an object of keys and values, or null",
		`{"extra": {"unused0": "x"}}`:                                           "can run code or free a volume",
		`{"extra": {"cpu": "host"}}`:                                            "a key of its own",
		`{"sockets": 1.5}`:                                                      "a whole number",
		`{"cpu": "host\nargs: x"}`:                                              "one line",
		`{"disks": {"scsi0": {"serial": "a,ro=1"}}}`:                            "the right form",
		`{"cloud_init": {"ssh_keys": ["-----BEGIN OPENSSH PRIVATE KEY-----"]}}`: "a private key",
		`{"on_drift": {"memroy": "adopt"}}`:                                     `did you mean "memory"?`,
		`{"on_drift": "ignore"}`:                                                "proxmox.on_drift: unknown value",
	} {
		if _, problems := Parse([]byte(context), "proxmox", vm); len(problems) != 1 || !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s: got %v, want %q", context, problems, want)
		}
	}
}

func TestValuesThatDifferOnlyInForm(t *testing.T) {
	for _, c := range []struct {
		key, have, want string
		alike           bool
	}{
		{"machine", "pc-q35-9.2+pve1", "q35", true},
		{"machine", "pc-i440fx-9.2", "pc", true},
		{"machine", "pc-q35-9.2", "pc-q35-8.1", false},
		{"agent", "fstrim_cloned_disks=on,enabled=1", "1,fstrim_cloned_disks=1", true},
		{"cpu", "", "cputype=kvm64", true},
		{"cpu", "kvm64", "", false},
		{"hotplug", "", "usb,network,disk", true},
		{"cpulimit", "2.0", "2", true},
		{"acpi", "", "0", false},
	} {
		for _, o := range Options {
			if o.Path == c.key && o.Alike(o.Normal(c.have), o.Normal(c.want)) != c.alike {
				t.Errorf("%s: %q and %q: want alike %t", c.key, c.have, c.want, c.alike)
			}
		}
	}
}

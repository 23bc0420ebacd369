package tenants

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const limits = `
push: {allow: [configure, power, create, migrate, node, move-disk, clone-guest, pause, user-data, snapshot]}
guards: {max_changed: 100, max_created: 100}
secrets: {a-login: one-secret, b-login: another-secret}
tenants:
  team-a:
    quota: {vcpus: 100, memory: 128GiB, disk: 2TiB}
    allow: [configure, power, create, node, move-disk, clone-guest]
    pools: [team-a]
    storages: [local*]
    bridges: [vmbr1, "vnet*"]
    templates: [debian*, b-*, on-*, "*.qcow2"]
    secrets: [a-*]
    urls: ["https://images.example.net/*"]
    mappings: [a-gpu]
`

// crossing is one try at a line. The row of one whose name starts with "a-" is there already; the others are orders.
type crossing struct {
	name, message string
	try           func(s *networked, name string)
}

func editing(fields string) func(*networked, string) {
	return func(s *networked, name string) { s.edit(s.VM(name), "%s", fields) }
}

func intending(context string) func(*networked, string) {
	return func(s *networked, name string) { s.intend(name, context) }
}

func ordering(context string, more ...string) func(*networked, string) {
	return func(s *networked, name string) { s.order(name, context, more...) }
}

func wiring(fields string) func(*networked, string) {
	return func(s *networked, name string) {
		s.edit(s.Interface(name, "net0"), "%s", strings.NewReplacer("$own", s.vlanA.String(), "$other", s.vlanB.String(), "$twin", s.twin.String()).Replace(fields))
	}
}

func assigning(address string) func(*networked, string) {
	return func(s *networked, name string) {
		s.add(scene.Addresses, `{"address": %q, "status": "active", "tenant": %s, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`,
			address, s.a, s.Interface(name, "net0"))
	}
}

var crossings = []crossing{
	{"a-vcpus", "vcpus: the tenant Team A has a quota of 100 vCPUs and uses", editing(`{"vcpus": 98}`)},
	{"a-memory", "this needs 126 GiB more", editing(`{"memory": 131072}`)},
	{"a-disk", "scsi0.size: the tenant Team A has a quota of 2 TiB of disk", func(s *networked, name string) { s.edit(s.Disk(name, "scsi0"), `{"size": 2097152}`) }},
	{"a-new-disk", "quota of 2 TiB of disk", func(s *networked, name string) {
		s.add(scene.Disks, `{"virtual_machine": %s, "name": "scsi1", "size": 2097152}`, s.VM(name))
	}},
	{"a-ct-cpus", "all of the node's", editing(`{"vcpus": null}`)},
	{"a-word", `takes the word "migrate"`, func(s *networked, name string) {
		s.edit(s.VM(name), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	}},
	{"a-pause", `takes the word "pause"`, editing(`{"status": "paused"}`)},
	{"a-action", `takes the word "snapshot"`, editing(`{"custom_fields": {"pvebox_action": "snapshot"}}`)},
	{"a-pool", `may not use the pool "team-b"; it may use team-a`, editing(`{"custom_fields": {"pvebox_pool": "team-b"}}`)},
	{"a-storage", `the storage "shared"`, func(s *networked, name string) {
		s.add(scene.Disks, `{"virtual_machine": %s, "name": "scsi1", "size": 1024, "custom_fields": {"pvebox_storage": "shared"}}`, s.VM(name))
	}},
	{"a-move", `the storage "shared"`, func(s *networked, name string) {
		s.edit(s.Disk(name, "scsi0"), `{"custom_fields": {"pvebox_storage": "shared"}}`)
	}},
	{"a-tpm", `the storage "shared"`, intending(`{"disks": {"tpmstate0": {"storage": "shared"}}}`)},
	{"a-bridge", `the bridge "vmbr0"`, wiring(`{"custom_fields": {"pvebox_bridge": "vmbr0"}}`)},
	{"a-secret", `the secret "b-login"`, intending(`{"cloud_init": {"password": "secret:b-login"}}`)},
	{"a-mapping", `the mapping "b-gpu"`, intending(`{"hostpci0": "mapping=b-gpu"}`)},
	{"a-vlan", "the VLAN 20 is another tenant's", wiring(`{"mode": "access", "untagged_vlan": $other}`)},
	{"a-twin", "the VLAN 20 is another tenant's", wiring(`{"mode": "access", "untagged_vlan": $twin}`)},
	{"a-trunk", "the VLAN 20 is another tenant's", wiring(`{"mode": "tagged", "tagged_vlans": [$own, $other]}`)},
	{"a-vnet", "the VLAN 20 is another tenant's", wiring(`{"custom_fields": {"pvebox_bridge": "vnet20"}}`)},
	{"a-all", "a trunk of all VLANs", wiring(`{"mode": "tagged-all"}`)},
	{"a-prefix", "the prefix 10.2.0.0/24 is another tenant's", intending(`{"networks": {"net0": {"prefix": "10.2.0.0/24"}}}`)},
	{"a-address", "the prefix of 10.2.0.9 is another tenant's", assigning("10.2.0.9/24")},
	{"a-ct-path", "a folder or a drive of the node", intending(`{"mounts": {"mp1": {"host_path": "/tank/media", "path": "/media"}}}`)},
	{"a-pci", "a device or a file of the node", intending(`{"hostpci0": "0000:01:00"}`)},
	{"a-serial", "a device of the node", intending(`{"serial0": "/dev/ttyS0"}`)},
	{"a-raw", "take extra.usb0 out", intending(`{"extra": {"usb0": "host=1-2"}}`)},
	{"a-snippet", "take cicustom out", intending(`{"cicustom": "user=local:snippets/b.yaml"}`)},
	{"a-seed", "made for another guest", intending(`{"disks": {"ide3": {"iso": "local:iso/pvebox-seed-300-1-abc.iso"}}}`)},

	{"by-network", "the prefix 10.2.0.0/24 is another tenant's", func(s *networked, name string) {
		s.order(name, `{}`, fmt.Sprintf(`"custom_fields": {"pvebox_template": %s, "pvebox_network": %s}`, s.VM("debian"), s.prefixB))
	}},
	{"by-template", "Template: the guest to clone is another tenant's", func(s *networked, name string) {
		s.order(name, `{}`, fmt.Sprintf(`"custom_fields": {"pvebox_template": %s}`, s.VM("b-golden")))
	}},
	{"user-data", `takes the word "user-data"`, ordering(`{"source": {"clone": "debian"}, "cloud_init": {"user_data": "#cloud-config\nlocale: C\n"}}`)},
	{"big", "quota of 100 vCPUs", ordering(cloneDebian, `"vcpus": 96`)},
	{"pooled", `the pool "team-b"`, ordering(cloneDebian, `"custom_fields": {"pvebox_pool": "team-b"}`)},
	{"stored", `the storage "shared"`, ordering(`{"source": {"clone": "debian"}, "storage": "shared"}`)},
	{"logged-in", `the secret "b-login"`, ordering(`{"source": {"clone": "debian"}, "cloud_init": {"password": "secret:b-login"}}`)},
	{"unlisted", `the template "windows"`, ordering(`{"source": {"clone": "windows"}}`)},
	{"golden", "to clone is another tenant's", ordering(`{"source": {"clone": "b-golden"}}`)},
	{"copy", "to clone is another tenant's", ordering(`{"source": {"clone": "b-db"}}`)},
	{"inherited", "the VLAN 20 is another tenant's", ordering(`{"source": {"clone": "on-vlan-20"}}`)},
	{"fetched", "download from that URL", ordering(`{"source": {"image": "https://other.example.net/a.qcow2"}, "storage": "local-lvm", "bridge": "vmbr1"}`)},
	{"privileged", "a privileged container", ordering(`{"source": {"template": "debian-12.tar.zst"}, "storage": "local-lvm", "bridge": "vmbr1", "unprivileged": false}`)},
}

// networked is a team whose tenants each have a VLAN and a prefix. The twin has b's number, and no tenant.
type networked struct {
	*team
	vlanA, vlanB, twin, prefixA, prefixB scene.Row
}

func startNetworked(t *testing.T, config string, guests ...pvesim.Guest) *networked {
	t.Helper()
	o := hosting(config, append(guests, template(900, "debian"))...)
	o.Proxmox.Pools = []pvesim.Pool{{ID: "team-a"}, {ID: "team-b"}}
	o.Proxmox.Files = []pvesim.File{{VolID: "local:vztmpl/debian-12.tar.zst"}}
	o.Proxmox.Zones = []pvesim.Zone{{ID: "z", Type: "vlan", Bridge: "vmbr1", VNets: []pvesim.VNet{{ID: "vnet20", Tag: 20}}}}
	s := &networked{team: start(t, o)}
	vlan := func(name string, vid int, tenant string) scene.Row {
		return s.NetBox.Post(scene.VLANs, `{"name": %q, "vid": %d, "tenant": %s}`, name, vid, tenant)
	}
	s.vlanA, s.vlanB, s.twin = vlan("a", 10, s.a.String()), vlan("b", 20, s.b.String()), vlan("twin", 20, "null")
	s.prefixA = s.NetBox.Post(scene.Prefixes, `{"prefix": "10.1.0.0/24", "tenant": %s, "vlan": %s}`, s.a, s.vlanA)
	s.prefixB = s.NetBox.Post(scene.Prefixes, `{"prefix": "10.2.0.0/24", "tenant": %s, "vlan": %s}`, s.b, s.vlanB)
	return s
}

func TestNothingOverALineReachesProxmoxByAPI(t *testing.T) { crossEveryLine(t, func(*user) {}) }

func TestNothingOverALineReachesProxmoxByForm(t *testing.T) {
	if !scene.IsReal() {
		t.Skip("the stand-in has no pages")
	}
	crossEveryLine(t, (*user).logIn)
}

func crossEveryLine(t *testing.T, prepare func(*user)) {
	tagged := template(903, "on-vlan-20")
	tagged.Config["net0"] += ",tag=20"
	guests := []pvesim.Guest{vm(300, "b-db"), template(901, "b-golden"), template(902, "windows"), tagged}
	for i, c := range crossings {
		if strings.HasPrefix(c.name, "a-ct-") {
			guests = append(guests, container(100+i, c.name))
		} else if strings.HasPrefix(c.name, "a-") {
			guests = append(guests, vm(100+i, c.name))
		}
	}
	s := startNetworked(t, limits, guests...)
	prepare(s.user)
	for _, c := range crossings {
		c.try(s, c.name)
	}
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	for _, c := range crossings {
		s.expectBlocked(c.name, c.message)
	}
	s.NetBox.ExpectCount(scene.Addresses, "parent=10.2.0.0/24", 1)
}

func TestWhatIsWithinTheLinesGoesThrough(t *testing.T) {
	s := startNetworked(t, limits, vm(100, "a-web"), vm(101, "ops"))
	s.order("new", `{"source": {"clone": "debian"}, "cloud_init": {"password": "secret:a-login"}, "networks": {"net0": {"prefix": "10.1.0.0/24"}}}`,
		`"vcpus": 4, "memory": 1024, "disk": 8192, "custom_fields": {"pvebox_pool": "team-a"}`)
	s.order("ct", `{"source": {"template": "debian-12.tar.zst"}, "storage": "local-lvm", "bridge": "vmbr1"}`, `"vcpus": 1, "memory": 1024`)
	wiring(`{"mode": "access", "untagged_vlan": $own}`)(s, "a-web")
	// One wish that is over the line holds up no other.
	s.edit(s.VM("a-web"), `{"vcpus": 200, "comments": "ours"}`)
	// A row with no tenant is the operators' own.
	s.NetBox.Tag(s.VM("ops"), model.TagManaged)
	s.Sync()
	s.NetBox.Patch(s.VM("ops"), `{"vcpus": 32, "memory": 200000, "custom_fields": {"pvebox_pool": "team-b"}}`)
	s.expectUse(model.Use{Guests: 3, VCPUs: 7, Memory: 4096, Disk: 48 << 10})

	s.VM("new").Expect("pvebox_sync", "synced", "status", "active", "pvebox_pool", "team-a")
	s.VM("ct").Expect("pvebox_sync", "synced", "status", "active")
	web, ops := s.PVE.Guest(100).Config, s.PVE.Guest(101)
	if got := fmt.Sprint(web["cores"], web["description"], strings.Contains(web["net0"], "tag=10"), ops.Pool); !strings.HasPrefix(got, "2ours") || !strings.HasSuffix(got, "trueteam-b") {
		t.Errorf("Proxmox has %v and %v", web, ops)
	}
}

func TestAListThatIsLeftOutHasItsDefault(t *testing.T) {
	s := startNetworked(t, "secrets: {login: a-secret}\npush: {allow: [configure, power, create, clone-guest]}\ntenants: {team-b: {}, team-c: {}}",
		vm(100, "a-web"), vm(101, "ops"))
	s.NetBox.Tag(s.VM("ops"), model.TagManaged)
	s.edit(s.VM("a-web"), `{"custom_fields": {"pvebox_pool": "team-a"}}`)
	s.intend("a-web", `{"hostpci0": "mapping=gpu", "cloud_init": {"password": "secret:login"}}`)
	s.order("fetched", `{"source": {"image": "https://images.example.net/a.qcow2"}, "storage": "shared"}`)
	s.order("copy", `{"source": {"clone": "ops"}}`)
	report := s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	for _, noun := range []string{`pool "team-a"`, `mapping "gpu"`, `secret "login"`} {
		s.expectBlocked("a-web", noun+"; it may use none")
	}
	s.expectBlocked("fetched", "it may use none")
	s.expectBlocked("copy", "neither its own nor a template")
	if !strings.Contains(fmt.Sprint(report.Unread), "the tenant team-c") {
		t.Errorf("nothing tells of the tenant that NetBox lacks: %v", report.Unread)
	}

	s.order("new", `{"source": {"clone": "debian"}, "storage": "shared"}`)
	s.Sync()
	s.VM("new").Expect("pvebox_sync", "synced", "status", "active")
}

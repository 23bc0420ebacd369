package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// exported is one object as "pvebox export" prints it.
type exported struct {
	Key    model.Key
	Fields struct {
		Name, Kind, Status, Device, Comments, Pool string
		StartOnBoot                                string `json:"start_on_boot"`
		VMID, VCPUs, Memory                        int
		Tags                                       []string
	}
	Interfaces []struct {
		Name, Bridge, MAC, VLAN, IP, IP6 string
		MTU                              *int
		Enabled                          bool
		// These are a node's.
		Type, CIDR string
		Members    []string
	}
	Disks []struct {
		Name, Storage string
		Size          int
	}
	Context   map[string]json.RawMessage
	Resources json.RawMessage
	Gaps      []struct{ Option, Reason string }
}

// exportOf reads the YAML that the command prints.
func exportOf(s *scene.Scene, args string) []exported {
	s.T.Helper()
	var tree any
	s.Must(yaml.Unmarshal([]byte(runExpecting(s, 0, "export "+args)), &tree))
	s.ExpectNoWrites(model.Proxmox, model.NetBox)
	var all struct {
		Clusters []struct{ Objects []exported }
	}
	s.Must(json.Unmarshal([]byte(asJSON(s, tree)), &all))
	return all.Clusters[0].Objects
}

func asJSON[T any](s *scene.Scene, value T) string {
	raw, err := json.Marshal(value)
	s.Must(err)
	return string(raw)
}

const (
	blankTemplate = `{"clone": "blank"}`
	rootTemplate  = "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"
)

// enterExported types an exported guest into NetBox, filling its one gap that a build needs filled.
func enterExported(s *scene.Scene, cluster scene.Row, g exported) {
	s.T.Helper()
	f, nb := g.Fields, s.NetBox
	g.Context["source"] = json.RawMessage(map[model.Kind]string{model.KindQEMU: blankTemplate, model.KindLXC: `{"template": "` + rootTemplate + `"}`}[g.Key.Kind()])
	g.Context["start"] = json.RawMessage(fmt.Sprint(f.Status == "active"))
	device := nb.List(scene.Devices, fmt.Sprintf("cluster_id=%s&name__isw=%s", cluster, f.Device))[0]
	row := nb.Post(scene.VMs, `{"name": %q, "cluster": %s, "device": %s, "status": "staged", "vcpus": %d, "memory": %d, "comments": %s, "start_on_boot": %q,
		"custom_fields": {"pvebox_vmid": %d, "pvebox_kind": %q, "pvebox_pool": %q}, "local_context_data": {"proxmox": %s}}`,
		f.Name, cluster, device, f.VCPUs, f.Memory, asJSON(s, f.Comments), f.StartOnBoot, f.VMID, f.Kind, f.Pool, asJSON(s, g.Context))
	for _, n := range g.Interfaces {
		vlan := ""
		if n.VLAN != "" {
			vlan = fmt.Sprintf(`, "mode": "access", "untagged_vlan": %s`, nb.Post(scene.VLANs, `{"vid": %s, "name": "v"}`, n.VLAN))
		}
		port := nb.Post(scene.Interfaces, `{"virtual_machine": %s, "name": %q, "enabled": %t, "mtu": %s, "custom_fields": {"pvebox_bridge": %q}%s}`,
			row, n.Name, n.Enabled, asJSON(s, n.MTU), n.Bridge, vlan)
		nb.Post(scene.MACs, `{"mac_address": %q, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`, n.MAC, port)
		for _, address := range strings.Fields(n.IP + " " + n.IP6) {
			s.Assign(port, address)
		}
	}
	for _, d := range g.Disks {
		nb.Post(scene.Disks, `{"virtual_machine": %s, "name": %q, "size": %d, "custom_fields": {"pvebox_storage": %q}}`, row, d.Name, d.Size, d.Storage)
	}
	nb.Tag(row, append(f.Tags, model.TagManaged)...)
}

var diskNumber = regexp.MustCompile(`-disk-\d+`)

// withoutGaps is a guest without the gaps, and without what is only spelling.
func withoutGaps(g pvesim.GuestState, e exported) map[string]string {
	out := map[string]string{"where": fmt.Sprint(g.Node, g.Pool, g.Status)}
	gap := func(option string) bool {
		return slices.ContainsFunc(e.Gaps, func(gap struct{ Option, Reason string }) bool { return gap.Option == option })
	}
	for key, value := range g.Config {
		parts := slices.DeleteFunc(strings.Split(diskNumber.ReplaceAllString(strings.TrimSpace(value), "-disk"), ","), func(part string) bool {
			name, _, _ := strings.Cut(part, "=")
			return gap(key + "." + name)
		})
		if !gap(key) && key != "meta" && key != "digest" {
			out[key] = strings.Join(slices.Sorted(slices.Values(parts)), ",")
		}
	}
	return out
}

func variedGuests() []pvesim.Guest {
	key := "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops+lab@example.net\n"
	web := vm(101, "web1", options{
		"cpu": "host,flags=+aes", "sockets": "2", "balloon": "1024", "bios": "ovmf", "machine": "q35", "scsihw": "virtio-scsi-pci", "onboot": "1", "tags": "front;prod",
		"description": "no: #1\n\n  indented", "boot": "order=scsi0;net0", "tablet": "0", "serial0": "socket", "startup": "order=2,up=30", "protection": "1",
		"scsi0": "local-lvm:vm-101-disk-0,discard=on,iothread=1,size=32G", "virtio1": "local-lvm:vm-101-disk-1,backup=0,mbps=10,size=8G",
		"efidisk0": "local-lvm:vm-101-disk-2,efitype=4m,pre-enrolled-keys=1,size=4M", "ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "ide0": "none,media=cdrom",
		"net0": "virtio=" + mac(1) + ",bridge=vmbr0,firewall=1,tag=10", "net1": "e1000=" + mac(901) + ",bridge=vmbr1,link_down=1,rate=12.5",
		"ipconfig0": "ip=198.51.100.5/24,gw=198.51.100.1,ip6=auto", "ipconfig1": "ip=dhcp", "ciuser": "ops", "cipassword": "hashed", "sshkeys": proxmox.EncodeSSHKeys(key),
		"nameserver": "192.0.2.53 192.0.2.54", "args": "-S", "vmgenid": "0b3c9d5e-52a1-4d0c-9a57-6f2f1d0c7e11",
	})
	web.Pool = "prod"
	cache := container(103, "cache1", options{
		"swap": "256", "features": "nesting=1", "searchdomain": "example.net", "mp0": "local-lvm:vm-103-disk-1,mp=/data,backup=1,size=4G",
		"net0": "name=lan0,bridge=vmbr0,hwaddr=" + mac(3) + ",ip=198.51.100.6/24,gw=198.51.100.1,mtu=1400,type=veth",
	})
	cache.Node = "pve2"
	return []pvesim.Guest{web, stopped(vm(102, "bare", options{"vmgenid": "0b3c9d5e-52a1-4d0c-9a57-6f2f1d0c7e12"})), cache, stopped(container(104, "plain", options{"swap": "512"}))}
}

// emptyCluster has only what a guest's source must name.
func emptyCluster(name string) pvesim.Spec {
	blank := pvesim.Guest{VMID: 900, Config: options{"name": "blank", "template": "1", "vmgenid": "0b3c9d5e-52a1-4d0c-9a57-6f2f1d0c7e13"}}
	return pvesim.Spec{Cluster: name, Guests: []pvesim.Guest{blank}, Pools: []pvesim.Pool{{ID: "prod"}}, Files: []pvesim.File{{VolID: rootTemplate}}}
}

func TestExportedIntentRebuildsTheGuestsOnAnEmptyCluster(t *testing.T) {
	t.Parallel()
	// The old cluster is only read, so that NetBox learns of it through the export alone.
	s := scene.Start(t, scene.Options{
		Proxmox: pvesim.Spec{Guests: variedGuests()}, Others: []pvesim.Spec{emptyCluster("new")},
		Cluster: []string{"name: old, dry_run: true", "name: new"},
	})
	guests := exportOf(s, "--cluster old *")
	gaps := map[string]bool{}
	runExpecting(s, 0, "sync --once --cluster new")
	for _, g := range guests {
		enterExported(s, s.NetBox.One(scene.Clusters, ""), g)
		for _, gap := range g.Gaps {
			gaps[gap.Option] = true
		}
	}
	expect(s, "the gaps", fmt.Sprint(slices.Sorted(maps.Keys(gaps))), "[args cipassword password source virtio1.mbps vmgenid]")
	runExpecting(s, 0, "sync --once --cluster new")
	expect(s, "guests", len(guests), 4)
	for _, g := range guests {
		s.VM(g.Fields.Name).Expect("pvebox_sync", "synced")
		if diff := cmp.Diff(withoutGaps(s.PVE.Guest(g.Fields.VMID), g), withoutGaps(s.Clusters[1].Guest(g.Fields.VMID), g)); diff != "" {
			t.Errorf("%s (-old +new):\n%s", g.Key, diff)
		}
	}
}

func TestAnAdoptedGuestThatIsLostIsBuiltAsItWas(t *testing.T) {
	t.Parallel()
	spec := emptyCluster("lab")
	spec.Guests = append(spec.Guests, variedGuests()[2], stopped(vm(101, "web1", options{
		"ipconfig0": "ip=198.51.100.5/24,gw=198.51.100.1", "ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "vmgenid": "0b3c9d5e-52a1-4d0c-9a57-6f2f1d0c7e11",
	})))
	s := scene.Start(t, scene.Options{Proxmox: spec})
	runExpecting(s, 0, "adopt web1 cache1 --yes")
	s.Sync()
	s.NetBox.Post(contextList, `{"name": "sources", "data": {"proxmox": {"qemu": {"source": %s, "start": false}, "lxc": {"source": {"template": %q}}}}}`, blankTemplate, rootTemplate)
	for _, g := range exportOf(s, "web1 cache1") {
		want := withoutGaps(s.PVE.Guest(g.Fields.VMID), g)
		s.Must(s.PVE.Destroy(g.Fields.VMID))
		s.Sync()
		s.NetBox.Patch(s.VM(g.Fields.Name), `{"status": "staged"}`)
		s.Sync()
		s.VM(g.Fields.Name).Expect("pvebox_sync", "synced", "primary_ip4.address", "~198.51.100.")
		if diff := cmp.Diff(want, withoutGaps(s.PVE.Guest(g.Fields.VMID), g)); diff != "" {
			t.Errorf("%s (-old +new):\n%s", g.Key, diff)
		}
	}
}

func TestAnAdoptedVMIsRebuiltWithoutWhatANewOneWouldGet(t *testing.T) {
	t.Parallel()
	const installer = "local:iso/installer.iso"
	old := func(vmid int, name string, more options) pvesim.Guest {
		return stopped(vm(vmid, name, options{"scsihw": "virtio-scsi-single", "vmgenid": fmt.Sprintf("0b3c9d5e-52a1-4d0c-9a57-%012d", vmid)}, more))
	}
	plain := old(101, "plain", nil)
	delete(plain.Config, "ostype")
	s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{
		Guests: []pvesim.Guest{plain, old(102, "windows", options{"ostype": "win11"}), old(103, "uefi", options{"bios": "ovmf"})},
		Files:  []pvesim.File{{VolID: installer}},
	}})
	runExpecting(s, 0, "adopt plain windows uefi --yes")
	s.NetBox.Post(contextList, `{"name": "sources", "data": {"proxmox": {"source": {"iso": %q}, "start": false}}}`, installer)
	s.Sync()
	for _, g := range exportOf(s, "plain windows uefi") {
		want := withoutGaps(s.PVE.Guest(g.Fields.VMID), g)
		want["ide2"] = installer + ",media=cdrom,size=2G"
		s.Must(s.PVE.Destroy(g.Fields.VMID))
		s.Sync()
		s.NetBox.Patch(s.VM(g.Fields.Name), `{"status": "staged"}`)
		s.Sync()
		s.VM(g.Fields.Name).Expect("pvebox_sync", "synced")
		if diff := cmp.Diff(want, withoutGaps(s.PVE.Guest(g.Fields.VMID), g)); diff != "" {
			t.Errorf("%s (-old +new):\n%s", g.Key, diff)
		}
	}
}

func TestExportNamesWhatATokenCannotSet(t *testing.T) {
	s := story(t, "", vm(101, "gpu", options{"hostpci0": "0000:01:00", "hostpci1": "mapping=gpu", "description": "a\x1b[2Jb\u202e"}),
		container(102, "media", options{"mp0": "/tank/media,mp=/media", "features": "nesting=1,keyctl=1"}))
	needRoot := func() (options []string) {
		for _, g := range exportOf(s, "101 102") {
			for _, gap := range g.Gaps {
				if strings.Contains(gap.Reason, "root@pam") {
					options = append(options, gap.Option)
				}
			}
		}
		return options
	}
	expect(s, "with a token", fmt.Sprint(needRoot()), "[hostpci0 features.keyctl mp0]")
	out := runExpecting(s, 0, "export gpu media", "host_path: /tank/media", `hostpci0: "0000:01:00"`)
	expect(s, "a control character", strings.ContainsAny(out, "\x1b\u202e"), false)
	s.AsRoot()
	expect(s, "as root", len(needRoot()), 0)
	s.Sync()
}

func furnishedNode(more ...pvesim.Interface) []pvesim.Node {
	return []pvesim.Node{{Name: "pve1", Interfaces: append([]pvesim.Interface{
		{Name: "eno1", Type: "eth"}, {Name: "eno2", Type: "eth"}, {Name: "eno3", Type: "eth"},
		{Name: "vmbr0", Type: "bridge", Options: options{"bridge_ports": "eno1", "cidr": "10.255.0.1/24", "gateway": "10.255.0.254", "autostart": "1"}},
	}, more...)}}
}

func TestExportedIntentRebuildsANodeAndTheClustersResources(t *testing.T) {
	t.Parallel()
	old := pvesim.Spec{Pools: []pvesim.Pool{{ID: "shop", Comment: "Front ends"}}, Nodes: furnishedNode(
		pvesim.Interface{Name: "bond0", Type: "bond", Options: options{"slaves": "eno2 eno3", "bond_mode": "802.3ad", "bond_xmit_hash_policy": "layer2+3", "autostart": "1"}},
		pvesim.Interface{Name: "vmbr2", Type: "bridge", Options: options{"bridge_ports": "bond0", "bridge_vlan_aware": "1", "cidr": "198.51.100.2/24", "autostart": "1"}},
	)}
	old.Nodes[0].DNS = options{"search": "example.org", "dns1": "192.0.2.53", "dns2": "192.0.2.54"}
	s := scene.Start(t, scene.Options{
		Proxmox: old, Others: []pvesim.Spec{{Cluster: "new", Nodes: furnishedNode()}}, Cluster: []string{"name: old, dry_run: true", "name: new"},
		Config: allow("node", "node-network", "storage", "access") + "\nsecrets_dir: " + t.TempDir(),
	})
	for _, call := range []struct {
		method, path string
		params       options
	}{
		{"POST", "/storage", options{"storage": "nas", "type": "nfs", "server": "nas.example.net", "export": "/pve", "content": "iso,backup", "prune-backups": "keep-last=3"}},
		{"POST", "/access/users", options{"userid": "ops@pve", "comment": "On call", "enable": "0"}},
		{"POST", "/access/users/ops@pve/token/ci", options{"privsep": "0"}},
		{"PUT", "/access/acl", options{"path": "/pool/shop", "tokens": "ops@pve!ci", "roles": "PVEVMUser", "propagate": "0"}},
	} {
		_, err := s.PVE.Do(call.method, call.path, call.params)
		s.Must(err)
	}
	want := exportOf(s, "--cluster old")
	cluster, node := want[0], want[1]
	expectText(s, "the gaps", fmt.Sprint(cluster.Gaps), "storage.nas.prune-backups", "users.ops@pve.password", "tokens.ops@pve!ci.secret")

	runExpecting(s, 0, "sync --once --cluster new")
	nb, device := s.NetBox, s.NetBox.One(scene.Devices, "")
	nb.Tag(nb.Patch(nb.One(scene.Clusters, ""), `{"custom_fields": {"pvebox_resources": %s}}`, cluster.Resources), model.TagManaged)
	nb.Tag(s.Intend(device, asJSON(s, node.Context)), model.TagManaged)
	for _, port := range node.Interfaces {
		if len(nb.List(scene.DevicePorts, "name="+port.Name)) > 0 {
			continue
		}
		row := nb.Post(scene.DevicePorts, `{"device": %s, "name": %q, "type": %q}`, device, port.Name, port.Type)
		for _, member := range port.Members {
			nb.Patch(nb.One(scene.DevicePorts, "name="+member), `{%q: %s}`, port.Type, row)
		}
		if port.CIDR != "" {
			s.Assign(row, port.CIDR)
		}
	}
	runExpecting(s, 0, "sync --once --cluster new")
	device.Again().Expect("pvebox_sync", "synced")
	nb.One(scene.Clusters, "").Expect("pvebox_sync", "synced")

	before, after := s.PVE.Node("pve1"), s.Clusters[1].Node("pve1")
	got := exportOf(s, "--cluster new")
	if diff := cmp.Diff(before.DNS, after.DNS) + cmp.Diff(node, got[1]) + cmp.Diff(string(cluster.Resources), string(got[0].Resources)); diff != "" {
		t.Errorf("-old +new:\n%s", diff)
	}
	expect(s, "the bond", after.Network["bond0"]["slaves"]+" "+after.Network["bond0"]["bond_mode"], "eno2 eno3 802.3ad")
	expect(s, "the storage", s.Clusters[1].Storage("nas").Options["export"], "/pve")
}

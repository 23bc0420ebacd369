package promise

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// story is one sync with something to do.
type story struct {
	name    string
	options func() scene.Options
	// before is all that happens before the sync, and check what must hold after it.
	before, check func(*scene.Scene)
	// excused, if set, reports whether a disturbed sync has ended in the one other way that is right.
	excused func(*scene.Scene) bool
	// afterRefusal is part of a line that the journal rightly gains if a request is refused.
	afterRefusal string
	// usualReads is true if other stories make the same reads, so only a long run disturbs them here.
	usualReads bool
}

func (st story) start(t *testing.T) *scene.Scene {
	t.Helper()
	o := st.options()
	o.Config += "\n" + allowAll
	s := scene.Start(t, o)
	if st.before != nil {
		st.before(s)
	}
	return s
}

func with(spec func() pvesim.Spec) func() scene.Options {
	return func() scene.Options { return scene.Options{Proxmox: spec()} }
}

// smallEstate has one of each kind of row.
func smallEstate() pvesim.Spec {
	spec := oneNode(
		vm(101, "web", options{"tags": "prod", "net0": "virtio=" + mac(101) + ",bridge=vmbr1,tag=30", "ipconfig0": "ip=192.0.2.5/24", "ciuser": "ops"}),
		container(102, "cache", options{"net0": "name=eth0,bridge=dmz,hwaddr=" + mac(102) + ",ip=10.0.50.6/24"}),
	)
	spec.Zones = []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24", Gateway: "10.0.50.1"}}}}}}
	return spec
}

func checkSmallEstate(s *scene.Scene) {
	s.VM("web").Expect("primary_ip4.address", "192.0.2.5/24", "pvebox_sync", "mirrored")
	s.Interface("cache", "net0").Expect("primary_mac_address.mac_address", mac(102), "untagged_vlan.vid", "50")
	s.NetBox.ExpectCount(scene.MACs, "", 2)
}

var firstMirror = story{name: "first mirror", options: with(smallEstate), check: checkSmallEstate}

// crowd is a first mirror that takes several batches for each table.
func crowd(t *testing.T, version string) story {
	t.Helper()
	const guests = 30
	spec, err := estate.New(estate.Options{Shape: estate.Bench, Guests: guests, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	return story{
		name:    "a crowd into " + cmp.Or(version, "the latest"),
		options: func() scene.Options { return scene.Options{Proxmox: spec, NetBox: nbsim.Options{Version: version}} },
		check: func(s *scene.Scene) {
			s.NetBox.ExpectCount(scene.VMs, "has_primary_ip=true", guests)
			s.NetBox.ExpectCount(scene.MACs, "", 2*guests)
		},
	}
}

var firstMirrorOfOld = story{
	name: "first mirror into 4.2",
	options: func() scene.Options {
		return scene.Options{Proxmox: smallEstate(), NetBox: nbsim.Options{Version: "4.2"}}
	},
	check: checkSmallEstate,
}

var takeover = story{
	name: "takeover", options: with(smallEstate),
	before: func(s *scene.Scene) {
		nb := s.NetBox
		cluster := nb.Post(scene.Clusters, `{"name": "lab", "type": %s}`, nb.Named("virtualization/cluster-types", "Proxmox"))
		row := nb.Post(scene.VMs, `{"name": "web", "cluster": %s, "memory": 1, "comments": "Runbook"}`, cluster)
		port := nb.Post(scene.Interfaces, `{"name": "eth0", "virtual_machine": %s}`, row)
		nb.Post(scene.MACs, `{"mac_address": %q, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`, mac(101), port)
		s.Assign(port, "192.0.2.5/24")
		nb.Post(scene.Addresses, `{"address": "10.0.50.6/24", "description": "Cache"}`)
		nb.Post(scene.VLANs, `{"vid": 30, "name": "Front"}`)
	},
	check: func(s *scene.Scene) {
		checkSmallEstate(s)
		s.VM("web").Expect("comments", "Runbook", "memory", "2048")
		s.Address("10.0.50.6").Expect("description", "Cache", "assigned_object.virtual_machine.name", "cache")
	},
}

// churn swaps two names, moves a primary address, drops a NIC and loses a guest.
var churn = story{
	name: "changes in Proxmox",
	options: with(func() pvesim.Spec {
		net := func(vmid int, ip string) options {
			return options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(vmid) + ",ip=" + ip, "net1": "name=eth1,bridge=vmbr1,hwaddr=" + mac(vmid+100)}
		}
		return oneNode(container(101, "left", net(101, "192.0.2.1/24")), container(102, "right", net(102, "192.0.2.2/24")), container(103, "doomed"))
	}),
	before: func(s *scene.Scene) {
		s.Sync()
		s.Must(s.PVE.Set(101, options{"hostname": "right", "net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(101) + ",ip=192.0.2.3/24"}))
		s.Must(s.PVE.Set(102, options{"hostname": "left", "net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(102) + ",ip=192.0.2.1/24"}))
		s.Must(s.PVE.Unset(101, "net1"))
		s.Must(s.PVE.Destroy(103))
	},
	check: func(s *scene.Scene) {
		s.VM("left").Expect("pvebox_vmid", "102", "primary_ip4.address", "192.0.2.1/24")
		s.VM("doomed").Expect("tags", "~"+model.TagOrphan)
	},
}

// change pushes edits, adds a NIC and a disk, grows a disk and reverts drift.
var change = story{
	name: "change",
	options: with(func() pvesim.Spec {
		return oneNode(vm(101, "web", options{"description": "Shop"}))
	}),
	before: func(s *scene.Scene) {
		s.Manage("web")
		row := s.NetBox.Patch(s.VM("web"), `{"name": "shop"}`)
		s.NetBox.Patch(s.Disk("shop", "scsi0"), `{"size": 65536}`)
		s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "scsi1", "size": 1024, "custom_fields": {"pvebox_storage": "local-lvm"}}`, row)
		s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": "net1", "custom_fields": {"pvebox_bridge": "vmbr1"}}`, row)
		s.Must(s.PVE.Set(101, options{"description": "Drift"}))
	},
	check: func(s *scene.Scene) {
		config := s.PVE.Guest(101).Config
		expectText(s, "the config", config["name"]+config["description"]+config["scsi0"]+config["scsi1"]+config["net1"], "shopShop", "size=64G", "size=1G", "vmbr1")
		s.VM("shop").Expect("pvebox_sync", "synced")
	},
}

func create(name, context string, spec func() pvesim.Spec, before func(*scene.Scene)) story {
	return story{
		name: name, options: with(spec),
		before: func(s *scene.Scene) {
			s.Sync()
			if before != nil {
				before(s)
			}
			s.Stage("new", context, `"memory": 1024`, `"disk": 8192`)
		},
		check: func(s *scene.Scene) {
			s.VM("new").Expect("status", "active", "pvebox_sync", "synced", "pvebox_vmid", "100", "disk", "8192")
			expect(s, "the guest's starts", s.PVE.Guest(100).Starts, 1)
		},
	}
}

var clone = create("create by clone", `{"source": {"clone": "debian-12"}, "cloud_init": {"user": "ops"}, "networks": {"net0": {"prefix": "192.0.2.0/24"}}}`,
	func() pvesim.Spec { return oneNode(template()) },
	func(s *scene.Scene) {
		s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "vlan": %s, "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`,
			s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "web"}`))
	})

var fromImage = create("create from an image",
	`{"source": {"image": {"url": "https://images.example.net/debian.qcow2", "checksum": "sha256:`+
		`0000000000000000000000000000000000000000000000000000000000000000"}}, "storage": "local-lvm"}`,
	func() pvesim.Spec { return oneNode() }, nil)

var newContainer = create("create a container", `{"source": {"template": "local:vztmpl/debian-12.tar.zst"}, "storage": "local-lvm"}`,
	func() pvesim.Spec {
		spec := oneNode()
		spec.Files = []pvesim.File{{VolID: "local:vztmpl/debian-12.tar.zst"}}
		return spec
	}, nil)

var migrate = story{
	name: "migrate", options: with(func() pvesim.Spec { return pvesim.Spec{Guests: []pvesim.Guest{vm(101, "web")}} }),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.NetBox.Patch(s.VM("web"), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	},
	check: func(s *scene.Scene) { expect(s, "the node", s.PVE.Guest(101).Node, "pve2") },
}

var restart = story{
	name: "restart", options: with(func() pvesim.Spec { return oneNode(vm(101, "web", options{"ipconfig0": "ip=192.0.2.5/24"})) }),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.NetBox.Patch(s.VM("web"), `{"vcpus": 4}`)
	},
	check: func(s *scene.Scene) {
		expect(s, "the restarts", s.PVE.Guest(101).Restarts, 1)
		expect(s, "the cores that run", s.PVE.Guest(101).Current["cores"], "4")
	},
}

var destroy = story{
	name: "destroy", options: with(func() pvesim.Spec { return oneNode(vm(101, "web"), container(102, "bystander")) }),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), model.TagDestroy), `{"status": "decommissioning"}`)
	},
	check: func(s *scene.Scene) {
		expect(s, "the number of guests", len(s.PVE.Guests()), 1)
		s.VM("web").Expect("pvebox_message", "~destroyed by pvebox")
	},
}

var network = story{
	name: "network apply", options: with(func() pvesim.Spec { return oneNode() }), afterRefusal: "staged network changes: discarded",
	before: func(s *scene.Scene) {
		s.Sync()
		device := s.NetBox.Tag(s.NetBox.One(scene.Devices, ""), model.TagManaged)
		s.Sync()
		s.Assign(s.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": "vmbr2", "type": "bridge"}`, device), "198.51.100.1/24")
		s.NetBox.Patch(s.NetBox.One(scene.DevicePorts, "name=vmbr1"), `{"mtu": 1400}`)
	},
	check: func(s *scene.Scene) {
		node := s.PVE.Node("pve1")
		expect(s, "the network", node.Network["vmbr2"]["cidr"]+" "+node.Network["vmbr1"]["mtu"], "198.51.100.1/24 1400")
		expect(s, "the reloads", node.Reloads, 1)
	},
}

func tokenFile(s *scene.Scene) string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "tokens", "lab", "ops@pve!ci")) // A missing file holds nothing.
	return strings.TrimSpace(string(text))
}

var token = story{
	name: "token create", options: with(func() pvesim.Spec { return oneNode() }),
	before: func(s *scene.Scene) {
		s.Configure(fmt.Sprintf("%s\nsecrets_dir: %q", allowAll, filepath.Join(s.Dir, "tokens")))
		s.Sync()
		s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged),
			`{"custom_fields": {"pvebox_resources": {"users": [{"userid": "ops@pve"}], "tokens": [{"userid": "ops@pve", "tokenid": "ci"}]}}}`)
	},
	check: func(s *scene.Scene) { expect(s, "whether the secret was saved", tokenFile(s) != "", true) },
	// Proxmox shows a secret once. If that reply is lost, the row must say so.
	excused: func(s *scene.Scene) bool {
		if tokenFile(s) != "" {
			return false
		}
		s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "failed", "pvebox_message", "~the token was made, but its secret is not in")
		sent := slices.DeleteFunc(s.PVE.Writes(), func(r pvesim.Request) bool { return !strings.Contains(r.Path, "/token/") })
		expect(s, "the requests for the token", len(sent), 1)
		return true
	},
}

var stories = []story{firstMirror, firstMirrorOfOld, takeover, churn, change, clone, fromImage, newContainer, migrate, restart, destroy, network, token,
	cloneAcross, moveAndPause, sdnMade, underHA, backupJobs}

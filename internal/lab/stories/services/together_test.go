package services

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

var serviceWords = []string{"ha", "backup", "replication", "firewall", "sdn"}

// together is a cluster with ZFS, a template, and its firewall turned on, which pvebox never does.
type together struct{ firewallStory }

func togetherOnBoth(t *testing.T, usual int, story func(together, int), change func(*pvesim.Spec)) {
	t.Helper()
	onBoth(t, usual, func(t *testing.T, major int) {
		template := haTemplate()
		template.Config["net0"], template.Config["ide2"] = "virtio=BC:24:11:00:09:00,bridge=vmbr0", "tank:vm-900-cloudinit,media=cdrom"
		spec := haCluster(major, template)
		if change != nil {
			change(&spec)
		}
		s := together{firewallStory{scene.Start(t, scene.Options{Proxmox: spec})}}
		s.byHand("PUT /cluster/firewall/options enable=1")
		story(s, major)
	})
}

// allow adds some words to the default, and gives the token just what the manual names for them.
func (s together) allow(major int, more ...string) {
	words := slices.Clone(model.DefaultSettings().Push.Allow)
	for _, word := range more {
		words = append(words, model.Permit(word))
	}
	var grants []pvesim.Grant
	for _, p := range kinds.Privileges() {
		// A grant replaces what its path inherits, so all are on the root.
		if p.Applies(words) {
			grants = append(grants, pvesim.Grant{Privileges: p.On(major)})
		}
	}
	s.Configure("push: {allow: [" + strings.Join(model.Words(words), ", ") + "]}")
	s.WithGrants(grants...)
}

// ask enters, in NetBox alone, a network, a backup job, and the VM shop with all five.
func (s together) ask(onPrefix bool) (prefix scene.Row) {
	s.T.Helper()
	s.Sync()
	_, prefix = sdnStory{Scene: s.Scene, group: s.NetBox.Named("ipam/vlan-groups", "Guests")}.network("web", 30)
	backupStory{s.Scene}.declare(`{"zones": [` + sdnLAN + `], "backup_jobs": [` + backupNightly + `]}`)
	network := "null"
	if onPrefix {
		network = prefix.String()
	}
	s.Stage("shop", `{"ha": {"nodes": ["pve1:2", "pve2"]}, "backup": "nightly", "replication": {"target": "pve2"},
		"firewall": {"enable": true, "services": true}, "networks": {"net0": {"firewall": true}}}`,
		fmt.Sprintf(`"custom_fields": {"pvebox_vmid": 200, "pvebox_template": %s, "pvebox_network": %s}`, s.VM("debian"), network))
	s.addService("shop", "https", "tcp", "[443]")
	return prefix
}

func (s together) run(line string) string {
	s.T.Helper()
	s.Wire.Clear()
	result := s.Run(strings.Fields(line)...)
	if result.Code != 0 {
		s.T.Fatalf("pvebox %s: exit %d\n%s%s", line, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (s together) expectAllFive(vmid int) {
	s.T.Helper()
	sdn := sdnStory{Scene: s.Scene, cluster: s.cluster()}
	sdn.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
	if nic := s.PVE.Guest(vmid).Config["net0"]; !strings.Contains(nic, "bridge=web") || strings.Contains(nic, "tag=") {
		s.T.Errorf("net0 is %q", nic)
	}
	haExpectPower(s.Scene, vmid, "pve1 running")
	backupStory{s.Scene}.expectJob("nightly", "vmid", fmt.Sprint(vmid), "prune-backups", "keep-daily=7")
	s.expectLines("the replication", s.PVE.Replications(), fmt.Sprintf("%d-0 to pve2", vmid))
	s.expectLines("the open ports", []string{s.openPorts(vmid, "198.51.100.1")}, "[443]")
	if !s.PVE.Guest(vmid).HA {
		s.T.Error("it is not under HA")
	}
	s.cluster().Expect("pvebox_sync", "synced", "pvebox_message", "")
	s.VM("shop").Expect("pvebox_sync", "synced", "pvebox_message", "", "status", "active", "pvebox_ha", "true", "pvebox_ha_state", "~started",
		"pvebox_backup_jobs", "~nightly", "pvebox_replication", "~pve2", "primary_ip4.address", "10.0.30.2/24")
}

func TestAllFiveFromABareClusterInOneSync(t *testing.T) {
	togetherOnBoth(t, 9, func(s together, major int) {
		s.allow(major, serviceWords...)
		s.ask(true)
		planned := s.run("plan")
		for _, part := range []string{"zone lan", "vnet web", "+ qemu/200 shop", "backup.nightly", "replication.target", "port 443", "ha.nodes"} {
			if !strings.Contains(planned, part) {
				s.T.Errorf("the plan lacks %q:\n%s", part, planned)
			}
		}
		s.run("sync --once")
		s.expectAllFive(200)
		s.run("sync --once")
		s.ExpectNoWrites(model.Proxmox, model.NetBox)
	}, nil)
}

func TestAllFiveMadeByHandAreAdoptedWithoutAWrite(t *testing.T) {
	togetherOnBoth(t, 8, func(s together, major int) {
		s.allow(major, append(slices.Clone(serviceWords), "storage", "access", "node", "node-network")...)
		s.byHand(
			"POST /cluster/firewall/groups group=web", "POST /cluster/firewall/groups/web type=in action=ACCEPT proto=tcp dport=443 enable=1",
			"POST ~/rules type=group action=web enable=1", "PUT ~/options enable=1",
		)
		before := s.PVE.Dump()
		s.run("adopt --all --yes")
		s.run("sync --once")
		if s.ExpectNoWrites(model.Proxmox); s.PVE.Dump() != before {
			s.T.Error("Proxmox has changed")
		}
		s.expectAllFive(101)
		const context = "local_context_data.proxmox."
		s.VM("shop").Expect(context+"backup", "nightly", context+"replication", "~pve2", context+"firewall", "~web")
		for _, list := range []string{"ha_rules", "backup_jobs", "security_groups", "zones"} {
			s.cluster().Expect("pvebox_resources", `~"`+list+`"`)
		}

		// What is adopted is managed.
		s.PVE.RemoveBackupJob("rest")
		s.PVE.RemoveReplications(101)
		s.byHand("PUT /cluster/backup/nightly mode=stop", "PUT ~/options enable=0")
		s.Sync()
		s.expectLines("Proxmox, once the drift is reverted", strings.Split(s.PVE.Dump(), "\n"), strings.Split(before, "\n")...)
	}, func(spec *pvesim.Spec) {
		shop := haVM(101, "shop")
		shop.Config["net0"], shop.Config["ipconfig0"] = "virtio=BC:24:11:00:01:01,bridge=web,firewall=1", "ip=10.0.30.2/24,gw=10.0.30.1"
		shop.Config["ide2"] = "tank:vm-101-cloudinit,media=cdrom"
		spec.Guests = append(spec.Guests, shop)
		spec.Zones = []pvesim.Zone{{ID: "lan", Type: "vlan", Bridge: "vmbr1", VNets: []pvesim.VNet{
			{ID: "web", Tag: 30, Subnets: []pvesim.Subnet{{CIDR: "10.0.30.0/24", Gateway: "10.0.30.1"}}},
		}}}
		spec.HARules = []pvesim.HARule{{Name: "front", Nodes: "pve1:2,pve2:1", Guests: []int{101}}}
		spec.Replications = []pvesim.Replication{{VMID: 101, Target: "pve2"}}
		spec.BackupJobs = []pvesim.Options{
			{
				"id": "nightly", "schedule": "Mon..Fri 02:00", "vmid": "101", "storage": "local", "mode": "snapshot", "prune-backups": "keep-daily=7",
				"compress": "zstd", "fleecing": "enabled=0", "notes-template": "{{guestname}}", "performance": "max-workers=2",
			},
			{"id": "rest", "schedule": "sat 04:00", "storage": "local", "exclude": "101"},
		}
	})
}

func TestAllFiveWithoutTheirWords(t *testing.T) {
	togetherOnBoth(t, 9, func(s together, major int) {
		s.allow(major)
		s.ask(false)
		s.Sync()
		for _, w := range s.Wire.Writes(model.Proxmox) {
			if strings.Contains(w.Path, "/cluster/") || strings.Contains(w.Path, "/firewall") {
				s.T.Errorf("written without its word: %s", w)
			}
		}
		lacks := func(row scene.Row, words ...string) {
			s.T.Helper()
			for _, word := range words {
				row.Expect("pvebox_sync", "blocked", "pvebox_message", fmt.Sprintf("~add %q to push.allow", word))
			}
		}
		lacks(s.VM("shop"), "ha", "backup", "replication", "firewall")
		lacks(s.cluster(), "sdn", "backup")
		s.Quiet()

		s.allow(major, serviceWords...)
		s.Sync()
		s.expectSynced("shop")
		haExpectPower(s.Scene, 200, "pve1 running")
	}, nil)
}

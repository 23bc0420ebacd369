package services

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const haWords = "configure, power, create, migrate, destroy, ha, replication"

// haVM is a running VM on pve1, with its disk on ZFS.
func haVM(vmid int, name string) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Running: true, Config: pvesim.Options{
		"name": name, "memory": "2048", "cores": "2", "smbios1": fmt.Sprintf("uuid=00000000-0000-4000-8000-%012d", vmid),
		"scsi0": fmt.Sprintf("tank:vm-%d-disk-0,size=8G", vmid),
	}}
}

func haStopped(g pvesim.Guest) pvesim.Guest {
	g.Running = false
	return g
}

func haTemplate() pvesim.Guest {
	g := haStopped(haVM(900, "debian"))
	g.Config["template"], g.Config["scsi0"] = "1", "tank:base-900-disk-0,size=4G"
	return g
}

// haCluster has three nodes with ZFS.
func haCluster(major int, guests ...pvesim.Guest) pvesim.Spec {
	return pvesim.Spec{
		Major: major, Guests: guests, Nodes: []pvesim.Node{{Name: "pve1"}, {Name: "pve2"}, {Name: "pve3"}},
		Storages: append(pvesim.DefaultStorages(), pvesim.Storage{ID: "tank", Type: "zfspool", Options: pvesim.Options{"pool": "tank", "content": "images,rootdir"}}),
	}
}

func haStart(t *testing.T, allow string, spec pvesim.Spec) *scene.Scene {
	t.Helper()
	return scene.Start(t, scene.Options{Config: "push: {allow: [" + allow + "], destroy_after: 0s}", Proxmox: spec})
}

func haExpect(s *scene.Scene, got []string, want ...string) {
	s.T.Helper()
	if !slices.Equal(got, want) {
		s.T.Errorf("got  %q\nwant %q", got, want)
	}
}

// haExpectPower checks a guest's node and state, as "pve1 running".
func haExpectPower(s *scene.Scene, vmid int, want string) {
	s.T.Helper()
	g := s.PVE.Guest(vmid)
	haExpect(s, []string{g.Node + " " + g.Status}, want)
}

func haExpectSynced(s *scene.Scene, names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.VM(name).Expect("pvebox_sync", "synced", "pvebox_message", "")
	}
}

// haSyncWithoutPush is a sync that must leave Proxmox alone.
func haSyncWithoutPush(s *scene.Scene) {
	s.T.Helper()
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
}

// haList tags the cluster, and gives it some rules.
func haList(s *scene.Scene, rules ...string) scene.Row {
	s.T.Helper()
	row := s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged)
	return s.NetBox.Patch(row, `{"custom_fields": {"pvebox_resources": {"ha_rules": [%s]}}}`, strings.Join(rules, ", "))
}

func haSetField(s *scene.Scene, name, value string) {
	s.T.Helper()
	s.NetBox.Patch(s.VM(name), `{"custom_fields": {"pvebox_ha": %s}}`, value)
}

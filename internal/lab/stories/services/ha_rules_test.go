package services

import (
	"testing"

	"pvebox/internal/lab/pvesim"
)

func TestHARulesFollowTheirGuests(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haVM(101, "web"), haVM(102, "db"), haTemplate()))
		s.Manage("web", "db")
		haSetField(s, "web", "true")
		s.Stage("new", `{"source": {"clone": "debian"}, "ha": true}`)
		cluster := haList(s, `{"rule": "front", "resources": ["Web", "new", 102], "nodes": ["pve2:0", "pve1:2"], "comment": "Shop"}`)
		s.Sync()
		haExpect(s, s.PVE.HA(), "front [vm:100 vm:101] comment=Shop nodes=pve1:2,pve2", "vm:100", "vm:101")
		cluster.Again().Expect("pvebox_sync", "waiting", "pvebox_message", "~for 102 to be under HA")

		s.Intend(s.VM("web"), `{"ha": {"nodes": "pve3"}}`)
		haSyncWithoutPush(s)
		s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~front places this guest")

		// One guest goes to a rule of its own, and another to a rule that sorts before the old one.
		haSetField(s, "db", "true")
		s.Sync()
		haList(s, `{"rule": "back", "resources": ["new"], "nodes": "pve3"}`, `{"rule": "front", "resources": ["db"], "nodes": "pve1", "strict": true, "comment": null}`)
		s.Sync()
		all := []string{"back [vm:100] nodes=pve3", "front [vm:102] nodes=pve1 strict=1", "pvebox-101 [vm:101] nodes=pve3", "vm:100", "vm:101", "vm:102"}
		haExpect(s, s.PVE.HA(), all...)
		cluster.Again().Expect("pvebox_sync", "synced", "pvebox_message", "")

		haSetField(s, "db", "false")
		s.Sync()
		haSetField(s, "db", "true")
		s.Sync()
		haExpect(s, s.PVE.HA(), all...)

		haList(s, `{"rule": "back", "purged": true}`)
		s.Sync()
		haExpect(s, s.PVE.HA(), all[1:]...)
	})
}

func TestHAGroupsBecomeRulesWithoutAPush(t *testing.T) {
	t.Parallel()
	spec := haCluster(9, haVM(101, "web"), haVM(102, "db"), haVM(103, "cache"))
	spec.HARules = []pvesim.HARule{{Name: "old", Nodes: "pve1,pve2", Group: true, Guests: []int{102, 103}}}
	s := haStart(t, haWords, spec)
	s.Manage("web")
	s.Intend(s.VM("web"), `{"ha": {"nodes": "pve1", "failback": false}}`)
	const old = `{"rule": "old", "resources": ["db", "cache"], "nodes": "pve1,pve2,pve3"}`
	cluster := haList(s, old, `{"rule": "apart", "resources": ["db", "cache"], "affinity": "negative"}`)
	s.Sync()
	haExpect(s, s.PVE.HA(), "old [vm:102 vm:103] nodes=pve1,pve2,pve3", "pvebox-101 [vm:101] nodes=pve1 nofailback=1", "vm:101", "vm:102", "vm:103")
	cluster.Again().Expect("pvebox_sync", "waiting", "pvebox_message", "~once every node runs Proxmox 9")

	haList(s, old)
	s.PVE.MigrateHAGroups()
	haSyncWithoutPush(s)
	haExpectSynced(s, "web")

	s.Intend(s.VM("web"), `{"ha": {"nodes": "pve2", "failback": false}}`)
	for _, disable := range []string{"true", "false"} {
		haList(s, old, `{"rule": "apart", "resources": ["db", "cache"], "affinity": "negative", "disable": `+disable+`}`)
		s.Sync()
	}
	haExpect(s, s.PVE.HA(), "apart [vm:102 vm:103] affinity=negative",
		"ha-group-old [vm:102 vm:103] comment=Generated from HA group 'old'. nodes=pve1,pve2,pve3",
		"ha-group-pvebox-101 [vm:101] comment=Generated from HA group 'pvebox-101'. nodes=pve2", "vm:101 failback=0", "vm:102", "vm:103")
	cluster.Again().Expect("pvebox_sync", "synced")
}

func TestProxmox8HasNoAffinityBetweenGuests(t *testing.T) {
	t.Parallel()
	spec := haCluster(8, haVM(101, "web"), haVM(102, "db"))
	spec.Guests[0].HA, spec.Guests[1].HA = true, true
	s := haStart(t, haWords, spec)
	s.Sync()
	cluster := haList(s, `{"rule": "apart", "resources": [101, 102], "affinity": "negative"}`)
	haSyncWithoutPush(s)
	cluster.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~upgrade to 9")
}

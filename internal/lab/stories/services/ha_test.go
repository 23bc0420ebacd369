package services

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// haPushed lists the fields that a report pushes for HA and replication.
func haPushed(r *model.Report) []string {
	var fields []string
	for _, c := range r.Changes {
		for _, f := range c.Fields {
			if c.Target == model.Proxmox && (strings.HasPrefix(f.Name, "ha") || strings.HasPrefix(f.Name, "replication")) {
				fields = append(fields, c.Name+" "+f.Name+"="+f.New)
			}
		}
	}
	return slices.Sorted(slices.Values(fields))
}

func TestOnePassBuildsAGuestUnderHAAndReplicated(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haTemplate()))
		s.Sync()
		s.Stage("web", `{"source": {"clone": "debian"}, "ha": {"nodes": ["PVE2", "pve3"], "strict": true, "max_restart": 3},
			"replication": {"target": "pve2", "schedule": "*/5"}}`)
		s.Stage("spare", `{"source": {"clone": "debian"}, "start": false, "ha": true}`, `"device": `+s.NetBox.One(scene.Devices, "name=pve1").String())
		planned := haPushed(s.Plan())

		haExpect(s, haPushed(s.Once(engine.Request{})), planned...)
		haExpect(s, s.PVE.HA(), "pvebox-100 [vm:100] nodes=pve2,pve3 strict=1", "vm:100 max_restart=3", "vm:101")
		haExpect(s, s.PVE.Replications(), "100-0 to pve2 schedule=*/5")
		haExpectPower(s, 100, "pve3 running")
		haExpectPower(s, 101, "pve1 stopped")
		haExpectSynced(s, "web", "spare")
		s.VM("web").Expect("status", "active", "pvebox_ha", "true", "pvebox_replication", "pve2: not synced yet")
	})
}

func TestWithoutTheirWordsHAAndReplicationAreNotWritten(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		spec := haCluster(major, haTemplate(), haVM(101, "db"))
		spec.Guests[1].HA = true
		s := haStart(t, "configure, power, create, migrate", spec)
		s.Sync()
		s.Stage("web", `{"source": {"clone": "debian"}, "ha": {"nodes": "pve1"}, "replication": "pve2"}`)
		cluster := haList(s, `{"rule": "front", "resources": ["db"], "nodes": "pve1"}`)
		s.Sync()
		haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...), "vm:101")
		s.VM("web").Expect("status", "active", "pvebox_sync", "blocked", "pvebox_message", `~add "ha" to`, "pvebox_message", `~add "replication" to`)
		cluster.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~add "ha" to`)

		s.Configure("push: {allow: [" + haWords + "]}")
		s.Sync()
		haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...), "front [vm:101] nodes=pve1", "pvebox-100 [vm:100] nodes=pve1", "vm:100", "vm:101", "100-0 to pve2")
	})
}

func TestAdoptingHAAndReplicationSendsNothing(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		spec := haCluster(major, haVM(101, "web"), haVM(102, "db"), haVM(103, "plain"), haVM(104, "own"))
		spec.HARules = []pvesim.HARule{
			{Name: "front", Nodes: "pve2:0,pve1:2", Strict: true, Guests: []int{101}, Comment: "By hand"}, {Name: "pvebox-104", Nodes: "pve1", Guests: []int{104}},
		}
		spec.Guests[1].HA = true
		spec.Replications = []pvesim.Replication{{VMID: 101, Target: "pve2", Schedule: "*/5"}, {VMID: 102, Target: "pve2", Disabled: true}, {VMID: 102, Target: "pve3"}}
		s := haStart(t, haWords+", storage, access", spec)
		_, err := s.PVE.Do("PUT", "/cluster/ha/resources/vm:101", pvesim.Options{"max_relocate": "0"})
		s.Must(err)
		s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"ha": {"nodes": "pve3", "max_restart": 5}, "replication": {"target": "pve3", "rate": 9}}}}`)
		before := s.PVE.Dump()

		if result := s.Run("adopt", "--all", "--yes"); result.Code != 0 {
			t.Fatalf("adopt: %+v", result)
		}
		s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagManaged, 4)
		haSyncWithoutPush(s)
		haExpect(s, []string{s.PVE.Dump()}, before)
		haExpectSynced(s, "web", "db", "plain", "own")
		s.VM("web").Expect("local_context_data.proxmox.ha.max_relocate", "0", "local_context_data.proxmox.replication.schedule", "*/5")
		s.VM("own").Expect("local_context_data.proxmox.ha.nodes", "~pve1")
		s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "synced", "pvebox_resources", "~By hand")
	})
}

func TestTheFieldAndTheKeyOfHADoNotFight(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haStopped(haVM(101, "web"))))
		s.Manage("web")
		step := func(field string, want ...string) {
			t.Helper()
			s.Sync()
			haExpect(s, s.PVE.HA(), want...)
			haExpectPower(s, 101, "pve1 stopped")
			s.VM("web").Expect("pvebox_ha", field, "pvebox_sync", "synced")
			s.Quiet()
		}
		placed := []string{"pvebox-101 [vm:101] nodes=pve1", "vm:101 max_restart=2"}
		s.Intend(s.VM("web"), `{"ha": {"nodes": "pve1", "max_restart": 2}}`)
		step("true", placed...)

		s.Must(s.PVE.SetHA(101, false))
		step("true", placed...)

		haSetField(s, "web", "false")
		step("false")
		s.VM("web").Expect("pvebox_message", "~has no effect")
		haSetField(s, "web", "null")
		step("true", placed...)

		s.Intend(s.VM("web"), `{"ha": false}`)
		step("")
		haSetField(s, "web", "true")
		step("true", "vm:101")
		s.Must(s.PVE.SetHA(101, false))
		step("")
	})
}

func TestHADriftFollowsItsPolicy(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haVM(101, "web")))
		s.Manage("web")
		s.Intend(s.VM("web"), `{"ha": {"nodes": "pve1", "max_restart": 2}, "on_drift": {"ha": "report", "ha.max_restart": "revert"}}`)
		s.Sync()
		s.Must(s.PVE.SetHARule(pvesim.HARule{Name: "pvebox-101", Nodes: "pve2", Guests: []int{101}}))
		_, err := s.PVE.Do("PUT", "/cluster/ha/resources/vm:101", pvesim.Options{"max_restart": "7"})
		s.Must(err)
		s.Sync()
		haExpect(s, s.PVE.HA(), "pvebox-101 [vm:101] nodes=pve2", "vm:101 max_restart=2")
		s.VM("web").Expect("pvebox_sync", "drifted", "pvebox_message", "~ha.nodes: changed in Proxmox")

		s.Resolve("qemu/101", model.NetBox)
		haExpect(s, s.PVE.HA(), "pvebox-101 [vm:101] nodes=pve1", "vm:101 max_restart=2")

		s.Must(s.PVE.SetHA(101, false))
		haSyncWithoutPush(s)
		s.VM("web").Expect("pvebox_sync", "drifted")
		s.Resolve("qemu/101", model.NetBox)
		haExpect(s, s.PVE.HA(), "pvebox-101 [vm:101] nodes=pve1", "vm:101 max_restart=2")

		s.Intend(s.VM("web"), `{"ha": {"nodes": null}, "on_drift": "report"}`)
		s.Sync()
		haExpect(s, s.PVE.HA(), "vm:101 max_restart=2")
		haExpectSynced(s, "web")
	})
}

func TestPowerMigrationAndDestroyWorkUnderHA(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haVM(101, "web"), haVM(102, "other")))
		s.Manage("web")
		s.Intend(s.VM("web"), `{"ha": {"nodes": ["pve1:2", "pve2"]}, "replication": "pve2"}`)
		s.Sync()
		for _, turn := range [][2]string{{"offline", "stopped"}, {"active", "running"}} {
			s.NetBox.Patch(s.VM("web"), `{"status": %q}`, turn[0])
			s.Sync()
			haExpectPower(s, 101, "pve1 "+turn[1])
		}

		s.NetBox.Patch(s.VM("web"), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
		haSyncWithoutPush(s)
		s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~would move it back")
		s.Intend(s.VM("web"), `{"ha": {"nodes": ["pve1:2", "pve2"], "failback": false}, "replication": "pve2"}`)
		s.Sync()
		s.Must(s.PVE.RunHAManager())
		haExpectPower(s, 101, "pve2 running")
		haExpect(s, s.PVE.Replications(), "101-0 to pve1")
		haExpectSynced(s, "web")

		s.Intend(s.VM("web"), `{"ha": {"nodes": ["pve1:2", "pve2"], "failback": true}, "replication": "pve2"}`)
		s.Sync()
		s.Must(s.PVE.RunHAManager())
		haSyncWithoutPush(s)
		s.VM("web").Expect("device.name", "pve1", "pvebox_sync", "synced")

		s.NetBox.Tag(s.NetBox.Patch(s.VM("web"), `{"status": "decommissioning"}`), model.TagDestroy)
		s.Sync()
		s.Sync()
		if haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...)); s.PVE.Guest(101).Exists {
			t.Errorf("the guest is still there: %s", s.VM("web").Get("pvebox_message"))
		}
	})
}

func TestAFaultInHAOrReplicationHoldsOnlyItself(t *testing.T) {
	t.Parallel()
	thin := haVM(102, "thin")
	thin.Config["scsi0"] = "local-lvm:vm-102-disk-0,size=8G"
	s := haStart(t, haWords, haCluster(9, haVM(101, "web"), thin, haVM(103, "db")))
	s.Manage("web", "thin", "db")
	s.Intend(s.VM("web"), `{"protection": true, "ha": {"nodse": "pve1"}, "replication": "pve2"}`)
	s.Intend(s.VM("thin"), `{"ha": {"nodes": "pve9", "max_restart": 2}, "replication": "pve2"}`)
	s.Intend(s.VM("db"), `{"ha": true, "replication": {"target": "pve2", "schedule": "often"}}`)
	cluster := haList(s, `{"rule": "bad", "nodes": "pve1", "affinity": "positive"}`, `{"rule": "good", "nodes": "pve1", "resources": ["db", "nobody"]}`)
	s.Sync()
	s.Sync() // A first failure is tried again at once.
	haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...), "good [vm:103] nodes=pve1", "vm:102 max_restart=2", "vm:103", "101-0 to pve2")
	haExpect(s, []string{s.PVE.Guest(101).Config["protection"]}, "1")
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~proxmox.ha.nodse: unknown key; did you mean "nodes"`)
	s.VM("thin").Expect("pvebox_sync", "failed", "pvebox_message", "~only disks on local ZFS", "pvebox_message", "~choose from pve1, pve2, pve3")
	s.VM("db").Expect("pvebox_sync", "blocked", "pvebox_message", "~cannot read the schedule")
	cluster.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~give exactly one", "pvebox_message", "~no virtual machine called nobody")
}

func TestATenantNeedsTheWordsOfHAAndReplication(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: haCluster(9, haVM(101, "web"))})
	tenant := s.NetBox.Named("tenancy/tenants", "team")
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, tenant)
	s.Configure("push: {allow: [" + haWords + "]}\ntenants: {team: {allow: [configure, replication]}}")
	s.Sync()
	s.Intend(s.VM("web"), `{"ha": true, "replication": "pve2"}`)
	s.Sync()
	haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...), "101-0 to pve2")
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~the tenant team may not do this, which takes the word "ha"`)
}

func TestAnEstateWithoutTheKeysReadsNoHAConfig(t *testing.T) {
	t.Parallel()
	spec := haCluster(9, haVM(101, "web"))
	spec.Guests[0].HA = true
	s := scene.Start(t, scene.Options{Proxmox: spec, Config: "skip: [replication]\npush: {allow: [" + haWords + "]}"})
	s.Manage("web")
	for _, r := range s.Wire.Requests() {
		if strings.Contains(r.Path, "/ha/resources") || strings.Contains(r.Path, "/ha/groups") || strings.Contains(r.Path, "/replication") {
			t.Errorf("needless: %s", r)
		}
	}
}

func TestEveryKeyOfHAAndReplicationTakesEffect(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haVM(101, "web"), haTemplate()))
		s.Manage("web", "debian")
		s.Intend(s.VM("debian"), `{"ha": true}`)
		give := func(value func(intent.Option) string) {
			var context json.RawMessage
			for _, r := range []*intent.Resource{intent.HA, intent.Replication} {
				for _, a := range r.Attributes {
					context = intent.Overlay(context, intent.At(r.Key+"."+a.Path, json.RawMessage(value(a))))
				}
			}
			s.Intend(s.VM("web"), string(context))
			s.Sync()
			haExpectSynced(s, "web", "debian")
		}
		give(func(a intent.Option) string { return a.Sample })
		haExpect(s, s.PVE.HA(), map[int][]string{
			8: {"pvebox-101 [vm:101] nodes=pve1:2,pve2 nofailback=1 strict=1", "vm:101 max_relocate=2 max_restart=3"},
			9: {"pvebox-101 [vm:101] nodes=pve1:2,pve2 strict=1", "vm:101 failback=0 max_relocate=2 max_restart=3"},
		}[major]...)
		haExpect(s, s.PVE.Replications(), "101-0 to pve2 disable=1 rate=50 schedule=*/5")

		give(func(intent.Option) string { return "null" })
		haExpect(s, append(s.PVE.HA(), s.PVE.Replications()...), map[int]string{8: "vm:101", 9: "vm:101 failback=1"}[major]+" max_relocate=1 max_restart=1")
	})
}

func TestAContextThatPutsManyGuestsUnderHAWaitsForAcceptance(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: haCluster(8, haVM(101, "web"), haVM(102, "db")), Config: "guards: {max_changed: 1}\npush: {allow: [ha]}"})
	s.Manage("web", "db")
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"ha": {"nodes": "pve1"}}}}`)
	held := s.Sync().Guard
	if s.ExpectNoWrites(model.Proxmox); held == nil {
		t.Fatal("no guard has tripped")
	}
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	haExpect(s, s.PVE.HA(), "pvebox-101 [vm:101] nodes=pve1", "pvebox-102 [vm:102] nodes=pve1", "vm:101", "vm:102")
}

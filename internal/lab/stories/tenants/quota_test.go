package tenants

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func (s *team) expectBuilt(want int) {
	s.T.Helper()
	built := 0
	for _, sim := range s.Clusters {
		for _, g := range sim.Guests() {
			if strings.HasPrefix(g.Config["name"], "new") {
				built++
			}
		}
	}
	if built != want {
		s.T.Errorf("%d guests were built, want %d", built, want)
	}
}

func TestTwoOrdersInOnePassCannotBothTakeTheLast(t *testing.T) {
	s := start(t, hosting("push: {allow: [configure, power, create, destroy], destroy_after: 0s}\ntenants: {Team A: {quota: {guests: 2}}}",
		vm(100, "a-web"), template(900, "debian")))
	s.order("new1", cloneDebian)
	s.order("new2", cloneDebian)
	s.Sync()
	s.expectBuilt(1)
	s.expectBlocked("new2", "the tenant Team A has a quota of 2 guests and uses 2, and this needs 1 more")

	// What a destroy frees goes to the order that waited.
	s.edit(s.VM("a-web"), `{"status": "decommissioning", "tags": [%s, {"slug": %q}]}`, s.managed, model.TagDestroy)
	s.Sync()
	s.expectBuilt(2)
}

func twoClusters(config string) scene.Options {
	o := hosting(config, vm(100, "a-web"), template(900, "debian"))
	o.Others = []pvesim.Spec{{Cluster: "west", Nodes: []pvesim.Node{{Name: "west1", Address: "10.254.0.1/24"}}, Guests: []pvesim.Guest{template(901, "debian")}}}
	return o
}

func TestTwoClustersSideBySideShareOneQuota(t *testing.T) {
	for _, resident := range []bool{false, true} {
		t.Run(fmt.Sprint("resident=", resident), func(t *testing.T) {
			o := twoClusters("tenants: {team-a: {quota: {memory: 5GiB}}}")
			o.Resident = resident
			s := start(t, o)
			s.order("new1", cloneDebian)
			s.cluster = s.NetBox.One(scene.Clusters, "name=west")
			s.order("new2", cloneDebian)
			s.Sync()
			s.expectBuilt(1)
			s.expectUse(model.Use{Guests: 2, VCPUs: 4, Memory: 4096, Disk: 36 << 10})
		})
	}
}

// The quota is taken before the request is sent, so a build that a kill interrupts keeps its share and its guest.
func TestAKilledBuildKeepsItsShare(t *testing.T) {
	for n := 1; n <= 7; n++ {
		t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			o := hosting("tenants: {team-a: {quota: {guests: 1}}}", template(900, "debian"))
			o.StandIn = true
			s := start(t, o)
			s.order("new1", cloneDebian, `"vcpus": 1`)
			if !s.Kill(n, true, scene.Request.IsWrite) {
				t.Fatal("the build took fewer writes")
			}
			s.order("new2", cloneDebian)
			s.expectUse(model.Use{Guests: 1, VCPUs: 1, Memory: 2048, Disk: 4096})
			s.expectBuilt(1)
			s.VM("new1").Expect("pvebox_sync", "synced", "status", "active")
			s.NetBox.ExpectCount(scene.VMs, "", 3)
		})
	}
}

func TestWhatRunsIsNeverStoppedOrShrunkForAQuota(t *testing.T) {
	away := vm(100, "a-web")
	away.Node = "pve2"
	s := start(t, hosting("", away, vm(101, "a-db"), template(900, "debian")))
	s.Configure(`tenants: {"*": {quota: {guests: 0, vcpus: 1, memory: 1GiB}, bridges: []}}`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("a-web").Expect("pvebox_sync", "synced")

	s.order("new", cloneDebian)
	s.edit(s.VM("a-db"), `{"memory": 1536, "status": "offline"}`)
	s.Sync()
	s.expectBlocked("new", "quota of 0 guests and uses 2")
	s.edit(s.VM("a-db"), `{"status": "active"}`)
	s.expectUse(model.Use{Guests: 2, VCPUs: 4, Memory: 3584, Disk: 64 << 10})
	s.VM("a-db").Expect("pvebox_sync", "synced")

	// A guest counts while its node is away, whatever its row says.
	s.Must(s.PVE.SetNodeOnline("pve2", false))
	s.edit(s.VM("a-web"), `{"memory": 16}`)
	s.expectUse(model.Use{Guests: 2, VCPUs: 4, Memory: 3584, Disk: 64 << 10})

	s.Configure("")
	s.Sync()
	s.cluster.Again().Expect("pvebox_state.ledger", "")
}

func TestNothingIsBuiltThatTheLedgerCannotTake(t *testing.T) {
	s := start(t, hosting("tenants: {team-a: {quota: {guests: 1}}}", template(900, "debian")))
	s.order("new", cloneDebian)
	field := s.NetBox.Post("extras/custom-fields", `{"name": "owner_team", "type": "text", "object_types": ["virtualization.cluster"], "required": true}`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("new").Expect("pvebox_sync", "failed", "pvebox_message", "~refuses pvebox's record on the cluster's row")

	s.NetBox.Delete(field)
	s.Sync()
	s.expectBuilt(1)
}

func TestARollbackBringsBackNoMoreThanTheQuota(t *testing.T) {
	const config = "push: {allow: [configure, power, create, snapshot, rollback, backup], final_backup: local}\n" +
		"tenants: {team-a: {quota: {memory: %s}, storages: [local-lvm]}}"
	web := vm(100, "a-web")
	web.Running = false
	s := start(t, hosting(fmt.Sprintf(config, "3GiB"), web, template(900, "debian")))
	act := func(action string) {
		s.edit(s.VM("a-web"), `{"custom_fields": {"pvebox_action": %q, "pvebox_action_name": "large"}}`, action)
		s.Sync()
	}
	act("snapshot")
	s.edit(s.VM("a-web"), `{"memory": 1024}`)
	s.order("new", cloneDebian)
	s.Sync()
	s.expectBuilt(1)
	// A backup goes where the operator sends it, whatever the tenant's list has.
	if act("backup"); len(s.Wire.Writes(model.Proxmox)) != 1 {
		t.Errorf("the backup took %v", s.Wire.Writes(model.Proxmox))
	}

	act("rollback")
	s.ExpectNoWrites(model.Proxmox)
	s.expectBlocked("a-web", "action: the tenant Team A has a quota of 3 GiB of memory and uses 3 GiB, and this needs 1 GiB more")
	s.Configure(fmt.Sprintf(config, "4GiB"))
	s.expectUse(model.Use{Guests: 2, VCPUs: 4, Memory: 4096, Disk: 36 << 10})
}

package services

import (
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
)

func TestReplicationFollowsAMigration(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		s := haStart(t, haWords, haCluster(major, haVM(101, "web"), haVM(102, "db"), haVM(103, "home")))
		s.Manage("web", "db", "home")
		s.Intend(s.VM("web"), `{"replication": "pve2"}`)
		s.Intend(s.VM("db"), `{"replication": {"target": ["pve1", "pve2", "pve3"], "rate": 10}}`)
		s.Intend(s.VM("home"), `{"replication": "pve1"}`)
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-0 to pve2", "102-0 to pve2 rate=10", "102-1 to pve3 rate=10")
		s.VM("home").Expect("pvebox_sync", "blocked", "pvebox_message", "~the guest is on pve1 itself")

		s.Must(s.PVE.Migrate(101, "pve2"))
		s.Must(s.PVE.FailOver(102, "pve3"))
		haSyncWithoutPush(s)
		haExpectSynced(s, "web", "db")

		s.Intend(s.VM("web"), `{"replication": {"target": "pve2", "schedule": "hourly"}}`)
		s.Intend(s.VM("db"), `{"replication": {"target": ["pve1", "pve2", "pve3"], "rate": null}, "on_drift": "report"}`)
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-0 to pve1 schedule=hourly", "102-0 to pve2", "102-1 to pve1")

		s.Must(s.PVE.Migrate(101, "pve1"))
		haSyncWithoutPush(s)
		haExpectSynced(s, "web", "db")
	})
}

func TestAReplicaGoesOnlyOnceItsSuccessorHasSynced(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		spec := haCluster(major, haVM(101, "web"))
		spec.Replications = []pvesim.Replication{{VMID: 101, Target: "pve2"}}
		s := haStart(t, haWords, spec)
		s.Manage("web")
		s.Intend(s.VM("web"), `{"replication": "pve3", "on_drift": "report"}`)
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-0 to pve2", "101-1 to pve3")
		s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~once the one to pve3 has made its first copy")

		s.Must(s.PVE.Replicate(101, ""))
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-1 to pve3")

		s.Intend(s.VM("web"), `{"replication": {"target": "pve2,pve3"}}`)
		haSyncWithoutPush(s)
		s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~still removing")
		s.PVE.Advance(time.Minute)
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-0 to pve2", "101-1 to pve3")

		s.Intend(s.VM("web"), `{}`)
		haSyncWithoutPush(s)
		s.Intend(s.VM("web"), `{"replication": false}`)
		s.Sync()
		haExpect(s, s.PVE.Replications())
		haExpectSynced(s, "web")
	})
}

func TestReplicationNeedsAnotherRightOnEachRelease(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		s := haStart(t, "replication", haCluster(major, haVM(101, "web")))
		s.Manage("web")
		right := map[int]string{8: "Datastore.Allocate", 9: "VM.Replicate"}[major]
		s.WithGrants(pvesim.Grant{Privileges: []string{"Sys.Audit", "VM.Audit"}})
		s.Intend(s.VM("web"), `{"replication": "pve2"}`)
		s.Sync()
		s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~"+right)

		s.WithGrants(pvesim.Grant{Privileges: []string{"Sys.Audit", "VM.Audit", right}})
		s.Advance(time.Hour)
		s.Sync()
		haExpect(s, s.PVE.Replications(), "101-0 to pve2")
	})
}

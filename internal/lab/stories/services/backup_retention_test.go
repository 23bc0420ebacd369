package services

import (
	"net/http"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// retentionStory has web on pve1, of which the job "long" keeps 30 days, and the job "short" that keeps one backup.
func retentionStory(t *testing.T, short pvesim.Options) backupStory {
	t.Helper()
	short["id"], short["schedule"], short["prune-backups"] = "short", "03:00", "keep-last=1"
	o := backupWith(pvesim.Options{"id": "long", "schedule": "02:00", "vmid": "101", "prune-backups": "keep-daily=30"}, short)
	o.Config = "push: {allow: [configure, migrate, backup]}"
	o.Proxmox.Pools = []pvesim.Pool{{ID: "shop"}, {ID: "test"}}
	o.Proxmox.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: "pbs", Type: "pbs", Options: pvesim.Options{"content": "backup"}})
	return backupStart(t, o, "web", "db")
}

func (s backupStory) moveToPool(vm, pool string) {
	s.NetBox.Patch(s.VM(vm), `{"custom_fields": {"pvebox_pool": %q}}`, pool)
}

func (s backupStory) moveToNode(vm, node string) {
	s.NetBox.Patch(s.VM(vm), `{"device": %s}`, s.NetBox.One(scene.Devices, "name="+node))
}

func (s backupStory) expectPlace(vmid int, node, pool string) {
	s.T.Helper()
	if g := s.PVE.Guest(vmid); g.Node != node || g.Pool != pool {
		s.T.Errorf("%d is on %s and in the pool %q, want %s and %q", vmid, g.Node, g.Pool, node, pool)
	}
}

func TestAJobThatWidensToAGuestOfLongerRetentionWaitsForAcceptance(t *testing.T) {
	for name, c := range map[string]struct {
		job                pvesim.Options
		edit, option, ends string
	}{
		"another pool":    {pvesim.Options{"pool": "test"}, `"pool": "shop"`, "pool", "shop"},
		"another node":    {pvesim.Options{"all": "1", "node": "pve2"}, `"node": "pve1"`, "node", "pve1"},
		"every node":      {pvesim.Options{"all": "1", "node": "pve2"}, `"node": null`, "node", ""},
		"every guest":     {pvesim.Options{"vmid": "102"}, `"all": true`, "all", "1"},
		"fewer left out":  {pvesim.Options{"exclude": "101"}, `"exclude": [102]`, "exclude", "102"},
		"another storage": {pvesim.Options{"all": "1", "storage": "pbs"}, `"storage": "local"`, "storage", "local"},
		"turned on":       {pvesim.Options{"all": "1", "enabled": "0"}, `"enabled": true`, "enabled", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := retentionStory(t, c.job)
			_, err := s.PVE.Do(http.MethodPut, "/pools", pvesim.Options{"poolid": "shop", "vms": "101"})
			s.Must(err)
			s.Intend(s.VM("web"), `{"on_drift": "adopt"}`)
			s.list(`{"id": "short", ` + c.edit + `}`)
			s.expectHeld()()
			s.expectJob("short", c.option, c.ends)
		})
	}

	t.Run("a pool whose guests are hidden", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"pool": "test"})
		_, err := s.PVE.Do(http.MethodPut, "/pools", pvesim.Options{"poolid": "shop", "vms": "101"})
		s.Must(err)
		s.WithGrants(pvesim.Grant{Privileges: []string{"Sys.Audit", "VM.Audit", "SDN.Audit", "Datastore.Audit", "Sys.Modify", "Datastore.Allocate", "VM.Backup"}})
		s.list(`{"id": "short", "pool": "shop"}`)
		s.expectHeld()()
		s.expectJob("short", "pool", "shop")
	})
}

func TestAGuestThatMovesUnderAJobOfLowerRetentionWaitsForAcceptance(t *testing.T) {
	t.Run("into its pool", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"pool": "shop"})
		s.moveToPool("db", "shop") // It has no backups to lose.
		s.moveToPool("web", "test")
		s.Sync()
		s.expectPlace(102, "pve1", "shop")
		s.expectPlace(101, "pve1", "test")
		s.moveToPool("web", "shop")
		s.expectHeld()()
		s.expectPlace(101, "pve1", "shop")
	})

	t.Run("onto its node", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"all": "1", "node": "pve2"})
		s.moveToNode("web", "pve2")
		s.expectHeld()()
		s.expectPlace(101, "pve2", "")
	})

	t.Run("into its pool and onto its node", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"pool": "shop", "node": "pve2"})
		s.moveToPool("web", "shop")
		s.moveToNode("web", "pve2")
		s.expectHeld()()
		s.expectPlace(101, "pve2", "shop")
	})

	t.Run("into the pool that the job is given in that pass", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"pool": "test"})
		s.list(`{"id": "short", "pool": "shop"}`)
		s.moveToPool("web", "shop")
		s.expectOnlyWebHeld()
		s.expectJob("short", "pool", "shop")
		s.expectPlace(101, "pve1", "")
	})

	t.Run("into a job that is given its storage in that pass", func(t *testing.T) {
		s := retentionStory(t, pvesim.Options{"vmid": "102", "storage": "pbs"})
		s.list(`{"id": "short", "storage": "local"}`)
		s.name("web", `"short"`)
		s.expectOnlyWebHeld()
		s.expectJob("short", "storage", "local", "vmid", "102")
	})
}

func (s backupStory) expectOnlyWebHeld() {
	s.T.Helper()
	if hold := s.Sync().Guard; hold == nil || len(hold.Changes) != 1 || hold.Changes[0].Key != model.GuestKey(model.KindQEMU, 101) {
		s.T.Errorf("the guards hold %+v, want the one change to web", hold)
	}
}

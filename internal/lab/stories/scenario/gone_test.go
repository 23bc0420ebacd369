package scenario

import (
	"fmt"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestUnreadableIsNotAbsent(t *testing.T) {
	far := reporting(vm(102, "far"), "192.0.2.2/24")
	far.Node, far.Pool = "pve2", "shop"
	s := story(t, "prune_after: 1s", reporting(vm(101, "near"), "192.0.2.1/24"), far)
	s.Sync()

	s.Must(s.PVE.SetNodeOnline("pve2", false))
	s.Must(s.PVE.SetAgent(101, pvesim.Agent{Silent: true}))
	expectText(s, "what is unread", fmt.Sprint(s.Quiet().Unread), "qemu/102", "pve2")
	s.PVE.Advance(10 * time.Minute)
	s.Quiet()
	s.Must(s.PVE.SetNodeOnline("pve2", true))

	// One hidden guest is too few for the mass-change guard, which would hold two in any case.
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Path: "/vms/102", Role: "NoAccess"})
	s.Quiet()
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Path: "/vms/101", Role: "NoAccess"}, pvesim.Grant{Path: "/vms/102", Role: "NoAccess"})
	expectText(s, "what is unread", fmt.Sprint(s.Quiet().Unread), "VM.Audit")
	s.WithGrants(pvesim.Grant{Privileges: []string{"Sys.Audit", "VM.Audit"}})
	s.Quiet()
	s.WithGrants()
	expectText(s, "the error", s.Once(engine.Request{}).Error, "pveum")
	s.ExpectNoWrites(model.NetBox)

	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"})
	s.Must(s.PVE.Destroy(102))
	s.PVE.SetQuorum(false)
	s.Quiet()
	s.VM("far").Expect("status", "active", "tags", "pvebox", "primary_ip4.address", "192.0.2.2/24", "pvebox_pool", "shop")
}

func TestOrphansReturnOrArePruned(t *testing.T) {
	guests := []pvesim.Guest{vm(100, "stays", options{"net0": ""})}
	for i, name := range []string{"pruned", "returns", "served", "commented", "managed"} {
		guests = append(guests, reporting(vm(101+i, name, options{"description": "Proxmox's"}), fmt.Sprintf("192.0.2.%d/24", i+1)))
	}
	s := story(t, "prune_after: 720h", guests...)
	s.Manage("managed")
	theirs := s.Assign(s.Interface("pruned", "net0"), "198.51.100.1/24")
	addService(s, s.VM("served"))
	s.NetBox.Patch(s.VM("commented"), `{"comments": "People's"}`)
	returns := s.VM("returns")
	for _, g := range guests[1:] {
		s.Must(s.PVE.Destroy(g.VMID))
	}
	s.Sync()
	s.VM("pruned").Expect("status", "offline", "tags", "pvebox pvebox-orphan", "primary_ip4.address", "192.0.2.1/24", "memory", "2048")
	s.VM("managed").Expect("status", "active", "tags", "~pvebox-orphan")
	s.Quiet()

	_, err := s.PVE.AddGuest(guests[2])
	s.Must(err)
	s.Advance(721 * time.Hour)
	s.Sync()
	returns.Again().Expect("status", "active", "tags", "pvebox")
	s.NetBox.ExpectCount(scene.VMs, "name=pruned", 0)
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.1", 0)
	theirs.Again().Expect("assigned_object_id", "")
	s.VM("served").Expect("pvebox_message", "~a service")
	s.VM("commented").Expect("pvebox_message", "~comments")
	s.VM("managed")
	expectPushes(s)
}

func TestAMassChangeWaitsForAPerson(t *testing.T) {
	var guests []pvesim.Guest
	for i := range 24 {
		guests = append(guests, stopped(vm(101+i, fmt.Sprintf("g%d", i), options{"net0": "", "scsi0": ""})))
	}
	s := story(t, "", guests...)
	s.Sync()
	tagAll(s, s.NetBox.List(scene.VMs, "")[:11])
	s.Sync()
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"protection": true}}}`)
	held := s.Sync().Guard
	expectPushes(s)
	s.VM("g0").Expect("pvebox_sync", "waiting")

	s.Must(s.PVE.Set(124, options{"memory": "512"}))
	expect(s, "the hash after other churn", s.SyncWith(engine.Request{Accept: []string{"0123456789ab"}, Only: []model.Key{"qemu/101", "qemu/124"}}).Guard.Hash, held.Hash)
	expectPushes(s)
	s.VM("g23").Expect("memory", "512")
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	expect(s, "the pushes", len(s.Wire.Writes(model.Proxmox)), 11)

	for _, g := range guests[12:] {
		s.Must(s.PVE.Destroy(g.VMID))
	}
	held = s.Sync().Guard
	s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagOrphan, 0)
	s.Quiet()
	expect(s, "the held changes", len(held.Changes), 12)
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagOrphan, 12)
}

func TestAnotherClusterOfTheSameNameIsRefused(t *testing.T) {
	s := story(t, "", vm(101, "web"), vm(102, "db"))
	s.Sync()
	s.Must(s.PVE.Destroy(101))
	s.Must(s.PVE.Destroy(102))
	expectText(s, "the guard", fmt.Sprint(s.Sync().Guard.Reasons), "all 2 guests")
	s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagOrphan, 0)

	_, err := s.PVE.AddGuest(vm(101, "web", options{"smbios1": "uuid=22222222-0000-4000-8000-000000000001"}))
	s.Must(err)
	stop := s.Once(engine.Request{}).Error
	expectText(s, "the error", stop, "another cluster of the same name", "--accept")
	s.ExpectNoWrites(model.NetBox)
	// That it is the same cluster lets through nothing that a guard held.
	s.SyncWith(expectHeld(s, s.SyncWith(engine.Request{Accept: []string{stop[len(stop)-12:]}}), model.ActionOrphan, 1))
	s.VM("db").Expect("tags", "~pvebox-orphan")
}

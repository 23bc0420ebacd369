package tenants

import (
	"fmt"
	"testing"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const anyTenant = "tenants: {team-a: {quota: {guests: 3}}}"

// forged is a state that names a guest, as pvebox would have written it on a row.
func forged(row scene.Row, vmid int, more string) string {
	return fmt.Sprintf(`{"v": 1, "row": %s, "cluster": "lab", "key": "qemu/%d", "managed": true, "birthmark": ["00000000-0000-4000-8000-%012d"],
		"base": {"memory": ["2048", "2048"]} %s}`, row, vmid, vmid, more)
}

// plant adds a managed row that asks for other sizes than any guest has.
func (s *team) plant(name, custom string) scene.Row {
	s.T.Helper()
	s.add(scene.VMs, `{"name": %q, "cluster": %s, "tenant": %s, "status": "offline", "memory": 512, "tags": [%s], "custom_fields": {%s}}`,
		name, s.cluster, s.a, s.managed, custom)
	return s.NetBox.One(scene.VMs, fmt.Sprintf("name=%s&tenant_id=%s", name, s.a))
}

func (s *team) expectOwnRow(vmid int, tenant string) {
	s.T.Helper()
	s.NetBox.One(scene.VMs, fmt.Sprintf("cf_pvebox_vmid=%d&memory=2048", vmid)).Expect("tenant.name", tenant, "pvebox_state.key", fmt.Sprint("qemu/", vmid), "status", "active")
}

func TestAForgedStateGainsNoGuest(t *testing.T) {
	// The tenant's row is the older, which decides between two states that look alike.
	s := start(t, hosting(anyTenant, vm(100, "a-web"), vm(101, "a-old"), vm(102, "b-db"), vm(103, "ops")))
	forge := func(row scene.Row, vmid int, more string) {
		s.edit(row, `{"memory": 512, "custom_fields": {"pvebox_vmid": %d, "pvebox_state": %s}}`, vmid, forged(row, vmid, more))
	}
	forge(s.VM("a-web"), 102, "")
	forge(s.VM("a-old"), 103, `, "build": {"nonce": "", "proven": true, "node": "pve2"}`)
	// This guest is yet to be made, so has no row to defend it.
	forge(s.plant("early", ""), 104, "")
	s.Sync()
	_, err := s.PVE.AddGuest(vm(104, "later"))
	s.Must(err)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectOwnRow(102, "Team B")
	s.expectOwnRow(103, "")
	s.expectOwnRow(104, "")
	s.NetBox.One(scene.VMs, "name=a-web&memory=512").Expect("pvebox_sync", "blocked", "pvebox_message", "~VMID 102, which is no guest of the tenant Team A")

	// The guests whose rows went astray are still the tenant's, and still count.
	s.expectOwnRow(100, "Team A")
	s.expectUse(model.Use{Guests: 2, VCPUs: 4, Memory: 4096, Disk: 64 << 10})
}

func TestAVMIDANameOrAMACGainsNoGuestByAPI(t *testing.T) { claimByFields(t, func(*user) {}) }

func TestAVMIDANameOrAMACGainsNoGuestByForm(t *testing.T) {
	if !scene.IsReal() {
		t.Skip("the stand-in has no pages")
	}
	claimByFields(t, (*user).logIn)
}

func claimByFields(t *testing.T, prepare func(*user)) {
	s := start(t, hosting(anyTenant, vm(100, "a-web"), vm(101, "b-db")))
	prepare(s.user)
	s.edit(s.VM("a-web"), `{"custom_fields": {"pvebox_vmid": 101}}`)
	s.plant("taken", `"pvebox_vmid": 101`)
	s.plant("by-vmid", `"pvebox_vmid": 102`)
	s.plant("by-name", "")
	byMAC := s.plant("by-mac", "")
	port := s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": "eth0"}`, byMAC)
	s.NetBox.Post(scene.MACs, `{"mac_address": "BC:24:11:00:00:68", "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`, port)
	for vmid, name := range map[int]string{102: "one", 103: "by-name", 104: "three"} {
		_, err := s.PVE.AddGuest(vm(vmid, name))
		s.Must(err)
	}
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	for vmid := 102; vmid <= 104; vmid++ {
		s.expectOwnRow(vmid, "")
	}
	s.VM("b-db").Expect("pvebox_sync", "synced", "pvebox_state.key", "qemu/101")
	s.expectBlocked("a-web", "another VMID is another guest")
	s.expectBlocked("by-vmid", "no guest in Proxmox is this row's")
}

func TestAnAddressHungOnAnothersInterfaceIsNotPushed(t *testing.T) {
	s := start(t, hosting(anyTenant, vm(100, "b-db")))
	s.add(scene.Addresses, `{"address": "10.9.0.9/24", "tenant": %s, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`,
		s.a, s.Interface("b-db", "net0"))
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectBlocked("b-db", "the address 10.9.0.9 is another tenant's")
}

func TestARowMovedToAnotherClusterGainsAndFreesNothing(t *testing.T) {
	o := twoClusters(anyTenant)
	o.Others[0].Guests = append(o.Others[0].Guests, vm(100, "west-ops"))
	o.Others[0].Guests[1].Config["smbios1"] = "uuid=00000000-0000-4000-8000-000000000777"
	s := start(t, o)
	row := s.VM("a-web")
	s.edit(row, `{"cluster": %s, "device": null, "site": null, "memory": 512, "custom_fields": {"pvebox_state": {"v": 1, "row": %s, "cluster": "west", "key": "qemu/100"}}}`,
		s.NetBox.One(scene.Clusters, "name=west"), row)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	row.Again().Expect("pvebox_sync", "blocked")
	s.VM("west-ops").Expect("tenant", "", "pvebox_sync", "mirrored")
	s.expectUse(model.Use{Guests: 1, VCPUs: 2, Memory: 2048, Disk: 32 << 10})
}

func TestAnOldStateGainsNoLaterGuestOnItsVMID(t *testing.T) {
	s := start(t, hosting(anyTenant, vm(100, "a-web"), vm(101, "ops")))
	row := s.VM("a-web")
	s.Must(s.PVE.Power(100, "stop"))
	s.Must(s.PVE.Destroy(100))
	s.expectUse(model.Use{})

	later := vm(100, "a-web")
	later.Config["smbios1"] = "uuid=00000000-0000-4000-8000-000000000777"
	_, err := s.PVE.AddGuest(later)
	s.Must(err)
	s.edit(row, `{"memory": 512, "custom_fields": {"pvebox_state": {"v": 1, "row": %s, "cluster": "lab", "key": "qemu/100", "managed": true}}}`, row)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectOwnRow(100, "")
}

func TestAForgedBuildGainsNoWord(t *testing.T) {
	s := start(t, hosting("tenants: {team-a: {allow: [create]}}", vm(100, "a-web")))
	row := s.VM("a-web")
	s.edit(row, `{"memory": 512, "custom_fields": {"pvebox_state": %s}}`, forged(row, 100, `, "build": {"nonce": "1", "proven": true, "node": "pve2"}`))
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectBlocked("a-web", `takes the word "configure"`)
}

func TestADeletedRowGainsAndFreesNothing(t *testing.T) {
	s := start(t, hosting(anyTenant, vm(100, "a-web")))
	row := s.plant("early", "")
	s.edit(row, `{"custom_fields": {"pvebox_state": %s}}`, forged(row, 101, ""))
	s.api.Delete(row)
	s.api.Delete(s.VM("a-web"))
	_, err := s.PVE.AddGuest(vm(101, "later"))
	s.Must(err)
	s.expectUse(model.Use{Guests: 1, VCPUs: 2, Memory: 2048, Disk: 32 << 10})
	s.expectOwnRow(100, "Team A")
	s.expectOwnRow(101, "")
}

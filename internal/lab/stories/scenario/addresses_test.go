package scenario

import (
	"fmt"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestGuestsAreReadInEveryFormThatProxmoxGives(t *testing.T) {
	const zero = "00:00:00:00:00:00"
	var guests []pvesim.Guest
	for i, form := range []string{"1", "1,fstrim_cloned_disks=1", "enabled=1,type=virtio", "0,fstrim_cloned_disks=1"} {
		guests = append(guests, reporting(vm(111+i, fmt.Sprint("form", i), options{"agent": form}), fmt.Sprintf("192.0.2.%d/24", 11+i)))
	}
	kube := []pvesim.GuestInterface{link("lo", zero, "127.0.0.1/8", "::1/128"), link("tunl0", zero, "203.0.113.1/32"), link("docker0", "02:42:00:00:00:01", "203.0.113.129/25")}
	for i := range 7 {
		kube = append(kube, link(fmt.Sprint("cali", i), "ee:ee:ee:ee:ee:ee", "fe80::ecee:eeff:feee:eeee/64"))
	}
	numeric := vm(104, "numeric", options{"memory": "65536", "scsi0": "local-lvm:vm-104-disk-0,size=2252M", "scsi1": "local-lvm:vm-104-disk-1,size=2T"})
	numeric.Numbers = []string{"memory"}
	s := fieldStory(t, hosting(append(guests, numeric,
		seeing(vm(101, "sparse", options{"net1": "virtio=" + mac(2) + ",bridge=vmbr0"}), link("ens19", mac(2)), link("ens18", mac(1), "192.0.2.20/24")),
		seeing(vm(103, "kube"), append(kube, link("eth0", mac(3), "192.0.2.30/24"))...),
		vm(105, "textual", options{"memory": "4096", "cicustom": " ", "scsi1": "local-lvm:vm-105-disk-1,size=-1G"}), vm(106, "unreadable"))...))
	cancel := s.PVE.Inject(pvesim.Fault{Path: "/qemu/106/config", Status: 500, Message: "unable to parse config", Times: -1})
	report := s.Sync()
	expectText(s, "what is unread", fmt.Sprint(report.Unread), "qemu/106 unreadable")
	for _, hold := range report.Holds {
		expect(s, "the guest with a remark", hold.Name, "textual")
	}
	cancel()
	s.Sync()

	for i, want := range []string{"192.0.2.11/24", "192.0.2.12/24", "192.0.2.13/24", ""} {
		s.VM(fmt.Sprint("form", i)).Expect("primary_ip4.address", want)
	}
	for _, r := range s.Wire.Requests() {
		if r.Path == "/api2/json/nodes/pve1/qemu/114/agent/network-get-interfaces" {
			t.Error("an agent that is turned off was asked")
		}
	}
	expect(s, "the first NIC's", addressesOn(s, s.Interface("sparse", "net0")), "192.0.2.20/24")
	expect(s, "the second NIC's", addressesOn(s, s.Interface("sparse", "net1")), "")
	node := s.VM("kube").Expect("pvebox_message", "").String()
	for _, list := range []string{scene.Interfaces, scene.MACs, scene.Addresses} {
		s.NetBox.ExpectCount(list, "virtual_machine_id="+node, 1)
	}
	s.VM("numeric").Expect("memory", "65536")
	s.Disk("numeric", "scsi0").Expect("size", "2252")
	s.Disk("numeric", "scsi1").Expect("size", "2097152")
	s.VM("textual").Expect("memory", "4096", "disk", "32768", "pvebox_message", "~scsi1")
}

func TestOnlyProofTakesAnAddressAway(t *testing.T) {
	o := hosting(reporting(vm(101, "quiet"), "192.0.2.40/24"), reporting(vm(102, "asleep"), "192.0.2.41/24"))
	o.Config = "prune_after: 1h"
	s := fieldStory(t, o)
	s.Sync()
	for _, mute := range []pvesim.Agent{{Raw: "[]"}, {Silent: true}, {Refused: true}} {
		s.Must(s.PVE.SetAgent(101, mute))
		s.Quiet()
	}
	s.Must(s.PVE.SetAgent(101, agent(101)))
	s.Must(s.PVE.Power(102, pvesim.Shutdown))
	s.Sync()
	s.VM("quiet").Expect("primary_ip4", "")
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.40", 0)
	s.Advance(2 * time.Hour)
	s.Sync()
	s.VM("asleep").Expect("status", "offline", "tags", "pvebox", "primary_ip4.address", "192.0.2.41/24")
	s.Address("192.0.2.41").Expect("status", "active", "assigned_object.name", "net0")
}

func TestAddressesThatNetBoxHasAlready(t *testing.T) {
	s := fieldStory(t, hosting(
		reporting(vm(101, "clash"), "192.0.2.70/24", "192.0.2.71/24"),
		reporting(vm(102, "heir"), "fe80::be24:11ff:fe00:2/64", "169.254.1.1/16", "192.0.2.75/24"),
		reporting(vm(103, "masked"), "192.0.2.76/24"),
		reporting(vm(104, "dns1"), "192.0.2.53/32", "192.0.2.81/24"), reporting(vm(105, "dns2"), "192.0.2.53/32", "192.0.2.82/24"),
	))
	c := curator{Scene: s}
	nas := s.Assign(c.devicePort(c.device("nas1", "fra1", ""), "eno1"), "192.0.2.70/24")
	free := s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.75/24", "description": "Kept for the heir"}`)
	host := s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.76/32"}`)
	anycast := s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.53/32", "role": "anycast"}`)
	expectHealthy(s, s.Sync())

	s.Address("192.0.2.70").Expect("last_updated", nas.Get("last_updated"))
	s.VM("clash").Expect("primary_ip4.address", "192.0.2.71/24", "pvebox_message", "~192.0.2.70 is also used here, but stays on nas1 (eno1)")
	s.VM("heir").Expect("primary_ip4.id", free.String(), "primary_ip6", "")
	expect(s, "the addresses", addressesOn(s, s.Interface("heir", "net0")), "192.0.2.75/24")
	s.Address("192.0.2.75").Expect("description", "Kept for the heir")
	s.VM("masked").Expect("primary_ip4.id", host.String(), "primary_ip4.address", "192.0.2.76/32")
	s.Address("192.0.2.53").Expect("last_updated", anycast.Get("last_updated"))
	s.VM("dns2").Expect("primary_ip4.address", "192.0.2.82/24", "pvebox_message", "")

	// An adopted row is given back, never deleted.
	s.Must(s.PVE.SetAgent(102, agent(102)))
	s.Sync()
	free.Again().Expect("assigned_object_id", "", "description", "Kept for the heir")
}

func TestThePrimaryAddressFollowsOneRuleAndThenStays(t *testing.T) {
	second := func(n int) options { return options{"net1": "virtio=" + mac(n) + ",bridge=vmbr0"} }
	s := fieldStory(t, hosting(
		seeing(vm(101, "two", second(51)), link("ens19", mac(51), "198.51.100.5/24"), link("ens18", mac(1), "192.0.2.5/24")),
		reporting(vm(102, "alias"), "192.0.2.12/24", "192.0.2.2/24"),
		reporting(vm(103, "floating"), "192.0.2.3/32", "192.0.2.13/24"),
		reporting(vm(104, "private"), "2001:db8::8c1f:33a2:9d4e:71b0/64", "2001:db8::be24:11ff:fe00:4/64"),
		seeing(vm(105, "bonded", second(55)), link("ens18", mac(5)), link("ens19", mac(5)), link("bond0", mac(5), "192.0.2.15/24"), link("bond0.40", mac(5), "10.0.40.15/24")),
		seeing(vm(106, "bridged"), link("ens18", mac(6)), link("br0", "5a:00:00:00:00:06", "192.0.2.16/24"),
			link("br-3fa2c1d09e77", "02:42:00:00:00:06", "172.18.0.1/16"), link("virbr0", "52:54:00:00:00:06", "192.168.122.1/24")),
	))
	expectHealthy(s, s.Sync())
	for name, want := range map[string]string{"two": "192.0.2.5/24", "alias": "192.0.2.12/24", "floating": "192.0.2.13/24", "bonded": "192.0.2.15/24"} {
		s.VM(name).Expect("primary_ip4.address", want)
	}
	expect(s, "the lasting ones", addressesOn(s, s.Interface("private", "net0")), "2001:db8::be24:11ff:fe00:4/64")
	expect(s, "the bridge's", addressesOn(s, s.Interface("bridged", "net0")), "192.0.2.16/24")
	s.Address("10.0.40.15").Expect("assigned_object.virtual_machine.name", "bonded")

	s.NetBox.Patch(s.VM("two"), `{"primary_ip4": %s}`, s.Address("198.51.100.5"))
	s.Must(s.PVE.SetAgent(102, agent(102, "192.0.2.2/24", "192.0.2.12/24")))
	s.Must(s.PVE.SetAgent(104, agent(104, "2001:db8::51c7:e0a9:1b3d:c2f4/64", "2001:db8::be24:11ff:fe00:4/64")))
	s.Quiet()
}

func TestAddressesThatMoveBetweenGuests(t *testing.T) {
	s := fieldStory(t, hosting(reporting(vm(101, "left"), "192.0.2.11/24", "192.0.2.1/24"), reporting(vm(102, "right"), "192.0.2.12/24")))
	s.Sync()
	lease := s.NetBox.Patch(s.Address("192.0.2.11"), `{"description": "Seen in the firewall"}`)
	floating := s.NetBox.Patch(s.Address("192.0.2.1"), `{"role": "vrrp"}`)

	// They swap leases, and the shared address fails over.
	s.Must(s.PVE.SetAgent(101, agent(101, "192.0.2.12/24")))
	s.Must(s.PVE.SetAgent(102, agent(102, "192.0.2.11/24", "192.0.2.1/24")))
	expectHealthy(s, s.Sync())
	s.VM("right").Expect("primary_ip4.id", lease.String(), "primary_ip4.description", "Seen in the firewall", "pvebox_message", "")
	s.VM("left").Expect("primary_ip4.address", "192.0.2.12/24")
	s.Address("192.0.2.1").Expect("last_updated", floating.Get("last_updated"), "assigned_object.virtual_machine.name", "left")

	// While both use one, its holder keeps it.
	s.Must(s.PVE.SetAgent(101, agent(101, "192.0.2.12/24", "192.0.2.11/24")))
	s.Sync()
	s.VM("left").Expect("pvebox_message", "~stays on right")
	lease.Again().Expect("assigned_object.virtual_machine.name", "right")
}

func TestAVRFSetLaterTakesPveboxsOwnAddresses(t *testing.T) {
	s := fieldStory(t, hosting(reporting(vm(101, "web"), "192.0.2.11/24", "192.0.2.12/24", "192.0.2.13/24")))
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.12/24"}`)
	s.Sync()
	own, red := s.Address("192.0.2.11"), s.NetBox.Post("ipam/vrfs", `{"name": "red"}`)
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.13/24", "vrf": %s}`, red)
	s.Configure("vrf: red")
	expectHealthy(s, s.Sync())
	s.Address("192.0.2.11").Expect("id", own.String(), "vrf.name", "red")
	s.Address("192.0.2.12").Expect("vrf", "")
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.13&vrf_id="+red.String(), 1)
	s.VM("web").Expect("primary_ip4.id", own.String())
	s.ExpectNoWrites(model.Proxmox)
}

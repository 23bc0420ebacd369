package services

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

// firewallStory has the running VM "web" and the container "cache", in a cluster whose firewall is on.
type firewallStory struct{ *scene.Scene }

const firewallAllowed = "push: {allow: [configure, power, create, firewall]}"

func startFirewallStory(t testing.TB, o scene.Options) firewallStory {
	t.Helper()
	o.Proxmox.Guests = append(o.Proxmox.Guests, pvesim.Guest{VMID: 101, Running: true, Config: pvesim.Options{
		"name": "web", "memory": "1024", "smbios1": "uuid=00000000-0000-4000-8000-000000000101", "ide2": "local-lvm:vm-101-cloudinit,media=cdrom",
		"net0": "virtio=BC:24:11:00:01:01,bridge=vmbr0,firewall=1", "ipconfig0": "ip=192.0.2.5/24",
	}}, pvesim.Guest{VMID: 102, Kind: pvesim.LXC, Node: "pve2", Config: pvesim.Options{
		"hostname": "cache", "ostype": "debian", "rootfs": "local-lvm:vm-102-disk-0,size=8G",
		"net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:01:02,type=veth,firewall=1,ip=dhcp",
	}})
	s := firewallStory{scene.Start(t, o)}
	s.byHand("PUT /cluster/firewall/options enable=1")
	return s
}

// managedFirewallStory begins with both rows tagged, and the word allowed.
func managedFirewallStory(t *testing.T, o scene.Options) firewallStory {
	t.Helper()
	t.Parallel()
	if o.Config == "" {
		o.Config = firewallAllowed
	}
	s := startFirewallStory(t, o)
	s.Manage("web", "cache")
	return s
}

// byHand makes calls as a person in Proxmox does, each as words: "POST ~/rules type=in", with ~ for web's firewall.
func (s firewallStory) byHand(calls ...string) {
	s.T.Helper()
	for _, call := range calls {
		words, params := strings.Fields(strings.Replace(call, "~", "/nodes/pve1/qemu/101/firewall", 1)), pvesim.Options{}
		for _, word := range words[2:] {
			key, value, _ := strings.Cut(word, "=")
			params[key] = value
		}
		_, err := s.PVE.Do(words[0], words[1], params)
		s.Must(err)
	}
}

func (s firewallStory) ask(vm, firewall string) {
	s.T.Helper()
	s.Intend(s.VM(vm), `{"firewall": `+firewall+`}`)
}

func (s firewallStory) cluster() scene.Row { return s.NetBox.One(scene.Clusters, "") }

func (s firewallStory) listGroups(groups string) {
	s.T.Helper()
	s.NetBox.Patch(s.NetBox.Tag(s.cluster(), "pvebox-managed"), `{"custom_fields": {"pvebox_resources": {"security_groups": %s}}}`, groups)
}

// addService names its machine both as NetBox 4.2 wants it and as later releases do.
func (s firewallStory) addService(vm, name, protocol, ports string) scene.Row {
	s.T.Helper()
	return s.NetBox.Post("ipam/services", `{"name": %q, "protocol": %q, "ports": %s, "virtual_machine": %s,
		"parent_object_type": "virtualization.virtualmachine", "parent_object_id": %[4]s}`, name, protocol, ports, s.VM(vm))
}

func (s firewallStory) expectLines(what string, got []string, want ...string) {
	s.T.Helper()
	if !slices.Equal(got, want) {
		s.T.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func (s firewallStory) expectRules(vmid int, want ...string) {
	s.T.Helper()
	s.expectLines(fmt.Sprint("the rules of ", vmid), s.PVE.Firewall(vmid).Rules, want...)
}

func (s firewallStory) expectFilter(want ...string) {
	s.T.Helper()
	s.expectLines("web's filter", s.PVE.Firewall(101).Sets["ipfilter-net0"], want...)
}

func (s firewallStory) expectSynced(vm string) {
	s.T.Helper()
	s.VM(vm).Expect("pvebox_sync", "synced", "pvebox_message", "")
}

// firewallProbes are TCP packets to web, and from it.
var firewallProbes = func() (all []pvesim.Packet) {
	for _, own := range []string{"192.0.2.5", "192.0.2.6", "192.0.2.7"} {
		for _, peer := range []string{"10.0.0.1", "10.9.0.1", "198.51.100.1"} {
			for _, port := range []int{22, 80, 443} {
				a, b := netip.MustParseAddr(own), netip.MustParseAddr(peer)
				all = append(all, pvesim.Packet{Proto: "tcp", From: b, To: a, ToPort: port}, pvesim.Packet{Out: true, Proto: "tcp", From: a, To: b, ToPort: port})
			}
		}
	}
	return all
}()

// openPorts lists those of the probes' ports on which a peer reaches a guest.
func (s firewallStory) openPorts(vmid int, peer string) string {
	var open []int
	for i, admitted := range s.PVE.Admits(vmid, firewallProbes...) {
		if p := firewallProbes[i]; admitted && p.From.String() == peer && !slices.Contains(open, p.ToPort) {
			open = append(open, p.ToPort)
		}
	}
	return fmt.Sprint(open)
}

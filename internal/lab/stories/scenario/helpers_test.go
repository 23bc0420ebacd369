package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// options are a guest's. An empty value takes one of the usual ones away.
type options = pvesim.Options

func mac(n int) string { return fmt.Sprintf("BC:24:11:00:%02X:%02X", n/256, n%256) }

func withOptions(usual options, more []options) options {
	for _, o := range more {
		maps.Copy(usual, o)
	}
	maps.DeleteFunc(usual, func(_, value string) bool { return value == "" })
	return usual
}

// vm is a running VM on pve1 with an agent, one NIC whose MAC ends in its VMID less 100, and one disk.
func vm(vmid int, name string, more ...options) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Running: true, Config: withOptions(options{
		"name": name, "memory": "2048", "cores": "2", "agent": "1", "ostype": "l26",
		"smbios1": fmt.Sprintf("uuid=00000000-0000-4000-8000-%012d", vmid),
		"net0":    "virtio=" + mac(vmid-100) + ",bridge=vmbr0",
		"scsi0":   fmt.Sprintf("local-lvm:vm-%d-disk-0,size=32G", vmid),
	}, more)}
}

// container is like vm.
func container(vmid int, name string, more ...options) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Kind: pvesim.LXC, Running: true, Config: withOptions(options{
		"hostname": name, "memory": "1024", "cores": "1", "ostype": "debian", "arch": "amd64", "unprivileged": "1",
		"net0":   "name=eth0,bridge=vmbr0,hwaddr=" + mac(vmid-100) + ",type=veth",
		"rootfs": fmt.Sprintf("local-lvm:vm-%d-disk-0,size=8G", vmid),
	}, more)}
}

func stopped(g pvesim.Guest) pvesim.Guest {
	g.Running = false
	return g
}

// template is the VM template debian-12, with a cloud-init drive.
func template(storage string) pvesim.Guest {
	return stopped(vm(900, "debian-12", options{
		"template": "1", "tags": "golden", "scsi0": storage + ":base-900-disk-0,size=4G", "ide2": storage + ":vm-900-cloudinit,media=cdrom", "boot": "order=scsi0",
	}))
}

// reporting gives a guest an agent that lists one interface, on its first NIC.
func reporting(g pvesim.Guest, addresses ...string) pvesim.Guest {
	g.Agent = agent(g.VMID, addresses...)
	return g
}

func agent(vmid int, addresses ...string) pvesim.Agent {
	return pvesim.Agent{Interfaces: []pvesim.GuestInterface{{Name: "ens18", MAC: strings.ToLower(mac(vmid - 100)), Addresses: addresses}}}
}

// story starts a scene with some guests, beside other stories.
func story(t *testing.T, config string, guests ...pvesim.Guest) *scene.Scene {
	t.Helper()
	return fieldStory(t, scene.Options{Config: config, Proxmox: pvesim.Spec{Guests: guests}})
}

func allow(words ...string) string { return "push: {allow: [" + strings.Join(words, ", ") + "]}" }

const allowAll = "push: {allow: [configure, power, create, reboot, migrate, destroy]}"

// expectOptions checks pairs of an option and its value in Proxmox. A value that starts with "~" must only be contained.
func expectOptions(s *scene.Scene, vmid int, pairs ...string) {
	s.T.Helper()
	config := s.PVE.Guest(vmid).Config
	for pair := range slices.Chunk(pairs, 2) {
		got := config[pair[0]]
		if part, loose := strings.CutPrefix(pair[1], "~"); got != pair[1] && (!loose || !strings.Contains(got, part)) {
			s.T.Errorf("guest %d: %s is %q, want %q", vmid, pair[0], got, pair[1])
		}
	}
}

// expectPushes checks the last part of the path of each write to Proxmox in the latest sync.
func expectPushes(s *scene.Scene, want ...string) {
	s.T.Helper()
	var got []string
	writes := s.Wire.Writes(model.Proxmox)
	for _, w := range writes {
		path, _, _ := strings.Cut(w.Path, "?")
		got = append(got, path[strings.LastIndexByte(path, '/')+1:])
	}
	if !slices.Equal(got, want) {
		s.T.Errorf("wrote %v to Proxmox, want %v: %v", got, want, writes)
	}
}

func expect[T comparable](s *scene.Scene, what string, got, want T) {
	s.T.Helper()
	if got != want {
		s.T.Errorf("%s is %v, want %v", what, got, want)
	}
}

func expectText(s *scene.Scene, what, got string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.T.Errorf("%s lacks %q: %s", what, part, got)
		}
	}
}

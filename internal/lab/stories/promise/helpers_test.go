package promise

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

type options = pvesim.Options

const allowAll = "push: {allow: [configure, power, create, reboot, migrate, destroy, node-network, sdn, access, clone-guest, move-disk, pause, user-data, ha, replication, backup], destroy_after: 0s}"

func needLong(t *testing.T) {
	t.Helper()
	if !scene.IsLong() {
		t.Skip("a long run; set PVEBOX_TEST_LONG=1")
	}
}

func mac(n int) string { return fmt.Sprintf("BC:24:11:00:%02X:%02X", n/256, n%256) }

func merged(usual options, more []options) options {
	for _, o := range more {
		maps.Copy(usual, o)
	}
	return usual
}

// vm is a running VM with an agent, one NIC whose MAC ends in its VMID, and one disk.
func vm(vmid int, name string, more ...options) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Running: true, Config: merged(options{
		"name": name, "memory": "2048", "cores": "2", "agent": "1", "ostype": "l26",
		"smbios1": fmt.Sprintf("uuid=00000000-0000-4000-8000-%012d", vmid),
		"net0":    "virtio=" + mac(vmid) + ",bridge=vmbr0",
		"scsi0":   fmt.Sprintf("local-lvm:vm-%d-disk-0,size=32G", vmid),
	}, more)}
}

// container is like vm.
func container(vmid int, name string, more ...options) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Kind: pvesim.LXC, Running: true, Config: merged(options{
		"hostname": name, "memory": "1024", "cores": "1", "ostype": "debian", "arch": "amd64", "unprivileged": "1",
		"net0":   "name=eth0,bridge=vmbr0,hwaddr=" + mac(vmid) + ",type=veth",
		"rootfs": fmt.Sprintf("local-lvm:vm-%d-disk-0,size=8G", vmid),
	}, more)}
}

func template() pvesim.Guest {
	g := vm(900, "debian-12", options{
		"template": "1", "scsi0": "local-lvm:base-900-disk-0,size=4G", "ide2": "local-lvm:vm-900-cloudinit,media=cdrom", "boot": "order=scsi0",
	})
	g.Running = false
	return g
}

// oneNode is the smallest cluster, which keeps the number of requests down.
func oneNode(guests ...pvesim.Guest) pvesim.Spec {
	return pvesim.Spec{Nodes: []pvesim.Node{{Name: "pve1"}}, Guests: guests}
}

// onStandIn starts a story that a real NetBox has nothing to add to.
func onStandIn(t *testing.T, config string, guests ...pvesim.Guest) *scene.Scene {
	t.Helper()
	t.Parallel()
	return scene.Start(t, scene.Options{StandIn: true, Config: config, Proxmox: pvesim.Spec{Guests: guests}})
}

// attempt runs passes as "sync --once" does, whatever comes of them.
func attempt(s *scene.Scene) []*model.Report {
	var all []*model.Report
	for range 10 {
		reports := s.Pass(context.Background(), engine.Request{})
		if all = append(all, reports...); !slices.ContainsFunc(reports, func(r *model.Report) bool { return r.Unsettled }) {
			break
		}
	}
	return all
}

// each runs a subtest for each case. Many run at once, as most of their time
// goes into the pauses before retries.
func each[T fmt.Stringer](t *testing.T, cases []T, run func(*testing.T, T)) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(6)
	for _, c := range cases {
		group.Go(func() error {
			t.Run(c.String(), func(t *testing.T) { run(t, c) })
			return nil
		})
	}
	_ = group.Wait() // Each subtest reports for itself.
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
			s.T.Errorf("%s lacks %q: %s", what, part, model.Line(got, 2000))
		}
	}
}

// expectLines compares two texts as bags of lines, and shows only what differs.
func expectLines(s *scene.Scene, what, got, want string) {
	s.T.Helper()
	counts := map[string]int{}
	for line := range strings.SplitSeq(got, "\n") {
		counts[line]++
	}
	for line := range strings.SplitSeq(want, "\n") {
		counts[line]--
	}
	var diff []string
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		if counts[line] != 0 {
			diff = append(diff, fmt.Sprintf("%+d %s", counts[line], line))
		}
	}
	if diff != nil {
		s.T.Errorf("%s differs:\n%s", what, strings.Join(diff, "\n"))
	}
}

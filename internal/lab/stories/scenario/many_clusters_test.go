package scenario

import (
	"fmt"
	"testing"

	"pvebox/internal/lab/bench"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// clustersInOneDaemon starts some clusters, each with one node and the VM "vmN".
func clustersInOneDaemon(t *testing.T, n int) *scene.Scene {
	t.Helper()
	t.Parallel()
	var specs []pvesim.Spec
	for i := 1; i <= n; i++ {
		node := pvesim.Node{Name: fmt.Sprint("node", i), Address: fmt.Sprintf("198.51.100.%d/24", i)}
		specs = append(specs, pvesim.Spec{Cluster: fmt.Sprint("site", i), NoSchema: true, Nodes: []pvesim.Node{node}, Guests: []pvesim.Guest{vm(100+i, fmt.Sprint("vm", i))}})
	}
	s := scene.Start(t, scene.Options{Proxmox: specs[0], Others: specs[1:], StandIn: n > 3, Resident: true})
	s.Manage("vm1", "vm2")
	s.Quiet()
	s.Quiet()
	return s
}

func TestUnchangedClustersShareTheirLookAtNetBox(t *testing.T) {
	// Each cluster costs one request of its own.
	fewer := 26
	if scene.IsLong() {
		fewer = 0
	}
	s := clustersInOneDaemon(t, bench.ManyClusters-fewer)
	s.Quiet()
	expectAtMost(s, "NetBox requests of an unchanged round", countRequests(s.Wire.Requests(), model.NetBox), bench.MaxRoundRequests-fewer)
}

func TestEitherWitnessAloneShowsAnEditToClustersThatShareTheirLook(t *testing.T) {
	for name, silent := range map[string]func(string) bool{"no record": asksLog, "no new stamp": asksStamps} {
		t.Run(name, func(t *testing.T) {
			s := clustersInOneDaemon(t, 3)
			freeze(s, silent)
			s.NetBox.Patch(s.Disk("vm1", "scsi0"), `{"size": 40960}`)
			s.Sync()
			expectOptions(s, 101, "scsi0", "~size=40G")
			expect(s, "a full read", readEverything(s), false)
		})
	}
}

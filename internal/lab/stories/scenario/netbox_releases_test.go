package scenario

import (
	"cmp"
	"fmt"
	"testing"

	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/scene"
)

// onEachRelease plays a story on the oldest and the latest stand-ins, or on whichever real NetBox there is.
func onEachRelease(t *testing.T, o scene.Options, play func(*scene.Scene)) {
	t.Helper()
	t.Parallel()
	for _, version := range append(nbsim.OldestVersions(), "") {
		t.Run(cmp.Or(version, "latest or real"), func(t *testing.T) {
			o := o
			o.NetBox.Version = version
			play(fieldStory(t, o))
		})
	}
}

// Addresses are asked for in one way if the cluster is most of NetBox, in another
// if it is not, and in a third for a few machines.
func TestAddressesAreReadBackOnEachRelease(t *testing.T) {
	scene.Core(t)
	o := hosting(reporting(vm(101, "web"), "192.0.2.5/24"))
	o.Resident = true
	onEachRelease(t, o, func(s *scene.Scene) {
		follow := func(address string) {
			s.T.Helper()
			s.Must(s.PVE.SetAgent(101, agent(101, address)))
			s.Configure("")
			s.Sync()
			s.Quiet()
			expect(s, "the guest's addresses", addressesOn(s, s.Interface("web", "net0")), address)
		}
		s.Sync()
		follow("192.0.2.6/24")

		other := curate(s, "esx", "VMware")
		for i := range 3 {
			other.vm(fmt.Sprint("foreign", i), "")
		}
		follow("192.0.2.7/24")

		s.NetBox.Patch(s.VM("web"), `{"memory": 1}`)
		s.Sync()
		s.VM("web").Expect("memory", "2048", "primary_ip4.address", "192.0.2.7/24")
	})
}

// Before 4.2.7, NetBox clears the sites of a cluster's machines whenever a cluster without one is saved.
func TestAWriteToTheClusterCostsNoMachineItsSite(t *testing.T) {
	scene.Core(t)
	onEachRelease(t, hosting(vm(101, "web")), func(s *scene.Scene) {
		c := curate(s, "lab", "Proxmox")
		c.device("pve1", "ams1", `, "cluster": %s`, c.cluster)
		c.vm("web", "")
		planned := c.vm("planned", `, "status": "planned", "site": %s`, ensured(s, "dcim/sites", "fra1"))
		s.Sync()
		c.cluster.Again().Expect("pvebox_sync", "mirrored")
		s.VM("web").Expect("site.name", "ams1")
		planned.Again().Expect("site.name", "fra1")
	})
}

package scenario

import (
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// expectSameRows checks that nothing was made again, and that a managed row still reaches its guest.
func expectSameRows(s *scene.Scene, web scene.Row, cluster string, devices int) {
	s.T.Helper()
	s.NetBox.One(scene.Clusters, "").Expect("name", cluster, "id", web.Get("cluster.id"))
	s.NetBox.ExpectCount(scene.Devices, "", devices)
	s.NetBox.ExpectCount(scene.VMs, "", 2)
	s.NetBox.Patch(web, `{"comments": %q}`, "In "+cluster)
	s.Sync()
	expectOptions(s, 101, "description", "In "+cluster)
	web.Again().Expect("pvebox_sync", "synced")
}

func standalone(t *testing.T) *scene.Scene {
	t.Helper()
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{Standalone: true, Guests: []pvesim.Guest{vm(101, "web"), container(102, "cache")}}})
	s.Manage("web")
	return s
}

func TestAClusterKeepsItsRowsUnderEveryNewName(t *testing.T) {
	scene.Core(t)
	s := standalone(t)
	web := s.VM("web")
	s.PVE.NameCluster("founded")
	s.Sync()
	expectSameRows(s, web, "founded", 1)

	for _, name := range []string{"production", "pve1"} {
		s.Configure("", "name: "+name)
		s.Sync()
		expectSameRows(s, web, name, 1)
	}

	s.NetBox.Patch(s.NetBox.One(scene.Clusters, ""), `{"name": "People's"}`)
	s.Configure("", "name: another")
	s.Sync()
	expectSameRows(s, web, "People's", 1)
}

func TestARenamedNodeKeepsItsDevice(t *testing.T) {
	s := standalone(t)
	web := s.VM("web")
	s.Intend(web, `{"on_drift": {"device": "revert"}}`)
	s.Must(s.PVE.RenameNode("pve1", "rack7"))
	s.Sync()
	expectPushes(s)
	web.Again().Expect("device.id", web.Get("device.id"), "device.name", "rack7")
	expectSameRows(s, web, "rack7", 1)
}

func TestGuestsFollowANodeThatCannotBeRecognised(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"))
	s.Manage("web")
	web, device := s.VM("web"), s.NetBox.One(scene.Devices, "name=pve1")
	s.Intend(web, `{"on_drift": {"device": "revert"}}`)
	s.NetBox.Patch(device, `{"custom_fields": {"pvebox_state": {"v": 1, "cluster": "lab", "key": "pve1", "node_address": "192.0.2.99"}}}`)
	s.Must(s.PVE.RenameNode("pve1", "rack7"))
	s.Sync()
	expectPushes(s)
	web.Again().Expect("device.name", "rack7")
	device.Again().Expect("tags", "~"+model.TagOrphan)
	expectSameRows(s, web, "lab", 3)
}

// copied is a cluster and its copy at another site: the same guests, on nodes of the same names.
func copied(t *testing.T, address string) *scene.Scene {
	t.Helper()
	guests := []pvesim.Guest{vm(101, "web"), container(102, "cache")}
	s := fieldStory(t, scene.Options{
		Proxmox: pvesim.Spec{Cluster: "east", Nodes: []pvesim.Node{{}}, Guests: guests},
		Others:  []pvesim.Spec{{Cluster: "west", Nodes: []pvesim.Node{{Address: address}}, Guests: guests}},
	})
	both := s.Clusters
	s.Clusters = both[:1]
	s.Configure("")
	s.Sync()
	s.Clusters = both
	return s
}

func TestACopyOfAClusterNeverTakesItsRows(t *testing.T) {
	t.Run("in one config", func(t *testing.T) {
		s := copied(t, "")
		s.Configure("")
		s.Sync()
		s.NetBox.ExpectCount(scene.VMs, "", 4)
	})
	for name, same := range map[string]bool{"a person says that it is another": false, "a person says that it is the same": true} {
		t.Run(name, func(t *testing.T) {
			s := copied(t, "10.254.0.1/24")
			s.Clusters = s.Clusters[1:]
			s.Configure("")
			stop := s.Once(engine.Request{}).Error
			expectText(s, "the error", stop, `its cluster "east" looks like this one`, "--accept")
			s.ExpectNoWrites(model.NetBox)
			if same {
				s.SyncWith(engine.Request{Accept: []string{stop[max(0, len(stop)-12):]}})
				s.NetBox.One(scene.Clusters, "").Expect("name", "west")
				return
			}
			s.NetBox.Post(scene.Clusters, `{"name": "west", "type": %s}`, s.NetBox.One(scene.Clusters, "").Get("type.id"))
			s.Sync()
			s.NetBox.ExpectCount(scene.VMs, "", 4)
		})
	}
}

func TestANewClusterMayTakeANameThatAnotherHasLeft(t *testing.T) {
	s := fieldStory(t, scene.Options{
		Cluster: []string{"name: main", "name: spare"},
		Proxmox: pvesim.Spec{Cluster: "east", Guests: []pvesim.Guest{vm(101, "web")}},
		Others:  []pvesim.Spec{{Cluster: "west", Nodes: []pvesim.Node{{Name: "far", Address: "10.254.0.1/24"}}, Guests: []pvesim.Guest{vm(201, "new")}}},
	})
	both := s.Clusters
	s.Clusters = both[:1]
	for _, name := range []string{"main", "legacy"} {
		s.Configure("", "name: "+name)
		s.Sync()
	}
	s.Clusters = both
	s.Configure("", "name: legacy", "name: main")
	s.Sync()
	s.VM("web").Expect("cluster.name", "legacy")
	s.VM("new").Expect("cluster.name", "main")
}

func TestReportsNameAClusterAsProxmoxDoes(t *testing.T) {
	s := standalone(t)
	s.PVE.NameCluster("founded")
	// Programs go on finding it by its label.
	if r := s.Sync(); r.Cluster != "127.0.0.1" || r.ClusterName != "founded" {
		t.Errorf("the report has the label %q and the name %q", r.Cluster, r.ClusterName)
	}
	for command, want := range map[string]string{
		"sync --once": "founded: ",
		"explain web": " in founded: ",
		"doctor":      "Cluster founded (127.0.0.1)",
	} {
		if got := s.Run(strings.Fields(command)...); !strings.Contains(got.Stdout, want) {
			t.Errorf("%s does not print %q:\n%s%s", command, want, got.Stdout, got.Stderr)
		}
	}
}

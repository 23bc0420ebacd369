package promise

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func setState(s *scene.Scene, row scene.Row, state string) scene.Row {
	s.T.Helper()
	return s.NetBox.Patch(row, `{"custom_fields": {"pvebox_state": %s}}`, state)
}

func TestADamagedOrCopiedStateIsNoBaseline(t *testing.T) {
	t.Parallel()
	damages := []string{`null`, `"text"`, `[1]`, `{}`, `{"v": 0}`, `{"v": 1, "base": {"memory": 7}}`, `{"v": 1, "task": 3}`, "copied"}
	spec, names := oneNode(vm(100, "donor")), []string{"donor"}
	for i := range damages {
		names = append(names, fmt.Sprint("vm", i))
		spec.Guests = append(spec.Guests, vm(101+i, names[i+1]))
	}
	s := scene.Start(t, scene.Options{Proxmox: spec})
	s.Manage(names...)
	for i, state := range damages {
		if state == "copied" {
			state = s.VM("donor").Get("pvebox_state")
		}
		// With its baseline this would be an edit, and pushed.
		s.NetBox.Patch(setState(s, s.VM(names[i+1]), state), `{"memory": 4096}`)
	}
	for range 2 {
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
	}
	for _, name := range names[1:] {
		s.VM(name).Expect("pvebox_sync", "conflict", "memory", "4096", "pvebox_message", "~memory", "pvebox_state.created", "")
	}
	s.VM("donor").Expect("pvebox_sync", "synced", "pvebox_vmid", "100")
	s.NetBox.ExpectCount(scene.VMs, "", len(names))
}

// A state names its row only from the second write on.
func TestACopyOfAFreshStateNeverCostsARow(t *testing.T) {
	s := onStandIn(t, "prune_after: 1s", vm(101, "web"), vm(102, "other"), vm(103, "third"))
	s.Sync()
	copied := setState(s, s.NetBox.Post(scene.VMs, `{"name": "theirs", "cluster": %s}`, s.NetBox.One(scene.Clusters, "")), s.VM("web").Get("pvebox_state"))
	late := s.NetBox.Post(scene.VMs, `{"name": "late", "cluster": %s, "custom_fields": %s}`, s.NetBox.One(scene.Clusters, ""),
		fmt.Sprintf(`{"pvebox_vmid": 102, "pvebox_state": %s}`, s.VM("other").Get("pvebox_state")))
	s.Must(s.PVE.Destroy(102))
	s.Sync()
	s.VM("web").Expect("pvebox_vmid", "101")
	s.Must(s.PVE.Destroy(101))
	for range 3 {
		s.Sync()
		s.Advance(time.Hour)
	}
	s.NetBox.ExpectCount(scene.VMs, "name=web&name=other", 0)
	for _, row := range []scene.Row{copied, late} {
		row.Again().Expect("status", "active", "tags", "", "pvebox_state", "")
	}
}

// stateful has a row of each kind that carries a state, in smallEstate.
var stateful = []struct{ list, query string }{
	{scene.Clusters, ""}, {scene.Devices, ""}, {scene.DevicePorts, "name=vmbr1"}, {scene.VMs, "name=web"},
	{scene.Interfaces, "mac_address=" + mac(101)}, {scene.Disks, "name=scsi0"}, {scene.Addresses, "address=192.0.2.5"},
	{scene.Prefixes, ""}, {scene.VLANs, "vid=30"},
}

func TestANewerStateIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, kind := range stateful {
		t.Run(strings.ReplaceAll(kind.list, "/", "."), func(t *testing.T) {
			s := scene.Start(t, scene.Options{StandIn: true, Proxmox: smallEstate()})
			s.Sync()
			const newer = `{"cluster":{"name":"lab"},"v":2}`
			row := setState(s, s.NetBox.One(kind.list, kind.query), newer)
			count := len(s.NetBox.List(kind.list, ""))
			s.Must(s.PVE.Set(101, options{"memory": "512", "net0": "virtio=" + mac(101) + ",bridge=vmbr0,tag=30", "ipconfig0": "ip=192.0.2.5/25"}))
			s.Must(s.PVE.DoGuest(101, "PUT", "/resize", options{"disk": "scsi0", "size": "64G"}))
			report := s.Sync()

			now := row.Again()
			for _, path := range []string{"pvebox_state", "name", "memory", "size", "address", "pvebox_bridge", "assigned_object_id", "tags"} {
				expect(s, path, now.Get(path), row.Get(path))
			}
			s.NetBox.ExpectCount(kind.list, "", count)
			if kind.list == scene.Clusters || kind.list == scene.Devices || strings.HasPrefix(kind.list, "virtualization") {
				expectText(s, "the holds", fmt.Sprint(report.Holds), "newer pvebox")
			}
		})
	}
}

// The fixture has the states of a managed guest in format 1. Add to it; never change it.
func TestRowsOfFormat1KeepTheirBaselines(t *testing.T) {
	s := onStandIn(t, "", vm(101, "web"))
	s.Manage("web")
	var stored struct{ VM, Interface, Disk json.RawMessage }
	format1, err := os.ReadFile(scene.Root() + "/testdata/rows-1.json")
	s.Must(err)
	s.Must(json.Unmarshal(format1, &stored))
	setState(s, s.VM("web"), string(stored.VM))
	setState(s, s.Interface("web", "net0"), string(stored.Interface))
	setState(s, s.Disk("web", "scsi0"), string(stored.Disk))

	// Only a baseline tells these edits from drift, or from a conflict.
	s.Intend(s.VM("web"), `{"on_drift": "adopt"}`)
	s.NetBox.Patch(s.VM("web"), `{"memory": 4096}`)
	s.NetBox.Patch(s.Interface("web", "net0"), `{"custom_fields": {"pvebox_bridge": "vmbr1"}}`)
	s.NetBox.Patch(s.Disk("web", "scsi0"), `{"size": 65536}`)
	s.Must(s.PVE.Set(101, options{"name": "shop"}))
	s.Sync()
	config := s.PVE.Guest(101).Config
	expectText(s, "the config", config["memory"]+config["net0"]+config["scsi0"], "4096", "vmbr1", "size=64G")
	s.VM("shop").Expect("pvebox_state.created", "true")
}

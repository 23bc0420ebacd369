package scenario

import (
	"encoding/json"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// states gives each key of each stored state, by list and row.
func states(s *scene.Scene) map[string]string {
	s.T.Helper()
	all := map[string]string{}
	for _, list := range []string{scene.Clusters, scene.Devices, scene.DevicePorts, scene.VMs, scene.Interfaces, scene.Disks, scene.Addresses} {
		for _, row := range s.NetBox.List(list, "") {
			var state map[string]json.RawMessage
			s.Must(json.Unmarshal([]byte(row.Get("pvebox_state")), &state))
			// A later release may add the baseline of a new field.
			var base map[string]json.RawMessage
			if state["base"] != nil {
				s.Must(json.Unmarshal(state["base"], &base))
				delete(state, "base")
			}
			for field, pair := range base {
				state["base."+field] = pair
			}
			for key, value := range state {
				all[list+"/"+row.String()+" "+key] = string(value)
			}
		}
	}
	return all
}

func TestAnUpgradeOpensEveryRowAndDestroysNothingOnAnOldMark(t *testing.T) {
	scene.Core(t)
	names := []string{"web", "waits", "also-waits", "rests", "destroyed"}
	s := story(t, destroyNow, reporting(vm(101, "web"), "192.0.2.1/24"), vm(102, "waits"), container(103, "also-waits"), vm(104, "rests"), vm(105, "destroyed"))
	backup := backUp(s, 105)
	s.AsReleased(func() {
		s.Manage(names...)
		condemn(s, "destroyed")
		s.Sync()
		s.Configure(destroyLater)
		condemn(s, "waits", "also-waits")
		s.NetBox.Patch(s.VM("rests"), `{"status": "decommissioning"}`)
		s.Sync()
	})
	before, deadline := states(s), s.VM("waits").Expect("pvebox_message", "~is destroyed after").Get("pvebox_message")
	s.Must(s.PVE.Restore(backup, "pve1"))
	s.Must(s.PVE.Power(105, pvesim.PowerOn))
	returned := scene.VMs + "/" + s.VM("destroyed").String() + " "

	s.Sync()
	expectPushes(s)
	after := states(s)
	for key, value := range before {
		// The agent names the platform more closely than the first release did.
		if !strings.HasPrefix(key, returned) && !strings.HasSuffix(key, " base.platform") {
			expect(s, key, after[key], value)
		}
	}
	s.VM("waits").Expect("pvebox_sync", "waiting", "pvebox_message", deadline)

	s.Configure(destroyNow)
	s.Sync()
	expectPushes(s)
	s.VM("waits").Expect("pvebox_sync", "waiting", "pvebox_message", "~an earlier release")

	// Either a new mark or an acceptance is a person's word of today.
	s.NetBox.Tag(s.VM("waits"), "-"+model.TagDestroy)
	s.Sync()
	s.NetBox.Tag(s.VM("waits"), model.TagDestroy)
	s.SyncWith(expectHeld(s, s.Sync(), model.ActionDestroy, 1))
	expectGuests(s, map[int]string{101: "running", 102: "gone", 103: "gone", 104: "stopped", 105: "running"})
}

func TestAClusterOfTheFirstReleaseIsFoundUnderANewName(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"))
	s.AsReleased(func() { s.Manage("web") })
	web := s.VM("web")
	s.Configure("", "name: production")
	s.Sync()
	expectSameRows(s, web, "production", 2)
}

func TestTheFirstReleaseAndThisOneTakeTurns(t *testing.T) {
	underHA := reporting(vm(101, "web", options{"tags": "prod", "description": "The shop"}), "192.0.2.1/24")
	underHA.HA = true
	h := hosts{story(t, allowHosts, underHA, container(102, "cache"), vm(103, "mirrored"), template("local-lvm"))}
	h.AsReleased(func() {
		h.Manage("web", "cache")
		h.NetBox.Tag(h.cluster(), model.TagManaged)
		h.NetBox.Tag(h.device("pve1"), model.TagManaged)
		h.declare(`{"pools": [{"poolid": "lab"}]}`)
		h.Intend(h.VM("web"), `{"protection": true}`)
		h.Stage("built", `{"source": {"clone": "debian-12"}}`)
		h.Sync()
	})
	for turn := range 2 {
		h.Sync()
		expectPushes(h.Scene)
		h.NetBox.Patch(h.VM("cache"), `{"memory": %d}`, 2048+turn)
		h.Sync()
		expectPushes(h.Scene, "config")
		h.AsReleased(func() {
			h.Sync()
			expectPushes(h.Scene)
			h.NetBox.Patch(h.VM("web"), `{"comments": "Turn %d"}`, turn)
			h.Sync()
			expectPushes(h.Scene, "config")
		})
	}
	h.Sync()
	expectPushes(h.Scene)
	for _, row := range []scene.Row{h.VM("web"), h.VM("cache"), h.VM("built"), h.cluster(), h.device("pve1")} {
		row.Expect("pvebox_sync", "synced")
	}
	h.VM("web").Expect("pvebox_ha", "true")
}

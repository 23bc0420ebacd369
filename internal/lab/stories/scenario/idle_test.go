package scenario

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// hasPlanned goes by the facts, which are read for each plan.
func hasPlanned(s *scene.Scene) bool {
	return slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool { return strings.HasSuffix(r.Path, "/cluster/backup") })
}

// awaitIdleness runs passes until one makes no plan.
func awaitIdleness(s *scene.Scene) {
	s.T.Helper()
	for range 4 {
		if s.Sync(); !hasPlanned(s) {
			return
		}
	}
	s.T.Fatal("an unchanged cluster is planned in every pass")
}

func TestAnUnchangedClusterIsPlannedOnlyNowAndThen(t *testing.T) {
	s := followingHints(t, "", "vm1")
	s.Advance(5 * time.Minute)
	planned := s.Quiet()
	expect(s, "a plan after five minutes", hasPlanned(s), true)
	s.PVE.LogIn(2)
	repeated := s.Quiet()
	expect(s, "a plan just after one", hasPlanned(s), false)
	expect(s, "how the reports differ", cmp.Diff(planned, repeated, cmpopts.IgnoreFields(model.Report{}, "Started", "Seconds")), "")
}

func TestEachKindOfChangeEndsTheIdleness(t *testing.T) {
	s := followingHints(t, allow("access"))
	s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"pools": [{"poolid": "web", "comment": "ours"}]}}}`)
	do := func(method, path string, params options) func() {
		return func() { _, err := s.PVE.Do(method, path, params); s.Must(err) }
	}
	for _, c := range []struct {
		name   string
		change func()
	}{
		{"a declared pool drifts", do(http.MethodPut, "/pools", options{"poolid": "web", "comment": "theirs"})},
		{"a row is edited", func() { s.NetBox.Patch(s.VM("vm2"), `{"memory": 1}`) }},
		{"the guest that is next in turn is edited", func() {
			for vmid := 101; vmid <= 112; vmid++ {
				s.Must(s.PVE.Overwrite(vmid, options{"description": "in the file"}))
			}
		}},
		{"a guest is gone", func() { s.Must(s.PVE.Destroy(112)) }},
		{"a task runs", func() { s.Must(s.PVE.Power(103, pvesim.Reboot)) }},
		{"a node gets a bridge", do(http.MethodPost, "/nodes/pve1/network", options{"iface": "vmbr7", "type": "bridge"})},
	} {
		t.Log(c.name)
		startAfresh(s)
		awaitIdleness(s)
		c.change()
		s.Sync()
		expect(s, "a plan after "+c.name, hasPlanned(s), true)
	}
}

func TestANewAddressEndsTheIdleness(t *testing.T) {
	s := followingHints(t, "agent_interval: 1m")
	awaitIdleness(s)
	s.Must(s.PVE.SetAgent(102, agent(102, "192.0.2.22/24")))
	s.Advance(time.Minute)
	s.Sync()
	s.VM("vm2").Expect("primary_ip4.address", "192.0.2.22/24")
}

package promise

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// before runs a function once, just before a request reaches its server, and
// a sync around it. It reports whether the sync came to that request.
func before(s *scene.Scene, at point, meddle func()) bool {
	var seen atomic.Int64
	s.Wire.Intercept(func(e scene.Exchange) {
		if at.matches(e.Request) && seen.Add(1) == int64(at.n) {
			meddle()
		}
		e.Pass()
	})
	defer s.Wire.Intercept(nil)
	attempt(s)
	return seen.Load() >= int64(at.n)
}

// rival returns the sync of a second process with the same config.
func rival(s *scene.Scene) func() {
	cfg, err := config.Load(config.Source{Path: s.ConfigFile(), Getenv: func(string) string { return "" }})
	s.Must(err)
	e := engine.New(cfg, engine.Options{})
	return func() {
		for passes := 1; e.Pass(context.Background(), e.Clusters()[0], engine.Request{}).Unsettled && passes < 10; {
			passes++
		}
	}
}

// onLaxNetBox moves a story to a NetBox that has no If-Match, and lets duplicate addresses and prefixes in.
func onLaxNetBox(st story) story {
	usual := st.options
	st.name += " on a lax 4.4"
	st.options = func() scene.Options {
		o := usual()
		o.NetBox = nbsim.Options{Version: "4.4", AllowDuplicateIPs: true}
		return o
	}
	return st
}

var overlapped = []story{firstMirror, onLaxNetBox(firstMirror), clone, onLaxNetBox(clone), onLaxNetBox(newContainer), onLaxNetBox(change)}

func dumpOf(t *testing.T, st story) (points []point, want string) {
	t.Helper()
	return undisturbed(t, st, (*scene.Scene).Dump)
}

func TestASecondProcessRunsBeforeEachWrite(t *testing.T) {
	t.Parallel()
	for _, st := range overlapped {
		t.Run(st.name, func(t *testing.T) {
			if scene.IsReal() && st.name != firstMirror.name {
				t.Skip("a real NetBox gets a sample")
			}
			points, want := dumpOf(t, st)
			writes := writesOf(points)
			if scene.IsReal() {
				writes = slices.DeleteFunc(writes, func(p point) bool { return p.route != "POST.ipam.vlans" && p.route != "POST.virtualization.clusters" })
			}
			each(t, writes, func(t *testing.T, at point) {
				s := st.start(t)
				expect(s, "whether the rival ran", before(s, at, rival(s)), true)
				recoverFrom(s)
				expectLines(s, "the ending", s.Dump(), want)
			})
		})
	}
}

func TestTwoProcessesRunSideBySide(t *testing.T) {
	t.Parallel()
	for _, st := range overlapped {
		t.Run(st.name, func(t *testing.T) {
			_, want := dumpOf(t, st)
			for round := range 3 {
				t.Run(fmt.Sprint(round), func(t *testing.T) {
					s := st.start(t)
					var both sync.WaitGroup
					both.Go(rival(s))
					both.Go(rival(s))
					both.Wait()
					recoverFrom(s)
					expectLines(s, "the ending", s.Dump(), want)
				})
			}
		})
	}
}

// twin enters a second row as pvebox would have made it.
func twin(s *scene.Scene, list, state, format string, values ...any) scene.Row {
	return s.NetBox.Post(list, `{"custom_fields": {"pvebox_state": {"v": 1, "created": true%s}}, %s}`, state, fmt.Sprintf(format, values...))
}

func TestTwinsAreLeftAndOnlyThenDeleted(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: smallEstate()})
	s.Manage("web")
	nb, first := s.NetBox, s.NetBox.One(scene.VLANs, "vid=30")
	kind := nb.One(scene.Clusters, "").Get("type.id")

	nb.Patch(s.Interface("web", "net0"), `{"untagged_vlan": %s}`, twin(s, scene.VLANs, "", `"vid": 30, "name": "VLAN 30"`))
	nb.Patch(nb.One(scene.Prefixes, ""), `{"vlan": %s}`, twin(s, scene.VLANs, "", `"vid": 50, "name": "VLAN 50"`))
	twin(s, scene.MACs, "", `"mac_address": %q, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s`, mac(101), s.Interface("web", "net0"))
	twin(s, scene.Clusters, `, "cluster": "lab"`, `"name": "lab", "type": %s`, kind)

	// These are people's, or hold something of theirs.
	inUse := twin(s, scene.VLANs, "", `"vid": 30, "name": "VLAN 30"`)
	port := nb.Post(scene.DevicePorts, `{"device": %s, "name": "ipmi", "type": "other", "mode": "tagged", "tagged_vlans": [%s]}`, nb.One(scene.Devices, ""), inUse)
	described := twin(s, scene.VLANs, "", `"vid": 30, "name": "VLAN 30", "description": "Guests"`)
	theirs := nb.Post(scene.VLANs, `{"vid": 30, "name": "VLAN 30"}`)
	peopled := twin(s, scene.Clusters, `, "cluster": "lab"`, `"name": "lab", "type": %s`, kind)
	nb.Post("extras/config-contexts", `{"name": "lab", "clusters": [%s], "data": {"ntp": 1}}`, peopled)

	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.Interface("web", "net0").Expect("untagged_vlan.id", first.String())
	nb.One(scene.Prefixes, "").Expect("vlan.id", nb.One(scene.VLANs, "vid=50").String())
	expect(s, "the VLANs left", fmt.Sprint(nb.List(scene.VLANs, "vid=30")), fmt.Sprint([]scene.Row{first, inUse, described, theirs}))
	expect(s, "the port's trunk", len(port.Again().Each("tagged_vlans")), 1)
	nb.ExpectCount(scene.MACs, "", 2)
	nb.ExpectCount(scene.Clusters, "", 2)
	nb.List(scene.Clusters, "")[0].Expect("pvebox_message", "~id "+peopled.String()+" is a second row")
}

// Before NetBox 4.6, the slower process's record can land after the faster has taken the nonce away.
func TestALateRecordOfABuildBuildsNoSecondGuest(t *testing.T) {
	t.Parallel()
	s := clone.start(t)
	var record string
	cut := s.Kill(1, true, func(r scene.Request) bool {
		if strings.HasSuffix(r.Path, "/clone") {
			record = s.VM("new").Get("pvebox_state")
		}
		return r.IsWrite() && strings.HasSuffix(r.Path, "/100/config")
	})
	expect(s, "whether the build was cut short", cut, true)
	setState(s, s.VM("new"), record)
	s.Sync()
	clone.check(s)
}

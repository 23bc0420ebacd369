package promise

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pvebox/internal/lab/scene"
)

// straggler is a write that a killed process left on its way to NetBox.
type straggler struct {
	point
	// overtakers is how many of the next process's requests to that table come first.
	overtakers int
}

func (st straggler) String() string { return fmt.Sprintf("%s behind %d", st.point, st.overtakers) }

func tableOf(route string) string {
	_, table, _ := strings.Cut(route, ".")
	return table
}

// strike kills pvebox at the write, and lets that land during the next sync, or after it.
func (st straggler) strike(s *scene.Scene) bool {
	kept := make(chan scene.Exchange, 1)
	if !s.KillAt(st.n, st.matches, func(e scene.Exchange) { kept <- e }) {
		return false
	}
	land := sync.OnceFunc(func() { (<-kept).ServeUnheard() })
	defer land()
	var seen atomic.Int64
	s.Wire.Intercept(func(e scene.Exchange) {
		if tableOf(routeOf(e.Request)) == tableOf(st.route) && seen.Add(1) > int64(st.overtakers) {
			land()
		}
		e.Pass()
	})
	defer s.Wire.Intercept(nil)
	attempt(s)
	return true
}

// stragglersOf leaves out the journal, where NetBox has no way to refuse an entry twice.
func stragglersOf(points []point) (all []straggler) {
	for _, p := range writesOf(slices.Clone(points)) {
		if strings.Contains(p.route, ".nodes.") || strings.Contains(p.route, "journal") {
			continue
		}
		behind := 0
		for _, other := range points {
			if tableOf(other.route) == tableOf(p.route) {
				behind++
				all = append(all, straggler{p, behind})
			}
		}
		all = append(all, straggler{p, behind + 1})
	}
	return all
}

// grown is a sync whose only write is one new part.
func grown(name string, grow func(*scene.Scene) error, check func(*scene.Scene)) story {
	return story{name: name, options: with(smallEstate), check: check, before: func(s *scene.Scene) {
		s.Sync()
		s.Must(grow(s))
	}}
}

var (
	newDisk = grown("a new disk",
		func(s *scene.Scene) error { return s.PVE.Set(101, options{"scsi1": "local-lvm:1"}) },
		func(s *scene.Scene) { s.Disk("web", "scsi1") })
	newBridge = grown("a new bridge", func(s *scene.Scene) error {
		_, staged := s.PVE.Do("POST", "/nodes/pve1/network", options{"iface": "vmbr7", "type": "bridge"})
		_, applied := s.PVE.Do("PUT", "/nodes/pve1/network", nil)
		return errors.Join(staged, applied)
	}, func(s *scene.Scene) { s.NetBox.One(scene.DevicePorts, "name=vmbr7") })
)

// A container restarts sooner than NetBox ends a batch, so the new process reads
// a NetBox that is about to change.
func TestAKilledProcessWritesLate(t *testing.T) {
	t.Parallel()
	for _, st := range append([]story{newDisk, newBridge}, overlapped...) {
		t.Run(st.name, func(t *testing.T) {
			if scene.IsReal() && st.name != firstMirror.name {
				t.Skip("a real NetBox gets a sample")
			}
			if strings.HasPrefix(st.name, "create") {
				needLong(t)
			}
			points, want := undisturbed(t, st, ending)
			stragglers := slices.DeleteFunc(stragglersOf(points), func(late straggler) bool {
				// Without If-Match, nothing keeps a late patch from undoing a newer one.
				return strings.HasPrefix(late.route, "PATCH") && st.options().NetBox.Version != "" ||
					scene.IsReal() && late.route != "POST.dcim.devices" && late.route != "POST.ipam.ip-addresses"
			})
			each(t, stragglers, func(t *testing.T, late straggler) {
				s := st.start(t)
				expect(s, "whether pvebox was killed", late.strike(s), true)
				for _, row := range slices.Concat(s.NetBox.List(scene.VMs, ""), s.NetBox.List(scene.Devices, "")) {
					row.Expect("pvebox_message", "")
				}
				recoverFrom(s)
				expectLines(s, "the ending", ending(s), want)
			})
		})
	}
}

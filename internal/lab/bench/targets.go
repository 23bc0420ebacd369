package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
)

// Check is one figure beside its target.
type Check struct {
	Size *Size
	Name string
	// Value is NaN if something that it needs was not measured.
	Value float64
	// Limit is the most that Value may be, or with AtLeast, the least. It is NaN
	// if there is no target at this size.
	Limit   float64
	AtLeast bool
}

// Verdict says how the figure stands.
func (c Check) Verdict() string {
	switch {
	case math.IsNaN(c.Value):
		return "not measured"
	case math.IsNaN(c.Limit):
		return "no target"
	case c.AtLeast && c.Value >= c.Limit, !c.AtLeast && c.Value <= c.Limit:
		return "met"
	}
	return "MISSED"
}

// quantity is something that a sample holds.
type quantity func(*Sample) float64

func (q quantity) of(s *Sample) float64 {
	if s == nil {
		return math.NaN()
	}
	return q(s)
}

func (q quantity) ratio(a, b *Sample) float64 { return q.of(a) / q.of(b) }

var (
	wall            quantity = func(s *Sample) float64 { return s.Wall.Seconds() }
	netboxCPU       quantity = func(s *Sample) float64 { return s.NetBoxCPU.Seconds() }
	requests        quantity = func(s *Sample) float64 { return float64(s.NetBox.Requests) }
	proxmoxRequests quantity = func(s *Sample) float64 { return float64(s.Proxmox.Requests) }
	writes          quantity = func(s *Sample) float64 { return float64(s.NetBox.Writes + s.Proxmox.Writes) }
	memory          quantity = func(s *Sample) float64 { return float64(s.PeakKiB) }
)

func (p Passes) peak() float64 { return max(memory.of(p.First), memory.of(p.Unchanged)) }

// The sizes that the targets were set for.
const small, large, huge = 200, 2000, 20000

// MaxResidentRequests is how many requests to NetBox the daemon may make in a pass with nothing to do.
const MaxResidentRequests = 12

// ManyClusters in one daemon may make MaxRoundRequests to NetBox, in all, when none has anything to do.
const (
	ManyClusters     = 30
	MaxRoundRequests = 40
)

// MaxProxmoxRequests is how many requests to Proxmox the daemon may make in such a pass, unless it is a full one.
const MaxProxmoxRequests = 100

// MaxRequests is how many requests to NetBox an unchanged "sync --once" may make.
func MaxRequests(guests int) float64 {
	switch {
	case guests <= small:
		return 30
	case guests <= large:
		return 80
	}
	return math.NaN()
}

// Checks sets what was measured against the targets. A size is compared with the first on the same kind of NetBox.
func Checks(sizes []*Size) []Check {
	var checks []Check
	first := map[bool]*Size{}
	for _, s := range sizes {
		base := first[s.StandIn]
		switch {
		case s.Clusters > 0:
			checks = append(checks, s.atMost("daemon, NetBox requests of a round", requests.of(s.Resident), only(s.Clusters == ManyClusters, MaxRoundRequests)))
		case s.StandIn:
			checks = append(checks, s.standInChecks(base)...)
		default:
			checks = slices.Concat(checks, s.checks(), s.growth(base))
		}
		first[s.StandIn] = cmp.Or(base, s)
	}
	return checks
}

func (s *Size) atMost(name string, value, limit float64) Check {
	return Check{s, name, value, limit, false}
}
func (s *Size) atLeast(name string, value, limit float64) Check {
	return Check{s, name, value, limit, true}
}

// only is a target that is set for some sizes alone.
func only(applies bool, limit float64) float64 { return lo.Ternary(applies, limit, math.NaN()) }

func (s *Size) checks() []Check {
	first, unchanged, isLarge := s.Pvebox.First, s.Pvebox.Unchanged, s.Guests >= large
	peak := lo.Ternary(isLarge, 0.6, 1)
	return []Check{
		s.atMost("first pass, times the floor", wall.ratio(first, s.Floor.First), 1.1),
		s.atLeast("first pass, times faster than netbox-ssot", wall.ratio(s.SSOT.First, first), 2.5),
		s.atLeast("first pass, times faster than netbox-pve-sync", wall.ratio(s.PVESync.First, first), 4),
		s.atMost("unchanged, writes", writes.of(unchanged), 0),
		s.atLeast("unchanged, times faster than netbox-ssot", wall.ratio(s.SSOT.Unchanged, unchanged), 6),
		s.atLeast("unchanged, times faster than netbox-pve-sync", wall.ratio(s.PVESync.Unchanged, unchanged), 35),
		s.atMost("unchanged, NetBox requests", requests.of(unchanged), MaxRequests(s.Guests)),
		s.atLeast("daemon, times faster than netbox-ssot", wall.ratio(s.SSOT.Unchanged, s.Resident), only(isLarge, 100)),
		s.atMost("daemon, NetBox requests", requests.of(s.Resident), MaxResidentRequests),
		s.atMost("daemon, Proxmox requests", proxmoxRequests.of(s.Resident), MaxProxmoxRequests),
		s.atMost("daemon, share of a full pass's NetBox CPU", netboxCPU.ratio(s.Resident, unchanged), only(isLarge, 0.1)),
		s.atMost("edit to push, seconds", wall.of(s.EditToPush), 0.5),
		s.atMost("edit to push during a full pass, seconds", wall.of(s.EditInFullPass), only(isLarge, 0.5)),
		s.atMost("peak memory, times netbox-ssot's", s.Pvebox.peak()/s.SSOT.peak(), peak),
		s.atMost("daemon's peak memory, times netbox-ssot's", memory.of(s.EditToPush)/s.SSOT.peak(), peak),
	}
}

// standInChecks leave out what depends on NetBox's speed.
func (s *Size) standInChecks(base *Size) []Check {
	checks := []Check{
		s.atMost("daemon, Proxmox requests", proxmoxRequests.of(s.Resident), MaxProxmoxRequests),
		s.atMost("first pass, peak memory in MiB", memory.of(s.Pvebox.First)/1024, only(s.Guests == huge, 400)),
	}
	if base == nil {
		return checks
	}
	name := fmt.Sprintf("daemon, times that at %d guests", base.Guests)
	return append(checks, s.atMost(name, wall.ratio(s.Resident, base.Resident), only(s.Guests == huge && base.Guests == large, 3)))
}

// growth compares with a smaller size: ten times the guests may take twelve times as long.
func (s *Size) growth(base *Size) []Check {
	if base == nil {
		return nil
	}
	limit := 12 * float64(s.Guests) / float64(10*base.Guests)
	against := fmt.Sprintf(", times that at %d guests", base.Guests)
	return []Check{
		s.atMost("first pass"+against, wall.ratio(s.Pvebox.First, base.Pvebox.First), limit),
		s.atMost("unchanged"+against, wall.ratio(s.Pvebox.Unchanged, base.Pvebox.Unchanged), limit),
		s.atMost("edit to push"+against, wall.ratio(s.EditToPush, base.EditToPush), 2),
	}
}

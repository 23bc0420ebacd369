package bench

import (
	"fmt"
	"math"
)

// Check is one figure beside its target.
type Check struct {
	Guests int
	Name   string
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
	wall      quantity = func(s *Sample) float64 { return s.Wall.Seconds() }
	netboxCPU quantity = func(s *Sample) float64 { return s.NetBoxCPU.Seconds() }
	requests  quantity = func(s *Sample) float64 { return float64(s.NetBox.Requests) }
	writes    quantity = func(s *Sample) float64 { return float64(s.NetBox.Writes + s.Proxmox.Writes) }
	memory    quantity = func(s *Sample) float64 { return float64(s.PeakKiB) }
)

func (p Passes) peak() float64 { return max(memory.of(p.First), memory.of(p.Unchanged)) }

// The sizes that the targets were set for.
const small, large = 200, 2000

// MaxResidentRequests is how many requests to NetBox the daemon may make in a pass with nothing to do.
const MaxResidentRequests = 12

// ManyClusters in one daemon may make MaxRoundRequests to NetBox, in all, when none has anything to do.
const ManyClusters, MaxRoundRequests = 30, 40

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

// Checks sets what was measured against the targets.
func Checks(sizes []*Size) []Check {
	var checks []Check
	for i, s := range sizes {
		checks = append(checks, s.checks()...)
		if i > 0 {
			checks = append(checks, s.growth(sizes[0])...)
		}
	}
	return checks
}

func (s *Size) checks() []Check {
	first, unchanged := s.Pvebox.First, s.Pvebox.Unchanged
	share := math.NaN()
	if s.Guests >= large {
		share = 0.1
	}
	atMost := func(name string, value, limit float64) Check { return Check{s.Guests, name, value, limit, false} }
	atLeast := func(name string, value, limit float64) Check { return Check{s.Guests, name, value, limit, true} }
	return []Check{
		atMost("first pass, times the floor", wall.ratio(first, s.Floor.First), 1.25),
		atLeast("first pass, times faster than netbox-ssot", wall.ratio(s.SSOT.First, first), 2.5),
		atLeast("first pass, times faster than netbox-pve-sync", wall.ratio(s.PVESync.First, first), 4),
		atMost("unchanged, writes", writes.of(unchanged), 0),
		atLeast("unchanged, times faster than netbox-ssot", wall.ratio(s.SSOT.Unchanged, unchanged), 6),
		atLeast("unchanged, times faster than netbox-pve-sync", wall.ratio(s.PVESync.Unchanged, unchanged), 35),
		atMost("unchanged, NetBox requests", requests.of(unchanged), MaxRequests(s.Guests)),
		atMost("daemon, NetBox requests", requests.of(s.Resident), MaxResidentRequests),
		atMost("daemon, share of a full pass's NetBox CPU", netboxCPU.ratio(s.Resident, unchanged), share),
		atMost("edit to push, seconds", wall.of(s.EditToPush), 1),
		atMost("peak memory, times netbox-ssot's", s.Pvebox.peak()/s.SSOT.peak(), 1),
		atMost("daemon's peak memory, times netbox-ssot's", memory.of(s.EditToPush)/s.SSOT.peak(), 1),
	}
}

// growth compares with a smaller size: ten times the guests may take twelve times as long.
func (s *Size) growth(base *Size) []Check {
	limit := 12 * float64(s.Guests) / float64(10*base.Guests)
	against := fmt.Sprintf(", times that at %d guests", base.Guests)
	return []Check{
		{Guests: s.Guests, Name: "first pass" + against, Value: wall.ratio(s.Pvebox.First, base.Pvebox.First), Limit: limit},
		{Guests: s.Guests, Name: "unchanged" + against, Value: wall.ratio(s.Pvebox.Unchanged, base.Pvebox.Unchanged), Limit: limit},
		{Guests: s.Guests, Name: "edit to push" + against, Value: wall.ratio(s.EditToPush, base.EditToPush), Limit: 2},
	}
}

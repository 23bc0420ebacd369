package bench

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

type namedSample struct {
	name string
	*Sample
}

// samples lists those that were taken.
func (s *Size) samples() []namedSample {
	return slices.DeleteFunc([]namedSample{
		{"first pass, floor", s.Floor.First}, {"first pass, pvebox", s.Pvebox.First},
		{"first pass, netbox-ssot", s.SSOT.First}, {"first pass, netbox-pve-sync", s.PVESync.First},
		{"unchanged, floor", s.Floor.Unchanged}, {"unchanged, pvebox", s.Pvebox.Unchanged},
		{"unchanged, netbox-ssot", s.SSOT.Unchanged}, {"unchanged, netbox-pve-sync", s.PVESync.Unchanged},
		{"unchanged, daemon", s.Resident}, {"edit to push, daemon", s.EditToPush}, {"edit to push during a full pass", s.EditInFullPass},
	}, func(n namedSample) bool { return n.Sample == nil })
}

// Report prints the measurements, and each target with its verdict.
func Report(w io.Writer, sizes []*Size) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "Size\tCase\tTime\tRange\tNetBox CPU\tNetBox requests (writes)\tProxmox requests (writes)\tOwn CPU\tPeak memory")
	for _, size := range sizes {
		for _, s := range size.samples() {
			own, peak := "-", "-"
			if s.PeakKiB > 0 {
				own, peak = seconds(s.OwnCPU), fmt.Sprintf("%d MiB", (s.PeakKiB+512)/1024)
			}
			spread := "-"
			if s.Fastest < s.Slowest {
				spread = seconds(s.Fastest) + " to " + seconds(s.Slowest)
			}
			fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", size, s.name, seconds(s.Wall), spread, seconds(s.NetBoxCPU), s.NetBox, s.Proxmox, own, peak)
		}
	}
	fmt.Fprintln(t, "\nSize\tFigure\tMeasured\tTarget\tVerdict")
	for _, c := range Checks(sizes) {
		target := number(c.Limit)
		switch {
		case math.IsNaN(c.Limit):
		case c.AtLeast:
			target = "at least " + target
		default:
			target = "at most " + target
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n", c.Size, c.Name, number(c.Value), target, c.Verdict())
	}
	return t.Flush()
}

// Profile prints where NetBox spent each case's time, longest first.
func Profile(w io.Writer, sizes []*Size) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, size := range sizes {
		for _, s := range size.samples() {
			fmt.Fprintf(t, "%s, %s\tRequests\tOpen for\n", size, s.name)
			for _, name := range slices.SortedFunc(maps.Keys(s.Routes), func(a, b string) int { return cmp.Compare(s.Routes[b].Open, s.Routes[a].Open) }) {
				fmt.Fprintf(t, "  %s\t%d\t%s\n", name, s.Routes[name].Requests, seconds(s.Routes[name].Open))
			}
			fmt.Fprintln(t)
		}
	}
	return t.Flush()
}

func (t Traffic) String() string { return fmt.Sprintf("%d (%d)", t.Requests, t.Writes) }

func seconds(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func number(value float64) string {
	if math.IsNaN(value) {
		return "-"
	}
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

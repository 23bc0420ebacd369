package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/selftest"
)

// SelftestOutline writes what a run will do.
func SelftestOutline(w io.Writer, o selftest.Outline) error {
	p := &printer{}
	p.line(plain, fmt.Sprintf("On the node %s of %s, with up to 8 GiB of the storage %s:", o.Node, o.Cluster, o.Storage))
	for _, ref := range o.Leftovers {
		p.line(plain, fmt.Sprintf("  - remove %s on %s, if it carries the mark of an earlier run", model.GuestKey(ref.Kind, ref.VMID), ref.Node))
	}
	for _, ref := range o.Guests {
		p.line(plain, fmt.Sprintf("  + build %s, %s", model.GuestKey(ref.Kind, ref.VMID), lo.Ternary(ref.Kind == model.KindQEMU, "a VM with no system", "a container from "+o.Template)))
	}
	for _, absent := range o.Absent {
		p.line(plain, fmt.Sprintf("  ! no %s is built: %s", lo.Ternary(absent.Kind == model.KindQEMU, "VM", "container"), absent.Reason))
	}
	p.paragraph(plain, "Each is started, resized, snapshotted, rolled back, stopped, edited and destroyed. That takes some minutes.")
	p.line(plain, "They are on no network. No other guest is touched, and nothing is written to NetBox.")
	p.line(plain, "")
	return p.flush(w)
}

var resultColors = map[selftest.Result]color{selftest.Skipped: yellow, selftest.Failed: red}

// Selftest writes a table of the checks, with the cause below each that has not passed.
func Selftest(w io.Writer, r selftest.Report, o Options) error {
	const indent = "           "
	p := &printer{Options: o}
	width := lo.Max(lo.Map(r.Checks, func(c selftest.Check, _ int) int { return len(c.Name) }))
	p.line(bold, fmt.Sprintf("  %-8s %-*s  %s", "Result", width, "Check", "Assumption"))
	for _, c := range r.Checks {
		assumption := c.Assumption
		if c.Result == selftest.Passed && c.Fields != nil {
			assumption += " (" + plural(len(c.Fields), "field", "fields") + ")"
		}
		p.line(resultColors[c.Result], fmt.Sprintf("  %-8s %-*s  %s", c.Result, width, c.Name, assumption))
		if c.Result != selftest.Passed && c.Fields != nil {
			p.line(plain, indent+"Fields: "+strings.Join(c.Fields, ", "))
		}
		if c.Detail != "" {
			p.line(plain, indent+c.Detail)
		}
	}
	totals := fmt.Sprintf("Proxmox VE %s: %d passed, %d skipped, %d failed.", r.Proxmox, r.Count(selftest.Passed), r.Count(selftest.Skipped), r.Count(selftest.Failed))
	switch {
	case r.Stopped:
		p.paragraph(yellow, totals+" The run was stopped before its end.")
	case r.OK:
		p.paragraph(green, totals)
	default:
		p.paragraph(red, totals+" For a bug report, run this again with --output json.")
	}
	return p.flush(w)
}

package kinds

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const (
	fieldSnapshots      = "pvebox_snapshots"
	fieldOldestSnapshot = "pvebox_oldest_snapshot"
	// listedKey is the baseline that says at which digest the row got its snapshots.
	listedKey = "snapshots"
	// maxSnapshots are in the table: the oldest, as those are the ones to look at.
	maxSnapshots = 100
)

var snapshots = resource.Kind{
	Name: "snapshots", Doc: "A guest's snapshots", Facts: model.FactSnapshots,
	CustomFields: []netbox.OwnField{
		{Name: fieldOldestSnapshot, Label: "Oldest snapshot", Description: "The day on which it was taken, in UTC", Type: netbox.DateField, On: onVMs, Group: factsGroup},
		{Name: fieldSnapshots, Label: "Snapshots", Type: netbox.LongTextField, On: onVMs, Group: factsGroup, Loose: true},
	},
	OfGuest: []resource.Field[*resource.Guest]{
		resource.Fact("oldest_snapshot", fieldOldestSnapshot, "The day of the oldest snapshot", resource.Day, func(g *resource.Guest) (time.Time, bool) {
			list, known := listSnapshots(g)
			return oldest(list), known
		}),
		resource.Fact("snapshots", fieldSnapshots, "A table of names, days and notes", tableText, readSnapshots),
	},
	Prefetch: func(e *observe.Estate) {
		for _, vm := range e.Inventory.VMs {
			if vm.State == nil || !vm.State.Gone.IsZero() || vm.Tags.Has(model.TagIgnore) {
				continue
			}
			if g := e.Freshest(guestOf(e, model.Key(vm.State.Key))); g != nil && g.Config != nil && isOutdated(&vm.Row, vm.State, g) {
				e.Facts.Snapshots.Find(g)
			}
		}
	},
	Report: func(p *resource.Plan, facts *model.Facts) {
		for o, day := range showing(p, fieldOldestSnapshot) {
			facts.Snapshots = append(facts.Snapshots, model.GuestSnapshots{Object: o.Linked(), Oldest: resource.Day.Parse(day)})
		}
		slices.SortStableFunc(facts.Snapshots, func(a, b model.GuestSnapshots) int { return a.Oldest.Compare(b.Oldest) })
	},
}

// listed ties what a row shows to the digest of its guest's config, which covers the snapshots.
func listed(g *proxmox.Guest, table, oldest string) model.Pair {
	hash := model.Hash(g.Config["digest"], table, oldest)
	return model.Agreed(hash, hash)
}

// isOutdated reports whether the row may not show the guest's snapshots. A lock moves the digest only for a while.
func isOutdated(row *netbox.Row, state *model.State, g *proxmox.Guest) bool {
	if state == nil {
		return true
	}
	was, ever := state.Base[listedKey]
	return !ever || g.Lock == "" && was != listed(g, model.Clean(row.Custom[fieldSnapshots]), row.Custom[fieldOldestSnapshot])
}

func listSnapshots(g *resource.Guest) ([]proxmox.GuestSnapshot, bool) {
	if !isOutdated(g.Row.Stored, g.Row.Old, g.Proxmox) {
		return nil, false
	}
	list, err := g.Plan.Facts.Snapshots.Get(g.Proxmox)
	if proxmox.Moved(err) || errors.Is(err, proxmox.ErrChanged) {
		return nil, false // The next pass finds it as it is now.
	}
	return list, g.Plan.WasRead(model.FactSnapshots, "snapshots on node "+g.Proxmox.Node, err)
}

func readSnapshots(g *resource.Guest) (string, bool) {
	list, known := listSnapshots(g)
	if !known {
		return "", false
	}
	var rows [][]string
	for _, s := range list[:min(len(list), maxSnapshots)] {
		rows = append(rows, []string{s.Name, resource.Day.Format(s.Taken), s.Note})
	}
	if more := len(list) - maxSnapshots; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", more), "", ""})
	}
	text := table([]string{"Name", "Taken", "Note"}, rows)
	g.Row.Hint(listedKey, listed(g.Proxmox, text, resource.Day.Format(oldest(list))))
	return text, true
}

func oldest(list []proxmox.GuestSnapshot) time.Time {
	if i := slices.IndexFunc(list, func(s proxmox.GuestSnapshot) bool { return !s.Taken.IsZero() }); i >= 0 {
		return list[i].Taken
	}
	return time.Time{}
}

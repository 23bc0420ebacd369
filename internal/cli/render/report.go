package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// briefRows is the most rows of one list that a summary shows.
const briefRows = 20

// Plan writes all that each pass would do. A pass's Error is left to the caller.
func Plan(w io.Writer, reports []*model.Report, opts Options) error {
	p := &printer{Options: opts}
	for _, r := range reports {
		if r.Error != "" {
			continue
		}
		if len(reports) > 1 {
			p.paragraph(bold, "== "+clusterTitle(r.Cluster, r.ClusterName)+" ==")
		}
		p.groups("Push to Proxmox", groups(r.Changes, model.Proxmox))
		p.groups("Mirror to NetBox", groups(r.Changes, model.NetBox))
		p.outstanding(r, 0)
		p.paragraph(plain, upper(totals(r, true))+".")
	}
	return p.flush(w)
}

// Summary writes what each pass did, with long lists cut short unless Verbose.
func Summary(w io.Writer, reports []*model.Report, opts Options) error {
	p, limit := &printer{Options: opts}, briefRows
	if opts.Verbose {
		limit = 0
	}
	for _, r := range reports {
		if r.Error != "" && len(r.Changes) == 0 {
			continue
		}
		if !r.DryRun {
			p.groups("Pushed to Proxmox", groups(r.Changes, model.Proxmox))
			if opts.Verbose {
				p.groups("Mirrored to NetBox", groups(r.Changes, model.NetBox))
			} else if countMirrored(r.Changes) <= briefRows {
				p.groups("Mirrored to NetBox", groups(slices.DeleteFunc(slices.Clone(r.Changes), isShared), model.NetBox))
			}
		}
		p.outstanding(r, limit)
		name := cmp.Or(r.ClusterName, r.Cluster)
		if len(reports) > 1 {
			name = clusterTitle(r.Cluster, r.ClusterName)
		}
		p.paragraph(plain, fmt.Sprintf("%s: %s%s.", name, totals(r, r.DryRun), ending(r)))
	}
	return p.flush(w)
}

// clusterTitle names a cluster as Proxmox does, and adds its label, which --cluster takes.
func clusterTitle(label, name string) string {
	if name == "" || name == label {
		return label
	}
	return name + " (" + label + ")"
}

func ending(r *model.Report) string {
	objects := lo.SumBy(r.Objects, func(c model.Count) int { return c.Count })
	text := fmt.Sprintf(" (%s, %.1f s)", plural(objects, "object", "objects"), r.Seconds)
	switch {
	case r.Error != "":
		return ", and then the pass failed"
	case r.DryRun:
		return text + "; dry_run is set, so nothing was written"
	case r.Unsettled:
		return text + "; some work is still under way, and the next pass carries it on"
	}
	return text
}

// outstanding writes what a pass left undone.
func (p *printer) outstanding(r *model.Report, limit int) {
	if a := r.Adoption; a.Rows > 0 {
		p.paragraph(bold, "Takeover")
		p.line(plain, fmt.Sprintf("  %s, with changes to %s, %s and %s", plural(a.Rows, "existing row", "existing rows"),
			plural(a.Names, "name", "names"), plural(a.Statuses, "status", "statuses"), plural(a.PrimaryIPs, "primary IP", "primary IPs")))
	}
	if r.Guard != nil {
		if limit == 0 {
			p.groups("Held by a guard: push to Proxmox", groups(r.Guard.Changes, model.Proxmox))
			p.groups("Held by a guard: mirror to NetBox", groups(r.Guard.Changes, model.NetBox))
		}
		p.paragraph(bold, "Guard")
		for _, reason := range r.Guard.Reasons {
			p.line(red, "  ! "+reason)
		}
		if limit > 0 {
			p.line(plain, detailIndent+"To see them: pvebox plan")
		}
		p.line(plain, detailIndent+"To let exactly these changes through: pvebox sync --once --accept "+r.Guard.Hash)
	}
	remarks, held := lo.FilterReject(r.Holds, func(h model.Hold, _ int) bool { return h.Status.Healthy() })
	p.holds("Held", "!", held, limit)
	p.holds("Remarks", "*", remarks, limit)
	for i, u := range r.Unread {
		if i == 0 {
			p.paragraph(bold, "Not read")
		}
		if i == limit && limit > 0 {
			p.line(plain, fmt.Sprintf("  and %d more; --verbose lists them all", len(r.Unread)-i))
			break
		}
		p.line(plain, "  ? "+u.What+": "+u.Reason)
	}
}

// isShared is true of a row that belongs to no one object, such as a tag.
func isShared(c model.Change) bool { return c.Key.Kind() == model.KindShared }

// countMirrored counts the objects that have a change in NetBox.
func countMirrored(changes []model.Change) int {
	mirrored := map[model.Key]bool{}
	for _, c := range changes {
		if c.Target == model.NetBox && !isShared(c) {
			mirrored[c.Key] = true
		}
	}
	return len(mirrored)
}

// countActions counts each object once: a VM with a new disk is one update, and
// so is a push with the status that it leaves on the row.
func countActions(changes []model.Change) map[model.Action]int {
	actions := map[model.Key]model.Action{}
	for _, c := range changes {
		if !isShared(c) {
			actions[c.Key] = weightier(cmp.Or(actions[c.Key], model.ActionUpdate), c)
		}
	}
	return lo.CountValues(lo.Values(actions))
}

func totals(r *model.Report, planned bool) string {
	count := countActions(r.Changes)
	var parts []string
	add := func(n int, what string) {
		if n > 0 {
			parts = append(parts, strconv.Itoa(n)+" "+what)
		}
	}
	for _, action := range []model.Action{
		model.ActionCreate, model.ActionAdopt, model.ActionUpdate, model.ActionOrphan, model.ActionDelete, model.ActionDestroy,
	} {
		if planned {
			add(count[action], "to "+string(action))
		} else {
			add(count[action], strings.TrimSuffix(string(action), "e")+"ed")
		}
	}
	if shared := lo.CountBy(r.Changes, isShared); shared > 0 {
		parts = append(parts, plural(shared, "shared row", "shared rows"))
	}
	if len(parts) == 0 {
		parts = []string{"no changes"}
	}
	held, failed := heldObjects(r)
	add(held, "held")
	add(failed, "failed")
	add(unreadObjects(r.Unread), "not read")
	return strings.Join(parts, ", ")
}

func heldObjects(r *model.Report) (held, failed int) {
	hasFailed := lo.SliceToMap(cmp.Or(r.Guard, &model.GuardHold{}).Changes, func(c model.Change) (model.Key, bool) { return c.Key, false })
	for _, h := range r.Holds {
		if h.Status == model.Failed && !hasFailed[h.Key] {
			failed++
		}
		// The cluster only tells of a held plan, whose objects are counted already.
		if !h.Status.Healthy() && h.Field != model.HeldPlan {
			hasFailed[h.Key] = hasFailed[h.Key] || h.Status == model.Failed
		}
	}
	return len(hasFailed) - failed, failed
}

// unreadObjects counts "12 guests on node pve3" as 12, and the like of "SDN" as 1.
func unreadObjects(unread []model.Unread) (total int) {
	for _, u := range unread {
		first, _, _ := strings.Cut(u.What, " ")
		n, _ := strconv.Atoi(first)
		total += max(n, 1)
	}
	return total
}

func upper(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

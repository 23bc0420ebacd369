package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
)

const (
	detailIndent = "      "
	maxValue     = 60
)

// group is all that changes about one object on one side.
type group struct {
	model.Object
	target model.Side
	// action is what happens to the object as a whole.
	action  model.Action
	changes []model.Change
}

// weight orders the actions by which says most about an object.
var weight = []model.Action{
	model.ActionUpdate, model.ActionAdopt, model.ActionOrphan, model.ActionCreate, model.ActionDelete, model.ActionDestroy,
}

// weightier is what happens to an object as a whole, given one more of its changes.
func weightier(action model.Action, c model.Change) model.Action {
	if c.Part == "" && slices.Index(weight, c.Action) > slices.Index(weight, action) {
		return c.Action
	}
	return action
}

// groups sorts changes by object, and keeps the order within each.
func groups(changes []model.Change, target model.Side) (list []group) {
	var ofTarget []model.Change
	for _, c := range changes {
		if c.Target == target {
			ofTarget = append(ofTarget, c)
		}
	}
	slices.SortStableFunc(ofTarget, func(a, b model.Change) int { return a.Key.Compare(b.Key) })
	for _, c := range ofTarget {
		if len(list) == 0 || list[len(list)-1].Key != c.Key {
			list = append(list, group{Object: c.Object, target: target, action: model.ActionUpdate})
		}
		g := &list[len(list)-1]
		g.changes, g.action = append(g.changes, c), weightier(g.action, c)
	}
	return list
}

func title(o model.Object) string {
	if o.Key.Kind() == model.KindShared {
		return "shared rows"
	}
	if o.Name == "" || strings.EqualFold(o.Name, o.Key.ID()) {
		return string(o.Key)
	}
	return string(o.Key) + " " + o.Name
}

// mark gives an action's sign, and its word where the sign does not say enough.
func mark(action model.Action) (sign, word string, c color) {
	switch action {
	case model.ActionCreate:
		return "+", "", green
	case model.ActionUpdate:
		return "~", "", yellow
	case model.ActionDelete:
		return "-", "", red
	case model.ActionDestroy, model.ActionOrphan:
		return "-", ": " + string(action), red
	}
	return "~", ": " + string(action), yellow
}

func (p *printer) groups(heading string, list []group) {
	if len(list) == 0 {
		return
	}
	p.paragraph(bold, heading)
	for _, g := range list {
		sign, word, c := mark(g.action)
		p.line(c, "  "+sign+" "+title(g.Object)+word)
		for _, change := range fold(g.changes) {
			p.change(g, change)
		}
	}
}

func (p *printer) change(g group, c model.Change) {
	// A first pass has thousands of these, and they only repeat Proxmox.
	if g.target == model.NetBox && g.action == model.ActionCreate && c.Action == model.ActionCreate && !p.Verbose {
		if c.Note != "" {
			p.line(plain, detailIndent+strings.TrimPrefix(c.Part+": "+c.Note, ": "))
		}
		return
	}
	indent := detailIndent
	switch sign, word, _ := mark(c.Action); {
	case c.Part != "":
		p.line(plain, indent+sign+" "+c.Part+word)
		indent += "    "
	case c.Action != g.action && c.Action != model.ActionUpdate:
		p.line(plain, indent+string(c.Action))
	}
	width := 6
	for _, f := range c.Fields {
		width = max(width, len(f.Name))
	}
	for _, f := range c.Fields {
		p.line(plain, fmt.Sprintf("%s%-*s  %s%s", indent, width, f.Name, p.transition(c.Action, f), why(f)))
	}
	if c.Note != "" {
		p.line(plain, indent+c.Note)
	}
}

// transition gives "4096 -> 8192 MiB": a shared unit is written once.
func (p *printer) transition(action model.Action, f model.FieldChange) string {
	if action == model.ActionCreate && f.Old == "" {
		return p.value(f.New, maxValue)
	}
	old := f.Old
	if number, unit, ok := strings.Cut(old, " "); ok && strings.HasSuffix(f.New, " "+unit) {
		if _, err := strconv.ParseFloat(number, 64); err == nil {
			old = number
		}
	}
	return p.value(old, maxValue) + " -> " + p.value(f.New, maxValue)
}

func why(f model.FieldChange) string {
	reason := f.Reason
	if f.Restart {
		reason = strings.TrimPrefix(reason+"; needs a restart", "; ")
	}
	if reason == "" {
		return ""
	}
	return "  (" + reason + ")"
}

// holds lists each object once for each of its statuses. limit 0 means all.
func (p *printer) holds(heading, sign string, holds []model.Hold, limit int) {
	if len(holds) == 0 {
		return
	}
	p.paragraph(bold, heading)
	holds = slices.SortedStableFunc(slices.Values(holds), func(a, b model.Hold) int {
		return cmp.Or(a.Key.Compare(b.Key), slices.Index(model.Statuses, b.Status)-slices.Index(model.Statuses, a.Status))
	})
	for i, h := range holds {
		if i == limit && limit > 0 {
			p.line(plain, fmt.Sprintf(`  and %d more; --verbose lists them all`, len(holds)-i))
			return
		}
		switch {
		case i > 0 && h.Key == holds[i-1].Key && h.Status == holds[i-1].Status:
		case h.Status.Healthy():
			p.line(plain, "  "+sign+" "+title(h.Object))
		default:
			p.line(red, "  "+sign+" "+title(h.Object)+": "+string(h.Status))
		}
		// A command gets a line of its own, so that it can be copied.
		reason, command, found := strings.Cut(h.Reason, " Run: ")
		if h.Field != "" {
			reason = fmt.Sprintf("%-6s  %s", h.Field, reason)
		}
		p.line(plain, detailIndent+reason)
		if found {
			p.line(plain, detailIndent+"Run: "+command)
		}
	}
}

package resource

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Acting is what an action on an object's row means for its merge and its pushes.
type Acting struct {
	// Offered is true if the row has the field for actions, so that a message may point to it.
	Offered bool
	// Choice is a side that a person has chosen on the row. Matched is true once it has met a field.
	Choice  *Resolve
	Matched bool
	// Spared is a field that the choice does not reach.
	Spared string
	// Restored is true if pvebox has rolled the guest back: what has changed in Proxmox is then no drift.
	Restored bool
	// Clears are the custom fields that go with any write of the state.
	Clears netbox.Attrs
}

// resolution is the side that the row's action chooses for a field, or "".
func (a *Acting) resolution(field string) model.Side {
	if a.Choice == nil || !a.Choice.covers(field) {
		return ""
	}
	if a.Matched = true; field != "" && field == a.Spared {
		return ""
	}
	return a.Choice.Use
}

// TakesProxmoxsSide reports whether the row's action is use-proxmox.
func (a *Acting) TakesProxmoxsSide() bool { return a.Choice != nil && a.Choice.Use == model.Proxmox }

// RetryHint follows the reason of a failure that backs off.
func (a *Acting) RetryHint() string {
	if !a.Offered {
		return ""
	}
	return ". To try again at once, choose the Action retry"
}

// Step is the start of a next step that names an action, and is followed by the command that does the same.
func (a *Acting) Step(action string) string {
	if !a.Offered {
		return "run"
	}
	return "choose the Action " + action + ", or run"
}

func (r *Resolve) covers(field string) bool {
	return r.Field == "" || r.Field == field || strings.HasPrefix(field, r.Field+".")
}

// TellAction journals what became of an action, ahead of the row's own write.
func (r *Row) TellAction(a *model.TakenAction) {
	text, tone := "The action "+code(strings.TrimSpace(string(a.Word)+" "+a.Name)), netbox.ToneWarning
	if a.By != "" {
		text += ", which " + code(a.By) + " asked for,"
	}
	switch a.Outcome {
	case model.ActionDone:
		text, tone = text+" is done", netbox.ToneSuccess
	case model.ActionFailed:
		text, tone = text+" failed", netbox.ToneDanger
	default:
		text += " was not run"
	}
	if a.Reason == "" {
		text += "."
	} else {
		text += ": " + code(a.Reason)
	}
	entry := netbox.NewEntry(r.Op.Model, r.Ref(), tone, text, model.Hash("action", a.ID, string(a.Outcome)))
	if r.Object.Write(entry, model.Change{}) && r.Op.Stage == netbox.StageRows {
		r.Op.After = append(r.Op.After, entry)
	}
}

// SkipEntry keeps a hold out of the journal, which has it in other words.
func (r *Row) SkipEntry(h model.Hold) {
	for _, m := range holdMatters([]model.Hold{h}) {
		if !slices.Contains(r.Next.Noted, m.id) {
			r.Next.Noted = append(r.Next.Noted, m.id)
		}
	}
}

// keepAction carries an action over from a write that NetBox refused, so that it is still cleared and told.
func (r *Row) keepAction(refused *Row) {
	r.Next.KnownTasks = refused.Next.KnownTasks
	if refused.Next.Action == nil {
		return
	}
	a, acting := *refused.Next.Action, r.Object.Acting
	a.Restored, r.Next.Action = acting.Restored, &a
	for name, value := range acting.Clears {
		r.SetCustom(name, value)
	}
}

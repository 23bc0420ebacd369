package resource

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// This file tells of a guard's hold: once, on the cluster's row, to which the held rows point.

// AcceptLabel is what the cluster's form calls the field that takes a hash.
const AcceptLabel = "Accept held plan"

const (
	seeTheCluster = "a guard holds this until an operator accepts it; the cluster's sync message says why, and how"
	// These bound how many objects the message names, and how many changes the journal lists.
	maxNamed, maxListed = 3, 200
)

// HoldGuarded tells the row that a guard holds it, and why if that is its own doing. Only the cluster's row calls for a person.
func (o *Object) HoldGuarded(why ...string) {
	if o.Key.Kind() != model.KindCluster && !slices.ContainsFunc(o.Holds, pointsToCluster) {
		o.Hold(model.Waiting, "", strings.Join(append(why, seeTheCluster), ", so "))
	}
}

func pointsToCluster(h model.Hold) bool { return strings.HasSuffix(h.Reason, seeTheCluster) }

// TellHold puts the held plan on the cluster's row and, if it is a new one, in its journal. It returns what has been told.
func TellHold(o *Object, told model.ToldHold) model.ToldHold {
	hold := o.Plan.Hold
	if len(o.Plan.HeldChanges()) == 0 || o.Row.IsNew() {
		return model.ToldHold{}
	}
	if hold == nil {
		return told // What is held cannot be seen in this pass.
	}
	next := o.Plan.howToAccept(hold.Hash)
	if told.Hash != hold.Hash {
		told.Hash, told.Why = hold.Hash, strings.Join(hold.Reasons, ". ")
		state := o.Row.Next
		text := fmt.Sprintf("A guard holds the plan %s: %s.\n\n%s\n\n%s.", code(hold.Hash), told.Why, listChanges(hold.Changes), next)
		o.Write(netbox.NewEntry(netbox.Clusters, o.Row.Ref(), netbox.ToneWarning, text, model.Hash(hold.Hash, strconv.Itoa(state.Notes))), model.Change{})
		state.Notes++
	}
	if told.Refused != "" {
		o.Hold(model.Blocked, model.HeldPlan, told.Refused)
	}
	o.Hold(model.Blocked, model.HeldPlan, fmt.Sprintf("a guard holds changes to %s, as %s. The journal lists them. %s", nameSome(hold.Changes), model.Line(told.Why, 240), next))
	return told
}

func (p *Plan) howToAccept(hash string) string {
	if p.Settings.Guards.AcceptInNetBox && p.Catalog.Field(netbox.FieldAccept) != nil {
		return fmt.Sprintf("To let them through, edit this cluster and enter %s under %q; or take the edits back", hash, AcceptLabel)
	}
	return fmt.Sprintf("To let them through, ask pvebox's administrator to accept the plan %s; or take the edits back", hash)
}

func nameOfChanged(c model.Change) string { return cmp.Or(c.Name, string(c.Key)) }

func nameSome(changes []model.Change) string {
	objects := lo.UniqBy(changes, func(c model.Change) model.Key { return c.Key })
	names := lo.Map(objects[:min(len(objects), maxNamed)], func(c model.Change, _ int) string { return model.Line(nameOfChanged(c), 40) })
	if more := len(objects) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

// listChanges is Markdown, with a line for each change.
func listChanges(changes []model.Change) string {
	lines := lo.Map(changes[:min(len(changes), maxListed)], func(c model.Change, _ int) string {
		details := lo.Map(c.Fields, func(f model.FieldChange, _ int) string {
			return fmt.Sprintf("%s %s→ %s", f.Name, strings.TrimLeft(model.Line(f.Old, 60)+" ", " "), cmp.Or(model.Line(f.New, 60), "nothing"))
		})
		detail := strings.Join(lo.Compact(append([]string{c.Part, c.Note}, details...)), "; ")
		return strings.TrimSuffix(fmt.Sprintf("- %s %s: %s", c.Action, code(nameOfChanged(c)), code(model.Line(detail, 400))), ": ")
	})
	if more := len(changes) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more", more))
	}
	return strings.Join(lines, "\n")
}

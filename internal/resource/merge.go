package resource

import (
	"fmt"
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/plan"
)

// IntentPrefix starts the baseline's name for a key of the config context.
const IntentPrefix = "@"

// Merge decides each field of a table for one row, and acts on it.
func Merge[T any](r *Row, t T, table []Field[T]) {
	for _, f := range table {
		f.Merge(r, t)
	}
}

// Merge implements [Field].
func (f *FieldOf[T, V]) Merge(r *Row, t T) {
	o := r.Object
	if f.Owner != model.OwnedByIntent && o.Plan.Settings.Skips(f.Name) && (!r.IsNew() || f.Name != "name") {
		return
	}
	m := merging[T, V]{row: r, field: f, target: t, name: r.Prefix + f.Name, key: f.Name}
	if f.Owner == model.OwnedByIntent && r == o.Row {
		m.key = IntentPrefix + f.Name
	}
	m.read()
	outcome := m.decide()
	if o.Seen != nil && m.Proxmox.Known {
		o.Seen[m.name] = model.Agreed(m.Proxmox.Text, m.Proxmox.Text)
	}
	holds := len(o.Holds)
	m.act(outcome)
	if o.Plan.Explain == o.Key && (m.Proxmox.Known || f.Class != "") {
		m.explain(outcome, o.Holds[holds:])
	}
}

// merging is one field of one row.
type merging[T, V any] struct {
	plan.Case
	row    *Row
	field  *FieldOf[T, V]
	target T
	// shown is what a mirror would write, and wanted what a push would.
	shown, wanted V
	// name is the field's among all of the object's, and key its name in the row's baseline.
	name, key string
	// temporary is true if the policy holds for this pass only.
	temporary bool
}

func (m *merging[T, V]) is(trait Traits) bool { return m.field.Traits&trait != 0 }

func (m *merging[T, V]) read() {
	f, r, o := m.field, m.row, m.row.Object
	have, known := f.Proxmox(m.target)
	m.Proxmox, m.Owner = model.Value{Text: f.Codec.Format(have), Known: known}, f.Owner
	m.wanted, m.NetBox = f.Home.get(r, m.target, f.Codec)
	if r.IsNew() && f.Owner != model.OwnedByIntent {
		m.wanted, m.NetBox = *new(V), model.Text("")
	}
	if !m.Proxmox.Known || !m.NetBox.Known {
		return
	}
	p, n := m.Proxmox.Text, m.NetBox.Text
	if m.shown, m.Shown = have, p; f.Shown != nil {
		m.shown = f.Shown(m.target, have)
		m.Shown = f.Codec.Format(m.shown)
	}
	if base, ok := r.Next.Base[m.key]; ok {
		m.Base = &base
	}
	m.Alike = n != m.Shown && f.Alike != nil && f.Alike(m.target, have, m.wanted)
	if m.is(KeepWhenUnset) && p == "" && !r.Next.Created {
		m.Owner = model.Shared
	}
	refill := m.is(Refilled) && n == ""
	m.Managed = o.Managed && f.Class != "" && !r.IsNew() && !refill
	if !m.Managed {
		return
	}
	m.Building = o.Building
	m.Fresh = r.Fresh || f.Owner == model.OwnedByIntent && r.Old != nil
	m.Policy, m.temporary = o.policy(m.name, f.Alias, m.is(AdoptsByDefault))
	cannotRevert := f.Class == model.Manual || f.Class == model.Immutable || f.Class == model.GrowOnly || f.Adopts != nil && f.Adopts(m.target)
	if cannotRevert && f.Owner != model.OwnedByIntent && (m.Policy == model.Revert || f.Class == model.GrowOnly) {
		m.Policy = model.Adopt
	}
	m.Exceeds = f.Exceeds != nil && f.Exceeds(have, m.wanted)
	// What Proxmox made of a value that it has just been sent is the baseline.
	m.Alike = m.Alike || m.is(Rewritten) && o.wasSent(m.name, n)
}

func (m *merging[T, V]) decide() plan.Outcome {
	merged := plan.Merge(m.Case)
	switch outcome := m.row.Object.resolve(m.name, merged); {
	case outcome == merged:
		return merged
	case outcome == plan.Revert:
		// From here on it reads as an edit in NetBox, even if the push must wait.
		m.row.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
		return plan.Revert
	case m.field.Home.writable():
		return plan.Mirror
	}
	return plan.Agree
}

func (m *merging[T, V]) act(outcome plan.Outcome) {
	r, o, f := m.row, m.row.Object, m.field
	// A field that is only ever overwritten needs no baseline.
	remembered := f.Class != "" || f.Owner != model.OwnedByProxmox || f.Alike != nil || m.is(KeepWhenUnset)
	switch outcome {
	case plan.Agree:
		if remembered {
			r.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.NetBox.Text))
		}
	case plan.Mirror:
		if err := f.Home.set(r, m.target, f.Codec, m.shown); err != nil {
			o.HoldFor(m.name, err)
			return
		}
		if brief := f.Codec.Brief; brief != nil {
			r.Changed(f.Name, brief(m.NetBox.Text, m.Shown), brief(m.Shown, m.NetBox.Text))
		} else {
			r.Changed(f.Name, m.NetBox.Text, m.Shown)
		}
		if remembered {
			r.SetMirroredBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
		}
	case plan.Push, plan.Revert:
		m.push(outcome == plan.Revert)
	case plan.Drifted:
		o.Hold(model.Drifted, m.name, fmt.Sprintf("changed in Proxmox to %s; NetBox has %s. %s",
			m.quote(m.Proxmox.Text), m.quote(m.NetBox.Text), o.ResolveHint()))
	case plan.Conflict:
		o.Hold(model.Conflict, m.name, fmt.Sprintf("Proxmox has %s, NetBox has %s, and neither may overwrite the other. %s",
			m.quote(m.Proxmox.Text), m.quote(m.NetBox.Text), o.ResolveHint()))
		if m.Base == nil || m.temporary {
			// Otherwise the next pass would take it for a new wish, or revert it.
			r.SetBase(m.key, model.Pair{Lost: true})
		}
	}
}

func (m *merging[T, V]) push(revert bool) {
	o, f := m.row.Object, m.field
	if m.Base == nil && !o.Building {
		// A wish that has to wait must still read as one in the next pass.
		m.row.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
	}
	if f.Class != model.Manual && f.Class != model.Immutable && !o.Allows(m.name, f.Permit) {
		return
	}
	if err := f.Push(m.target, m.wanted); err != nil {
		o.HoldFor(m.name, err)
		return
	}
	wish := DesiredChange{Revert: revert, Unlisted: m.is(Unlisted), Value: model.Agreed(m.Proxmox.Text, m.NetBox.Text)}
	wish.Name, wish.Class = m.name, f.Class
	wish.Old, wish.New = m.show(m.Proxmox.Text), m.show(m.NetBox.Text)
	wish.Restart = f.Class == model.InPlaceReboot && (f.Live == nil || !f.Live(m.target))
	o.Desire(wish)
}

func (m *merging[T, V]) show(value string) string {
	if m.is(Secret) && value != "" {
		return "[hidden]"
	}
	return value
}

func (m *merging[T, V]) quote(value string) string {
	if value == "" {
		return "nothing"
	}
	return strconv.Quote(model.Line(m.show(value), 120))
}

func (m *merging[T, V]) explain(outcome plan.Outcome, holds []model.Hold) {
	side := func(v model.Value) string {
		if !v.Known {
			return "(unknown)"
		}
		return model.Line(m.show(v.Text), 200)
	}
	line := model.FieldExplained{Name: m.name, Proxmox: side(m.Proxmox), NetBox: side(m.NetBox), Owner: m.Owner, Next: string(outcome)}
	if m.Base != nil {
		line.Baseline = m.show(m.Base.String())
	}
	if len(holds) > 0 {
		line.Next = "hold: " + string(holds[0].Status)
	}
	m.row.Object.Fields = append(m.row.Object.Fields, line)
}

// SetBase records a baseline that holds whether or not the row's other fields are written.
func (r *Row) SetBase(key string, pair model.Pair) {
	if r.Next.Base == nil {
		r.Next.Base = model.Baseline{}
	}
	r.Next.Base[key] = pair
}

// SetMirroredBase records a baseline that holds only once the mirrored value is written.
func (r *Row) SetMirroredBase(key string, pair model.Pair) {
	if r.IsNew() {
		r.SetBase(key, pair) // Nothing is pushed for it, so nothing records its state ahead of its values.
		return
	}
	if r.unsafe == nil {
		r.unsafe = map[string]*model.Pair{}
	}
	if _, kept := r.unsafe[key]; !kept {
		r.unsafe[key] = nil
		if old, ok := r.Next.Base[key]; ok {
			r.unsafe[key] = &old
		}
	}
	r.SetBase(key, pair)
}

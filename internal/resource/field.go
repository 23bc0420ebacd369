package resource

import (
	"fmt"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/plan"
)

// Field is one row of a handler's table. T holds both sides of one object.
type Field[T any] struct {
	Name string
	// Doc says, for the field reference, where the value is on each side.
	Doc   string
	Owner model.Owner
	// Class is empty for a field that is only mirrored.
	Class model.Class
	// Permit is the word of push.allow that a push needs, if not "configure".
	Permit model.Permit
	// Alias is another name for the field in on_drift.
	Alias string

	// Proxmox and NetBox read the value in its canonical form.
	Proxmox, NetBox func(T) model.Value
	// Mirror writes a value to the row. Push puts one into the next write to
	// Proxmox; for a manual or immutable field it only says what to do instead.
	Mirror, Push func(T, string) error

	// Shown, if set, is what NetBox holds for a value of Proxmox's.
	Shown func(T, string) string
	// Alike, if set, reports whether two values differ only in form.
	Alike func(t T, proxmox, netbox string) bool
	// Live, if set, reports whether a change that can need a restart needs none here.
	Live func(T) bool
	// Adopts, if set, reports whether drift cannot be reverted, so is adopted.
	Adopts func(T) bool

	Traits Traits
}

// Traits are the ways in which a field departs from the plain merge.
type Traits uint8

// The traits.
const (
	// AdoptsByDefault fields follow Proxmox unless their own on_drift says otherwise.
	AdoptsByDefault Traits = 1 << iota
	// Refilled fields are mirrored again when they are emptied.
	Refilled
	// Gentle fields keep a person's value on an adopted row while Proxmox has none.
	Gentle
	// Rewritten fields may read back in another form than was sent.
	Rewritten
	// Unlisted changes need a restart, though Proxmox does not list them as pending.
	Unlisted
	// Secret values are never shown.
	Secret
)

// Positive is a number that is not set when it is zero.
func Positive[N int | int64](n N) model.Value {
	if n <= 0 {
		return model.Text("")
	}
	return model.Number(n)
}

// IntentPrefix starts the baseline's name for a key of the config context.
const IntentPrefix = "@"

// Merge decides each field of a table for one row, and acts on it.
func Merge[T any](r *Row, t T, table []Field[T]) {
	for i := range table {
		MergeField(r, t, &table[i], table[i].Name)
	}
}

// MergeField decides one field, under a name that may hold a slot.
func MergeField[T any](r *Row, t T, f *Field[T], name string) {
	o := r.Object
	if f.Owner != model.OwnedByIntent && o.Pass.Settings.Skips(f.Name) && (!r.IsNew() || f.Name != "name") {
		return
	}
	m := merging[T]{row: r, field: f, target: t, name: name, key: name}
	if f.Owner == model.OwnedByIntent && r == o.Row {
		m.key = IntentPrefix + name
	}
	m.read()
	outcome := m.resolve(plan.Merge(m.Case))
	if o.Seen != nil && m.Proxmox.Known {
		o.Seen[r.Prefix+name] = model.Agreed(m.Proxmox.Text, m.Proxmox.Text)
	}
	holds := len(o.Holds)
	m.act(outcome)
	if o.Pass.Explain == o.Key && (m.Proxmox.Known || f.Class != "") {
		m.explain(outcome, o.Holds[holds:])
	}
}

// merging is one field of one row.
type merging[T any] struct {
	plan.Case
	row    *Row
	field  *Field[T]
	target T
	// name is the field's, and key its name in the baseline.
	name, key string
	// temporary is true if the policy holds for this pass only.
	temporary bool
}

func (m *merging[T]) is(trait Traits) bool { return m.field.Traits&trait != 0 }

func (m *merging[T]) fullName() string { return m.row.Prefix + m.name }

func (m *merging[T]) read() {
	f, r, o := m.field, m.row, m.row.Object
	m.Proxmox, m.NetBox, m.Owner = f.Proxmox(m.target), f.NetBox(m.target), f.Owner
	if r.IsNew() && f.Owner != model.OwnedByIntent {
		m.NetBox = model.Text("")
	}
	if !m.Proxmox.Known || !m.NetBox.Known {
		return
	}
	p, n := m.Proxmox.Text, m.NetBox.Text
	if m.Shown = p; f.Shown != nil {
		m.Shown = f.Shown(m.target, p)
	}
	if base, ok := r.Next.Base[m.key]; ok {
		m.Base = &base
	}
	m.Alike = n != m.Shown && f.Alike != nil && f.Alike(m.target, p, n)
	if m.is(Gentle) && p == "" && !r.Next.Created {
		m.Owner = model.Shared
	}
	refill := m.is(Refilled) && n == ""
	m.Managed = o.Managed && f.Class != "" && !r.IsNew() && !refill
	if !m.Managed {
		return
	}
	m.Building = o.Building
	m.Fresh = r.Fresh || f.Owner == model.OwnedByIntent && r.Old != nil
	m.Policy, m.temporary = o.Policy(m.fullName(), f.Alias, m.is(AdoptsByDefault))
	cannotRevert := f.Class == model.Manual || f.Class == model.Immutable || f.Class == model.GrowOnly || f.Adopts != nil && f.Adopts(m.target)
	if cannotRevert && f.Owner != model.OwnedByIntent && (m.Policy == model.Revert || f.Class == model.GrowOnly) {
		m.Policy = model.Adopt
	}
	if f.Class == model.GrowOnly {
		have, _ := strconv.ParseInt(p, 10, 64)
		want, _ := strconv.ParseInt(n, 10, 64)
		m.Exceeds = have > want
	}
	// What Proxmox made of a value that it has just been sent is the baseline.
	m.Alike = m.Alike || m.is(Rewritten) && o.wasSent(m.fullName(), n)
}

// Policy says what follows drift in a field, and whether that is for this pass only.
func (o *Object) Policy(name, alias string, adoptsByDefault bool) (policy model.Policy, temporary bool) {
	switch {
	case o.Pass.OnDrift != "":
		return o.Pass.OnDrift, true
	case o.Row.Old == nil || !o.Row.Old.Managed:
		// The row may be stale when it is tagged, and must revert nothing.
		return model.Adopt, true
	}
	names := []string{name, alias, name[strings.LastIndexByte(name, '.')+1:]}
	for rest := name; strings.Contains(rest, "."); {
		rest = rest[:strings.LastIndexByte(rest, '.')]
		names = append(names, rest)
	}
	for _, name := range names {
		if policy, ok := o.Drift[name]; ok {
			return policy, false
		}
	}
	if adoptsByDefault {
		return model.Adopt, false
	}
	if policy, ok := o.Drift["default"]; ok {
		return policy, false
	}
	return o.Pass.Settings.Push.OnDrift, false
}

// resolve applies a person's choice of side to a field on which they differ.
func (m *merging[T]) resolve(outcome plan.Outcome) plan.Outcome {
	if !m.Managed || outcome == plan.Agree || outcome == plan.Skip || outcome == plan.Mirror {
		return outcome
	}
	switch m.row.Object.Resolution(m.fullName()) {
	case model.Proxmox:
		if m.field.Mirror == nil {
			return plan.Agree
		}
		return plan.Mirror
	case model.NetBox:
		if outcome == plan.Conflict || outcome == plan.Drifted {
			// From here on it reads as an edit in NetBox, even if the push must wait.
			m.row.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
			return plan.Revert
		}
	}
	return outcome
}

func (m *merging[T]) act(outcome plan.Outcome) {
	r, o, f := m.row, m.row.Object, m.field
	// A field that is only ever overwritten needs no baseline.
	remembered := f.Class != "" || f.Owner != model.OwnedByProxmox || f.Alike != nil || m.is(Gentle)
	switch outcome {
	case plan.Agree:
		if remembered {
			r.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.NetBox.Text))
		}
	case plan.Mirror:
		if err := f.Mirror(m.target, m.Shown); err != nil {
			o.HoldFor(m.fullName(), err)
			return
		}
		r.Changed(m.name, m.NetBox.Text, m.Shown)
		if remembered {
			r.SetMirroredBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
		}
	case plan.Push, plan.Revert:
		m.push(outcome == plan.Revert)
	case plan.Drifted:
		o.Hold(model.Drifted, m.fullName(), fmt.Sprintf("changed in Proxmox to %s; NetBox has %s. %s",
			m.quote(m.Proxmox.Text), m.quote(m.NetBox.Text), o.ResolveHint()))
	case plan.Conflict:
		o.Hold(model.Conflict, m.fullName(), fmt.Sprintf("Proxmox has %s, NetBox has %s, and neither may overwrite the other. %s",
			m.quote(m.Proxmox.Text), m.quote(m.NetBox.Text), o.ResolveHint()))
		if m.Base == nil || m.temporary {
			// Otherwise the next pass would take it for a new wish, or revert it.
			r.SetBase(m.key, model.Pair{Lost: true})
		}
	}
}

func (m *merging[T]) push(revert bool) {
	o, f := m.row.Object, m.field
	if m.Base == nil && !o.Building {
		// A wish that has to wait must still read as one in the next pass.
		m.row.SetBase(m.key, model.Agreed(m.Proxmox.Text, m.Shown))
	}
	if f.Class != model.Manual && f.Class != model.Immutable && !o.Allows(m.fullName(), f.Permit) {
		return
	}
	if err := f.Push(m.target, m.NetBox.Text); err != nil {
		o.HoldFor(m.fullName(), err)
		return
	}
	wish := Wish{Revert: revert, Unlisted: m.is(Unlisted), Value: model.Agreed(m.Proxmox.Text, m.NetBox.Text)}
	wish.Name, wish.Class = m.fullName(), f.Class
	wish.Old, wish.New = m.show(m.Proxmox.Text), m.show(m.NetBox.Text)
	wish.Restart = f.Class == model.InPlaceReboot && (f.Live == nil || !f.Live(m.target))
	o.Wish(wish)
}

func (m *merging[T]) show(value string) string {
	if m.is(Secret) && value != "" {
		return "[hidden]"
	}
	return value
}

func (m *merging[T]) quote(value string) string {
	if value == "" {
		return "nothing"
	}
	return strconv.Quote(model.Line(m.show(value), 120))
}

func (m *merging[T]) explain(outcome plan.Outcome, holds []model.Hold) {
	side := func(v model.Value) string {
		if !v.Known {
			return "(unknown)"
		}
		return model.Line(m.show(v.Text), 200)
	}
	line := model.FieldExplained{Name: m.fullName(), Proxmox: side(m.Proxmox), NetBox: side(m.NetBox), Owner: m.Owner, Next: string(outcome)}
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
	if r.unsafe == nil {
		r.unsafe = map[string]*model.Pair{}
	}
	if _, kept := r.unsafe[key]; !kept {
		if old, ok := r.Next.Base[key]; ok {
			r.unsafe[key] = &old
		} else {
			r.unsafe[key] = nil
		}
	}
	r.SetBase(key, pair)
}

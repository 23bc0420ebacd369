package resource

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
)

// managedRow is the row of an object that was tagged before this pass.
func managedRow(policy model.Policy, use model.Side, base model.Baseline, custom netbox.Custom) *Row {
	settings := &model.Settings{Push: model.Push{Allow: []model.Permit{model.PermitConfigure}, OnDrift: policy}}
	pass := &Plan{Estate: &observe.Estate{Settings: settings}}
	o := pass.NewObject(model.GuestKey(model.KindQEMU, 100), "web")
	if o.Managed = true; use != "" {
		pass.Resolve = &Resolve{Name: string(o.Key), Use: use}
	}
	return o.Own(o.NewRow(netbox.VMs, netbox.StageVMs, &netbox.Row{Custom: custom}, &model.State{Managed: true, Base: base}, ""))
}

// result says all that merging the field "f" has done.
func result(t *testing.T, r *Row) string {
	t.Helper()
	var parts []string
	for _, attrs := range []netbox.Attrs{r.Op.Body.Attrs(), r.Op.Body.Custom()} {
		for name, attr := range attrs {
			raw, err := attr.MarshalJSON()
			if err != nil {
				t.Fatal(err)
			}
			parts = append(parts, fmt.Sprintf("write %s=%s", name, raw))
		}
	}
	for _, w := range r.Object.Desired {
		parts = append(parts, fmt.Sprintf("wish %s>%s (%s)", w.Old, w.New, w.Reason))
	}
	for _, hold := range r.Object.Holds {
		parts = append(parts, "hold "+string(hold.Status))
	}
	if base, ok := r.Next.Base["f"]; ok {
		parts = append(parts, "base "+base.String())
	}
	return strings.Join(parts, "; ")
}

func TestAFieldIsWrittenWishedOrHeld(t *testing.T) {
	type sides struct{ proxmox, netbox, pushed int64 }
	type field = FieldOf[*sides, int64]
	const unknown = -1
	for _, c := range []struct {
		name            string
		policy          model.Policy
		use             model.Side
		base            string
		proxmox, netbox int64
		adjust          func(*field, *Row)
		want            string
	}{
		{name: "unchanged", base: "2", proxmox: 2, netbox: 2, want: "base 2"},
		{name: "same edit on both sides", base: "2", proxmox: 4, netbox: 4, want: "base 4"},
		{name: "edited in NetBox", base: "2", proxmox: 2, netbox: 4, want: "wish 2>4 (edited in NetBox); base 2"},
		{name: "emptied in NetBox", base: "2", proxmox: 2, want: "wish 2> (edited in NetBox); base 2"},
		{name: "drift is reverted", policy: model.Revert, base: "2", proxmox: 4, netbox: 2, want: "wish 4>2 (drift reverted); base 2"},
		{name: "drift is adopted", policy: model.Adopt, base: "2", proxmox: 4, netbox: 2, want: "write size=4; base 4"},
		{name: "drift is reported", policy: model.ReportOnly, base: "2", proxmox: 4, netbox: 2, want: "hold drifted; base 2"},
		{name: "removed in Proxmox", policy: model.Adopt, base: "2", netbox: 2, want: "write size=null; base "},
		{name: "Proxmox unreadable", policy: model.Adopt, base: "2", proxmox: unknown, netbox: 4, want: "base 2"},
		{name: "different edits", policy: model.Adopt, base: "2", proxmox: 4, netbox: 8, want: "hold conflict; base 2"},
		{name: "no baseline", policy: model.Revert, proxmox: 2, netbox: 4, want: "hold conflict; base lost"},
		{name: "no baseline, and an empty row", policy: model.Revert, proxmox: 2, want: "write size=2; base 2"},
		{name: "resolved for Proxmox", use: model.Proxmox, base: "2", proxmox: 4, netbox: 8, want: "write size=4; base 4"},
		{name: "resolved for NetBox", use: model.NetBox, base: "2", proxmox: 4, netbox: 8, want: "wish 4>8 (drift reverted); base 4"},
		{
			name: "resolved for Proxmox, with nowhere to write", use: model.Proxmox, base: "2", proxmox: 4, netbox: 8,
			adjust: func(f *field, _ *Row) { f.Home = Intent(func(s *sides) (int64, bool) { return s.netbox, true }) },
			want:   `base Proxmox "4", NetBox "8"`,
		},
		{
			name: "not tagged", base: "2", proxmox: 2, netbox: 4,
			adjust: func(_ *field, r *Row) { r.Object.Managed = false }, want: "write size=2; base 2",
		},
		{
			name: "skipped", base: "2", proxmox: 2, netbox: 4,
			adjust: func(_ *field, r *Row) { r.Object.Plan.Settings.Skip = []string{"f"} }, want: "base 2",
		},
		{
			name: "its word is not allowed", base: "2", proxmox: 2, netbox: 4,
			adjust: func(f *field, _ *Row) { f.Permit = model.PermitPower }, want: "hold blocked; base 2",
		},
		{
			name: "the push refuses", base: "2", proxmox: 2, netbox: 4,
			adjust: func(f *field, _ *Row) { f.Push = func(*sides, int64) error { return errors.New("no") } }, want: "hold blocked; base 2",
		},
		{
			name: "refilled", base: "2", proxmox: 2,
			adjust: func(f *field, _ *Row) { f.Traits = Refilled }, want: "write size=2; base 2",
		},
		{
			name: "grown past what is asked", policy: model.Revert, base: "2", proxmox: 10, netbox: 9,
			adjust: func(f *field, _ *Row) { f.Class, f.Exceeds = model.GrowOnly, func(a, b int64) bool { return a > b } },
			want:   "write size=10; base 10",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			base := model.Baseline{}
			if c.base != "" {
				base["f"] = model.Agreed(c.base, c.base)
			}
			r, s := managedRow(c.policy, c.use, base, nil), &sides{proxmox: c.proxmox, netbox: c.netbox, pushed: unknown}
			f := &field{
				Name: "f", Owner: model.OwnedByProxmox, Class: model.InPlace,
				Codec: Positive, Home: Attribute("size", func(s *sides) int64 { return s.netbox }),
				Proxmox: func(s *sides) (int64, bool) { return s.proxmox, s.proxmox != unknown },
				Push:    func(s *sides, n int64) error { s.pushed = n; return nil },
			}
			if c.adjust != nil {
				c.adjust(f, r)
			}
			f.Merge(r, s)
			if got := result(t, r); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if wished := len(r.Object.Desired) > 0; wished != (s.pushed == c.netbox) {
				t.Errorf("wished: %t, but pushed %d", wished, s.pushed)
			}
		})
	}
}

func TestAnEmptyCustomFieldIsNotFalse(t *testing.T) {
	for stored, want := range map[string]string{
		"":      "write pvebox_flag=false; base false",
		"false": "base false",
		"true":  "hold conflict; base lost",
	} {
		r := managedRow(model.Revert, "", nil, netbox.Custom{"pvebox_flag": stored})
		table := []Field[bool]{&FieldOf[bool, bool]{
			Name: "f", Owner: model.OwnedByProxmox, Class: model.InPlace,
			Codec: Flag, Home: CustomField[bool, bool]("pvebox_flag"), Proxmox: func(on bool) (bool, bool) { return on, true },
		}}
		Merge(r, false, table)
		if got := result(t, r); got != want {
			t.Errorf("with %q in NetBox: got %s, want %s", stored, got, want)
		}
		if got := Describe(table)[0].CustomField; got != "pvebox_flag" {
			t.Errorf("the field is said to live in %q", got)
		}
	}
}

func TestAPresenceIsDecidedLikeAField(t *testing.T) {
	inNetBox, both := Sides{NetBox: true}, &Sides{Proxmox: true, NetBox: true}
	for _, c := range []struct {
		name   string
		policy model.Policy
		use    model.Side
		was    *Sides
		want   plan.Outcome
	}{
		{"added in NetBox", model.Adopt, "", &Sides{}, plan.Push},
		{"always on one side", model.Revert, "", &inNetBox, plan.Agree},
		{"removal is reverted", model.Revert, "", both, plan.Revert},
		{"removal is adopted", model.Adopt, "", both, plan.Mirror},
		{"removal is reported", model.ReportOnly, "", both, plan.Drifted},
		{"never agreed", model.Revert, "", nil, plan.Conflict},
		{"resolved for NetBox", model.ReportOnly, model.NetBox, both, plan.Revert},
		{"resolved for Proxmox", model.Revert, model.Proxmox, both, plan.Mirror},
	} {
		o := managedRow(c.policy, c.use, nil, nil).Object
		if got := o.Decide(Presence{Name: "net0", Now: inNetBox, Was: c.was}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

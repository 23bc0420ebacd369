package plan

import (
	"slices"
	"testing"

	"pvebox/internal/model"
)

func changes(n int, risk Risk) []RiskyChange {
	all := make([]RiskyChange, n)
	for i := range all {
		key := model.GuestKey(model.KindQEMU, 1000*int(risk)+i)
		all[i] = RiskyChange{Subject: key, Risk: risk, Change: model.Change{
			Object: model.Object{Key: key}, Action: model.ActionUpdate, Fields: []model.FieldChange{{Name: "memory", New: "1"}},
		}}
	}
	return all
}

func review(all []RiskyChange) Review {
	return Review{New: all, Scope: Scope{Guests: 100, Managed: 100, Live: 100}, Limits: model.DefaultSettings().Guards}
}

func TestEachGuardOnBothSidesOfItsLimit(t *testing.T) {
	for _, c := range []struct {
		name  string
		risk  Risk
		scope Scope
		most  int
	}{
		{"the count decides in a small cluster", Prunes, Scope{Guests: 20}, 10},
		{"the share decides in a large one", Orphans, Scope{Guests: 100, Live: 100}, 25},
		{"pushes are a share of the managed guests", Disturbs, Scope{Guests: 1000, Managed: 60}, 15},
		{"resources are a share of those declared", AltersResource, Scope{Guests: 1000, Managed: 1000, Resources: 48}, 12},
		{"orphaning all", Orphans, Scope{Guests: 3, Live: 3}, 2},
		{"creating guests", Creates, Scope{}, 20},
		{"creating resources", AddsResource, Scope{}, 20},
		{"destroying", Destroys, Scope{Guests: 1000}, 3},
		{"destroying without proof", Destroys | Unproven, Scope{Guests: 1000}, 0},
		{"lowering a retention", LowersRetention, Scope{Guests: 1000}, 0},
		{"relabelling", Relabels, Scope{Guests: 1000}, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := Review{New: changes(c.most, c.risk), Scope: c.scope, Limits: model.DefaultSettings().Guards}
			if held, reasons := Guard(r); len(held) > 0 || reasons != nil {
				t.Errorf("%d are held: %v", c.most, reasons)
			}
			r.New = changes(c.most+1, c.risk)
			if held, reasons := Guard(r); len(held) != c.most+1 || len(reasons) != 1 {
				t.Errorf("of %d, %d are held: %v", c.most+1, len(held), reasons)
			}
		})
	}
}

func TestWhatCameBeforeCounts(t *testing.T) {
	four := changes(4, Destroys)
	for name, c := range map[string]struct {
		before func(*Review)
		held   int
	}{
		"nothing":                     {func(*Review) {}, 0},
		"an earlier round":            {func(r *Review) { r.Earlier = four[2:] }, 2},
		"the last hour":               {func(r *Review) { r.Destroyed = []model.Key{"row/1", "row/2"} }, 2},
		"the same guests, once":       {func(r *Review) { r.Earlier, r.Destroyed = four[:3], []model.Key{four[0].Subject} }, 0},
		"a hold on the same change":   {func(r *Review) { r.Held = model.HeldChanges{four[0].Subject: four[0].Names()} }, 1},
		"a hold on some other change": {func(r *Review) { r.Held = model.HeldChanges{four[0].Subject: {"abcdef"}} }, 0},
	} {
		r := review(four[:2])
		c.before(&r)
		if held, reasons := Guard(r); len(held) != c.held || (reasons != nil) != (c.held > 0) {
			t.Errorf("%s: %d are held, want %d: %v", name, len(held), c.held, reasons)
		}
	}
}

func TestTheHashCoversExactlyWhatIsHeld(t *testing.T) {
	hash := func(all []RiskyChange) string {
		held, _ := Guard(review(all))
		return HashChanges(held)
	}
	want := hash(changes(4, Destroys))
	churned := append(changes(4, Destroys), changes(2, Creates)...)
	if slices.Reverse(churned); hash(churned) != want {
		t.Error("order, or a change that is not held, moved the hash")
	}
	edited := changes(4, Destroys)
	if edited[3].Fields[0].New = "2"; hash(edited) == want || hash(changes(5, Destroys)) == want {
		t.Error("another held change has the same hash")
	}
}

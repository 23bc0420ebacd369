package plan

import (
	"slices"
	"testing"

	"pvebox/internal/model"
)

func stakes(n int, risk Risk) []Stake {
	all := make([]Stake, n)
	for i := range all {
		key := model.GuestKey(model.KindQEMU, 1000*int(risk)+i)
		all[i] = Stake{Key: key, Risk: risk, Changes: []model.Change{{Object: model.Object{Key: key}, Fields: []model.FieldChange{{Name: "memory", New: "1"}}}}}
	}
	return all
}

func TestEachGuardOnBothSidesOfItsLimit(t *testing.T) {
	for _, c := range []struct {
		name   string
		risk   Risk
		guests int
		most   int
	}{
		{"the count decides in a small cluster", Disturbs, 20, 10},
		{"the share decides in a large one", Disturbs, 100, 25},
		{"orphaning all", Disturbs | Orphans, 3, 2},
		{"creating", Creates, 0, 20},
		{"destroying", Destroys, 1000, 3},
		{"relabelling", Relabels, 1000, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			scope, limits := Scope{Guests: c.guests, Live: c.guests}, model.DefaultSettings().Guards
			if hold, _ := Guard(stakes(c.most, c.risk), scope, limits); hold != nil {
				t.Errorf("%d are held: %v", c.most, hold.Reasons)
			}
			if _, keys := Guard(stakes(c.most+1, c.risk), scope, limits); len(keys) != c.most+1 {
				t.Errorf("of %d, %d are held", c.most+1, len(keys))
			}
		})
	}
}

func TestTheHashCoversExactlyWhatIsHeld(t *testing.T) {
	hash := func(all []Stake) string {
		hold, _ := Guard(all, Scope{Guests: 100, Live: 100}, model.DefaultSettings().Guards)
		return hold.Hash
	}
	want := hash(stakes(4, Destroys))
	churned := append(stakes(4, Destroys), stakes(2, Creates)...)
	if slices.Reverse(churned); hash(churned) != want {
		t.Error("order, or a change that is not held, moved the hash")
	}
	edited := stakes(4, Destroys)
	if edited[3].Changes[0].Fields[0].New = "2"; hash(edited) == want || hash(stakes(5, Destroys)) == want {
		t.Error("another held change has the same hash")
	}
}

package render

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"pvebox/internal/model"
)

func TestEachFieldIsToldOnce(t *testing.T) {
	one := func(action model.Action, part, name, old, now string) model.Change {
		return change(object("qemu/101", "web"), model.Proxmox, action, part, model.FieldChange{Name: name, Old: old, New: now})
	}
	type changes = []model.Change
	const create, update = model.ActionCreate, model.ActionUpdate
	for name, c := range map[string]struct{ given, want changes }{
		"a clone's field": {changes{one(create, "", "vcpus", "", "4"), one(update, "", "vcpus", "1", "4")}, changes{one(create, "", "vcpus", "", "4")}},
		"two passes":      {changes{one(update, "", "sync", "", "waiting"), one(update, "", "sync", "waiting", "synced")}, changes{one(update, "", "sync", "", "synced")}},
		"two rules":       {given: changes{one(update, "", "rules", "ssh", ""), one(update, "", "rules", "", "https")}},
		"two parts":       {given: changes{one(create, "disk a", "size", "", "1"), one(update, "disk b", "size", "1", "2")}},
	} {
		if c.want == nil {
			c.want = c.given
		}
		if diff := cmp.Diff(c.want, fold(c.given)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

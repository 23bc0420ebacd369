package plan

import (
	"testing"

	"pvebox/internal/model"
)

func pair(proxmox, netbox string) *model.Pair { return &model.Pair{Proxmox: proxmox, NetBox: netbox} }

func TestMerge(t *testing.T) {
	lost := &model.Pair{Lost: true}
	tagged := func(policy model.Policy, base *model.Pair) Case {
		return Case{Managed: true, Owner: model.OwnedByProxmox, Policy: policy, Base: base}
	}
	with := func(c Case, change func(*Case)) Case {
		change(&c)
		return c
	}
	intent := func(c *Case) { c.Owner = model.OwnedByIntent }
	for _, c := range []struct {
		name            string
		c               Case
		proxmox, netbox string
		want            Outcome
	}{
		{"edited in NetBox", tagged(model.ReportOnly, pair("2", "2")), "2", "4", Push},
		{"emptied in NetBox", tagged(model.Revert, pair("2", "2")), "2", "", Push},
		{"drift is undone", tagged(model.Revert, pair("2", "2")), "4", "2", Revert},
		{"drift is kept", tagged(model.Adopt, pair("2", "2")), "4", "2", Mirror},
		{"drift is reported", tagged(model.ReportOnly, pair("2", "2")), "4", "2", Drifted},
		{"drift that cannot be mirrored", with(tagged(model.Adopt, pair("2", "2")), intent), "4", "2", Drifted},
		{"the same edit on both", tagged(model.Adopt, pair("2", "2")), "4", "4", Agree},
		{"different edits, NetBox deciding", tagged(model.Revert, pair("2", "2")), "4", "8", Revert},
		{"different edits", tagged(model.Adopt, pair("2", "2")), "4", "8", Conflict},
		{"halves that differ do not flap", tagged(model.Revert, pair("102", "103")), "102", "103", Agree},
		{"no baseline", tagged(model.Revert, nil), "2", "4", Conflict},
		{"no baseline, and nothing to overwrite", tagged(model.Revert, nil), "2", "", Mirror},
		{"a new wish", with(tagged(model.Adopt, nil), func(c *Case) { c.Fresh = true }), "2", "4", Push},
		{"a lost baseline is no new wish", with(tagged(model.Revert, lost), func(c *Case) { c.Fresh = true }), "2", "4", Conflict},
		{"a build", with(tagged(model.Adopt, pair("1", "1")), func(c *Case) { c.Building = true }), "2", "4", Push},
		{"a disk rounded up past the wish", with(tagged(model.Adopt, pair("2", "2")), func(c *Case) { c.Exceeds = true }), "8", "7", Mirror},
		{"a smaller disk is a wish, to be held", with(tagged(model.Adopt, pair("8", "8")), func(c *Case) { c.Exceeds = true }), "8", "7", Push},
		{"a person's text is not adopted over", with(tagged(model.Adopt, pair("a", "b")), func(c *Case) { c.Owner = model.Shared }), "c", "b", Conflict},

		{"untagged, edited", Case{Owner: model.OwnedByProxmox, Base: pair("2", "2")}, "2", "4", Mirror},
		{"untagged, another spelling", Case{Owner: model.OwnedByProxmox, Alike: true}, "web", "Web", Agree},
		{"shared and empty", Case{Owner: model.Shared}, "a", "", Mirror},
		{"shared and still pvebox's", Case{Owner: model.Shared, Base: pair("a", "a")}, "b", "a", Mirror},
		{"shared and edited", Case{Owner: model.Shared, Base: pair("a", "a")}, "b", "c", Agree},
		{"shared and long a person's", Case{Owner: model.Shared, Base: pair("a", "c")}, "b", "c", Agree},
		{"shared, with no record", Case{Owner: model.Shared}, "a", "c", Agree},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.c.Proxmox, c.c.NetBox, c.c.Shown = model.Text(c.proxmox), model.Text(c.netbox), c.proxmox
			if got := Merge(c.c); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if c.c.Proxmox = model.Unknown; Merge(c.c) != Skip {
				t.Errorf("with Proxmox unread: got %q", Merge(c.c))
			}
		})
	}
}

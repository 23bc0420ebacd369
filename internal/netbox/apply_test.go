package netbox

import "testing"

func TestNewDisksWaitForNewAddressesOnlyIfNothingNeedsThem(t *testing.T) {
	rows := func(n int, stage Stage, m *Model) []*Op {
		ops := make([]*Op, n)
		for i := range ops {
			ops[i] = NewRow(stage, m, "")
		}
		return ops
	}
	const many = batchSize + 1
	for _, c := range []struct {
		name      string
		addresses int
		// other is a stage, for one more op that needs a disk.
		other Stage
		want  bool
	}{
		{"a row's own patch comes after both", many, StageRows, true},
		{"one batch is not worth it", batchSize, StageRows, false},
		{"an op in between needs a disk", many, StageRelease, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			disks := rows(many, StageParts, Disks)
			other := &Op{Stage: c.other, Verb: Patch, Model: VMs, Row: &Ref{ID: 1}, After: disks[:1]}
			groups := schedule(append(append(rows(c.addresses, StageAddresses, Addresses), disks...), other))
			d, a := overlap(groups)
			if got := d >= 0 && groups[d][0].Model == Disks && groups[a][0].Model == Addresses; got != c.want {
				t.Errorf("overlap is %v (groups %d and %d), want %v", got, d, a, c.want)
			}
		})
	}
}

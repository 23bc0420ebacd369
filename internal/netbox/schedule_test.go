package netbox

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// newGuests are the ops of a first pass: for each guest a machine, two interfaces,
// two disks and two addresses, and at last its primary address.
func newGuests(n int) []*Op {
	var ops []*Op
	for range n {
		vm := NewRow(StageVMs, VMs, "")
		part := func(stage Stage, m *Model, holder *Op) *Op {
			op := NewRow(stage, m, "")
			op.Parent, op.Body.Holder = vm.Row, holder.Row
			ops = append(ops, op)
			return op
		}
		for range 2 {
			part(StageAddresses, Addresses, part(StageParts, VMPorts, vm))
			part(StageParts, Disks, vm)
		}
		ops = append(ops, &Op{Stage: StageRows, Verb: Patch, Model: VMs, Row: vm.Row})
	}
	return ops
}

// play runs ops through the queues. Whenever all that may go has gone, look says
// which of the open batches ends next.
func play(ops []*Op, look func(open []*job) int) {
	for _, phase := range phases(schedule(ops)) {
		for q := newQueue(phase); ; {
			if q.next() != nil {
				continue
			}
			if len(q.open) == 0 {
				break
			}
			j := q.open[look(q.open)]
			for _, op := range j.ops {
				op.Result = Done
			}
			q.end(j)
		}
	}
}

func TestBatchesOverlapOnlyWhereThatIsSafe(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		ops := newGuests(1 + random.IntN(120))
		for range random.IntN(3) {
			stage := StagePark + Stage(random.IntN(int(StageRows-StagePark)))
			ops = append(ops, &Op{Stage: stage, Verb: Patch, Model: MACs, Row: &Ref{ID: 1}})
		}
		ops = WithNeeds(ops)
		unwritten := func(op *Op) bool { return op.Result != Done }
		play(ops, func(open []*job) int {
			addresses, locked := 0, map[*Ref]*job{}
			for _, j := range open {
				first := j.ops[0]
				if first.Model == Addresses {
					addresses++
				}
				for _, op := range j.ops {
					if slices.ContainsFunc(op.Needs(), unwritten) {
						t.Fatalf("%s was sent before a row that it needs", op.Model.Name)
					}
					if op.Model == Disks || op.Model == VMPorts {
						if other := locked[op.Parent]; other != nil && other != j {
							t.Fatal("two open batches lock the same machine")
						}
						locked[op.Parent] = j
					}
				}
				for _, op := range ops {
					// Only the building of new rows may run ahead, and only of its like.
					building := op.Verb == Create && first.Verb == Create
					if op.Stage < first.Stage && unwritten(op) && !building {
						t.Fatalf("stage %d began before stage %d had ended", first.Stage, op.Stage)
					}
				}
			}
			if addresses > 1 || len(open) > batchesInFlight {
				t.Fatalf("%d batches are open, %d of them of addresses", len(open), addresses)
			}
			return random.IntN(len(open))
		})
		if slices.ContainsFunc(ops, unwritten) {
			t.Fatal("an op was never sent")
		}
	}
}

func TestAddressesOverlapWithOtherRowsUnlessThereAreFew(t *testing.T) {
	for guests, want := range map[int]bool{batchSize / 2: false, 200: true} {
		overlapped := false
		play(newGuests(guests), func(open []*job) int {
			overlapped = overlapped || len(open) > 1 && slices.ContainsFunc(open, func(j *job) bool { return j.ops[0].Model == Addresses })
			return 0
		})
		if overlapped != want {
			t.Errorf("with %d guests, overlap is %v, want %v", guests, overlapped, want)
		}
	}
}

package netbox

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// batchSize is short, because NetBox holds a batch's rows from its start to
	// its end, and before 4.6 overwrites an edit that lands in between.
	batchSize = 50
	// batchesInFlight is as many as a small NetBox has workers.
	batchesInFlight = 2
)

// ErrStopped means that a run of writes ended early because it was asked to.
var ErrStopped = errors.New("stopped on request; the next pass carries on")

// Run is how a list of ops is applied.
type Run struct {
	Version Version
	// Stop, once closed, ends the run before its next batch.
	Stop <-chan struct{}
	// Progress, if set, hears how many more ops have been dealt with. It is called concurrently.
	Progress func(ops int)
}

// Apply carries out ops and sets their results. A row that NetBox refuses spoils
// only itself and what depends on it. An error means that the outcome of some
// write is not known, so nothing more was sent.
func (c *Client) Apply(ctx context.Context, run Run, ops []*Op) error {
	for _, group := range schedule(ops) {
		ready := slices.DeleteFunc(group, func(op *Op) bool {
			return op.Result != NotSent || slices.ContainsFunc(op.Needs(), func(need *Op) bool { return need.Result != Done })
		})
		if err := c.applyGroup(ctx, run, ready); err != nil {
			return err
		}
	}
	return nil
}

// WithNeeds returns ops together with all that they depend on, each once.
func WithNeeds(ops []*Op) []*Op {
	var all []*Op
	seen := make(map[*Op]bool, len(ops))
	var visit func(*Op)
	visit = func(op *Op) {
		if seen[op] {
			return
		}
		seen[op] = true
		for _, need := range op.Needs() {
			visit(need)
		}
		all = append(all, op)
	}
	for _, op := range ops {
		visit(op)
	}
	return all
}

// schedule groups ops that can share a request, in the order to send them.
func schedule(ops []*Op) [][]*Op {
	type slot struct {
		stage Stage
		level int
		model *Model
		verb  Verb
	}
	levels := make(map[*Op]int, len(ops))
	groups := map[slot][]*Op{}
	order := map[slot]int{}
	for _, op := range WithNeeds(ops) {
		for _, need := range op.Needs() {
			if need.Stage == op.Stage {
				levels[op] = max(levels[op], levels[need]+1)
			}
		}
		s := slot{op.Stage, levels[op], op.Model, op.Verb}
		if groups[s] == nil {
			order[s] = len(order)
		}
		groups[s] = append(groups[s], op)
	}
	var sorted [][]*Op
	for _, s := range slices.SortedFunc(maps.Keys(groups), func(a, b slot) int {
		return slices.Compare([]int{int(a.stage), a.level, order[a]}, []int{int(b.stage), b.level, order[b]})
	}) {
		sorted = append(sorted, groups[s])
	}
	return sorted
}

func (c *Client) applyGroup(ctx context.Context, run Run, ops []*Op) error {
	if len(ops) == 0 {
		return nil
	}
	// One batch's failure must not cancel another: that would make its outcome unknown too.
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(batchesInFlight)
	if ops[0].Stage <= StageHosts || ops[0].Verb == Allocate {
		group.SetLimit(1)
	}
	for _, batch := range batches(ops) {
		group.Go(func() error {
			select {
			case <-run.Stop:
				return ErrStopped
			case <-failed.Done():
				return context.Cause(failed)
			default:
			}
			if run.Progress != nil {
				defer run.Progress(len(batch))
			}
			fresh, err := c.recheck(ctx, run.Version, batch)
			if err != nil {
				return err
			}
			if err := c.narrow(ctx, run.Version, fresh); err != nil {
				return err
			}
			return c.yieldToElder(ctx, fresh)
		})
	}
	return group.Wait()
}

// batches cuts ops of one model and verb into requests of even size, and keeps
// the parts of one parent together.
func batches(ops []*Op) [][]*Op {
	count := (len(ops) + batchSize - 1) / batchSize
	if count > 1 {
		count += count % batchesInFlight
	}
	size := (len(ops) + count - 1) / count
	if ops[0].Verb == Allocate {
		return slices.Collect(slices.Chunk(ops, 1))
	}
	var cut [][]*Op
	placed := map[*Ref]int{}
	for _, op := range ops {
		at, ok := placed[op.Parent]
		if !ok || op.Parent == nil {
			if len(cut) == 0 || len(cut[len(cut)-1]) >= size {
				cut = append(cut, nil)
			}
			at = len(cut) - 1
			placed[op.Parent] = at
		}
		cut[at] = append(cut[at], op)
	}
	return cut
}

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
	groups := schedule(ops)
	disks, addresses := overlap(groups)
	for i, group := range groups {
		var err error
		switch i {
		case disks:
		case addresses:
			err = c.applySideBySide(ctx, run, ready(groups[disks]), ready(group))
		default:
			err = c.applyGroup(ctx, run, ready(group))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ready keeps the ops that are still to be sent, and have all that they need.
func ready(ops []*Op) []*Op {
	return slices.DeleteFunc(ops, func(op *Op) bool {
		return op.Result != NotSent || slices.ContainsFunc(op.Needs(), func(need *Op) bool { return need.Result != Done })
	})
}

// overlap finds a large group of new disks that can wait for one of new addresses,
// or returns -1 for both. NetBox creates addresses under one lock, so a second
// batch of them would only wait; and they lock no machine's row, as disks do.
func overlap(groups [][]*Op) (disks, addresses int) {
	find := func(m *Model) int {
		return slices.IndexFunc(groups, func(ops []*Op) bool { return len(ops) > batchSize && ops[0].Model == m && ops[0].Verb == Create })
	}
	if disks, addresses = find(Disks), find(Addresses); disks < 0 || addresses < disks {
		return -1, -1
	}
	for _, op := range slices.Concat(groups[disks+1 : addresses+1]...) {
		if op.Model == Disks || slices.ContainsFunc(op.Needs(), func(need *Op) bool { return need.Model == Disks }) {
			return -1, -1
		}
	}
	return disks, addresses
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
		group.Go(func() error { return c.applyBatch(ctx, failed, run, batch) })
	}
	return group.Wait()
}

// applySideBySide sends two groups at once, each a batch at a time.
func (c *Client) applySideBySide(ctx context.Context, run Run, groups ...[]*Op) error {
	group, failed := errgroup.WithContext(ctx)
	for _, ops := range slices.DeleteFunc(groups, func(ops []*Op) bool { return len(ops) == 0 }) {
		group.Go(func() error {
			for _, batch := range batches(ops) {
				if err := c.applyBatch(ctx, failed, run, batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// applyBatch sends a batch, unless the run has stopped or another batch has failed.
func (c *Client) applyBatch(ctx, failed context.Context, run Run, batch []*Op) error {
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

package netbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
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

// writer sends the batches of one run.
type writer struct {
	Run
	client *Client
}

// Apply carries out ops and sets their results. A row that NetBox refuses spoils
// only itself and what depends on it. An error means that the outcome of some
// write is not known, so nothing more was sent.
func (c *Client) Apply(ctx context.Context, run Run, ops []*Op) (err error) {
	// Sites are restored last, as that makes the other writes to those rows stale.
	var sites siteNotes
	defer func() { err = cmp.Or(err, c.restoreSites(ctx, run.Version, sites)) }()
	for _, phase := range phases(schedule(ops)) {
		noted, err := c.noteSites(ctx, run.Version, phase)
		if err != nil {
			return err
		}
		sites = append(sites, noted...)
		if err := (writer{run, c}).drain(ctx, newQueue(phase)); err != nil {
			return err
		}
	}
	return nil
}

// drain sends a queue's batches. After a failure it begins no more, but waits for
// those under way: to cancel one would make its outcome unknown too.
func (w writer) drain(ctx context.Context, q *queue) (failure error) {
	type outcome struct {
		*job
		err error
	}
	ended := make(chan outcome)
	for {
		for failure == nil {
			j := q.next()
			if j == nil {
				break
			}
			go func() { ended <- outcome{j, w.applyBatch(ctx, ready(j.ops))} }()
		}
		if len(q.open) == 0 {
			return failure
		}
		o := <-ended
		q.end(o.job)
		failure = cmp.Or(failure, o.err)
	}
}

// requestsOf cuts a batch into what is sent in one request.
func (w writer) requestsOf(batch []*Op) [][]*Op {
	if slices.ContainsFunc(batch, w.isSuspect) {
		return slices.Collect(slices.Chunk(batch, 1))
	}
	return slices.Collect(slices.Chunk(batch, maxRowsInRequest))
}

// ready keeps the ops that are still to be sent, and have all that they need.
func ready(ops []*Op) []*Op {
	return slices.DeleteFunc(ops, func(op *Op) bool {
		return op.Result != NotSent || slices.ContainsFunc(op.Needs(), func(need *Op) bool { return need.Result != Done })
	})
}

// applyBatch sends a batch, unless the run has stopped.
func (w writer) applyBatch(ctx context.Context, batch []*Op) error {
	if len(batch) == 0 {
		return nil
	}
	select {
	case <-w.Stop:
		return ErrStopped
	default:
	}
	if w.Progress != nil {
		defer w.Progress(len(batch))
	}
	fresh, err := w.recheck(ctx, batch)
	if err != nil {
		return err
	}
	for _, ops := range w.requestsOf(fresh) {
		if err := w.narrow(ctx, ops); err != nil {
			return err
		}
	}
	return w.yieldToOriginal(ctx, fresh)
}

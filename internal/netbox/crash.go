package netbox

import "context"

// NetBox can crash before its commit or after it, as when Redis is away, and the
// reply is the same. So what met a crash is never sent again on that reply alone.

// afterCrash finds out what became of a batch that NetBox answered with a crash.
func (w writer) afterCrash(ctx context.Context, batch []*Op, crash *Error) error {
	var err error
	switch first := batch[0]; {
	case first.Model == Journal && first.Verb == Create:
		err = w.skipWritten(ctx, batch)
	case first.Verb == Patch || first.Verb == Delete:
		err = w.markStale(ctx, batch)
	default:
		w.suspect(batch, crash)
		return nil
	}
	if err != nil {
		return err
	}
	if left := unsent(batch); len(left) < len(batch) {
		return w.narrow(ctx, left)
	}
	return w.bisect(ctx, batch, crash)
}

// suspect deals with new rows, which have no id to ask for. They are Stale, so the
// caller reads NetBox and plans again. One that is planned again was not saved: it
// is then sent alone, and is Refused if NetBox crashes on it once more.
func (w writer) suspect(batch []*Op, crash *Error) {
	for _, op := range batch {
		if op.Result, op.Reason = Stale, crash.reason(); len(batch) == 1 && w.isSuspect(op) {
			op.Result = Refused
		}
		w.client.suspects.Add(op.Fingerprint(), struct{}{})
	}
}

func (w writer) isSuspect(op *Op) bool {
	return w.client.suspects.Len() > 0 && w.client.suspects.Contains(op.Fingerprint())
}

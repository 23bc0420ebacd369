package netbox

import "context"

// NetBox can crash before its commit or after it, as when Redis is away, and the
// reply is the same. So what met a crash is never sent again on that reply alone.

// afterCrash finds out what became of a batch that NetBox answered with a crash.
func (c *Client) afterCrash(ctx context.Context, v Version, batch []*Op, crash *Error) error {
	var err error
	switch first := batch[0]; {
	case first.Model == Journal && first.Verb == Create:
		err = c.skipWritten(ctx, batch)
	case first.Verb == Patch || first.Verb == Delete:
		err = c.markStale(ctx, batch)
	default:
		c.suspect(batch, crash)
		return nil
	}
	if err != nil {
		return err
	}
	if left := unsent(batch); len(left) < len(batch) {
		return c.narrow(ctx, v, left)
	}
	return c.bisect(ctx, v, batch, crash)
}

// suspect deals with new rows, which have no id to ask for. They are Stale, so the
// caller reads NetBox and plans again. One that is planned again was not saved: it
// is then sent alone, and is Refused if NetBox crashes on it once more.
func (c *Client) suspect(batch []*Op, crash *Error) {
	for _, op := range batch {
		if op.Result, op.Reason = Stale, crash.reason(); len(batch) == 1 && c.isSuspect(op) {
			op.Result = Refused
		}
		c.suspects.add(op.Fingerprint())
	}
}

func (c *Client) isSuspect(op *Op) bool {
	return !c.suspects.empty() && c.suspects.has(op.Fingerprint())
}

package netbox

import (
	"context"
	"net/url"
)

const (
	// logDepth is how far below the newest record a write may still commit its own.
	logDepth = 10_000
	// maxRecords is as many as are worth reading in place of the rows themselves.
	maxRecords = 3000
)

// record is an entry of the change log.
type record struct {
	Ref
	Action Choice `json:"action"`
	Type   string `json:"changed_object_type"`
	Object int    `json:"changed_object_id"`
}

// bookmark is a place in the change log.
//
// A record gets its id before it commits, so a long write adds ids below those
// that were seen. The count of the records above base gives such a write away.
type bookmark struct{ base, newest, count int }

// markLog returns the end of the change log.
func (c *Client) markLog(ctx context.Context) (*bookmark, error) {
	end, err := c.logEnd(ctx, 0)
	if err == nil && end.newest > logDepth {
		end, err = c.logEnd(ctx, end.newest-logDepth)
	}
	return &end, err
}

func (c *Client) logEnd(ctx context.Context, base int) (bookmark, error) {
	p, err := readPage[Ref](ctx, c, Changes, url.Values{"id__gt": IDs(base), "ordering": {"-id"}, "limit": {"1"}, "fields": {"id"}})
	end := bookmark{base: base, newest: base, count: p.Count}
	if len(p.Results) > 0 && p.Results[0] != nil {
		end.newest = p.Results[0].ID
	}
	return end, err
}

// advance returns the records since the bookmark, and moves it past them. It
// reports whether those are all.
func (b *bookmark) advance(ctx context.Context, c *Client) (records []*record, complete bool, err error) {
	before := *b
	if *b, err = c.logEnd(ctx, b.base); err != nil || *b == before {
		return nil, true, err
	}
	added := b.count - before.count
	if added <= 0 || added > maxRecords {
		return nil, false, nil
	}
	records, err = List[record](ctx, c, Changes, url.Values{"id__gt": IDs(before.newest), "id__lte": IDs(b.newest), "omit": {"name", "last_updated"}})
	return records, len(records) == added, err
}

package netbox

import (
	"context"
	"net/url"
	"slices"
)

const (
	// logDepth is how far below the newest record a write may still commit its own.
	// Each look counts that many, which takes NetBox 20 ms for a thousand.
	logDepth = 1000
	// maxRecords is as many as are worth reading in place of the rows themselves.
	maxRecords = 3000
	// fewRecords covers an edit or two, and pvebox's own writes of the pass before.
	fewRecords = 10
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
type bookmark struct {
	base, newest, count int
	// pageSize is how many of the newest records are read together with their count.
	pageSize int
}

// markLog returns the end of the change log.
func markLog(ctx context.Context, c *Client) (*bookmark, error) {
	b := &bookmark{pageSize: 1}
	_, err := b.toEnd(ctx, c)
	if err == nil && b.newest > logDepth {
		b.base = b.newest - logDepth
		_, err = b.toEnd(ctx, c)
	}
	return b, err
}

// toEnd moves the bookmark to the end of the log, and returns the newest records.
func (b *bookmark) toEnd(ctx context.Context, c *Client) ([]*record, error) {
	p, err := readPage[record](ctx, c, Changes, url.Values{
		"id__gt": IDs(b.base), "ordering": {"-id"}, "limit": IDs(b.pageSize), "fields": {"id,action,changed_object_type,changed_object_id"},
	})
	newest := slices.DeleteFunc(p.Results, func(r *record) bool { return r == nil })
	if b.newest, b.count = b.base, p.Count; len(newest) > 0 {
		b.newest = newest[0].ID
	}
	return newest, err
}

// advance returns the records since the bookmark, and moves it past them. It
// reports whether those are all.
func (b *bookmark) advance(ctx context.Context, c *Client) (records []*record, complete bool, err error) {
	before := *b
	if records, err = b.toEnd(ctx, c); err != nil || *b == before {
		return nil, true, err
	}
	added := b.count - before.count
	if added <= 0 || added > maxRecords {
		return nil, false, nil
	}
	// A record that was seen before, or the log's beginning, shows that the page has all new ones.
	if len(records) == b.count || slices.ContainsFunc(records, func(r *record) bool { return r.ID <= before.newest }) {
		records = slices.DeleteFunc(records, func(r *record) bool { return r.ID <= before.newest })
	} else {
		records, err = List[record](ctx, c, Changes, url.Values{"id__gt": IDs(before.newest), "id__lte": IDs(b.newest), "omit": {"name", "last_updated"}})
	}
	return records, len(records) == added, err
}

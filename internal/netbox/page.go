package netbox

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"
)

// pagesInFlight is how many pages of one list are read at once.
const pagesInFlight = 3

type page[T any] struct {
	Count   int    `json:"count"`
	Next    string `json:"next"`
	Results []*T   `json:"results"`
}

func (p page[T]) isLast() bool { return p.Next == "" || len(p.Results) == 0 }

func readPage[T any](ctx context.Context, c *Client, m *Model, query url.Values) (page[T], error) {
	var p page[T]
	body, err := c.Do(ctx, Request{Method: http.MethodGet, Model: m, Query: query})
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(body, &p); err != nil {
		return p, fmt.Errorf("NetBox's list %s has a form that pvebox does not know; check that NetBox is 4.2 or newer: %w", m.Path, err)
	}
	if p.Results == nil {
		return p, fmt.Errorf("NetBox's reply for %s is not a list; check PVEBOX_NETBOX_URL", m.Path)
	}
	return p, nil
}

// pager reads a list in order of id. Unlike offsets, ids neither skip nor repeat
// a row while others are written, and no link of the server's is followed.
type pager[T any, P Listed[T]] struct {
	client *Client
	model  *Model
	query  url.Values
}

// stretch is the ids between two others.
type stretch struct{ above, below int }

// all reads the first page alone, and then the rest in stretches side by side.
func (p pager[T, P]) all(ctx context.Context) ([]*T, error) {
	first, err := p.page(ctx, stretch{0, math.MaxInt})
	if err != nil {
		return nil, err
	}
	if len(first.Results) == 0 {
		return nil, nil
	}
	if first.isLast() {
		return first.Results, nil
	}
	rest := stretches(P(first.Results[0]).ref().ID, p.lastID(first), len(first.Results), first.Count)
	found := make([][]*T, len(rest))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range rest {
		group.Go(func() error {
			for {
				next, err := p.page(ctx, s)
				if found[i] = append(found[i], next.Results...); err != nil || next.isLast() {
					return err
				}
				s.above = p.lastID(next)
			}
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return append(first.Results, slices.Concat(found...)...), nil
}

// stretches cuts all ids above a first page, on the guess that they lie as close
// together as that page's. A wrong guess costs time, but no row.
func stretches(firstID, lastID, size, count int) []stretch {
	pages := max((count-1)/size, 1)
	each := (pages + pagesInFlight - 1) / pagesInFlight
	width := (lastID - firstID + 1) * each
	cut := make([]stretch, (pages+each-1)/each)
	for i := range cut {
		cut[i] = stretch{lastID + i*width, lastID + (i+1)*width + 1}
	}
	cut[len(cut)-1].below = math.MaxInt
	return cut
}

func (pager[T, P]) lastID(p page[T]) int { return P(p.Results[len(p.Results)-1]).ref().ID }

// page reads the beginning of a stretch.
func (p pager[T, P]) page(ctx context.Context, s stretch) (page[T], error) {
	query := maps.Clone(p.query)
	if s.above > 0 {
		query["id__gt"] = IDs(s.above)
	}
	if s.below < math.MaxInt {
		query["id__lt"] = IDs(s.below)
	}
	found, err := readPage[T](ctx, p.client, p.model, query)
	if err != nil {
		return page[T]{}, err
	}
	var common commonValues
	for _, row := range found.Results {
		if row == nil || P(row).ref().ID <= s.above || P(row).ref().ID >= s.below {
			return page[T]{}, fmt.Errorf("NetBox does not list %s in order of id; check for a cache or proxy that drops the query", p.model.Path)
		}
		s.above = P(row).ref().ID
		if r, ok := any(row).(interface{ parseState() }); ok {
			r.parseState()
		}
		if r, ok := any(row).(interface{ part() *Part }); ok {
			r.part().Custom = common.share(r.part().Custom)
		}
	}
	return found, nil
}

// commonValues are the first few sets of custom fields on a page. Most parts have one of them: a bridge or a storage.
type commonValues []Custom

func (common *commonValues) share(custom Custom) Custom {
	const few = 32
	if i := slices.IndexFunc(*common, func(other Custom) bool { return maps.Equal(other, custom) }); i >= 0 {
		return (*common)[i]
	}
	if len(*common) < few {
		*common = append(*common, custom)
	}
	return custom
}

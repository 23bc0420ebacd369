package netbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// maxFilter keeps a request line below gunicorn's default limit of 4094 bytes.
const maxFilter = 3200

// Listed is a pointer to a struct that embeds [Ref].
type Listed[T any] interface {
	*T
	ref() *Ref
}

// List reads every row that matches a filter, by id. It asks only for the fields
// of T, less any named in "omit". NetBox ignores a filter that it does not know,
// so callers check the rows.
func List[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values) ([]*T, error) {
	query := url.Values{"ordering": {"id"}, "limit": {"1000"}}
	maps.Copy(query, filter)
	query.Set("fields", strings.Join(fieldsOf(reflect.TypeFor[T](), query["omit"]), ","))
	query.Del("omit")
	if (m == VMs || m == Devices) && !strings.Contains(query.Get("fields"), "config_context") {
		query.Set("exclude", "config_context")
	}

	var rows []*T
	for last := 0; ; {
		page, err := readPage[T](ctx, c, m, query)
		if err != nil {
			return nil, err
		}
		for _, row := range page.Results {
			if row == nil || P(row).ref().ID <= last {
				return nil, fmt.Errorf("NetBox does not list %s in order of id; check for a cache or proxy that drops the query", m.Path)
			}
			last = P(row).ref().ID
			if r, ok := any(row).(interface{ settle() }); ok {
				r.settle()
			}
		}
		rows = append(rows, page.Results...)
		if page.Next == "" || len(page.Results) == 0 {
			return rows, nil
		}
		// Paging by id neither skips nor repeats a row, and follows no link of the server's.
		query.Set("id__gt", strconv.Itoa(last))
	}
}

type page[T any] struct {
	Count   int    `json:"count"`
	Next    string `json:"next"`
	Results []*T   `json:"results"`
}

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

// Count returns how many rows match a filter.
func (c *Client) Count(ctx context.Context, m *Model, filter url.Values) (int, error) {
	query := url.Values{"limit": {"1"}, "fields": {"id"}, "exclude": {"config_context"}, "ordering": {"id"}}
	maps.Copy(query, filter)
	p, err := readPage[Ref](ctx, c, m, query)
	return p.Count, err
}

// ListBy reads the rows in which a key has any of many values, in as few
// requests as their length allows.
func ListBy[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values, key string, values []string) ([]*T, error) {
	chunks := chunkValues(key, values)
	found := make([][]*T, len(chunks))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, chunk := range chunks {
		group.Go(func() (err error) {
			query := url.Values{key: chunk}
			maps.Copy(query, filter)
			found[i], err = List[T, P](ctx, c, m, query)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	rows := slices.Concat(found...)
	slices.SortFunc(rows, func(a, b *T) int { return cmp.Compare(P(a).ref().ID, P(b).ref().ID) })
	return slices.CompactFunc(rows, func(a, b *T) bool { return P(a).ref().ID == P(b).ref().ID }), nil
}

func chunkValues(key string, values []string) [][]string {
	var chunks [][]string
	room := 0
	for _, value := range values {
		size := len(key) + len(url.QueryEscape(value)) + len("=&")
		if size > room {
			chunks, room = append(chunks, nil), maxFilter
		}
		chunks[len(chunks)-1] = append(chunks[len(chunks)-1], value)
		room -= size
	}
	return chunks
}

// IDs writes ids as filter values.
func IDs(ids ...int) []string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return texts
}

func idsOf[T any, P Listed[T]](rows []*T) []string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = strconv.Itoa(P(row).ref().ID)
	}
	return texts
}

// fieldsOf lists a struct's JSON names.
func fieldsOf(t reflect.Type, omit []string) []string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && !slices.Contains(omit, name) {
			names = append(names, name)
		}
	}
	return names
}

package netbox

import (
	"cmp"
	"context"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// Listed is a pointer to a struct that embeds [Ref].
type Listed[T any] interface {
	*T
	ref() *Ref
}

// List reads every row that matches a filter, by id. It asks only for the fields
// of T, less any named in "omit". NetBox ignores a filter that it does not know,
// so callers check the rows.
func List[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values) ([]*T, error) {
	return pager[T, P]{c, m, listQuery[T](m, filter)}.all(ctx)
}

func listQuery[T any](m *Model, filter url.Values) url.Values {
	query := lo.Assign(url.Values{"ordering": {"id"}, "limit": {"1000"}}, filter)
	query.Set("fields", strings.Join(fieldsOf(reflect.TypeFor[T](), query["omit"]), ","))
	query.Del("omit")
	if (m == VMs || m == Devices) && !strings.Contains(query.Get("fields"), "config_context") {
		query.Set("exclude", "config_context")
	}
	return query
}

// Count returns how many rows match a filter.
func (c *Client) Count(ctx context.Context, m *Model, filter url.Values) (int, error) {
	query := url.Values{"limit": {"1"}, "fields": {"id"}, "exclude": {"config_context"}, "ordering": {"id"}}
	p, err := readPage[Ref](ctx, c, m, lo.Assign(query, filter))
	return p.Count, err
}

// ListBy reads the rows in which a key has any of many values, in as few
// requests as their length allows.
func ListBy[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values, key string, values []string) ([]*T, error) {
	chunks := chunkValues(listQuery[T](m, filter), key, values)
	found := make([][]*T, len(chunks))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, chunk := range chunks {
		group.Go(func() (err error) {
			found[i], err = List[T, P](ctx, c, m, lo.Assign(url.Values{key: chunk}, filter))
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

// rowsPerRequest is about how many rows NetBox lists in the time that it takes over one more request.
const rowsPerRequest = 50

// ListIncluding is [ListBy] for a caller that ignores other rows. Where naming the
// values would take many requests and the table is small, it reads all of it.
func ListIncluding[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values, key string, values []string) ([]*T, error) {
	const worthCounting = 4
	if requests := len(chunkValues(listQuery[T](m, filter), key, values)); requests >= worthCounting {
		total, err := c.Count(ctx, m, nil)
		if err != nil {
			return nil, err
		}
		if total <= requests*rowsPerRequest {
			return List[T, P](ctx, c, m, filter)
		}
	}
	return ListBy[T, P](ctx, c, m, filter, key, values)
}

// IDs writes ids as filter values.
func IDs(ids ...int) []string {
	return lo.Map(ids, func(id int, _ int) string { return strconv.Itoa(id) })
}

func idsOf[T any, P Listed[T]](rows []*T) []string {
	return lo.Map(rows, func(row *T, _ int) string { return strconv.Itoa(P(row).ref().ID) })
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

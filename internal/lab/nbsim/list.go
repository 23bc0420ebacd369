package nbsim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const defaultPageSize = 50

func (c *call) list(m *model) reply {
	tests, f := c.compileFilters(m)
	if f != nil {
		return f.reply()
	}
	var rows []*row
	for r := range c.all(m.label) {
		if !slices.ContainsFunc(tests, func(passes test) bool { return !passes(r) }) && c.may("view", r) {
			rows = append(rows, r)
		}
	}
	if c.release >= v46 && c.query.Has("start") {
		return c.cursorPage(m, rows)
	}
	c.sortBy(rows, m.ordering(c.param("ordering")))

	limit, offset := c.limit(), max(value(c.param("offset")).int(), 0)
	first := min(offset, len(rows))
	last := min(first+limit, len(rows))
	next, previous := null, null
	if last < len(rows) {
		next = c.pageLink("offset", last)
	}
	if offset > 0 {
		previous = c.pageLink("offset", offset-limit)
	}
	return c.pageOf(m, rows[first:last], num(len(rows)), next, previous)
}

func (c *call) cursorPage(m *model, rows []*row) reply {
	start, err := strconv.Atoi(c.param("start"))
	switch {
	case err != nil || start < 0:
		return badRequest("Invalid 'start' parameter: must be a non-negative integer.")
	case c.query.Has("offset"):
		return badRequest("'start' and 'offset' are mutually exclusive.")
	case c.query.Has("ordering"):
		return badRequest("Ordering cannot be specified in conjunction with cursor-based pagination.")
	}
	rows = slices.DeleteFunc(rows, func(r *row) bool { return r.id < start })
	next := null
	if limit := c.limit(); len(rows) >= limit {
		rows = rows[:limit]
		next = c.pageLink("start", rows[limit-1].id+1)
	}
	return c.pageOf(m, rows, null, next, null)
}

func (c *call) pageOf(m *model, rows []*row, count, next, previous value) reply {
	return reply{status: http.StatusOK, body: value(`{"count":`+count.json()+`,"next":`+next.json()+
		`,"previous":`+previous.json()+`,"results":`) + c.renderAll(rows, c.chosenFields(m)) + "}"}
}

func (c *call) limit() int {
	most := c.server.options.MaxPageSize
	limit, err := strconv.Atoi(c.param("limit"))
	if err != nil || limit < 0 {
		limit = defaultPageSize
	}
	return min(cmp.Or(limit, most), most)
}

func (c *call) pageLink(key string, position int) value {
	query := maps.Clone(c.query)
	query.Set("limit", strconv.Itoa(c.limit()))
	if query.Set(key, strconv.Itoa(position)); position <= 0 {
		query.Del(key)
	}
	return str(c.base + strings.TrimPrefix(c.request.URL.Path, c.server.basePath) + "?" + query.Encode())
}

// ordering keeps the keys that the model can be sorted by, or else gives its own order.
func (m *model) ordering(asked string) []string {
	keys := slices.DeleteFunc(strings.Split(asked, ","), func(key string) bool {
		f := m.byName[strings.TrimPrefix(key, "-")]
		return f == nil || !f.stored() && f.name != "id"
	})
	if len(keys) == 0 {
		return strings.Fields(m.order)
	}
	return keys
}

// sorted puts rows of one model in that model's order.
func (c *call) sorted(rows []*row) []*row {
	if len(rows) > 1 {
		c.sortBy(rows, strings.Fields(rows[0].model.order))
	}
	return rows
}

func (c *call) sortBy(rows []*row, keys []string) {
	slices.SortFunc(rows, func(a, b *row) int { return c.compareRows(a, b, keys) })
}

func (c *call) compareRows(a, b *row, keys []string) int {
	for _, key := range keys {
		name, descending := strings.CutPrefix(key, "-")
		order := c.compareField(a, b, name)
		if descending {
			order = -order
		}
		if order != 0 {
			return order
		}
	}
	return a.id - b.id
}

func (c *call) compareField(a, b *row, name string) int {
	if name == "id" {
		return a.id - b.id
	}
	x, y := a.get(name), b.get(name)
	switch f := a.model.byName[name]; {
	case x == y:
		return 0
	case x == null || y == null:
		if name == "vrf" { // the global table comes first; other nulls come last
			return len(x) - len(y)
		}
		return len(y) - len(x)
	case f.kind == kindRef && c.follow(a, name) != nil && c.follow(b, name) != nil:
		a, b = c.follow(a, name), c.follow(b, name)
		return c.compareRows(a, b, strings.Fields(a.model.order))
	case f.kind == kindAddress:
		return cmp.Or(x.network().Addr().Compare(y.network().Addr()), x.network().Bits()-y.network().Bits())
	case x.isNumber():
		return cmp.Compare(x.float(), y.float())
	}
	return compareNaturally(strings.ToLower(x.text()), strings.ToLower(y.text()))
}

// compareNaturally puts vm2 before vm10.
func compareNaturally(a, b string) int {
	for a != "" && b != "" {
		i, j := leadingDigits(a), leadingDigits(b)
		var order int
		if i > 0 && j > 0 {
			x, y := strings.TrimLeft(a[:i], "0"), strings.TrimLeft(b[:j], "0")
			order = cmp.Or(len(x)-len(y), strings.Compare(x, y))
		} else {
			i, j, order = 1, 1, cmp.Compare(a[0], b[0])
		}
		if order != 0 {
			return order
		}
		a, b = a[i:], b[j:]
	}
	return len(a) - len(b)
}

func leadingDigits(s string) int {
	n := 0
	for n < len(s) && s[n] >= '0' && s[n] <= '9' {
		n++
	}
	return n
}

package nbsim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// nesting names one short form of a row.
type nesting struct {
	row    *row
	fields string
}

func (c *call) link(r *row) value {
	return str(c.base + "/api/" + r.model.path + "/" + strconv.Itoa(r.id) + "/")
}

func (c *call) webLink(r *row) value {
	return str(c.base + "/" + cmp.Or(r.model.page, r.model.path) + "/" + strconv.Itoa(r.id) + "/")
}

func (c *call) display(r *row) string {
	if r.model.describe != nil {
		return r.model.describe(c, r)
	}
	return r.String()
}

func (c *call) render(r *row, fields []*field) value {
	var b strings.Builder
	b.Grow(40 * len(fields))
	b.WriteByte('{')
	for _, f := range fields {
		if f.isHidden {
			continue
		}
		if b.Len() > 1 {
			b.WriteByte(',')
		}
		b.WriteByte('"')
		b.WriteString(f.name)
		b.WriteString(`":`)
		b.WriteString(c.show(r, f).json())
	}
	b.WriteByte('}')
	return value(b.String())
}

func (c *call) renderAll(rows []*row, fields []*field) value {
	return listOf(rows, func(r *row) value { return c.render(r, fields) })
}

func (c *call) show(r *row, f *field) value {
	switch {
	case f.show != nil:
		return f.show(c, r)
	case f.kind == kindRef || f.kind == kindGeneric:
		return c.nest(c.follow(r, f.name), f.nested)
	case f.kind == kindMany:
		return listOf(c.sorted(c.members(r, f.name)), func(r *row) value { return c.nest(r, f.nested) })
	case f.kind == kindChoice && r.values[f.slot] != null:
		o, _ := c.option(f, r.values[f.slot].text())
		return labelled(r.values[f.slot], o.label)
	}
	return r.values[f.slot]
}

func labelled(v value, label string) value {
	return `{"value":` + v + `,"label":` + str(label) + "}"
}

// nest renders a row inside another: with the named fields, or else its brief ones.
func (c *call) nest(r *row, names string) value {
	if r == nil {
		return null
	}
	key := nesting{r, names}
	if _, ok := c.nested[key]; !ok {
		c.nested[key] = c.render(r, r.model.nestedFields(names))
	}
	return c.nested[key]
}

func (m *model) nestedFields(names string) []*field {
	if fields, known := m.nestings[names]; known {
		return fields
	}
	var fields []*field
	for _, f := range m.pick(briefNames(cmp.Or(names, m.brief))) {
		switch {
		case f.isCount:
		case f.isTreeCount:
			fields = append(fields, fixed("0", f.name)...)
		case names != "" && f.name == m.parent:
			host := *f
			fields = append(fields, host.nestedAs("display_url name"))
		default:
			fields = append(fields, f)
		}
	}
	m.nestings[names] = fields
	return fields
}

func briefNames(names string) []string { return append(strings.Fields(names), "id", "url", "display") }

func (m *model) pick(names []string) []*field {
	var fields []*field
	for _, f := range m.fields {
		if slices.Contains(names, f.name) {
			fields = append(fields, f)
		}
	}
	return fields
}

// chosenFields applies fields=, omit=, brief= and exclude=. The first two
// also decide which keys of a write are read.
func (c *call) chosenFields(m *model) []*field {
	fields := m.fields
	without := func(names ...string) []*field {
		return slices.DeleteFunc(slices.Clone(fields), func(f *field) bool { return slices.Contains(names, f.name) })
	}
	switch {
	case m.label == changeType && c.release < v45+1:
	case c.param("fields") != "":
		fields = m.pick(strings.Split(c.param("fields"), ","))
	case c.param("omit") != "" && c.release >= v45+2:
		fields = without(strings.Split(c.param("omit"), ",")...)
	case c.param("brief") != "" && !c.writes() && m.brief != "":
		fields = m.pick(briefNames(m.brief))
	}
	if c.release < v47 && strings.Contains(c.param("exclude"), "config_context") {
		fields = without("config_context")
	}
	return fields
}

// etag is last_updated as Python prints it.
func (c *call) etag(r *row) string {
	updated := r.text("last_updated")
	if c.release < v46 || updated == "" {
		return ""
	}
	return `W/"` + pythonTime(updated) + `"`
}

func pythonTime(utc string) string { return strings.TrimSuffix(utc, "Z") + "+00:00" }

// one answers with a single object.
func (c *call) one(status int, r *row) reply {
	r = c.find(r.model, r.id)
	return reply{status: status, body: c.render(r, c.chosenFields(r.model)), etag: c.etag(r)}
}

package nbsim

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// test is one query parameter, ready to be tried on rows.
type test func(*row) bool

// filter is a query parameter. Most follow from a model's fields; a model lists the rest.
type filter struct {
	span
	name string
	path string // field names with spaces between, for [call.reach]
	kind kind
	// compare names the comparison that the bare parameter makes; the default is "exact".
	compare string
	// among names a model and its field that each value must be found in, or the query is a 400.
	among, amongField string
	choices           *field
	// every needs all the values, not one. lastOnly reads just the last.
	every, lastOnly bool
	// tree takes the rows below each value too.
	tree bool
	// date names the custom field, if that is a date.
	date string
	// match replaces all the above, and takes no lookups.
	match func(c *call, r *row, want string) bool
}

// byID filters on the id of a related row. An id that is unknown is a 400.
func byID(name, path, target string) filter {
	return filter{name: name, path: path, kind: kindRef, among: target, amongField: "id"}
}

// byKey does the same with the slug or the name.
func byKey(name, path, target, key string) filter {
	return filter{name: name, path: path + " " + key, kind: kindRef, among: target, amongField: key}
}

func byValue(name, path string, k kind) filter { return filter{name: name, path: path, kind: k} }

func byMatch(name string, match func(c *call, r *row, want string) bool) filter {
	return filter{name: name, match: match}
}

// lookup gives the Django comparison behind a parameter's suffix. A suffix
// that the kind of field lacks makes the parameter unknown.
func (f filter) lookup(suffix string) (compare string, negate, known bool) {
	compare = f.compare
	if compare == "" {
		compare = "exact"
	}
	numeric := f.kind == kindInteger || f.kind == kindDecimal || f.kind == kindTime || f.kind == kindGenericID || f.date != ""
	switch {
	case suffix == "":
		return compare, false, true
	case f.match != nil || f.kind == kindBool, f.compare == "icontains" && strings.HasPrefix(f.path, "custom_field_data"):
		return "", false, false
	case suffix == "n":
		return "exact", true, true
	case suffix == "empty":
		return suffix, false, f.kind != kindRef
	case numeric:
		return suffix, false, slices.Contains([]string{"gt", "gte", "lt", "lte"}, suffix)
	}
	short, negate := strings.CutPrefix(suffix, "n")
	compare = textLookups[short]
	return compare, negate, compare != "" && f.kind != kindRef
}

var textLookups = map[string]string{
	"ie": "iexact", "ic": "icontains", "isw": "istartswith", "iew": "iendswith", "regex": "regex", "iregex": "iregex",
}

// compileFilters reads the query. A parameter that NetBox does not know is ignored.
func (c *call) compileFilters(m *model) ([]test, *failure) {
	var tests []test
	complaints := object{}
	for key, wanted := range c.query {
		name, suffix, _ := strings.Cut(key, "__")
		f, exists := c.findFilter(m, name)
		compare, negate, known := f.lookup(suffix)
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(s string) bool { return strings.TrimSpace(s) == "" })
		if !exists || !known || len(wanted) == 0 {
			continue
		}
		if f.lastOnly || f.kind == kindBool {
			wanted = wanted[len(wanted)-1:]
		}
		for i := range wanted {
			if compare == "empty" {
				break
			}
			var complaint value
			if wanted[i], complaint = c.cleanArgument(f, strings.TrimSpace(wanted[i])); complaint != null {
				complaints[key] = complaint
			}
		}
		f.every = f.every && !negate
		passes := c.compile(f, compare, wanted)
		tests = append(tests, func(r *row) bool { return passes(r) != negate })
	}
	if len(complaints) > 0 {
		return nil, &failure{status: http.StatusBadRequest, errors: complaints}
	}
	return tests, nil
}

// cleanArgument checks a parameter's value, and brings it to the stored form.
func (c *call) cleanArgument(f filter, arg string) (string, value) {
	var complaint value
	switch {
	case arg == "null" && (f.kind == kindRef || f.kind == kindChoice || f.kind == kindText):
	case f.among != "" && !c.exists(f.among, f.amongField, arg), f.choices != nil && !c.offers(f.choices, arg):
		_, complaint = complain("Select a valid choice. %s is not one of the available choices.", arg)
		if _, err := strconv.Atoi(arg); err != nil && f.amongField == "id" {
			_, complaint = complain("“%s” is not a valid value.", arg)
		}
	case f.kind == kindInteger || f.kind == kindGenericID:
		if _, err := strconv.Atoi(arg); err != nil {
			_, complaint = complain("Enter a whole number.")
		}
	case f.kind == kindTime:
		t, ok := parseTime(arg)
		if arg = t.UTC().Format("2006-01-02T15:04:05.000000Z"); !ok {
			_, complaint = complain("Enter a valid date/time.")
		}
	case f.kind == kindBool:
		arg = strconv.FormatBool(strings.EqualFold(arg, "true") || arg == "1")
	}
	return arg, complaint
}

func (c *call) offers(f *field, name string) bool {
	_, ok := c.option(f, name)
	return ok
}

func (c *call) exists(label, key, arg string) bool {
	m := c.byLabel[label]
	if key == "id" || m == nil {
		return c.find(m, value(arg).int()) != nil
	}
	return slices.ContainsFunc(c.lookup(m, m.byName[key], strings.ToLower(arg)), func(r *row) bool { return r.text(key) == arg })
}

func (c *call) compile(f filter, compare string, wanted []string) test {
	path := strings.Fields(f.path)
	if f.match == nil && compare == "exact" && !f.every && f.kind != kindDecimal {
		// A hundred ids in one query are common, so those are looked up, not compared.
		set := make(map[string]bool, len(wanted))
		for _, want := range wanted {
			if set[want] = true; f.tree {
				for _, id := range c.subtree(f.among, value(want)) {
					set[id.text()] = true
				}
			}
		}
		return func(r *row) bool {
			return slices.ContainsFunc(c.reach(r, path), func(has value) bool { return set[has.text()] || has == null && set["null"] })
		}
	}
	matches := f.match
	if matches == nil {
		matches = func(c *call, r *row, want string) bool {
			// JSON's null is less than any text.
			if v, present := r.custom[f.date]; present && v == null && strings.HasPrefix(compare, "lt") {
				return true
			}
			return slices.ContainsFunc(c.reach(r, path), func(has value) bool {
				return comparisons[compare](has, want) || has == null && want == "null"
			})
		}
	}
	return func(r *row) bool {
		// With every, look for a value that fails; without, for one that passes.
		return slices.ContainsFunc(wanted, func(want string) bool { return matches(c, r, want) != f.every }) != f.every
	}
}

func (c *call) findFilter(m *model, name string) (filter, bool) {
	if i := slices.IndexFunc(m.filters, func(f filter) bool { return f.name == name && f.covers(c.release) }); i >= 0 {
		return m.filters[i], true
	}
	custom, isCustom := strings.CutPrefix(name, "cf_")
	switch {
	case name == "id":
		return byValue(name, name, kindInteger), true
	case name == "q":
		return filter{match: search, lastOnly: true}, true
	case name == "tag" && m.has(hasTags), name == "tag_id" && m.has(hasTags) && c.release >= v43:
		f := byKey(name, "tags", tagType, "slug")
		if name == "tag_id" {
			f = byID(name, "tags", tagType)
		}
		f.every = true
		return f, true
	case isCustom:
		return c.customFilter(m, custom)
	case m.has(fewFilters) && name != "created" && name != "last_updated":
		return filter{}, false
	}
	return c.fieldFilter(m, name)
}

// fieldFilter gives the filter that NetBox makes from a field.
func (c *call) fieldFilter(m *model, name string) (filter, bool) {
	f := m.byName[name]
	if related := m.byName[strings.TrimSuffix(name, "_id")]; f == nil && related != nil && related.kind == kindRef {
		return byID(name, related.name, related.target), true
	}
	switch {
	case f == nil || !f.stored() || f.isHidden || name == "comments" || f.kind == kindJSON || f.kind == kindMany:
		return filter{}, false
	case f.kind == kindRef:
		for _, key := range []string{"slug", "name", "username"} {
			if target := c.byLabel[f.target]; target != nil && target.byName[key] != nil {
				return byKey(name, name, f.target, key), true
			}
		}
		return filter{}, false
	case f.kind == kindChoice:
		return filter{path: name, kind: kindChoice, choices: f}, true
	case f.ignoresCase:
		return filter{path: name, compare: "iexact"}, true
	}
	return byValue(name, name, f.kind), true
}

func search(c *call, r *row, want string) bool {
	return slices.ContainsFunc([]string{c.display(r), r.text("description"), r.text("comments"), r.text("dns_name")},
		func(has string) bool { return strings.Contains(strings.ToLower(has), strings.ToLower(want)) })
}

package nbsim

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// reach gives the values at the end of a path of field names, as Django reads
// one. A relation's value is its id, and an empty relation's is null.
func (c *call) reach(r *row, path []string) []value {
	switch {
	case r == nil:
		return []value{null}
	case len(path) == 0 || path[0] == "id" || path[0] == "pk":
		return []value{num(r.id)}
	case path[0] == "custom_field_data" && len(path) > 1:
		return spread(r.custom[path[1]])
	}
	f := r.model.byName[path[0]]
	if name, ok := strings.CutSuffix(path[0], "_id"); f == nil && ok {
		f = r.model.byName[name]
	}
	switch {
	case f == nil:
		return c.reach(c.genericOfType(r, path[0]), path[1:])
	case f.kind == kindRef || f.kind == kindGeneric:
		return c.reach(c.follow(r, f.name), path[1:])
	case f.kind == kindMany:
		var values []value
		for _, member := range c.members(r, f.name) {
			values = append(values, c.reach(member, path[1:])...)
		}
		if values == nil {
			return []value{null}
		}
		return values
	case f.stored():
		return spread(r.values[f.slot])
	}
	return []value{c.show(r, f)}
}

func spread(v value) []value {
	if v.isList() {
		return v.items()
	}
	return []value{v}
}

// genericOfType is a row's generic relation, if that is a model of this name:
// an address's "vminterface", a cluster's "site".
func (c *call) genericOfType(r *row, name string) *row {
	for _, f := range r.model.fields {
		if f.kind == kindGeneric {
			if target := c.follow(r, f.name); target != nil && target.model.name() == strings.TrimPrefix(name, "_") {
				return target
			}
		}
	}
	return nil
}

// comparison tests what a row has against what a query wants.
type comparison func(has value, want string) bool

func textual(test func(has, want string) bool) comparison {
	return func(has value, want string) bool { return has != null && test(has.text(), want) }
}

func folded(test func(has, want string) bool) comparison {
	return textual(func(has, want string) bool { return test(strings.ToLower(has), strings.ToLower(want)) })
}

func ordered(signs ...int) comparison {
	return func(has value, want string) bool {
		if has.isNumber() {
			return slices.Contains(signs, cmp.Compare(has.float(), value(want).float()))
		}
		return has != null && slices.Contains(signs, strings.Compare(has.text(), want))
	}
}

func matchesPattern(has, pattern string) bool {
	matched, err := regexp.MatchString(pattern, has)
	return err == nil && matched
}

// comparisons are Django's lookups, by name.
var comparisons = map[string]comparison{
	"exact": ordered(0), "iexact": textual(strings.EqualFold),
	"gt": ordered(1), "gte": ordered(0, 1), "lt": ordered(-1), "lte": ordered(-1, 0),
	"contains": textual(strings.Contains), "icontains": folded(strings.Contains),
	"startswith": textual(strings.HasPrefix), "istartswith": folded(strings.HasPrefix),
	"endswith": textual(strings.HasSuffix), "iendswith": folded(strings.HasSuffix),
	"regex":  textual(matchesPattern),
	"iregex": textual(func(has, want string) bool { return matchesPattern(has, "(?i)"+want) }),
	"isnull": func(has value, want string) bool { return (has == null) == (want == "true") },
	"empty":  func(has value, want string) bool { return has.isEmpty() == strings.EqualFold(want, "true") },
}

// satisfies tests a row against Django's keyword filters, such as
// {"cluster__name__in": ["a", "b"]}: a permission's constraints, or a relation's attributes.
func (c *call) satisfies(r *row, conditions object) bool {
	for key, want := range conditions {
		path, compare, wanted := strings.Split(key, "__"), comparisons["exact"], []value{want}
		switch last := path[len(path)-1]; {
		case last == "in":
			path, wanted = path[:len(path)-1], want.items()
		case comparisons[last] != nil && len(path) > 1:
			path, compare = path[:len(path)-1], comparisons[last]
		}
		matches := func(has value) bool {
			return slices.ContainsFunc(wanted, func(want value) bool {
				if want == `"$user"` {
					want = num(c.user.id)
				}
				return want == null && has == null || want != null && compare(has, want.text())
			})
		}
		if !slices.ContainsFunc(c.reach(r, path), matches) {
			return false
		}
	}
	return true
}

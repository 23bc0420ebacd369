package nbsim

import (
	"math"
	"regexp"
	"strings"
)

type kind int

const (
	kindText kind = iota
	kindInteger
	kindDecimal
	kindBool
	kindChoice
	kindTime
	kindJSON
	kindAddress
	kindRef
	kindMany
	kindGenericID
	kindGeneric // the object that a type and an id name together
	kindComputed
)

// onDelete is what happens to a row when the row that it points at is deleted.
type onDelete int

const (
	protect  onDelete = iota
	restrict          // as protect, unless the same delete takes this row too
	cascade
	setNull
	dangle
)

// parser turns a value from a request into the stored one, or gives NetBox's complaint.
type parser func(c *call, f *field, in value) (stored value, complaint value)

// field is one key of a model's JSON. Build it with the functions below.
type field struct {
	span
	name    string
	kind    kind
	slot    int
	initial value

	isRequired, isNullable, isUnique, isIndexed bool
	isReadOnly, isHidden, ignoresCase           bool
	isCount, isTreeCount                        bool

	limit    int // of a text's length
	min, max float64
	pattern  *regexp.Regexp
	mismatch string
	choices  []option

	target             string
	onDelete           onDelete
	nested             string // replaces the target's brief fields
	typeField, idField string

	parse parser
	show  func(*call, *row) value
}

func (f *field) stored() bool { return f.kind < kindGeneric }

// option is one of a choice field's values.
type option struct {
	span
	value, label string
}

// options reads "value=Label" entries. The label defaults to the value, capitalised.
func options(entries ...string) []option {
	all := make([]option, len(entries))
	for i, entry := range entries {
		name, label, labelled := strings.Cut(entry, "=")
		if !labelled {
			label = capitalise(name)
		}
		all[i] = option{value: name, label: label}
	}
	return all
}

func capitalise(s string) string {
	if s == "" {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

var (
	slugPattern  = regexp.MustCompile(`^[-a-zA-Z0-9_]+$`)
	colorPattern = regexp.MustCompile(`^[0-9a-f]{6}$`)
)

// text is a trimmed string; a limit of 0 is none.
func text(name string, limit int) *field {
	return &field{name: name, kind: kindText, limit: limit, initial: blank, parse: parseText}
}

func nameField(limit int) *field { return text("name", limit).required().indexed() }

func slug() *field {
	return text("slug", 100).required().indexed().
		matching(slugPattern, `Enter a valid "slug" consisting of letters, numbers, underscores or hyphens.`)
}

func color() *field {
	return text("color", 6).or(str("9e9e9e")).matching(colorPattern, "Enter a valid hexadecimal RGB color code.")
}

func description() *field { return text("description", 200) }

func comments() *field { return text("comments", 0) }

func integer(name string, low, high float64) *field {
	return &field{name: name, kind: kindInteger, min: low, max: high, isNullable: true, parse: parseInteger}
}

func size(name string) *field { return integer(name, 0, math.MaxInt32) }

func weight(initial int) *field { return integer("weight", 0, math.MaxInt16).or(num(initial)) }

// decimal has so many digits in all, and so many of them after the point.
func decimal(name string, low float64, digits, places int) *field {
	return &field{name: name, kind: kindDecimal, min: low, isNullable: true, parse: decimalParser(digits, places)}
}

func boolean(name string, initial bool) *field {
	return &field{name: name, kind: kindBool, initial: flag(initial), parse: parseBool}
}

// choice is written bare and read as {value, label}. With no initial value it may be empty.
func choice(name, initial string, choices []option) *field {
	f := &field{name: name, kind: kindChoice, choices: choices, isNullable: initial == "", parse: parseChoice}
	if initial != "" {
		f.initial = str(initial)
	}
	return f
}

func status(entries ...string) *field { return choice("status", "active", options(entries...)) }

func moment(name string) *field {
	return &field{name: name, kind: kindTime, isNullable: true, parse: parseMoment}
}

func document(name string) *field {
	return &field{name: name, kind: kindJSON, isNullable: true, parse: parseDocument}
}

// array is a list of plain values.
func array(name string) *field { return document(name).or(emptyList).parsedBy(parseArray) }

// typeName holds one "app.model": one of those allowed, if any are given.
func typeName(name string, allowed ...string) *field {
	return &field{name: name, kind: kindText, choices: options(allowed...), isNullable: true, parse: parseTypeName}
}

func typeNames(name string) *field { return array(name).parsedBy(parseTypeNames) }

func address(name string) *field {
	return &field{name: name, kind: kindAddress, isRequired: true, isIndexed: true, parse: parseAddress}
}

// ref points at one row. A target that the stand-in lacks has no rows, so only null passes.
func ref(name, target string, rule onDelete) *field {
	return &field{name: name, kind: kindRef, target: target, onDelete: rule, isNullable: true, isIndexed: true, parse: parseRef}
}

func many(name, target string) *field {
	return &field{name: name, kind: kindMany, target: target, onDelete: setNull, initial: emptyList, isIndexed: true, parse: parseMany}
}

// generic makes NAME_type, NAME_id and NAME: a relation to a row of any allowed model.
func generic(name string, rule onDelete, allowed ...string) []*field {
	id := integer(name+"_id", 0, math.MaxInt64).indexed()
	id.kind, id.typeField, id.onDelete = kindGenericID, name+"_type", rule
	return []*field{
		typeName(id.typeField, allowed...), id,
		{name: name, kind: kindGeneric, typeField: id.typeField, idField: id.name, isReadOnly: true},
	}
}

func requiredGeneric(name string, allowed ...string) []*field {
	fields := generic(name, cascade, allowed...)
	fields[0].required()
	fields[1].required()
	return fields
}

func computed(name string, show func(*call, *row) value) *field {
	return &field{name: name, kind: kindComputed, isReadOnly: true, show: show}
}

// fixed makes fields that always read the same: parts of NetBox that the stand-in lacks.
func fixed(v value, names string) []*field {
	var fields []*field
	for name := range strings.FieldsSeq(names) {
		fields = append(fields, computed(name, func(*call, *row) value { return v }))
	}
	return fields
}

// counter counts the rows of a model whose field points here.
func counter(name, label, by string) *field {
	return computed(name, func(c *call, r *row) value { return num(len(c.referrerIDs(label, by, r))) })
}

// count is a counter that NetBox works out for each query, and leaves out of nested objects.
func count(name, label, by string) *field {
	f := counter(name, label, by)
	f.isCount = true
	return f
}

// treeCount is a counter that reads 0 in a nested object.
func treeCount(name, label, by string) *field {
	f := counter(name, label, by)
	f.isTreeCount = true
	return f
}

// inverse lists the rows of a model whose field points here.
func inverse(name, label, by, nested string) *field {
	return computed(name, func(c *call, r *row) value {
		return listOf(c.sorted(c.referrers(label, by, r)), func(r *row) value { return c.nest(r, nested) })
	})
}

func from(r release, fields []*field) []*field {
	for _, f := range fields {
		f.from(r)
	}
	return fields
}

func (f *field) required() *field             { f.isRequired, f.isNullable = true, false; return f }
func (f *field) nullable() *field             { f.isNullable, f.initial = true, null; return f }
func (f *field) or(initial value) *field      { f.isNullable, f.initial = false, initial; return f }
func (f *field) indexed() *field              { f.isIndexed = true; return f }
func (f *field) unique() *field               { f.isUnique, f.isIndexed = true, true; return f }
func (f *field) anyCase() *field              { f.ignoresCase = true; return f }
func (f *field) readOnly() *field             { f.isReadOnly = true; return f }
func (f *field) hidden() *field               { f.isHidden = true; return f }
func (f *field) from(r release) *field        { f.since = r; return f }
func (f *field) before(r release) *field      { f.until = r; return f }
func (f *field) parsedBy(p parser) *field     { f.parse = p; return f }
func (f *field) nestedAs(names string) *field { f.nested = names; return f }

func (f *field) shownBy(show func(*call, *row) value) *field { f.show = show; return f }

func (f *field) matching(pattern *regexp.Regexp, mismatch string) *field {
	f.pattern, f.mismatch = pattern, mismatch
	return f
}

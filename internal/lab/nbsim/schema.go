package nbsim

import (
	"cmp"
	"slices"
	"strings"
)

// model describes one NetBox model and its endpoint.
type model struct {
	span
	label    string // "virtualization.virtualmachine"
	path     string // below /api/, without slashes at the ends
	noun     string // as messages name it
	class    string // its name in Python, if that is not the noun
	page     string // the path of its web page, if that is not the API's
	features feature
	fields   []*field
	brief    string // the brief form's fields, beside id, url and display
	order    string // the default ordering
	display  func(*row) string
	// describe replaces display where the name needs other rows.
	describe func(*call, *row) string
	uniques  []unique
	filters  []filter

	// parent names the relation that a change record gives as its related object.
	parent string
	// clean checks a row as a whole, after its fields have passed.
	clean func(*call, *draft) *failure
	// beforeSave and afterSave do what the model's save method and signals do.
	beforeSave func(*call, *draft)
	afterSave  func(*call, *draft) *failure
	deleted    func(*call, *row)

	number   int
	byName   map[string]*field
	nestings map[string][]*field
	columns  []*field
	indexes  []*field
	// inbound lists the relations that can point at this model.
	inbound []relation
}

type relation struct {
	model *model
	field *field
}

type feature int

const (
	hasTags feature = 1 << iota
	hasCustomFields
	hasOwner
	hasChangeLog
	noPage      // no display_url
	noWrites    // the API only reads it
	fewFilters  // only id, tag, q and its own filters
	fromProxbox // only with the plugin

	standard = hasTags | hasCustomFields | hasChangeLog
	owned    = standard | hasOwner
)

func (m *model) has(f feature) bool { return m.features&f != 0 }

// name is the label without its app.
func (m *model) name() string {
	_, name, _ := strings.Cut(m.label, ".")
	return name
}

// title is how messages name the model as a content type.
func (m *model) title() string {
	app, _, _ := strings.Cut(m.label, ".")
	if app == "dcim" || app == "ipam" {
		app = strings.ToUpper(app)
	}
	return capitalise(app) + " | " + m.noun
}

// unique is a database constraint. Its first field is indexed, and must be set.
type unique struct {
	span
	fields  string
	fold    bool   // ignore the case of text
	needs   string // another field that must be set
	message string // without one, only the database checks, and a clash is a 500
}

// schema is the models of one NetBox version.
type schema struct {
	release release
	models  []*model
	byLabel map[string]*model
	byPath  map[string]*model
}

func newSchema(r release, plugin bool) *schema {
	s := &schema{release: r, byLabel: map[string]*model{}, byPath: map[string]*model{}}
	for _, m := range slices.Concat(organizationModels(), deviceModels(), virtualizationModels(),
		ipamModels(), extrasModels(), userModels(), proxboxModels()) {
		if m.covers(r) && (plugin || !m.has(fromProxbox)) {
			m.number = len(s.models)
			m.complete(r)
			s.models = append(s.models, m)
			s.byLabel[m.label], s.byPath[m.path] = m, m
		}
	}
	for _, m := range s.models {
		for _, f := range m.indexes {
			for _, target := range s.targetsOf(f) {
				target.inbound = append(target.inbound, relation{m, f})
			}
		}
	}
	return s
}

func (s *schema) targetsOf(f *field) []*model {
	if f.kind == kindGenericID {
		return s.models
	}
	if m := s.byLabel[f.target]; m != nil {
		return []*model{m}
	}
	return nil
}

// complete adds the fields that features bring, and drops what the release lacks.
func (m *model) complete(r release) {
	m.order = cmp.Or(m.order, "name")
	m.uniques = slices.DeleteFunc(m.uniques, func(u unique) bool { return !u.covers(r) })
	m.fields = slices.DeleteFunc(slices.Concat(m.head(), m.fields, m.tail()), func(f *field) bool { return !f.covers(r) })
	m.nestings = map[string][]*field{}
	m.byName = make(map[string]*field, len(m.fields))
	for _, f := range m.fields {
		m.byName[f.name] = f
		if !f.stored() {
			continue
		}
		f.slot = len(m.columns)
		m.columns = append(m.columns, f)
		if f.isIndexed {
			m.indexes = append(m.indexes, f)
		}
	}
}

func (m *model) head() []*field {
	head := []*field{
		computed("id", func(_ *call, r *row) value { return num(r.id) }),
		computed("url", (*call).link),
	}
	if !m.has(noPage) {
		head = append(head, computed("display_url", (*call).webLink))
	}
	return append(head, computed("display", func(c *call, r *row) value { return str(c.display(r)) }))
}

func (m *model) tail() []*field {
	var tail []*field
	if m.has(hasOwner) {
		tail = append(tail, ref("owner", "users.owner", protect).from(v45))
	}
	if m.has(hasTags) {
		tail = append(tail, many("tags", tagType).parsedBy(parseTags).nestedAs("display_url name slug color"))
	}
	if m.has(hasCustomFields) {
		tail = append(tail, computed("custom_fields", (*call).showCustomFields))
	}
	if m.has(hasChangeLog) {
		tail = append(tail, moment("created").readOnly(), moment("last_updated").readOnly())
	}
	return tail
}

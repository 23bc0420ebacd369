package nbsim

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// draft is a row on its way in. old is nil for a new one.
type draft struct {
	*row
	old  *row
	sent object
}

// validate lays a request's item over a row, or over the defaults if old is
// nil, and checks the whole of the result: a row that is already invalid refuses
// every change.
func (c *call) validate(m *model, old *row, item value) (*draft, *failure) {
	if !item.isObject() {
		return nil, invalid(c.nonField(), "Invalid data. Expected a dictionary, but got %s.", item.pythonType())
	}
	d := &draft{old: old, sent: item.object()}
	if old == nil {
		d.row = newRow(m)
	} else {
		d.row = old.clone()
	}
	// Drop the keys that fields= or omit= leaves out: NetBox does not read them.
	chosen := c.chosenFields(m)
	for name := range d.sent {
		if f := m.byName[name]; f != nil && !slices.Contains(chosen, f) {
			delete(d.sent, name)
		}
	}
	for _, check := range []func(*call, *draft) *failure{
		(*call).readFields, (*call).editTags, (*call).checkGenerics, (*call).checkCustomFields,
		m.clean, (*call).runValidator, (*call).checkUniques,
	} {
		if check != nil {
			if f := check(c, d); f != nil {
				return nil, f
			}
		}
	}
	return d, nil
}

func (c *call) readFields(d *draft) *failure {
	complaints := object{}
	for _, f := range d.model.columns {
		in, sent := d.sent[f.name]
		var stored, complaint value
		switch {
		case f.isReadOnly:
		case sent:
			stored, complaint = c.parseField(f, in)
			d.values[f.slot] = stored
			if f.kind == kindAddress && strings.Contains(string(complaint), " format: ") && c.release < v46+6 {
				return c.crash("KeyError", "'data'") // It fails to word its complaint.
			}
			if complaint == null && f.isUnique && f.kind == kindText && c.clashes(d.row, unique{fields: f.name}) {
				_, complaint = complain("%s with this %s already exists.", d.model.noun, strings.ReplaceAll(f.name, "_", " "))
			}
		case f.isRequired && (d.old == nil || c.request.Method == http.MethodPut):
			_, complaint = complain("This field is required.")
		}
		if complaint != null {
			complaints[f.name] = complaint
		}
	}
	if complaint := c.readCustomFields(d); complaint != null {
		complaints["custom_fields"] = complaint
	}
	if len(complaints) > 0 {
		return &failure{status: http.StatusBadRequest, errors: complaints}
	}
	return nil
}

// editTags applies add_tags and remove_tags.
func (c *call) editTags(d *draft) *failure {
	if c.release < v46 || !d.model.has(hasTags) {
		return nil
	}
	var edits [2][]int
	for i, key := range []string{"add_tags", "remove_tags"} {
		if d.sent.has(key) {
			ids, complaint := c.parseField(d.model.byName["tags"], d.sent[key])
			if complaint != null {
				return &failure{status: http.StatusBadRequest, errors: object{key: complaint}}
			}
			edits[i] = ids.ids()
		}
	}
	add, remove := edits[0], edits[1]
	removed := func(id int) bool { return slices.Contains(remove, id) }
	switch {
	case len(add)+len(remove) == 0:
	case len(d.sent["tags"].items()) > 0:
		return invalid("tags", `Cannot specify "tags" together with "add_tags" or "remove_tags".`)
	case d.old == nil && len(remove) > 0:
		return invalid("remove_tags", `Cannot use "remove_tags" when creating a new object.`)
	case slices.ContainsFunc(add, removed):
		return invalid("remove_tags", `Tags may not be present in both "add_tags" and "remove_tags": %s`,
			c.find(c.byLabel[tagType], add[slices.IndexFunc(add, removed)]))
	case !d.sent.has("tags"):
		d.set("tags", idSet(slices.DeleteFunc(append(d.get("tags").ids(), add...), removed)))
	}
	return nil
}

func (c *call) checkGenerics(d *draft) *failure {
	for _, f := range d.model.fields {
		if f.kind != kindGeneric {
			continue
		}
		switch typ, id := d.get(f.typeField), d.get(f.idField); {
		case typ == null && id == null:
		case typ == null:
			return invalid(f.typeField, "This field cannot be null.")
		case id == null && f.name == "scope":
			_, name, _ := strings.Cut(typ.text(), ".")
			return invalid(allFields, "Please select a %s.", name)
		case id == null:
			return invalid(f.idField, "This field cannot be null.")
		case c.follow(d.row, f.name) == nil:
			return invalid(f.idField, "Related object not found using the provided value: %s.", id)
		}
	}
	return nil
}

func (c *call) runValidator(d *draft) *failure {
	validator := c.server.options.Validator
	if validator == nil {
		return nil
	}
	shown := json.RawMessage(c.render(d.row, d.model.fields))
	if err := validator(Object{Type: d.model.label, ID: d.id, Name: c.display(d.row), JSON: shown}); err != nil {
		return invalid(allFields, "%s", err)
	}
	return nil
}

func (c *call) checkUniques(d *draft) *failure {
	for _, u := range d.model.uniques {
		if u.message != "" && c.clashes(d.row, u) {
			return invalid(allFields, "%s", u.message)
		}
	}
	return nil
}

func (c *call) clashes(r *row, u unique) bool {
	names := strings.Fields(u.fields)
	if u.needs != "" && r.get(u.needs) == null {
		return false
	}
	return slices.ContainsFunc(c.alike(r, names[0]), func(other *row) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			if u.fold {
				return !strings.EqualFold(r.text(name), other.text(name))
			}
			return r.get(name) != other.get(name)
		})
	})
}

// checkStorage finds what only the database refuses, which NetBox answers with a 500.
func (c *call) checkStorage(r *row) *failure {
	broken := func(fields string) *failure {
		constraint := strings.NewReplacer(".", "_", " ", "_").Replace(r.model.label + " " + fields)
		return c.crash("IntegrityError", `duplicate key value violates unique constraint "`+constraint+`_key"`)
	}
	for _, u := range r.model.uniques {
		if c.clashes(r, u) {
			return broken(u.fields)
		}
	}
	holdsNUL := false
	for _, f := range r.model.columns {
		if f.isUnique && c.clashes(r, unique{fields: f.name}) {
			return broken(f.name)
		}
		holdsNUL = holdsNUL || f.kind == kindJSON && r.values[f.slot].holdsNUL()
	}
	for _, v := range r.custom {
		holdsNUL = holdsNUL || v.holdsNUL()
	}
	if holdsNUL {
		return c.crash("DataError", `unsupported Unicode escape sequence: \u0000 cannot be converted to text.`)
	}
	return nil
}

// checkTagTypes refuses a new tag that is kept for other models.
func (c *call) checkTagTypes(d *draft) *failure {
	if !d.model.has(hasTags) {
		return nil
	}
	for _, tag := range c.members(d.row, "tags") {
		types := tag.get("object_types")
		if !types.isEmpty() && !lists(types, d.model.label) && !slices.Contains(d.old.get("tags").ids(), tag.id) {
			return refuse(http.StatusBadRequest, "Tag %s cannot be assigned to %s objects.", tag, d.model.name())
		}
	}
	return nil
}

// lists reports whether a stored list of plain words has this one.
func lists(words value, word string) bool {
	return strings.Contains(string(words), string(str(word)))
}

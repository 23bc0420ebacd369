package nbsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// customFields lists the definitions that apply to a model.
func (c *call) customFields(m *model) []*row {
	definitions, known := c.customs[m]
	if !known && m.has(hasCustomFields) {
		for definition := range c.all(customFieldType) {
			if lists(definition.get("object_types"), m.label) {
				definitions = append(definitions, definition)
			}
		}
		c.customs[m] = definitions
	}
	return definitions
}

func (c *call) customField(m *model, name string) *row {
	for _, definition := range c.customFields(m) {
		if definition.text("name") == name {
			return definition
		}
	}
	return nil
}

// readCustomFields merges by key; each value is replaced whole.
func (c *call) readCustomFields(d *draft) (complaint value) {
	if !d.model.has(hasCustomFields) {
		return null
	}
	sent, given := d.sent["custom_fields"]
	merged := object{}
	maps.Copy(merged, d.custom)
	d.custom = merged
	switch {
	case !given && d.old == nil:
		for _, definition := range c.customFields(d.model) {
			merged[definition.text("name")] = definition.get("default")
		}
	case given && sent == null:
		_, complaint = complain("This field may not be null.")
	case given && !sent.isObject():
		_, complaint = complain("Invalid data format. Custom field data must be passed as a dictionary mapping field names to their values.")
	}
	unknown := object{}
	for name, v := range sent.object() {
		definition := c.customField(d.model, name)
		if definition == nil && c.release >= v45+8 {
			unknown[name] = str(fmt.Sprintf("Custom field '%s' does not exist for this object type.", name))
		}
		stored, found := c.customRelation(definition, v.canonical())
		if merged[name] = stored; !found {
			_, complaint = complain("Unknown related object(s): %s", v)
		}
	}
	if len(unknown) > 0 {
		return unknown.value()
	}
	return complaint
}

// customRelation turns an object field's value into ids, and leaves others alone.
func (c *call) customRelation(definition *row, v value) (stored value, found bool) {
	target := &field{target: definition.text("related_object_type")}
	if target.target == "" || v.isEmpty() {
		return v, true
	}
	parse := parseRef
	if definition.text("type") == "multiobject" {
		parse = parseTags
	}
	stored, complaint := parse(c, target, v)
	return stored, complaint == null
}

func (c *call) checkCustomFields(d *draft) *failure {
	for _, name := range slices.Sorted(maps.Keys(d.custom)) {
		definition, v := c.customField(d.model, name), d.custom[name]
		switch {
		case definition == nil && c.release < v44+10:
			return invalid(allFields, "Unknown field name '%s' in custom field data.", name)
		case definition == nil:
			delete(d.custom, name)
			continue
		}
		if fault := c.customFault(definition, v); fault != "" {
			return invalid(allFields, "Invalid value for custom field '%s': %s", name, fault)
		}
		if definition.get("unique") == yes && !v.isEmpty() {
			for other := range c.all(d.model.label) {
				if other.id != d.id && other.custom[name] == v {
					return invalid(allFields, "Custom field '%s' must have a unique value.", name)
				}
			}
		}
	}
	for _, definition := range c.customFields(d.model) {
		if definition.get("required") == yes && !d.custom.has(definition.text("name")) {
			return invalid(allFields, "Missing required custom field '%s'.", definition.text("name"))
		}
	}
	return nil
}

func (c *call) fillCustomDefaults(r *row) {
	for _, definition := range c.customFields(r.model) {
		if name := definition.text("name"); definition.get("default") != null && !r.custom.has(name) {
			r.custom[name] = definition.get("default")
		}
	}
}

// customFault says what is wrong with a value. Nothing is trimmed or coerced.
func (c *call) customFault(definition *row, v value) string {
	if v == null || v == blank {
		return faultIf(definition.get("required") == yes, "Required field cannot be empty.")
	}
	switch definition.text("type") {
	case "text", "longtext", "url":
		if !v.isText() {
			return "Value must be a string."
		}
		pattern := definition.text("validation_regex")
		return faultIf(pattern != "" && !matchesPattern(v.text(), "^(?:"+pattern+")"), "Value must match regex '"+pattern+"'")
	case "integer":
		if !v.isInt() {
			return "Value must be an integer."
		}
		return rangeFault(definition, v)
	case "decimal":
		if !value(v.text()).isNumber() {
			return "Value must be a decimal."
		}
		return rangeFault(definition, v)
	case "boolean":
		return faultIf(!v.isBool() && v != "0" && v != "1", "Value must be true or false.")
	case "date":
		_, err := time.Parse(time.DateOnly, v.text())
		return faultIf(err != nil, "Date values must be in ISO 8601 format (YYYY-MM-DD).")
	case "datetime":
		_, ok := parseTime(v.text())
		return faultIf(!ok, "Date and time values must be in ISO 8601 format (YYYY-MM-DD HH:MM:SS).")
	case "select":
		set := c.follow(definition, "choice_set")
		return faultIf(!choiceLabels(set).has(v.text()) || !v.isText(), fmt.Sprintf("Invalid choice (%s) for choice set %s.", v.text(), set))
	case "multiselect":
		set := c.follow(definition, "choice_set")
		strays := slices.ContainsFunc(v.items(), func(item value) bool { return !choiceLabels(set).has(item.text()) })
		return faultIf(strays || !v.isList(), fmt.Sprintf("Invalid choice(s) (%s) for choice set %s.", v, set))
	case "json":
		if err := validateBySchema(definition.get("validation_schema"), v); err != nil {
			return "Value does not conform to the assigned schema: " + err.Error()
		}
	}
	return ""
}

func faultIf(wrong bool, fault string) string {
	if wrong {
		return fault
	}
	return ""
}

func rangeFault(definition *row, v value) string {
	if low := definition.get("validation_minimum"); low != null && v.float() < low.float() {
		return fmt.Sprintf("Value must be at least %.4f", low.float())
	}
	high := definition.get("validation_maximum")
	return faultIf(high != null && v.float() > high.float(), fmt.Sprintf("Value must not exceed %.4f", high.float()))
}

func choiceLabels(set *row) object {
	labels := object{}
	for _, pair := range set.get("extra_choices").items() {
		both := pair.items()
		labels[both[0].text()] = both[1]
	}
	return labels
}

func (c *call) showCustomFields(r *row) value {
	shown := object{}
	for _, definition := range c.customFields(r.model) {
		name := definition.text("name")
		shown[name] = c.showCustom(definition, r.custom[name])
	}
	return shown.value()
}

func (c *call) showCustom(definition *row, v value) value {
	if v == null {
		return null
	}
	related := func(id value) value {
		return c.nest(c.find(c.byLabel[definition.text("related_object_type")], id.int()), "")
	}
	selected := func(v value) value {
		if c.release < v47 || v == blank {
			return v
		}
		return labelled(v, choiceLabels(c.follow(definition, "choice_set"))[v.text()].text())
	}
	switch definition.text("type") {
	case "object":
		return related(v)
	case "multiobject":
		return listOf(slices.DeleteFunc(v.items(), func(id value) bool { return related(id) == null }), related)
	case "select":
		return selected(v)
	case "multiselect":
		return listOf(v.items(), selected)
	case "datetime":
		if t, ok := parseTime(v.text()); ok {
			return stamp(t)
		}
	}
	return v
}

// customFilter is cf_NAME. A disabled or JSON field has none, so the query returns everything.
func (c *call) customFilter(m *model, name string) (filter, bool) {
	definition := c.customField(m, name)
	f := filter{path: "custom_field_data " + name}
	switch definition.text("type") {
	case "", "json":
		return f, false
	case "text", "longtext", "url":
		if definition.text("filter_logic") == "loose" {
			f.compare = "icontains"
		}
	case "date":
		f.date = name
	case "integer", "object", "multiobject":
		f.kind = kindInteger
	case "decimal":
		f.kind = kindDecimal
	case "boolean":
		f.kind = kindBool
	}
	return f, definition.text("filter_logic") != "disabled"
}

var customNamePattern = regexp.MustCompile(`^(?i)[a-z0-9_]+$`)

func cleanCustomField(c *call, d *draft) *failure {
	is := func(types ...string) bool { return slices.Contains(types, d.text("type")) }
	switch {
	case strings.Contains(d.text("name"), "__"):
		return invalid("name", "Double underscores are not permitted in custom field names.")
	case d.old != nil && d.old.get("type") != d.get("type"):
		return invalid("type", "Changing the type of custom fields is not supported.")
	case !is("integer", "decimal") && d.get("validation_minimum").float() != 0:
		return invalid("validation_minimum", "A minimum value may be set only for numeric fields")
	case !is("integer", "decimal") && d.get("validation_maximum").float() != 0:
		return invalid("validation_maximum", "A maximum value may be set only for numeric fields")
	case !is("text", "longtext", "url") && d.text("validation_regex") != "":
		return invalid("validation_regex", "Regular expression validation is supported only for text and URL fields")
	case !is("json") && !d.get("validation_schema").isEmpty():
		return invalid("validation_schema", "JSON schema validation is supported only for JSON fields")
	case is("boolean") && d.get("unique") == yes:
		return invalid("unique", "Uniqueness cannot be enforced for boolean fields")
	case is("select", "multiselect") && d.get("choice_set") == null:
		return invalid("choice_set", "Selection fields must specify a set of choices.")
	case !is("select", "multiselect") && d.get("choice_set") != null:
		return invalid("choice_set", "Choices may be set only on selection fields.")
	case is("object", "multiobject") && d.get("related_object_type") == null:
		return invalid("related_object_type", "Object fields must define an object type.")
	}
	for _, label := range d.get("object_types").items() {
		if !c.byLabel[label.text()].has(hasCustomFields) {
			return invalid("object_types", "Invalid content type: %s", label.text())
		}
	}
	if initial := d.get("default"); initial != null {
		if fault := c.customFault(d.row, initial); fault != "" {
			return invalid("default", `Invalid default value "%s": %s`, initial.text(), fault)
		}
	}
	return nil
}

// migrateCustomData follows a definition's change in every row: it writes the
// default into the types that gain the field, renames it, and wipes it from those that lose it.
func (c *call) migrateCustomData(old, next *row) {
	for _, m := range c.models {
		had, has := lists(old.get("object_types"), m.label), lists(next.get("object_types"), m.label)
		if !had && next.get("default") == null || had == has && (!has || old.get("name") == next.get("name")) {
			continue
		}
		for r := range c.all(m.label) {
			v, present := r.custom[old.text("name")]
			if !had {
				v, present = next.get("default"), true
			}
			changed := r.clone()
			changed.custom = object{}
			maps.Copy(changed.custom, r.custom)
			delete(changed.custom, old.text("name"))
			if has && present {
				changed.custom[next.text("name")] = v
			}
			c.put(changed)
		}
	}
}

func cleanChoiceSet(c *call, d *draft) *failure {
	seen := object{}
	for _, pair := range d.get("extra_choices").items() {
		both := pair.items()
		if len(both) != 2 {
			return invalid("extra_choices", "Ensure this field has at least 2 elements.")
		}
		if seen.has(both[0].text()) {
			return invalid(allFields, "Duplicate value '%s' found in extra choices.", both[0].text())
		}
		seen[both[0].text()] = yes
	}
	for _, definition := range c.referrers(customFieldType, "choice_set", d.old) {
		for _, label := range definition.get("object_types").items() {
			for r := range c.all(label.text()) {
				for _, used := range spread(r.custom[definition.text("name")]) {
					if !used.isEmpty() && !seen.has(used.text()) {
						return invalid(allFields, "Cannot remove choice %s as there are %s objects which reference it.", used.text(), r.model.title())
					}
				}
			}
		}
	}
	return nil
}

// compiledSchemas is shared by all servers, as a test starts thousands.
var compiledSchemas sync.Map // of *jsonschema.Resolved, by source

func compileSchema(source value) (*jsonschema.Resolved, error) {
	if known, ok := compiledSchemas.Load(source); ok {
		return known.(*jsonschema.Resolved), nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(source), &schema); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		compiledSchemas.Store(source, resolved)
	}
	return resolved, err
}

func validateBySchema(source, v value) error {
	if source.isEmpty() {
		return nil
	}
	schema, err := compileSchema(source)
	if err != nil {
		return err
	}
	var instance any // the form that the validator takes
	if err := json.Unmarshal([]byte(v.json()), &instance); err != nil {
		return err
	}
	return schema.Validate(instance)
}

func parseSchema(c *call, _ *field, in value) (stored, complaint value) {
	in = in.canonical()
	if c.release < v46 && in.object()["properties"].isEmpty() {
		return complain("JSON schema must define properties")
	}
	if _, err := compileSchema(in); err != nil {
		return complain("Invalid JSON schema definition: %v", err)
	}
	return in, null
}

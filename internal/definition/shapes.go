package definition

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"pvebox/internal/model"
)

// shape is a kind of value: how it is read, and how a schema describes it.
type shape interface {
	read(p *parser, n *yaml.Node, path string)
	schema() *jsonschema.Schema
}

// JSONSchema describes a definition, for editors. It counts characters where
// [Parse] counts bytes, and cannot look inside a key.
func JSONSchema() *jsonschema.Schema {
	schema := document(new(Definition)).schema()
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "pvebox environment definition"
	return schema
}

type object []field

func (o object) read(p *parser, n *yaml.Node, path string) {
	if n.Kind != yaml.MappingNode {
		p.fail(InvalidValue, n, path, "must be a mapping with the fields "+strings.Join(o.names(), ", "))
		return
	}
	given := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		at := slices.Index(o.names(), key.Value)
		switch {
		case at < 0:
			p.fail(UnknownField, key, path, "has a field that is not known; "+model.Suggest(key.Value, o.names()))
		case given[key.Value]:
			p.fail(DuplicateField, key, join(path, o[at].name), "is given twice; remove one")
		case !isNull(value):
			o[at].shape.read(p, value, join(path, o[at].name))
		case !o[at].optional:
			p.fail(MissingField, key, join(path, o[at].name), "has no value; give one")
		}
		given[key.Value] = true
	}
	for _, f := range o {
		if !given[f.name] && !f.optional {
			p.fail(MissingField, n, join(path, f.name), "is required; add it")
		}
	}
}

func (o object) names() []string {
	return lo.Map(o, func(f field, _ int) string { return f.name })
}

func (o object) schema() *jsonschema.Schema {
	s := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{}, PropertyOrder: o.names(),
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, f := range o {
		property := f.shape.schema()
		property.Description = f.about
		if f.optional {
			property.Type, property.Types = "", []string{property.Type, "null"}
		} else {
			s.Required = append(s.Required, f.name)
		}
		s.Properties[f.name] = property
	}
	return s
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

type literal string

func (l literal) read(p *parser, n *yaml.Node, path string) {
	if n.Kind != yaml.ScalarNode || n.Value != string(l) {
		p.fail(InvalidValue, n, path, "must be "+string(l))
	}
}

func (l literal) schema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Const: new(any(string(l)))}
}

// text takes any scalar as it is written, so that the image 22.10 needs no quotes.
type text struct {
	value   *string
	max     int
	pattern *regexp.Regexp
	// trim drops the line end that a block scalar adds.
	trim bool
	// identify checks more than a pattern can, and says which values count as one.
	identify func(string) (string, bool)
	rule     string
}

func (t text) into(value *string) text {
	t.value = value
	return t
}

func (t text) identity(value string) (string, bool) {
	switch {
	case len(value) > t.max, t.pattern != nil && !t.pattern.MatchString(value):
		return "", false
	case t.identify != nil:
		return t.identify(value)
	}
	return value, true
}

func (t text) read(p *parser, n *yaml.Node, path string) { *t.value, _, _ = t.take(p, n, path) }

func (t text) take(p *parser, n *yaml.Node, path string) (value, identity string, ok bool) {
	if value = n.Value; t.trim {
		value = strings.TrimSpace(value)
	}
	if privateKey.MatchString(value) {
		p.fail(PrivateKey, n, path, privateKeyMessage)
		return "", "", false
	}
	if identity, ok = t.identity(value); !ok || n.Kind != yaml.ScalarNode || isNull(n) {
		p.fail(InvalidValue, n, path, "must be "+t.rule)
		return "", "", false
	}
	return value, identity, true
}

func (t text) schema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string", MaxLength: &t.max}
	if t.pattern != nil {
		s.Pattern = t.pattern.String()
	}
	return s
}

type number struct {
	value    *int
	min, max int
}

func (r number) read(p *parser, n *yaml.Node, path string) {
	// Plain digits only: versions of YAML disagree on 010 and 1_000.
	value, _ := strconv.Atoi(n.Value)
	if n.ShortTag() != "!!int" || strconv.Itoa(value) != n.Value || value < r.min || value > r.max {
		p.fail(InvalidValue, n, path, fmt.Sprintf("must be a whole number from %d to %d, without quotes or a unit", r.min, r.max))
	}
	*r.value = value
}

func (r number) schema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "integer", Minimum: new(float64(r.min)), Maximum: new(float64(r.max))}
}

type flag struct {
	value      *bool
	mustBeTrue bool
}

func (f flag) read(p *parser, n *yaml.Node, path string) {
	is := func(word string) bool { return n.ShortTag() == "!!bool" && strings.EqualFold(n.Value, word) }
	switch {
	case f.mustBeTrue && !is("true"):
		p.fail(InvalidValue, n, path, "must be true, without quotes")
	case !is("true") && !is("false"):
		p.fail(InvalidValue, n, path, "must be true or false, without quotes")
	case f.value != nil:
		*f.value = is("true")
	}
}

func (f flag) schema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "boolean"}
	if f.mustBeTrue {
		s.Const = new(any(true))
	}
	return s
}

// list is texts that all differ.
type list struct {
	values   *[]string
	min, max int
	item     text
}

func (l list) read(p *parser, n *yaml.Node, path string) {
	if n.Kind != yaml.SequenceNode || len(n.Content) < l.min || len(n.Content) > l.max {
		p.fail(InvalidValue, n, path, fmt.Sprintf("must be a list of %d to %d entries", l.min, l.max))
		return
	}
	first := map[string]int{}
	for i, node := range n.Content {
		place := fmt.Sprintf("%s[%d]", path, i)
		value, identity, ok := l.item.take(p, node, place)
		if at, repeated := first[identity]; ok && repeated {
			p.fail(InvalidValue, node, place, fmt.Sprintf("repeats entry %d; remove one", at))
		} else if ok {
			first[identity], *l.values = i, append(*l.values, value)
		}
	}
}

func (l list) schema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "array", Items: l.item.schema(), MinItems: &l.min, MaxItems: &l.max, UniqueItems: true}
}

package intent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/samber/lo"

	"pvebox/internal/model"
)

// schemaDialect is the version of JSON Schema that pvebox writes.
const schemaDialect = "https://json-schema.org/draft/2020-12/schema"

// ContextSchema describes a whole config context, in which pvebox has some keys.
// It knows each value in its usual spellings only, and cannot tell a VM from a
// container, so [Parse] and [ParseNode] have the last word.
func ContextSchema(keys ...string) *jsonschema.Schema {
	self := func() *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/intent"} }
	top := branch(Options, 0)
	for _, section := range []model.Kind{vm, container} {
		top.Properties[string(section)] = self()
	}
	top.Properties["node"], top.Properties[GuestConfigDrive.Key] = declaredSchema(NodeResources), resourceSchema(GuestConfigDrive)
	maps.Copy(top.Properties, declaredSchema(NodeResources).Properties)
	for _, r := range Services {
		top.Properties[r.Key] = serviceSchema(r)
	}

	// The other ways to write a value, as in expand.
	allow(top.Properties["features"], "string")
	source := top.Properties["source"].Properties
	for _, way := range []string{"iso", "image", "template"} {
		file := source[way]
		allow(file, "object")
		file.Properties, file.AdditionalProperties = map[string]*jsonschema.Schema{"name": {Type: "string"}}, nothing()
		for _, detail := range []string{"url", "checksum", "checksum_algorithm", "compression", "verify_certificates", "storage"} {
			file.Properties[detail] = source[detail].CloneSchemas()
		}
	}
	whole := &jsonschema.Schema{
		Schema: schemaDialect, Title: "A config context for pvebox", Type: "object",
		Properties: map[string]*jsonschema.Schema{}, Defs: map[string]*jsonschema.Schema{"intent": top},
	}
	for _, key := range keys {
		whole.Properties[key] = self()
	}
	return whole
}

// ResourcesSchema describes a cluster's pvebox_resources.
func ResourcesSchema() *jsonschema.Schema {
	s := declaredSchema(ClusterResources)
	s.Schema, s.Title = schemaDialect, "A cluster's resources for pvebox"
	return s
}

func declaredSchema(table []*Resource) *jsonschema.Schema {
	s := &jsonschema.Schema{Types: []string{"null", "object"}, Properties: map[string]*jsonschema.Schema{"on_drift": driftSchema()}, AdditionalProperties: nothing()}
	for _, r := range table {
		s.Properties[r.Key] = resourceSchema(r)
	}
	return s
}

// serviceSchema allows the short forms too.
func serviceSchema(r *Resource) *jsonschema.Schema {
	s := resourceSchema(r)
	if allow(s, "boolean"); r.Bare != "" {
		allow(s, s.Properties[r.Bare].Types...)
	}
	return s
}

func resourceSchema(r *Resource) *jsonschema.Schema {
	entry := branch(r.Attributes, 0)
	for _, a := range r.Attributes {
		if a.Type == Nested {
			entry.Properties[a.Path] = resourceSchema(a.Of)
			if entry.Properties[a.Path].Description = a.Doc; a.Of.Single {
				allow(entry.Properties[a.Path], "boolean")
			}
		}
	}
	if r.Single {
		entry.Description = r.Doc
		return entry
	}
	s := &jsonschema.Schema{Description: r.Doc, Types: []string{"null", "array"}, Items: entry}
	if r.KeyedBy != "" {
		// Such an entry may be completed by another context.
		allow(s, "object")
		s.AdditionalProperties = entry.CloneSchemas()
	}
	entry.Required = slices.DeleteFunc(slices.Clone(r.Required), func(name string) bool { return !slices.Contains(r.Identity, name) })
	return s
}

func driftSchema() *jsonschema.Schema {
	words := model.Words(model.Policies)
	return &jsonschema.Schema{
		Description: "What follows a change made in Proxmox: one word, or one for each field and for default",
		Types:       []string{"string", "object", "null"}, Pattern: "^(" + strings.Join(words, "|") + ")$", AdditionalProperties: &jsonschema.Schema{Enum: orNull(words)},
	}
}

// branch describes the value at the path that some options share, to a depth. It
// uses no alternatives, as validators explain a failure of those badly.
func branch(options []Option, depth int) *jsonschema.Schema {
	var ending []Option
	below := map[string][]Option{}
	for _, o := range options {
		if segments := strings.Split(o.Path, "."); len(segments) == depth {
			ending = append(ending, o)
		} else {
			below[segments[depth]] = append(below[segments[depth]], o)
		}
	}
	s := leaf(ending)
	if len(below) == 0 {
		return s
	}
	allow(s, "object")
	s.Properties, s.PatternProperties, s.AdditionalProperties = map[string]*jsonschema.Schema{}, map[string]*jsonschema.Schema{}, nothing()
	for segment, group := range below {
		stem, slotted := strings.CutSuffix(segment, "*")
		if !slotted {
			s.Properties[segment] = branch(group, depth+1)
			continue
		}
		slots := lo.Uniq(lo.Map(group, func(o Option, _ int) string { return o.Slots }))
		s.PatternProperties["^"+stem+"("+strings.Join(slots, "|")+")$"] = branch(group, depth+1)
	}
	return s
}

// jsonTypes has the forms in which each type is written, if not as a string.
var jsonTypes = map[Type][]string{
	Bool: {"boolean", "integer"}, Integer: {"integer"}, Number: {"number"}, Size: {"integer", "string"},
	List: {"array", "string", "integer"}, Keys: {"array", "string"}, Properties: {"string", "number", "boolean"},
	Text: {"string", "integer"}, Removal: {}, Files: {"object"},
}

// leaf describes a value that any of some options may take: one path can be a VM's and a container's.
func leaf(options []Option) *jsonschema.Schema {
	s := &jsonschema.Schema{Types: []string{"null"}}
	var docs, words []string
	for _, o := range options {
		types, special := jsonTypes[o.Type]
		if !special {
			types = []string{"string"}
		}
		allow(s, types...)
		docs, words = append(docs, o.Doc), append(words, o.Enum...)
	}
	s.Description = strings.Join(lo.Uniq(docs), ". ")
	if len(options) == 0 {
		return s
	}
	o, item := options[0], s
	if o.Type == List || o.Type == Keys {
		item = &jsonschema.Schema{Types: []string{"string", "integer"}}
		s.Items = item
	}
	switch {
	case o.Type == Bool:
		s.Minimum, s.Maximum = new(0.0), new(1.0)
	case o.Type == Files:
		s.AdditionalProperties = &jsonschema.Schema{Type: "string"}
	case o.Type == SecretName:
		s.Pattern = "^secret:."
	case o.Max != 0 && o.Type != List:
		s.Minimum, s.Maximum = new(float64(o.Min)), new(float64(o.Max))
	case words != nil:
		item.Enum = orNull(lo.Uniq(words))
	case o.Pattern != "" && !strings.Contains(o.Pattern, "(?i)"): // Not every validator has that flag.
		item.Pattern = "^(" + o.Pattern + ")$"
	}
	if sample := new(any); json.Unmarshal([]byte(o.Sample), sample) == nil && *sample != nil {
		s.Examples = []any{*sample}
	}
	return s
}

func allow(s *jsonschema.Schema, types ...string) { s.Types = lo.Union(s.Types, types) }

func nothing() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }

func orNull(words []string) []any { return append([]any{nil}, lo.ToAnySlice(words)...) }

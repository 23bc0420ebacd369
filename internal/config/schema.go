package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

// JSONSchema describes the config file, for editors. It lists each word in its
// usual spelling only, so it is a little stricter than [Load].
func JSONSchema() (*jsonschema.Schema, error) {
	text := &jsonschema.Schema{Type: "string"}
	textOrNumber := &jsonschema.Schema{Types: []string{"string", "integer"}}
	secret, err := jsonschema.For[secretFile](nil)
	if err != nil {
		return nil, fmt.Errorf("describe a secret: %w", err)
	}
	schema, err := jsonschema.For[file](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[duration]():        textOrNumber,
		reflect.TypeFor[interval]():        text,
		reflect.TypeFor[retention]():       text,
		reflect.TypeFor[window]():          text,
		reflect.TypeFor[network]():         text,
		reflect.TypeFor[fingerprint]():     text,
		reflect.TypeFor[vmidRange]():       textOrNumber,
		reflect.TypeFor[size]():            textOrNumber,
		reflect.TypeFor[percent]():         textOrNumber,
		reflect.TypeFor[address]():         textOrNumber,
		reflect.TypeFor[permit]():          enum(kinds.Permits()),
		reflect.TypeFor[policy]():          enum(model.Policies),
		reflect.TypeFor[skippable]():       enum(kinds.Skips()),
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[imagesFile]():      {Type: "object", AdditionalProperties: textOrNumber},
		reflect.TypeFor[secretFile]():      {AnyOf: []*jsonschema.Schema{text, secret}},
	}})
	if err != nil {
		return nil, fmt.Errorf("describe the config file: %w", err)
	}
	matchDecoder(schema)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "pvebox configuration"
	return schema, nil
}

func enum[T ~string](choices []T) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Enum: lo.ToAnySlice(model.Words(choices))}
}

// matchDecoder corrects what Go's types suggest: no value may be null, and a
// list of one may be written as its item.
func matchDecoder(s *jsonschema.Schema) {
	if s.Types = slices.DeleteFunc(slices.Clone(s.Types), func(t string) bool { return t == "null" }); len(s.Types) == 1 {
		s.Type, s.Types = s.Types[0], nil
	}
	for _, property := range s.Properties {
		matchDecoder(property)
	}
	if s.AdditionalProperties != nil {
		matchDecoder(s.AdditionalProperties)
	}
	if s.Type != "array" {
		return
	}
	matchDecoder(s.Items)
	if s.Items.Type != "object" {
		*s = jsonschema.Schema{
			Description: s.Description,
			AnyOf:       []*jsonschema.Schema{{Type: "array", Items: s.Items}, s.Items.CloneSchemas()},
		}
	}
}

// Package schemas gathers the JSON Schemas of all that people write for pvebox.
package schemas

import (
	"github.com/google/jsonschema-go/jsonschema"

	"pvebox/internal/config"
	"pvebox/internal/definition"
	"pvebox/internal/resource/intent"
)

// Document is something that has a schema.
type Document struct {
	Name, About string
	// Schema is given the key of a config context that holds intent.
	Schema func(contextKey string) (*jsonschema.Schema, error)
}

// Documents lists them all.
var Documents = []Document{
	{"config", "the config file", func(string) (*jsonschema.Schema, error) { return config.JSONSchema() }},
	{"context", "a config context", func(key string) (*jsonschema.Schema, error) { return intent.ContextSchema(key), nil }},
	{"resources", "a cluster's pvebox_resources", func(string) (*jsonschema.Schema, error) { return intent.ResourcesSchema(), nil }},
	{"definition", "an environment definition", func(string) (*jsonschema.Schema, error) { return definition.JSONSchema(), nil }},
}

// Package schemasync plans the writes that keep NetBox's copies of the JSON Schemas
// current, so that it can check intent as it is typed.
package schemasync

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource/intent"
)

// The schemas are slow to build and never change, so a process builds each once.
var (
	resourcesSchema  = sync.OnceValues(func() ([]byte, error) { return json.Marshal(intent.ResourcesSchema()) })
	resourcesChecker = sync.OnceValues(func() (*jsonschema.Resolved, error) { return intent.ResourcesSchema().Resolve(nil) })
	contextSchemas   sync.Map // of []byte, by context keys
)

func contextSchema(keys []string) ([]byte, error) {
	id := fmt.Sprintf("%q", keys)
	if built, ok := contextSchemas.Load(id); ok {
		return built.([]byte), nil
	}
	schema, err := json.Marshal(intent.ContextSchema(keys...))
	if err == nil {
		contextSchemas.Store(id, schema)
	}
	return schema, err
}

// PlanProfile returns the op that creates or updates the context profile, or nil.
// People choose it for their own contexts: pvebox does not edit those.
func PlanProfile(ctx context.Context, c *netbox.Client, v netbox.Version, keys []string) (*netbox.Op, error) {
	if !v.AtLeast(4, 0) {
		return nil, nil
	}
	type profile struct {
		netbox.Ref
		Schema json.RawMessage `json:"schema"`
	}
	const name = model.TagOwn
	rows, err := netbox.List[profile](ctx, c, netbox.ContextProfiles, url.Values{"name": {name}})
	if err != nil {
		return nil, err
	}
	schema, err := contextSchema(keys)
	if err != nil {
		return nil, err
	}
	op := netbox.NewRow(netbox.StageShared, netbox.ContextProfiles, name)
	if i := slices.IndexFunc(rows, func(p *profile) bool { return p.Name == name }); i < 0 {
		op.Body.Set("name", netbox.Text(name))
		op.Body.Set("description", netbox.Text("Checks the intent in a config context. pvebox keeps it up to date."))
	} else if op.Verb, op.Row = netbox.Patch, &rows[i].Ref; sameJSON(rows[i].Schema, schema) {
		return nil, nil
	}
	op.Body.Set("schema", netbox.Raw(schema))
	return op, nil
}

// PlanField returns the op that gives pvebox_resources its schema, or nil. If
// the field is still to be created, the op only shows what will follow.
func PlanField(ctx context.Context, c *netbox.Client, catalog *netbox.Catalog) (*netbox.Op, error) {
	if !catalog.Version.AtLeast(6, 0) {
		return nil, nil
	}
	raw, err := resourcesSchema()
	if known := catalog.Field(netbox.FieldResources); err != nil || known != nil && sameJSON(known.Schema, raw) {
		return nil, err
	}
	// The pass may have made or changed the field since it read the catalog.
	rows, err := netbox.List[netbox.FieldDefinition](ctx, c, netbox.CustomFields, url.Values{"name": {netbox.FieldResources}})
	if err != nil {
		return nil, err
	}
	op := &netbox.Op{Stage: netbox.StageShared, Verb: netbox.Patch, Model: netbox.CustomFields, Row: &netbox.Ref{Name: netbox.FieldResources}}
	if i := slices.IndexFunc(rows, func(f *netbox.FieldDefinition) bool { return f.Name == netbox.FieldResources }); i >= 0 {
		if op.Row = &rows[i].Ref; sameJSON(rows[i].Schema, raw) {
			return nil, nil
		}
	}
	// NetBox checks the whole row at each write, so a value that fails would freeze its cluster's row.
	resolved, err := resourcesChecker()
	if err != nil || slices.ContainsFunc(catalog.Clusters, func(row *netbox.Cluster) bool {
		var value any
		return json.Unmarshal([]byte(row.Custom[netbox.FieldResources]), &value) == nil && resolved.Validate(value) != nil
	}) {
		return nil, err
	}
	op.Body.Set("validation_schema", netbox.Raw(raw))
	return op, nil
}

// sameJSON ignores the order of keys, which NetBox does not keep.
func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

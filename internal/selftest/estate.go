package selftest

import (
	"context"
	"errors"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/planner"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/kinds"
)

// This file runs the planner with no NetBox.

// newEstate joins what Proxmox shows with a NetBox that has only pvebox's custom fields.
func (t *Test) newEstate(snapshot *proxmox.Snapshot, settings model.Settings) *observe.Estate {
	catalog := &netbox.Catalog{Status: netbox.Status{Version: netbox.Version{Major: 4, Minor: 7}}}
	for _, kind := range kinds.All {
		for _, f := range kind.CustomFields {
			catalog.Fields = append(catalog.Fields, &netbox.FieldDefinition{Ref: netbox.Ref{Name: f.Name}, Type: netbox.Choice(f.Type), ObjectTypes: f.ObjectTypes()})
		}
	}
	return &observe.Estate{
		Name: snapshot.Name, Called: snapshot.Name, Settings: &settings, Now: now(),
		Proxmox: snapshot, Catalog: catalog, Inventory: &netbox.Inventory{},
		Rows: observe.EmptyNetBoxFacts(), Live: observe.NewProxmoxFacts(t.client),
	}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// makePlan plans until planning has all the facts that it asks for.
func makePlan(ctx context.Context, e *observe.Estate, options resource.PlanOptions) (*resource.Plan, error) {
	const limit = 64
	for range limit {
		p := planner.Build(e, options)
		if asked, err := e.Fetch(ctx); err != nil || !asked {
			return p, errors.Join(err, p.Err)
		}
	}
	return nil, errors.New("planning did not come to an end")
}

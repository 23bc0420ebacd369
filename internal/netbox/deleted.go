package netbox

import (
	"context"
	"net/url"

	"pvebox/internal/model"
)

// DeletedVM is what the change log has of a managed virtual machine's row that somebody deleted.
type DeletedVM struct {
	ID    int
	State *model.State
	// Tenant is none if that is gone too.
	Tenant Link
}

type deletion struct {
	record
	Before struct {
		Tenant int    `json:"tenant"`
		Custom Custom `json:"custom_fields"`
	} `json:"prechange_data"`
}

// DeletedVMs returns the managed rows among the latest deleted ones, newest first.
func (c *Client) DeletedVMs(ctx context.Context, limit int) ([]DeletedVM, error) {
	p, err := readPage[deletion](ctx, c, Changes, url.Values{
		"changed_object_type": {VMs.Type}, "action": {"delete"}, "ordering": {"-id"}, "limit": IDs(limit),
		"fields": {"id,action,changed_object_type,changed_object_id,prechange_data"},
	})
	if err != nil {
		return nil, err
	}
	var rows []DeletedVM
	var tenantIDs []int
	for _, d := range p.Results {
		if d == nil || d.Type != VMs.Type || d.Action != "delete" {
			continue
		}
		if state, _ := model.ParseState([]byte(d.Before.Custom[FieldState]), d.Object); state != nil && state.Managed {
			if rows = append(rows, DeletedVM{ID: d.Object, State: state, Tenant: Link{ID: d.Before.Tenant}}); d.Before.Tenant != 0 {
				tenantIDs = append(tenantIDs, d.Before.Tenant)
			}
		}
	}
	tenants, err := ListBy[Ref](ctx, c, Tenants, nil, "id", IDs(tenantIDs...))
	byID := map[int]Link{}
	for _, tenant := range tenants {
		byID[tenant.ID] = Link{ID: tenant.ID, Name: tenant.Name}
	}
	for i := range rows {
		rows[i].Tenant = byID[rows[i].Tenant.ID]
	}
	return rows, err
}

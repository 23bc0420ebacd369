package netbox

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// Attachments says, for each of some rows, what people have put on it that would
// be lost with it. A row that is not in the result holds nothing of the kind.
func (c *Client) Attachments(ctx context.Context, m *Model, ids []int) (map[int]string, error) {
	found := map[int]string{}
	checks := []func(context.Context, *Client, *Model, []string, map[int]string) error{findOwnValues, findUses}
	if m == VMs || m == Addresses {
		checks = append(checks, findEntries, findServices, findContacts)
	}
	for _, check := range checks {
		if err := check(ctx, c, m, IDs(ids...), found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// GatewayDescription is on the address that pvebox reserves for a prefix's gateway.
const GatewayDescription = "Gateway"

// personal are the fields, on any model, that pvebox does not fill or read in a pass.
type personal struct {
	Row
	Status      Choice          `json:"status"`
	Description string          `json:"description"`
	Comments    string          `json:"comments"`
	Label       string          `json:"label"`
	Serial      string          `json:"serial"`
	Tags        TagList         `json:"tags"`
	Context     json.RawMessage `json:"local_context_data"`
	Tenant      Link            `json:"tenant"`
	Owner       Link            `json:"owner"`
	Template    Link            `json:"config_template"`
	Cable       Link            `json:"cable"`
	NATInside   Link            `json:"nat_inside"`
	NATOutside  []Link          `json:"nat_outside"`
	L2VPN       Link            `json:"l2vpn_termination"`
	FHRPGroups  int             `json:"count_fhrp_groups"`
}

func findOwnValues(ctx context.Context, c *Client, m *Model, ids []string, found map[int]string) error {
	filter := url.Values{}
	// Where a field is mirrored, the row's baseline tells whose the value is.
	switch m {
	case VMs:
		filter["omit"] = []string{"comments", "tags", "tenant"}
	case VMPorts, DevicePorts:
		filter["omit"] = []string{"description"}
	}
	rows, err := ListBy[personal](ctx, c, m, filter, "id", ids)
	for _, r := range rows {
		if m == Addresses && r.Status == "reserved" && r.Description == GatewayDescription {
			r.Description = ""
		}
		if m == Addresses && r.State != nil && r.State.Tenant.ID == r.Tenant.ID {
			r.Tenant = Link{}
		}
		switch {
		case r.Cable.ID != 0:
			found[r.ID] = "a cable"
		case r.Description != "", r.Comments != "", r.Label != "", r.Serial != "":
			found[r.ID] = "a description, comment, label or serial number"
		case slices.ContainsFunc(r.Tags, func(t Named) bool { return !IsOwnTag(t.Slug) }):
			found[r.ID] = "a tag"
		case len(r.Context) > len("null"):
			found[r.ID] = "a local config context"
		case r.Tenant.ID+r.Owner.ID+r.Template.ID != 0:
			found[r.ID] = "a tenant, owner or template"
		case r.NATInside.ID+len(r.NATOutside)+r.L2VPN.ID+r.FHRPGroups != 0:
			found[r.ID] = "a link to NAT, a VPN or an FHRP group"
		}
	}
	return err
}

func findEntries(ctx context.Context, c *Client, m *Model, ids []string, found map[int]string) error {
	entries, err := ListBy[entry](ctx, c, Journal, url.Values{"assigned_object_type": {m.Type}}, "assigned_object_id", ids)
	for _, e := range entries {
		if e.Type == m.Type && !strings.Contains(e.Comments, MarkerPrefix) {
			found[e.Object] = "a journal entry"
		}
	}
	return err
}

func findServices(ctx context.Context, c *Client, m *Model, ids []string, found map[int]string) error {
	key := "virtual_machine_id"
	if m == Addresses {
		key = "ip_address_id"
	}
	services, err := ListBy[Service](ctx, c, Services, nil, key, ids)
	for _, s := range services {
		if m != Addresses {
			found[s.Machine()] = "a service"
			continue
		}
		for _, address := range s.Addresses {
			found[address.ID] = "a service"
		}
	}
	return err
}

func findContacts(ctx context.Context, c *Client, m *Model, ids []string, found map[int]string) error {
	contacts, err := ListBy[struct {
		Ref
		Type   string `json:"object_type"`
		Object int    `json:"object_id"`
	}](ctx, c, Contacts, url.Values{"object_type": {m.Type}}, "object_id", ids)
	for _, contact := range contacts {
		if contact.Type == m.Type {
			found[contact.Object] = "a contact"
		}
	}
	return err
}

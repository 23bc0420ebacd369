package setup

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// planTeams gives each tenant that is named a group, whose members can order and run its guests.
func (p *Plan) planTeams(ctx context.Context) error {
	if len(p.options.Teams) == 0 {
		return nil
	}
	tenants, err := netbox.List[netbox.Named](ctx, p.client, netbox.Tenants, nil)
	if err != nil {
		return err
	}
	var chosen []*netbox.Named
	for _, word := range p.options.Teams {
		fits := lo.Filter(tenants, func(t *netbox.Named, _ int) bool { return t.Slug == word })
		if len(fits) == 0 {
			fits = lo.Filter(tenants, func(t *netbox.Named, _ int) bool { return resource.Names(*t, word) })
		}
		switch {
		case len(fits) == 0:
			return fmt.Errorf("--team: NetBox has no tenant %q; create it under Organization > Tenants, or correct the name", word)
		case len(fits) > 1:
			return fmt.Errorf("--team: %d tenants are called %q; give a slug that only one has", len(fits), word)
		case !slices.Contains(chosen, fits[0]):
			chosen = append(chosen, fits[0])
		}
	}
	for _, tenant := range chosen {
		// A slug can be given to another tenant, and two can have one. The id keeps their members apart.
		name := fmt.Sprintf("pvebox team %s (%d)", model.Cut(tenant.Slug, 50), tenant.ID)
		group := p.want(wanted{model: netbox.Groups, name: name, body: fixed(netbox.Attrs{
			"name": netbox.Text(name), "description": described("Its members order and run the tenant's guests"),
		})})
		for _, g := range lo.Ternary(group != nil, teamGrants(netbox.To(&tenant.Ref)), nil) {
			g.name = name + ": " + g.name
			p.grant(g, "groups", group)
		}
	}
	return nil
}

// teamGrants is what a tenant's people need. A form offers only rows that its user may
// view, and refuses to save a row that refers to any other.
func teamGrants(tenant netbox.Attr) []grant {
	const all = "view add change delete"
	on := func(models ...*netbox.Model) []*netbox.Model { return models }
	own, common := netbox.Attrs{"tenant": tenant}, netbox.Attrs{"tenant": netbox.Null}
	onOwnNIC := netbox.Attrs{"vminterface__virtual_machine__tenant": tenant}
	return []grant{
		{"guests", "The tenant's guests", all, on(netbox.VMs), []netbox.Attrs{own}},
		{"parts", "Their NICs and disks", all, on(netbox.VMPorts, netbox.Disks), []netbox.Attrs{{"virtual_machine__tenant": tenant}}},
		{"addresses", "Their addresses", "view", on(netbox.Addresses), []netbox.Attrs{own, onOwnNIC}},
		{"MACs", "Their MACs", "view", on(netbox.MACs), []netbox.Attrs{onOwnNIC}},
		{"templates", "The templates that have no tenant", "view", on(netbox.VMs), []netbox.Attrs{
			{"tenant": netbox.Null, "custom_field_data__" + netbox.FieldKind + "__in": netbox.Texts(templateKinds)},
		}},
		{"networks", "Networks that are the tenant's or nobody's", "view", on(netbox.Prefixes, netbox.VLANs, netbox.VRFs), []netbox.Attrs{own, common}},
		{"tenant", "The tenant itself", "view", on(netbox.Tenants), []netbox.Attrs{{"id": tenant}}},
		{"nodes", "The devices that are in a cluster", "view", on(netbox.Devices), []netbox.Attrs{{"cluster__isnull": netbox.Literal("false")}}},
		{"journal", "What pvebox says of guests", "view", on(netbox.Journal), []netbox.Attrs{{"assigned_object_type__model": netbox.Text("virtualmachine")}}},
		{"forms", "What the forms and pages offer", "view",
			on(netbox.Clusters, netbox.Sites, netbox.Roles, netbox.Platforms, netbox.Tags, netbox.ChoiceSets, netbox.CustomLinks, netbox.SavedFilters), nil},
	}
}

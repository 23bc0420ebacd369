package setup

import (
	"net/url"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

var templateKinds = []string{"qemu-template", "lxc-template"}

func (p *Plan) planFilters() {
	vms := []*netbox.Model{netbox.VMs}
	p.filter("Needs attention", "Rows that wait for a person", []*netbox.Model{netbox.VMs, netbox.Devices, netbox.Clusters},
		url.Values{"cf_" + netbox.FieldSync: model.Words([]model.Status{model.PendingReboot, model.Drifted, model.Blocked, model.Conflict, model.Failed})})
	p.filter("No backup", "Guests that no job covers, or whose last backup is overdue or has failed", vms,
		url.Values{"cf_pvebox_backup": {"none", "overdue", "failed"}})
	// A saved filter can hold only a fixed day, which would soon hide the snapshots that it is for.
	p.filter("Old snapshots", "Guests that keep a snapshot; sort them by Oldest snapshot", vms,
		url.Values{"cf_pvebox_oldest_snapshot__gte": {"1970-01-01"}})
	p.filter("Templates", "What guests are cloned from", vms, url.Values{"cf_" + netbox.FieldKind: templateKinds})
}

func (p *Plan) filter(name, description string, on []*netbox.Model, parameters url.Values) {
	slug := "pvebox-" + resource.Slug(name)
	for _, row := range p.tables[netbox.SavedFilters] {
		if row.Text("slug") == slug {
			name = row.Name // Somebody may have renamed it.
		}
	}
	p.want(wanted{model: netbox.SavedFilters, name: name, body: fixed(netbox.Attrs{
		"name": netbox.Text(name), "slug": netbox.Text(slug), "description": described(description),
		"object_types": typesOf(on...), "parameters": netbox.Raw(jsonOf(parameters)),
	})})
}

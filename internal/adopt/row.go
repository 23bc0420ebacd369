package adopt

import "pvebox/internal/netbox"

// Row is the row of a virtual machine, a device or a cluster.
type Row struct {
	Model *netbox.Model
	*netbox.Row
	Tags *netbox.TagList
	// Host is nil for a cluster.
	Host *netbox.Host
}

// Rows lists all rows of a cluster that can be managed.
func Rows(cluster *netbox.Cluster, inventory *netbox.Inventory) []Row {
	if cluster == nil {
		return nil
	}
	rows := []Row{{netbox.Clusters, &cluster.Row, &cluster.Tags, nil}}
	for _, d := range inventory.Devices {
		rows = append(rows, Row{netbox.Devices, &d.Row, &d.Tags, &d.Host})
	}
	for _, vm := range inventory.VMs {
		rows = append(rows, Row{netbox.VMs, &vm.Row, &vm.Tags, &vm.Host})
	}
	return rows
}

// retag starts the write that gives a row some tags.
func (r Row) retag(tags netbox.TagList) *netbox.Op {
	refs := make([]*netbox.Ref, len(tags))
	for i := range tags {
		refs[i] = &tags[i].Ref
	}
	op := &netbox.Op{Stage: netbox.StageRows, Verb: netbox.Patch, Model: r.Model, Row: &r.Ref}
	op.Body.Set("tags", netbox.ToAll(refs))
	return op
}

package cluster

import (
	"fmt"

	"pvebox/internal/netbox"
)

// foldDuplicates removes the second rows that an overlapping process made for the cluster and its VLANs.
func (c *Cluster) foldDuplicates() {
	p := c.Plan
	for _, row := range p.Catalog.Clusters {
		// The catalog may have been read again since the cluster's row was found in it.
		if p.Cluster != nil && row.ID == p.Cluster.ID || !row.State.WasCreated() || row.State.Cluster != p.Name || row.Name != p.Name {
			continue
		}
		if keep := c.FoldDuplicate(netbox.Clusters, &row.Row, row.Name); keep != "" {
			c.Remark("", fmt.Sprintf("the cluster with id %d is a second row for this one, and is kept as %s; move what you need here, and delete it", row.ID, keep))
		}
	}
	if !p.Settings.Skips("vlans") {
		c.FoldVLANs(p.VIDs())
	}
}

// foldPrefixes removes the cluster's own later rows for a subnet.
func (c *Cluster) foldPrefixes(rows []*netbox.Prefix) {
	for _, row := range rows[1:] {
		base := row.State.Clone().Base
		if row.State.WasCreated() && row.State.Cluster == c.Plan.Name && base["gateway"].NetBox == row.Custom[netbox.FieldGateway] {
			c.FoldDuplicate(netbox.Prefixes, &row.Row, row.Prefix.String())
		}
	}
}

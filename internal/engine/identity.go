package engine

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/node"
)

// findRenamed looks for the row of a cluster whose name has none of pvebox's: it may
// have had another name. A cluster is its nodes and guests.
func (r *reader) findRenamed(ctx context.Context, accepted []string) error {
	e := r.estate
	if e.Cluster != nil && (e.Cluster.State != nil || e.Cluster.StateErr != nil) {
		return nil //nolint:nilerr // A state that cannot be read still shows the row to be pvebox's.
	}
	same, unsure, err := r.rowsAlike(ctx)
	if err != nil {
		return err
	}
	hash := func(row *netbox.Cluster) string { return model.Hash(strconv.Itoa(row.ID), e.Called)[:12] }
	alike := slices.Concat(same, unsure)
	switch chosen := slices.IndexFunc(alike, func(row *netbox.Cluster) bool { return slices.Contains(accepted, hash(row)) }); {
	case chosen >= 0:
		r.renamedRow = alike[chosen].ID
	case len(same) == 1:
		r.renamedRow = same[0].ID
	case len(alike) == 0 || e.Cluster != nil:
		return nil // A row that a person has made under the new name ends the doubt.
	default:
		return fmt.Errorf("NetBox has no cluster %q, but its cluster %q looks like this one. If it is another, add a cluster called %[1]q in NetBox; "+
			"if it is this one under a new name, run: pvebox sync --once --accept %[3]s", e.Called, alike[0].Name, hash(alike[0]))
	}
	return r.startInventory(ctx)
}

// rowsAlike compares the cluster with each row that no other configured cluster has.
func (r *reader) rowsAlike(ctx context.Context) (same, unsure []*netbox.Cluster, err error) {
	e := r.estate
	rows := slices.DeleteFunc(slices.Clone(e.Catalog.Clusters), func(row *netbox.Cluster) bool {
		return row.State == nil || slices.Contains(e.Siblings, row.State.Key)
	})
	ids := lo.Map(rows, func(row *netbox.Cluster, _ int) int { return row.ID })
	devices, err := netbox.ListBy[netbox.Device](ctx, r.site.netbox, netbox.Devices, nil, "cluster_id", netbox.IDs(ids...))
	if err != nil || len(devices) == 0 {
		return nil, nil, err
	}
	ours := match.Cluster{Nodes: node.Identify(e.Proxmox), Guests: guest.Identify(e.Proxmox), Standalone: e.Proxmox.Standalone}
	for _, row := range rows {
		theirs := match.Cluster{Nodes: node.Remembered(devices, row), Managed: row.Tags.Has(model.TagManaged)}
		if !ours.SharesNode(theirs) {
			continue
		}
		vms, err := netbox.List[netbox.Row](ctx, r.site.netbox, netbox.VMs, url.Values{"cluster_id": netbox.IDs(row.ID)})
		if err != nil {
			return nil, nil, err
		}
		theirs.Guests = guest.Remembered(vms)
		likeness := ours.Likeness(theirs)
		if likeness != match.Other {
			likeness = min(likeness, r.leftBySiblings(ctx, row))
		}
		switch likeness {
		case match.Same:
			same = append(same, row)
		case match.Unsure:
			unsure = append(unsure, row)
		}
	}
	return same, unsure, nil
}

// leftBySiblings is the most that can be said for a row: another configured cluster may still go by its name.
func (r *reader) leftBySiblings(ctx context.Context, row *netbox.Cluster) match.Likeness {
	likeness := match.Same
	for _, other := range r.engine.clusters {
		if other == r.site {
			continue
		}
		name := other.Settings.Name
		if name == "" {
			if survey, err := other.quickSurvey(ctx); err == nil {
				name = survey.Name
			} else {
				likeness = match.Unsure
			}
		}
		if found, _, _ := cluster.Find(r.estate.Catalog, name); found == row {
			return match.Other
		}
	}
	return likeness
}

// findCluster finds the cluster's row in the catalog.
func (r *reader) findCluster() (err error) {
	e := r.estate
	e.Called = cmp.Or(e.Settings.Name, e.Proxmox.Name)
	if i := slices.IndexFunc(e.Catalog.Clusters, func(row *netbox.Cluster) bool { return row.ID == r.renamedRow && row.State != nil }); i >= 0 {
		e.Cluster, e.Name = e.Catalog.Clusters[i], e.Catalog.Clusters[i].State.Cluster
	} else if e.Cluster, e.Name, err = cluster.Find(e.Catalog, e.Called); err != nil {
		return err
	}
	if user, _ := r.engine.names.LoadOrStore(e.Name, e.Label); user != e.Label {
		return fmt.Errorf("the configured clusters %s and %s are both called %q; give each a name of its own in the config", user, e.Label, e.Name)
	}
	return nil
}

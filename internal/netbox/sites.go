package netbox

import (
	"context"
	"net/url"
	"slices"

	"github.com/samber/lo"
)

// Some releases clear the site of every virtual machine in a cluster that has none
// itself, whenever that cluster is saved. pvebox puts back what its own write cost.

type sitedVM struct {
	Ref
	Cluster Link `json:"cluster"`
	Site    Link `json:"site"`
}

// siteNotes are the machines that had a site just before their cluster was patched.
type siteNotes []*sitedVM

// noteSites is to be called before a phase is sent.
func (c *Client) noteSites(ctx context.Context, v Version, phase [][]*Op) (siteNotes, error) {
	if !v.ClusterWriteClearsSites() {
		return nil, nil
	}
	clusters := lo.FilterMap(slices.Concat(phase...), func(op *Op, _ int) (int, bool) {
		return op.Row.ID, op.Model == Clusters && op.Verb == Patch && op.Result == NotSent && op.Row.ID != 0
	})
	vms, err := ListBy[sitedVM](ctx, c, VMs, nil, "cluster_id", IDs(clusters...))
	return slices.DeleteFunc(vms, func(vm *sitedVM) bool { return vm.Site.ID == 0 }), err
}

// restoreSites gives each noted machine that has lost its site the one that it had.
func (c *Client) restoreSites(ctx context.Context, v Version, notes siteNotes) error {
	if len(notes) == 0 {
		return nil
	}
	before := lo.KeyBy(notes, func(vm *sitedVM) int { return vm.ID })
	clusters := lo.Uniq(lo.Map(notes, func(vm *sitedVM, _ int) int { return vm.Cluster.ID }))
	vms, err := ListBy[sitedVM](ctx, c, VMs, url.Values{"site_id": {"null"}}, "cluster_id", IDs(clusters...))
	if err != nil {
		return err
	}
	var ops []*Op
	for _, vm := range vms {
		if old := before[vm.ID]; old != nil && vm.Site.ID == 0 {
			op := &Op{Stage: StageVMs, Verb: Patch, Model: VMs, Row: &vm.Ref}
			op.Body.Set("site", To(&Ref{ID: old.Site.ID}))
			ops = append(ops, op)
		}
	}
	// A request to stop does not end this: no later pass would know the sites.
	return c.Apply(ctx, Run{Version: v}, ops)
}

package engine

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// movedGuests finds rows in the other configured clusters whose guest has one of
// some birthmarks, and has left that cluster.
func (r *reader) movedGuests(ctx context.Context, birthmarks []string) (map[string]*netbox.VM, error) {
	homes := map[int]*site{}
	var ids []int
	for _, row := range r.estate.Catalog.Clusters {
		for _, other := range r.engine.clusters {
			if other != r.site && row.State != nil && row.State.Key == other.Label {
				homes[row.ID], ids = other, append(ids, row.ID)
			}
		}
	}
	rows, err := netbox.ListBy[struct {
		netbox.Row
		Cluster netbox.Link `json:"cluster"`
	}](ctx, r.site.netbox, netbox.VMs, url.Values{"tag": {model.TagOwn}}, "cluster_id", netbox.IDs(ids...))
	if err != nil {
		return nil, err
	}
	wanted := lo.Keyify(birthmarks)
	var left []int
	for _, row := range rows {
		home := homes[row.Cluster.ID]
		if home != nil && row.State != nil && slices.ContainsFunc(row.State.Birthmark, func(mark string) bool { return lo.HasKey(wanted, mark) }) &&
			home.hasLost(ctx, row.State) {
			left = append(left, row.ID)
		}
	}
	vms, err := r.site.netbox.ReadVMs(ctx, r.estate.Catalog, left)
	found := map[string]*netbox.VM{}
	for _, vm := range vms {
		for _, mark := range vm.State.Clone().Birthmark {
			if found[mark] == nil {
				found[mark] = vm
			}
		}
	}
	return found, err
}

// hasLost reports whether a row's guest is proven gone. That cluster's own pass
// may not have noticed yet. One that does not answer at once proves nothing.
func (s *site) hasLost(ctx context.Context, state *model.State) bool {
	if !state.Gone.IsZero() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, siblingPatience)
	defer cancel()
	vmid, _ := strconv.Atoi(model.Key(state.Key).ID())
	if free, err := s.proxmox.IsFree(ctx, vmid); err != nil || !free {
		return false
	}
	survey, err := s.proxmox.Survey(ctx)
	return err == nil && survey.Quorate
}

// siblingPatience is how long one cluster's pass waits for another's Proxmox.
const siblingPatience = 3 * time.Second

// quickSurvey surveys the cluster for another's pass.
func (s *site) quickSurvey(ctx context.Context) (*proxmox.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, siblingPatience)
	defer cancel()
	return s.proxmox.Survey(ctx)
}

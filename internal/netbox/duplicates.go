package netbox

import (
	"context"
	"net/url"
	"slices"
	"strconv"
)

// use is a way in which rows refer to one.
type use struct {
	by           *Model
	filter, what string
}

// uses has those that NetBox would cut in silence if the row were deleted. A config
// context that loses its only cluster applies to everything.
var uses = map[*Model][]use{
	Clusters: {{VMs, "cluster_id", "virtual machines"}, {Devices, "cluster_id", "devices"}, {ConfigContexts, "cluster_id", "a config context"}},
	VLANs:    {{VMPorts, "vlan_id", "interfaces"}, {DevicePorts, "vlan_id", "interfaces"}, {Prefixes, "vlan_id", "a prefix"}},
}

// findUses notes what refers to each of some rows. It asks for one at a time: only duplicates come here, and they are rare.
func findUses(ctx context.Context, c *Client, m *Model, ids []string, found map[int]string) error {
	for _, text := range ids {
		id, _ := strconv.Atoi(text)
		for _, u := range uses[m] {
			n, err := c.Count(ctx, u.by, url.Values{u.filter: {text}})
			if err != nil {
				return err
			}
			if n > 0 {
				found[id] = u.what
				break
			}
		}
	}
	return nil
}

// markUsed keeps a row that has come into use since it was read.
func (w writer) markUsed(ctx context.Context, batch []*Op) error {
	if len(batch) == 0 {
		return nil
	}
	found := map[int]string{}
	err := findUses(ctx, w.client, batch[0].Model, rowIDs(batch), found)
	for _, op := range batch {
		if found[op.Row.ID] != "" {
			op.Result = Stale
		}
	}
	return err
}

// yieldToOriginal finds out whether another process has made a new cluster's row
// first. Then the race is lost, and nothing goes into the second row.
func (w writer) yieldToOriginal(ctx context.Context, batch []*Op) error {
	for _, op := range batch {
		if op.Model != Clusters || op.Verb != Create || op.Result != Done || op.Body.State == nil {
			continue
		}
		rows, err := List[Row](ctx, w.client, Clusters, url.Values{"name": {op.Row.Name}})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(rows, func(r *Row) bool { return r.ID < op.Row.ID && r.State.Clone().Cluster == op.Body.State.Cluster }) {
			op.Result = Stale
		}
	}
	return nil
}

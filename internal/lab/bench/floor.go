package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// The floor sends batches of this size, so many at a time.
const floorBatch, floorInFlight = 50, 2

const (
	tags      = "extras/tags/"
	sites     = "dcim/sites/"
	clusters  = "virtualization/clusters/"
	devices   = "dcim/devices/"
	platforms = "dcim/platforms/"
	vlans     = "ipam/vlans/"
)

// table is a list whose rows the floor copies.
type table struct {
	list   string
	fields []string
	// links maps a field to the list that it refers to.
	links map[string]string
}

// groundwork are the lists that a pass over a cluster with no guests fills.
var groundwork = []string{tags, sites, clusters, devices}

// tables are what pvebox writes for guests, in the order in which they can be created.
var tables = []table{
	{platforms, []string{"name", "slug"}, nil},
	{vlans, []string{"name", "vid", "site", "tags", "custom_fields"}, map[string]string{"site": sites, "tags": tags}},
	{vms, []string{"name", "status", "cluster", "site", "device", "platform", "vcpus", "memory", "start_on_boot", "comments", "tags", "custom_fields", "primary_ip4"},
		map[string]string{"cluster": clusters, "site": sites, "device": devices, "platform": platforms, "tags": tags}},
	{interfaces, []string{"virtual_machine", "name", "enabled", "mtu", "mode", "untagged_vlan", "mac_address", "custom_fields"},
		map[string]string{"virtual_machine": vms, "untagged_vlan": vlans}},
	{disks, []string{"virtual_machine", "name", "size", "custom_fields"}, map[string]string{"virtual_machine": vms}},
	{addresses, []string{"address", "assigned_object_type", "assigned_object_id", "tags", "custom_fields"},
		map[string]string{"assigned_object_id": interfaces, "tags": tags}},
}

// floor copies the rows that pvebox wrote into an empty NetBox, with no thinking
// in between: the least that NetBox takes to store them.
type floor struct {
	rows map[string][]row
	// ids maps a row's id in the old NetBox to that in the new one.
	ids map[rowKey]string
}

type rowKey struct{ list, id string }

// readPages reads the guests' rows as plain pages, one after another.
func readPages(ctx context.Context, a api) (*floor, error) {
	f := &floor{rows: map[string][]row{}, ids: map[rowKey]string{}}
	for _, t := range tables {
		rows, err := a.list(ctx, t.list, t.fields)
		if err != nil {
			return nil, err
		}
		f.rows[t.list] = rows
	}
	return f, nil
}

// noteGroundwork remembers the names of the rows that guests refer to.
func (f *floor) noteGroundwork(ctx context.Context, a api) (err error) {
	for _, list := range groundwork {
		if f.rows[list], err = a.list(ctx, list, []string{"name"}); err != nil {
			return err
		}
	}
	return nil
}

// findGroundwork finds those rows again in the new NetBox, and drops from the
// copy all that it has already, such as the nodes' addresses.
func (f *floor) findGroundwork(ctx context.Context, a api) error {
	for _, list := range append(slices.Clone(groundwork), platforms, vlans, addresses) {
		key := "name"
		if list == addresses {
			key = "address"
		}
		present, err := a.list(ctx, list, []string{key})
		if err != nil {
			return err
		}
		f.rows[list] = slices.DeleteFunc(f.rows[list], func(old row) bool {
			i := slices.IndexFunc(present, func(r row) bool { return string(r[key]) == string(old[key]) })
			if i >= 0 {
				f.ids[rowKey{list, old.id()}] = present[i].id()
			}
			return i >= 0
		})
	}
	return nil
}

// write creates all rows, and then sets the primary addresses.
func (f *floor) write(ctx context.Context, a api) error {
	for _, t := range tables {
		slices.SortStableFunc(f.rows[t.list], func(a, b row) int { return bytes.Compare(a["virtual_machine"], b["virtual_machine"]) })
		var bodies []row
		for _, old := range f.rows[t.list] {
			bodies = append(bodies, f.body(t, old))
		}
		ids, err := send(ctx, a, http.MethodPost, t.list, bodies)
		if err != nil {
			return err
		}
		for i, old := range f.rows[t.list] {
			f.ids[rowKey{t.list, old.id()}] = ids[i]
		}
	}
	var primaries []row
	for _, vm := range f.rows[vms] {
		primaries = append(primaries, row{"id": f.link(vms, vm["id"]), "primary_ip4": f.link(addresses, vm["primary_ip4"])})
	}
	_, err := send(ctx, a, http.MethodPatch, vms, primaries)
	return err
}

// body turns a row as it was read into the request that creates it.
func (f *floor) body(t table, old row) row {
	body := written(old)
	delete(body, "id")
	delete(body, "primary_ip4")
	for field, list := range t.links {
		if value, ok := body[field]; ok {
			body[field] = f.link(list, value)
		}
	}
	var custom row
	if json.Unmarshal(body["custom_fields"], &custom) == nil {
		body["custom_fields"], _ = json.Marshal(written(custom)) // It was JSON.
	}
	return body
}

// written leaves out the fields that are empty, and makes choices bare.
func written(read row) row {
	body := row{}
	for field, value := range read {
		var choice struct{ Value json.RawMessage }
		if json.Unmarshal(value, &choice) == nil && choice.Value != nil {
			value = choice.Value
		}
		if !slices.Contains([]string{"null", `""`, "[]"}, string(value)) {
			body[field] = value
		}
	}
	return body
}

// link gives the new id of a nested row or an id, or those of a list of them.
func (f *floor) link(list string, value json.RawMessage) json.RawMessage {
	var many []json.RawMessage
	if json.Unmarshal(value, &many) == nil && many != nil {
		for i, one := range many {
			many[i] = f.link(list, one)
		}
		value, _ = json.Marshal(many) // They are JSON.
		return value
	}
	var nested row
	if json.Unmarshal(value, &nested) == nil {
		value = nested["id"]
	}
	if id, ok := f.ids[rowKey{list, string(value)}]; ok {
		return json.RawMessage(id)
	}
	return json.RawMessage("0") // NetBox refuses it, and names the field.
}

// send writes rows in batches, and returns their ids. The parts of one guest are
// neighbours and come in twos, so no two batches lock the same machine.
func send(ctx context.Context, a api, method, list string, bodies []row) ([]string, error) {
	ids := make([]string, len(bodies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(floorInFlight)
	for at := 0; at < len(bodies); at += floorBatch {
		batch := bodies[at:min(at+floorBatch, len(bodies))]
		group.Go(func() error {
			// The reply is cut to the fields that are sent: any fewer would filter the request too.
			fields := row{"id": nil}
			for _, body := range batch {
				maps.Copy(fields, body)
			}
			text, _ := json.Marshal(batch) // They are JSON.
			saved, err := call[[]row](ctx, a, method, list+"?fields="+strings.Join(slices.Collect(maps.Keys(fields)), ","), string(text))
			if err == nil && len(saved) != len(batch) {
				return fmt.Errorf("%s %s saved %d rows of %d", method, list, len(saved), len(batch))
			}
			for i, r := range saved {
				ids[at+i] = r.id()
			}
			return err
		})
	}
	return ids, group.Wait()
}

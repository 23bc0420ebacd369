package scene

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/model"
)

// dumped has the values that say what a row is, whatever its id and times.
var dumped = []struct {
	list  string
	paths []string
}{
	{Clusters, []string{"name", "type.name", "tags", "pvebox_sync", "pvebox_message"}},
	{Devices, []string{"name", "site.name", "cluster.name", "status", "primary_ip4.address", "tags", "pvebox_sync", "pvebox_message", "platform.name", "pvebox_version", "pvebox_storages"}},
	{DevicePorts, []string{"device.name", "name", "type", "mtu", "lag.name", "bridge.name", "parent.name"}},
	{VMs, []string{
		"name", "cluster.name", "status", "device.name", "site.name", "vcpus", "memory", "disk", "comments", "platform.name", "tenant.name", "tags",
		"primary_ip4.address", "primary_ip6.address", "pvebox_vmid", "pvebox_kind", "pvebox_pool", "pvebox_ciuser", "pvebox_sync", "pvebox_message",
		"pvebox_backup", "pvebox_backup_jobs", "pvebox_ha_state", "pvebox_snapshots", "pvebox_replication", "pvebox_passthrough",
	}},
	{Interfaces, []string{"virtual_machine.name", "name", "enabled", "mtu", "mode", "untagged_vlan.vid", "primary_mac_address.mac_address", "pvebox_bridge"}},
	{Disks, []string{"virtual_machine.name", "name", "size", "pvebox_storage"}},
	{MACs, []string{"mac_address", "assigned_object.name", "assigned_object.virtual_machine.name"}},
	{Addresses, []string{"address", "vrf.name", "dns_name", "assigned_object.name", "assigned_object.virtual_machine.name", "assigned_object.device.name", "tags"}},
	{VLANs, []string{"vid", "name", "site.name", "tags"}},
	{Prefixes, []string{"prefix", "vlan.vid", "pvebox_gateway", "tags"}},
	{Tags, []string{"name", "slug"}},
	{"dcim/sites", []string{"name"}},
	{"dcim/platforms", []string{"name"}},
	{"extras/custom-fields", []string{"name"}},
}

// Dump gives both sides as text that is equal for equal end states. The journal
// is left out: it tells how the state came about.
func (s *Scene) Dump() string {
	s.T.Helper()
	var lines []string
	for _, d := range dumped {
		start := len(lines)
		for _, row := range s.NetBox.List(d.list, "") {
			if d.list == "dcim/platforms" && row.Get("name") == "Linux" {
				continue // It stays behind if a VM's agent was silent at first.
			}
			line := d.list
			for _, path := range d.paths {
				line += fmt.Sprintf(" %s=%q", path, row.Get(path))
			}
			lines = append(lines, line+" "+lasting(row))
		}
		slices.Sort(lines[start:])
	}
	for _, sim := range s.Clusters {
		lines = append(lines, sim.Dump())
	}
	return strings.Join(lines, "\n")
}

// lasting is a row's state, less ids, times, counts, and the digest that only spares a request.
func lasting(row Row) string {
	var state model.State
	if json.Unmarshal(row.at("pvebox_state"), &state) != nil || state.Version == 0 {
		return ""
	}
	gone := !state.Gone.IsZero()
	state.Row, state.Parent, state.Notes = 0, 0, 0
	if state.KnownTasks = nil; state.Action != nil {
		state.Action.ID, state.Action.At = "", model.State{}.Gone
	}
	state.Backups = model.BackupBounds{}
	delete(state.Base, "snapshots")
	destroys := len(state.Guards.Destroyed)
	state.Gone, state.DestroyMarkedAt, state.Guards.Destroyed = model.State{}.Gone, model.State{}.DestroyMarkedAt, nil
	return fmt.Sprintf("gone=%t destroys=%d %s", gone, destroys, state.JSON())
}

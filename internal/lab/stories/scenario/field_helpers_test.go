package scenario

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// These helpers are for stories that start from a NetBox that people or other tools have filled.

func fieldStory(t *testing.T, o scene.Options) *scene.Scene {
	t.Helper()
	t.Parallel()
	return scene.Start(t, o)
}

func hosting(guests ...pvesim.Guest) scene.Options {
	return scene.Options{Proxmox: pvesim.Spec{Guests: guests}}
}

func seeing(g pvesim.Guest, interfaces ...pvesim.GuestInterface) pvesim.Guest {
	g.Agent = pvesim.Agent{Interfaces: interfaces}
	return g
}

func link(name, mac string, addresses ...string) pvesim.GuestInterface {
	return pvesim.GuestInterface{Name: name, MAC: strings.ToLower(mac), Addresses: addresses}
}

// curator fills NetBox before pvebox does. A "more" is further JSON members, each after a comma.
type curator struct {
	*scene.Scene
	cluster scene.Row
}

func curate(s *scene.Scene, cluster, kind string) curator {
	s.T.Helper()
	return curator{s, s.NetBox.Post(scene.Clusters, `{"name": %q, "type": %s}`, cluster, ensured(s, "virtualization/cluster-types", kind))}
}

func ensured(s *scene.Scene, list, name string) scene.Row {
	s.T.Helper()
	if rows := s.NetBox.List(list, "name="+url.QueryEscape(name)); len(rows) > 0 {
		return rows[0]
	}
	return s.NetBox.Named(list, name)
}

func (c curator) vm(name, more string, values ...any) scene.Row {
	c.T.Helper()
	return c.NetBox.Post(scene.VMs, `{"name": %q, "cluster": %s%s}`, name, c.cluster, fmt.Sprintf(more, values...))
}

func (c curator) port(vm scene.Row, name, mac string) scene.Row {
	c.T.Helper()
	port := c.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": %q}`, vm, name)
	if mac == "" {
		return port
	}
	row := c.NetBox.Post(scene.MACs, `{"mac_address": %q, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %s}`, mac, port)
	return c.NetBox.Patch(port, `{"primary_mac_address": %s}`, row)
}

func (c curator) disk(vm scene.Row, name string, size int) scene.Row {
	c.T.Helper()
	return c.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": %q, "size": %d}`, vm, name, size)
}

func (c curator) primary(host, port scene.Row, address string) scene.Row {
	c.T.Helper()
	row := c.Assign(port, address)
	c.NetBox.Patch(host, `{"primary_ip4": %s}`, row)
	return row
}

func (c curator) device(name, site, more string, values ...any) scene.Row {
	c.T.Helper()
	const types = "dcim/device-types"
	if len(c.NetBox.List(types, "slug=r650")) == 0 {
		c.NetBox.Post(types, `{"model": "R650", "slug": "r650", "manufacturer": %s}`, ensured(c.Scene, "dcim/manufacturers", "Acme"))
	}
	return c.NetBox.Post(scene.Devices, `{"name": %q, "site": %s, "role": %s, "device_type": %s%s}`, name, ensured(c.Scene, "dcim/sites", site),
		ensured(c.Scene, "dcim/device-roles", "Server"), c.NetBox.One(types, "slug=r650"), fmt.Sprintf(more, values...))
}

func (c curator) devicePort(device scene.Row, name string) scene.Row {
	c.T.Helper()
	return c.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": %q, "type": "1000base-t"}`, device, name)
}

// field makes a custom field, on virtual machines unless a type is given.
func (c curator) field(name, kind, objectType string) scene.Row {
	c.T.Helper()
	return c.NetBox.Post("extras/custom-fields", `{"name": %q, "type": %q, "object_types": [%q]}`, name, kind, cmp.Or(objectType, "virtualization.virtualmachine"))
}

// document gives a VM a contact, a service and a journal entry.
func (c curator) document(vm scene.Row) {
	c.T.Helper()
	c.NetBox.Post("tenancy/contact-assignments", `{"object_type": "virtualization.virtualmachine", "object_id": %s, "contact": %s, "role": %s}`,
		vm, c.NetBox.Post("tenancy/contacts", `{"name": "On call for %s"}`, vm), ensured(c.Scene, "tenancy/contact-roles", "Owner"))
	addService(c.Scene, vm)
	c.NetBox.Post(scene.Journal, `{"assigned_object_type": "virtualization.virtualmachine", "assigned_object_id": %s, "comments": "Ask before a restart"}`, vm)
}

// census has every row of the lists that a takeover could harm.
type census map[string][]scene.Row

func takeCensus(s *scene.Scene) census {
	s.T.Helper()
	rows := census{}
	for _, list := range []string{
		scene.Clusters, scene.Devices, scene.DevicePorts, scene.VMs, scene.Interfaces, scene.Disks, scene.MACs, scene.Addresses, scene.VLANs,
		scene.Prefixes, scene.Tags, scene.Journal, "dcim/platforms", "dcim/cables", "ipam/services", "tenancy/contact-assignments",
	} {
		rows[list] = s.NetBox.List(list, "")
	}
	return rows
}

// expectKept checks that every row is still there with every value that it had,
// but for some fields that Proxmox owns.
func (before census) expectKept(s *scene.Scene, mayChange ...string) {
	s.T.Helper()
	free := " last_updated display display_url tags tagged_items disk config_context link_peers connected_endpoints " + strings.Join(mayChange, " ") + " "
	for list, now := range takeCensus(s) {
		byID := map[int]scene.Row{}
		for _, row := range now {
			byID[row.ID()] = row
		}
		for _, old := range before[list] {
			row, ok := byID[old.ID()]
			if !ok {
				s.T.Errorf("%s %s is gone", list, old.Get("display"))
				continue
			}
			for _, path := range filledPaths(s, old) {
				if key, _, _ := strings.Cut(path, "."); !strings.Contains(free, " "+key+" ") {
					row.Expect(path, old.Get(path))
				}
			}
			for _, tag := range scene.Column(old.Each("tags"), "name") {
				row.Expect("tags", "~"+tag)
			}
		}
	}
}

// filledPaths lists a row's values that are set, with a relation as its id.
func filledPaths(s *scene.Scene, row scene.Row) []string {
	var top map[string]json.RawMessage
	var nested struct {
		Custom map[string]json.RawMessage `json:"custom_fields"`
	}
	s.Must(cmp.Or(json.Unmarshal(row.JSON, &top), json.Unmarshal(row.JSON, &nested)))
	var paths []string
	add := func(path string) {
		switch value := row.Get(path); {
		case row.Get(path+".id") != "":
			paths = append(paths, path+".id")
		case value != "" && value != "0" && value != "[]" && path != "custom_fields" && !strings.Contains(path, "count") && !strings.HasPrefix(path, "allocated_"):
			paths = append(paths, path)
		}
	}
	for key := range top {
		add(key)
	}
	for key := range nested.Custom {
		add("custom_fields." + key)
	}
	return paths
}

func addressesOn(s *scene.Scene, port scene.Row) string {
	s.T.Helper()
	return strings.Join(scene.Column(s.NetBox.List(scene.Addresses, "vminterface_id="+port.String()), "address"), " ")
}

func reasonsOf(report *model.Report) string { return fmt.Sprint(report.Holds, report.Unread) }

// addService names its machine both as NetBox 4.2 wants it and as later releases do.
func addService(s *scene.Scene, vm scene.Row) {
	s.T.Helper()
	s.NetBox.Post("ipam/services", `{"name": "https", "protocol": "tcp", "ports": [443], "virtual_machine": %s,
		"parent_object_type": "virtualization.virtualmachine", "parent_object_id": %[1]s}`, vm)
}

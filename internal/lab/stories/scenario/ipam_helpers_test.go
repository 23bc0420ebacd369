package scenario

import (
	"fmt"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

const (
	sites      = "dcim/sites"
	tenants    = "tenancy/tenants"
	vlanGroups = "ipam/vlan-groups"
)

// onVLAN is a VM whose NIC has a tag.
func onVLAN(vmid int, name string, vid int, addresses ...string) pvesim.Guest {
	return reporting(vm(vmid, name, options{"net0": taggedNIC(vmid-100, vid)}), addresses...)
}

func taggedNIC(n, vid int) string { return fmt.Sprintf("virtio=%s,bridge=vmbr1,tag=%d", mac(n), vid) }

func inPool(pool string, g pvesim.Guest) pvesim.Guest {
	g.Pool = pool
	return g
}

// addPrefix enters a prefix in a VRF, which it makes if need be. A "more" is further JSON members, each after a comma.
func addPrefix(s *scene.Scene, network, vrf, more string, values ...any) scene.Row {
	s.T.Helper()
	return s.NetBox.Post(scene.Prefixes, `{"prefix": %q, "vrf": %s%s}`, network, ensured(s, "ipam/vrfs", vrf), fmt.Sprintf(more, values...))
}

// scopedTo is the members that give a prefix or a VLAN group a scope.
func scopedTo(kind string, scope scene.Row) string {
	return fmt.Sprintf(`, "scope_type": %q, "scope_id": %s`, kind, scope)
}

// addGroup enters a VLAN group with some VLANs, each named like "fra1 30".
func addGroup(s *scene.Scene, name, more string, vids ...int) (vlans []scene.Row) {
	s.T.Helper()
	group := s.NetBox.Post(vlanGroups, `{"name": %q, "slug": %[1]q%s}`, name, more)
	for _, vid := range vids {
		vlans = append(vlans, s.NetBox.Post(scene.VLANs, `{"vid": %d, "name": "%s %[1]d", "group": %[3]s}`, vid, name, group))
	}
	return vlans
}

func siteGroup(s *scene.Scene, site string, vids ...int) []scene.Row {
	s.T.Helper()
	return addGroup(s, site, scopedTo("dcim.site", ensured(s, sites, site)), vids...)
}

func child(s *scene.Scene, list, name string, parent scene.Row, more string) scene.Row {
	s.T.Helper()
	return s.NetBox.Post(list, `{"name": %q, "slug": %[1]q, "parent": %s%s}`, name, parent, more)
}

func expectVLAN(s *scene.Scene, vm, port, name string) {
	s.T.Helper()
	s.Interface(vm, port).Expect("untagged_vlan.name", name)
}

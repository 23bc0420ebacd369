// Package choose decides which of NetBox's prefixes holds an address, and which of
// its VLANs a tag means.
//
// Each choice is a list of preferences, strongest first. A preference drops the rows
// that fail it, unless all do, and is looked at only while the choice is open, so a
// plain case needs few facts. Start at [Prefix] and [VLAN].
package choose

import (
	"net/netip"
	"slices"

	"pvebox/internal/netbox"
)

// IPAM is what NetBox has. An error says why something cannot be read.
type IPAM interface {
	// Holding lists the prefixes that hold an address, and Addresses its rows, in any VRF.
	Holding(netip.Addr) []*netbox.Prefix
	Addresses(netip.Addr) []*netbox.Address
	VLANs(vid int) []*netbox.VLAN
	PrefixesOn(vlan int) []*netbox.Prefix
	Group(id int) (*netbox.VLANGroup, error)
	// Within is as [netbox.Client.Within], for one row.
	Within(scope netbox.Scope, id int) (bool, error)
	// Tenant is that of a VRF or a site, or 0.
	Tenant(m *netbox.Model, id int) int
}

// Machine is where a node or guest is, and whose it is, by ids. A guest has its
// node's device, location and rack.
type Machine struct {
	Site, Location, Rack, Device int
	Cluster, ClusterGroup        int
	Tenant, ClusterTenant        int
	// AwaitsTenant is true if it is to get a tenant that NetBox does not have yet.
	AwaitsTenant bool
}

// Port is an interface of a machine.
type Port struct {
	Machine
	// VRF is the one that people have given the interface.
	VRF int
	// VLANs are those that it is on. One whose row is not known has only a VID.
	VLANs []netbox.VLANLink
}

// preference keeps the best of some rows. It may return none, if none is any good.
type preference[T any] func([]T) []T

// narrow applies preferences until the choice is made.
func narrow[T any](rows []T, made func([]T) bool, preferences ...preference[T]) []T {
	for _, prefer := range preferences {
		if len(rows) == 0 || made(rows) {
			break
		}
		if kept := prefer(rows); len(kept) > 0 {
			rows = kept
		}
	}
	return rows
}

func those[T any](fits func(T) bool) preference[T] {
	return func(rows []T) []T {
		return slices.DeleteFunc(slices.Clone(rows), func(row T) bool { return !fits(row) })
	}
}

func highest[T any](score func(T) int) preference[T] {
	return func(rows []T) []T {
		best := score(slices.MaxFunc(rows, func(a, b T) int { return score(a) - score(b) }))
		return those(func(row T) bool { return score(row) == best })(rows)
	}
}

// ownTenant prefers the rows of the machine's tenant, and then those of none.
func ownTenant[T any](m Machine, tenant func(T) int) preference[T] {
	return func(rows []T) []T {
		if m.Tenant == 0 {
			return rows
		}
		return firstTenant(rows, tenant, m.Tenant, 0)
	}
}

// hostsTenant is for a machine with no tenant: it prefers the rows of its cluster's,
// then those of its site's, and then those of none.
func hostsTenant[T any](ipam IPAM, m Machine, tenant func(T) int) preference[T] {
	return func(rows []T) []T {
		if m.Tenant != 0 || m.AwaitsTenant || len(those(func(row T) bool { return tenant(row) != 0 })(rows)) == 0 {
			return rows
		}
		hosts := slices.DeleteFunc([]int{m.ClusterTenant, ipam.Tenant(netbox.Sites, m.Site)}, func(id int) bool { return id == 0 })
		return firstTenant(rows, tenant, append(hosts, 0)...)
	}
}

func firstTenant[T any](rows []T, tenant func(T) int, order ...int) []T {
	for _, id := range order {
		if kept := those(func(row T) bool { return tenant(row) == id })(rows); len(kept) > 0 {
			return kept
		}
	}
	return nil
}

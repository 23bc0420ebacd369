package observe

import (
	"context"
	"net/netip"
	"net/url"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// IPAMFacts are the links by which an address or a VLAN is placed. A token that may
// not view one gets that as its answer, and the pass goes on.
type IPAMFacts struct {
	// Holding are the prefixes that hold an address, in any VRF.
	Holding *Lookup[netip.Addr, []*netbox.Prefix]
	// OnVLAN are prefixes, by the id of their VLAN.
	OnVLAN *Lookup[int, []*netbox.Prefix]
	// ManagedVLANs are those that are tagged for pushing, by the id of their group.
	ManagedVLANs *Lookup[int, []*netbox.VLAN]
	// PrefixByID has at most one row for each id.
	PrefixByID *Lookup[int, []*netbox.Prefix]
	// Groups are VLAN groups, by id.
	Groups *Lookup[int, *netbox.VLANGroup]
	// Tenants are those of VRFs and sites.
	Tenants *Lookup[RowID, netbox.Link]
	Within  *Lookup[Member, bool]
}

// Member is a row that may be in a scope; see [netbox.Client.Within].
type Member struct {
	Scope netbox.Scope
	ID    int
}

func newIPAMFacts(s *set, c *netbox.Client) IPAMFacts {
	r := reader{c}
	return IPAMFacts{
		Holding:      optional(s, r.holding),
		OnVLAN:       optional(s, byValue(c, netbox.Prefixes, url.Values{"omit": {"name"}}, "vlan_id", func(p *netbox.Prefix) int { return p.VLAN.ID })),
		PrefixByID:   optional(s, byValue(c, netbox.Prefixes, url.Values{"omit": {"name"}}, "id", func(p *netbox.Prefix) int { return p.ID })),
		ManagedVLANs: optional(s, byValue(c, netbox.VLANs, url.Values{"tag": {model.TagManaged}}, "group_id", func(v *netbox.VLAN) int { return v.Group.ID })),
		Groups:       optional(s, r.groups),
		Tenants:      optional(s, r.tenants),
		Within:       add(s, r.within),
	}
}

func (f IPAMFacts) inherit(old IPAMFacts) {
	f.Holding.inherit(old.Holding)
	f.OnVLAN.inherit(old.OnVLAN)
	f.PrefixByID.inherit(old.PrefixByID)
	f.ManagedVLANs.inherit(old.ManagedVLANs)
	f.Groups.inherit(old.Groups)
	f.Tenants.inherit(old.Tenants)
	f.Within.inherit(old.Within)
}

// optional is [bulk], except that a missing permission is each key's answer.
func optional[K comparable, V any](s *set, read func(context.Context, []K) (map[K]V, error)) *Lookup[K, V] {
	return add(s, func(ctx context.Context, keys []K) ([]answer[V], error) {
		found, err := read(ctx, keys)
		if err != nil && !netbox.IsDenied(err) {
			return nil, err
		}
		answers := make([]answer[V], len(keys))
		for i, key := range keys {
			answers[i] = answer[V]{found[key], err}
		}
		return answers, nil
	})
}

func (r reader) holding(ctx context.Context, addrs []netip.Addr) (map[netip.Addr][]*netbox.Prefix, error) {
	rows, err := r.c.PrefixesAround(ctx, addrs)
	found := map[netip.Addr][]*netbox.Prefix{}
	for _, addr := range addrs {
		for _, row := range rows {
			if row.Prefix.Contains(addr) {
				found[addr] = append(found[addr], row)
			}
		}
	}
	return found, err
}

func (r reader) groups(ctx context.Context, ids []int) (map[int]*netbox.VLANGroup, error) {
	rows, err := netbox.ListIncluding[netbox.VLANGroup](ctx, r.c, netbox.VLANGroups, nil, "id", netbox.IDs(ids...))
	found := map[int]*netbox.VLANGroup{}
	for _, row := range rows {
		found[row.ID] = row
	}
	return found, err
}

func (r reader) tenants(ctx context.Context, owned []RowID) (map[RowID]netbox.Link, error) {
	ids := map[*netbox.Model][]int{}
	for _, row := range owned {
		ids[row.Model] = append(ids[row.Model], row.ID)
	}
	found := map[RowID]netbox.Link{}
	for m, ids := range ids {
		rows, err := netbox.ListBy[netbox.Owned](ctx, r.c, m, nil, "id", netbox.IDs(ids...))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			found[RowID{m, row.ID}] = row.Tenant
		}
	}
	return found, nil
}

// within asks once for each scope.
func (r reader) within(ctx context.Context, members []Member) ([]answer[bool], error) {
	ids := map[netbox.Scope][]int{}
	for _, m := range members {
		ids[m.Scope] = append(ids[m.Scope], m.ID)
	}
	inside, denied := map[Member]bool{}, map[netbox.Scope]error{}
	for scope, ids := range ids {
		rows, err := r.c.Within(ctx, scope, ids)
		if denied[scope] = err; err != nil && !netbox.IsDenied(err) {
			return nil, err
		}
		for _, row := range rows {
			inside[Member{scope, row.ID}] = true
		}
	}
	answers := make([]answer[bool], len(members))
	for i, m := range members {
		answers[i] = answer[bool]{inside[m], denied[m.Scope]}
	}
	return answers, nil
}

package choose

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// The machine of each case is in here, and in each scope that has the id here or above.
const here, there, above = 1, 2, 3

const red, blue, shop, lab = 1, 2, 1, 2

var (
	machine   = Machine{Site: here, Location: here, Rack: here, Device: here, Cluster: here, ClusterGroup: here}
	errDenied = errors.New("denied")
)

// tables is a NetBox. A row's id is its place in its list, from 1.
type tables struct {
	prefixes  []netbox.Prefix
	vlans     []netbox.VLAN
	groups    []netbox.VLANGroup
	addresses []*netbox.Address
	// tenants are by the id of a VRF, and siteTenant is that of the machine's site.
	tenants    map[int]int
	siteTenant int
}

func (t tables) Holding(addr netip.Addr) (rows []*netbox.Prefix) {
	for i, row := range t.prefixes {
		if row.ID = i + 1; row.Prefix.Contains(addr) {
			rows = append(rows, &row)
		}
	}
	return rows
}

func (t tables) PrefixesOn(vlan int) (rows []*netbox.Prefix) {
	for _, row := range t.prefixes {
		if row.VLAN.ID == vlan {
			rows = append(rows, &row)
		}
	}
	return rows
}

func (t tables) VLANs(int) (rows []*netbox.VLAN) {
	for i, row := range t.vlans {
		row.ID = i + 1
		rows = append(rows, &row)
	}
	return rows
}

func (t tables) Group(id int) (*netbox.VLANGroup, error) {
	if id > len(t.groups) {
		return nil, errDenied
	}
	return &t.groups[id-1], nil
}

func (t tables) Tenant(m *netbox.Model, id int) int {
	if m == netbox.Sites {
		return t.siteTenant
	}
	return t.tenants[id]
}

func (t tables) Addresses(netip.Addr) []*netbox.Address   { return t.addresses }
func (tables) Within(s netbox.Scope, _ int) (bool, error) { return s.Target.ID != there, nil }

func id(n int) netbox.Link { return netbox.Link{ID: n} }

func scope(m *netbox.Model, id int) netbox.Scope {
	s := netbox.Scope{Type: m.Type, Target: netbox.Node{ID: id}}
	if id == here && m == netbox.Regions {
		s.Target.Depth = 1
	}
	return s
}

type trait func(*netbox.Prefix)

func prefix(network string, vrf int, traits ...trait) netbox.Prefix {
	row := netbox.Prefix{Prefix: netip.MustParsePrefix(network), VRF: id(vrf)}
	for _, add := range traits {
		add(&row)
	}
	return row
}

func in(m *netbox.Model, id int) trait { return func(p *netbox.Prefix) { p.Scope = scope(m, id) } }
func of(tenant int) trait              { return func(p *netbox.Prefix) { p.Tenant = id(tenant) } }
func is(status netbox.Choice) trait    { return func(p *netbox.Prefix) { p.Status = status } }
func on(vlan, vid int) trait {
	return func(p *netbox.Prefix) { p.VLAN = netbox.VLANLink{ID: vlan, VID: vid} }
}

var own = netbox.Row{State: &model.State{Created: true}}

func TestPrefix(t *testing.T) {
	const net, wide, narrow = "10.0.0.0/24", "10.0.0.0/16", "10.0.0.0/25"
	type list = []netbox.Prefix
	twins := list{prefix(net, red), prefix(net, blue)}
	tenanted := list{prefix(net, red, of(shop)), prefix(net, blue, of(lab))}
	port := func(edit func(*Port)) *Port { p := &Port{Machine: machine}; edit(p); return p }
	labs := port(func(p *Port) { p.Tenant = lab })
	tagged := port(func(p *Port) { p.VLANs = []netbox.VLANLink{{ID: 2, VID: 30}} })
	for _, c := range []struct {
		name string
		nb   tables
		port *Port
		want string
	}{
		{"none", tables{prefixes: list{prefix("10.1.0.0/24", red)}}, nil, "[]"},
		{"the only one, wherever it is", tables{prefixes: list{prefix(net, red, in(netbox.Sites, there), of(shop))}}, labs, "[1]"},
		{"the innermost", tables{prefixes: list{prefix(net, red), prefix(narrow, red)}}, nil, "[2]"},
		{"twins", tables{prefixes: twins}, nil, "[1 2]"},
		{"the global table is a VRF like any", tables{prefixes: list{prefix(net, 0), prefix(net, red)}}, nil, "[1 2]"},
		{"but not its containers", tables{prefixes: list{prefix(wide, 0, is("container"), of(lab)), prefix(net, red)}}, labs, "[2]"},
		{"nor pvebox's copy", tables{prefixes: list{prefix(net, 0, func(p *netbox.Prefix) { p.Row = own }), prefix(net, red)}}, nil, "[2]"},
		{"the interface's VRF", tables{prefixes: tenanted}, port(func(p *Port) { p.VRF, p.Tenant = red, lab }), "[1]"},
		{"its VLAN", tables{prefixes: list{prefix(net, red, on(1, 30), of(lab)), prefix(net, blue, on(2, 30))}}, tagged, "[2]"},
		{"its VID", tables{prefixes: list{prefix(net, red, on(1, 30)), prefix(net, blue)}}, tagged, "[1]"},
		{"not another VID", tables{prefixes: list{prefix(net, red, on(1, 40)), prefix(net, blue)}}, tagged, "[2]"},
		{"untagged says nothing", tables{prefixes: list{prefix(net, red, on(1, 40)), prefix(net, blue)}}, nil, "[1 2]"},
		{"not another site's", tables{prefixes: list{prefix(net, red, in(netbox.Sites, there), of(lab)), prefix(wide, blue)}}, labs, "[2]"},
		{"nor by its VLAN", tables{prefixes: list{prefix(net, red, on(1, 30)), prefix(net, blue)}, vlans: []netbox.VLAN{{Site: id(there)}}}, tagged, "[2]"},
		{"nor by its parent", tables{prefixes: append(list{prefix(wide, red, in(netbox.Regions, there))}, twins...)}, nil, "[3]"},
		{"the tenant", tables{prefixes: tenanted}, labs, "[2]"},
		{"not another tenant's", tables{prefixes: list{prefix(net, red, of(shop)), prefix(net, blue)}}, labs, "[2]"},
		{"the VRF's tenant", tables{prefixes: twins, tenants: map[int]int{red: lab}}, labs, "[1]"},
		{"the parent's tenant", tables{prefixes: append(list{prefix(wide, blue, of(lab))}, twins...)}, labs, "[3]"},
		{"the VLAN's tenant", tables{prefixes: list{prefix(net, red), prefix(net, blue, on(1, 30))}, vlans: []netbox.VLAN{{Tenant: id(lab)}}}, labs, "[2]"},
		{"twins in one VRF", tables{prefixes: list{prefix(net, red, of(shop)), prefix(net, red, of(lab))}}, labs, "[2]"},
		{"a booking", tables{prefixes: twins, addresses: []*netbox.Address{{VRF: id(blue)}}}, nil, "[2]"},
		{"not another tenant's booking", tables{prefixes: tenanted, addresses: []*netbox.Address{{VRF: id(red)}}}, labs, "[2]"},
		{"another machine's row says nothing", tables{prefixes: twins, addresses: []*netbox.Address{{VRF: id(blue), PortID: 1}}}, nil, "[1 2]"},
		{"not a deprecated one", tables{prefixes: list{prefix(net, red, is("deprecated")), prefix(net, blue)}}, nil, "[2]"},
		{"the mask", tables{prefixes: list{prefix(net, red), prefix(narrow, blue)}}, nil, "[1]"},
		{"the nearer", tables{prefixes: list{prefix(net, red, in(netbox.Regions, here)), prefix(net, blue, in(netbox.Sites, here))}}, nil, "[2]"},
		{"the cluster's tenant", tables{prefixes: tenanted, siteTenant: shop}, port(func(p *Port) { p.ClusterTenant = lab }), "[2]"},
		{"the site's tenant", tables{prefixes: tenanted, siteTenant: shop}, nil, "[1]"},
		{"not while its own is missing", tables{prefixes: tenanted, siteTenant: shop}, port(func(p *Port) { p.AwaitsTenant = true }), "[1 2]"},
		{"the longer", tables{prefixes: list{prefix("10.0.0.0/8", red), prefix(wide, blue)}}, nil, "[2]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.port == nil {
				c.port = &Port{Machine: machine}
			}
			address := netip.MustParsePrefix("10.0.0.9/24")
			holding := c.nb.Holding(address.Addr())
			for range 2 {
				got := []int{}
				for _, row := range Prefix(c.nb, holding, address, *c.port) {
					got = append(got, row.ID)
				}
				if slices.Sort(got); fmt.Sprint(got) != c.want {
					t.Errorf("got %v, want %s", got, c.want)
				}
				slices.Reverse(holding)
			}
		})
	}
}

func TestVLAN(t *testing.T) {
	type list = []netbox.VLAN
	scoped := func(scopes ...netbox.Scope) (nb tables) {
		for i, s := range scopes {
			nb.groups, nb.vlans = append(nb.groups, netbox.VLANGroup{Scope: s}), append(nb.vlans, netbox.VLAN{Group: id(i + 1)})
		}
		return nb
	}
	second := func(network string, traits ...trait) tables {
		return tables{vlans: list{{}, {}}, prefixes: []netbox.Prefix{prefix(network, red, append(traits, on(2, 30))...)}}
	}
	type vlanCase struct {
		name   string
		nb     tables
		tenant int
		want   string
	}
	cases := []vlanCase{
		{"another site's", tables{vlans: list{{Site: id(there)}}}, 0, "[]"},
		{"the site's before a global one", tables{vlans: list{{}, {Site: id(here)}}}, 0, "[2]"},
		{"and before its group's", tables{vlans: list{{Group: id(1)}, {Site: id(here)}}, groups: scoped(scope(netbox.Sites, here)).groups}, 0, "[2]"},
		{"twins", tables{vlans: list{{}, {}}}, 0, "[1 2]"},
		{"a location above", scoped(scope(netbox.Locations, above)), 0, "[1]"},
		{"the nearer region", scoped(scope(netbox.Regions, above), scope(netbox.Regions, here)), 0, "[2]"},
		{"the narrower scope", scoped(scope(netbox.Regions, here), scope(netbox.Clusters, here), scope(netbox.Sites, here)), 0, "[2]"},
		{"the address's", second("10.0.0.0/24", of(shop)), lab, "[2]"},
		{"the tenant's", tables{vlans: list{{Site: id(here)}, {Tenant: id(lab)}}}, lab, "[2]"},
		{"the group's tenant", tables{vlans: list{{}, {Group: id(1)}}, groups: []netbox.VLANGroup{{Tenant: id(lab)}}}, lab, "[2]"},
		{"its prefix's tenant", second("10.1.0.0/24", of(lab)), lab, "[2]"},
		{"its prefix's site", second("10.1.0.0/24", in(netbox.Sites, here)), 0, "[2]"},
		{"not with a prefix elsewhere", second("10.1.0.0/24", in(netbox.Sites, there)), 0, "[1]"},
		{"nobody's for nobody", tables{vlans: list{{Tenant: id(lab)}, {}}}, 0, "[2]"},
		{"not a deprecated one", tables{vlans: list{{Status: "deprecated"}, {}}}, 0, "[2]"},
		{"people's before pvebox's", tables{vlans: list{{Row: own, Site: id(here)}, {}}}, 0, "[2]"},
		{"the first of pvebox's", tables{vlans: list{{Row: own}, {Row: own}}}, 0, "[1]"},
		{"a group that is unread", tables{vlans: list{{Group: id(1)}}}, 0, "denied"},
		{"beside one that reaches", tables{vlans: list{{Group: id(1)}, {Site: id(here)}}}, 0, "[2]"},
	}
	for _, m := range []*netbox.Model{netbox.Regions, netbox.SiteGroups, netbox.Sites, netbox.Locations, netbox.RackGroups, netbox.Racks, netbox.ClusterGroups, netbox.Clusters} {
		cases = append(cases, vlanCase{"this " + m.Name, scoped(netbox.Scope{}, scope(m, here)), 0, "[2]"}, vlanCase{"another " + m.Name, scoped(scope(m, there)), 0, "[]"})
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			m := machine
			m.Tenant = c.tenant
			rows, err := Reaching(c.nb, 30, m)
			ids := []int{}
			for _, row := range VLAN(c.nb, rows, m, func() Prefixes { return c.nb.Holding(netip.MustParseAddr("10.0.0.9")) }) {
				ids = append(ids, row.ID)
			}
			got := fmt.Sprint(ids)
			if err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

package netbox

import (
	"context"
	"net/url"
)

// Models that pvebox knows only as the scope of a VLAN group or a prefix.
var (
	ClusterGroups = &Model{"cluster group", "virtualization.clustergroup", "virtualization/cluster-groups/"}
	Locations     = &Model{"location", "dcim.location", "dcim/locations/"}
	RackGroups    = &Model{"rack group", "dcim.rackgroup", "dcim/rack-groups/"}
	Racks         = &Model{"rack", "dcim.rack", "dcim/racks/"}
	Regions       = &Model{"region", "dcim.region", "dcim/regions/"}
	SiteGroups    = &Model{"site group", "dcim.sitegroup", "dcim/site-groups/"}
)

// Scope is where a VLAN group or a prefix applies. The zero Scope is everywhere.
type Scope struct {
	Type   string `json:"scope_type"`
	Target Node   `json:"scope"`
}

// Node is a nested row that may be part of a tree, such as a region.
type Node struct {
	ID    int `json:"id"`
	Depth int `json:"_depth"`
}

// VLANGroup is a VLAN group. It has a tenant from NetBox 4.3.
type VLANGroup struct {
	Ref
	Scope
	Tenant Link `json:"tenant"`
}

// Owned is a row of which only the tenant matters, such as a VRF.
type Owned struct {
	Ref
	Tenant Link `json:"tenant"`
}

// memberFilters find what is in a scope or in one below it. NetBox walks the tree
// itself, so the token needs no right on regions, site groups or locations.
var memberFilters = map[string]struct {
	members *Model
	key     string
}{
	Regions.Type:    {Sites, "region_id"},
	SiteGroups.Type: {Sites, "group_id"},
	Locations.Type:  {Devices, "location_id"},
	RackGroups.Type: {Racks, "group_id"},
}

// Within returns those of some rows that are in a scope: sites in a region or site
// group, devices in a location, racks in a rack group.
func (c *Client) Within(ctx context.Context, scope Scope, ids []int) ([]*Ref, error) {
	f := memberFilters[scope.Type]
	return ListBy[Ref](ctx, c, f.members, url.Values{f.key: IDs(scope.Target.ID)}, "id", IDs(ids...))
}

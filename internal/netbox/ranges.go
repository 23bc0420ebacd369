package netbox

import (
	"context"
	"net/netip"
	"net/url"
	"slices"
)

// Range is a run of addresses.
type Range struct {
	Ref
	First     netip.Prefix `json:"start_address"`
	Last      netip.Prefix `json:"end_address"`
	VRF       Link         `json:"vrf"`
	Populated bool         `json:"mark_populated"`
}

// Contains reports whether an address is in the range, whatever its VRF.
func (r *Range) Contains(addr netip.Addr) bool {
	return r.First.Addr().Compare(addr) <= 0 && addr.Compare(r.Last.Addr()) <= 0
}

// PopulatedRanges reads the ranges in which NetBox refuses new addresses, such as a DHCP server's.
func (c *Client) PopulatedRanges(ctx context.Context) ([]*Range, error) {
	rows, err := List[Range](ctx, c, Ranges, url.Values{"mark_populated": {"true"}, "omit": {"name"}})
	return slices.DeleteFunc(rows, func(r *Range) bool { return !r.Populated }), err
}

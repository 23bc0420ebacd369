package netbox

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"
)

// fewPrefixes is how many are cheaper to read whole than to search.
const fewPrefixes = 500

// PrefixesAround reads the prefixes that hold any of some addresses, and perhaps
// others. NetBox searches for one network at a time, so a small table is read whole.
func (c *Client) PrefixesAround(ctx context.Context, addrs []netip.Addr) ([]*Prefix, error) {
	whole := url.Values{"omit": {"name"}}
	searches := prefixSearches(addrs)
	if len(searches) > 1 {
		query := listQuery[Prefix](Prefixes, whole)
		query["limit"] = IDs(fewPrefixes)
		first, err := readPage[Prefix](ctx, c, Prefixes, query)
		switch {
		case err != nil:
			return nil, err
		case first.isLast():
			rows := slices.DeleteFunc(first.Results, func(row *Prefix) bool { return row == nil })
			for _, row := range rows {
				row.parseState()
			}
			return rows, nil
		case first.Count <= len(searches)*rowsPerRequest:
			return List[Prefix](ctx, c, Prefixes, whole)
		}
	}
	found := make([][]*Prefix, len(searches))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, search := range searches {
		search["omit"] = whole["omit"]
		group.Go(into(ctx, c, &found[i], Prefixes, search))
	}
	err := group.Wait()
	rows := slices.SortedFunc(slices.Values(slices.Concat(found...)), func(a, b *Prefix) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(rows, func(a, b *Prefix) bool { return a.ID == b.ID }), err
}

// prefixSearches asks what is around each address, or around and inside a /24 or
// /64 that has several of them.
func prefixSearches(addrs []netip.Addr) []url.Values {
	block := func(addr netip.Addr) netip.Prefix {
		if addr.Is4() {
			return netip.PrefixFrom(addr, 24).Masked()
		}
		return netip.PrefixFrom(addr, 64).Masked()
	}
	sizes := map[netip.Prefix]int{}
	for _, addr := range addrs {
		sizes[block(addr)]++
	}
	var searches []url.Values
	for _, addr := range addrs {
		switch network := block(addr); {
		case sizes[network] == 1:
			// Without a mask, NetBox would leave out the prefix of just this address.
			searches = append(searches, url.Values{"contains": {netip.PrefixFrom(addr, addr.BitLen()).String()}})
		case sizes[network] > 1:
			searches = append(searches, url.Values{"contains": {network.String()}}, url.Values{"within": {network.String()}})
			delete(sizes, network)
		}
	}
	return searches
}

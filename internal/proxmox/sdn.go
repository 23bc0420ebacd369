package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

const sdnPath = "/cluster/sdn"

// SDNClient is the part of a client that reads the SDN.
type SDNClient struct{ *Client }

// SDNKey names a zone, a vnet in it, or a subnet of that.
type SDNKey struct{ Zone, VNet, Subnet string }

// Parent is the entry that holds this one. A zone's is the zero key.
func (k SDNKey) Parent() SDNKey {
	switch {
	case k.Subnet != "":
		return SDNKey{Zone: k.Zone, VNet: k.VNet}
	case k.VNet != "":
		return SDNKey{Zone: k.Zone}
	}
	return SDNKey{}
}

// Prefix is a subnet's, and invalid for any other entry.
func (k SDNKey) Prefix() netip.Prefix {
	prefix, _ := netip.ParsePrefix(k.Subnet)
	return prefix.Masked()
}

// Compare puts each entry before those that it holds.
func (k SDNKey) Compare(other SDNKey) int {
	return cmp.Or(cmp.Compare(k.Zone, other.Zone), cmp.Compare(k.VNet, other.VNet), cmp.Compare(k.Subnet, other.Subnet))
}

func (k SDNKey) String() string {
	switch {
	case k.Subnet != "":
		return "subnet " + k.Subnet + " of " + k.VNet
	case k.VNet != "":
		return "vnet " + k.VNet
	}
	return "zone " + k.Zone
}

// SDN has each entry's options, without those that its key gives. An entry that exists is never nil.
type SDN map[SDNKey]Config

// Keys lists the entries, sorted.
func (s SDN) Keys() []SDNKey { return slices.SortedFunc(maps.Keys(s), SDNKey.Compare) }

// Differences lists the entries that are not the same in another, sorted.
func (s SDN) Differences(other SDN) []SDNKey {
	return slices.DeleteFunc(lo.Assign(s, other).Keys(), func(k SDNKey) bool { return s.Same(other, k) })
}

// Same reports whether both have an entry alike, or both lack it.
func (s SDN) Same(other SDN, k SDNKey) bool {
	return (s[k] == nil) == (other[k] == nil) && maps.Equal(s[k], other[k])
}

// sdnOptions gives a listed entry's options in the one form in which two readings compare.
func sdnOptions(k SDNKey, listed Config) Config {
	options := lo.OmitByKeys(listed, []string{"zone", "vnet", "subnet", "id", "cidr", "network", "mask", "digest"})
	if k.VNet != "" {
		delete(options, "type")
	}
	for _, name := range []string{"nodes", "exitnodes"} {
		options[name] = strings.Join(slices.Sorted(strings.SplitSeq(options[name], ",")), ",")
	}
	var ranges []Config
	if json.Unmarshal([]byte(options["dhcp-range"]), &ranges) == nil {
		options["dhcp-range"] = strings.Join(lo.Map(ranges, func(r Config, _ int) string { return r["start-address"] + "-" + r["end-address"] }), " ")
	}
	return lo.OmitByValues(options, []string{""})
}

// sdnReading is one view of the SDN: what runs, or that with everybody's edits.
type sdnReading struct {
	entries SDN
	digests map[SDNKey]string
	// leaving are vnets that somebody has deleted but not applied. Proxmox hides their subnets.
	leaving []string
}

func (r *sdnReading) add(k SDNKey, listed Config) {
	r.entries[k], r.digests[k] = sdnOptions(k, listed), listed["digest"]
}

var (
	runningSDN    = Params{"running": "1"}
	noVNetPattern = regexp.MustCompile(`sdn vnet '[^']*' does not exist`)
)

// readSDN reads one view. Unless it is to be whole, it asks for no zones where there is no vnet.
func readSDN(ctx context.Context, c *Client, view Params, whole bool) (sdnReading, error) {
	r := sdnReading{entries: SDN{}, digests: map[SDNKey]string{}}
	vnets, err := c.GetList(ctx, sdnPath+"/vnets", view)
	if NoRoute(err) {
		return r, nil // SDN is a package of its own, which an upgraded host may lack
	}
	if err != nil || len(vnets) == 0 && !whole {
		return r, err
	}
	zones, err := c.GetList(ctx, sdnPath+"/zones", view)
	if err != nil {
		return r, err
	}
	for _, zone := range zones {
		r.add(SDNKey{Zone: zone["zone"]}, zone)
	}
	subnets, errs := make([][]Config, len(vnets)), make([]error, len(vnets))
	var group errgroup.Group
	group.SetLimit(maxInFlight)
	for i, vnet := range vnets {
		group.Go(func() error {
			subnets[i], errs[i] = c.GetList(ctx, sdnPath+Path("vnets", vnet["vnet"], "subnets"), view)
			return nil
		})
	}
	_ = group.Wait() // Each failure is in errs.
	for i, vnet := range vnets {
		k := SDNKey{Zone: vnet["zone"], VNet: vnet["vnet"]}
		switch r.add(k, vnet); {
		case r.entries[k.Parent()] == nil:
			return r, fmt.Errorf("the zone %q of the vnet %q is not listed; check SDN.Audit on /sdn/zones", k.Zone, k.VNet)
		case says(errs[i], noVNetPattern):
			r.leaving = append(r.leaving, k.VNet)
		case errs[i] != nil:
			return r, errs[i]
		}
		for _, subnet := range subnets[i] {
			if k.Subnet = subnet["cidr"]; !k.Prefix().IsValid() {
				return r, fmt.Errorf("the vnet %q has a subnet %q, which is not a prefix", k.VNet, k.Subnet)
			}
			r.add(k, subnet)
		}
	}
	return r, nil
}

// vnets lists them by name, with what a guest's NIC needs to know.
func (s SDN) vnets() []VNet {
	var vnets []VNet
	for _, k := range s.Keys() {
		switch {
		case k.Subnet != "":
			gateway, _ := netip.ParseAddr(s[k]["gateway"])
			last := &vnets[len(vnets)-1]
			last.Subnets = append(last.Subnets, Subnet{Prefix: k.Prefix(), Gateway: gateway})
			slices.SortFunc(last.Subnets, func(a, b Subnet) int { return a.Prefix.Compare(b.Prefix) })
		case k.VNet != "":
			vnet := VNet{Name: k.VNet}
			// In other zones the tag is a VXLAN's number.
			if kind := s[k.Parent()]["type"]; kind == "vlan" || kind == "qinq" {
				vnet.VLAN = int(s[k].Int("tag"))
			}
			vnets = append(vnets, vnet)
		}
	}
	slices.SortFunc(vnets, func(a, b VNet) int { return cmp.Compare(a.Name, b.Name) })
	return vnets
}

// fillSDN reads the running SDN, which is what guests are attached to.
func (s *Snapshot) fillSDN(ctx context.Context, c *Client) error {
	const zones = "/sdn/zones"
	r, err := readSDN(ctx, c, runningSDN, false)
	if err != nil {
		r = sdnReading{}
	} else if !s.Privileges.hasBelow(zones, "SDN.Audit", "SDN.Allocate") {
		err = s.lacks("SDN.Audit", zones)
	}
	s.SDN, s.VNets, s.LeavingVNets, s.SDNUnread = r.entries, r.entries.vnets(), r.leaving, reason(err)
	return err
}

// Reread brings a snapshot's SDN up to date, if a write may have changed what it shows.
func (c SDNClient) Reread(ctx context.Context, s *Snapshot, w Write) {
	if w.Path == sdnPath || strings.HasPrefix(w.Path, sdnPath) && s.LeavingVNets != nil {
		_ = s.fillSDN(ctx, c.Client) // The snapshot tells of a failure.
	}
}

// Zones reads the running zones that the credential may see.
func (c SDNClient) Zones(ctx context.Context) (Index, error) {
	zones, err := readIndex(ctx, c.Client, sdnPath+"/zones", "zone", runningSDN)
	if NoRoute(err) {
		return nil, nil
	}
	return lo.MapValues(zones, func(zone Config, id string) Config { return sdnOptions(SDNKey{Zone: id}, zone) }), err
}

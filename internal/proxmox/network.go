package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// Network reads a node's interfaces, by name. They include what is only staged;
// staged is the diff of that, or empty. Bridges that the credential may not
// audit are left out in silence.
func (c *Client) Network(ctx context.Context, node string) (interfaces []NodeInterface, staged string, err error) {
	entries, err := fetch[[]Config](ctx, c, request{method: http.MethodGet, path: Path("nodes", node, "network"), changes: &staged})
	if err != nil {
		return nil, "", err
	}
	interfaces = lo.Map(entries, func(e Config, _ int) NodeInterface {
		return NodeInterface{Name: e["iface"], Type: e["type"], Options: e}
	})
	slices.SortFunc(interfaces, func(a, b NodeInterface) int { return cmp.Compare(a.Name, b.Name) })
	return interfaces, staged, nil
}

// readVNets reads the running SDN config, which is what guests are attached to.
func readVNets(ctx context.Context, c *Client) ([]VNet, error) {
	running := Params{"running": "1"}
	entries, err := c.GetList(ctx, "/cluster/sdn/vnets", running)
	if NoRoute(err) {
		return nil, nil // SDN is a package of its own, which an upgraded host may lack
	}
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	zones, err := c.GetList(ctx, "/cluster/sdn/zones", running)
	if err != nil {
		return nil, err
	}
	vnets := make([]VNet, len(entries))
	for i, e := range entries {
		vnets[i] = VNet{Name: e["vnet"]}
		zone := slices.IndexFunc(zones, func(z Config) bool { return z["zone"] == e["zone"] })
		if zone < 0 {
			return nil, fmt.Errorf("the zone %q of the vnet %q is not listed; check SDN.Audit on /sdn/zones", e["zone"], e["vnet"])
		}
		// In other zones the tag is a VXLAN's number.
		if kind := zones[zone]["type"]; kind == "vlan" || kind == "qinq" {
			vnets[i].VLAN = int(e.Int("tag"))
		}
	}
	slices.SortFunc(vnets, func(a, b VNet) int { return cmp.Compare(a.Name, b.Name) })

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInFlight)
	for i := range vnets {
		group.Go(func() (err error) { vnets[i].Subnets, err = readSubnets(ctx, c, vnets[i].Name); return err })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return vnets, nil
}

func readSubnets(ctx context.Context, c *Client, vnet string) ([]Subnet, error) {
	entries, err := c.GetList(ctx, Path("cluster", "sdn", "vnets", vnet, "subnets"), Params{"running": "1"})
	if err != nil {
		return nil, err
	}
	var subnets []Subnet
	for _, e := range entries {
		prefix, err := netip.ParsePrefix(e["cidr"])
		if err != nil {
			return nil, fmt.Errorf("the vnet %q has a subnet %q, which is not a prefix", vnet, e["cidr"])
		}
		gateway, _ := netip.ParseAddr(e["gateway"])
		subnets = append(subnets, Subnet{Prefix: prefix.Masked(), Gateway: gateway})
	}
	slices.SortFunc(subnets, func(a, b Subnet) int { return a.Prefix.Compare(b.Prefix) })
	return subnets, nil
}

// DNS reads a node's resolver: search, and dns1 to dns3.
func (c *Client) DNS(ctx context.Context, node string) (Config, error) {
	return c.Get(ctx, Path("nodes", node, "dns"), nil)
}

// EditNetwork makes a write, given without its path, one to a node's network: to an
// interface, or with "" to the whole, which a Put applies and a Delete reverts.
//
// All users of a node stage into one file, which has no digest. So the write is
// sent only if the staged diff is still the one that the caller has seen.
func EditNetwork(w Write, node, iface, seen string) Write {
	w.Path, w.network = Path("nodes", node, "network"), &stagedNetwork{node, seen}
	if iface != "" {
		w.Path += Path(iface)
	}
	return w
}

type stagedNetwork struct{ node, diff string }

func (c *Client) checkStaged(ctx context.Context, seen *stagedNetwork) error {
	if seen == nil {
		return nil
	}
	_, staged, err := c.Network(ctx, seen.node)
	if err == nil && staged != seen.diff {
		return &Error{kind: StaleDigest, Message: "detected modified configuration of the node's network"}
	}
	return err
}

package proxmox

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// All users edit one SDN config, and whoever applies it commits everybody's edits and
// whatever is staged in each node's network. Proxmox 9 has a lock, which is never taken
// here: it does not expire, so a client that is killed would leave it behind.

// SDNEdits is the SDN as the next apply would leave it.
type SDNEdits struct {
	Entries SDN
	// Others names the controllers and fabrics that have an edit pending.
	Others []string

	digests map[SDNKey]string
}

// Edits reads all that an apply would commit.
func (c SDNClient) Edits(ctx context.Context) (SDNEdits, error) {
	var edited sdnReading
	var controllers []Config
	var fabrics struct{ Fabrics, Nodes []Config }
	pending := Params{"pending": "1"}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { edited, err = readSDN(ctx, c.Client, nil, true); return err })
	group.Go(func() (err error) { controllers, err = c.GetList(ctx, sdnPath+"/controllers", pending); return err })
	group.Go(func() (err error) {
		if fabrics, err = get[struct{ Fabrics, Nodes []Config }](ctx, c.Client, sdnPath+"/fabrics/all", pending); NoRoute(err) {
			return nil // They came with Proxmox 9.
		}
		return err
	})
	err := group.Wait()
	edits := SDNEdits{Entries: edited.entries, digests: edited.digests}
	for noun, entries := range map[string][]Config{"controller": controllers, "fabric": fabrics.Fabrics, "fabric node": fabrics.Nodes} {
		for _, e := range entries {
			if e["state"] != "" {
				edits.Others = append(edits.Others, strings.TrimSpace(noun+" "+cmp.Or(e["controller"], e["id"], e["node_id"])))
			}
		}
	}
	slices.Sort(edits.Others)
	return edits, err
}

// Edit is the write that leaves an entry with these options, or with nil removes it.
func (e SDNEdits) Edit(k SDNKey, options Config) Write {
	list, id, naming := "/zones", k.Zone, Params{"zone": k.Zone}
	switch {
	case k.Subnet != "":
		list, id = Path("vnets", k.VNet, "subnets"), k.Zone+"-"+strings.Replace(k.Subnet, "/", "-", 1)
		naming = Params{"type": "subnet", "subnet": k.Subnet}
	case k.VNet != "":
		list, id, naming["vnet"] = "/vnets", k.VNet, k.VNet
	}
	have := e.Entries[k]
	switch {
	case options == nil:
		return Delete(sdnPath+list+Path(id), nil)
	case have == nil:
		return Post(sdnPath+list, lo.Assign(naming, Params(options)))
	}
	changed := Params{}
	for name := range lo.Assign(have, options) {
		if have[name] != options[name] {
			changed[name] = options[name]
		}
	}
	return Put(sdnPath+list+Path(id), Edit(changed, e.digests[k]))
}

// SDNReview is what the caller has seen before it applies the SDN.
type SDNReview struct {
	Running, Edited SDN
	Nodes           []*Node
}

// ApplySDN commits the edits, and has every node reload its network. It is sent only if all
// is still as it was seen, no node has anything staged, and no guest is on a vnet that goes.
func ApplySDN(seen SDNReview) Write {
	w := Put(sdnPath, nil)
	w.sdn = &seen
	return w
}

func changedSince(what string) error {
	return &Error{kind: StaleDigest, Message: "detected modified configuration of " + what}
}

func (c SDNClient) check(ctx context.Context, seen *SDNReview) error {
	if seen == nil {
		return nil
	}
	// The slow checks come first, so that the others are as fresh as they can be.
	if err := cmp.Or(c.checkVNetsUnused(ctx, seen), c.checkNodesUnstaged(ctx, seen.Nodes, false)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.checkNodesUnstaged(ctx, seen.Nodes, true) })
	group.Go(func() error {
		running, err := readSDN(ctx, c.Client, runningSDN, true)
		return cmp.Or(err, lo.Ternary(len(running.entries.Differences(seen.Running)) > 0, changedSince("the running SDN"), nil))
	})
	group.Go(func() error {
		edits, err := c.Edits(ctx)
		return cmp.Or(err, lo.Ternary(len(edits.Entries.Differences(seen.Edited))+len(edits.Others) > 0, changedSince("the SDN"), nil))
	})
	return group.Wait()
}

// checkNodesUnstaged asks those that are online, or else the others: one that answers would reload too.
func (c SDNClient) checkNodesUnstaged(ctx context.Context, nodes []*Node, online bool) error {
	var group errgroup.Group
	for _, node := range nodes {
		if node.Online != online {
			continue
		}
		group.Go(func() error {
			switch _, staged, err := c.Network(ctx, node.Name); {
			case staged != "":
				return changedSince("the network of " + node.Name)
			case online:
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (c SDNClient) checkVNetsUnused(ctx context.Context, seen *SDNReview) error {
	leaving := lo.Without(seen.Running.vnetNames(), seen.Edited.vnetNames()...)
	if len(leaving) == 0 {
		return nil
	}
	guests, err := c.List(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInFlight)
	for _, g := range guests {
		group.Go(func() error {
			fresh, err := c.Refresh(ctx, g, false)
			if err == nil && slices.ContainsFunc(leaving, func(vnet string) bool { return fresh.NICsOn(vnet) != nil }) {
				return changedSince("a guest, which is now on a vnet that was to be removed")
			}
			return err
		})
	}
	return group.Wait()
}

func (s SDN) vnetNames() []string {
	return lo.Map(s.vnets(), func(v VNet, _ int) string { return v.Name })
}

var nicOption = regexp.MustCompile(`^net\d+$`)

// NICsOn lists the slots that are on a bridge, or still are until the guest restarts.
func (g *Guest) NICsOn(bridge string) (slots []string) {
	add := func(slot, value string) {
		if nicOption.MatchString(slot) && ParseProps(value, "").Get("bridge") == bridge {
			slots = append(slots, slot)
		}
	}
	for slot, value := range g.Config {
		add(slot, value)
	}
	if g.Detail != nil {
		for _, pending := range g.Detail.Pending {
			add(pending.Key, pending.Current)
		}
	}
	return slots
}

var sdnLockPattern = regexp.MustCompile(`invalid lock token provided`)

// SDNLocked reports whether a write was refused since somebody holds the SDN's lock.
func SDNLocked(err error) bool { return says(err, sdnLockPattern) }

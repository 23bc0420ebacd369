package node

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/node/ifaces"
)

// port is one interface of a node, on both sides.
type port struct {
	*resource.Row
	pve    proxmox.NodeInterface
	stored *netbox.Port
	all    *network
}

// network is all of a node's interfaces.
type network struct {
	node  *Node
	ports []*port
	// wiring is nil unless the device is tagged.
	wiring *wiring
}

type formerPort struct {
	*resource.Row
	stored    *netbox.Port
	addresses *ipam.Port
	keep      string
}

// portTypes maps Proxmox's types to NetBox's. Any other is a physical port.
var portTypes = map[string]string{
	"bridge": "bridge", "OVSBridge": "bridge", "bond": "lag", "OVSBond": "lag",
	"vlan": "virtual", "OVSIntPort": "virtual", "alias": "virtual", "vnet": "virtual", "fabric": "virtual",
}

// portFields is the table for a node's interfaces.
var portFields = []resource.Field[*port]{
	&resource.FieldOf[*port, string]{
		Name: "type", Doc: "Bridge, LAG, Virtual, or Other for a NIC; a NIC's row keeps any physical type", Owner: model.OwnedByProxmox,
		Codec: resource.Text, Home: resource.Attribute("type", func(p *port) string { return string(p.stored.Type) }),
		Proxmox: func(p *port) (string, bool) { return cmp.Or(portTypes[p.pve.Type], "other"), true },
		// People know a physical port's type better, and a cabled row must stay physical.
		Alike: func(p *port, proxmox, netbox string) bool {
			return netbox != "" && (proxmox == "other" || !p.Next.Created && netbox != "other" && netbox != "virtual")
		},
	},
	&resource.FieldOf[*port, int64]{
		Name: "mtu", Doc: "`mtu`", Alias: "interfaces", Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: model.PermitNodeNetwork, Traits: resource.KeepWhenUnset,
		Codec: resource.Positive, Home: resource.Attribute("mtu", func(p *port) int64 { return int64(p.stored.MTU) }),
		Proxmox: func(p *port) (int64, bool) { return p.pve.Options.Int("mtu"), true }, Push: (*port).pushMTU,
	},
	&resource.FieldOf[*port, string]{
		Name: "description", Doc: "`comments`", Owner: model.Shared,
		Codec: resource.Text, Home: resource.Attribute("description", func(p *port) string { return p.stored.Description }),
		Proxmox: func(p *port) (string, bool) { return model.Line(p.pve.Options["comments"], 200), true },
	},
	relation("parent", "The interface that a VLAN is on", func(p *netbox.Port) netbox.Link { return p.Parent }, (*port).parent),
	addressField("cidr"), addressField("cidr6"),
	newMembership("lag", "The bond that has it in `slaves`", func(p *netbox.Port) netbox.Link { return p.LAG }, func(p *port) *port {
		return p.master("lag", "slaves", "ovs_bonds")
	}),
	newMembership("bridge", "The bridge that has it in `bridge_ports`", func(p *netbox.Port) netbox.Link { return p.Bridge }, func(p *port) *port {
		return cmp.Or(p.all.named(p.pve.Options["ovs_bridge"]), p.master("bridge", "bridge_ports", "ovs_ports"))
	}),
}

// membership is a port's place in a bond or bridge. NetBox has it on the port,
// and Proxmox in a list of the other's.
type membership struct {
	*resource.FieldOf[*port, *netbox.Ref]
	stored func(*netbox.Port) netbox.Link
	master func(*port) *port
}

func newMembership(name, doc string, stored func(*netbox.Port) netbox.Link, master func(*port) *port) membership {
	f := relation(name, doc, stored, master)
	f.Alias, f.Class, f.Permit = "interfaces", model.InPlace, model.PermitNodeNetwork
	f.Push = func(p *port, _ *netbox.Ref) error { return p.move(master(p), stored(p.stored)) }
	return membership{f, stored, master}
}

// Merge only mirrors a membership in which Proxmox has the last word.
func (m membership) Merge(r *resource.Row, p *port) {
	f := *m.FieldOf
	if p.rebase(f.Name, m.master(p), m.stored(p.stored)) {
		f.Class = ""
	}
	f.Merge(r, p)
}

// Describe lists the fields of a node's interfaces.
func Describe() []resource.Column { return resource.Describe(portFields) }

func (p *port) merge() {
	resource.Merge(p.Row, p, portFields)
	// Only what was a Linux bond or bridge under the tag is made again if it is deleted.
	if delete(p.Next.Base, declared.Present); p.all.wiring != nil && entryKinds[p.pve.Type] != nil {
		p.SetBase(declared.Present, model.Agreed(declared.Present, declared.Present))
	}
	p.Commit()
}

func relation(name, doc string, stored func(*netbox.Port) netbox.Link, target func(*port) *port) *resource.FieldOf[*port, *netbox.Ref] {
	return &resource.FieldOf[*port, *netbox.Ref]{
		Name: name, Doc: doc, Owner: model.OwnedByProxmox, Traits: resource.KeepWhenUnset,
		Codec: resource.Named, Home: resource.Relation(name, func(p *port) netbox.Link { return stored(p.stored) }),
		Proxmox: func(p *port) (*netbox.Ref, bool) {
			if other := target(p); other != nil {
				return other.Ref(), true
			}
			return nil, true
		},
	}
}

func (n *network) named(name string) *port {
	return lo.FindOrElse(n.ports, nil, func(p *port) bool { return p.pve.Name == name })
}

// master returns the interface of a type that lists this one as a member.
func (p *port) master(kind string, lists ...string) *port {
	// NetBox puts no virtual interface into a LAG, and a bridge in a bridge could form a ring.
	if own := portTypes[p.pve.Type]; own == kind || own == "bridge" || kind == "lag" && own != "" {
		return nil
	}
	for _, other := range p.all.ports {
		for _, list := range lists {
			if portTypes[other.pve.Type] == kind && slices.Contains(strings.Fields(other.pve.Options[list]), p.pve.Name) {
				return other
			}
		}
	}
	return nil
}

func (p *port) parent() *port {
	if portTypes[p.pve.Type] != "virtual" || p.stored.Type != "virtual" && !p.IsNew() && p.stored.Type != "other" {
		return nil
	}
	name := p.pve.Options["vlan-raw-device"]
	if i := strings.LastIndexAny(p.pve.Name, ".:"); name == "" && i > 0 {
		name = p.pve.Name[:i]
	}
	// A parent that sorts first, or is not virtual, cannot lead back here.
	if other := p.all.named(name); other != nil && other != p.master("bridge", "bridge_ports") && (portTypes[other.pve.Type] != "virtual" || name < p.pve.Name) {
		return other
	}
	return nil
}

func (n *Node) mirrorNetwork(book *ipam.Book) {
	p := n.Plan
	switch {
	case p.Settings.Skips("node_networks"):
		return
	case n.pve.Unread != "":
		p.NotRead("the network of node "+n.Name, n.pve.Unread)
		return
	case n.Managed && n.list.Held:
		return
	case n.pve.Staged != "" && !n.ownsStaged:
		p.NotRead("the network of node "+n.Name, "it has changes that are not applied yet")
		return
	}
	rows := slices.Clone(n.placed.Host.Ports)
	all, interfaces := &network{node: n}, n.pve.Interfaces
	if n.ownsStaged {
		interfaces = ifaces.List(n.Row.Next.Staging.Before)
	}
	for _, pve := range interfaces {
		port := &port{pve: pve, all: all}
		port.stored, rows = takeRow(rows, pve.Name, n.Row.Ref().ID)
		if port.stored == nil {
			port.stored, port.Row = &netbox.Port{}, n.NewRow(netbox.DevicePorts, netbox.StageParts, nil, nil, model.Line(pve.Name, 64))
			port.Set("device", netbox.To(n.Row.Ref()))
			port.Set("name", netbox.Text(port.Ref().Name))
		} else {
			port.Row = n.OpenPart(netbox.DevicePorts, netbox.StageParts, &port.stored.Part, resource.PartState(&port.stored.Part, n.Row.Ref().ID))
		}
		port.PartOf(n.Row, pve.Name).Next.Gone = time.Time{}
		all.ports = append(all.ports, port)
	}
	if n.Managed {
		n.wiring = n.newWiring(interfaces)
		all.wiring = n.wiring
		n.wiring.planAbsent(rows)
	}

	holder := &ipam.Holder{Placed: n.placed, Traits: n.traits(), Running: true}
	for _, port := range all.ports {
		if !resource.IsTooNew(port.Stored) {
			port.merge()
		}
		entry := &ipam.Port{Name: port.pve.Name, Model: netbox.DevicePorts, Ref: port.Ref(), Rows: port.stored.Addresses, Configured: addresses(port.pve)}
		entry.Links = port.links(n.placed.Machine(n.Site, n.device))
		// The address by which the cluster knows the node comes first, and so is its primary.
		if slices.ContainsFunc(entry.Configured, func(a netip.Prefix) bool { return a.Addr() == n.pve.Address }) {
			holder.Ports = slices.Insert(holder.Ports, 0, entry)
		} else {
			holder.Ports = append(holder.Ports, entry)
		}
	}
	for _, row := range rows {
		holder.Ports = append(holder.Ports, n.leftOver(row))
	}
	if book.Add(holder); n.Managed {
		n.wiring.finish()
	}
}

// takeRow removes from rows the one for an interface: by its state, else by its name.
func takeRow(rows []*netbox.Port, name string, device int) (*netbox.Port, []*netbox.Port) {
	for _, matches := range []func(*netbox.Port) bool{
		func(row *netbox.Port) bool {
			state := resource.PartState(&row.Part, device)
			return state != nil && state.Key == name
		},
		func(row *netbox.Port) bool { return row.Name == name },
		func(row *netbox.Port) bool { return row.State == nil && strings.EqualFold(row.Name, name) },
	} {
		if i := slices.IndexFunc(rows, matches); i >= 0 {
			row := rows[i]
			return row, slices.Delete(rows, i, i+1)
		}
	}
	return nil, rows
}

func addresses(pve proxmox.NodeInterface) []netip.Prefix {
	var found []netip.Prefix
	for _, key := range []string{"cidr", "cidr6"} {
		if address, err := netip.ParsePrefix(pve.Options[key]); err == nil {
			found = append(found, address)
		}
	}
	return found
}

// leftOver deals with a row that no interface of the node stands behind.
func (n *Node) leftOver(row *netbox.Port) *ipam.Port {
	entry := &ipam.Port{Name: row.Name, Model: netbox.DevicePorts, Ref: &row.Ref, Rows: row.Addresses}
	state := resource.PartState(&row.Part, n.Row.Ref().ID)
	if state == nil {
		return entry
	}
	if n.isHidden(row, state.Key) || n.Managed && n.wiring.coming[row.ID] {
		entry.Rows = nil
		return entry
	}
	r := n.OpenPart(netbox.DevicePorts, netbox.StageParts, &row.Part, state).PartOf(n.Row, state.Key)
	keep := r.PortReasonToKeep(row, n.device.Ports)
	entry.Removed, entry.Deleted = true, keep == ""
	n.former = append(n.former, formerPort{Row: r, stored: row, addresses: entry, keep: keep})
	return entry
}

// isHidden reports whether a row's bridge may be there all the same: one that the
// token may not see is left out of the list in silence.
func (n *Node) isHidden(row *netbox.Port, name string) bool {
	return row.Type == "bridge" && !n.Plan.Proxmox.Privileges.Has("/sdn/zones/localnetwork/"+name, "SDN.Audit")
}

// retirePorts removes the rows of interfaces that are gone, children first.
func (n *Node) retirePorts() {
	slices.SortStableFunc(n.former, func(a, b formerPort) int { return cmp.Compare(b.stored.Parent.ID, a.stored.Parent.ID) })
	for _, f := range n.former {
		after := slices.Clone(f.addresses.Leaving)
		for _, child := range n.former {
			if child.stored.Parent.ID == f.stored.ID && child.Op.Verb == netbox.Delete {
				after = append(after, child.Op)
			}
		}
		f.Retire(f.keep, after)
	}
}

// Package node is the handler for a node: its device, and the device's
// interfaces and addresses. A tagged device also pushes its bonds and bridges
// (wiring.go, staging.go), and what its context declares (intent.go).
package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/choose"
	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
)

// What a device gets where nothing else says.
const (
	defaultSite = "Proxmox"
	defaultRole = "Hypervisor"
)

// Nodes is the plan for all nodes of a cluster.
type Nodes struct {
	cluster *cluster.Cluster
	all     []*Node
	// rewiring is the one node whose network may be changed now, or nil for any.
	rewiring *Node
	fetches  declared.Fetches
}

// Node is one node and its device.
type Node struct {
	*resource.Object
	// Site is the device's.
	Site *netbox.Ref

	pve    *proxmox.Node
	device *netbox.Device
	placed resource.Placed
	// left is true if the device is not written.
	left bool
	// former are the interfaces whose counterparts are gone.
	former []formerPort

	// These are for a tagged device. The wiring is nil if its network cannot be merged.
	list   *declared.List
	wanted intent.Declared
	wiring *wiring
	// ownsStaged is true if pvebox has staged changes to the node's network.
	ownsStaged bool
}

// Plan starts the plan of each node, and of each device whose node is gone.
func Plan(p *resource.Plan, c *cluster.Cluster, book *ipam.Book) *Nodes {
	nodes := &Nodes{cluster: c, fetches: declared.Fetches{}}
	for _, pve := range p.Proxmox.Nodes {
		n := &Node{Object: p.NewObject(model.NewKey(model.KindNode, pve.Name), pve.Name), pve: pve}
		if p.Exporting && pve.Online {
			n.Exporter = newExporter(n)
		}
		if n.find() {
			nodes.all = append(nodes.all, n)
		}
	}
	for _, n := range nodes.all {
		if n.device != nil {
			if n.keep(c); !n.left {
				nodes.prepare(n)
			}
		}
	}
	for _, n := range nodes.all {
		if n.device == nil {
			n.create(c, nodes.site(p, n))
		}
		if !n.left {
			n.mirror(book)
		}
		if n.list != nil {
			nodes.push(n)
		}
	}
	site := nodes.commonSite()
	if site != nil && p.Settings.Placement.Site != "" && site.Name == p.Ensure(netbox.Sites, p.Settings.Placement.Site).Name {
		c.Scope(site)
	}
	var machines []choose.Machine
	for _, n := range nodes.all {
		machines = append(machines, p.IPAM().Machine(resource.IDOf(n.Site), n.device))
	}
	c.PlanSDN(site, machines)
	nodes.orphan(p, book)
	return nodes
}

// Device returns the device of a node, or nil if it has none that a VM can be put on.
func (nodes *Nodes) Device(name string) *Node {
	return lo.FindOrElse(nodes.all, nil, func(n *Node) bool {
		return n.pve != nil && n.pve.Name == name && resource.Usable(n.Row.Ref()) && resource.Obstacle(n.Row.Op) == nil
	})
}

// Stored is the node's device as NetBox has it, or nil. The node may be nil too.
func (n *Node) Stored() *netbox.Device {
	if n == nil {
		return nil
	}
	return n.device
}

// Name returns the node that a device stands for, or "".
func (nodes *Nodes) Name(device int) string {
	for _, n := range nodes.all {
		if n.pve != nil && n.device != nil && n.device.ID == device {
			return n.pve.Name
		}
	}
	return ""
}

// find looks for the node's device: by its state, then by its address, then by name in
// the cluster, then by name among devices in no cluster. It is false if it cannot tell.
func (n *Node) find() bool {
	p, name := n.Plan, n.pve.Name
	isOwn := func(d *netbox.Device) bool { return d.State != nil && d.State.Cluster == p.Name && d.State.Key == name }
	if n.device = cmp.Or(lo.FindOrElse(p.Inventory.Devices, nil, isOwn), n.findRenamed()); n.device != nil {
		return true
	}
	named := func(devices []*netbox.Device, open func(*netbox.Device) bool) []*netbox.Device {
		return slices.DeleteFunc(slices.Clone(devices), func(d *netbox.Device) bool { return !open(d) || !match.SameHost(d.Name, name) })
	}
	found := named(p.Inventory.Devices, func(d *netbox.Device) bool { return d.State == nil || d.State.Cluster == p.Name && d.State.Key == "" })
	if len(found) == 0 {
		found = named(p.Rows.Devices.Find(name), func(d *netbox.Device) bool {
			return d.Cluster.ID == 0 && (d.State == nil || d.State.Cluster == p.Name)
		})
	}
	if site := p.Settings.Place(n.traits()).Site; len(found) > 1 && site != "" {
		here := named(found, func(d *netbox.Device) bool { return d.Site.ID == p.Ensure(netbox.Sites, site).ID })
		if len(here) > 0 {
			found = here
		}
	}
	if len(found) > 1 {
		names := lo.Map(found, func(d *netbox.Device, _ int) string {
			return fmt.Sprintf("%s in %s (id %d)", d.Name, d.Site.Name, d.ID)
		})
		n.Hold(model.Blocked, "", "it could be the device "+strings.Join(names, " or ")+"; put the right one into the cluster, or set the site in pvebox's config")
		return false
	}
	n.device = lo.FirstOrEmpty(found)
	return true
}

func (n *Node) traits() model.Traits {
	return model.Traits{Name: n.Name, Node: n.Name, Kind: string(model.KindNode)}
}

func (n *Node) keep(c *cluster.Cluster) {
	d := n.device
	r := n.Own(n.NewRow(netbox.Devices, netbox.StageHosts, &d.Row, d.State, d.Name))
	n.Site, n.placed = &netbox.Ref{ID: d.Site.ID, Name: d.Site.Name}, resource.Placed{Row: r, Host: &d.Host}
	n.Ignored = d.Tags.Has(model.TagIgnore)
	if n.left = n.Ignored || n.TooNew(netbox.Devices, &d.Row); n.left {
		return
	}
	if r.Adopting() {
		r.Note, n.Adoption.Rows = "same name", 1
	}
	if n.followRename(); d.Cluster.ID == 0 {
		// Its virtual machines can name it only once it is in their cluster.
		r.Op.Stage = netbox.StageHosts
		r.Set("cluster", netbox.To(c.Ref()))
		r.Changed("cluster", "", c.Name)
	}
}

// site is where a new device goes: to the cluster's site, else where the rules say, else with the other nodes.
func (nodes *Nodes) site(p *resource.Plan, n *Node) *netbox.Ref {
	if scoped := nodes.cluster.Site; scoped != nil {
		return scoped
	}
	if site := p.Settings.Place(n.traits()).Site; site != "" {
		return p.Ensure(netbox.Sites, site)
	}
	for _, other := range nodes.all {
		if other.device != nil {
			return other.Site
		}
	}
	return p.Ensure(netbox.Sites, defaultSite)
}

func (nodes *Nodes) commonSite() *netbox.Ref {
	var site *netbox.Ref
	for _, n := range nodes.all {
		if site != nil && site != n.Site && (site.ID == 0 || site.ID != n.Site.ID) {
			return nil
		}
		site = n.Site
	}
	return site
}

func (n *Node) create(c *cluster.Cluster, site *netbox.Ref) {
	p := n.Plan
	taken, note := match.Names{}, ""
	for _, d := range p.Rows.Devices.Find(n.Name) {
		if d.Site.ID == site.ID {
			taken.Hold(d.Name)
		}
		if p.Cluster == nil && d.Cluster.ID != 0 && d.State == nil {
			note = fmt.Sprintf("the cluster %q has a device of this name; if that is this cluster, give its name in pvebox's config", d.Cluster.Name)
		}
	}
	name := taken.Take(n.Name, p.Called)
	r := n.Own(n.NewRow(netbox.Devices, netbox.StageHosts, nil, nil, name))
	n.Site, n.placed = site, resource.Placed{Row: r, Host: &netbox.Host{}}
	r.Note = note
	r.Set("name", netbox.Text(name))
	r.Set("status", netbox.Text("active"))
	r.Set("site", netbox.To(site))
	r.Set("cluster", netbox.To(c.Ref()))
	r.Set("role", netbox.To(p.Ensure(netbox.Roles, defaultRole)))
	r.Set("device_type", netbox.To(p.DeviceType()))
}

func (n *Node) mirror(book *ipam.Book) {
	p, r := n.Plan, n.Row
	r.Next.Cluster, r.Next.Key, r.Next.NodeAddress = p.Name, n.pve.Name, cmp.Or(n.pve.Address, r.Next.NodeAddress)
	// The cluster's own role and platform are meant for its guests.
	own := *p.Settings
	own.Placement.Role, own.Placement.Platform = "", ""
	n.placed.Placement = own.Place(n.traits())
	resource.Merge(r, n.placed, resource.PlacementFields)
	for _, kind := range p.Tables() {
		resource.Merge(r, &resource.Node{Object: n.Object, Placed: n.placed, Proxmox: n.pve}, kind.OfNode)
	}
	if !r.Next.Gone.IsZero() && n.placed.Host.Status == "offline" && r.Next.Base["status"].NetBox == "offline" {
		r.Set("status", netbox.Text("active"))
		delete(r.Next.Base, "status")
	}
	n.placed.Returned()
	n.placed.Retag(false, nil, nil)
	n.mirrorNetwork(book)
}

// orphan marks the devices whose nodes have left the cluster. They are never deleted.
func (nodes *Nodes) orphan(p *resource.Plan, book *ipam.Book) {
	for _, d := range p.Inventory.Devices {
		if d.State == nil || d.State.Cluster != p.Name || nodes.Name(d.ID) != "" || p.Proxmox.Node(d.State.Key) != nil || d.Tags.Has(model.TagIgnore) ||
			!p.Proxmox.Quorate || p.Proxmox.Standalone && len(p.Inventory.Devices) > 1 && d.State.Gone.IsZero() {
			// A node that has dropped out of its cluster calls itself standalone, and proves nothing of the others.
			continue
		}
		n := &Node{Object: p.NewObject(model.NewKey(model.KindNode, d.State.Key), d.Name), device: d}
		n.placed = resource.Placed{Row: n.Own(n.NewRow(netbox.Devices, netbox.StageHosts, &d.Row, d.State, d.Name)), Host: &d.Host}
		n.placed.Orphan()
		holder := &ipam.Holder{Placed: n.placed, Gone: true}
		for _, port := range d.Ports {
			holder.Ports = append(holder.Ports, &ipam.Port{Name: port.Name, Model: netbox.DevicePorts, Ref: &port.Ref, Rows: port.Addresses})
		}
		book.Add(holder)
		nodes.all = append(nodes.all, n)
	}
}

// Finish completes the plan, once the addresses are settled.
func (nodes *Nodes) Finish() {
	for _, n := range nodes.all {
		if n.list != nil {
			if nodes.cluster.AppliesSDN() {
				n.awaitSDN()
			}
			n.list.Close()
		}
		if !n.left {
			n.retirePorts()
			if n.Row.Adopting() && slices.ContainsFunc(n.Row.Fields, func(f model.FieldChange) bool { return strings.HasPrefix(f.Name, "primary_ip") }) {
				n.Adoption.PrimaryIPs = 1
			}
			n.Finish()
		}
	}
}

package node

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/node/ifaces"
)

// wiring is a tagged node's network as it is applied, and as the merge wants it.
type wiring struct {
	node          *Node
	applied, want model.Network
	// coming and abandoned are the rows, by id, of the bonds and bridges that
	// Proxmox lacks: those that it is to get, and those that it is not.
	coming, abandoned map[int]bool
	// holds and wishes are where the network's begin among the object's.
	holds, wishes int
	misnamed      []*netbox.Port
	// sound is true if what is wanted may be applied, and reason is why it is wanted.
	sound  bool
	reason string
}

// linuxTypes has Proxmox's type for each type of row that pvebox can create.
var linuxTypes = map[netbox.Choice]string{"lag": ifaces.Bond, "bridge": ifaces.Bridge}

var validNames = map[string]*regexp.Regexp{
	ifaces.Bond: regexp.MustCompile(`^` + intent.BondName + `$`), ifaces.Bridge: regexp.MustCompile(`^` + intent.LinuxBridgeName + `$`),
}

var entryKinds = map[string]*intent.Resource{ifaces.Bond: intent.Bonds, ifaces.Bridge: intent.Bridges}

var errNotLinux = errors.New("pvebox edits only Linux bridges, bonds and the NICs in them; make this change in Proxmox")

func (n *Node) newWiring(interfaces []proxmox.NodeInterface) *wiring {
	applied := ifaces.Read(interfaces)
	if n.ownsStaged {
		applied = n.Row.Next.Staging.Before
	}
	return &wiring{
		node: n, applied: applied, want: applied.Clone(), coming: map[int]bool{}, abandoned: map[int]bool{},
		holds: len(n.Holds), wishes: len(n.Desired),
	}
}

// nameOf is Proxmox's name for a row, which people may have renamed.
func (n *Node) nameOf(row *netbox.Port) string {
	if state := resource.PartState(&row.Part, n.device.ID); state != nil {
		return state.Key
	}
	return row.Name
}

// entry is what the context has for a bond or bridge. It has no Resource if there is none.
func (n *Node) entry(kind, name string) intent.Entry {
	entries := n.wanted.Of(entryKinds[kind])
	return lo.FindOrElse(entries, intent.Entry{}, func(e intent.Entry) bool { return e.ID() == name })
}

// absent is the row of a bond or bridge that Proxmox lacks.
type absent struct {
	wiring     *wiring
	row        *netbox.Port
	name, kind string
}

// presentField makes a bond or bridge for a new row, and again after one is deleted in Proxmox.
var presentField = resource.FieldOf[*absent, bool]{
	Name: declared.Present, Alias: "interfaces", Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: model.PermitNodeNetwork,
	Codec: declared.Exists, Home: resource.Computed(func(*absent) bool { return true }, func(a *absent, _ bool) error { a.wiring.abandoned[a.row.ID] = true; return nil }),
	Proxmox: func(*absent) (bool, bool) { return false, true },
	Push:    func(a *absent, _ bool) error { return a.create() },
}

// planAbsent decides which of the rows without an interface ask for one.
func (w *wiring) planAbsent(rows []*netbox.Port) {
	n := w.node
	for _, row := range rows {
		a := &absent{wiring: w, row: row, name: n.nameOf(row), kind: linuxTypes[row.Type]}
		state := resource.PartState(&row.Part, n.device.ID)
		_, wasLinux := lo.FromPtr(state.Whole()).Base[declared.Present]
		switch {
		case a.kind == "" || row.IsTooNew():
		case w.applied[a.name] != nil, n.entry(a.kind, a.name).Purged(), state != nil && (!wasLinux || !state.Gone.IsZero()), n.isHidden(row, a.name):
			w.abandoned[row.ID] = true
		case !validNames[a.kind].MatchString(a.name):
			w.misnamed = append(w.misnamed, row)
		default:
			r := n.OpenPart(netbox.DevicePorts, netbox.StageParts, &row.Part, state).PartOf(n.Row, a.name)
			r.Fresh = state == nil
			presentField.Merge(r, a)
			// A new row gets its state once its interface is there.
			if w.coming[row.ID] = !w.abandoned[row.ID]; w.coming[row.ID] && state != nil {
				r.Commit()
			}
			if w.coming[row.ID] && a.kind == ifaces.Bridge {
				n.Plan.Missing = append(n.Plan.Missing, n.bridge(a.name))
			}
		}
	}
	for _, row := range rows {
		w.joinNew(row)
	}
}

func (n *Node) bridge(name string) resource.Thing {
	return resource.Thing{Kind: resource.ThingBridge, Name: name, Node: n.pve.Name}
}

// create wants an interface with all that its row and its entry have.
func (a *absent) create() error {
	n, iface := a.wiring.node, model.Interface{"type": a.kind, "autostart": "1"}
	if err := setMTU(iface, int64(a.row.MTU)); err != nil {
		return err
	}
	for _, key := range []string{"cidr", "cidr6"} {
		// After a deletion in Proxmox, what pvebox had mirrored is wanted back too.
		ifaces.Set(iface, key, resource.Address.Format(n.assigned(a.row, key, "", true)))
	}
	if e := n.entry(a.kind, a.name); e.Resource != nil {
		for name, value := range e.Values {
			if option := e.Attribute(name); !option.IsDirective() {
				ifaces.Set(iface, option.Key, value)
			}
		}
	}
	a.wiring.want[a.name] = iface
	return nil
}

// joinNew puts a new bond into its bridge, and holds a new interface whose member does not exist.
func (w *wiring) joinNew(row *netbox.Port) {
	name := w.node.nameOf(row)
	for _, link := range []netbox.Link{row.LAG, row.Bridge} {
		var err error
		switch isNew := w.want[name] != nil && w.coming[row.ID]; {
		case link.ID != 0 && isNew:
			err = w.join(name, link)
		case w.coming[link.ID] && !w.coming[row.ID]:
			err = fmt.Errorf("the node has no interface of that name to put into %s; correct the row's name, or take it out", link.Name)
		}
		if err != nil {
			w.node.HoldFor(name, err)
		}
	}
}

// join makes an interface a member of the bond or bridge that a row stands for.
func (w *wiring) join(name string, master netbox.Link) error {
	i := slices.IndexFunc(w.node.device.Ports, func(row *netbox.Port) bool { return row.ID == master.ID })
	if i < 0 {
		return errNotLinux
	}
	iface, own := w.want[w.node.nameOf(w.node.device.Ports[i])], w.want[name]["type"]
	fits := iface["type"] == ifaces.Bond && own == ifaces.NIC ||
		iface["type"] == ifaces.Bridge && slices.Contains([]string{ifaces.NIC, ifaces.Bond, "vlan"}, own)
	switch {
	case iface == nil:
		return fmt.Errorf("the node has no %s, and is not getting it", master.Name)
	case !fits:
		return errNotLinux
	}
	ifaces.SetMembers(iface, append(ifaces.Members(iface), name))
	return nil
}

// move takes a port out of one bond or bridge, if any, and puts it into another, if any.
func (p *port) move(from *port, to netbox.Link) error {
	w := p.all.wiring
	if from != nil {
		iface := w.want[from.pve.Name]
		if entryKinds[iface["type"]] == nil {
			return errNotLinux
		}
		ifaces.SetMembers(iface, slices.DeleteFunc(ifaces.Members(iface), func(name string) bool { return name == p.pve.Name }))
	}
	if to.ID == 0 {
		return nil
	}
	return w.join(p.pve.Name, to)
}

// rebase corrects what a port's membership is compared with, where the row of its
// bond or bridge has come or gone. It reports whether Proxmox has the last word.
func (p *port) rebase(field string, have *port, link netbox.Link) (mirrored bool) {
	w := p.all.wiring
	switch {
	case w == nil:
	case w.abandoned[link.ID], have != nil && have.IsNew() && link.ID == 0:
		// Deleting a row empties its members' fields, and a missing row is never intent.
		return true
	case w.coming[link.ID] && have == nil && p.Next.Base[field] != model.Agreed(link.Name, link.Name):
		// A new bond takes the members that its rows name, however long they have.
		p.SetBase(field, model.Pair{})
	}
	return false
}

func (p *port) pushMTU(mtu int64) error {
	iface := p.all.wiring.want[p.pve.Name]
	if iface["type"] != ifaces.NIC && entryKinds[iface["type"]] == nil {
		return errNotLinux
	}
	return setMTU(iface, mtu)
}

func setMTU(iface model.Interface, mtu int64) error {
	if mtu > 0 && (mtu < 1280 || mtu > 65520) {
		return errors.New("the MTU that Proxmox takes is from 1280 to 65520; correct it on the interface's row")
	}
	ifaces.Set(iface, "mtu", resource.Positive.Format(mtu))
	return nil
}

// assigned is the address that people want as an interface's cidr or cidr6, if any.
func (n *Node) assigned(row *netbox.Port, key, have string, mirroredToo bool) netip.Prefix {
	address := ipam.Assigned(n.placed.Host, row, key == "cidr6", have, func(*netbox.Address) bool { return mirroredToo })
	if address != nil && !n.Plan.Settings.Skips("addresses") {
		return address.Address
	}
	return netip.Prefix{}
}

// addressField pushes an address that a person has assigned to a bond or bridge.
// What Proxmox has is mirrored by package ipam, as rows.
func addressField(key string) resource.Field[*port] {
	want := func(p *port) netip.Prefix { return p.all.node.assigned(p.stored, key, p.pve.Options[key], false) }
	return &resource.FieldOf[*port, netip.Prefix]{
		Name: key, Doc: "An address that a person assigned to a bond or bridge, or edited, becomes its `" + key + "`",
		Alias: "interfaces", Owner: model.OwnedByIntent, Class: model.InPlace, Permit: model.PermitNodeNetwork, Traits: resource.Refilled,
		Codec: resource.Address, Home: resource.Intent(resource.Always(want)),
		Proxmox: func(p *port) (netip.Prefix, bool) {
			_, remembered := p.Next.Base[key]
			address, _ := netip.ParsePrefix(p.pve.Options[key])
			return address, entryKinds[p.pve.Type] != nil && (remembered || want(p).IsValid())
		},
		Push: func(p *port, address netip.Prefix) error {
			ifaces.Set(p.all.wiring.want[p.pve.Name], key, resource.Address.Format(address))
			return nil
		},
	}
}

// mergeEntries merges the context's side of each bond and bridge that exists.
func (w *wiring) mergeEntries() {
	n := w.node
	for _, kind := range []string{ifaces.Bond, ifaces.Bridge} {
		for _, e := range n.wanted.Of(entryKinds[kind]) {
			name := e.ID()
			switch have := w.applied[name]; {
			case have != nil && have["type"] != kind:
				n.HoldFor(e.Field(), errNotLinux)
			case e.Purged():
				n.list.Presence(e, have != nil, func() error { delete(w.want, name); return nil })
			case have != nil:
				for key, value := range n.list.Attributes(e, proxmox.Config(have), nil) {
					ifaces.Set(w.want[name], key, value)
				}
			case !slices.ContainsFunc(n.device.Ports, func(row *netbox.Port) bool { return w.coming[row.ID] && n.nameOf(row) == name }):
				// One site's context reaches nodes of every shape.
				n.Remark(e.Field(), "the device has no new interface row of that name and type, so it is not made")
			}
		}
	}
}

// finish completes the merge, once the ports have had theirs.
func (w *wiring) finish() {
	w.mergeEntries()
	w.sound = w.check()
	if wishes := w.node.Desired[w.wishes:]; len(wishes) > 0 && !slices.ContainsFunc(wishes, func(other resource.DesiredChange) bool { return other.Revert != wishes[0].Revert }) {
		w.reason = wishes[0].Reason
	}
}

// check holds what must not be applied, and reports whether the rest may be. Half
// of a change to a network is worse than none, so one hold stops all of it.
func (w *wiring) check() bool {
	n := w.node
	management := []netip.Addr{n.pve.Address}
	for _, primary := range []netbox.AddressLink{n.device.PrimaryIP4, n.device.PrimaryIP6} {
		// A primary of the other family is often just the only one that the mirror found.
		if address, err := netip.ParsePrefix(primary.Address); err == nil && address.Addr().Is6() == n.pve.Address.Is6() {
			management = append(management, address.Addr())
		}
	}
	for _, name := range ifaces.Names(w.applied, w.want) {
		if maps.Equal(w.applied[name], w.want[name]) {
			continue
		}
		if err := cmp.Or(ifaces.Check(name, w.applied, w.want, management), w.checkGuests(name)); err != nil {
			n.HoldFor(name, err)
		}
	}
	whole := !slices.ContainsFunc(n.Holds[w.holds:], func(h model.Hold) bool { return h.Status == model.Blocked || h.Status == model.Waiting })
	for _, row := range w.misnamed {
		n.Hold(model.Blocked, row.Name, "Proxmox needs a name like bond0 for a bond, and of letters, digits and _ for a bridge; rename the row, or change its type")
	}
	return whole
}

// checkGuests refuses to take a bridge, or its last port, from under a guest. Proxmox does not check.
func (w *wiring) checkGuests(name string) error {
	old, iface := w.applied[name], w.want[name]
	if old["type"] != ifaces.Bridge || iface != nil && (old["bridge_ports"] == "" || iface["bridge_ports"] != "") {
		return nil
	}
	user, err := w.node.list.GuestWith(w.node.pve.Name, func(_, value string) bool { return proxmox.ParseProps(value, "model").Get("bridge") == name })
	if user != "" {
		return fmt.Errorf("%s is on this bridge, which would be gone or have no port; move the guest first", user)
	}
	return err
}

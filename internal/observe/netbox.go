package observe

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// NetBoxFacts is what a pass reads from NetBox only on demand: rows outside the
// cluster, found by value.
type NetBoxFacts struct {
	Named *Lookup[Listing, []*netbox.Named]
	// Addresses are by host address, whatever their mask or VRF.
	Addresses *Lookup[netip.Addr, []*netbox.Address]
	Prefixes  *Lookup[netip.Prefix, []*netbox.Prefix]
	VLANs     *Lookup[int, []*netbox.VLAN]
	MACs      *Lookup[string, []*netbox.MAC]
	// Populated are the ranges that take no new address.
	Populated *Lookup[None, Ranges]
	// ByPlatform has the top-level keys of the config contexts that are assigned to platforms.
	ByPlatform *Lookup[None, []string]
	// Devices are those whose name begins with a node's, in any letter case.
	Devices *Lookup[string, []*netbox.Device]
	// Attachments are what people have put on rows.
	Attachments *Lookup[RowID, Attachment]
	// ProxboxVMIDs are by the id of a virtual machine.
	ProxboxVMIDs *Lookup[int, int]
	// MovedGuests are rows in other configured clusters whose guest has left them, by birthmark.
	MovedGuests *Lookup[string, *netbox.VM]
	// DeletedVMs are the managed rows that people have lately deleted, by their guest.
	DeletedVMs *Lookup[model.Key, []netbox.DeletedVM]
	// Askings are the edits that set the actions on rows.
	Askings *Lookup[netbox.AskedAction, netbox.Asking]
	// Services are by the id of a virtual machine.
	Services *Lookup[int, []*netbox.Service]
	IPAMFacts

	set set
}

// Attachment is something that would be lost with a row. What is empty if there is none.
type Attachment struct {
	What string
	// Unseen is true if NetBox would not tell.
	Unseen bool
}

// Listing is all rows of a model, or with Slug, that one.
type Listing struct {
	Model *netbox.Model
	Slug  string
}

// Ranges are some IP ranges, or why the token may not view them.
type Ranges struct {
	Rows   []*netbox.Range
	Unread string
}

// RowID names a row.
type RowID struct {
	Model *netbox.Model
	ID    int
}

// NewNetBoxFacts returns empty tables. The caller knows the other clusters, and so reads MovedGuests.
func NewNetBoxFacts(c *netbox.Client, movedGuests func(context.Context, []string) (map[string]*netbox.VM, error)) *NetBoxFacts {
	f := &NetBoxFacts{}
	unnamed := url.Values{"omit": {"name"}}
	f.Addresses = bulk(&f.set, byValue(c, netbox.Addresses, unnamed, "address", func(a *netbox.Address) netip.Addr { return a.Address.Addr() }))
	f.Prefixes = bulk(&f.set, byValue(c, netbox.Prefixes, unnamed, "prefix", func(p *netbox.Prefix) netip.Prefix { return p.Prefix }))
	f.VLANs = bulk(&f.set, byValue(c, netbox.VLANs, nil, "vid", func(v *netbox.VLAN) int { return v.VID }))
	f.MACs = bulk(&f.set, byValue(c, netbox.MACs, unnamed, "mac_address", func(m *netbox.MAC) string { return m.MAC }))
	f.Populated = bulk(&f.set, reader{c}.populated)
	f.ByPlatform = single(&f.set, c.KeysByPlatform)
	f.Named = bulk(&f.set, reader{c}.named)
	f.Devices = bulk(&f.set, reader{c}.devices)
	f.Attachments = bulk(&f.set, reader{c}.attachments)
	f.ProxboxVMIDs = bulk(&f.set, reader{c}.proxboxVMIDs)
	f.MovedGuests = bulk(&f.set, movedGuests)
	f.DeletedVMs = bulk(&f.set, reader{c}.deletedVMs)
	f.Services = optional(&f.set, byValue(c, netbox.Services, nil, "virtual_machine_id", (*netbox.Service).Machine))
	f.Askings = each(&f.set, c.FindAsking)
	f.IPAMFacts = newIPAMFacts(&f.set, c)
	return f
}

// Outdate forgets everything.
func (f *NetBoxFacts) Outdate() {
	for _, l := range f.set {
		l.reset()
	}
}

// byValue reads the rows in which a field has any of some values, and groups them by it.
func byValue[K comparable, T any, P netbox.Listed[T]](c *netbox.Client, m *netbox.Model, filter url.Values, field string, key func(*T) K,
) func(context.Context, []K) (map[K][]*T, error) {
	return func(ctx context.Context, keys []K) (map[K][]*T, error) {
		values := lo.Map(keys, func(k K, _ int) string { return fmt.Sprint(k) })
		rows, err := netbox.ListIncluding[T, P](ctx, c, m, filter, field, values)
		return lo.GroupBy(rows, key), err
	}
}

type reader struct{ c *netbox.Client }

func (r reader) named(ctx context.Context, listings []Listing) (map[Listing][]*netbox.Named, error) {
	found := map[Listing][]*netbox.Named{}
	for _, l := range listings {
		filter := url.Values{}
		if l.Slug != "" {
			filter.Set("slug", l.Slug)
		}
		rows, err := netbox.List[netbox.Named](ctx, r.c, l.Model, filter)
		if err != nil {
			return nil, err
		}
		found[l] = rows
	}
	return found, nil
}

func (r reader) populated(ctx context.Context, _ []None) (map[None]Ranges, error) {
	rows, err := r.c.PopulatedRanges(ctx)
	if netbox.IsDenied(err) {
		return map[None]Ranges{{}: {Unread: err.Error()}}, nil
	}
	return map[None]Ranges{{}: {Rows: rows}}, err
}

func (r reader) devices(ctx context.Context, names []string) (map[string][]*netbox.Device, error) {
	rows, err := netbox.ListBy[netbox.Device](ctx, r.c, netbox.Devices, nil, "name__isw", names)
	if err != nil {
		return nil, err
	}
	found := map[string][]*netbox.Device{}
	var free []*netbox.Device
	for _, device := range rows {
		for _, name := range names {
			rest, ok := strings.CutPrefix(strings.ToLower(device.Name), strings.ToLower(name))
			if !ok || rest != "" && rest[0] != '.' && rest[0] != ' ' {
				continue
			}
			found[name] = append(found[name], device)
			if device.Cluster.ID == 0 && !slices.Contains(free, device) {
				free = append(free, device)
			}
		}
	}
	return found, r.c.FillDevices(ctx, free)
}

func (r reader) attachments(ctx context.Context, rows []RowID) (map[RowID]Attachment, error) {
	ids := lo.GroupByMap(rows, func(row RowID) (*netbox.Model, int) { return row.Model, row.ID })
	found := map[RowID]Attachment{}
	for m, ids := range ids {
		attached, err := r.c.Attachments(ctx, m, ids)
		if err != nil && !netbox.IsDenied(err) {
			return nil, err
		}
		for _, id := range ids {
			if found[RowID{m, id}] = (Attachment{What: attached[id]}); err != nil {
				found[RowID{m, id}] = Attachment{What: "perhaps something that pvebox cannot see (" + err.Error() + ")", Unseen: true}
			}
		}
	}
	return found, nil
}

func (r reader) proxboxVMIDs(ctx context.Context, _ []int) (map[int]int, error) {
	vmids, err := r.c.ProxboxVMIDs(ctx)
	if status := netbox.StatusOf(err); status == http.StatusForbidden || status == http.StatusNotFound {
		// An older plugin, or no permission: MACs and names are left to match by.
		return nil, nil
	}
	return vmids, err
}

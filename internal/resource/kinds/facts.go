package kinds

import (
	"iter"
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file has what the kinds of facts share.

// factsGroup is the heading of their custom fields.
const factsGroup = "Operations"

var (
	onDevices = on(netbox.Devices)
	onHosts   = on(netbox.Devices, netbox.Clusters)
)

// showing yields each guest that Proxmox has, and whose row has a value in a custom field.
func showing(p *resource.Plan, field string) iter.Seq2[*resource.Object, string] {
	return func(yield func(*resource.Object, string) bool) {
		for _, o := range p.Objects {
			if o.Row == nil || o.Row.Op.Model != netbox.VMs || !o.Row.Next.Gone.IsZero() || guestOf(p.Estate, o.Key) == nil {
				continue
			}
			if value := o.Row.Shown(field); value != "" && !yield(o, value) {
				return
			}
		}
	}
}

// guestOf returns the guest with a key, or nil.
func guestOf(e *observe.Estate, key model.Key) *proxmox.Guest {
	vmid, _ := strconv.Atoi(key.ID())
	if g := e.Proxmox.Guest(vmid); g != nil && g.Kind == key.Kind() {
		return g
	}
	return nil
}

// stored is a custom field of an object's row, as the pass found it.
func stored(o *resource.Object, field string) string { return model.Clean(o.Row.Custom(field)) }

// within reports whether a figure is at most some percent away from another.
func within(percent, a, b int64) bool { return max(a-b, b-a) <= b/100*percent }

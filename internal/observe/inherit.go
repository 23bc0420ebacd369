package observe

import (
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// Inherit takes over an earlier pass's facts, less those that may have changed.
// It is for tables that nothing has been asked of yet.
func (f *NetBoxFacts) Inherit(old *NetBoxFacts, since netbox.Refreshed) {
	if since.Others {
		return
	}
	f.Named.inherit(old.Named)
	f.VLANs.inherit(old.VLANs)
	f.Prefixes.inherit(old.Prefixes)
	f.Populated.inherit(old.Populated)
	f.ByPlatform.inherit(old.ByPlatform)
	f.inherit(old.IPAMFacts)
	if since.Guests {
		return
	}
	// MovedGuests are left out: they depend on another cluster's Proxmox too.
	f.Addresses.inherit(old.Addresses)
	f.Services.inherit(old.Services)
	f.MACs.inherit(old.MACs)
	f.Devices.inherit(old.Devices)
	f.Attachments.inherit(old.Attachments)
	f.ProxboxVMIDs.inherit(old.ProxboxVMIDs)
}

func (l *Lookup[K, V]) inherit(old *Lookup[K, V]) {
	for key, a := range old.known {
		if a.err == nil {
			l.Set(key, a.value)
		}
	}
}

// Keep returns the facts as they are now, for Inherit alone. The copy cannot fetch,
// and so does not keep the pass in memory.
func (f *NetBoxFacts) Keep() *NetBoxFacts {
	kept := NewNetBoxFacts(nil, nil)
	kept.Inherit(f, netbox.Refreshed{})
	return kept
}

// Recall takes over an earlier pass's firewalls of some guests. To read such a guest again
// is to replace it in the snapshot, so its firewall is then read again too.
func (e *Estate) Recall(earlier *proxmox.Snapshot, answers *ProxmoxFacts, picks func(*proxmox.Guest) bool) {
	for was, a := range answers.Firewalls.known {
		if g := e.Proxmox.Guest(was.VMID); a.err == nil && was == earlier.Guest(was.VMID) && g != nil && g.Ref() == was.Ref() && picks(g) {
			e.Live.Firewalls.Set(g, a.value)
		}
	}
}

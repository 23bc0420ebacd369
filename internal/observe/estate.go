// Package observe gathers what a pass knows of both sides.
//
// Most of it is read up front. The rest is behind a [Lookup]: planning asks, is
// told to wait, and runs again once [Estate.Fetch] has read all that was asked
// for in bulk. So planning does no I/O, and nothing is read that no plan needs.
package observe

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// Estate is one cluster as both sides show it.
type Estate struct {
	// Label is the cluster's name in the config, and Name the one in its rows' state.
	Label, Name string
	// Called is what the config, or else Proxmox, calls it now.
	Called   string
	Settings *model.Settings
	// Now stands still for the whole pass.
	Now time.Time
	// NetBoxURL is for links.
	NetBoxURL string
	// Siblings are the labels of the other configured clusters.
	Siblings []string

	Proxmox *proxmox.Snapshot
	Catalog *netbox.Catalog
	// Cluster is nil until the cluster has a row.
	Cluster   *netbox.Cluster
	Inventory *netbox.Inventory

	Rows *NetBoxFacts
	Live *ProxmoxFacts
	// Facts is nil in a pass that leaves them as they are.
	Facts *Facts
	// BeforeProxmox, if set, is called before [Estate.Fetch] asks Proxmox anything.
	BeforeProxmox func()
}

// Freshest is a listed guest as planning will see it. That is nil if a fresh read is pending, or has failed.
func (e *Estate) Freshest(listed *proxmox.Guest) *proxmox.Guest {
	if e.Live.Fresh.Asked(listed) {
		return e.Live.Fresh.Find(listed)
	}
	return listed
}

// Fetch reads all that planning has asked for, and reports whether there was any.
func (e *Estate) Fetch(ctx context.Context) (bool, error) {
	ofProxmox := e.Live.set
	if e.Facts != nil {
		ofProxmox = slices.Concat(ofProxmox, e.Facts.set)
	}
	if e.BeforeProxmox != nil && slices.ContainsFunc(ofProxmox, lookup.waiting) {
		e.BeforeProxmox()
	}
	asked := false
	group, ctx := errgroup.WithContext(ctx)
	for _, lookups := range []set{e.Rows.set, ofProxmox} {
		for _, l := range lookups {
			if l.waiting() {
				asked = true
				group.Go(func() error { return l.fetchWanted(ctx) })
			}
		}
	}
	return asked, group.Wait()
}

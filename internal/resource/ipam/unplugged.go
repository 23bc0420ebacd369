package ipam

import (
	"slices"

	"pvebox/internal/netbox"
)

// A restored copy is often started with its cable pulled, and has its original's
// addresses. It holds one only for as long as no connected machine uses it.

// isConnected reports whether the port can be using an address on the network.
func (p *Port) isConnected() bool { return p.holder.Running && !p.Unplugged }

// loosenUnplugged frees, for a connected port, one of some rows that pvebox put on an unplugged one.
func (b *Book) loosenUnplugged(rival *Port, rows []*netbox.Address) {
	if !rival.isConnected() {
		return
	}
	for _, row := range rows {
		if held := b.unplugged[row.ID]; held != nil {
			holder := held.port.holder
			holder.held = slices.DeleteFunc(holder.held, func(other *holding) bool { return other == held })
			b.loose[row.ID] = held
			delete(b.unplugged, row.ID)
			return
		}
	}
}

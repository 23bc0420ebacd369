package resource

import "net/netip"

// NIC is what a kind sees of one that a guest has in Proxmox.
type NIC struct {
	Slot string
	// Firewall is its own flag, without which the guest's firewall leaves it alone.
	Firewall bool
	// Addresses are those that it is given, in order. One that the guest only reports is not among them.
	Addresses []netip.Addr
}

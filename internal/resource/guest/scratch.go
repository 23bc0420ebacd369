package guest

import (
	"fmt"
	"strings"

	"pvebox/internal/proxmox"
)

// This file knows the scratch guests of "pvebox selftest", to which no pass gives a row.

// The VMIDs of scratch guests. They are far from the lowest free one, which may
// have backups, grants or a row from an earlier guest.
const (
	FirstScratchVMID = 990000
	LastScratchVMID  = 990999
)

// ScratchMark is the line in a scratch guest's description. The description comes with the request
// that creates the guest, and outlasts a rollback. A clone inherits it, but with another's VMID.
func ScratchMark(vmid int) string {
	return fmt.Sprintf("pvebox selftest made the guest %d, and its next run removes it.", vmid)
}

// IsScratch reports whether a guest was read, and carries its mark.
func IsScratch(g *proxmox.Guest) bool {
	return g.VMID >= FirstScratchVMID && g.VMID <= LastScratchVMID && strings.Contains(g.Config["description"], ScratchMark(g.VMID))
}

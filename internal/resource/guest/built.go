package guest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// tellBuilt writes the journal entry of a build that has ended well. That it is due is
// on the row from the build's start, so that no interruption loses or repeats it.
func (g orderForm) tellBuilt() {
	s := g.Row.Next
	if s.Order.Untold == "" || s.Build != nil {
		return
	}
	nonce := s.Order.Untold
	if s.Order.Untold = ""; !g.Managed || g.vm.Status == plan.Decommissioning {
		return
	}
	state := "is stopped"
	if isTemplate(g.pve) {
		state = "is a template"
	} else if g.pve.Status == proxmox.Running {
		state = "is running"
	}
	text := fmt.Sprintf("pvebox has built this guest: `%s` on the node `%s`. It %s.", g.Key, g.pve.Node, state)
	if addresses := g.addresses(); len(addresses) > 0 {
		text += "\n\nAddress: `" + strings.Join(addresses, "`, `") + "`"
	} else if !isTemplate(g.pve) {
		text += "\n\nIt has no address yet. One that the guest reports will show as this row's primary IP."
	}
	resource.TellSuccess(g.Object, text, model.Hash("built", nonce))
}

// addresses has those that each NIC is given, or else the first that it reports.
func (g orderForm) addresses() []string {
	var all []netip.Prefix
	for _, n := range g.nics {
		own := n.configured()
		if i := slices.IndexFunc(n.reported, func(a netip.Prefix) bool { return a.Addr().IsGlobalUnicast() }); own == nil && i >= 0 {
			own = n.reported[i : i+1]
		}
		all = append(all, own...)
	}
	return lo.Map(all, func(a netip.Prefix, _ int) string { return a.Addr().String() })
}

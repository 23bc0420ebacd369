package guest

import (
	"errors"
	"fmt"

	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
)

// maxHiddenVMIDs bounds the search for a free VMID, as each step is a request.
const maxHiddenVMIDs = 1000

// freeVMID picks the lowest VMID that no guest and no row has.
func (g *builder) freeVMID() (vmid int, chosen bool, err error) {
	live := g.Plan.Live
	if g.vm.Status != plan.Staged {
		return 0, true, nil
	}
	first, err := live.NextID.Get(observe.None{})
	if err != nil {
		return 0, true, resource.Unreadable(err)
	}
	vmid = g.all.unusedVMID(first)
	for hidden := 0; hidden < maxHiddenVMIDs && vmid <= maxVMID; hidden++ {
		// A guest that the token cannot see may have it.
		free, err := live.Free.Get(vmid)
		if errors.Is(err, observe.ErrPending) {
			// Asking about as many again as were in use keeps the rounds of planning few.
			g.askAboutVMIDsAfter(vmid, min(hidden, maxHiddenVMIDs-hidden-1))
		}
		if free || err != nil {
			g.all.vmids[vmid] = true
			return vmid, true, resource.Unreadable(err)
		}
		vmid = g.all.unusedVMID(vmid + 1)
	}
	return 0, true, fmt.Errorf("no VMID from %d to %d is free, and pvebox looks no further; enter a free one under VMID", first, vmid-1)
}

func (g *builder) askAboutVMIDsAfter(vmid, count int) {
	for range count {
		vmid = g.all.unusedVMID(vmid + 1)
		g.Plan.Live.Free.Find(vmid)
	}
}

// unusedVMID is the lowest VMID, from one on, that no listed guest and no row has.
func (all *Guests) unusedVMID(from int) int {
	for all.vmids[from] {
		from++
	}
	return from
}

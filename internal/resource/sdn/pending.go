package sdn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
)

// tellPending is for a plan in which pvebox may neither apply its edits nor take them back.
// The row names them for as long as they are pending, with the remedy that lets pvebox go on.
func tellPending(cluster *resource.Object, remedy string) {
	state := &cluster.Row.Next.SDN
	if state.Staged == nil {
		return
	}
	are, names := "may still be", slices.Sorted(maps.Keys(state.Staged))
	if pending, err := readPending(cluster.Plan); err == nil {
		own := lo.Filter(pending, func(k key, _ int) bool { return state.Staged[fieldOf(k)] != nil })
		if len(own) == 0 {
			state.Staged = nil
			return
		}
		state.Staged = lo.PickByKeys(state.Staged, lo.Map(own, func(k key, _ int) string { return fieldOf(k) }))
		are, names = "are", lo.Map(own, func(k key, _ int) string { return k.String() })
	}
	cluster.Hold(model.Blocked, part, fmt.Sprintf("edits of pvebox's %s pending in Proxmox's SDN (%s), and whoever applies it next commits them. "+
		"So that pvebox can finish them or take them back, %s; or have them applied or undone there, under Datacenter > SDN",
		are, model.Line(strings.Join(names, ", "), 300), remedy))
}

// readPending lists the entries that the next apply would change.
func readPending(p *resource.Plan) ([]key, error) {
	running, err := readRunning(p)
	if err != nil {
		return nil, err
	}
	edits, err := p.Live.SDNEdits.Get(observe.None{})
	return running.Differences(edits.Entries), err
}

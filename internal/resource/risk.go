package resource

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
)

// This file is what planning tells the guards, and what it keeps for them.

// destroyWindow is the time over which destroys are counted.
const destroyWindow = time.Hour

// RowKey names a virtual machine by its row.
func RowKey(id int) model.Key { return model.NewKey(model.KindRow, strconv.Itoa(id)) }

// Subject is what the guards know the object by. A guest goes by its row: its key
// changes when it is built, and may later be another guest's.
func (o *Object) Subject() model.Key {
	if o.Row != nil && o.Row.Op.Model == netbox.VMs && !o.Row.IsNew() {
		return RowKey(o.Row.Stored.ID)
	}
	return o.Key
}

// Assessed reports whether a risky change that the plan lacks is surely not asked for.
func (o *Object) Assessed() bool {
	inTheWay := func(h model.Hold) bool {
		return h.Status == model.Waiting && !pointsToCluster(h) || h.Status == model.Failed
	}
	return o.Examined || o.Merged && !o.Partial && !o.Forbidden && !slices.ContainsFunc(o.Holds, inTheWay)
}

// Guarded reports whether a guard holds the object's risky changes.
func (o *Object) Guarded() bool { return o.Plan.Guarded[o.Key] }

// Risk records a change that the guards must count. The parts of a guest count as one.
func (o *Object) Risk(risk plan.Risk, part string, change model.Change) {
	if change.Object = o.Object; o.Subject().Kind() == model.KindRow {
		part = ""
	}
	o.Risky = append(o.Risky, plan.RiskyChange{Change: change, Risk: risk, Subject: o.Subject(), Resource: part})
}

// NoteDestroy counts the object's destroy against the next hour's.
func (o *Object) NoteDestroy(at time.Time) {
	if p := o.Plan; p.isRecent(at) {
		p.destroyed[o.Subject()] = at
	}
}

func (p *Plan) isRecent(at time.Time) bool { return p.Now.Sub(at) < destroyWindow }

// StoredGuardMemory is what the cluster's row has from earlier passes.
func (p *Plan) StoredGuardMemory() model.GuardMemory {
	if p.Cluster == nil || p.Cluster.State == nil {
		return model.GuardMemory{}
	}
	return p.Cluster.State.Guards
}

// HeldChanges are those that the plan leaves on record as held.
func (p *Plan) HeldChanges() model.HeldChanges {
	if p.Held != nil {
		return p.Held
	}
	return p.StoredGuardMemory().Held
}

// GuardMemory is what the cluster's row is to have. It keeps the destroys, as a
// guest's own row may be deleted or built anew within the hour.
func (p *Plan) GuardMemory() model.GuardMemory {
	stored := p.StoredGuardMemory().Destroyed
	next, added := model.DestroyTimes{}, false
	maps.Copy(next, stored)
	for subject, at := range p.destroyed {
		if !p.isRecent(stored[subject]) {
			next[subject], added = at, true
		}
	}
	if added {
		maps.DeleteFunc(next, func(_ model.Key, at time.Time) bool { return !p.isRecent(at) })
	}
	return model.GuardMemory{Held: p.HeldChanges(), Destroyed: next}
}

// RecentDestroys lists the guests that pvebox has destroyed in the last hour.
func (p *Plan) RecentDestroys() []model.Key {
	times := p.GuardMemory().Destroyed
	return slices.DeleteFunc(slices.Sorted(maps.Keys(times)), func(subject model.Key) bool { return !p.isRecent(times[subject]) })
}

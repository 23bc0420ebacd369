package nbsim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// removal is what one delete reaches.
type removal struct {
	doomed     map[*row]bool
	order      []*row // dependants first
	blockers   []*row
	restricted []*row
}

// remove deletes a row with all that depends on it. If any rows protect it,
// it returns them and deletes nothing. Dependants need no permission.
func (c *call) remove(r *row, message value) (blockers []*row) {
	plan := removal{doomed: map[*row]bool{}}
	c.collect(&plan, r)
	blockers = append(plan.blockers, slices.DeleteFunc(plan.restricted, func(r *row) bool { return plan.doomed[r] })...)
	if len(blockers) > 0 {
		return blockers
	}
	for _, doomed := range plan.order {
		if doomed == r {
			c.record(doomed, nil, message)
		} else {
			c.record(doomed, nil, null)
		}
	}
	for _, doomed := range plan.order {
		c.swap(doomed.model, doomed.id, nil)
	}
	for _, doomed := range plan.order {
		c.detach(doomed)
		if doomed.model.deleted != nil {
			doomed.model.deleted(c, doomed)
		}
	}
	return nil
}

func (c *call) collect(plan *removal, r *row) {
	if plan.doomed[r] {
		return
	}
	plan.doomed[r] = true
	for _, in := range r.model.inbound {
		if in.field.onDelete > cascade {
			continue
		}
		for _, dependant := range c.lookup(in.model, in.field, in.field.keyOf(r)) {
			switch in.field.onDelete {
			case protect:
				plan.blockers = append(plan.blockers, dependant)
			case restrict:
				plan.restricted = append(plan.restricted, dependant)
			default:
				c.collect(plan, dependant)
			}
		}
	}
	plan.order = append(plan.order, r)
}

// detach clears the relations that still point at a deleted row.
func (c *call) detach(gone *row) {
	for _, in := range gone.model.inbound {
		f := in.field
		if f.onDelete != setNull {
			continue
		}
		for _, r := range c.lookup(in.model, f, f.keyOf(gone)) {
			switch {
			case f.kind == kindMany:
				c.recompute(r, f.name, idSet(slices.DeleteFunc(r.get(f.name).ids(), func(id int) bool { return id == gone.id })))
				if gone.model.label != tagType || !in.model.has(hasTags) {
					c.record(r, c.find(r.model, r.id), null)
				}
			case gone.model.label == macType || !in.model.has(hasChangeLog):
				c.recompute(r, f.name, null)
			default:
				c.edit(r, f.name, null)
			}
		}
	}
}

func (c *call) protected(blockers []*row) *failure {
	names := make([]string, len(blockers))
	for i, r := range blockers {
		names[i] = fmt.Sprintf("%s (%d)", c.display(r), r.id)
	}
	return refuse(http.StatusConflict, "Unable to delete object. %d dependent objects were found: %s",
		len(blockers), strings.Join(names, ", "))
}

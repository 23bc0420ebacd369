package cluster

import "pvebox/internal/model"

// keepLedger puts on the row whose each guest is. Without tenants in the config
// it is dropped, as a ledger that is not kept up would disown guests later.
func (c *Cluster) keepLedger() {
	r := c.Row
	var next *model.Ledger
	if t := c.Plan.Tenancy; t != nil {
		next = t.Next
	}
	if next.Equal(r.Next.Ledger) {
		return
	}
	if r.Next.Ledger, c.Plan.GuardRecord = next, c.Object; r.Note == "" && !r.IsNew() {
		r.Note = "its record of the tenants' guests"
	}
}

package render

import (
	"slices"

	"pvebox/internal/model"
)

// fold tells of each field once. A build sets a clone's fields in requests of their own, and
// a sync may take several passes, but the reader wants what each field was and what it is.
func fold(changes []model.Change) (folded []model.Change) {
	for _, c := range changes {
		fields := c.Fields
		c.Fields = nil
		for _, f := range fields {
			if earlier := continued(folded, c, f); earlier != nil {
				earlier.New, earlier.Restart = f.New, earlier.Restart || f.Restart
			} else {
				c.Fields = append(c.Fields, f)
			}
		}
		if len(fields) == 0 || len(c.Fields) > 0 || c.Note != "" {
			folded = append(folded, c)
		}
	}
	return folded
}

// continued finds the field that an update carries on, or carries out for a create. Entries
// of one list, such as a firewall's rules, share a name and are none of these.
func continued(earlier []model.Change, update model.Change, f model.FieldChange) *model.FieldChange {
	for _, c := range slices.Backward(earlier) {
		i := slices.IndexFunc(c.Fields, func(was model.FieldChange) bool {
			return was.Name == f.Name && (was.New == f.Old && f.Old != "" || c.Action == model.ActionCreate && was.New == f.New)
		})
		if i >= 0 && c.Part == update.Part && update.Action == model.ActionUpdate {
			return &c.Fields[i]
		}
	}
	return nil
}

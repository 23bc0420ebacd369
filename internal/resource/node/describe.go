package node

import "pvebox/internal/resource"

// Describe lists the fields of a node's interfaces.
func Describe() []resource.Column {
	columns := resource.Describe(portFields)
	for _, m := range memberships {
		columns = append(columns, resource.Describe([]resource.Field[*port]{m.field()})...)
	}
	return columns
}

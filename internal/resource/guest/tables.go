package guest

import (
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// Tables describes the fields that live on a guest's rows.
type Tables struct {
	Machine, Interface, Disk []resource.Column
}

// Describe returns the tables of a kind of guest.
func Describe(kind model.Kind) Tables {
	tags := resource.Column{Name: "tags", Doc: "`tags`, merged one tag at a time", Owner: model.Shared, Class: model.InPlace}
	return Tables{
		Machine: slices.Concat(resource.Describe(fields[kind]), []resource.Column{tags}, resource.Describe(resource.PlacementFields),
			either(kind, resource.Describe(cloudInitFields), nil)),
		Interface: resource.Describe(nicFields[kind]),
		Disk:      resource.Describe(diskFields),
	}
}

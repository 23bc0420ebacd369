package kinds

import (
	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// The handler of this kind is package sdn.
var sdn = resource.Kind{
	Name: "SDN", Doc: "Zones, with tagged VLANs as their vnets and tagged prefixes as subnets", Permits: words(model.PermitSDN),
	Privileges: []resource.Privilege{{Words: words(model.PermitSDN), Names: "SDN.Allocate", Path: "/sdn"}},
}

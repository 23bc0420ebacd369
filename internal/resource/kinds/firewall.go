package kinds

import (
	"pvebox/internal/resource"
	"pvebox/internal/resource/firewall"
	"pvebox/internal/resource/intent"
)

var firewalls = resource.Kind{
	Name: "firewall", Doc: "A guest's firewall, and the cluster's security groups", Permits: words(intent.PermitFirewall),
	Privileges: []resource.Privilege{
		{Words: words(intent.PermitFirewall), Names: "VM.Config.Network", Path: "/vms"},
		{Words: words(intent.PermitFirewall), Names: "Sys.Modify", Path: "/", Only: "security groups"},
	},
	Service: &resource.Service{Key: intent.Firewall, Plan: firewall.PlanGuest, Export: firewall.ExportGuest, BeforeStart: true},
}

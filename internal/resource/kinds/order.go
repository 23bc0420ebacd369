package kinds

import (
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// The handler of this kind is in package guest.

const orderGroup = "Order"

var order = resource.Kind{
	Name: "order form", Doc: "What a new guest is made from, its network and its login", Optional: true,
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldTemplate, Label: "Template", Description: "What to clone. To order, also choose its cluster, the status Staged and the tag pvebox-managed",
			Type: netbox.ObjectField, On: onVMs, Group: orderGroup, Editable: true, Cloned: true,
			Target: netbox.VMs, TargetFilter: netbox.TargetFilter{"cf_" + netbox.FieldKind: {"qemu-template", "lxc-template"}}},
		{Name: netbox.FieldNetwork, Label: "Network", Description: "A new guest gets this prefix's VLAN, next free address and gateway",
			Type: netbox.ObjectField, On: onVMs, Group: orderGroup, Editable: true, Cloned: true, Target: netbox.Prefixes},
		{Name: netbox.FieldLogin, Label: "Login", Description: "The user that cloud-init makes in a VM",
			Type: netbox.TextField, On: onVMs, Group: orderGroup, Editable: true, Cloned: true},
		{Name: netbox.FieldLoginKeys, Label: "Login keys", Description: "That user's public SSH keys, one on each line",
			Type: netbox.LongTextField, On: onVMs, Group: orderGroup, Editable: true, Cloned: true},
	},
}

package kinds

import (
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// heldPlan has no field to merge: the guards read its custom field, and package cluster clears it.
var heldPlan = resource.Kind{
	Name: "held plan", Doc: "What a guard holds, and a person's consent to it", Optional: true,
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldAccept, Label: resource.AcceptLabel, Description: "Enter the hash from the sync message to let that plan through, once",
			Type: netbox.TextField, On: on(netbox.Clusters), Group: proxmoxGroup, Editable: true},
	},
}

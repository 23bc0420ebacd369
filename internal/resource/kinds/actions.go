package kinds

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

const actionGroup = "Proxmox action"

// The handler of this kind is in package guest.
var actions = resource.Kind{
	Name: "action", Doc: "Something that is done to a guest once, such as a restart", Optional: true,
	Permits: words(model.PermitSnapshot, model.PermitRollback, model.PermitBackup),
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldAction, Label: "Action", Description: "Done once, and then cleared. The journal has the outcome",
			Type: netbox.ChoiceField, On: onVMs, Group: actionGroup, Editable: true, Choices: names(model.RowActions)},
		{Name: netbox.FieldActionName, Label: "Action name", Description: "The snapshot that is meant. For use-netbox and use-proxmox, one field; empty means all",
			Type: netbox.TextField, On: onVMs, Group: actionGroup, Editable: true},
	},
	Privileges: []resource.Privilege{
		{Words: words(model.PermitSnapshot), Names: "VM.Snapshot", Path: "/vms"},
		{Words: words(model.PermitRollback), Names: "VM.Snapshot.Rollback VM.PowerMgmt", Path: "/vms"},
		{Words: words(model.PermitBackup), Names: "VM.Backup", Path: "/vms"},
		{Words: words(model.PermitBackup), Names: "Datastore.Audit Datastore.AllocateSpace", Path: "/storage"},
	},
}

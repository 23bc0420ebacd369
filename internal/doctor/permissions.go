package doctor

import (
	"strings"

	"pvebox/internal/netbox"
)

// Permission is some actions on some of NetBox's models.
type Permission struct {
	Models []*netbox.Model
	// Actions has words of "view add change delete".
	Actions string
	Why     string
	// Optional ones serve a command or feature that a pass can do without.
	Optional bool
	// Plugin ones apply only where netbox-proxbox is installed.
	Plugin bool
	// ByHand ones are never granted by setup.
	ByHand bool
}

func on(models ...*netbox.Model) []*netbox.Model { return models }

// Permissions is all that pvebox asks of NetBox. A mirror and a push need the same.
var Permissions = []Permission{
	{
		Models: on(netbox.VMs, netbox.VMPorts, netbox.Disks, netbox.DevicePorts, netbox.Addresses), Actions: "view add change delete",
		Why: "the inventory; only rows that pvebox created are ever deleted",
	},
	{Models: on(netbox.Clusters, netbox.Devices, netbox.MACs, netbox.Prefixes), Actions: "view add change", Why: "the rest of the inventory"},
	{Models: on(netbox.CustomFields), Actions: "view add change", Why: "pvebox's own fields"},
	{
		Models:  on(netbox.VLANs, netbox.Tags, netbox.Platforms, netbox.Sites, netbox.Roles, netbox.DeviceTypes, netbox.Manufacturers, netbox.ClusterTypes, netbox.ChoiceSets),
		Actions: "view add", Why: "rows that others refer to, created only where none fits",
	},
	{Models: on(netbox.Journal), Actions: "view add", Why: "the record of each push, and finding people's entries before a delete"},
	{Models: on(netbox.VRFs, netbox.VLANGroups, netbox.Tenants), Actions: "view", Why: "rows that the config names, and placing addresses and VLANs"},
	{Models: on(netbox.Services, netbox.Contacts), Actions: "view", Why: "finding what people have attached to a row before it is deleted, and the ports for a guest's firewall"},
	{Models: on(netbox.EventRules), Actions: "view", Why: "finding rules that would make another tool act on a write"},
	{Models: on(netbox.Changes), Actions: "view", Why: "the daemon's check for edits since its last pass, when an action was set, and the tenant of a deleted row"},
	{Models: on(netbox.CloudInits), Actions: "view add change", Why: "the plugin's cloud-init rows", Plugin: true},
	{Models: on(netbox.ProxboxStates), Actions: "view", Why: "taking over the plugin's rows by their VMID", Plugin: true, Optional: true},
	{Models: on(netbox.Ranges), Actions: "view", Why: "leaving out addresses in populated ranges without offering them first", Optional: true},
	{Models: on(netbox.ChoiceSets), Actions: "change", Why: "colouring the states of an earlier release's fields, from NetBox 4.6", Optional: true},
	{Models: on(netbox.Racks), Actions: "view", Why: "VLAN groups that are scoped to a rack group, from NetBox 4.6", Optional: true},
	{Models: on(netbox.ContextProfiles), Actions: "view add change", Why: "the profile that checks intent as it is typed", Optional: true},
	{Models: on(netbox.Clusters, netbox.MACs, netbox.VLANs, netbox.Prefixes), Actions: "delete", Why: "removing second rows after two pvebox processes overlapped", Optional: true},
	{Models: on(netbox.ConfigContexts), Actions: "view add", Why: "definitions, and commands that read config contexts", Optional: true},
	{Models: on(netbox.Webhooks), Actions: "view", Why: "doctor's check of the webhook", Optional: true},
	{Models: on(netbox.Webhooks, netbox.EventRules), Actions: "add change", Why: "pvebox webhook install", Optional: true, ByHand: true},
}

// Names lists the permission as NetBox names its parts: "dcim.add_site".
func (p Permission) Names() []string {
	var names []string
	for _, m := range p.Models {
		for action := range strings.FieldsSeq(p.Actions) {
			names = append(names, m.Permission(action))
		}
	}
	return names
}

package kinds

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// The handlers of the kinds in this file are in the packages cluster and node, and their tables in package intent.

var onObjects = on(netbox.VMs, netbox.Devices, netbox.Clusters)

var syncColours = netbox.Colours{
	string(model.Mirrored): "gray", string(model.Synced): "green", string(model.PendingReboot): "cyan", string(model.Waiting): "blue",
	string(model.Drifted): "yellow", string(model.Blocked): "orange", string(model.Conflict): "purple", string(model.Failed): "red",
}

var cluster = resource.Kind{
	Name: "cluster", Doc: "The cluster and its nodes, and how each object stands",
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldSync, Label: "Sync", Description: "How this row stands with Proxmox", Type: netbox.ChoiceField, On: onObjects, Group: proxmoxGroup, Choices: names(model.Statuses),
			Colours: syncColours},
		{Name: netbox.FieldMessage, Label: "Sync message", Description: "Why, and what to do", Type: netbox.TextField, On: onObjects, Group: proxmoxGroup},
		{Name: netbox.FieldResources, Label: "Resources", Description: "Pools, storage, access, HA rules, backup jobs, security groups and zones to push", Type: netbox.JSONField,
			On: on(netbox.Clusters), Group: proxmoxGroup, Editable: true},
		{Name: netbox.FieldState, Label: "pvebox state", Description: "What pvebox remembers of this row. Do not edit it.", Type: netbox.JSONField, Hidden: true,
			On: on(netbox.Clusters, netbox.Devices, netbox.DevicePorts, netbox.VMs, netbox.VMPorts, netbox.Disks, netbox.MACs, netbox.Addresses, netbox.VLANs, netbox.Prefixes)},
	},
	Privileges: []resource.Privilege{
		{Names: "Sys.Audit", Path: "/"},
		{Names: proxmox.LogPrivilege, Path: "/", Only: "the cluster log, by which the daemon reads only the guests that have changed; it also opens the nodes' journals"},
	},
}

var vlan = resource.Kind{
	Name: "VLAN", Doc: "A VLAN tag or an SDN vnet, and the vnet's subnets as prefixes", Skips: []string{"vlans", "prefixes"},
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldGateway, Label: "Gateway", Description: "For addresses pushed from this prefix", Type: netbox.TextField, On: on(netbox.Prefixes), Group: proxmoxGroup, Editable: true},
	},
	Privileges: []resource.Privilege{{Names: "SDN.Audit", Path: "/sdn"}},
}

var nodeNetwork = resource.Kind{
	Name: "node network", Doc: "A node's NICs, bonds and bridges", Permits: words(model.PermitNodeNetwork), Skips: []string{"node_networks"},
	Privileges: []resource.Privilege{{Words: words(model.PermitNodeNetwork, model.PermitNode), Names: "Sys.Modify", Path: "/nodes"}},
}

var nodeFiles = resource.Kind{
	Name: "node files", Doc: "A node's DNS, images and config drives", Permits: words(model.PermitNode),
	Privileges: []resource.Privilege{
		{Words: words(model.PermitNode), Names: "Sys.AccessNetwork", Path: "/nodes"},
		{Words: words(model.PermitNode), Names: "Datastore.AllocateTemplate", Path: "/storage"},
	},
}

var storage = resource.Kind{
	Name: "storage", Doc: "A storage's definition", Permits: words(model.PermitStorage),
	Privileges: []resource.Privilege{{Words: words(model.PermitNode, model.PermitStorage), Names: "Datastore.Audit Datastore.Allocate", Path: "/storage"}},
}

var access = resource.Kind{
	Name: "access", Doc: "Pools, users, tokens and grants", Permits: words(model.PermitAccess),
	Privileges: []resource.Privilege{
		{Words: words(model.PermitAccess), Names: "Pool.Allocate", Path: "/pool"},
		{Words: words(model.PermitAccess), Names: "User.Modify Realm.AllocateUser", Path: "/access"},
		{Words: words(model.PermitAccess), Names: "Permissions.Modify", Path: "/"},
	},
}

package kinds

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// The tables and the handler of the kinds in this file are in package guest.

var (
	editing  = words(model.PermitConfigure, model.PermitCreate)
	creating = words(model.PermitCreate)
	onVMs    = on(netbox.VMs)
)

var guest = resource.Kind{
	Name: "guest", Doc: "A VM, a container, or a template of either",
	Permits: words(model.PermitConfigure, model.PermitPower, model.PermitCreate, model.PermitReboot, model.PermitMigrate, model.PermitDestroy,
		model.PermitPause, model.PermitCloneGuest),
	Skips: []string{"templates", "name", "status", "device", "vcpus", "memory", "start_on_boot", "tags", "comments", "pool"},
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldVMID, Label: "VMID", Description: "Leave it empty on a new guest to get a free one", Type: netbox.IntegerField, On: onVMs, Group: proxmoxGroup, Editable: true},
		{Name: netbox.FieldKind, Label: "Kind", Description: "A VM, a container, or a template of either", Type: netbox.ChoiceField, On: onVMs, Group: proxmoxGroup, Editable: true,
			Choices: []string{"qemu", "lxc", "qemu-template", "lxc-template"}},
		{Name: netbox.FieldPool, Label: "Pool", Description: "The resource pool", Type: netbox.TextField, On: onVMs, Group: proxmoxGroup, Editable: true},
		{Name: netbox.FieldBuiltFrom, Label: "Definition hash", Description: "Of the definition that the VM was built from", Type: netbox.TextField, On: onVMs, Group: proxmoxGroup},
	},
	Privileges: []resource.Privilege{
		{Names: "VM.Audit", Path: "/vms"},
		{Names: "Pool.Audit", Path: "/pool"},
		{Words: editing, Path: "/vms",
			Names: "VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options"},
		{Words: words(model.PermitPower, model.PermitReboot, model.PermitCreate, model.PermitDestroy, model.PermitPause), Names: "VM.PowerMgmt", Path: "/vms"},
		{Words: words(model.PermitCreate, model.PermitDestroy), Names: "VM.Allocate", Path: "/vms"},
		{Words: words(model.PermitCreate, model.PermitCloneGuest), Names: "VM.Clone", Path: "/vms"},
		{Words: words(model.PermitMigrate), Names: "VM.Migrate", Path: "/vms"},

		{Words: editing, Names: "Pool.Allocate", Path: "/pool", Only: "changing a guest's pool"},
		{Words: words(model.PermitConfigure), Names: "VM.Allocate", Path: "/vms", Only: "changing a guest's pool, or a container's nesting"},
		{Words: words(model.PermitDestroy), Names: "VM.Config.Options", Path: "/vms", Only: "the mark that proves a guest's wait; without it, each destroy needs accepting"},
		{Words: editing, Names: "Sys.Modify", Path: "/", Only: "a VM's startup order, registered tags, and a new privileged container"},
		{Words: creating, Names: "VM.Migrate", Path: "/vms", Only: "cloning from another node's local storage"},
		{Words: creating, Names: "Sys.AccessNetwork", Path: "/nodes", Only: "downloading an image"},
		{Words: creating, Names: "Datastore.AllocateTemplate Datastore.Allocate", Path: "/storage", Only: "images, and the ISOs that carry cloud-init packages or user data"},
		{Words: creating, Names: "VM.Snapshot VM.GuestAgent.FileRead", On8: "VM.Snapshot", Path: "/vms", Only: "a definition's snapshot"},
	},
}

var nic = resource.Kind{
	Name: "NIC", Doc: "A guest's `netN`, as an interface", Skips: []string{"interfaces", "mac", "mtu", "enabled", "bridge"},
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldBridge, Label: "Proxmox bridge", Description: "The bridge or vnet", Type: netbox.TextField, On: on(netbox.VMPorts), Group: proxmoxGroup, Editable: true},
	},
	Privileges: []resource.Privilege{{Words: editing, Names: "SDN.Use", Path: "/sdn"}},
}

var disk = resource.Kind{
	Name: "disk", Doc: "A guest's volume, as a virtual disk", Permits: words(model.PermitMoveDisk), Skips: []string{"disks", "storage"},
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldStorage, Label: "Storage", Description: "The storage that holds the volume", Type: netbox.TextField, On: on(netbox.Disks), Group: proxmoxGroup, Editable: true},
	},
	Privileges: []resource.Privilege{
		{Words: words(model.PermitConfigure, model.PermitCreate, model.PermitMoveDisk), Names: "Datastore.Audit Datastore.AllocateSpace", Path: "/storage"},
		{Words: words(model.PermitMoveDisk), Names: "VM.Config.Disk", Path: "/vms"},
	},
}

var address = resource.Kind{
	Name: "address", Doc: "An IP address of a guest or a node", Skips: []string{"addresses", "primary_ip"},
	Privileges: []resource.Privilege{{Names: "VM.GuestAgent.Audit", On8: "VM.Monitor", Path: "/vms"}},
}

const cloudInitGroup = "Cloud-Init"

var cloudInit = resource.Kind{
	Name: "cloud-init", Doc: "A VM's user, keys and first address", Permits: words(model.PermitUserData), Skips: []string{"cloud_init"},
	Privileges: []resource.Privilege{{Words: words(model.PermitUserData), Names: "Datastore.AllocateTemplate", Path: "/storage"}},
	CustomFields: []netbox.OwnField{
		{Name: netbox.FieldCIUser, Label: "User", Description: "As Proxmox has it. To set it, fill in Login", Type: netbox.TextField, On: onVMs, Group: cloudInitGroup},
		{Name: netbox.FieldSSHKeys, Label: "SSH keys", Description: "As Proxmox has them. To set them, fill in Login keys", Type: netbox.LongTextField, On: onVMs, Group: cloudInitGroup},
		{Name: netbox.FieldIPConfig, Label: "IP config (net0)", Type: netbox.TextField, On: onVMs, Group: cloudInitGroup},
		// NetBox would show its usual value, false, as a red cross. The row's message tells of a true one.
		{Name: netbox.FieldKeysCut, Label: "SSH keys truncated", Description: "Proxmox has more keys than are shown", Type: netbox.BooleanField, On: onVMs, Group: cloudInitGroup, OffPage: true},
		{Name: netbox.FieldCloudInitAt, Label: "Last synced", Type: netbox.DateTimeField, On: onVMs, Group: cloudInitGroup},
	},
}

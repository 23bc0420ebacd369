package netbox

import (
	"fmt"
	"strings"
)

// Model is one of NetBox's tables.
type Model struct {
	// Name is for people, Type is NetBox's own name, and Path is below /api/.
	Name, Type, Path string
}

// The models that pvebox uses.
var (
	Addresses      = &Model{"address", "ipam.ipaddress", "ipam/ip-addresses/"}
	Changes        = &Model{"change record", "core.objectchange", "core/object-changes/"}
	ChoiceSets     = &Model{"choice set", "extras.customfieldchoiceset", "extras/custom-field-choice-sets/"}
	CloudInits     = &Model{"cloud-init row", "netbox_proxbox.proxmoxvmcloudinit", "plugins/proxbox/vm-cloudinit/"}
	Clusters       = &Model{"cluster", "virtualization.cluster", "virtualization/clusters/"}
	ClusterTypes   = &Model{"cluster type", "virtualization.clustertype", "virtualization/cluster-types/"}
	ConfigContexts = &Model{"config context", "extras.configcontext", "extras/config-contexts/"}
	Contacts       = &Model{"contact", "tenancy.contactassignment", "tenancy/contact-assignments/"}
	CustomFields   = &Model{"custom field", "extras.customfield", "extras/custom-fields/"}
	Devices        = &Model{"device", "dcim.device", "dcim/devices/"}
	DevicePorts    = &Model{"interface", "dcim.interface", "dcim/interfaces/"}
	DeviceTypes    = &Model{"device type", "dcim.devicetype", "dcim/device-types/"}
	Disks          = &Model{"disk", "virtualization.virtualdisk", "virtualization/virtual-disks/"}
	EventRules     = &Model{"event rule", "extras.eventrule", "extras/event-rules/"}
	Journal        = &Model{"journal entry", "extras.journalentry", "extras/journal-entries/"}
	MACs           = &Model{"MAC", "dcim.macaddress", "dcim/mac-addresses/"}
	Manufacturers  = &Model{"manufacturer", "dcim.manufacturer", "dcim/manufacturers/"}
	Platforms      = &Model{"platform", "dcim.platform", "dcim/platforms/"}
	Prefixes       = &Model{"prefix", "ipam.prefix", "ipam/prefixes/"}
	Ranges         = &Model{"IP range", "ipam.iprange", "ipam/ip-ranges/"}
	Roles          = &Model{"role", "dcim.devicerole", "dcim/device-roles/"}
	Services       = &Model{"service", "ipam.service", "ipam/services/"}
	Sites          = &Model{"site", "dcim.site", "dcim/sites/"}
	Tags           = &Model{"tag", "extras.tag", "extras/tags/"}
	Tenants        = &Model{"tenant", "tenancy.tenant", "tenancy/tenants/"}
	VLANGroups     = &Model{"VLAN group", "ipam.vlangroup", "ipam/vlan-groups/"}
	VLANs          = &Model{"VLAN", "ipam.vlan", "ipam/vlans/"}
	VMPorts        = &Model{"interface", "virtualization.vminterface", "virtualization/interfaces/"}
	VMs            = &Model{"virtual machine", "virtualization.virtualmachine", "virtualization/virtual-machines/"}
	VRFs           = &Model{"VRF", "ipam.vrf", "ipam/vrfs/"}
	Webhooks       = &Model{"webhook", "extras.webhook", "extras/webhooks/"}

	// ProxboxStates is where netbox-proxbox keeps the VMIDs of its rows.
	ProxboxStates = &Model{"Proxbox state", "netbox_proxbox.proxboxvirtualmachinesyncstate", "plugins/proxbox/sync-state/virtual-machines/"}
)

// Permission is NetBox's name for an action on the model: "dcim.add_site".
func (m *Model) Permission(action string) string {
	app, name, _ := strings.Cut(m.Type, ".")
	return app + "." + action + "_" + name
}

// Page is the address of a row in NetBox's web interface.
func (m *Model) Page(base string, id int) string { return fmt.Sprintf("%s/%s%d/", base, m.Path, id) }

// Version is NetBox's.
type Version struct{ Major, Minor, Patch int }

// AtLeast compares with a release of NetBox 4.
func (v Version) AtLeast(minor, patch int) bool {
	return v.Major > 4 || v.Major == 4 && (v.Minor > minor || v.Minor == minor && v.Patch >= patch)
}

// NetBox ignores what it does not know and still answers 200, so each newer
// feature is used only by version.

// HasPaused reports whether a VM can be paused.
func (v Version) HasPaused() bool { return v.AtLeast(2, 4) }

// ClusterWriteClearsSites reports whether saving a cluster that has no site clears those of its machines.
func (v Version) ClusterWriteClearsSites() bool { return !v.AtLeast(2, 7) }

// HasPopulatedRanges reports whether an IP range can be marked populated.
func (v Version) HasPopulatedRanges() bool { return v.AtLeast(3, 0) }

// EditsPopulatedAddresses reports whether an address that is in such a range already can be written.
func (v Version) EditsPopulatedAddresses() bool { return v.AtLeast(4, 9) }

// FiltersAddressesByTypeName reports whether the filter assigned_object_type takes
// a name. Before, it takes only a number, which differs from one NetBox to the next.
func (v Version) FiltersAddressesByTypeName() bool { return v.AtLeast(4, 4) }

// HasStartOnBoot reports whether a VM has start_on_boot.
func (v Version) HasStartOnBoot() bool { return v.AtLeast(5, 0) }

// HasIfMatch reports whether a write can be made conditional.
func (v Version) HasIfMatch() bool { return v.AtLeast(6, 0) }

// HasInlineMAC reports whether an interface's write can create its MAC.
func (v Version) HasInlineMAC() bool { return v.AtLeast(7, 0) }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

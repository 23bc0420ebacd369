package nbsim

import (
	"net/http"
	"slices"
)

// proxboxModels are the two tables of the netbox-proxbox plugin that pvebox reads.
func proxboxModels() []*model {
	const features = standard | noPage | fewFilters | fromProxbox
	// A second cloud-init row for a VM passes validation, and the database refuses it.
	vm := func() *field {
		return ref("virtual_machine", vmType, cascade).required().unique().nestedAs("display_url name")
	}
	// There is no virtual_machine_id, and this one reads a single id.
	oneVM := byID("virtual_machine", "virtual_machine", vmType)
	oneVM.lastOnly = true
	describe := func(c *call, r *row) string { return c.follow(r, "virtual_machine").String() + " " + r.model.noun }
	return []*model{
		{
			label: "netbox_proxbox.proxmoxvmcloudinit", path: "plugins/proxbox/vm-cloudinit", noun: "cloud-init",
			class: "ProxmoxVMCloudInit", describe: describe,
			features: features, brief: "virtual_machine ciuser", order: "virtual_machine",
			fields: slices.Concat([]*field{
				vm(), text("ciuser", 64), text("sshkeys", 0), text("ipconfig0", 255), boolean("sshkeys_truncated", false),
				boolean("is_intent", false), text("hostname", 255), text("search_domain", 255), text("dns_servers", 255),
				text("bridge", 64), integer("vlan_tag", 1, 4094), text("gateway", 64), text("ip_cidr", 64),
				boolean("ssh_pwauth", false).nullable(), boolean("enable_agent", false).nullable(), size("credential_reference_id"),
				moment("last_synced").readOnly(),
				computed("credential_assignment_lookup", func(_ *call, r *row) value {
					return object{"assigned_object_type": str(vmType), "assigned_object_id": str(r.text("virtual_machine")), "purpose": str("login")}.value()
				}),
			}, fixed(no, "password_configured private_key_configured has_sshkeys"), fixed(yes, "credential_assignment_ready"),
				fixed(str("Legacy storage uses the external credential reference."), "credential_assignment_detail")),
			filters: []filter{
				oneVM, byValue("ciuser", "ciuser", kindText), byValue("ipconfig0", "ipconfig0", kindText),
				byValue("sshkeys_truncated", "sshkeys_truncated", kindBool),
			},
		},
		{
			label: "netbox_proxbox.proxboxvirtualmachinesyncstate", path: "plugins/proxbox/sync-state/virtual-machines",
			class: "ProxboxVirtualMachineSyncState", describe: describe,
			noun: "Proxbox sync state", features: features, brief: "virtual_machine proxmox_vm_id", order: "virtual_machine",
			fields: slices.Concat([]*field{
				vm().nestedAs("name"), size("proxmox_vm_id"), size("proxmox_endpoint_raw_id"), size("proxmox_uptime"), size("proxmox_last_synced_role_id"),
				boolean("proxmox_start_at_boot", false).nullable(), boolean("proxmox_unprivileged_container", false).nullable(),
				boolean("proxmox_qemu_agent", false).nullable(), moment("proxmox_last_updated"), text("last_run_id", 255),
				size("proxmox_migration_duration"),
			}, proxmoxTexts("node_name", "cluster_name", "vm_type", "vm_name", "search_domain", "link", "status", "tags", "os",
				"storage", "disk", "interfaces", "vmid", "notes", "tcp_states", "cpu_type", "storage_ids", "storage_names", "device_names",
				"migration_type"),
				fixed(null, "endpoint proxmox_node proxmox_cluster")),
			filters: []filter{
				byValue("virtual_machine", "virtual_machine", kindInteger), byValue("virtual_machine_id", "virtual_machine", kindInteger),
				byValue("proxmox_vm_id", "proxmox_vm_id", kindInteger), byValue("proxmox_vm_type", "proxmox_vm_type", kindText),
			},
			clean: func(c *call, d *draft) *failure {
				if len(c.alike(d.row, "virtual_machine")) == 0 {
					return nil
				}
				return &failure{status: http.StatusConflict, errors: object{"virtual_machine": str("This object already has a Proxbox sync-state row.")}}
			},
		},
	}
}

func proxmoxTexts(names ...string) []*field {
	fields := make([]*field, len(names))
	for i, name := range names {
		fields[i] = text("proxmox_"+name, 0)
	}
	return fields
}

package nbsim

import (
	"cmp"
	"slices"
)

func virtualizationModels() []*model {
	return []*model{
		category(clusterTypeType, "virtualization/cluster-types", "cluster type", "cluster_count", count("cluster_count", clusterType, "type")),
		category(clusterGroupType, "virtualization/cluster-groups", "cluster group", "cluster_count", count("cluster_count", clusterType, "group")),
		clusterModel(), vmTypeModel(), vmModel(), vmInterfaceModel(), diskModel(),
	}
}

// sum adds up a column, and is null if no row has a value in it.
func sum(rows []*row, name string, encode func(float64) value) value {
	total, found := 0.0, false
	for _, r := range rows {
		if v := r.get(name); v != null {
			total, found = total+v.float(), true
		}
	}
	if !found {
		return null
	}
	return encode(total)
}

func whole(f float64) value { return num(int(f)) }

func clusterModel() *model {
	allocated := func(name string, encode func(float64) value) *field {
		return computed("allocated_"+name, func(c *call, r *row) value { return sum(c.referrers(vmType, "cluster", r), name, encode) })
	}
	return &model{
		label: clusterType, path: "virtualization/clusters", noun: "cluster", features: owned,
		brief: "name description virtualmachine_count",
		fields: slices.Concat([]*field{
			nameField(100), ref("type", clusterTypeType, protect).required(), ref("group", clusterGroupType, protect),
			status("planned", "staging", "active", "decommissioning", "offline"), tenant(), description(), comments(),
			count("device_count", deviceType, "cluster"), count("virtualmachine_count", vmType, "cluster"),
			allocated("vcpus", float), allocated("memory", whole), allocated("disk", whole),
		}, scope()),
		uniques: []unique{
			{fields: "name group", needs: "group", message: "Cluster with this Group and Name already exists."},
			{fields: "name scope_type scope_id", needs: "scope_id"},
		},
		filters: scopeFilters(),
		clean: func(c *call, d *draft) *failure {
			site := c.siteOf(d.row)
			strays := slices.DeleteFunc(c.referrers(deviceType, "cluster", d.old), func(r *row) bool { return c.follow(r, "site").is(site) })
			if site != nil && len(strays) > 0 {
				return invalid("scope", "%d devices are assigned as hosts for this cluster but are not in site %s", len(strays), site)
			}
			return nil
		},
		afterSave: func(c *call, d *draft) *failure {
			// Before 4.2.7, a cluster without a site hands that on too.
			if site := c.siteOf(d.row); site != nil || c.release < v42+7 {
				for _, vm := range c.referrers(vmType, "cluster", d.row) {
					c.recompute(vm, "site", site.get("id"))
				}
			}
			return nil
		},
	}
}

func vcpus(name string) *field { return decimal(name, 0.01, 6, 2) }

func vmTypeModel() *model {
	return &model{
		span: span{since: v46}, label: vmTypeType, path: "virtualization/virtual-machine-types", noun: "virtual machine type",
		features: owned, brief: "name slug description",
		fields: []*field{
			nameField(100), slug().unique(), ref("default_platform", platformType, setNull), vcpus("default_vcpus"),
			size("default_memory"), description(), comments(), counter("virtual_machine_count", vmType, "virtual_machine_type"),
		},
		uniques: []unique{{fields: "name", fold: true, message: "Virtual machine type name must be unique."}},
	}
}

func vmModel() *model {
	state := status("offline", "active", "planned", "staged", "failed", "decommissioning")
	state.choices = append(state.choices, option{span{since: v42 + 4}, "paused", "Paused"})
	return &model{
		label: vmType, path: "virtualization/virtual-machines", noun: "virtual machine", features: owned, brief: "name description",
		fields: slices.Concat([]*field{
			nameField(64).anyCase(), ref("virtual_machine_type", vmTypeType, protect).from(v46), ref("role", roleType, protect), state,
			choice("start_on_boot", "off", options("on", "off", "laststate=Last State")).from(v45),
			ref("site", siteType, protect), ref("cluster", clusterType, protect), ref("device", deviceType, protect),
			ref("platform", platformType, setNull), vcpus("vcpus"), size("memory"), size("disk"), text("serial", 50), tenant(),
			counter("interface_count", vmInterfaceType, "virtual_machine"), counter("virtual_disk_count", diskType, "virtual_machine"),
		}, hostFields()),
		uniques: []unique{
			{span{until: v47}, "name cluster tenant", true, "cluster", "Virtual machine name must be unique per cluster."},
			{span{since: v47}, "name cluster tenant", true, "cluster", "Virtual machine name must be unique per cluster and tenant."},
			{span{since: v46}, "name device tenant cluster", true, "device", "Virtual machine name must be unique per device and tenant."},
		},
		filters: append(hostFilters(vmInterfaceType, "virtual_machine"),
			byID("cluster_type_id", "cluster type", clusterTypeType), byID("cluster_group_id", "cluster group", clusterGroupType)),
		clean: func(c *call, d *draft) *failure {
			return cmp.Or(checkLocalContext(d), c.checkPlacement(d), c.checkDiskTotal(d), c.checkPrimaryIPs(d, "VM"))
		},
		beforeSave: inheritVM,
	}
}

func (c *call) checkPlacement(d *draft) *failure {
	site, cluster, device := c.follow(d.row, "site"), c.follow(d.row, "cluster"), c.follow(d.row, "device")
	switch {
	case site == nil && cluster == nil && c.release < v46:
		return invalid("cluster", "A virtual machine must be assigned to a site and/or cluster.")
	case site == nil && cluster == nil && device == nil:
		return invalid(allFields, "A virtual machine must be assigned to a site, cluster, or device.")
	case site != nil && c.siteOf(cluster) != nil && !site.is(c.siteOf(cluster)):
		return invalid("cluster", "The selected cluster (%s) is not assigned to this site (%s).", cluster, site)
	case device == nil:
	case site != nil && c.release >= v46 && !site.is(c.follow(device, "site")):
		return invalid("site", "The selected device (%s) is not assigned to this site (%s).", device, site)
	case cluster == nil && c.release < v46:
		return invalid("device", "Must specify a cluster when assigning a host device.")
	case cluster == nil && device.get("cluster") != null:
		return invalid("cluster", "Must specify the assigned device's cluster (%s) when assigning host device %s.", c.follow(device, "cluster"), device)
	case device.get("cluster") != d.get("cluster"):
		return invalid("device", "The selected device (%s) is not assigned to this cluster (%s).", device, cluster)
	}
	return nil
}

func (s *store) diskTotal(vm *row) value {
	return sum(s.referrers(diskType, "virtual_machine", vm), "size", whole)
}

func (c *call) checkDiskTotal(d *draft) *failure {
	switch total := c.diskTotal(d.old); {
	case total.int() == 0:
	case d.get("disk") == null && !d.sent.has("disk"):
		d.set("disk", total)
	case d.get("disk") != null && d.get("disk") != total:
		return invalid("disk", "The specified disk size (%s) must match the aggregate size of assigned virtual disks (%s).", d.get("disk"), total)
	}
	return nil
}

func (c *call) checkPrimaryIPs(d *draft, word string) *failure {
	for _, family := range []value{"4", "6"} {
		name := "primary_ip" + string(family)
		switch ip := c.follow(d.row, name); {
		case ip == nil:
		case familyOf(ip.get("address")) != family && d.model.label == deviceType:
			return invalid(name, "%s is not an IPv%s address.", ip, family)
		case familyOf(ip.get("address")) != family:
			return invalid(name, "Must be an IPv%s address. (%s is an IPv%s address.)", family, ip, familyOf(ip.get("address")))
		case !c.hostOf(c.follow(ip, "assigned_object")).is(d.row) && !c.hostOf(c.follow(ip, "nat_inside", "assigned_object")).is(d.row):
			return invalid(name, "The specified IP address (%s) is not assigned to this %s.", ip, word)
		}
	}
	return nil
}

// inheritVM fills in what a VM takes from its cluster, its device and its type.
func inheritVM(c *call, d *draft) {
	site := cmp.Or(d.get("site"), c.siteOf(c.follow(d.row, "cluster")).get("id"))
	if c.release >= v46 {
		site = cmp.Or(site, c.follow(d.row, "device").get("site"))
	}
	d.set("site", site)
	if d.old == nil {
		for _, name := range []string{"platform", "vcpus", "memory"} {
			d.set(name, cmp.Or(d.get(name), c.follow(d.row, "virtual_machine_type").get("default_"+name)))
		}
	}
}

func diskModel() *model {
	retotal := func(c *call, disk *row) {
		vm := c.follow(disk, "virtual_machine")
		c.recompute(vm, "disk", c.diskTotal(vm))
	}
	return &model{
		label: diskType, path: "virtualization/virtual-disks", noun: "virtual disk", features: owned,
		brief: "virtual_machine name description size", order: "virtual_machine name", parent: "virtual_machine",
		fields:  []*field{ref("virtual_machine", vmType, cascade).required(), nameField(64), description(), size("size").required()},
		uniques: []unique{{fields: "virtual_machine name", message: "Virtual disk with this Virtual machine and Name already exists."}},
		afterSave: func(c *call, d *draft) *failure {
			if float64(c.diskTotal(c.follow(d.row, "virtual_machine")).int()) > d.model.byName["size"].max {
				return c.crash("DataError", "integer out of range")
			}
			retotal(c, d.row)
			return nil
		},
		deleted: retotal,
	}
}

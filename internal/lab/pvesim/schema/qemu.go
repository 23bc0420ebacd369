package schema

// QEMU returns the options of a VM in a major version of Proxmox.
func QEMU(major int) Guest {
	options := merge(commonOptions, qemuScalars, qemuDevices)
	create := merge(creating, Object{"archive": text.long(255), "bwlimit": atLeast(0), "live-restore": boolean})
	if major >= 9 {
		options["allow-ksm"], options["intel-tdx"], create["ha-managed"] = boolean, text, boolean
	}
	importing := Object{"import-working-storage": formatted("pve-storage-id")}
	return Guest{
		Options: options,
		Create:  merge(options, create, importing),
		Update: merge(options, editing, importing, Object{
			"force": boolean.with("delete"), "skiplock": boolean, "background_delay": between(1, 30),
		}),
	}
}

const (
	rangeList = `\d+(-\d+)?(;\d+(-\d+)?)*`
	nicModels = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3"
	uuidText  = `[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
)

var qemuScalars = merge(
	each("acpi autostart ciupgrade freeze keephugepages kvm localtime numa reboot tablet tdf", boolean),
	each("cores sockets smp vcpus", atLeast(1)),
	each("amd-sev args cipassword ciuser searchdomain", text),
	Object{
		"affinity":         formatted("pve-cpuset"),
		"arch":             oneOf("x86_64 aarch64"),
		"balloon":          atLeast(0),
		"bios":             oneOf("seabios ovmf"),
		"boot":             formatted("pve-qm-boot"),
		"bootdisk":         patterned(`(ide|sata|scsi|virtio)\d+`),
		"cicustom":         formatted("pve-qm-cicustom"),
		"citype":           oneOf("configdrive2 nocloud opennebula"),
		"cpu":              formatted("pve-vm-cpu-conf"),
		"cpulimit":         amount.upTo(128),
		"cpuunits":         between(1, 262144),
		"hotplug":          formatted("pve-hotplug-features"),
		"hugepages":        oneOf("any 2 1024"),
		"ipconfig[n]":      formatted("pve-qm-ipconfig"),
		"keyboard":         oneOf("de de-ch da en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sv sl tr"),
		"lock":             oneOf("backup clone create migrate rollback snapshot snapshot-delete suspending suspended"),
		"memory":           keyed(Object{"current": atLeast(16).needed().bare()}),
		"migrate_downtime": amount,
		"migrate_speed":    atLeast(0),
		"name":             formatted("dns-name"),
		"nameserver":       formatted("address-list"),
		"ostype":           oneOf("other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris"),
		"scsihw":           oneOf("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"),
		"shares":           between(0, 50000),
		"smbios1":          formatted("pve-qm-smbios1").long(512),
		"sshkeys":          formatted("urlencoded"),
		"startdate":        patterned(`now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?`),
		"vmgenid":          patterned(uuidText + `|[01]`),
		"vmstatestorage":   formatted("pve-storage-id"),
	})

var (
	volumeKeys = Object{
		"file":        formatted("pve-volume-id-or-qm-path").needed().bare(),
		"volume":      {Alias: "file"},
		"format":      oneOf("raw qcow qed qcow2 vmdk cloop"),
		"import-from": formatted("pve-volume-id-or-absolute-path"),
		"size":        formatted("disk-size"),
	}
	driveKeys = merge(volumeKeys,
		each("backup detect_zeroes replicate shared snapshot", boolean),
		each("bps bps_rd bps_wr iops iops_rd iops_wr iops_max iops_rd_max iops_wr_max", atLeast(0)),
		each("bps_max_length bps_rd_max_length bps_wr_max_length iops_max_length iops_rd_max_length iops_wr_max_length", atLeast(1)),
		each("mbps mbps_rd mbps_wr mbps_max mbps_rd_max mbps_wr_max", amount),
		Object{
			"aio":     oneOf("native threads io_uring"),
			"cache":   oneOf("none writethrough writeback unsafe directsync"),
			"discard": oneOf("ignore on"),
			"media":   oneOf("cdrom disk"),
			"rerror":  oneOf("ignore report stop"),
			"werror":  oneOf("enospc ignore report stop"),
			"serial":  formatted("urlencoded").long(60),

			"bps_rd_length": {Alias: "bps_rd_max_length"}, "iops_rd_length": {Alias: "iops_rd_max_length"},
			"bps_wr_length": {Alias: "bps_wr_max_length"}, "iops_wr_length": {Alias: "iops_wr_max_length"},
		})
	sataKeys = merge(driveKeys, Object{"ssd": boolean, "wwn": patterned(`0x[0-9a-fA-F]{16}`)})
	ideKeys  = merge(sataKeys, Object{"model": formatted("urlencoded").long(120)})
)

var qemuDevices = Object{
	"cdrom":     formatted("pve-qm-ide"),
	"ide[n]":    keyed(ideKeys),
	"sata[n]":   keyed(sataKeys),
	"virtio[n]": keyed(merge(driveKeys, each("iothread ro", boolean))),
	"scsi[n]": keyed(merge(sataKeys, each("iothread ro scsiblock", boolean), Object{
		"queues": atLeast(2), "product": patterned(`[\w\s-]{0,16}`), "vendor": patterned(`[\w\s-]{0,8}`),
	})),
	"efidisk0": keyed(merge(volumeKeys, Object{
		"efitype": oneOf("2m 4m"), "pre-enrolled-keys": boolean, "ms-cert": oneOf("2011 2023 2023w 2023k"),
	})),
	"tpmstate0": keyed(merge(volumeKeys, Object{"version": oneOf("v1.2 v2.0")})),
	"unused[n]": keyed(Object{"file": formatted("pve-volume-id").needed().bare(), "volume": {Alias: "file"}}),
	"net[n]": keyed(merge(each(nicModels, Property{Alias: "macaddr", KeyAlias: "model"}), Object{
		"model": oneOf(nicModels).needed().bare(), "macaddr": formatted("mac-addr"), "bridge": formatted("pve-bridge-id"),
		"firewall": boolean, "link_down": boolean, "mtu": between(1, 65520), "queues": between(0, 64), "rate": amount,
		"tag": between(1, 4094), "trunks": patterned(rangeList),
	})),
	"agent": keyed(merge(each("freeze-fs fstrim_cloned_disks", boolean), each("freeze-fs-on-backup guest-fsfreeze", Property{Alias: "freeze-fs"}),
		Object{"enabled": boolean.needed().bare(), "type": oneOf("virtio isa")})),
	"audio0":     keyed(Object{"device": oneOf("ich9-intel-hda intel-hda AC97").needed(), "driver": oneOf("spice none")}),
	"hostpci[n]": formatted("pve-qm-hostpci"),
	"ivshmem":    keyed(Object{"name": patterned(`[a-zA-Z0-9-]+`), "size": atLeast(1).needed()}),
	"machine": keyed(Object{
		"type":    patterned(`pc|q35|virt|(pc|pc-i440fx|pc-q35|virt)-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?`).bare(),
		"aw-bits": amount.upTo(64), "enable-s3": boolean, "enable-s4": boolean, "viommu": oneOf("intel virtio"),
	}),
	"numa[n]": keyed(Object{
		"cpus": patterned(rangeList).needed(), "hostnodes": patterned(rangeList), "memory": amount,
		"policy": oneOf("preferred bind interleave"),
	}),
	"parallel[n]":        patterned(`/dev/parport\d+|/dev/usb/lp\d+`),
	"rng0":               formatted("pve-qm-rng"),
	"serial[n]":          patterned(`/dev/.+|socket`),
	"spice_enhancements": keyed(Object{"foldersharing": boolean, "videostreaming": oneOf("off all filter")}),
	"usb[n]":             keyed(Object{"host": text.bare(), "mapping": formatted("pve-configid"), "usb3": boolean}),
	"vga": keyed(Object{
		"type":      oneOf("cirrus qxl qxl2 qxl3 qxl4 none serial0 serial1 serial2 serial3 std virtio virtio-gl vmware").bare(),
		"clipboard": oneOf("vnc"), "memory": between(4, 512),
	}),
	"virtiofs[n]": keyed(merge(each("direct-io expose-acl expose-xattr", boolean), Object{
		"dirid": formatted("pve-configid").needed().bare(), "cache": oneOf("auto always metadata never"),
	})),
	"watchdog": formatted("pve-qm-watchdog"),
}

// namedStrings holds the property strings that the published description gives only by name.
var namedStrings = map[string]Object{
	"pve-qm-ide":      ideKeys,
	"pve-qm-boot":     {"legacy": patterned(`[acdn]{1,4}`).bare(), "order": formatted("pve-qm-bootdev-list")},
	"pve-qm-cicustom": each("meta network user vendor", formatted("pve-volume-id")),
	"pve-qm-ipconfig": {
		"ip": formatted("pve-ipv4-config"), "gw": formatted("ipv4").with("ip"),
		"ip6": formatted("pve-ipv6-config"), "gw6": formatted("ipv6").with("ip6"),
	},
	"pve-qm-smbios1": merge(each("family manufacturer product serial sku version", patterned(`[A-Za-z0-9+/]+={0,2}`)),
		Object{"uuid": patterned(uuidText), "base64": boolean}),
	"pve-qm-hostpci": merge(
		each("legacy-igd pcie rombar x-vga", boolean),
		each("device-id vendor-id sub-device-id sub-vendor-id", patterned(`0x[0-9a-fA-F]{4}`)),
		each("driver mdev romfile", text),
		Object{"host": patterned(`(([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?(;|$))+`).bare(), "mapping": formatted("pve-configid")}),
	"pve-qm-rng": {
		"source": oneOf("/dev/urandom /dev/random /dev/hwrng").needed().bare(), "max_bytes": atLeast(0), "period": atLeast(0),
	},
	"pve-qm-watchdog": {"model": oneOf("i6300esb ib700").bare(), "action": oneOf("reset shutdown poweroff pause debug none")},
	"pve-vm-cpu-conf": merge(each("guest-phys-bits hv-vendor-id level phys-bits reported-model", text), Object{
		"cputype": text.bare(), "hidden": boolean, "flags": patterned(`[+-][\w.-]+(;[+-][\w.-]+)*`),
	}),
}

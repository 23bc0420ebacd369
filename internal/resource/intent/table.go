package intent

import (
	"slices"

	"pvebox/internal/model"
)

// The slots that Proxmox has.
const (
	NICSlots   = `net([0-9]|[12][0-9]|3[01])`
	DriveSlots = `ide[0-3]|sata[0-5]|scsi([0-9]|[12][0-9]|30)|virtio([0-9]|1[0-5])`
	MountSlots = `mp([0-9]|[1-9][0-9]|1[0-9][0-9]|2[0-4][0-9]|25[0-5])`

	// StorageName and BridgeName are what Proxmox takes as such.
	StorageName = `[A-Za-z][A-Za-z0-9_.-]*`
	BridgeName  = `[A-Za-z0-9_.-]+`

	vm        = model.KindQEMU
	container = model.KindLXC
	live      = model.InPlace
	reboot    = model.InPlaceReboot

	fileName = `(` + StorageName + `:[a-z]+/)?[^/,=;\s]+|https?://\S+`
	absolute = `/[^,=;\x00-\x1f]*`
)

// Options is every key of a guest's context. A key that makes a slot comes
// before those that edit it.
var Options = slices.Concat(directives, general, vmOptions, containerOptions, cloudInit, networks, disks, mounts, extras)

var directives = []Option{
	{Path: "source.clone", Type: Text, Sample: `"debian-12"`, Doc: "Build by cloning this template: its name or VMID. With `clone-guest` in `push.allow`, also a managed guest"},
	{Path: "source.iso", Kind: vm, Type: Text, Pattern: fileName, Sample: `"debian-12.iso"`, Doc: "Build with this ISO in a CD-ROM drive: a file name, volume, URL or `none`"},
	{Path: "source.image", Kind: vm, Type: Text, Pattern: fileName, Sample: `"debian-12.qcow2"`, Doc: "Build by importing this disk image: a file name, volume or URL"},
	{Path: "source.template", Kind: container, Type: Text, Pattern: fileName, Sample: `"debian-12-standard"`,
		Doc: "Build from this container template: a file name, volume or URL, or a name in Proxmox's appliance index"},
	{Path: "source.url", Type: Text, Pattern: `https?://\S+`, Sample: `"https://example.net/debian-12.qcow2"`, Doc: "Where the node downloads the file from, if it lacks it"},
	{Path: "source.checksum", Type: Text, Pattern: `(?i)((md5|sha1|sha224|sha256|sha384|sha512):)?[0-9a-f]{32,128}`,
		Sample: `"sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"`, Doc: "Of the download; its length tells the algorithm"},
	{Path: "source.checksum_algorithm", Type: Text, Enum: []string{"md5", "sha1", "sha224", "sha256", "sha384", "sha512"}, Sample: `"sha256"`, Doc: "The checksum's algorithm"},
	{Path: "source.compression", Kind: vm, Type: Text, Enum: []string{"gz", "lzo", "zst", "bz2"}, Sample: `"gz"`, Doc: "Unpack the download; Proxmox does so only for ISOs"},
	{Path: "source.verify_certificates", Type: Bool, Default: "1", Sample: `false`, Doc: "Whether the node checks the download's certificate"},
	{Path: "source.storage", Type: Text, Pattern: StorageName, Sample: `"local"`, Doc: "Where the file is looked for, and downloaded to"},
	{Path: "source.full", Type: Bool, Default: "1", Sample: `false`, Doc: "`false` makes a linked clone"},
	{Path: "source.linked", Type: Bool, Default: "0", Sample: `true`, Doc: "The opposite of `full`"},
	{Path: "storage", Type: Text, Pattern: StorageName, Sample: `"local-lvm"`, Doc: "For new disks that name none"},
	{Path: "bridge", Type: Text, Pattern: BridgeName, Default: "vmbr0", Sample: `"vmbr1"`, Doc: "For new NICs that name none"},
	{Path: "start", Type: Bool, Default: "1", Sample: `false`, Doc: "Whether a new guest is started"},
	{Path: "force_stop", Type: Bool, Default: "0", Sample: `true`, Doc: "Whether a shutdown that times out ends in a hard stop"},
}

var general = []Option{
	{Path: "protection", Key: "protection", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Proxmox refuses to destroy the guest or its disks"},
	{Path: "onboot", Key: "onboot", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Start on boot; used only before NetBox 4.5, which has a field for it"},
	{Path: "startup", Key: "startup", Type: Properties, Bare: "order", Class: live, Sample: `"order=2,up=30"`, Doc: "Start order and delays"},
	{Path: "cpulimit", Key: "cpulimit", Type: Number, Max: 8192, Default: "0", Class: live, Sample: `1.5`, Doc: "CPU time, in cores"},
	{Path: "cpuunits", Key: "cpuunits", Type: Integer, Min: 1, Max: 500000, Class: live, Sample: `200`, Doc: "CPU weight"},
}

var vmOptions = forKind(vm, []Option{
	{Path: "sockets", Key: "sockets", Type: Integer, Min: 1, Max: 64, Default: "1", Class: reboot, Sample: `2`, Doc: "The vCPUs are spread over these"},
	{Path: "cpu", Key: "cpu", Type: Properties, Bare: "cputype", Default: "kvm64", Class: reboot, Sample: `"x86-64-v2-AES"`, Doc: "CPU type and flags; `x86-64-v2-AES` on a new VM"},
	{Path: "ostype", Key: "ostype", Type: Text, Default: "other", Class: reboot, Sample: `"l24"`, Doc: "Guest operating system; the platform's on a new VM",
		Enum: []string{"other", "wxp", "w2k", "w2k3", "w2k8", "wvista", "win7", "win8", "win10", "win11", "l24", "l26", "solaris"}},
	{Path: "scsihw", Key: "scsihw", Type: Text, Default: "lsi", Class: reboot, Sample: `"virtio-scsi-pci"`, Doc: "SCSI controller",
		Enum: []string{"lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi"}},
	{Path: "bios", Key: "bios", Type: Text, Enum: []string{"seabios", "ovmf"}, Default: "seabios", Class: reboot, Sample: `"ovmf"`, Doc: "Firmware"},
	{Path: "machine", Key: "machine", Type: Properties, Bare: "type", Default: "pc", Class: reboot, Sample: `"q35"`, Doc: "Machine type; a version that Proxmox pins is no drift"},
	{Path: "agent", Key: "agent", Type: Properties, Bare: "enabled", Default: "0", Class: reboot, Sample: `"1,fstrim_cloned_disks=1"`, Doc: "QEMU guest agent"},
	{Path: "boot", Key: "boot", Type: Properties, Bare: "legacy", Class: reboot, Sample: `"order=net0;scsi0"`, Doc: "Boot order"},
	{Path: "balloon", Key: "balloon", Type: Size, Max: 1 << 31, Class: live, Sample: `512`, Doc: "Least memory; to or from 0 needs a restart. Without this key it follows the memory down"},
	{Path: "numa", Key: "numa", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "NUMA"},
	{Path: "acpi", Key: "acpi", Type: Bool, Default: "1", Class: reboot, Sample: `false`, Doc: "ACPI"},
	{Path: "kvm", Key: "kvm", Type: Bool, Default: "1", Class: reboot, Sample: `false`, Doc: "Hardware virtualisation"},
	{Path: "hotplug", Key: "hotplug", Type: List, Separator: ",", Default: "network,disk,usb", Class: live, Sample: `["network", "disk"]`, Doc: "What may change while running",
		Enum: []string{"0", "1", "network", "disk", "cpu", "memory", "usb", "cloudinit"}},
	{Path: "vga", Key: "vga", Type: Properties, Bare: "type", Default: "std", Class: reboot, Sample: `"qxl"`, Doc: "Display"},
	{Path: "serial*", Slots: `[0-3]`, Slot: "0", Key: "serial*", Type: Text, Pattern: `socket|/dev/\S+`, Class: reboot, Sample: `"socket"`, Doc: "Serial port; a host device needs root"},
	{Path: "hostpci*", Slots: `[0-9]|1[0-5]`, Slot: "0", Key: "hostpci*", Type: Properties, Bare: "host", Class: reboot, Root: true, Sample: `"0000:9f:00,pcie=on"`,
		Doc: "PCI passthrough; `mapping=NAME` needs no root"},
	{Path: "affinity", Key: "affinity", Type: List, Separator: ",", Pattern: `\d+(-\d+)?`, Class: reboot, Root: true, Sample: `"0,2-3"`, Doc: "Host cores to run on"},
	{Path: "smbios1", Key: "smbios1", Type: Properties, Class: reboot, Sample: `"uuid=cf7f5e4b-9cdb-4cac-bc7a-af02044ae94a"`, Doc: "SMBIOS identity"},
	{Path: "vmgenid", Key: "vmgenid", Type: Text, Pattern: `0|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`, Class: reboot, Root: true,
		Sample: `"0b3c9d5e-52a1-4d0c-9a57-6f2f1d0c7e11"`, Doc: "Generation ID, or 0 for none"},
})

var containerOptions = forKind(container, []Option{
	{Path: "swap", Key: "swap", Type: Size, Max: 1 << 31, Default: "512", Class: live, Sample: `1024`, Doc: "Swap; 0 on a new container"},
	{Path: "unprivileged", Key: "unprivileged", Type: Bool, Default: "0", Class: model.Immutable, Sample: `false`, Doc: "True on a new container"},
	{Path: "arch", Key: "arch", Type: Text, Default: "amd64", Class: reboot, Sample: `"arm64"`, Doc: "Architecture",
		Enum: []string{"amd64", "i386", "arm64", "armhf", "riscv32", "riscv64"}},
	{Path: "ostype", Key: "ostype", Type: Text, Class: reboot, Required: true, Sample: `"ubuntu"`, Doc: "Distribution, for Proxmox's setup scripts",
		Enum: []string{"debian", "devuan", "ubuntu", "centos", "fedora", "opensuse", "archlinux", "alpine", "gentoo", "nixos", "unmanaged"}},
	{Path: "console", Key: "console", Type: Bool, Default: "1", Class: reboot, Sample: `false`, Doc: "Attach a console"},
	{Path: "cmode", Key: "cmode", Type: Text, Enum: []string{"shell", "console", "tty"}, Default: "tty", Class: reboot, Sample: `"shell"`, Doc: "Console mode"},
	{Path: "tty", Key: "tty", Type: Integer, Max: 6, Default: "2", Class: reboot, Sample: `4`, Doc: "Number of terminals"},
	{Path: "nameserver", Key: "nameserver", Type: List, Separator: " ", Pattern: `[0-9A-Fa-f:.]+`, Class: reboot, Sample: `["192.0.2.53", "192.0.2.54"]`, Doc: "DNS servers"},
	{Path: "searchdomain", Key: "searchdomain", Type: List, Separator: " ", Pattern: `[A-Za-z0-9.-]+`, Class: reboot, Sample: `"example.net"`, Doc: "DNS search domains"},
	{Path: "features.nesting", Key: "features", Part: "nesting", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Nested containers; true on a new unprivileged one, and needs root if privileged"},
	{Path: "features.keyctl", Key: "features", Part: "keyctl", Type: Bool, Default: "0", Class: reboot, Root: true, Sample: `true`, Doc: "The keyctl system call"},
	{Path: "features.fuse", Key: "features", Part: "fuse", Type: Bool, Default: "0", Class: reboot, Root: true, Sample: `true`, Doc: "FUSE"},
	{Path: "features.mknod", Key: "features", Part: "mknod", Type: Bool, Default: "0", Class: reboot, Root: true, Sample: `true`, Doc: "Device nodes"},
	{Path: "features.mount", Key: "features", Part: "mount", Type: List, Separator: ";", Pattern: `\w+`, Class: reboot, Root: true, Sample: `["nfs"]`, Doc: "File systems it may mount"},
})

var cloudInit = []Option{
	{Path: "cloud_init.user", Kind: vm, Key: "ciuser", Type: Text, Class: reboot, Unlisted: true, Sample: `"ops"`, Doc: "The user that gets the keys and password"},
	{Path: "cloud_init.ssh_keys", Kind: vm, Key: "sshkeys", Type: Keys, Class: reboot, Unlisted: true, Sample: sampleKeys, Doc: "Public keys"},
	{Path: "cloud_init.password", Kind: vm, Key: "cipassword", Type: SecretName, Class: reboot, Unlisted: true, Sample: `"secret:ops"`, Doc: "A secret of pvebox's config"},
	{Path: "cloud_init.ssh_keys", Kind: container, Type: Keys, Sample: sampleKeys, Doc: "Root's public keys, at creation only"},
	{Path: "cloud_init.password", Kind: container, Type: SecretName, Sample: `"secret:ops"`, Doc: "Root's password, at creation only"},
	{Path: "cloud_init.packages", Kind: vm, Type: List, Separator: " ", Pattern: `[A-Za-z0-9][A-Za-z0-9+._=:~-]{0,127}`, Max: 128, Sample: `["htop", "jq=1.6-2.1"]`,
		Doc: "Packages for a new VM, which then gets an ISO in place of the cloud-init drive"},
	{Path: "cloud_init.user_data", Kind: vm, Type: UserData, Sample: `"#cloud-config\ntimezone: Europe/Vienna"`,
		Doc: "Your own cloud-config or script for a new VM, on that same ISO. Needs `user-data` in `push.allow`"},
	{Path: "cloud_init.drive", Kind: vm, Type: Bool, Default: "1", Sample: `false`, Doc: "Whether a new VM with cloud-init values gets a drive for them"},
	{Path: "nameserver", Kind: vm, Key: "nameserver", Type: List, Separator: " ", Pattern: `[0-9A-Fa-f:.]+`, Class: reboot, Unlisted: true,
		Sample: `["192.0.2.53", "192.0.2.54"]`, Doc: "DNS servers, through cloud-init"},
	{Path: "searchdomain", Kind: vm, Key: "searchdomain", Type: List, Separator: " ", Pattern: `[A-Za-z0-9.-]+`, Class: reboot, Unlisted: true,
		Sample: `"example.net"`, Doc: "DNS search domains, through cloud-init"},
	{Path: "cicustom", Kind: vm, Key: "cicustom", Type: Properties, Class: reboot, Unlisted: true, Sample: `"vendor=local:snippets/vendor.yaml"`, Doc: "Snippets that are already on the node"},
}

const sampleKeys = `["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops+lab@example.net"]`

var networks = inSlots(NICSlots, "net0", []Option{
	{Path: "networks.*", Key: "*", Type: Removal, Class: live, Sample: `null`, Doc: "Removes the NIC"},
	{Path: "networks.*.model", Kind: vm, Key: "*", Part: "model", Type: Text, Class: live, Required: true, Sample: `"e1000"`, Doc: "`virtio` on a new NIC; a change unplugs it for a moment",
		Enum: []string{"virtio", "e1000", "e1000-82540em", "e1000-82544gc", "e1000-82545em", "e1000e", "i82551", "i82557b", "i82559er", "ne2k_isa", "ne2k_pci", "pcnet", "rtl8139", "vmxnet3"}},
	{Path: "networks.*.queues", Kind: vm, Key: "*", Part: "queues", Type: Integer, Max: 64, Class: live, Sample: `2`, Doc: "Packet queues"},
	{Path: "networks.*.name", Kind: container, Key: "*", Part: "name", Type: Text, Pattern: BridgeName, Class: live, Required: true, Sample: `"lan0"`, Doc: "Its name in the container; `ethN` on a new NIC"},
	{Path: "networks.*.type", Kind: container, Type: Text, Enum: []string{"veth"}, Default: "veth", Sample: `"veth"`, Doc: "Proxmox has no other type"},
	{Path: "networks.*.firewall", Key: "*", Part: "firewall", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Proxmox's firewall"},
	{Path: "networks.*.rate", Key: "*", Part: "rate", Type: Number, Max: 1 << 31, Class: live, Sample: `12.5`, Doc: "Limit, in megabytes a second"},
	{Path: "networks.*.prefix", Type: Network, Sample: `"192.0.2.0/24"`, Doc: "Take the next free address of this prefix, unless the interface has one of its family. A new guest's NIC also gets its VLAN or vnet, unless the interface has an 802.1Q mode"},
	{Path: "networks.*.prefix6", Type: Network, Sample: `"2001:db8::/64"`, Doc: "The same, for a second family"},
	{Path: "networks.*.ip", Kind: vm, Key: "ipconfig*", Part: "ip", Type: Text, Enum: []string{"dhcp"}, Class: reboot, Unlisted: true, Sample: `"dhcp"`, Doc: "Unless the interface has an assigned address"},
	{Path: "networks.*.ip6", Kind: vm, Key: "ipconfig*", Part: "ip6", Type: Text, Enum: []string{"dhcp", "auto"}, Class: reboot, Unlisted: true, Sample: `"auto"`, Doc: "The same for IPv6"},
	{Path: "networks.*.gateway", Kind: vm, Key: "ipconfig*", Part: "gw", Type: Address, Class: reboot, Unlisted: true, Sample: `"192.0.2.254"`, Doc: "In place of the prefix's"},
	{Path: "networks.*.gateway6", Kind: vm, Key: "ipconfig*", Part: "gw6", Type: Address, Class: reboot, Unlisted: true, Sample: `"2001:db8::fe"`, Doc: "The same for IPv6"},
	{Path: "networks.*.ip", Kind: container, Key: "*", Part: "ip", Type: Text, Enum: []string{"dhcp", "manual"}, Class: live, Sample: `"dhcp"`, Doc: "Unless the interface has an assigned address"},
	{Path: "networks.*.ip6", Kind: container, Key: "*", Part: "ip6", Type: Text, Enum: []string{"dhcp", "auto", "manual"}, Class: live, Sample: `"auto"`, Doc: "The same for IPv6"},
	{Path: "networks.*.gateway", Kind: container, Key: "*", Part: "gw", Type: Address, Class: live, Sample: `"192.0.2.254"`, Doc: "In place of the prefix's"},
	{Path: "networks.*.gateway6", Kind: container, Key: "*", Part: "gw6", Type: Address, Class: live, Sample: `"2001:db8::fe"`, Doc: "The same for IPv6"},
})

var disks = forKind(vm, slices.Concat(inSlots(DriveSlots, "ide3", []Option{
	{Path: "disks.*", Key: "*", Type: Removal, Class: reboot, Sample: `null`, Doc: "Removes a CD-ROM drive; never a disk"},
	{Path: "disks.*.iso", Key: "*", Type: Text, Pattern: `none|` + StorageName + `:iso/[^/,=;]+`, Class: live, Sample: `"local:iso/debian-12.iso"`,
		Doc: "A CD-ROM drive with this ISO, or `none`; a new drive needs a restart"},
	{Path: "disks.*.cloud_init", Key: "*", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "The cloud-init drive"},
}), inSlots(DriveSlots, "scsi0", partsOfSlot("file", []Option{
	{Path: "disks.*.discard", Part: "discard", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Pass on trim requests"},
	{Path: "disks.*.ssd", Part: "ssd", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Look like an SSD"},
	{Path: "disks.*.iothread", Part: "iothread", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "A thread of its own"},
	{Path: "disks.*.cache", Part: "cache", Type: Text, Enum: []string{"none", "writethrough", "writeback", "unsafe", "directsync"}, Default: "none", Class: reboot, Sample: `"writeback"`, Doc: "Cache mode"},
	{Path: "disks.*.aio", Part: "aio", Type: Text, Enum: []string{"native", "threads", "io_uring"}, Class: reboot, Sample: `"threads"`, Doc: "Asynchronous I/O"},
	{Path: "disks.*.read_only", Part: "ro", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Read only"},
	{Path: "disks.*.serial", Part: "serial", Type: Text, Pattern: `[A-Za-z0-9_.-]{1,20}`, Class: reboot, Sample: `"DATA-01"`, Doc: "Serial number"},
	{Path: "disks.*.backup", Part: "backup", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Include in backups"},
	{Path: "disks.*.replicate", Part: "replicate", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Include in replication"},
	{Path: "disks.*.mbps_rd", Part: "mbps_rd", Type: Number, Max: 1 << 31, Class: live, Sample: `200`, Doc: "Read limit, in megabytes a second"},
	{Path: "disks.*.mbps_wr", Part: "mbps_wr", Type: Number, Max: 1 << 31, Class: live, Sample: `100`, Doc: "Write limit, in megabytes a second"},
	{Path: "disks.*.iops_rd", Part: "iops_rd", Type: Integer, Max: 1 << 31, Class: live, Sample: `2000`, Doc: "Read limit, in operations a second"},
	{Path: "disks.*.iops_wr", Part: "iops_wr", Type: Integer, Max: 1 << 31, Class: live, Sample: `1000`, Doc: "Write limit, in operations a second"},
})), []Option{
	{Path: "disks.efidisk0.storage", Key: "efidisk0", Type: Text, Pattern: StorageName, Class: reboot, Sample: `"local-lvm"`, Doc: "Makes the EFI disk there; it is never moved or removed"},
	{Path: "disks.efidisk0.efitype", Key: "efidisk0", Part: "efitype", Bare: "file", Type: Text, Enum: []string{"2m", "4m"}, Default: "2m", Class: model.Immutable, Sample: `"4m"`, Doc: "Its format; `4m` on a new VM"},
	{Path: "disks.efidisk0.pre_enrolled_keys", Key: "efidisk0", Part: "pre-enrolled-keys", Bare: "file", Type: Bool, Default: "0", Class: model.Immutable, Sample: `true`, Doc: "Secure Boot keys"},
	{Path: "disks.tpmstate0.storage", Key: "tpmstate0", Type: Text, Pattern: StorageName, Class: reboot, Sample: `"local-lvm"`, Doc: "Makes the TPM's disk there; it is never moved or removed"},
	{Path: "disks.tpmstate0.version", Key: "tpmstate0", Part: "version", Bare: "file", Type: Text, Enum: []string{"v1.2", "v2.0"}, Default: "v1.2", Class: model.Immutable, Sample: `"v2.0"`, Doc: "Its version; `v2.0` on a new VM"},
}))

var mounts = forKind(container, slices.Concat(inSlots(MountSlots, "mp1", []Option{
	{Path: "mounts.*", Key: "*", Type: Removal, Class: reboot, Sample: `null`, Doc: "Removes a bind mount; never a volume"},
	{Path: "mounts.*.host_path", Key: "*", Type: Text, Pattern: absolute, Class: live, Root: true, Sample: `"/tank/media"`, Doc: "Makes a bind mount of this folder; it is never pointed elsewhere"},
}), inSlots(MountSlots, "mp0", partsOfSlot("volume", []Option{
	{Path: "mounts.*.path", Part: "mp", Type: Text, Pattern: absolute, Class: reboot, Required: true, Sample: `"/srv/data"`, Doc: "Where it appears in the container; a new mount point needs it"},
	{Path: "mounts.*.backup", Part: "backup", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Include in backups"},
})), inSlots(`rootfs|`+MountSlots, "mp0", partsOfSlot("volume", []Option{
	{Path: "mounts.*.read_only", Part: "ro", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Read only; this and the following also for `rootfs`"},
	{Path: "mounts.*.acl", Part: "acl", Type: Bool, Class: reboot, Sample: `true`, Doc: "Access control lists"},
	{Path: "mounts.*.quota", Part: "quota", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "User quotas; an unprivileged container does not start with them"},
	{Path: "mounts.*.shared", Part: "shared", Type: Bool, Default: "0", Class: reboot, Sample: `true`, Doc: "Is the same on every node"},
	{Path: "mounts.*.replicate", Part: "replicate", Type: Bool, Default: "1", Class: reboot, Sample: `false`, Doc: "Include in replication"},
	{Path: "mounts.*.mount_options", Part: "mountoptions", Type: List, Separator: ";", Class: reboot, Sample: `["noatime", "nosuid"]`, Doc: "Mount options",
		Enum: []string{"discard", "lazytime", "noatime", "nodev", "noexec", "nosuid"}},
}))))

// extras are raw options, from a list of those that run no code, free no volume
// and have no other home.
var extras = []Option{
	{Path: "extra.*", Kind: vm, Key: "*", Type: Properties, Class: reboot, Slot: "tablet", Sample: `0`, Doc: "Raw options, as Proxmox takes them",
		Slots: `allow-ksm|amd-sev|arch|audio0|autostart|citype|ciupgrade|freeze|hugepages|intel-tdx|ivshmem|keephugepages|keyboard|localtime|` +
			`migrate_downtime|migrate_speed|numa[0-7]|reboot|rng0|shares|spice_enhancements|startdate|tablet|tdf|usb[0-9]|usb1[0-3]|virtiofs[0-9]|vmstatestorage|watchdog`},
	{Path: "extra.*", Kind: container, Key: "*", Type: Properties, Class: reboot, Slot: "timezone", Sample: `"host"`, Doc: "Raw options, as Proxmox takes them", Slots: `debug|timezone`},
}

func forKind(kind model.Kind, options []Option) []Option {
	for i := range options {
		options[i].Kind = kind
	}
	return options
}

func inSlots(slots, sample string, options []Option) []Option {
	for i := range options {
		options[i].Slots, options[i].Slot = slots, sample
	}
	return options
}

func partsOfSlot(bare string, options []Option) []Option {
	for i := range options {
		options[i].Key, options[i].Bare = "*", bare
	}
	return options
}

// NodeKeys are the top-level keys that are meant for nodes. One site's context
// reaches its guests too, which ignore them.
var NodeKeys = []string{"node", DNS.Key, Bonds.Key, Bridges.Key, Images.Key, ConfigDrives.Key}

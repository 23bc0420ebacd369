package schema

// LXC returns the options of a container in a major version of Proxmox.
func LXC(major int) Guest {
	options := merge(commonOptions, lxcOptions)
	create := merge(creating, each("ignore-unpack-errors restore", boolean), Object{
		"ostemplate": text.long(255).needed(), "password": {Type: "string", Optional: true, MinLength: "5"}, "ssh-public-keys": text,
	})
	if major >= 9 {
		options["entrypoint"], options["env"], create["ha-managed"] = text, patterned(`\w+=[^\0]*(\0\w+=[^\0]*)*`), boolean
	}
	return Guest{Options: options, Create: merge(options, create), Update: merge(options, editing)}
}

const mountOption = `(discard|lazytime|noatime|nodev|noexec|nosuid)`

var rootKeys = merge(each("acl quota replicate ro shared", boolean), Object{
	"volume":       formatted("pve-lxc-mp-string").needed().bare(),
	"mountoptions": patterned(mountOption + `(;` + mountOption + `)*`),
	"size":         formatted("disk-size"),
})

var lxcOptions = merge(each("console debug unprivileged", boolean), Object{
	"arch":         oneOf("amd64 i386 arm64 armhf riscv32 riscv64"),
	"cmode":        oneOf("shell console tty"),
	"cores":        between(1, 8192),
	"cpulimit":     amount.upTo(8192),
	"cpuunits":     between(0, 500000),
	"hostname":     formatted("dns-name").long(255),
	"lock":         oneOf("backup create destroyed disk fstrim migrate mounted rollback snapshot snapshot-delete"),
	"memory":       atLeast(16),
	"nameserver":   formatted("lxc-ip-with-ll-iface-list"),
	"ostype":       oneOf("debian devuan ubuntu centos fedora opensuse archlinux alpine gentoo nixos unmanaged"),
	"searchdomain": formatted("dns-name-list"),
	"swap":         atLeast(0),
	"timezone":     formatted("pve-ct-timezone"),
	"tty":          between(0, 6),

	"rootfs":    keyed(rootKeys),
	"mp[n]":     keyed(merge(rootKeys, each("backup keepattrs", boolean), Object{"mp": formatted("pve-lxc-mp-string").needed()})),
	"unused[n]": keyed(Object{"volume": formatted("pve-volume-id").needed().bare()}),
	"features":  keyed(merge(each("force_rw_sys fuse keyctl mknod nesting", boolean), Object{"mount": patterned(`[\w; ]+`)})),
	"dev[n]": keyed(Object{
		"path": formatted("pve-lxc-dev-string").bare(), "deny-write": boolean, "gid": atLeast(0), "uid": atLeast(0),
		"mode": patterned(`0[0-7]{3}`),
	}),
	"net[n]": keyed(merge(each("firewall host-managed link_down", boolean), Object{
		"name": patterned(`[-_.\w]+`).needed(), "bridge": patterned(`[-_.\w]+`), "hwaddr": formatted("mac-addr"),
		"ip": formatted("pve-ipv4-config"), "gw": formatted("ipv4"), "ip6": formatted("pve-ipv6-config"), "gw6": formatted("ipv6"),
		"mtu": between(64, 65535), "rate": amount, "tag": between(1, 4094), "trunks": patterned(`\d+(;\d+)*`), "type": oneOf("veth"),
	})),
})

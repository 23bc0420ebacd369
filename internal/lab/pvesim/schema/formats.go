package schema

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// rule is a named format: a test, and what Proxmox says when it fails.
type rule struct {
	accepts func(string) bool
	problem string
}

func matching(pattern, problem string) rule {
	return rule{regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString, problem}
}

const (
	dnsLabel   = `[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?`
	dnsName    = `(?:` + dnsLabel + `\.)*` + dnsLabel
	storageID  = `(?i:[a-z][a-z0-9_.-]*[a-z0-9])`
	volumeID   = storageID + `:.+`
	plainName  = `[A-Za-z0-9._-]+`
	realmName  = `[A-Za-z][A-Za-z0-9._-]+`
	userID     = `[^\s:/]+@` + realmName
	startupKey = `(?:(?:order=)?\d+|up=\d+|down=\d+)`
)

var isDNSName = matching(dnsName, "").accepts

var rules = map[string]rule{
	"dns-name":             {isDNSName, "value does not look like a valid DNS name"},
	"address":              {isHost, "value does not look like a valid address"},
	"pve-storage-server":   {isHost, "value does not look like a valid server name or IP address"},
	"ip":                   {isAddress(4, 16), "value does not look like a valid IP address"},
	"ipv4":                 {isAddress(4), "value does not look like a valid IPv4 address"},
	"ipv6":                 {isAddress(16), "value does not look like a valid IPv6 address"},
	"lxc-ip-with-ll-iface": {isZonedAddress, "value does not look like a valid IP address"},
	"CIDR":                 {isCIDR(0), "value does not look like a valid CIDR network"},
	"CIDRv4":               {isCIDR(4), "value does not look like a valid CIDR network"},
	"CIDRv6":               {isCIDR(16), "value does not look like a valid CIDR network"},
	"pve-ipv4-config":      {isCIDR(4, "dhcp", "manual"), "value does not look like a valid ipv4 network configuration"},
	"pve-ipv6-config":      {isCIDR(16, "dhcp", "manual", "auto"), "value does not look like a valid ipv6 network configuration"},
	"disk-size":            {func(s string) bool { _, ok := ParseSize(s); return ok }, "value does not look like a valid disk size"},
	"pve-lxc-mp-string":    {isMountPath, "value contains illegal character sequences"},

	"mac-addr":                       matching(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}`, "value does not look like a valid unicast MAC address"),
	"mac-prefix":                     matching(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){0,2}:?`, "value doesn't look like a valid unicast MAC address prefix"),
	"urlencoded":                     matching(`[-%a-zA-Z0-9_.!~*'()]*`, "invalid urlencoded string"),
	"email-opt":                      matching(`|[\w+~-]+(\.[\w+~-]+)*@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*`, "value does not look like a valid email address"),
	"pve-tag":                        matching(`(?i)[a-z0-9_][a-z0-9_+.-]*`, "invalid characters in tag"),
	"pve-node":                       matching(dnsLabel, "value does not look like a valid node name"),
	"pve-vmid":                       matching(`[1-9][0-9]{2,8}`, "value does not look like a valid VM ID"),
	"pve-configid":                   matching(`(?i)[a-z][a-z0-9_-]+`, "invalid configuration ID"),
	"pve-bridge-id":                  matching(`[-_.\w]+`, "invalid bridge ID"),
	"pve-iface":                      matching(`(?i)[a-z][a-z0-9_]{1,20}([:.]\d+)?`, "invalid network interface name"),
	"pve-vlan-id-or-range":           matching(`\d{1,4}(-\d{1,4})?`, "invalid VLAN configuration"),
	"pve-cpuset":                     matching(`\d+(-\d+)?(,\d+(-\d+)?)*`, "invalid range"),
	"pve-hotplug-features":           matching(`[01]|((network|disk|cpu|memory|usb|cloudinit)([,; ]+|$))*`, "invalid hotplug feature"),
	"pve-startup-order":              matching(startupKey+`(,`+startupKey+`)*`, "unable to parse startup options"),
	"pve-ct-timezone":                matching(`host|UTC|[A-Z][\w+-]*(/[\w+-]+)*`, "invalid timezone"),
	"pve-lxc-dev-string":             matching(`/dev/.+`, "invalid device string"),
	"pve-qm-bootdev":                 matching(`(ide|sata|scsi|virtio|net|hostpci|usb)\d+`, "invalid boot device"),
	"pve-storage-id":                 matching(storageID, "storage ID contains illegal characters"),
	"pve-storage-path":               matching(`/[^;()]+`, "value does not look like a valid absolute path"),
	"pve-storage-vgname":             matching(`[a-zA-Z0-9_.+][a-zA-Z0-9_.+-]*`, "lvm name contains illegal characters"),
	"pve-storage-content":            matching(`images|rootdir|vztmpl|iso|backup|snippets|import|none`, "invalid content type"),
	"pve-volume-id":                  matching(volumeID, "unable to parse volume ID"),
	"pve-volume-id-or-qm-path":       matching(`none|cdrom|/.*|`+volumeID, "unable to parse volume ID"),
	"pve-volume-id-or-absolute-path": matching(`/.*|`+volumeID, "unable to parse volume ID"),
	"pve-poolid":                     matching(plainName+`(/`+plainName+`){0,2}`, "pool name contains invalid characters or is nested too deeply"),
	"pve-groupid":                    matching(plainName, "group name contains invalid characters"),
	"pve-roleid":                     matching(plainName, "role name contains invalid characters"),
	"pve-realm":                      matching(realmName, "value does not look like a valid realm"),
	"pve-userid":                     matching(userID, "value does not look like a valid user name"),
	"pve-tokenid":                    matching(userID+`!`+realmName, "value does not look like a valid token ID"),
	"pve-sdn-zone-id":                matching(`(?i)[a-z][a-z0-9]{1,7}`, "zone ID contains illegal characters or is too long"),
	"pve-sdn-vnet-id":                matching(`(?i)[a-z][a-z0-9]{1,7}`, "vnet ID contains illegal characters or is too long"),
	"pve-ha-resource-or-vm-id":       matching(`((vm|ct):)?[1-9][0-9]{2,8}`, "value does not look like a valid ha resource id"),
}

// check accepts any value of a format that it has no rule for.
func (f Format) check(value string) error {
	if keys := f.keys(); keys != nil {
		_, err := keys.Parse(value)
		return err
	}
	name, isList := strings.CutSuffix(f.Name, "-list")
	r, known := rules[name]
	if !known {
		return nil
	}
	items := []string{value}
	if isList {
		items = SplitList(value)
	}
	for _, item := range items {
		if !r.accepts(item) {
			return errors.New(r.problem)
		}
	}
	return nil
}

func (f Format) keys() Object {
	if f.Keys != nil {
		return f.Keys
	}
	return namedStrings[f.Name]
}

func isAddress(sizes ...int) func(string) bool {
	return func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err == nil && address.Zone() == "" && slices.Contains(sizes, address.BitLen()/8)
	}
}

func isZonedAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isHost(text string) bool { return isDNSName(text) || isAddress(4, 16)(text) }

// isCIDR accepts one of the words, or an address of that many bytes (0: any) with a mask.
func isCIDR(size int, words ...string) func(string) bool {
	return func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return slices.Contains(words, text)
		}
		return prefix.Bits() > 7 && (size == 0 || prefix.Addr().BitLen() == size*8)
	}
}

func isMountPath(text string) bool {
	parts := strings.Split(text, "/")
	return len(parts) == 1 || parts[0] != ".." && !slices.Contains(parts[1:], "..") && !slices.Contains(parts[1:], ".")
}

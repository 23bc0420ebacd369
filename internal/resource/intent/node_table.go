package intent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/iso"
	"pvebox/internal/model"
)

// What Proxmox takes as the name of a Linux bond and of a Linux bridge.
const (
	BondName        = `bond[0-9]{1,4}`
	LinuxBridgeName = `[A-Za-z][A-Za-z0-9_]{1,14}`

	storedFile = `[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}`
)

// NodeResources is every key of a node's context, apart from on_drift. They go
// at its top level or under "node".
var NodeResources = []*Resource{DNS, Bonds, Bridges, Images, ConfigDrives}

// DNS is a node's resolver.
var DNS = &Resource{
	Key: "dns", Noun: "DNS", Doc: "The node's resolver", Permit: model.PermitNode, Single: true, Required: []string{"search"}, check: checkDNS,
	Attributes: options(
		Option{Path: "search", Type: Text, Pattern: `[A-Za-z0-9_.-]+`, Class: live, Sample: `"example.net"`, Doc: "The search domain"},
		Option{Path: "nameservers", Type: List, Separator: " ", Max: 3, Class: live, Sample: `["192.0.2.53", "192.0.2.54"]`, Doc: "At most three, in order"},
	),
}

var portAttributes = options(
	Option{Path: "gateway", Type: Address, Class: live, Sample: `"192.0.2.1"`, Doc: "The node's default IPv4 route; the interface needs an address"},
	Option{Path: "gateway6", Type: Address, Class: live, Sample: `"2001:db8::1"`, Doc: "The same for IPv6"},
	Option{Path: "autostart", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Bring it up at boot; true on a new one"},
	Option{Path: "comments", Type: Text, Class: live, Sample: `"Storage network"`, Doc: "Mirrored back as the interface's description"},
	purged,
)

var portHomes = Values{
	"slaves": "the LAG field of each member's interface row", "bridge_ports": "the Bridge field of each port's interface row",
	"cidr": "an IP address on the interface row", "cidr6": "an IP address on the interface row", "mtu": "the interface row's MTU",
}

// Bonds has what a bond's interface row has no field for.
var Bonds = &Resource{
	Key: "bonds", Noun: "bond", Doc: "Options of the interfaces of type LAG", Permit: model.PermitNodeNetwork,
	KeyedBy: "iface", Identity: []string{"iface"}, Required: []string{"iface"}, Homes: portHomes, check: checkGateways,
	Attributes: slices.Concat(options(
		Option{Path: "iface", Type: Text, Pattern: BondName, Sample: `"bond0"`, Doc: "The interface's name"},
		Option{Path: "bond_mode", Type: Text, Default: "balance-rr", Class: live, Sample: `"802.3ad"`, Doc: "How traffic is spread",
			Enum: []string{"balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"}},
		Option{Path: "bond_xmit_hash_policy", Type: Text, Enum: []string{"layer2", "layer2+3", "layer3+4"}, Class: live, Sample: `"layer2+3"`,
			Doc: "For the modes `802.3ad` and `balance-xor`"},
	), portAttributes),
}

// Bridges has what a bridge's interface row has no field for.
var Bridges = &Resource{
	Key: "bridges", Noun: "bridge", Doc: "Options of the interfaces of type Bridge", Permit: model.PermitNodeNetwork,
	KeyedBy: "iface", Identity: []string{"iface"}, Required: []string{"iface"}, Homes: portHomes, check: checkGateways,
	Attributes: slices.Concat(options(
		Option{Path: "iface", Type: Text, Pattern: LinuxBridgeName, Sample: `"vmbr2"`, Doc: "The interface's name"},
		Option{Path: "bridge_vlan_aware", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Guests may use VLAN tags and trunks on it"},
	), portAttributes),
}

// Images are files that the node downloads.
var Images = &Resource{
	Key: "images", Noun: "image", Doc: "Disk images, ISOs and container templates that the node downloads", Permit: model.PermitNode,
	KeyedBy: "filename", Identity: []string{"storage", "filename"}, Joiner: ":", Required: []string{"storage", "filename", "url"}, check: checkImage,
	Attributes: []Option{
		{Path: "storage", Type: Text, Pattern: StorageName, Sample: `"local"`, Doc: "It must take the content type"},
		{Path: "filename", Type: Text, Pattern: storedFile, Sample: `"debian-12.iso"`, Doc: "The name on the storage"},
		{Path: "url", Type: Text, Pattern: `https?://\S+`, Sample: `"https://example.net/debian-12.iso.gz"`, Doc: "Where the node gets it"},
		{Path: "content", Type: Text, Enum: []string{"import", "iso", "vztmpl"}, Default: "import", Sample: `"iso"`, Doc: "A disk image, an ISO or a container template"},
		{Path: "checksum", Type: Text, Pattern: `(?i)((md5|sha1|sha224|sha256|sha384|sha512):)?[0-9a-f]{32,128}`,
			Sample: `"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"`, Doc: "Of the bytes that are fetched"},
		{Path: "checksum_algorithm", Type: Text, Enum: []string{"md5", "sha1", "sha224", "sha256", "sha384", "sha512"}, Sample: `"sha256"`, Doc: "Without it, the checksum's length tells"},
		{Path: "compression", Type: Text, Enum: []string{"gz", "lzo", "zst", "bz2"}, Sample: `"gz"`, Doc: "Unpack the download; for ISOs only"},
		{Path: "verify_certificates", Type: Bool, Default: "1", Sample: `false`, Doc: "Whether the node checks the server's certificate"},
		purged,
	},
}

// ConfigDrives are ISOs that pvebox builds and uploads.
var ConfigDrives = &Resource{
	Key: "config_drives", Noun: "config drive", Doc: "ISOs that pvebox builds and uploads to the node", Permit: model.PermitNode,
	KeyedBy: "filename", Identity: []string{"storage", "filename"}, Joiner: ":", Required: []string{"storage", "filename", "content"}, check: checkConfigDrive,
	Attributes: []Option{
		{Path: "storage", Type: Text, Pattern: StorageName, Sample: `"local"`, Doc: "It must take ISOs"},
		{Path: "filename", Type: Text, Pattern: storedFile, Sample: `"fw1-config.iso"`, Doc: "The name on the storage; it ends in `.iso`"},
		{Path: "content", Type: Files, Sample: `{"/openstack/latest/user_data": "#cloud-config\n"}`, Doc: "Each file's path and text"},
		{Path: "volume_label", Type: Text, Pattern: `[!-~]{1,16}`, Default: "config-2", Sample: `"cidata"`, Doc: "What the guest looks for"},
		purged,
	},
}

// GuestConfigDrive is the one key of a VM's context that is a resource: a config
// drive on whichever node has the VM.
var GuestConfigDrive = &Resource{
	Key: "config_drive", Noun: ConfigDrives.Noun, Doc: "An ISO that pvebox builds and uploads to the VM's node; attach it with `disks.SLOT.iso`",
	Permit: model.PermitNode, Single: true, Identity: ConfigDrives.Identity, Joiner: ":", Required: ConfigDrives.Required,
	Attributes: ConfigDrives.Attributes, check: checkConfigDrive,
}

func checkDNS(e *Entry) error {
	servers := strings.Fields(e.Values["nameservers"])
	for i, server := range servers {
		addr, err := netip.ParseAddr(server)
		if err != nil || addr.Zone() != "" || addr.IsUnspecified() {
			return fmt.Errorf("entry %d of nameservers is not an IP address", i+1)
		}
		servers[i] = addr.String()
	}
	if len(servers) > 0 {
		e.Values["nameservers"] = strings.Join(servers, " ")
	}
	return nil
}

func checkGateways(e *Entry) error {
	if strings.Contains(e.Values["gateway"], ":") || strings.Contains(e.Values["gateway6"], ".") {
		return errors.New("gateway takes an IPv4 address, and gateway6 an IPv6 one")
	}
	return nil
}

// fileEndings has the names that Proxmox takes for each content type.
var fileEndings = map[string][]string{
	"import": {".qcow2", ".raw", ".vmdk", ".ova"}, "iso": {".iso", ".img"}, "vztmpl": {".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"},
}

func checkImage(e *Entry) error {
	content := e.Text("content")
	if !slices.ContainsFunc(fileEndings[content], func(end string) bool { return strings.HasSuffix(e.Values["filename"], end) }) {
		return fmt.Errorf("with content %s, filename must end in %s; correct one of them", content, strings.Join(fileEndings[content], ", "))
	}
	_, err := Download(e.Text, content, e.Values["filename"])
	return err
}

var checksums = map[int]string{32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}

// Download gives the parameters with which a node fetches a file. The function
// text reads the attributes of an image, which a guest's source has too.
func Download(text func(attribute string) string, content, file string) (Values, error) {
	params := Values{"url": text("url"), "content": content, "filename": file}
	if sum := strings.ToLower(text("checksum")); sum != "" {
		named, digits, prefixed := strings.Cut(sum, ":")
		if !prefixed {
			named, digits = "", sum
		}
		algorithm := checksums[len(digits)]
		if algorithm == "" || cmp.Or(named, algorithm) != algorithm || cmp.Or(text("checksum_algorithm"), algorithm) != algorithm {
			return nil, errors.New("the checksum does not have the length of its algorithm; copy it again")
		}
		params["checksum"], params["checksum-algorithm"] = digits, algorithm
	} else if text("checksum_algorithm") != "" {
		return nil, errors.New("checksum_algorithm is there without a checksum; add one, or take it out")
	}
	if compression := text("compression"); compression != "" {
		if params["compression"] = compression; content != "iso" {
			return nil, errors.New("Proxmox unpacks only ISOs; give the URL of an image that is not compressed")
		}
	}
	if text("verify_certificates") == "0" {
		params["verify-certificates"] = "0"
	}
	return params, nil
}

func checkConfigDrive(e *Entry) error {
	if path.Ext(e.Values["filename"]) != ".iso" {
		return errors.New("filename must end in .iso")
	}
	if e.Purged() {
		return nil
	}
	_, err := e.Image()
	return err
}

// Image builds a config drive. The same entry always gives the same bytes.
func (e Entry) Image() ([]byte, error) {
	files := lo.Map(sortedKeys(e.Files), func(name string, _ int) iso.File { return iso.File{Path: name, Content: []byte(e.Files[name])} })
	return iso.Build(e.Text("volume_label"), files)
}

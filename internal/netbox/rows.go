package netbox

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	"pvebox/internal/model"
)

// The JSON names in this file are also the fields that a list asks for.

// Ref is a handle on a row. The ID of a row that is still to be created is 0,
// and is filled in when its [Op] has run.
type Ref struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Stamp is the row's version as last seen.
	Stamp string `json:"last_updated"`
	// Creation is the op that will create the row.
	Creation *Op `json:"-"`
}

func (r *Ref) ref() *Ref { return r }

// Link is a relation as a reply nests it. The zero Link is none.
type Link struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

// Row is what all rows that can carry a state have.
type Row struct {
	Ref
	Custom Custom `json:"custom_fields"`
	// State is nil if there is none, or StateErr says why it is of no use.
	State    *model.State `json:"-"`
	StateErr error        `json:"-"`
}

// parseState moves the state out of the custom fields.
func (r *Row) parseState() {
	r.State, r.StateErr = model.ParseState([]byte(r.Custom[FieldState]), r.ID)
	delete(r.Custom, FieldState)
	if len(r.Custom) == 0 {
		r.Custom = nil
	}
}

// Part is [Row] for an interface, a disk or an address.
type Part struct {
	Ref
	// Custom may be shared with other parts, and is never changed.
	Custom   Custom           `json:"custom_fields"`
	State    *model.PartState `json:"-"`
	StateErr error            `json:"-"`
}

func (p *Part) part() *Part { return p }

func (p *Part) parseState() {
	row := Row{Ref: p.Ref, Custom: p.Custom}
	row.parseState()
	p.Custom, p.State, p.StateErr = row.Custom, row.State.AsPart(), row.StateErr
}

// IsTooNew reports whether the part's state is in a format that this build cannot read.
func (p *Part) IsTooNew() bool { return errors.Is(p.StateErr, model.ErrNewerState) }

// Custom has the custom fields that are set: a text or choice as it is, and any
// other value as JSON.
type Custom map[string]string

// UnmarshalJSON implements json.Unmarshaler.
func (c *Custom) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	*c = Custom{}
	for name, value := range raw {
		if name == FieldState || name == FieldResources {
			(*c)[name] = string(value)
		} else if text := customText(value); text != "" {
			(*c)[model.Intern(name)] = text
		}
	}
	if (*c)[FieldResources] == "null" {
		delete(*c, FieldResources)
	}
	return nil
}

func customText(value json.RawMessage) string {
	var choice Choice
	if len(value) == 0 || string(value) == "null" {
		return ""
	}
	if json.Unmarshal(value, &choice) == nil && (choice != "" || value[0] == '"') {
		return string(choice)
	}
	return string(value)
}

// Choice is a value that NetBox writes bare or as {value, label}.
type Choice string

// UnmarshalJSON implements json.Unmarshaler.
func (c *Choice) UnmarshalJSON(data []byte) error {
	var wrapped struct{ Value string }
	var err error
	if data[0] == '{' {
		err = json.Unmarshal(data, &wrapped)
	} else {
		err = json.Unmarshal(data, &wrapped.Value)
	}
	*c = Choice(wrapped.Value)
	return err
}

// Named is a row that pvebox only refers to, such as a site or a tag.
type Named struct {
	Ref
	Slug string `json:"slug"`
}

// TagList is a row's tags.
type TagList []Named

// Has reports whether one of the tags has a slug.
func (t TagList) Has(slug string) bool {
	return slices.ContainsFunc(t, func(n Named) bool { return n.Slug == slug })
}

// Manages reports whether the tags ask for pushing, and not to be ignored.
func (t TagList) Manages() bool { return t.Has(model.TagManaged) && !t.Has(model.TagIgnore) }

// Tag is a tag's own row.
type Tag struct {
	Named
	// ObjectTypes, if not empty, limits where the tag may be used.
	ObjectTypes []string `json:"object_types"`
}

// Platform is a platform. One with a manufacturer fits only that one's devices.
type Platform struct {
	Named
	Manufacturer Link `json:"manufacturer"`
}

// Cluster is a cluster of any type.
type Cluster struct {
	Row
	Tags      TagList `json:"tags"`
	ScopeType string  `json:"scope_type"`
	ScopeID   int     `json:"scope_id"`
	Group     Link    `json:"group"`
	Tenant    Link    `json:"tenant"`
}

// Site is the id of the site that the cluster is scoped to, or 0.
func (c *Cluster) Site() int {
	if c.ScopeType == Sites.Type {
		return c.ScopeID
	}
	return 0
}

// Host is what a device and a virtual machine share.
type Host struct {
	Row
	Tags       TagList     `json:"tags"`
	Status     Choice      `json:"status"`
	Cluster    Link        `json:"cluster"`
	Site       Link        `json:"site"`
	Role       Link        `json:"role"`
	Tenant     Link        `json:"tenant"`
	Platform   Link        `json:"platform"`
	PrimaryIP4 AddressLink `json:"primary_ip4"`
	PrimaryIP6 AddressLink `json:"primary_ip6"`

	Ports []*Port `json:"-"`
	// Context is the rendered config context. It is read for managed rows alone.
	Context Context `json:"-"`
	// Local is the part of it that is on the row itself.
	Local Context `json:"-"`
}

func (h *Host) host() *Host { return h }

// setContexts leaves Context non-nil, which shows that it was read.
func (h *Host) setContexts(rendered, local Context) {
	if h.Context, h.Local = rendered, local; rendered == nil {
		h.Context = Context{}
	}
}

// Managed reports whether the row is tagged for pushing, and not to be ignored.
func (h *Host) Managed() bool { return h.Tags.Manages() }

// Context maps a config context's top-level keys to their JSON.
type Context map[string]json.RawMessage

// AddressLink is a nested address.
type AddressLink struct {
	ID      int    `json:"id"`
	Address string `json:"address"`
}

// Device is a node, or might be one.
type Device struct {
	Host
	Location Link `json:"location"`
	Rack     Link `json:"rack"`
}

// VM is a virtual machine.
type VM struct {
	Host
	Device      Link    `json:"device"`
	VCPUs       float64 `json:"vcpus"`
	Memory      int64   `json:"memory"`
	Disk        int64   `json:"disk"`
	StartOnBoot Choice  `json:"start_on_boot"`
	Serial      string  `json:"serial"`
	Comments    string  `json:"comments"`

	Disks     []*Disk    `json:"-"`
	CloudInit *CloudInit `json:"-"`
}

// Port is an interface of a virtual machine or a device.
type Port struct {
	Part
	VM          Link       `json:"virtual_machine"`
	Device      Link       `json:"device"`
	Type        Choice     `json:"type"`
	Enabled     bool       `json:"enabled"`
	MTU         int        `json:"mtu"`
	Description string     `json:"description"`
	Mode        Choice     `json:"mode"`
	Untagged    VLANLink   `json:"untagged_vlan"`
	Tagged      []VLANLink `json:"tagged_vlans"`
	PrimaryMAC  MACLink    `json:"primary_mac_address"`
	MACs        []MACLink  `json:"mac_addresses"`
	LAG         Link       `json:"lag"`
	Bridge      Link       `json:"bridge"`
	Parent      Link       `json:"parent"`
	VRF         Link       `json:"vrf"`

	Addresses []*Address `json:"-"`
}

// VLANLink is a nested VLAN.
type VLANLink struct {
	ID  int `json:"id"`
	VID int `json:"vid"`
}

// MACLink is a nested MAC, in upper case.
type MACLink struct {
	ID  int    `json:"id"`
	MAC string `json:"mac_address"`
}

// MAC is a MAC's own row.
type MAC struct {
	Row
	MAC    string `json:"mac_address"`
	PortID int    `json:"assigned_object_id"`
}

// Disk is a virtual disk.
type Disk struct {
	Part
	VM          Link   `json:"virtual_machine"`
	Size        int64  `json:"size"`
	Description string `json:"description"`
}

// Address is an IP address.
type Address struct {
	Part
	Address  netip.Prefix `json:"address"`
	VRF      Link         `json:"vrf"`
	Tenant   Link         `json:"tenant"`
	Status   Choice       `json:"status"`
	Role     Choice       `json:"role"`
	Tags     TagList      `json:"tags"`
	DNSName  string       `json:"dns_name"`
	PortType string       `json:"assigned_object_type"`
	PortID   int          `json:"assigned_object_id"`
	// Port is read only for an address that is looked up by its value.
	Port *AssignedPort `json:"assigned_object"`
}

// IsShared reports whether the address is meant to be on several machines, like VRRP's.
func (a *Address) IsShared() bool {
	return slices.Contains([]Choice{"anycast", "vip", "vrrp", "hsrp", "glbp", "carp"}, a.Role) || a.PortType == "ipam.fhrpgroup"
}

// AssignedPort names an address's holder.
type AssignedPort struct {
	Name   string `json:"name"`
	VM     Link   `json:"virtual_machine"`
	Device Link   `json:"device"`
}

// VLAN is a VLAN.
type VLAN struct {
	Row
	VID    int     `json:"vid"`
	Site   Link    `json:"site"`
	Group  Link    `json:"group"`
	Tenant Link    `json:"tenant"`
	Status Choice  `json:"status"`
	Tags   TagList `json:"tags"`
}

// Prefix is a network.
type Prefix struct {
	Row
	Scope
	Prefix netip.Prefix `json:"prefix"`
	Tenant Link         `json:"tenant"`
	Status Choice       `json:"status"`
	VRF    Link         `json:"vrf"`
	VLAN   VLANLink     `json:"vlan"`
	Tags   TagList      `json:"tags"`
}

// CloudInit is the row that netbox-proxbox keeps for a virtual machine.
type CloudInit struct {
	Ref
	VM        Link   `json:"virtual_machine"`
	User      string `json:"ciuser"`
	Keys      string `json:"sshkeys"`
	IPConfig  string `json:"ipconfig0"`
	Truncated bool   `json:"sshkeys_truncated"`
	IsIntent  bool   `json:"is_intent"`
}

package model

// PermitSDN is the word of push.allow for zones, vnets and subnets.
const PermitSDN Permit = "sdn"

// SDN is what a cluster's row remembers of the zones that it lists.
type SDN struct {
	Links []SDNLink `json:"links,omitempty"`
	// Staged has, for each entry that pvebox has edited and not applied, a hash of each form that it has sent.
	Staged map[string][]string `json:"staged,omitempty"`
	// Unloaded has the nodes that are not yet known to have loaded what pvebox applied.
	Unloaded map[string]SDNReload `json:"unloaded,omitempty"`
}

// SDNLink ties a vnet to its VLAN, or a subnet to its prefix, whatever is edited on that row.
type SDNLink struct {
	Zone   string `json:"zone"`
	VNet   string `json:"vnet"`
	Subnet string `json:"subnet,omitempty"`
	Row    int    `json:"row"`
}

// SDNReload is what a node has yet to load.
type SDNReload struct {
	// VNets are the new ones.
	VNets []string `json:"vnets,omitempty"`
	// Before has the node's newest tasks at the time, unless it was Away.
	Before []string `json:"before,omitempty"`
	Away   bool     `json:"away,omitempty"`
}

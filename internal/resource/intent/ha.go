package intent

import (
	"errors"
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

const (
	nodeName = `[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?`
	// ownHARule starts the name of the rule or group that holds one guest's nodes.
	ownHARule = "pvebox-"
)

var (
	haNodes = Option{Path: "nodes", Type: List, Separator: ",", Unordered: true, Pattern: nodeName + `(:[0-9]{1,4})?`, Class: live, Sample: `["pve1:2", "pve2"]`,
		Doc: "Preferred nodes; one with a higher number comes first"}
	haStrict = Option{Path: "strict", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "With `nodes`: rather stop than run elsewhere"}
)

// HA is how the HA manager looks after a guest.
var HA = &Resource{
	Key: "ha", Noun: "HA", Doc: "Puts the guest under HA; `false` takes it out", Permit: model.PermitHA, Single: true, Apart: true,
	Attributes: options(
		haNodes, haStrict,
		Option{Path: "failback", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Whether it returns to the best node that is up; on Proxmox 8 only with `nodes`"},
		Option{Path: "max_restart", Type: Integer, Max: 1000, Default: "1", Class: live, Sample: `3`, Doc: "How often a failed start is tried again on the same node"},
		Option{Path: "max_relocate", Type: Integer, Max: 1000, Default: "1", Class: live, Sample: `2`, Doc: "On how many other nodes it is tried after that"},
	),
}

// HARules place several guests at once.
var HARules = &Resource{
	Key: "ha_rules", Noun: "HA rule", Doc: "Where guests under HA run; groups on Proxmox 8", Permit: model.PermitHA, Apart: true,
	Identity: []string{"rule"}, Required: []string{"rule"}, check: checkHARule,
	Attributes: options(
		Option{Path: "rule", Type: Text, Pattern: `[A-Za-z][A-Za-z0-9_-]+`, Sample: `"front"`, Doc: "Its name"},
		Option{Path: "type", Type: Text, Enum: []string{proxmox.NodeAffinity, proxmox.ResourceAffinity}, Class: fixed, Sample: `"node-affinity"`, Doc: "It follows from `nodes` or `affinity`"},
		Option{Path: "resources", Type: List, Separator: ",", Unordered: true, Pattern: `(?i)(vm|ct):[0-9]+|[a-z0-9][a-z0-9.-]*`, Class: live, Sample: `["web1", 102, "ct:103"]`,
			Doc: "All of its guests, by their rows' names or their VMIDs"},
		haNodes, haStrict,
		Option{Path: "affinity", Type: Text, Enum: []string{"positive", "negative"}, Class: live, Sample: `"negative"`, Doc: "In place of `nodes`: keeps them together, or apart. Needs Proxmox 9"},
		Option{Path: "disable", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Turns it off. Needs Proxmox 9"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"Near the uplink"`, Doc: "A comment"},
		purged,
	),
}

// OwnHARule is the name of the rule or group that holds the nodes of a guest's own context.
func OwnHARule(vmid int) string { return ownHARule + strconv.Itoa(vmid) }

// IsOwnHARule reports whether a name is such a one, or what Proxmox 9 makes of it.
func IsOwnHARule(name string) bool { return matches(`(ha-group-)?`+ownHARule+`[0-9]+`, name) }

func checkHARule(e *Entry) error {
	kind, needed, foreign := proxmox.NodeAffinity, e.Values["nodes"], []string{"affinity"}
	if e.Values["affinity"] != "" {
		kind, needed, foreign = proxmox.ResourceAffinity, e.Values["affinity"], []string{"nodes", "strict"}
	}
	switch {
	case e.Purged():
		return nil
	case IsOwnHARule(e.ID()):
		return errors.New("names like this one are for the nodes in a guest's own context; choose another")
	case needed == "" || kind == proxmox.ResourceAffinity && (e.Values["nodes"] != "" || e.Values["strict"] == "1"):
		return errors.New("a rule has nodes, which may be strict, or an affinity; give exactly one")
	case e.Values["type"] != "" && e.Values["type"] != kind:
		return errors.New("this rule is of the type " + kind + "; take the key type out")
	}
	e.Values["type"] = kind
	for _, name := range foreign {
		delete(e.Values, name)
	}
	return nil
}

package intent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
)

// NativeFields are the names in on_drift for what lives on a guest's rows.
var NativeFields = []string{
	"name", "status", "power", "device", "node", "vcpus", "memory", "start_on_boot", "tags", "comments", "pool", "kind", "vmid",
	"interfaces", "bridge", "mac", "mtu", "enabled", "vlan", "ip", "ip6", "size", "storage",
}

// isGuestField reports whether on_drift may name a field, and lists choices if not.
func isGuestField(name string) (bool, []string) {
	slot, rest, _ := strings.Cut(name, ".")
	if matches(NICSlots+"|"+DriveSlots+"|"+MountSlots+"|rootfs", slot) {
		return rest == "" || slices.Contains(NativeFields, rest), NativeFields
	}
	known := slices.Contains(NativeFields, name) || holdsKeys(name) || isServiceField(name) || slices.ContainsFunc(Options, func(o Option) bool {
		_, ok := o.match(name)
		return ok || strings.HasSuffix(o.Path, "."+name)
	})
	return known || slot == GuestConfigDrive.Key || slices.Contains(NodeKeys, slot), slices.Concat(NativeFields, childrenOf(""), serviceKeys())
}

// ParseDrift reads on_drift into policies: one word, or a word for each field
// and for "default".
func ParseDrift(raw json.RawMessage, path string, into map[string]model.Policy, isField func(string) (bool, []string)) []Problem {
	fields, ok := AsObject(raw)
	if !ok {
		fields = Object{"default": raw}
	}

	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if tooMany(problems) {
			break
		}
		at := path
		if ok {
			at = model.Line(path+"."+name, 120)
		}
		word, err := (&Option{Type: Text, Enum: model.Words(model.Policies)}).Read(fields[name])
		if known, choices := isField(name); !known && name != "default" {
			problems = append(problems, Problem{Path: at, Reason: "unknown field; " + model.Suggest(model.Cut(name, 64), choices)})
		} else if err != nil {
			problems = append(problems, Problem{Path: at, Reason: err.Error()})
		} else if word != "" {
			into[name] = model.Policy(word)
		}
	}
	return problems
}

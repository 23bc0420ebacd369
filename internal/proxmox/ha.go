package proxmox

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// HAResource is a guest as the HA manager sees it.
type HAResource struct {
	// State is as Proxmox shows it, such as "started" or "migrate".
	State string
	Group string
	// Rules are the enabled ones that name it, sorted.
	Rules []string
}

// HAResources are by VMID.
type HAResources map[int]HAResource

// HA reads each resource's state and group, and from Proxmox 9 its rules.
func (f Facts) HA(ctx context.Context, s *Snapshot) (HAResources, error) {
	services, err := f.list(ctx, "/cluster/ha/status/current", nil)
	var rules []Config
	if err == nil && s.Version.Major >= 9 {
		rules, err = f.list(ctx, "/cluster/ha/rules", nil)
	}
	if err != nil {
		return nil, err
	}
	resources := HAResources{}
	for _, service := range services {
		_, id, _ := strings.Cut(service["sid"], ":")
		if vmid, err := strconv.Atoi(id); err == nil {
			resources[vmid] = HAResource{State: service["state"], Group: service["group"]}
		}
	}
	for _, rule := range rules {
		for _, vmid := range numbersIn(rule["resources"]) {
			// A group that has not been migrated is listed as a rule too.
			if r, ok := resources[vmid]; ok && !rule.Bool("disable") && rule["rule"] != "ha-group-"+r.Group {
				r.Rules = append(r.Rules, rule["rule"])
				slices.Sort(r.Rules)
				resources[vmid] = r
			}
		}
	}
	return resources, nil
}

package netbox

import (
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
)

// automationRule matches the event rules of netbox-proxmox-automation. They look
// at no tag or user, so they take any write as an order to the real guest.
var automationRule = regexp.MustCompile(`(?i)^proxmox-.+-(flask-application|ansible-automation)$`)

// DangerousRules names the enabled event rules that would make another tool
// create, change or destroy guests because of a write to a VM or a disk.
func (c *Client) DangerousRules(ctx context.Context) ([]string, error) {
	rules, err := List[struct {
		Ref
		Enabled bool `json:"enabled"`
	}](ctx, c, EventRules, nil)
	var names []string
	for _, rule := range rules {
		if rule.Enabled && automationRule.MatchString(rule.Name) {
			names = append(names, rule.Name)
		}
	}
	return names, err
}

// ProxboxVMIDs maps a virtual machine's id to the VMID that netbox-proxbox recorded.
func (c *Client) ProxboxVMIDs(ctx context.Context) (map[int]int, error) {
	rows, err := List[struct {
		Ref
		VM   Link            `json:"virtual_machine"`
		VMID json.RawMessage `json:"proxmox_vm_id"`
	}](ctx, c, ProxboxStates, url.Values{"omit": {"name"}})
	vmids := map[int]int{}
	for _, row := range rows {
		vmids[row.VM.ID], _ = strconv.Atoi(customText(row.VMID))
	}
	return vmids, err
}

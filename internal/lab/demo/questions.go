package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// ask answers an operator's daily questions, each with one of NetBox's filters.
func (t *tour) ask() {
	const vms = "virtualization/virtual-machines/?"
	monthAgo := time.Now().UTC().AddDate(0, -1, 0).Format(time.DateOnly)
	t.say("NetBox now answers an operator's daily questions, each with one filter or one table.")
	t.answer("Which VMs have no backup?", vms+"cf_pvebox_backup=none", "pvebox_vmid")
	t.answer("Whose last backup failed?", vms+"cf_pvebox_backup=failed", "pvebox_last_backup")
	t.answer("What is under HA?", vms+"cf_pvebox_ha=true", "pvebox_ha_state")
	t.answer("Who has a snapshot older than a month?", vms+"cf_pvebox_oldest_snapshot__gt=2000-01-01&cf_pvebox_oldest_snapshot__lt="+monthAgo, "pvebox_oldest_snapshot")
	t.answer("Which storage is nearly full?", "virtualization/clusters/", "pvebox_storages")
	t.answer("Which nodes are behind on updates?", "dcim/devices/?cf_pvebox_version__n=9.1.1", "pvebox_version")
	t.answer("Which VM holds the GPU?", vms+"cf_pvebox_passthrough=nvidia", "pvebox_passthrough")
}

// answer prints one field of each row of a list, which must have some.
func (t *tour) answer(question, list, field string) {
	var page struct {
		Results []struct {
			Name   string
			Fields map[string]json.RawMessage `json:"custom_fields"`
		}
	}
	if reply := t.send(http.MethodGet, list, ""); t.err == nil && (json.Unmarshal(reply, &page) != nil || len(page.Results) == 0) {
		t.err = fmt.Errorf("NetBox has nothing in %s", list)
	}
	t.print("\n" + question + "  /" + list + "\n")
	for _, row := range page.Results {
		value := string(row.Fields[field])
		_ = json.Unmarshal(row.Fields[field], &value) // A number stays as it is.
		if value == "" || value == "null" {
			t.err = cmp.Or(t.err, fmt.Errorf("%s has no %s", row.Name, field))
		}
		if strings.Contains(value, "\n") {
			value = strings.ReplaceAll("\n"+value, "\n", "\n    ")
		}
		t.print(fmt.Sprintf("  %-10s %s: %s\n", row.Name, field, value))
	}
}

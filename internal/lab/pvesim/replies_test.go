package pvesim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

// shape is what the published schema says of a reply.
type shape struct {
	Type       string
	Optional   json.RawMessage
	Enum       []json.RawMessage
	Items      *shape
	Properties map[string]shape
}

var jsonOfType = map[string]*regexp.Regexp{
	"string": regexp.MustCompile(`^"`), "integer": regexp.MustCompile(`^-?\d+$`), "number": regexp.MustCompile(`^-?\d`),
	"boolean": regexp.MustCompile(`^[01]$`), "array": regexp.MustCompile(`^\[`), "object": regexp.MustCompile(`^\{`),
}

func (s shape) problems(at string, value json.RawMessage) (found []string) {
	if form := jsonOfType[s.Type]; form != nil && !form.Match(value) ||
		s.Enum != nil && !slices.ContainsFunc(s.Enum, func(e json.RawMessage) bool { return string(e) == string(value) }) {
		return []string{fmt.Sprintf("%s is %s", at, value)}
	}
	var items []json.RawMessage
	if s.Items != nil && json.Unmarshal(value, &items) == nil {
		for _, item := range items {
			found = append(found, s.Items.problems(at, item)...)
		}
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) == nil {
		for key, property := range s.Properties {
			if field, has := fields[key]; has {
				found = append(found, property.problems(at+"."+key, field)...)
			} else if strings.Trim(string(property.Optional), `"0`) == "" {
				found = append(found, at+"."+key+" is missing")
			}
		}
	}
	return found
}

func TestRepliesFitThePublishedSchema(t *testing.T) {
	// Proxmox's handlers do not check their replies, and differ from the schema in these.
	differs := regexp.MustCompile(`^/cluster/mapping/usb.error is missing|^/cluster/backup.*prune-backups.keep-\w+ is "\d+"`)
	names := strings.NewReplacer("{node}/lxc/{vmid}", "pve2/lxc/102", "{node}", "pve1", "{vmid}", "100", "{storage}", "pbs", "{id}", "nightly")
	for major, own := range map[int]string{8: "/cluster/ha/groups", 9: "/cluster/ha/rules"} {
		text, err := os.ReadFile(filepath.Join(fixtures.Require(t), fmt.Sprintf("api-%d.json", major)))
		must(t, err)
		var api map[string]map[string]struct{ Returns json.RawMessage }
		must(t, json.Unmarshal(text, &api))
		c := start(t, operated(major))
		must(t, c.sim.SetBackupJob(options{"id": "some", "schedule": "sat", "vmid": "100,999"}))
		must(t, c.sim.RunBackup(pvesim.BackupRun{Job: "some"}))
		for path := range strings.FieldsSeq(own + ` /cluster/backup /cluster/backup/{id} /cluster/backup/{id}/included_volumes /cluster/resources
			/cluster/ha/resources /cluster/ha/status/current /cluster/ha/status/manager_status /cluster/replication /nodes/{node}/replication
			/cluster/mapping/pci /cluster/mapping/usb /nodes/{node}/hardware/pci /nodes/{node}/hardware/usb /nodes/{node}/status /nodes/{node}/version
			/nodes/{node}/storage /nodes/{node}/storage/{storage}/status /nodes/{node}/storage/{storage}/content /nodes/{node}/tasks
			/nodes/{node}/qemu/{vmid}/snapshot /nodes/{node}/lxc/{vmid}/snapshot /nodes/{node}/qemu/{vmid}/agent/get-osinfo`) {
			var want shape
			must(t, json.Unmarshal(api[path]["GET"].Returns, &want))
			data := c.ok("GET", names.Replace(path), nil).Data
			if problems := slices.DeleteFunc(want.problems(path, data), differs.MatchString); len(problems) > 0 || len(data) <= len("[]") {
				t.Errorf("Proxmox %d: %s: %v in %s", major, path, problems, data)
			}
		}
	}
}

package demo

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"

	"pvebox/internal/lab/pvesim"
)

const (
	wiki     = 502
	allowAll = "push: {allow: [configure, power, create, ha, backup, replication, firewall, sdn]}"
)

// services builds a VM on a new network, with all that it needs around it.
func (t *tour) services() {
	t.configure(allowAll)
	t.byHand(http.MethodPut, "/cluster/firewall/options", pvesim.Options{"enable": "1"})

	t.say("In NetBox, somebody tags a VLAN and its prefix, and stages the VM wiki there: under HA, backed up, replicated, with a service on port 443.")
	const tagged = `"tags": [{"slug": "pvebox"}, {"slug": "pvebox-managed"}]`
	cluster := t.id("virtualization/clusters/")
	t.send(http.MethodPatch, "virtualization/clusters/"+cluster+"/", `{`+tagged+`, "custom_fields": {"pvebox_resources": {
		"zones": [{"zone": "office", "type": "vlan", "bridge": "vmbr1", "vlan_group": "office"}],
		"backup_jobs": [{"id": "evening", "schedule": "21:00", "storage": "pbs", "prune-backups": "keep-daily=7"}]}}}`)
	group := t.create("ipam/vlan-groups/", `{"name": "office", "slug": "office"}`)
	vlan := t.create("ipam/vlans/", `{"vid": 30, "name": "intranet", "group": `+group+`, "tags": [{"slug": "pvebox-managed"}]}`)
	prefix := t.create("ipam/prefixes/", `{"prefix": "10.0.30.0/24", "vlan": `+vlan+`, "tags": [{"slug": "pvebox-managed"}], "custom_fields": {"pvebox_gateway": "10.0.30.1"}}`)
	vm := t.create("virtualization/virtual-machines/", fmt.Sprintf(`{"name": "wiki", "status": "staged", "cluster": %s, "tags": [{"slug": "pvebox-managed"}],
		"custom_fields": {"pvebox_vmid": %d, "pvebox_network": %s},
		"local_context_data": {"proxmox": {"source": {"clone": "debian-12"}, "storage": "local-zfs", "networks": {"net0": {"firewall": true}},
			"ha": {"nodes": "pve1"}, "backup": "evening", "replication": "pve2", "firewall": {"enable": true, "services": true}}}}`, cluster, wiki, prefix))
	t.create("ipam/services/", `{"name": "https", "protocol": "tcp", "ports": [443], "parent_object_type": "virtualization.virtualmachine", "parent_object_id": `+vm+`}`)

	t.pvebox("sync", "--once")
	t.show(wiki, "net0", "bridge=intranet")
	t.shows("in HA", lineWith(t.proxmox.HA(), "vm:502"), "vm:502")
	t.shows("in the backup job evening", t.proxmox.BackupJobs()["evening"]["vmid"], "502")
	t.shows("as a replication job", lineWith(t.proxmox.Replications(), "502-"), "to pve2")
	t.shows("as a firewall rule", lineWith(t.proxmox.Firewall(wiki).Rules, "ACCEPT"), "-dport 443")
}

func lineWith(lines []string, text string) string {
	for _, line := range lines {
		if strings.Contains(line, text) {
			return line
		}
	}
	return ""
}

// configure gives the rest of the tour a config.
func (t *tour) configure(text string) {
	t.say("The administrator allows more in pvebox's config: " + text)
	t.err = cmp.Or(t.err, os.WriteFile(t.config, []byte(text+"\n"), 0o600))
}

// byHand acts as a person in Proxmox.
func (t *tour) byHand(method, path string, params pvesim.Options) {
	if t.err == nil {
		_, t.err = t.proxmox.Do(method, path, params)
	}
}

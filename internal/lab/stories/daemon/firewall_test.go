package daemon_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
)

func TestAServiceOpensItsPortThroughTheWebhook(t *testing.T) {
	skipIfShort(t)
	needs(t)
	pve := newCluster(t, "ports", "web-01")
	s := serve(t, "push: {allow: [firewall]}\n", pve)
	mustRun(t, "", s.env, binary, "webhook", "install", "--url", s.url)
	for _, id := range listedIDs(t, "extras/event-rules/?name=pvebox") {
		defer netbox(t, http.MethodDelete, fmt.Sprintf("extras/event-rules/%d/", id), "")
	}
	pve.edit(t, 101, tagManaged)
	pve.edit(t, 101, `{"local_context_data": {"proxmox": {"firewall": {"enable": true, "services": true}}}}`)
	eventually(t, "the firewall is on", func() bool { return pve.Firewall(101).Options["enable"] == "1" })
	s.idle()

	service := createRow(t, "ipam/services/", `{"name": "https", "protocol": "tcp", "ports": [443], "virtual_machine": %d,
		"parent_object_type": "virtualization.virtualmachine", "parent_object_id": %[1]d}`, pve.row(t, 101).ID)
	eventually(t, "the port is open", func() bool {
		return slices.Equal(pve.Firewall(101).Rules, []string{"IN ACCEPT -p tcp -dport 443 # pvebox: service https"})
	})
	s.idle()
	netbox(t, http.MethodDelete, fmt.Sprintf("ipam/services/%d/", service), "")
	eventually(t, "the port is closed", func() bool { return len(pve.Firewall(101).Rules) == 0 })
}

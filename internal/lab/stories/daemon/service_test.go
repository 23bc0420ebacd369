package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"pvebox/internal/model"
)

func TestEditReachesProxmoxThroughTheWebhook(t *testing.T) {
	needs(t)
	pve := newCluster(t, "hook", "db-01")
	s := serve(t, "", pve)
	for range 2 {
		t.Log(mustRun(t, "", s.env, binary, "webhook", "install", "--url", s.url))
	}
	var rules struct{ Results []struct{ ID int } }
	must(t, json.Unmarshal(netbox(t, http.MethodGet, "extras/event-rules/", ""), &rules))
	if len(rules.Results) != 1 {
		t.Fatalf("two installs left %d event rules", len(rules.Results))
	}
	defer netbox(t, http.MethodDelete, fmt.Sprintf("extras/event-rules/%d/", rules.Results[0].ID), "")

	pve.edit(t, 101, tagManaged)
	eventually(t, "the VM is managed", func() bool { return s.metric(`pvebox_objects{cluster="hook",kind="qemu",status="synced"}`) == 1 })
	edited := time.Now()
	pve.edit(t, 101, `{"memory": 4096}`)
	eventually(t, "Proxmox has the new memory", func() bool { return pve.Guest(101).Config["memory"] == "4096" })
	t.Logf("the edit reached Proxmox after %v", time.Since(edited).Round(100*time.Millisecond))

	// Two events are the person's; pvebox's answers to them follow.
	eventually(t, "pvebox's own writes have come back", func() bool { return s.metric(`pvebox_webhooks_total{result="accepted"}`) >= 4 })
	time.Sleep(4 * time.Second)
	if woken := s.metric("pvebox_webhook_wakeups_total"); woken != 2 {
		t.Errorf("two edits woke %v passes", woken)
	}
}

func TestEachSideStopsAndComesBack(t *testing.T) {
	skipIfShort(t)
	needs(t)
	pve := newCluster(t, "outage", "db-01", "web-01")
	s := serve(t, "", pve)
	nodes := func(online bool) func() error {
		return func() error {
			for _, node := range pve.NodeNames() {
				must(t, pve.SetNodeOnline(node, online))
			}
			return nil
		}
	}
	for i, side := range []struct {
		name        string
		stop, start func() error
	}{
		{"NetBox", func() error { return lab("stop-web") }, func() error { return lab("start-web") }},
		{"Proxmox", nodes(false), nodes(true)},
	} {
		memory := 4096 << i
		must(t, pve.Set(101, map[string]string{"memory": fmt.Sprint(memory)}))
		must(t, side.stop())
		pass, ready := s.sync(), s.code("/readyz")
		failing := s.metric(`pvebox_sync_last_result{cluster="outage",result="failed"}`)
		must(t, side.start())
		t.Logf("without %s: %s", side.name, pass.Error)
		if !strings.Contains(pass.Error, side.name) || ready != http.StatusServiceUnavailable || failing != 1 {
			t.Errorf("without %s: pass %+v, /readyz %d, failing %v", side.name, pass, ready, failing)
		}

		// Nothing asks for this pass, and the schedule's next is a day away.
		eventually(t, "the daemon has recovered", func() bool { return s.code("/readyz") == http.StatusOK })
		if got := pve.row(t, 101).Memory; got != memory {
			t.Errorf("after %s came back, the row has %d MiB, want %d", side.name, got, memory)
		}
	}
	for _, change := range s.status().Clusters[0].Recent {
		if change.Action == model.ActionOrphan || change.Action == model.ActionDelete {
			t.Errorf("an outage led to %+v", change)
		}
	}
}

func TestFailoverReloadAndStop(t *testing.T) {
	needs(t)
	first, second := newCluster(t, "signal-a", "db-01"), newCluster(t, "signal-b", "db-01")
	s := serve(t, "", first)
	must(t, first.SetNodeOnline("signal-a-pve1", false))
	s.mustSync()

	s.configure("schedul: hourly", first, second)
	must(t, s.Process.Signal(syscall.SIGHUP))
	eventually(t, "the reload is refused", func() bool { return strings.Contains(s.status().ConfigError, `did you mean "schedule"`) })
	s.mustSync()
	mustRun(t, "", s.env, binary, "healthcheck", "--ready")

	s.configure("", first, second)
	must(t, s.Process.Signal(syscall.SIGHUP))
	eventually(t, "the new cluster is there", func() bool { return len(s.status().Clusters) == 2 })
	s.idle()
	second.row(t, 101)

	second.SetLatency(300 * time.Millisecond)
	request(http.MethodPost, s.url+"/api/v1/sync", "", "")
	eventually(t, "a pass runs", func() bool { return s.status().Clusters[1].Running })
	must(t, s.Process.Signal(syscall.SIGTERM))
	must(t, s.Wait())
	if out, err := run("", s.env, binary, "healthcheck"); err == nil {
		t.Errorf("the health check passes without a daemon: %s", out)
	}
}

package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"pvebox/internal/config"
	"pvebox/internal/model"
)

func forClusters(labels ...string) []config.Cluster {
	var clusters []config.Cluster
	for _, label := range labels {
		clusters = append(clusters, config.Cluster{Label: label, Schedule: "TZ=UTC 0 9 * * 1-5"})
	}
	return clusters
}

func newLab() *Metrics {
	m := New("1.0")
	m.SetClusters(forClusters("lab"))
	return m
}

func scrape(m *Metrics) string {
	reply := httptest.NewRecorder()
	m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func expect(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func busyReport() *model.Report {
	web := model.Object{Key: "qemu/101", Name: "web\xff"}
	change := model.Change{Object: web, Target: model.Proxmox, Action: model.ActionUpdate}
	return &model.Report{
		Started: time.Unix(1000, 0), Seconds: 2, Changes: []model.Change{change, change},
		Holds: []model.Hold{
			{Object: web, Status: model.Drifted}, {Object: web, Status: model.Conflict},
			{Object: model.Object{Key: "lxc/7"}, Status: model.Mirrored},
		},
		Guard:       &model.GuardHold{Hash: "abc", Changes: []model.Change{change}},
		Objects:     []model.Count{{Kind: model.KindQEMU, Status: model.Conflict, Count: 1}},
		TokenExpiry: []model.Expiry{{Side: model.NetBox, At: time.Unix(5000, 0)}},
		Tenants:     []model.TenantUse{{Name: "team-a", Here: model.Use{Guests: 2, Memory: 1}, Total: model.Use{Guests: 3}, Quota: model.Quota{model.Guests: 0, model.Disk: 2}}},
		Facts: &model.Facts{
			Backups:     []model.GuestBackup{{Object: web, State: model.BackupFailed}, {State: model.BackupOK}, {State: model.BackupOK}, {State: "forged"}},
			Snapshots:   []model.GuestSnapshots{{Object: web, Oldest: time.Unix(100, 0)}, {Oldest: time.Unix(200, 0)}},
			Replication: []model.GuestReplication{{Object: web, Failing: true}, {}, {}},
			Storages:    []model.StorageUse{{Name: "nfs", Used: 9, Total: 10}, {Name: "local", Node: "pve\xff", Used: 1, Total: 4}},
			Unread:      []model.UnreadFacts{{Group: model.FactHA, Reason: "denied"}},
		},
	}
}

func TestFailedPassKeepsWhatTheLastGoodOneSaw(t *testing.T) {
	m := newLab()
	expect(t, scrape(m), `pvebox_sync_runs_total{cluster="lab",result="failed"} 0`, `pvebox_sync_interval_seconds{cluster="lab"} 259200`)
	m.Pass("lab", busyReport())
	m.Pass("lab", busyReport())
	m.Pass("lab", &model.Report{Error: "down", Started: time.Unix(2000, 0)})
	m.Call("lab", model.Call{Side: model.NetBox, Method: http.MethodPatch})
	text := scrape(m)
	expect(t, text,
		`pvebox_sync_runs_total{cluster="lab",result="ok"} 2`,
		`pvebox_sync_last_result{cluster="lab",result="failed"} 1`,
		`pvebox_sync_last_success_timestamp_seconds{cluster="lab"} 1002`,
		`pvebox_changes_total{action="update",cluster="lab",kind="qemu",target="proxmox"} 4`,
		`pvebox_objects{cluster="lab",kind="qemu",status="conflict"} 1`,
		`pvebox_object_problem{cluster="lab",key="qemu/101",name="web?",status="conflict"} 1`,
		`pvebox_guard_trips_total{cluster="lab"} 1`,
		`pvebox_guard_held_changes{cluster="lab"} 1`,
		`pvebox_token_expiry_timestamp_seconds{cluster="lab",side="netbox"} 5000`,
		`pvebox_api_requests_total{cluster="lab",code="none",method="PATCH",side="netbox"} 1`)
	if n := strings.Count(text, "pvebox_object_problem{"); n != 1 {
		t.Errorf("%d objects are named, want 1", n)
	}

	m.Pass("lab", &model.Report{})
	if text := scrape(m); strings.Contains(text, "pvebox_object_problem{") || strings.Contains(text, "pvebox_token_expiry_timestamp_seconds{") {
		t.Error("a healthy pass left old series behind")
	}
}

func TestFactsAreCountedAndNameNoGuest(t *testing.T) {
	m := newLab()
	if strings.Contains(scrape(m), "pvebox_backup_guests") {
		t.Error("guests are counted before any pass has seen them")
	}
	m.Pass("lab", busyReport())
	m.Pass("lab", &model.Report{Facts: busyReport().Facts})
	m.Pass("lab", &model.Report{})
	m.Pass("lab", &model.Report{Error: "down", Facts: &model.Facts{}})
	text := scrape(m)
	expect(t, text,
		`pvebox_backup_guests{cluster="lab",state="failed"} 1`,
		`pvebox_backup_guests{cluster="lab",state="ok"} 2`,
		`pvebox_backup_guests{cluster="lab",state="none"} 0`,
		`pvebox_snapshot_guests{cluster="lab"} 2`,
		`pvebox_snapshot_oldest_timestamp_seconds{cluster="lab"} 100`,
		`pvebox_replication_guests{cluster="lab",state="failing"} 1`,
		`pvebox_replication_guests{cluster="lab",state="ok"} 2`,
		`pvebox_storage_used_bytes{cluster="lab",node="",storage="nfs"} 9`,
		`pvebox_storage_size_bytes{cluster="lab",node="pve?",storage="local"} 4`,
		`pvebox_facts_unread{cluster="lab",group="ha"} 1`,
		`pvebox_facts_unread{cluster="lab",group="backups"} 0`)
	for _, word := range []string{`"web?"`, "forged", "denied"} {
		if strings.Contains(text, word) {
			t.Errorf("a label holds %s", word)
		}
	}

	m.Pass("lab", &model.Report{Facts: &model.Facts{}})
	text = scrape(m)
	expect(t, text, `pvebox_backup_guests{cluster="lab",state="failed"} 0`, `pvebox_facts_unread{cluster="lab",group="ha"} 0`)
	if strings.Contains(text, "pvebox_snapshot_oldest") || strings.Contains(text, "pvebox_storage") {
		t.Error("a snapshot or storage that is gone left its series behind")
	}
}

func TestDryRunCountsNoChange(t *testing.T) {
	m, r := newLab(), busyReport()
	r.DryRun = true
	m.Pass("lab", r)
	m.Pass("lab", r)
	expect(t, scrape(m), `pvebox_planned_changes{cluster="lab",target="proxmox"} 2`,
		`pvebox_changes_total{action="update",cluster="lab",kind="qemu",target="proxmox"} 0`)
}

func TestNamedObjectsAreCappedWorstFirst(t *testing.T) {
	m, r := newLab(), &model.Report{}
	for vmid := range 200 {
		r.Holds = append(r.Holds, model.Hold{Object: model.Object{Key: model.GuestKey(model.KindQEMU, vmid)}, Status: model.Drifted})
	}
	r.Holds[199].Status = model.Failed
	m.Pass("lab", r)
	text := scrape(m)
	expect(t, text, `pvebox_object_problem{cluster="lab",key="qemu/199",name="",status="failed"} 1`)
	if n := strings.Count(text, "pvebox_object_problem{"); n != maxProblems {
		t.Errorf("%d objects are named, want %d", n, maxProblems)
	}
}

func TestRemovedClusterLeavesNoSeries(t *testing.T) {
	m := newLab()
	m.Pass("lab", busyReport())
	m.SetClusters(forClusters("other"))
	m.Pass("lab", busyReport())
	if text := scrape(m); strings.Contains(text, `"lab"`) {
		t.Errorf("still there:\n%s", text)
	}
}

func TestNamesAreWellFormed(t *testing.T) {
	m := newLab()
	m.Daemon()
	m.Pass("lab", busyReport())
	if problems, err := testutil.GatherAndLint(m); err != nil || len(problems) > 0 {
		t.Errorf("%v %v", problems, err)
	}
	families, _ := m.Gather()
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "pvebox_") {
			t.Errorf("%s lacks the prefix", family.GetName())
		}
	}
}

func TestTextfileKeepsTheLastSuccess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pvebox.prom")
	for _, r := range []*model.Report{busyReport(), {Error: "down"}, {Error: "down"}} {
		m := newLab()
		m.Pass("lab", r)
		if err := m.WriteFile(path); err != nil {
			t.Fatal(err)
		}
	}
	text, _ := os.ReadFile(path)
	expect(t, string(text), `pvebox_sync_last_success_timestamp_seconds{cluster="lab"} 1002`, `pvebox_sync_last_result{cluster="lab",result="failed"} 1`)
}

package daemon_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
)

// query returns how many series an expression gives, or -1 for an error.
func query(prometheus, expr string) int {
	var reply struct {
		Data struct{ Result []json.RawMessage }
	}
	status, body := request(http.MethodGet, prometheus+"/api/v1/query?query="+url.QueryEscape(expr), "", "")
	if status != http.StatusOK || json.Unmarshal(body, &reply) != nil {
		return -1
	}
	return len(reply.Data.Result)
}

func startPrometheus(t *testing.T, target, rules string) string {
	dir, address := t.TempDir(), freeAddress(t)
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: pvebox, static_configs: [{targets: [%q]}]}]
`, rules, strings.TrimPrefix(target, "http://")), 0o600))
	background(t, command(dir, nil, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address))
	return "http://" + address
}

func TestPrometheusHasAllThatTheRulesAndTheDashboardUse(t *testing.T) {
	needs(t, "prometheus", "promtool")
	pve := newCluster(t, "scraped", "db-01")
	// Three series exist only for a token that expires, an object in trouble and a snapshot.
	_, err := pve.Do(http.MethodPut, "/access/users/pvebox@pve/token/sync", pvesim.Options{"expire": fmt.Sprint(time.Now().Add(72 * time.Hour).Unix())})
	must(t, err)
	must(t, pve.AddSnapshot(101, pvesim.Snapshot{Name: "old", Taken: time.Now().AddDate(0, -2, 0)}))
	must(t, pve.SetUsage(pvesim.Usage{Storage: "shared", Percent: 90}))
	s := serve(t, "push: {allow: []}", pve)
	pve.edit(t, 101, tagManaged)
	s.mustSync()
	pve.edit(t, 101, `{"memory": 4096}`)
	s.mustSync()

	_, scrape := request(http.MethodGet, s.url+"/metrics", "", "")
	check := command("", nil, "promtool", "check", "metrics")
	check.Stdin = bytes.NewReader(scrape)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}

	monitoring := filepath.Join(checkout, "deploy/monitoring")
	prometheus := startPrometheus(t, s.url, filepath.Join(monitoring, "alerts.yaml"))
	eventually(t, "Prometheus has scraped the daemon", func() bool { return query(prometheus, `count_over_time((up == 1)[1m:1s]) > 2`) == 1 })
	rules, err := os.ReadFile(filepath.Join(monitoring, "alerts.yaml"))
	must(t, err)
	dashboard, err := os.ReadFile(filepath.Join(monitoring, "dashboard.json"))
	must(t, err)
	names := regexp.MustCompile(`pvebox_\w+`).FindAllString(string(rules)+string(dashboard), -1)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if query(prometheus, name) < 1 {
			t.Errorf("Prometheus has no %s", name)
		}
	}

	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(dashboard, &board))
	variables := strings.NewReplacer("$cluster", "scraped", "$__rate_interval", "1m", "$__interval", "1m")
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			if query(prometheus, variables.Replace(target.Expr)) < 1 {
				t.Errorf("the dashboard's query gives nothing: %s", target.Expr)
			}
		}
	}
	if query(prometheus, `ALERTS{alertname="PveboxObjectHeld",name="db-01"} or ALERTS{alertname="PveboxTokenExpiring"}`) != 2 {
		t.Error("the held VM and the expiring token do not each start an alert")
	}
	if query(prometheus, `ALERTS{alertname=~"PveboxSnapshotOld|PveboxBackupNotScheduled|PveboxStorage.*Full"}`) != 3 {
		t.Error("the old snapshot, the missing backup job and the shared storage do not each start one alert")
	}
}

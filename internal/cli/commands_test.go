package cli

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pvebox/internal/daemon"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// lab is both sides, with the variables set to reach them.
type lab struct {
	t   *testing.T
	nb  *nbsim.Server
	pve *pvesim.Sim
}

func startCluster(t *testing.T, name string) *pvesim.Sim {
	return pvesim.StartTest(t, pvesim.Spec{Cluster: name, Nodes: []pvesim.Node{{Name: name + "1"}}, Guests: []pvesim.Guest{
		{VMID: 101, Config: pvesim.Options{"name": "db-01", "memory": "2048"}},
		{VMID: 102, Config: pvesim.Options{"name": "web-01", "memory": "1024"}},
	}})
}

func newLab(t *testing.T) *lab {
	isolate(t)
	nb, err := nbsim.Start(nbsim.Options{})
	l := &lab{t: t, nb: nb, pve: startCluster(t, "lab")}
	l.must(err)
	t.Cleanup(func() { nb.Close() })
	t.Setenv("PVEBOX_NETBOX_URL", nb.URL)
	t.Setenv("PVEBOX_NETBOX_TOKEN", nb.Token)
	t.Setenv("PVEBOX_PROXMOX_URL", l.pve.URL())
	t.Setenv("PVEBOX_PROXMOX_TOKEN", l.pve.Token())
	t.Setenv("PVEBOX_PROXMOX_FINGERPRINT", l.pve.Fingerprints()[0])
	return l
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// edit changes a VM's row as a person would, at the link that explain gives.
func (l *lab) edit(name, body string) {
	l.t.Helper()
	path := regexp.MustCompile(`/virtualization/virtual-machines/\d+/`).FindString(pvebox(l.t, "explain "+name).stdout)
	req, err := http.NewRequest(http.MethodPatch, l.nb.URL+"/api"+path, strings.NewReader(body))
	l.must(err)
	req.Header = http.Header{"Authorization": {"Token " + l.nb.Token}, "Content-Type": {"application/json"}}
	reply, err := http.DefaultClient.Do(req)
	l.must(err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		l.t.Fatalf("edit %s at %q: %s", name, path, reply.Status)
	}
}

func TestPlanThenSyncThenQuiet(t *testing.T) {
	l := newLab(t)
	expect(t, "plan --exit-code", outcome{code: 3, stdout: "+ qemu/101 db-01"})
	var plan daemon.Plan
	l.must(json.Unmarshal([]byte(expect(t, "plan -o json", outcome{}).stdout), &plan))
	if len(plan.Clusters) != 1 || !plan.Clusters[0].DryRun || len(plan.Clusters[0].Changes) == 0 || len(l.nb.Writes()) > 0 {
		t.Errorf("plan: %+v, with %d writes", plan, len(l.nb.Writes()))
	}

	file := filepath.Join(t.TempDir(), "pvebox.prom")
	expect(t, "sync --once --metrics-file "+file, outcome{stdout: " created"})
	if text, _ := os.ReadFile(file); !strings.Contains(string(text), `pvebox_objects{cluster="127.0.0.1",kind="qemu",status="mirrored"} 2`) {
		t.Errorf("the metrics file:\n%s", text)
	}
	expect(t, "plan --exit-code", outcome{stdout: "No changes."})

	for _, vmid := range []int{101, 102} {
		l.must(l.pve.Set(vmid, pvesim.Options{"memory": "4096"}))
	}
	expect(t, "sync --once --only 102", outcome{stdout: "1 updated"})
	expect(t, "plan", outcome{stdout: "~ qemu/101 db-01"})
}

func TestExplainAndResolveAConflict(t *testing.T) {
	l := newLab(t)
	expect(t, "sync --once", outcome{})
	l.edit("db-01", `{"tags": [{"name": "pvebox"}, {"name": "pvebox-managed"}]}`)
	expect(t, "sync --once", outcome{})
	l.edit("101", `{"memory": 8192}`)
	l.must(l.pve.Set(101, pvesim.Options{"memory": "4096"}))

	expect(t, "sync --once --on-drift adopt", outcome{stdout: "! qemu/101 db-01: conflict"})
	expect(t, "explain qemu/101 -o json", outcome{stdout: `"managed": true`})
	expect(t, "explain nobody", outcome{code: 1, stderr: `no object is called "nobody"`})
	expect(t, "resolve db-01 --use netbox --field memroy", outcome{code: 2, stderr: `did you mean "memory"`})
	expect(t, "resolve db-01 --use proxmox --field memory", outcome{stdout: "8192 -> 4096"})
	expect(t, "plan", outcome{stdout: "No changes."})
	if writes := l.pve.Writes(); len(writes) > 0 {
		t.Errorf("Proxmox was written: %v", writes)
	}
}

func TestHeldPlanGoesThroughWithItsHash(t *testing.T) {
	l := newLab(t)
	expect(t, "sync --once", outcome{})
	l.must(l.pve.Destroy(101))
	l.must(l.pve.Destroy(102))
	expect(t, "plan --exit-code", outcome{code: 3, stdout: "- qemu/101 db-01: orphan"})
	held := expect(t, "sync --once", outcome{stdout: "2 held"})
	expect(t, "sync --once --accept 000000", outcome{stdout: "2 held"})
	expect(t, regexp.MustCompile(`sync --once --accept \w+`).FindString(held.stdout), outcome{stdout: "2 orphaned"})
}

func TestHungClusterFailsByNameAndSpoilsNoOther(t *testing.T) {
	l := newLab(t)
	// It takes connections into its backlog, and never answers.
	hung, err := net.Listen("tcp", "127.0.0.1:0")
	l.must(err)
	defer hung.Close()
	text := fmt.Sprintf("clusters:\n  - {name: hung, url: %q, token: a@b!c=d, timeout: 200ms}\n", hung.Addr())
	for _, name := range []string{"east", "west"} {
		sim := startCluster(t, name)
		text += fmt.Sprintf("  - {name: %s, url: %q, token: %q, fingerprint: %q}\n", name, sim.URL(), sim.Token(), sim.Fingerprints()[0])
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	l.must(os.WriteFile(path, []byte(text), 0o600))
	t.Setenv("PVEBOX_CONFIG", path)

	expect(t, "sync --once", outcome{code: 1, stdout: "west: ", stderr: "pvebox: hung: "})
	expect(t, "plan --exit-code --cluster EAST,west", outcome{stdout: "== west =="})
	expect(t, "resolve db-01 --use netbox --cluster east,west", outcome{code: 2, stderr: "more than one cluster (east, west)"})
}

func TestWebhookInstallNeedsNoProxmox(t *testing.T) {
	newLab(t)
	for _, name := range []string{"URL", "TOKEN", "FINGERPRINT"} {
		t.Setenv("PVEBOX_PROXMOX_"+name, "")
	}
	t.Setenv("PVEBOX_WEBHOOK_SECRET", "secret")
	expect(t, "webhook install --url 127.0.0.1:1", outcome{stdout: "created the webhook"})
}

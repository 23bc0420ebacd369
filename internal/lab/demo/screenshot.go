package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"pvebox/internal/daemon"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// Screenshot saves a picture of the status page with two clusters: one with pushes,
// drift, a conflict and a failed backup, and one whose plan a guard holds.
func Screenshot(ctx context.Context, binary, path string) error {
	dir, err := os.MkdirTemp("", "pvebox-screenshot-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	nb, err := nbsim.Start(nbsim.Options{NoLog: true})
	if err != nil {
		return err
	}
	defer nb.Close()

	settings := fmt.Sprintf("netbox: {url: %q, token: %q}\npush: {on_drift: adopt}\nschedule: '@every 24h'\nclusters:\n", nb.URL, nb.Token)
	for i, c := range []struct {
		name   string
		guests []string
		edit   func(*tour)
	}{
		{"fra1", []string{"db-01", "mail-01", "web-01", "web-02", "web-03", "git", "dns-01", "dns-02"}, (*tour).editBothSides},
		{"ams1", []string{"cache-01", "cache-02"}, (*tour).loseAllGuests},
	} {
		sim, err := pvesim.Start(smallCluster(c.name, i+1, c.guests))
		if err != nil {
			return err
		}
		defer sim.Close()
		t := &tour{Lab: &Lab{proxmox: sim, netbox: nb}, ctx: ctx, binary: binary, config: os.DevNull, out: io.Discard}
		// A first pass outside the daemon keeps its rows out of the recent changes.
		t.pvebox("sync", "--once")
		if c.edit(t); t.err != nil {
			return t.err
		}
		settings += fmt.Sprintf("  - {name: %s, url: %q, token: %q, fingerprint: %q}\n", c.name, sim.URL(), sim.Token(), sim.Fingerprints()[0])
	}
	configPath := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(configPath, []byte(settings), 0o600); err != nil {
		return err
	}
	return photograph(ctx, binary, configPath, path)
}

// smallCluster has two nodes in a subnet of their own, and a running VM for each name from VMID 101 up.
func smallCluster(name string, subnet int, guests []string) pvesim.Spec {
	spec := pvesim.Spec{Cluster: name}
	for n := 1; n <= 2; n++ {
		spec.Nodes = append(spec.Nodes, pvesim.Node{Name: fmt.Sprintf("%s-pve%d", name, n), Address: fmt.Sprintf("10.200.%d.%d/24", subnet, n)})
	}
	for i, guest := range guests {
		spec.Guests = append(spec.Guests, pvesim.Guest{VMID: 101 + i, Running: true, Config: pvesim.Options{"name": guest, "memory": "2048", "cores": "2"}})
	}
	spec.Usage = []pvesim.Usage{{Storage: "shared", Size: 4 << 40, Percent: 84}}
	lastRun := time.Now().UTC().Add(-5 * time.Hour)
	spec.BackupJobs = []pvesim.Options{{"id": "nightly", "schedule": lastRun.Format("15:04"), "all": "1"}}
	spec.Backups = []pvesim.BackupRun{{At: lastRun.AddDate(0, 0, -1)}, {At: lastRun, Fail: map[int]string{106: "Input/output error"}}}
	return spec
}

func (t *tour) editBothSides() {
	const vms = "virtualization/virtual-machines/"
	edit := func(name, body string) { t.send(http.MethodPatch, vms+t.id(vms+"?name="+name)+"/", body) }
	for _, name := range []string{"db-01", "mail-01", "web-01", "web-02"} {
		edit(name, `{"tags": [{"slug": "pvebox"}, {"slug": "pvebox-managed"}]}`)
	}
	t.pvebox("sync", "--once")
	edit("db-01", `{"vcpus": 4}`)
	edit("mail-01", `{"memory": 8192}`)
	edit("web-01", `{"name": "shop-01"}`)
	t.err = errors.Join(t.err, t.proxmox.Set(102, pvesim.Options{"memory": "4096"}), t.proxmox.Set(106, pvesim.Options{"memory": "6144"}),
		t.proxmox.SetUsage(pvesim.Usage{Storage: "shared", Percent: 91}))
}

func (t *tour) loseAllGuests() {
	for _, g := range t.proxmox.Guests() {
		t.err = errors.Join(t.err, t.proxmox.Power(g.VMID, pvesim.PowerOff), t.proxmox.Destroy(g.VMID))
	}
}

// photograph runs the daemon until each cluster has had a pass, and has Chromium save its page.
func photograph(ctx context.Context, binary, configPath, path string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := free.Addr().String()
	free.Close()

	service := exec.CommandContext(ctx, binary, "sync", "--config", configPath, "--log-level", "error")
	service.Env, service.Stderr = []string{"PVEBOX_LISTEN=" + address}, os.Stderr
	if err := service.Start(); err != nil {
		return err
	}
	defer func() {
		cancel()
		_ = service.Wait() // It was killed.
	}()
	for !isIdle("http://" + address) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for the daemon's first passes: %w", ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
	out, err := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars",
		"--user-data-dir="+filepath.Join(filepath.Dir(configPath), "chromium"), "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1100,1160", "--force-device-scale-factor=1.5", "--screenshot="+path, "http://"+address).CombinedOutput()
	if err != nil {
		return fmt.Errorf("chromium: %w\n%s", err, out)
	}
	return nil
}

// isIdle reports whether a daemon answers, and has no pass running or queued.
func isIdle(base string) bool {
	reply, err := (&http.Client{Timeout: 5 * time.Second}).Get(base + "/api/v1/status")
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	var status daemon.Status
	return json.NewDecoder(reply.Body).Decode(&status) == nil &&
		!slices.ContainsFunc(status.Clusters, func(c daemon.ClusterStatus) bool { return c.Running || c.Queued })
}

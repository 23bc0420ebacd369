package daemon_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pvebox/internal/daemon"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/model"
)

// cluster is a simulated Proxmox whose names no other test uses.
type cluster struct {
	*pvesim.Sim
	name string
}

// newCluster has a running VM for each name, from VMID 101 up.
func newCluster(t *testing.T, name string, guests ...string) cluster {
	spec := pvesim.Spec{Cluster: name, Nodes: []pvesim.Node{{Name: name + "-pve1"}, {Name: name + "-pve2"}}}
	clusters++
	for i := range spec.Nodes {
		spec.Nodes[i].Address = fmt.Sprintf("10.200.%d.%d/24", clusters, i+1)
	}
	for i, guest := range guests {
		spec.Guests = append(spec.Guests, pvesim.Guest{
			VMID: 101 + i, Running: true, Config: pvesim.Options{"name": guest, "memory": "2048", "cores": "2"},
		})
	}
	return cluster{pvesim.StartTest(t, spec), name}
}

var clusters int

// addTemplate adds debian-12, with the VMID 900.
func (c cluster) addTemplate(t *testing.T) {
	t.Helper()
	_, err := c.AddGuest(pvesim.Guest{VMID: 900, Config: pvesim.Options{
		"name": "debian-12", "template": "1", "memory": "1024", "ostype": "l26", "boot": "order=scsi0",
		"scsi0": "shared:900/base-900-disk-0.qcow2,size=4G", "ide2": "shared:900/vm-900-cloudinit.qcow2,media=cdrom",
		"net0": "virtio=BC:24:11:00:09:00,bridge=vmbr1,tag=10",
	}})
	must(t, err)
}

// variables are the four that are enough, and the simulator's certificate.
func (c cluster) variables() []string {
	return []string{
		"PVEBOX_NETBOX_URL=" + netboxURL, "PVEBOX_NETBOX_TOKEN=" + netboxToken,
		"PVEBOX_PROXMOX_URL=" + c.URL(), "PVEBOX_PROXMOX_TOKEN=" + c.Token(),
		"PVEBOX_PROXMOX_FINGERPRINT=" + strings.Join(c.Fingerprints(), ","),
	}
}

// entry is the cluster in a config file.
func (c cluster) entry() string {
	return fmt.Sprintf("  - {name: %s, urls: [%s], token: %q, fingerprint: [%s]}\n",
		c.name, strings.Join(c.URLs(), ", "), c.Token(), strings.Join(c.Fingerprints(), ", "))
}

type vmRow struct {
	ID     int
	Memory int
}

func (c cluster) row(t *testing.T, vmid int) vmRow {
	t.Helper()
	var page struct{ Results []vmRow }
	query := fmt.Sprintf("virtualization/virtual-machines/?cluster=%s&cf_pvebox_vmid=%d", c.name, vmid)
	must(t, json.Unmarshal(netbox(t, http.MethodGet, query, ""), &page))
	if len(page.Results) != 1 {
		t.Fatalf("NetBox has %d rows for VM %d of %s", len(page.Results), vmid, c.name)
	}
	return page.Results[0]
}

// edit changes a VM's row as a person would.
func (c cluster) edit(t *testing.T, vmid int, body string) {
	t.Helper()
	netbox(t, http.MethodPatch, fmt.Sprintf("virtualization/virtual-machines/%d/", c.row(t, vmid).ID), body)
}

const tagManaged = `{"tags": [{"name": "pvebox"}, {"name": "pvebox-managed"}]}`

func netbox(t *testing.T, method, path, body string) []byte {
	t.Helper()
	status, reply := request(method, netboxURL+"/api/"+path, body, "Token "+netboxToken)
	if status/100 != 2 {
		t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

// create adds a row as NetBox's administrator, and returns its id.
func create(t *testing.T, path, body string, values ...any) int {
	t.Helper()
	var row struct{ ID int }
	must(t, json.Unmarshal(netbox(t, http.MethodPost, path+"/", fmt.Sprintf(body, values...)), &row))
	return row.ID
}

// request gives status 0, and the error as the body, if there is no reply.
func request(method, url, body, authorization string) (int, []byte) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, []byte(err.Error())
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer reply.Body.Close()
	data, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, data
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// background starts a program, stops it with the test, and shows its log on a failure.
func background(t *testing.T, cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		log.Close()
		text, _ := os.ReadFile(log.Name())
		if _, race, found := strings.Cut(string(text), "WARNING: DATA RACE"); found {
			t.Errorf("%s has a data race:%.6000s", cmd.Path, race)
		}
		if t.Failed() {
			t.Logf("log of %s:\n%s", cmd.Path, text[max(len(text)-6000, 0):])
		}
	})
}

// service is a running "pvebox sync", on a schedule of once a day.
type service struct {
	*exec.Cmd
	t           *testing.T
	url, config string
	env         []string
}

func serve(t *testing.T, settings string, list ...cluster) *service {
	s := newService(t, settings, list...)
	s.start()
	return s
}

func newService(t *testing.T, settings string, list ...cluster) *service {
	address := freeAddress(t)
	s := &service{t: t, url: "http://" + address, config: filepath.Join(t.TempDir(), "config.yaml")}
	s.env = []string{
		"PVEBOX_NETBOX_URL=" + netboxURL, "PVEBOX_NETBOX_TOKEN=" + netboxToken, "PVEBOX_CONFIG=" + s.config,
		"PVEBOX_LISTEN=" + address, "PVEBOX_SCHEDULE=@every 24h", "PVEBOX_WEBHOOK_SECRET=test-secret",
	}
	s.configure(settings, list...)
	return s
}

func (s *service) start() {
	s.Cmd = command("", s.env, binary, "sync")
	background(s.t, s.Cmd)
	eventually(s.t, "the daemon answers", func() bool { return s.code("/healthz") == http.StatusOK })
	s.idle()
}

func (s *service) configure(settings string, list ...cluster) {
	text := settings + "\nclusters:\n"
	for _, c := range list {
		text += c.entry()
	}
	must(s.t, os.WriteFile(s.config, []byte(text), 0o600))
}

func (s *service) code(path string) int {
	status, _ := request(http.MethodGet, s.url+path, "", "")
	return status
}

func (s *service) status() (status daemon.Status) {
	s.t.Helper()
	_, body := request(http.MethodGet, s.url+"/api/v1/status", "", "")
	must(s.t, json.Unmarshal(body, &status))
	return status
}

func (s *service) idle() {
	s.t.Helper()
	eventually(s.t, "no pass runs", func() bool {
		for _, c := range s.status().Clusters {
			if c.Running || c.Queued {
				return false
			}
		}
		return true
	})
}

// sync runs a pass, and returns how the first cluster's went.
func (s *service) sync() *daemon.PassStatus {
	s.t.Helper()
	if status, body := request(http.MethodPost, s.url+"/api/v1/sync", "", ""); status != http.StatusAccepted {
		s.t.Fatalf("sync: %d %s", status, body)
	}
	s.idle()
	return s.status().Clusters[0].LastPass
}

func (s *service) mustSync() {
	s.t.Helper()
	if pass := s.sync(); pass.Result == model.ResultFailed {
		s.t.Fatal(pass.Error)
	}
}

func (s *service) metric(series string) float64 {
	s.t.Helper()
	_, body := request(http.MethodGet, s.url+"/metrics", "", "")
	_, rest, _ := strings.Cut(string(body), "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.t.Fatalf("there is no series %s", series)
	}
	return value
}

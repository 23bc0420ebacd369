package pvesim_test

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

const (
	vm = "/nodes/pve1/qemu/100"
	ct = "/nodes/pve1/lxc/101"
)

// twoGuests has the running VM 100 and the running container 101, on pve1.
func twoGuests() pvesim.Spec {
	return pvesim.Spec{Guests: []pvesim.Guest{
		{VMID: 100, Running: true, Config: options{
			"name": "web1", "memory": "2048", "agent": "1", "ipconfig0": "ip=192.0.2.5/24", "boot": "order=scsi0",
			"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=10", "scsi0": "local-lvm:vm-100-disk-0,size=32G",
			"ide2": "local-lvm:vm-100-cloudinit,media=cdrom",
		}},
		{VMID: 101, Kind: pvesim.LXC, Running: true, Config: options{
			"hostname": "ct1", "rootfs": "local-lvm:vm-101-disk-0,size=8G",
			"net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:02,ip=dhcp,tag=10,type=veth",
		}},
	}}
}

func TestEachNodeHasItsOwnCertificate(t *testing.T) {
	c := start(t, pvesim.Spec{})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.sim.CAPEM())
	listed := c.index("node", "/nodes", nil)
	for i, url := range c.sim.URLs() {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(url, "https://"), &tls.Config{RootCAs: roots})
		must(t, err)
		seen := strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(conn.ConnectionState().PeerCertificates[0].Raw)), " ", ":")
		must(t, conn.Close())
		equal(t, "fingerprint", c.sim.Fingerprints()[i], seen)
		equal(t, "listed fingerprint", listed[c.sim.NodeNames()[i]]["ssl_fingerprint"], seen)
	}
	equal(t, "shared certificate", c.sim.Fingerprints()[0] == c.sim.Fingerprints()[1], false)
}

func TestChecksComeInOrder(t *testing.T) {
	c := start(t, twoGuests())
	must(t, c.sim.SetNodeOnline("pve2", false))
	bad, far := options{"colour": "red"}, "/nodes/pve2/qemu/100/config"
	r := c.with("a@pve!b=wrong").call("GET", "/nowhere", nil)
	equal(t, "bad token", []string{fmt.Sprint(r.Status), r.Body}, []string{"401", ""})
	c.fails(501, "not implemented", "GET", "/nowhere", nil)
	c.granted("blind@pve!t1").fails(403, "Permission check failed (/vms/100, VM.Config", "PUT", far, bad)
	c.fails(595, "No route", "PUT", far, bad)
	c.fails(400, "colour: property is not defined", "PUT", "/nodes/pve1/qemu/999/config", bad)
	r = c.call("GET", "/nodes/pve1/qemu/999/config", nil)
	const missing = "Configuration file 'nodes/pve1/qemu-server/999.conf' does not exist"
	equal(t, "reason and message", []string{r.Reason, r.Message}, []string{missing, missing + "\n"})
}

func TestPublishedSchemaChecksEveryRoute(t *testing.T) {
	c := start(t, pvesim.Spec{DataDir: fixtures.Require(t)})
	c.fails(400, "enumeration", "GET", "/cluster/resources", options{"type": "guest"})
	c.fails(400, "not defined", "GET", "/version", options{"verbose": "1"})
}

func TestBodies(t *testing.T) {
	c := start(t, twoGuests())
	const form = "application/x-www-form-urlencoded"
	equal(t, "JSON", c.send("PUT", vm+"/config", "application/json", strings.NewReader(`{"onboot":true,"cpuunits":50,"tags":"b;a"}`)).Status, 200)
	config := c.sim.Guest(100).Current
	equal(t, "values", []string{config["onboot"], config["cpuunits"], config["tags"]}, []string{"1", "50", "a;b"})
	equal(t, "a bare semicolon", c.send("PUT", vm+"/config", form, strings.NewReader("tags=a;b")).Status, 400)
	equal(t, "chunked", c.send("PUT", vm+"/config", form, io.MultiReader(strings.NewReader("onboot=1"))).Status, 501)
	equal(t, "body on DELETE", c.send("DELETE", vm, form, strings.NewReader("purge=1")).Status, 501)
	equal(t, "too large", c.send("PUT", vm+"/config", form, strings.NewReader(strings.Repeat("a", 513<<10))).Status, 501)
	c.fails(500, "line feed", "PUT", vm+"/config", options{"ciuser": "a\nargs: x"})
}

func TestTickets(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(401, "authentication failure", "POST", "/access/ticket", options{"username": pvesim.RootUser, "password": "wrong"})
	root := c.asRoot()
	root.ok("PUT", vm+"/config", options{"affinity": "0"})
	c.granted("root@pam!t1", pvesim.Grant{Role: "Administrator"}).fails(500, "only root", "PUT", vm+"/config", options{"affinity": "1"})
	root.header.Del("CSRFPreventionToken")
	root.fails(401, "csrf", "PUT", vm+"/config", options{"onboot": "1"})
	root.ok("GET", "/version", nil)
	c.sim.Advance(2 * time.Hour)
	root.fails(401, "invalid PVE ticket", "GET", "/version", nil)
}

func TestFaultsAndLog(t *testing.T) {
	c := start(t, twoGuests())
	for _, f := range []struct {
		status  int
		written bool
	}{{500, false}, {595, false}, {596, true}} {
		c.sim.Inject(pvesim.Fault{Method: "PUT", Path: "/100/config", Status: f.status})
		c.ok("GET", vm+"/config", nil)
		c.fails(f.status, "", "PUT", vm+"/config", options{"name": "web2", "cipassword": "hidden-text"})
		equal(t, fmt.Sprint("written after ", f.status), c.sim.Guest(100).Config["name"] == "web2", f.written)
	}
	must(t, c.sim.Set(100, options{"name": "web3"}))
	writes := c.sim.Writes()
	equal(t, "requests and writes", []int{c.sim.RequestCount(), len(writes)}, []int{6, 3})
	equal(t, "entry", writes[1].String(), `PUT `+vm+`/config cipassword="**********" name="web2" -> 595 Connection refused`)

	cancel := c.sim.Inject(pvesim.Fault{Skip: 1, Times: -1, Status: 502})
	c.ok("GET", "/version", nil)
	c.fails(502, "Bad Gateway", "GET", "/version", nil)
	c.fails(502, "Bad Gateway", "GET", "/version", nil)
	cancel()
	c.ok("GET", "/version", nil)
}

func TestHandlerWorksWithoutAConnection(t *testing.T) {
	sim := pvesim.StartTest(t, pvesim.Spec{})
	request, recorder := httptest.NewRequest(http.MethodGet, "/api2/json"+vm+"/config", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "PVEAPIToken="+sim.Token())
	sim.Handler().ServeHTTP(recorder, request)
	if recorder.Code != 500 || !strings.Contains(recorder.Body.String(), "does not exist") {
		t.Errorf("got %d %s", recorder.Code, recorder.Body)
	}
}

func TestCountsRequestsInFlight(t *testing.T) {
	c := start(t, pvesim.Spec{Latency: time.Hour})
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if reply, err := c.http.Get(c.sim.URL() + "/api2/json/version"); err == nil {
				_ = reply.Body.Close()
			}
		})
	}
	for deadline := time.Now().Add(time.Minute); c.sim.RequestCount() < 3 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	equal(t, "peak", c.sim.MaxInFlight(), 3)
	c.sim.Close()
	group.Wait()
}

func TestOfflineNodeAndQuorum(t *testing.T) {
	c := start(t, twoGuests())
	must(t, c.sim.Migrate(100, "pve2"))
	must(t, c.sim.SetNodeOnline("pve2", false))
	reachable := func() bool {
		reply, err := c.http.Get(c.sim.Node("pve2").URL)
		return err == nil && reply.Body.Close() == nil
	}
	listed := func() options { return c.index("vmid", "/cluster/resources", options{"type": "vm"})["100"] }
	equal(t, "reachable", reachable(), false)
	equal(t, "at first", listed()["status"], "running")
	c.sim.Advance(5 * time.Minute)
	equal(t, "later", listed(), options{"id": "qemu/100", "vmid": "100", "type": "qemu", "node": "pve2", "status": "unknown"})
	equal(t, "node", c.index("node", "/nodes", nil)["pve2"]["status"], "offline")
	must(t, c.sim.SetNodeOnline("pve2", true))
	equal(t, "reachable again", reachable(), true)

	c.sim.SetQuorum(false)
	equal(t, "quorate", c.index("type", "/cluster/status", nil)["cluster"]["quorate"], "0")
	c.fails(500, "no quorum", "PUT", ct+"/config", options{"onboot": "1"})
	equal(t, "standalone entries", len(start(t, pvesim.Spec{Standalone: true}).index("id", "/cluster/status", nil)), 1)
}

func TestListingLags(t *testing.T) {
	c := start(t, twoGuests())
	c.sim.SetListingLag(time.Hour)
	must(t, c.sim.Set(100, options{"name": "web2", "tags": "new"}))
	vmid, err := c.sim.AddGuest(pvesim.Guest{})
	must(t, err)
	rows := c.index("vmid", "/cluster/resources", options{"type": "vm"})
	equal(t, "stale", []string{rows["100"]["name"], rows["100"]["tags"], rows[fmt.Sprint(vmid)]["status"]}, []string{"web1", "new", "unknown"})
	c.sim.Advance(time.Hour)
	rows = c.index("vmid", "/cluster/resources", options{"type": "vm"})
	equal(t, "renewed", []string{rows["100"]["name"], rows["102"]["name"]}, []string{"web2", "VM 102"})
}

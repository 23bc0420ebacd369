package pvesim_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

func volIDs(volumes []pvesim.Volume) (names []string) {
	for _, v := range volumes {
		names = append(names, v.VolID)
	}
	return names
}

func TestCreateVM(t *testing.T) {
	c := start(t, pvesim.Spec{Files: []pvesim.File{{VolID: "local:import/debian.qcow2", Size: 3 << 30}, {VolID: "local:iso/debian.iso"}}})
	params := options{"vmid": "100", "scsi0": "local-lvm:0,import-from=local:import/debian.qcow2", "net0": "virtio,bridge=vmbr9", "start": "1"}
	release := c.sim.HoldTasks("qmcreate")
	r := c.call("POST", "/nodes/pve1/qemu", params)
	equal(t, "meanwhile", c.sim.Guest(100).Config, options{"lock": "create"})
	equal(t, "active tasks", len(c.index("upid", "/nodes/pve1/tasks", options{"source": "active", "vmid": "100"})), 1)
	c.fails(400, "already exists", "GET", "/cluster/nextid", options{"vmid": "100"})
	c.fails(500, "already exists", "POST", "/nodes/pve1/qemu", params)
	release()
	equal(t, "task", c.task(r)["exitstatus"].Text, "OK")
	g := c.sim.Guest(100)
	equal(t, "built", []string{g.Config["scsi0"], g.Config["boot"], g.Status}, []string{"local-lvm:vm-100-disk-0,size=3G", "order=scsi0;net0", "stopped"})
	equal(t, "the start", c.sim.Tasks()[1].ExitStatus, "bridge 'vmbr9' does not exist")

	before := c.sim.Dump()
	c.fails(400, "wrong type 'iso'", "POST", "/nodes/pve1/qemu", options{"vmid": "101", "scsi0": "local-lvm:0,import-from=local:iso/debian.iso"})
	c.fails(200, "does not exist", "POST", "/nodes/pve1/qemu", options{"vmid": "101", "scsi0": "local-lvm:8", "scsi1": "local-lvm:vm-101-disk-9"})
	equal(t, "after a failed create", c.sim.Dump(), before)
}

func TestCreateContainer(t *testing.T) {
	template := pvesim.Appliances()[0]
	for major, unprivileged := range map[int]string{8: "", 9: "1"} {
		c := start(t, pvesim.Spec{Major: major})
		params := options{"vmid": "101", "ostemplate": "local:vztmpl/" + template, "rootfs": "local-lvm:8", "mp0": "local-lvm:2,mp=/data", "password": "example"}
		c.fails(200, "does not exist", "POST", "/nodes/pve1/lxc", params)
		c.ok("POST", "/nodes/pve1/aplinfo", options{"storage": "local", "template": template})
		c.ok("POST", "/nodes/pve1/lxc", params)
		g := c.sim.Guest(101)
		equal(t, "built", []string{g.Config["rootfs"], g.Config["ostype"], g.Config["unprivileged"], g.Config["password"], g.Password},
			[]string{"local-lvm:vm-101-disk-0,size=8G", "alpine", unprivileged, "", "example"})
	}
}

func TestClone(t *testing.T) {
	const uuid = "uuid=b3247ab1-1fe6-428e-965b-08a1b64a8746"
	spec := twoGuests()
	spec.Guests = append(spec.Guests, pvesim.Guest{VMID: 900, Config: options{
		"template": "1", "tags": "gold", "smbios1": uuid, "net0": "virtio=BC:24:11:00:00:09,bridge=vmbr0",
		"scsi0": "shared:900/base-900-disk-0.qcow2,size=8G", "ide2": "shared:900/vm-900-cloudinit.qcow2,media=cdrom",
	}})
	c := start(t, spec)
	const source = "/nodes/pve1/qemu/900"
	c.fails(500, "not allowed for linked clones", "POST", source+"/clone", options{"newid": "200", "storage": "shared"})
	c.fails(500, "non-shared storage", "POST", source+"/clone", options{"newid": "200", "full": "1", "storage": "local-lvm", "target": "pve2"})
	c.fails(500, "uses local storage", "POST", vm+"/clone", options{"newid": "200", "target": "pve2"})
	c.fails(500, "only possible from a snapshot", "POST", ct+"/clone", options{"newid": "200"})

	c.sim.SetTaskDuration("qmclone", time.Hour)
	r := c.call("POST", source+"/clone", options{"newid": "200", "target": "pve2", "description": "mine"})
	equal(t, "meanwhile", c.sim.Guest(200).Config, options{"lock": "clone", "description": "qmclone temporary file"})
	c.sim.Advance(time.Hour)
	task, g := c.task(r), c.sim.Guest(200)
	equal(t, "task", []string{task["id"].Text, task["node"].Text, task["exitstatus"].Text}, []string{"900", "pve1", "OK"})
	equal(t, "copied", []string{g.Node, g.Config["tags"], g.Config["description"], g.Config["template"]}, []string{"pve2", "gold", "mine", ""})
	equal(t, "volumes", volIDs(g.Volumes), []string{"shared:200/vm-200-cloudinit.qcow2", "shared:900/base-900-disk-0.qcow2/200/vm-200-disk-0.qcow2"})
	if g.Config["smbios1"] == uuid || strings.Contains(g.Config["net0"], "00:00:09") {
		t.Errorf("the clone kept its source's identity: %v", g.Config)
	}
	c.fails(200, "still in use", "DELETE", source, nil)
}

func TestPendingWaitsForARestart(t *testing.T) {
	c := start(t, twoGuests())
	c.ok("PUT", vm+"/config", options{"memory": "4096", "ciuser": "ops"})
	equal(t, "pending", c.sim.Guest(100).PendingKeys(), []string{"memory"})
	equal(t, "cloud-init", c.index("key", vm+"/cloudinit", nil)["ciuser"], options{"key": "ciuser", "pending": "ops"})
	pid := get[fixtures.Config](c, vm+"/status/current", nil)["pid"]

	release := c.sim.HoldTasks("qmstart")
	c.ok("POST", vm+"/status/reboot", nil)
	equal(t, "after the reboot task", c.sim.Guest(100).Status, "stopped")
	release()
	g := c.sim.Guest(100)
	equal(t, "restarted", []string{g.Status, g.Booted["memory"]}, []string{"running", "4096"})
	equal(t, "restarts, first boots, pending", []int{g.Restarts, g.FirstBoots, len(g.PendingKeys())}, []int{1, 1, 0})
	equal(t, "same process", get[fixtures.Config](c, vm+"/status/current", nil)["pid"] == pid, false)
}

func TestFailedWriteLeavesValuesPending(t *testing.T) {
	c := start(t, twoGuests())
	must(t, c.sim.Power(100, pvesim.PowerOff))
	c.fails(500, "does not exist", "PUT", vm+"/config", options{"cores": "4", "scsi1": "local-lvm:vm-100-disk-7"})
	equal(t, "pending", c.sim.Guest(100).Pending, options{"cores": "4"})
}

func TestFailedContainerWriteKeepsOnlyPluggedNICs(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(400, "vmbr9", "PUT", ct+"/config", options{"cores": "4", "net1": "name=eth1,bridge=vmbr1", "net2": "name=eth2,bridge=vmbr9"})
	config := c.sim.Guest(101).Config
	equal(t, "cores, net1, net2 saved", []bool{config["cores"] != "", config["net1"] != "", config["net2"] != ""}, []bool{false, true, false})
}

func TestPower(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(200, "already running", "POST", vm+"/status/start", nil)
	c.fails(500, "already running", "POST", ct+"/status/start", nil)
	must(t, c.sim.Power(100, pvesim.Pause))
	status := get[fixtures.Config](c, vm+"/status/current", nil).Text()
	equal(t, "paused", []string{status["status"], status["qmpstatus"], c.index("id", "/cluster/resources", nil)["qemu/100"]["status"]},
		[]string{"running", "paused", "paused"})
	must(t, c.sim.Power(100, pvesim.Resume))

	must(t, c.sim.SetAgent(100, pvesim.Agent{IgnoresShutdown: true}))
	c.fails(200, "got timeout", "POST", vm+"/status/shutdown", nil)
	release := c.sim.HoldTasks("")
	c.call("POST", vm+"/status/shutdown", options{"forceStop": "1"})
	c.fails(500, "can't lock file", "PUT", vm+"/config", options{"onboot": "1"})
	release()
	c.ok("PUT", vm+"/config", options{"cores": "64"})
	c.fails(200, "MAX 32 vcpus", "POST", vm+"/status/start", nil)
}

func TestMigrateAndDestroy(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(500, "without --online", "POST", vm+"/migrate", options{"target": "pve2"})
	c.fails(200, "with-local-disks", "POST", vm+"/migrate", options{"target": "pve2", "online": "1"})
	must(t, c.sim.SetHA(100, true))
	release := c.sim.HoldTasks("qmigrate")
	c.ok("POST", vm+"/migrate", options{"target": "pve2", "online": "1", "with-local-disks": "1"})
	equal(t, "node once the request is filed", c.sim.Guest(100).Node, "pve1")
	release()
	c.fails(500, "does not exist", "GET", vm+"/config", nil)
	equal(t, "disk's node", c.sim.Guest(100).Volumes[1].Node, "pve2")

	const moved = "/nodes/pve2/qemu/100"
	c.ok("POST", moved+"/status/stop", nil)
	c.ok("POST", moved+"/config", options{"scsi0": "local-lvm:8"})
	c.fails(500, "HA resources", "DELETE", moved, nil)
	must(t, c.sim.Lock(100, "backup"))
	c.fails(200, "VM is locked (backup)", "DELETE", moved, options{"purge": "1"})
	must(t, c.sim.Lock(100, ""))
	c.ok("DELETE", moved, options{"purge": "1"})
	equal(t, "volumes left", volIDs(c.sim.Volumes()), []string{"local-lvm:vm-101-disk-0"})
	equal(t, "next id", get[string](c, "/cluster/nextid", nil), "100")
}

func TestSnapshots(t *testing.T) {
	c := start(t, twoGuests())
	c.ok("POST", vm+"/snapshot", options{"snapname": "clean"})
	c.fails(200, "already used", "POST", vm+"/snapshot", options{"snapname": "clean"})
	c.ok("PUT", vm+"/config", options{"name": "web2"})
	c.ok("POST", vm+"/snapshot/clean/rollback", nil)
	equal(t, "name", c.sim.Guest(100).Config["name"], "web1")
	c.fails(500, "contains snapshots", "POST", vm+"/template", nil)
	c.ok("DELETE", vm+"/snapshot/clean", nil)
	equal(t, "listed", len(c.index("name", vm+"/snapshot", nil)), 1)
}

func TestTaskOutcomes(t *testing.T) {
	c := start(t, twoGuests())
	c.sim.FailNextTask("resize", "no space left")
	c.sim.WarnNextTask("resize", "pool is overcommitted")
	grow := options{"disk": "scsi0", "size": "+1G"}
	c.fails(200, "no space left", "PUT", vm+"/resize", grow)
	r := c.call("PUT", vm+"/resize", grow)
	equal(t, "exit", c.task(r)["exitstatus"].Text, "WARNINGS: 1")
	equal(t, "grown once", c.sim.Guest(100).Config["scsi0"], "local-lvm:vm-100-disk-0,size=33G")
	task := "/tasks/" + decode[string](c, r)
	equal(t, "log", c.index("n", "/nodes/pve1"+task+"/log", nil)["1"]["t"], "WARN: pool is overcommitted")
	c.fails(400, "no such task", "GET", "/nodes/pve2"+task+"/status", nil)
	c.granted("other@pve!t1").fails(403, "Sys.Audit", "GET", "/nodes/pve1"+task+"/status", nil)
}

func TestAgent(t *testing.T) {
	const ask = vm + "/agent/network-get-interfaces"
	c := start(t, twoGuests())
	result := func(agent pvesim.Agent) string {
		must(t, c.sim.SetAgent(100, agent))
		return string(get[map[string]json.RawMessage](c, ask, nil)["result"])
	}
	if got := result(pvesim.Agent{}); !strings.Contains(got, `{"ip-address":"192.0.2.5","ip-address-type":"ipv4","prefix":24}`) {
		t.Errorf("the static address is missing from %s", got)
	}
	equal(t, "typed", result(pvesim.Agent{Interfaces: []pvesim.GuestInterface{{Name: "ens19"}}}), `[{"name":"ens19"}]`)
	equal(t, "raw", result(pvesim.Agent{Raw: `[1]`}), `[1]`)
	equal(t, "refused", strings.HasPrefix(result(pvesim.Agent{Refused: true}), `{"error"`), true)

	must(t, c.sim.SetAgent(100, pvesim.Agent{}))
	pid := decode[fixtures.Config](c, c.ok("POST", vm+"/agent/exec", options{"command": "cloud-init\x00status"}))["pid"].Text
	equal(t, "output", get[fixtures.Config](c, vm+"/agent/exec-status", options{"pid": pid})["out-data"].Text, "status: done\n")
	auditor := c.granted("audit@pve!t1", pvesim.Grant{Role: "PVEAuditor"})
	auditor.ok("GET", ask, nil)
	auditor.fails(403, "VM.GuestAgent.FileRead", "GET", vm+"/agent/file-read", options{"file": "/etc/hostname"})

	must(t, c.sim.SetAgent(100, pvesim.Agent{Silent: true}))
	c.fails(500, "QEMU guest agent is not running", "GET", ask, nil)
	must(t, c.sim.Power(100, pvesim.PowerOff))
	c.fails(500, "VM 100 is not running", "GET", ask, nil)
	must(t, c.sim.Unset(100, "agent"))
	c.fails(500, "No QEMU guest agent configured", "GET", ask, nil)

	start(t, pvesim.Spec{Major: 8}).granted("audit@pve!t1", pvesim.Grant{Role: "PVEAuditor"}).fails(403, "VM.Monitor", "GET", ask, nil)
}

func TestLeaseFollowsTheVLANAtRestart(t *testing.T) {
	spec := twoGuests()
	spec.DHCP = true
	c := start(t, spec)
	address := func() string { return c.index("name", ct+"/interfaces", nil)["eth0"]["inet"] }
	c.ok("PUT", ct+"/config", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:02,ip=dhcp,tag=20"})
	equal(t, "before", address(), "10.10.0.103/16")
	c.sim.SetBootDelay(time.Hour)
	c.ok("POST", ct+"/status/reboot", nil)
	equal(t, "while booting", address(), "")
	c.sim.Advance(time.Hour)
	equal(t, "after", address(), "10.20.0.103/16")
}

func TestDumpDoesNotDependOnOrderOrTime(t *testing.T) {
	run := func(vmids ...string) string {
		c := start(t, pvesim.Spec{})
		for _, vmid := range vmids {
			c.sim.Advance(time.Hour)
			c.ok("POST", "/nodes/pve1/qemu", options{"vmid": vmid, "net0": "virtio,bridge=vmbr0", "scsi0": "shared:1", "cipassword": "example"})
		}
		return c.sim.Dump()
	}
	equal(t, "dump", run("100", "101"), run("101", "100"))
	equal(t, "another state has the same dump", run("100") == run("101"), false)
}

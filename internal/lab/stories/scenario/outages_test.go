package scenario

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestAGuestThatMovesAllDayAndOneThatIsDestroyed(t *testing.T) {
	o := hosting(vm(101, "nomad"), stopped(vm(102, "made")), stopped(vm(103, "adopted")))
	o.Config = "prune_after: 1h"
	s := fieldStory(t, o)
	adopted := curate(s, "lab", "Proxmox").vm("adopted", "")
	s.Sync()
	changes := func() int { return len(s.NetBox.List("core/object-changes", "fields=id")) }
	before := changes()
	for _, node := range []string{"pve2", "pve1"} {
		s.Must(s.PVE.Migrate(101, node))
		s.Sync()
		s.VM("nomad").Expect("device.name", node)
	}
	expect(s, "the change records of two moves", changes()-before, 2)
	s.Configure("prune_after: 1h\nskip: [device]")
	s.Must(s.PVE.Migrate(101, "pve2"))
	s.Quiet()

	s.Must(s.PVE.Destroy(102))
	s.Must(s.PVE.Destroy(103))
	s.Sync()
	s.VM("made").Expect("status", "offline", "tags", "pvebox pvebox-orphan")
	s.Advance(2 * time.Hour)
	s.Sync()
	s.NetBox.ExpectCount(scene.VMs, "name=made", 0)
	adopted.Again().Expect("tags", "pvebox pvebox-orphan", "pvebox_message", "~before pvebox")
}

func TestAMistypedTokenOrARedirectFailsPlainly(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web")))
	s.EndsUnsettled()
	const secret = "5e1f0c7a-0000-4000-8000-0123456789ab"
	for _, token := range []string{secret, "sync@pve=" + secret, "sync@pve!nb"} {
		s.ProxmoxLogin = fmt.Sprintf("token: %q", token)
		s.Configure("")
		result := command(s, "sync", "--once")
		expect(s, "the exit code", result.Code, 2)
		expect(s, "the number of requests", len(s.Wire.Requests()), 0)
		expectText(s, "the message", strings.ToLower(result.Stderr), "user@realm!id=secret")
		expect(s, "that the secret is shown", strings.Contains(result.Stderr+result.Stdout, secret), false)
	}

	s.ProxmoxLogin, s.NetBoxToken = fmt.Sprintf("token: %q", "PVEAPIToken="+s.PVE.Token()+"\n"), "Bearer "+s.NetBoxToken+"\r\n"
	s.Configure("")
	// The worst proxy lets reads through, and redirects the writes alone.
	s.Wire.Intercept(func(e scene.Exchange) {
		if !e.IsWrite() {
			e.Pass()
			return
		}
		e.Writer.Header().Set("Location", "https://127.0.0.1"+e.Path)
		e.Writer.WriteHeader(http.StatusMovedPermanently)
	})
	report := s.Once(engine.Request{})
	expectText(s, "the error", report.Error, "https://127.0.0.1")
	expect(s, "the changes that are reported", len(report.Changes), 0)
	s.Wire.Intercept(nil)
	s.Sync()
	s.VM("web")
}

func TestAClusterThatHangsDelaysNoOther(t *testing.T) {
	o := eastAndWest([]pvesim.Guest{vm(101, "a")}, []pvesim.Guest{vm(102, "b")}, "name: east", "name: west", "name: north, timeout: 10m")
	o.Others = append(o.Others, pvesim.Spec{Cluster: "north", Guests: []pvesim.Guest{vm(103, "c")}, Nodes: []pvesim.Node{{Name: "n1", Address: "10.253.0.1/24"}}})
	s := fieldStory(t, o)
	s.Sync()
	s.Must(s.Clusters[0].Set(101, options{"memory": "512", "tags": "red"}))
	s.Must(s.Clusters[1].Set(102, options{"memory": "768", "tags": "blue"}))

	// North answers only when told to, and the others' guests are read only once it hangs.
	hangs, answer := s.NewEvent(), s.NewEvent()
	defer answer.Happen()
	written := map[string]*scene.Event{`"memory":512`: s.NewEvent(), `"memory":768`: s.NewEvent()}
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.Contains(e.Path, "/nodes/n1/") {
			hangs.Happen()
			answer.Await("the node may answer")
		} else if strings.Contains(e.Path, "/nodes/pve1/") {
			hangs.Await("north hangs")
		}
		e.Pass()
		for field, write := range written {
			if e.IsWrite() && strings.Contains(e.Body, field) {
				write.Happen()
			}
		}
	})
	reports := s.StartPass()
	for field, write := range written {
		write.Await(field + " is written while north hangs")
	}
	s.VM("a").Expect("memory", "512", "tags", "~red")
	s.VM("b").Expect("memory", "768", "tags", "~blue")
	answer.Happen()
	for _, report := range reports() {
		expect(s, "the error of "+report.Cluster, report.Error, "")
	}

	s.Configure("", "name: east", "name: west", "name: north, timeout: 2s")
	defer s.Clusters[2].Inject(pvesim.Fault{Delay: 3 * time.Second, Times: -1})()
	all := s.Pass(context.Background(), engine.Request{})
	expect(s, "the others' errors", all[0].Error+all[1].Error, "")
	expectText(s, "the third's", all[2].Cluster+": "+all[2].Error, "north: ", "timed out")
	s.VM("c").Expect("tags", "pvebox", "status", "active")
}

func TestTenTimesTheGuestsTakeHardlyMoreRequests(t *testing.T) {
	t.Parallel()
	requests := func(count int) (first, quiet int) {
		o := scene.Options{StandIn: true}
		for i := range count {
			o.Proxmox.Guests = append(o.Proxmox.Guests, stopped(vm(101+i, fmt.Sprint("guest", i))))
		}
		s := scene.Start(t, o)
		sent := func() (n int) {
			for _, r := range s.Wire.Requests() {
				if r.Side == model.NetBox {
					n++
				}
			}
			return n
		}
		s.Sync()
		first = sent()
		s.Quiet()
		return first, sent()
	}
	fewFirst, fewQuiet := requests(30)
	manyFirst, manyQuiet := requests(300)
	if manyFirst-fewFirst > 270/5 || manyQuiet > fewQuiet+2 {
		t.Errorf("30 guests took %d requests and then %d; 300 took %d and then %d", fewFirst, fewQuiet, manyFirst, manyQuiet)
	}
}

func TestEditsThatProxmoxReordersDelaysOrHandsToHA(t *testing.T) {
	ha := vm(103, "ha", options{"scsi0": "shared:103/vm-103-disk-0.qcow2,size=8G"})
	ha.HA = true
	o := hosting(vm(101, "tagged"), vm(102, "grown"), ha)
	o.Config = allow("configure", "migrate")
	s := fieldStory(t, o)
	s.Manage("tagged", "grown", "ha")

	s.NetBox.Tag(s.VM("tagged"), "gamma", "beta", "alpha")
	s.Sync()
	expectPushes(s, "config")
	expectOptions(s, 101, "tags", "alpha;beta;gamma")
	s.Quiet()

	for _, step := range []struct{ vcpus, status string }{{"4", "pending-reboot"}, {"2", "synced"}} {
		s.NetBox.Patch(s.VM("grown"), `{"vcpus": %s}`, step.vcpus)
		s.Sync()
		expectPushes(s, "config")
		s.VM("grown").Expect("pvebox_sync", step.status)
	}
	s.Configure(allow("configure", "migrate", "reboot"))
	s.NetBox.Patch(s.VM("grown"), `{"vcpus": 4}`)
	s.Sync()
	expectPushes(s, "config", "reboot")
	s.VM("grown").Expect("pvebox_sync", "synced")

	s.PVE.SetTaskDuration("qmigrate", 30*time.Second)
	s.NetBox.Patch(s.VM("ha"), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	s.Once(engine.Request{})
	expectPushes(s, "migrate")
	s.Once(engine.Request{})
	expectPushes(s)
	s.VM("ha").Expect("pvebox_sync", "waiting", "device.name", "pve2")
	s.Advance(time.Minute)
	s.Sync()
	expectPushes(s)
	s.VM("ha").Expect("pvebox_sync", "synced", "device.name", "pve2")
}

func TestFourClonesAtOnceGetPastALockTimeout(t *testing.T) {
	s := fieldStory(t, hosting(template("shared")))
	s.Sync()
	for i := range 4 {
		s.Stage(fmt.Sprint("clone", i), `{"source": {"clone": "debian-12"}}`, `"memory": 3072`)
	}
	s.PVE.Inject(pvesim.Fault{Method: http.MethodPost, Path: "/config", Status: 500, Message: "can't lock file '/var/lock/qemu-server/lock-101.conf' - got timeout"})
	expectHealthy(s, s.Sync())
	expect(s, "the number of guests", len(s.PVE.Guests()), 5)
	for i := range 4 {
		expectOptions(s, 100+i, "memory", "3072", "name", "~clone")
		s.VM(fmt.Sprint("clone", i)).Expect("status", "active", "pvebox_sync", "synced")
	}
}

func TestASizeInAContextIsReadAsPeopleWriteIt(t *testing.T) {
	s := fieldStory(t, hosting(container(101, "cache")))
	s.Manage("cache")
	for _, size := range []string{`4096`, `"4096"`, `"4G"`, `"4 GiB"`} {
		s.Intend(s.VM("cache"), `{"swap": `+size+`}`)
		expectHealthy(s, s.Sync())
		expectOptions(s, 101, "swap", "4096")
	}
}

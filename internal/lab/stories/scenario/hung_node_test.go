package scenario

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// twoNodes has the VM "healthy" on pve1, and "far0" to "far11" on pve2.
func twoNodes() scene.Options {
	o := hosting(vm(101, "healthy"))
	for i := range 12 {
		g := stopped(vm(201+i, fmt.Sprint("far", i)))
		g.Node = "pve2"
		o.Proxmox.Guests = append(o.Proxmox.Guests, g)
	}
	return o
}

func forNode(r scene.Request, node string) bool {
	return r.Side == model.Proxmox && strings.Contains(r.Path, "/nodes/"+node+"/")
}

func TestAHungNodeCostsTwoTimeoutsAndLeavesSlotsToTheOthers(t *testing.T) {
	o := twoNodes()
	o.Cluster = []string{"timeout: 10m"}
	s := fieldStory(t, o)
	s.Manage("healthy")
	s.NetBox.Patch(s.VM("healthy"), `{"memory": 4096}`)

	// The entry node gives up on pve2, as pveproxy does after 30 s, but only once pve1 has been read.
	var timeouts atomic.Int32
	hangs, read := s.NewEvent(), s.NewEvent()
	s.Wire.Intercept(func(e scene.Exchange) {
		switch {
		case forNode(e.Request, "pve2"):
			if timeouts.Add(1) == 2 {
				hangs.Happen()
			}
			read.Await("the healthy node is read")
			e.Writer.WriteHeader(pvesim.StatusBrokeLater)
			return
		case forNode(e.Request, "pve1"):
			hangs.Await("the other node hangs")
		}
		if e.Pass(); strings.Contains(e.Path, "/qemu/101/config") {
			read.Happen()
		}
	})
	report := s.Once(engine.Request{})
	expect(s, "the number of timeouts", timeouts.Load(), 2)
	expect(s, "the error", report.Error, "")
	expectText(s, "what is unread", fmt.Sprint(report.Unread), "node pve2 does not answer")
	expectOptions(s, 101, "memory", "4096")
	s.VM("far0").Expect("tags", "pvebox")
}

func TestTheDaemonWaitsForAHungNodeOnceAndReadsItWhenItAnswers(t *testing.T) {
	o := twoNodes()
	o.Resident, o.Cluster = true, []string{"timeout: 10m"}
	s := fieldStory(t, o)
	s.Manage("healthy", "far0")
	s.Wire.Intercept(func(e scene.Exchange) {
		if forNode(e.Request, "pve2") {
			e.Writer.WriteHeader(pvesim.StatusBrokeLater)
			return
		}
		e.Pass()
	})
	s.Sync()

	// From here on no request to pve2 ends, so a pass that waited for one would not either.
	answer := s.NewEvent()
	defer answer.Happen()
	s.Wire.Intercept(func(e scene.Exchange) {
		if forNode(e.Request, "pve2") {
			answer.Await("the node may answer")
		}
		e.Pass()
	})
	s.NetBox.Patch(s.VM("far0"), `{"memory": 1024}`)
	s.Must(s.PVE.Set(202, options{"memory": "512"}))
	for _, memory := range []string{"3072", "4096", "5120"} {
		s.NetBox.Patch(s.VM("healthy"), `{"memory": %s}`, memory)
		s.Wire.Clear()
		report := s.StartPass()()[0]
		asked := slices.DeleteFunc(s.Wire.Requests(), func(r scene.Request) bool { return !forNode(r, "pve2") })
		if len(asked) > 1 || len(asked) == 1 && asked[0].IsWrite() {
			t.Errorf("want at most one question to the hung node, got %v", asked)
		}
		expect(s, "the error", report.Error, "")
		expectText(s, "what is unread", fmt.Sprint(report.Unread), "12 guests on node pve2", "node pve2 does not answer")
		expectOptions(s, 101, "memory", memory)
	}
	s.VM("far1").Expect("tags", "pvebox", "memory", "2048")

	answer.Happen()
	for passes := 0; len(s.Sync().Unread) > 0; passes++ {
		if passes == 20 {
			t.Fatal("the node answers, and is not read")
		}
	}
	expectOptions(s, 201, "memory", "1024")
	s.VM("far1").Expect("tags", "pvebox", "memory", "512")
}

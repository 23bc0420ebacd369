package engine_test

import (
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestThePassesThatFollowAResolveUpStopNothing(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{
		StandIn: true, Config: "push: {allow: [configure, power]}",
		Proxmox: pvesim.Spec{Guests: []pvesim.Guest{{VMID: 100, Running: true, Config: pvesim.Options{"name": "web", "memory": "2048"}}}},
	})
	s.Manage("web")
	e := newEngine(s, engine.Options{})
	label := e.Clusters()[0]
	req := engine.Request{Resolve: &engine.Resolve{Name: "qemu/100", Use: model.Proxmox}}
	req = req.FollowUp(e.Pass(t.Context(), label, req))
	if req.Resolve != nil {
		t.Fatal("the choice of side outlives the pass that used it")
	}

	s.NetBox.Patch(s.VM("web"), `{"status": "offline"}`)
	for range 2 {
		req = req.FollowUp(e.Pass(t.Context(), label, req))
		s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~left to an ordinary pass")
	}
	s.Sync()
	if got := s.PVE.Guest(100).Status; got != "stopped" {
		t.Errorf("after an ordinary pass the guest is %s", got)
	}
}

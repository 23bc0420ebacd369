package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"pvebox/internal/adopt"
	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/validate"
)

// startClusters has the clusters c0, c1 and so on, on one engine that remembers.
// Cluster cN has the node nN, and on it the stopped VM 100, which is called vmN.
func startClusters(t *testing.T, count int) *scene.Scene {
	t.Helper()
	t.Parallel()
	o := scene.Options{StandIn: true, Resident: true}
	var specs []pvesim.Spec
	for i := range count {
		specs = append(specs, pvesim.Spec{
			Cluster: fmt.Sprint("c", i),
			Nodes:   []pvesim.Node{{Name: fmt.Sprint("n", i), Address: fmt.Sprintf("10.%d.0.1/24", 100+i)}},
			Guests: []pvesim.Guest{{VMID: 100, Config: pvesim.Options{
				"name": fmt.Sprint("vm", i), "memory": "2048", "ostype": "l26", "tags": "common",
				"net0": fmt.Sprintf("virtio=BC:24:11:00:00:%02X,bridge=vmbr0", i),
			}}},
		})
		o.Cluster = append(o.Cluster, fmt.Sprintf("name: c%d, timeout: 10m", i))
	}
	o.Proxmox, o.Others = specs[0], specs[1:]
	return scene.Start(t, o)
}

func newEngine(s *scene.Scene, o engine.Options) *engine.Engine {
	s.T.Helper()
	cfg, err := config.Load(config.Source{Path: s.ConfigFile(), Getenv: func(string) string { return "" }})
	s.Must(err)
	return engine.New(cfg, o)
}

func startPass(ctx context.Context, s *scene.Scene, e *engine.Engine, label string, req engine.Request) func() *model.Report {
	return scene.Beside(s, func() *model.Report { return e.Pass(ctx, label, req) })
}

func expectError(t *testing.T, report *model.Report, want string) {
	t.Helper()
	if report.Error != want {
		t.Errorf("the pass over %s ended with %q, want %q", report.Cluster, report.Error, want)
	}
}

func createsTag(r scene.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(r.Path, scene.Tags)
}

func TestFirstPassesSideBySideWriteEachSharedRowOnce(t *testing.T) {
	s := startClusters(t, 6)
	s.Wire.Intercept(func(e scene.Exchange) {
		reply := e.ServeUnheard()
		if e.IsWrite() && reply.Code >= http.StatusBadRequest {
			t.Errorf("%s was refused: %s", e.Request, reply.Body)
		}
		for name, values := range reply.Header() {
			e.Writer.Header()[name] = values
		}
		e.Writer.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(e.Writer) // The pass reports a reply that is cut.
	})
	s.Sync()
	sent := map[scene.Request]bool{}
	for _, write := range s.Wire.Writes(model.NetBox) {
		if sent[write] {
			t.Errorf("sent twice: %s", write)
		}
		sent[write] = true
	}
	s.NetBox.ExpectCount(scene.VMs, "tag=common", 6)
	s.NetBox.ExpectCount(scene.Clusters, "", 6)
	s.NetBox.ExpectCount("extras/config-context-profiles", "", 1)
}

func TestPassesAndCommandsBesideEachOtherPushAnEditOnce(t *testing.T) {
	s := startClusters(t, 2)
	s.Manage("vm0", "vm1")
	e := s.Engine().Engine
	for _, memory := range []string{"3072", "4096"} {
		s.NetBox.Patch(s.VM("vm0"), `{"memory": %s}`, memory)
		s.NetBox.Patch(s.VM("vm1"), `{"memory": %s}`, memory)
		s.Wire.Clear()
		var all sync.WaitGroup
		for _, label := range e.Clusters() {
			for _, req := range []engine.Request{{}, {Woken: true}, {DryRun: true}, {Woken: true}} {
				all.Go(func() { expectError(t, e.Pass(t.Context(), label, req), "") })
			}
			all.Go(func() {
				if exported := adopt.Export(t.Context(), e, label, adopt.Choice{}); exported.Error != "" {
					t.Error(exported.Error)
				}
			})
			all.Go(func() {
				if faults, err := validate.Planned(t.Context(), e, label, nil); err != nil || len(faults) > 0 {
					t.Error(faults, err)
				}
			})
		}
		all.Wait()
		if writes := s.Wire.Writes(model.Proxmox); len(writes) != 2 {
			t.Errorf("want one write to each cluster, got %v", writes)
		}
		for _, sim := range s.Clusters {
			if got := sim.Guest(100).Config["memory"]; got != memory {
				t.Errorf("the guest has %s MiB, want %s", got, memory)
			}
		}
	}
}

func TestAPassThatWaitsForItsTurnShowsProgressAndCanBeEnded(t *testing.T) {
	s := startClusters(t, 3)
	s.Sync()
	for i, sim := range s.Clusters {
		s.Must(sim.Set(100, pvesim.Options{"tags": fmt.Sprint("new", i)}))
	}
	waits := map[string]*scene.Event{"c1": s.NewEvent(), "c2": s.NewEvent()}
	e := newEngine(s, engine.Options{Progress: func(cluster, step string, _, _ int) {
		if step == "waiting for c0" {
			waits[cluster].Happen()
		}
	}})

	// c0 keeps its turn until it is told otherwise, and goes on making requests meanwhile.
	writes, told := s.NewEvent(), s.NewEvent()
	s.Wire.Intercept(func(x scene.Exchange) {
		if createsTag(x.Request) {
			writes.Happen()
			told.Await("the others have been ended")
		}
		x.Pass()
	})
	first := startPass(t.Context(), s, e, "c0", engine.Request{})
	writes.Await("c0 writes its tag")

	stop := make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped, cancelled := startPass(t.Context(), s, e, "c1", engine.Request{Stop: stop}), startPass(ctx, s, e, "c2", engine.Request{})
	asking, stopAsking := context.WithCancel(t.Context())
	asked := scene.Beside(s, func() error { return engine.KeepAsking(asking, e, "c0") })
	for label, wait := range waits {
		wait.Await(label + " says that it waits")
	}
	stopAsking()
	s.Must(asked())

	close(stop)
	expectError(t, stopped(), netbox.ErrStopped.Error())
	cancel()
	expectError(t, cancelled(), context.Canceled.Error())
	told.Happen()
	expectError(t, first(), "")
	s.Sync()
	s.VM("vm2").Expect("tags", "~new2")
}

func TestNoClusterWaitsForItsTurnBehindAnothersProxmox(t *testing.T) {
	s := startClusters(t, 2)
	_, err := s.PVE.AddGuest(pvesim.Guest{VMID: 101, Config: pvesim.Options{"name": "managed", "memory": "2048"}})
	s.Must(err)
	s.Manage("managed")
	s.Must(s.PVE.Set(100, pvesim.Options{"tags": "red", "ipconfig0": "ip=192.0.2.1/24"}))
	// An engine that remembers would read the rows again before its turn.
	e := newEngine(s, engine.Options{})
	createTagInC1 := func(tag string) {
		s.Must(s.Clusters[1].Set(100, pvesim.Options{"tags": tag}))
		expectError(t, startPass(t.Context(), s, e, "c1", engine.Request{})(), "")
		s.VM("vm1").Expect("tags", "~"+tag)
	}

	planned, outdated, hangs, answer := s.NewEvent(), s.NewEvent(), s.NewEvent(), s.NewEvent()
	s.Wire.Intercept(func(x scene.Exchange) {
		if strings.HasSuffix(x.Path, "/qemu/101/pending") {
			hangs.Happen()
			answer.Await("c0's Proxmox may answer")
		}
		if x.Pass(); x.Method == http.MethodGet && strings.Contains(x.Path, "192.0.2.1") {
			planned.Happen()
			outdated.Await("c0's plan is out of date")
		}
	})
	slow := startPass(t.Context(), s, e, "c0", engine.Request{})
	planned.Await("c0 has looked for its address")

	// In its turn, c0 will find the address, read its rows again, and ask Proxmox about the edited one.
	createTagInC1("blue")
	s.Assign(s.Interface("vm0", "net0"), "192.0.2.1/24")
	s.NetBox.Patch(s.VM("managed"), `{"memory": 4096}`)
	outdated.Happen()
	hangs.Await("c0 waits for its Proxmox")

	createTagInC1("green")
	answer.Happen()
	expectError(t, slow(), "")
	s.Sync()
	s.VM("vm0").Expect("tags", "~red")
}

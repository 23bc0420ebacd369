package promise

import (
	"net/http"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestFactsCostFewRequestsMoreThanTheFirstReleaseSent(t *testing.T) {
	t.Parallel()
	spec, err := estate.New(estate.Options{Guests: 200, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	s := scene.Start(t, scene.Options{Proxmox: spec})
	unchangedPass := func() map[model.Side]int {
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.Quiet()
		sent := map[model.Side]int{}
		for _, r := range s.Wire.Requests() {
			sent[r.Side]++
		}
		return sent
	}
	// The first release's lookups for this many new rows are too long for uWSGI, whose limit the stand-in has.
	if s.StandIn != nil {
		s.Sync()
	}
	var before map[model.Side]int
	s.AsReleased(func() { before = unchangedPass() })
	after := unchangedPass()
	s.NetBox.ExpectCount(scene.VMs, "fields=id&cf_pvebox_backup=failed", 9)

	asked := 0
	for _, g := range spec.Guests {
		if g.Snapshots != nil || g.Running && g.Config["agent"] != "" {
			asked++
		}
	}
	const few = 3
	for side, more := range map[model.Side]int{model.Proxmox: 20 + few*(len(spec.Nodes)+len(spec.Storages)) + asked, model.NetBox: 2} {
		t.Logf("an unchanged pass sent %d requests to %s, and now sends %d of at most %d", before[side], side, after[side], before[side]+more)
		expect(s, "whether "+string(side)+" gets few enough requests", after[side] <= before[side]+more, true)
	}
	t.Logf("%d guests have snapshots or a running agent", asked)
}

func TestANewRowCarriesItsFactsInTheRequestThatCreatesIt(t *testing.T) {
	scene.Core(t)
	s, lastRun := operatedScene(t, scene.Options{})
	s.Sync()
	writes := s.Wire.Writes(model.NetBox)
	expectOperated(s, lastRun)
	for list, fields := range factFields {
		sent := map[string]string{}
		for _, w := range writes {
			if strings.HasPrefix(w.Path, "/api/"+list+"/") {
				sent[w.Method] += w.Body
			}
		}
		for _, field := range fields {
			key := `"` + strings.TrimSuffix(field, ".name") + `":`
			expect(s, "whether "+list+" are created with "+field, strings.Contains(sent[http.MethodPost], key), true)
			expect(s, "whether "+list+" get "+field+" afterwards", strings.Contains(sent[http.MethodPatch], key), false)
		}
	}
}

package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/bench"
	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func countRequests(requests []scene.Request, side model.Side) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r scene.Request) bool { return r.Side != side }))
}

// beforeFirstPush lists the requests of the latest pass that came before its first write to Proxmox.
func beforeFirstPush(s *scene.Scene) []scene.Request {
	s.T.Helper()
	requests := s.Wire.Requests()
	i := slices.IndexFunc(requests, func(r scene.Request) bool { return r.Side == model.Proxmox && r.IsWrite() })
	if i < 0 {
		s.T.Fatal("nothing was pushed")
	}
	return requests[:i]
}

func expectAtMost(s *scene.Scene, what string, got, limit int) {
	s.T.Helper()
	if s.T.Logf("%s: %d", what, got); got > limit {
		s.T.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}

func TestRequestsGrowWithPagesNotGuests(t *testing.T) {
	for _, guests := range []int{200, 2000} {
		t.Run(fmt.Sprint(guests), func(t *testing.T) {
			t.Parallel()
			spec, err := estate.New(estate.Options{Shape: estate.Bench, Guests: guests, Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			spec.NoSchema = true
			s := scene.Start(t, scene.Options{Proxmox: spec, StandIn: true, Resident: true})
			netbox := func() int { return countRequests(s.Wire.Requests(), model.NetBox) }
			s.Sync()
			expectAtMost(s, "NetBox requests of the first pass", netbox(), 80+guests*3/8)

			s.Wire.Clear()
			once := engine.New(loadedConfig(s), engine.Options{})
			expect(s, "the error of sync --once", once.Pass(t.Context(), once.Clusters()[0], engine.Request{}).Error, "")
			s.ExpectNoWrites(model.Proxmox, model.NetBox)
			expectAtMost(s, "NetBox requests of an unchanged sync --once", netbox(), int(bench.MaxRequests(guests)))
			expectAtMost(s, "Proxmox requests of an unchanged sync --once", countRequests(s.Wire.Requests(), model.Proxmox), 30+3*guests)

			row := s.NetBox.Tag(s.NetBox.One(scene.VMs, "cf_pvebox_vmid=150"), model.TagManaged)
			s.Sync()
			s.Quiet()
			s.Quiet()
			expectAtMost(s, "NetBox requests of an unchanged pass in the daemon", netbox(), bench.MaxResidentRequests)
			expectAtMost(s, "Proxmox requests of an unchanged pass in the daemon", countRequests(s.Wire.Requests(), model.Proxmox), bench.MaxProxmoxRequests)

			s.NetBox.Patch(row, `{"comments": "edited"}`)
			s.SyncWith(engine.Request{Woken: true})
			expectOptions(s, 150, "description", "~edited")
			expectAtMost(s, "NetBox requests between a webhook and the push", countRequests(beforeFirstPush(s), model.NetBox), 10)
			expectAtMost(s, "Proxmox requests between a webhook and the push", countRequests(beforeFirstPush(s), model.Proxmox), 12)
		})
	}
}

// remembering starts a daemon that has some managed VMs in its memory.
func remembering(t *testing.T, o scene.Options, guests int) *scene.Scene {
	t.Helper()
	t.Parallel()
	o.Proxmox, o.Resident = fleet(guests), true
	s := scene.Start(t, o)
	var names []string
	for i := range guests {
		names = append(names, fmt.Sprint("vm", i+1))
	}
	s.Manage(names...)
	s.Quiet()
	return s
}

func TestDaemonPushesAnEditAheadOfThePass(t *testing.T) {
	s := remembering(t, scene.Options{NetBox: nbsim.Options{Plugin: true}}, 3)
	s.Quiet()
	expectAtMost(s, "NetBox requests of an unchanged pass", countRequests(s.Wire.Requests(), model.NetBox), bench.MaxResidentRequests)

	// The guest's own drift is newer than what the daemon remembers of it.
	s.Must(s.PVE.Set(101, options{"description": "drift"}))
	s.Must(s.PVE.Set(102, options{"description": "drift"}))
	s.NetBox.Patch(s.Disk("vm1", "scsi0"), `{"size": 40960}`)
	report := s.SyncWith(engine.Request{Woken: true})
	expectOptions(s, 101, "scsi0", "~size=40G", "description", "")
	expectOptions(s, 102, "description", "")
	expect(s, "a full read", readEverything(s), false)
	expect(s, "another guest read before the push", slices.ContainsFunc(beforeFirstPush(s), func(r scene.Request) bool {
		return strings.Contains(r.Path, "/qemu/102/")
	}), false)
	expectText(s, "the report", fmt.Sprint(report.Changes), "scsi0.size")
	s.VM("vm1").Expect("custom_fields.pvebox_sync.value", "synced")
}

func TestWokenPassKeepsTheGuards(t *testing.T) {
	s := remembering(t, scene.Options{StandIn: true}, 12)
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"protection": true}}}`)
	report := s.SyncWith(engine.Request{Woken: true})
	if s.ExpectNoWrites(model.Proxmox); report.Guard == nil {
		t.Fatal("an edit to every guest was not held")
	}
	s.SyncWith(engine.Request{Woken: true, Accept: []string{report.Guard.Hash}})
	expectOptions(s, 112, "protection", "1")
}

func TestPushThatFailsAheadOfThePassIsNotSentTwice(t *testing.T) {
	s := remembering(t, scene.Options{StandIn: true}, 2)
	mend := s.PVE.Inject(pvesim.Fault{Method: http.MethodPut, Path: "/101/resize", Status: http.StatusInternalServerError, Message: "no room", Times: -1})
	s.NetBox.Patch(s.Disk("vm1", "scsi0"), `{"size": 40960}`)
	s.Once(engine.Request{Woken: true})
	expectPushes(s, "resize")
	expectText(s, "the message", s.VM("vm1").Get("custom_fields.pvebox_message"), "no room")
	mend()
	s.Sync()
}

func TestDaemonReadsEverythingAtTheIntervalAndAfterAFailure(t *testing.T) {
	s := remembering(t, scene.Options{StandIn: true, Config: "full_pass_interval: 10m"}, 2)
	full := func() bool { s.Quiet(); return readEverything(s) }
	s.Advance(9 * time.Minute)
	expect(s, "a full read before the interval", full(), false)
	s.Advance(time.Minute)
	expect(s, "a full read at the interval", full(), true)
	expect(s, "a full read just after one", full(), false)

	mend := s.PVE.Inject(pvesim.Fault{Status: http.StatusUnauthorized, Times: -1})
	expect(s, "the result", s.Once(engine.Request{}).Result(), model.ResultFailed)
	mend()
	expect(s, "a full read after a failure", full(), true)
}

// freeze answers each question about what has changed as it was answered the first
// time, so that later edits leave no trace, like those made in SQL.
func freeze(s *scene.Scene, asks func(path string) bool) {
	first := map[string][]byte{}
	turn := make(chan struct{}, 1)
	s.Wire.Intercept(func(e scene.Exchange) {
		if !asks(e.Path) {
			e.Pass()
			return
		}
		turn <- struct{}{}
		defer func() { <-turn }()
		if first[e.Path] == nil {
			first[e.Path] = e.ServeUnheard().Body.Bytes()
		}
		_, _ = e.Writer.Write(first[e.Path])
	})
	s.Quiet()
}

func asksLog(path string) bool    { return strings.Contains(path, "/object-changes/") }
func asksStamps(path string) bool { return strings.Contains(path, "ordering=-last_updated") }

func TestEitherWitnessAloneShowsAnEdit(t *testing.T) {
	for name, silent := range map[string]func(string) bool{"no record": asksLog, "no new stamp": asksStamps} {
		t.Run(name, func(t *testing.T) {
			s := remembering(t, scene.Options{StandIn: true}, 2)
			freeze(s, silent)
			s.NetBox.Patch(s.Disk("vm2", "scsi0"), `{"size": 40960}`)
			s.Sync()
			expectOptions(s, 102, "scsi0", "~size=40G")
			expect(s, "a full read", readEverything(s), false)
		})
	}
}

func TestRememberedRowIsReadAgainBeforeAPush(t *testing.T) {
	s := remembering(t, scene.Options{StandIn: true}, 2)
	freeze(s, func(path string) bool { return asksLog(path) || asksStamps(path) })
	s.NetBox.Patch(s.Interface("vm1", "net0"), `{"enabled": false}`)
	s.Quiet()
	// By what the daemon remembers, this is drift to revert.
	s.Must(s.PVE.Set(101, options{"net0": s.PVE.Guest(101).Config["net0"] + ",link_down=1"}))
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
}

func TestRecordThatCommitsLateForcesAFullRead(t *testing.T) {
	for name, request := range map[string]engine.Request{"scheduled": {}, "woken": {Woken: true}} {
		t.Run(name, func(t *testing.T) {
			s := remembering(t, scene.Options{StandIn: true}, 2)
			s.NetBox.Patch(s.VM("vm1"), `{"description": "slow"}`)
			s.NetBox.Patch(s.VM("vm2"), `{"description": "quick"}`)
			records := s.NetBox.List("core/object-changes", "fields=id")
			slow := records[len(records)-2]
			// For one pass the earlier record has not committed.
			s.Wire.Intercept(func(e scene.Exchange) {
				if !asksLog(e.Path) {
					e.Pass()
					return
				}
				_, reply := s.NetBox.Try(http.MethodGet, strings.TrimPrefix(e.Path, "/api/")+"&id__n="+slow.String(), "")
				_, _ = e.Writer.Write(reply)
			})
			s.SyncWith(request)
			s.ExpectNoWrites(model.Proxmox, model.NetBox)
			expect(s, "a full read while the record is open", readEverything(s), false)
			s.Wire.Intercept(nil)
			// A newer record must not pass for the late one.
			s.NetBox.Patch(s.VM("vm2"), `{"description": "later"}`)
			s.SyncWith(request)
			s.ExpectNoWrites(model.Proxmox, model.NetBox)
			expect(s, "a full read once it has committed", readEverything(s), true)
		})
	}
}

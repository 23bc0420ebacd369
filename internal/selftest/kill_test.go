package selftest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/resource/guest"
)

// killer ends a run at one request, which Proxmox carries out and never answers. To end it
// before a request is the same as to end it at the one before.
type killer struct {
	mu   sync.Mutex
	at   func(*http.Request) bool
	kill context.CancelFunc
	dead bool
}

func (k *killer) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		k.mu.Lock()
		defer k.mu.Unlock()
		switch {
		case k.dead:
		case k.at != nil && k.at(r):
			next.ServeHTTP(httptest.NewRecorder(), r)
			k.dead = true
			k.kill()
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// run is false if the run had no such request.
func (k *killer) run(h *host, at func(*http.Request) bool) (killed bool) {
	ctx, kill := context.WithCancel(h.Context())
	defer kill()
	k.arm(at, kill)
	defer k.arm(nil, nil)
	if test, err := Prepare(ctx, h.options); err == nil {
		test.Run(ctx, nil)
	}
	return ctx.Err() != nil
}

func (k *killer) arm(at func(*http.Request) bool, kill context.CancelFunc) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.at, k.kill, k.dead = at, kill, false
}

func nth(n int, counts func(*http.Request) bool) func(*http.Request) bool {
	return func(r *http.Request) bool {
		if counts(r) {
			n--
		}
		return n == 0
	}
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet }

// removeLeftovers is a next run that is stopped once it has cleaned up, which saves the time of its checks.
func (h *host) removeLeftovers() {
	h.Helper()
	stopping, stop := context.WithCancel(h.Context())
	defer stop()
	options := h.options
	options.Progress = func(check string) {
		if check != "leftovers" {
			stop()
		}
	}
	test, err := Prepare(h.Context(), options)
	h.must(err)
	if r := test.Run(h.Context(), stopping.Done()); r.Count(Failed) > 0 {
		h.Errorf("%v", r.Checks)
	}
}

// By default this tries every seventh write. With PVEBOX_TEST_LONG=1 it tries every request, and after each write runs all checks again.
func TestKilledAtAnyRequestTheNextRunLeavesNothing(t *testing.T) {
	long := os.Getenv("PVEBOX_TEST_LONG") == "1"
	counts, stride := isWrite, 7
	if long {
		counts, stride = func(*http.Request) bool { return true }, 1
	}
	kills := 0
	for n, killed := 1, true; killed && !t.Failed(); n += stride {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			var k killer
			h := newHost(t, pvesim.Spec{Major: 8 + n%2, Wrap: k.wrap})
			killed = k.run(h, nth(n, counts))
			if sent := h.sim.Requests(); long && sent[len(sent)-1].IsWrite() {
				h.expectResults(h.run(), "", "")
			} else {
				h.removeLeftovers()
			}
			h.expectUnchanged()
		})
		kills++
	}
	if t.Logf("%d kills", kills-1); kills < 7 && !t.Failed() {
		t.Error("the run had ended before most of them")
	}
}

func TestTheNextRunWaitsForATaskOfTheKilledOne(t *testing.T) {
	for task, ending := range map[string]string{"qmcreate": "/qemu", "qmstart": "/start", "qmrollback": "/rollback"} {
		var k killer
		h := newHost(t, pvesim.Spec{Wrap: k.wrap})
		k.run(h, func(r *http.Request) bool {
			hit := isWrite(r) && strings.HasSuffix(r.URL.Path, ending)
			if hit {
				h.sim.SetTaskDuration(task, 150*time.Millisecond)
			}
			return hit
		})
		h.removeLeftovers()
		h.expectUnchanged()
	}
}

func TestOnlyWhatCarriesTheMarkIsRemoved(t *testing.T) {
	var k killer
	h := newHost(t, pvesim.Spec{Wrap: k.wrap, BackupJobs: []pvesim.Options{{"id": "old", "vmid": fmt.Sprint(scratchVM + 2), "schedule": "daily", "storage": "local"}}, Guests: []pvesim.Guest{
		{VMID: scratchVM, Config: pvesim.Options{"name": scratchName}},
		{VMID: scratchVM + 1, Config: pvesim.Options{"name": "a-clone", "description": guest.ScratchMark(scratchVM + 5)}},
		{VMID: 300, Config: pvesim.Options{"name": scratchName, "description": guest.ScratchMark(300)}},
	}})
	// It is on another node, runs and is protected; and the run that removes it is killed at each write too.
	_, err := h.sim.AddGuest(pvesim.Guest{VMID: scratchVM + 5, Node: "pve2", Running: true, Config: pvesim.Options{"protection": "1", "description": guest.ScratchMark(scratchVM + 5)}})
	h.must(err)
	for range 3 {
		k.run(h, nth(1, isWrite))
	}
	h.expectUnchanged()
	test, err := Prepare(t.Context(), h.options)
	if h.must(err); test.Leftovers != nil || test.Guests[0].VMID != scratchVM+3 {
		t.Errorf("%+v", test.Outline)
	}
}

func TestALeftoverThatStaysLockedIsReportedWithItsFix(t *testing.T) {
	h := newHost(t, pvesim.Spec{Guests: []pvesim.Guest{{VMID: scratchVM, Config: pvesim.Options{"lock": "rollback", "description": guest.ScratchMark(scratchVM)}}}})
	h.options.Patience = time.Millisecond
	test, err := Prepare(t.Context(), h.options)
	h.must(err)
	if err := test.sweep(t.Context(), test.Leftovers); resultOf(err) != Failed || !strings.Contains(err.Error(), "on pve1 run: qm unlock 990000") {
		t.Error(err)
	}
}

package selftest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/pvesim"
)

// proxy stands before the simulator, and makes it differ from what pvebox assumes.
type proxy = func(http.Handler) http.Handler

// editing changes the parameters of the writes to paths with some ending.
func editing(ending string, edit func(pvesim.Options)) proxy {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var params pvesim.Options
			if strings.HasSuffix(r.URL.Path, ending) && json.NewDecoder(r.Body).Decode(&params) == nil {
				edit(params)
				body, _ := json.Marshal(params)
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
			next.ServeHTTP(w, r)
		})
	}
}

// rewording replaces a pattern in the replies to the requests that match another.
func rewording(request, pattern, with string) proxy {
	picks, old := regexp.MustCompile(request), regexp.MustCompile(pattern)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !picks.MatchString(r.URL.RequestURI()) {
				next.ServeHTTP(w, r)
				return
			}
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(reply.Code)
			_, _ = w.Write(old.ReplaceAll(reply.Body.Bytes(), []byte(with)))
		})
	}
}

// rememberingVolumes answers each listing of a storage's volumes with the first.
func rememberingVolumes(next http.Handler) http.Handler {
	first := httptest.NewRecorder()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/local-lvm/content") {
			next.ServeHTTP(w, r)
			return
		}
		if first.Body.Len() == 0 {
			next.ServeHTTP(first, r)
		}
		_, _ = w.Write(first.Body.Bytes())
	})
}

func TestADeviationFailsTheAssumptionThatItBreaks(t *testing.T) {
	for name, c := range map[string]struct {
		proxy                   proxy
		failed, skipped, detail string
	}{
		"digests are ignored": {editing("/config", func(p pvesim.Options) { delete(p, "digest") }),
			"vm.stale-digest", "", "A write with an old digest is refused failed [] Proxmox took the request"},
		"an option is stored otherwise": {editing("/config", func(p pvesim.Options) {
			if p["vga"] != "" {
				p["vga"] = "cirrus"
			}
		}), "vm.options", "", `failed [vga] vga reads back as "cirrus", not "qxl"`},
		"a resize adds its size": {editing("/resize", func(p pvesim.Options) { p["size"] = "+" + p["size"] }),
			"vm.resize", "", "it has 3072 MiB, not 2048"},
		"nothing is listed as pending": {rewording(`/pending$`, `(?s).+`, `{"data":[]}`),
			"vm.pending", "", "Proxmox lists [] as pending, not [memory]"},
		"an absent guest is refused in other words": {rewording(`/config$`, `Configuration file '[^']*' does not exist`, "no such guest"),
			"read.absent-guest", "", "pvebox does not know this refusal"},
		"a guest's tasks are not listed": {rewording(`/tasks\?.*vmid=`, `(?s).+`, `{"data":[]}`),
			"vm.snapshot vm.tasks", "vm.rollback vm.delete-snapshot vm.template", "the task of the create request is not listed"},
		"a destroy leaves volumes": {rememberingVolumes, "vm.destroy", "", "local-lvm:base-990000-disk-0"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, pvesim.Spec{Wrap: c.proxy, Files: []pvesim.File{}})
			r := h.run()
			if h.expectResults(r, c.failed, c.skipped+" container"); !strings.Contains(fmt.Sprint(r.Checks), c.detail) {
				t.Errorf("want %q in %v", c.detail, r.Checks)
			}
			h.expectUnchanged()
		})
	}
}

func TestAGuestThatLostItsMarkIsReportedAndLeft(t *testing.T) {
	h := newHost(t, pvesim.Spec{Files: []pvesim.File{}, Wrap: editing("/qemu", func(p pvesim.Options) { delete(p, "description") })})
	h.expectResults(h.run(), "vm.create cleanup", "container")
	if writes := h.sim.Writes(); len(writes) != 1 || !h.sim.Guest(scratchVM).Exists {
		t.Errorf("want only the create, got %v", writes)
	}
}

func (h *host) read() Report {
	h.Helper()
	r, err := Read(h.Context(), h.options)
	if h.must(err); len(h.sim.Writes()) > 0 {
		h.Errorf("it wrote: %v", h.sim.Writes())
	}
	return r
}

func TestReadOnlyPassesOnAWholeEstate(t *testing.T) {
	for _, major := range []int{8, 9} {
		spec, err := estate.New(estate.Options{Guests: 30, Major: major})
		if err != nil {
			t.Fatal(err)
		}
		h := newHost(t, spec)
		h.expectResults(h.read(), "", "")
		for _, g := range h.sim.Guests() {
			if path := fmt.Sprintf("/%d/pending", g.VMID); !slices.ContainsFunc(h.sim.Requests(), func(r pvesim.Request) bool { return strings.HasSuffix(r.Path, path) }) {
				t.Errorf("%d was not read", g.VMID)
			}
		}
	}
}

func TestReadOnlyTellsWhatIsOutOfReachFromWhatDiffers(t *testing.T) {
	h := newHost(t, pvesim.Spec{Guests: []pvesim.Guest{{VMID: 200, Node: "pve2"}}})
	h.withOnly()
	h.must(h.sim.SetNodeOnline("pve2", false))
	h.expectResults(h.read(), "", "read.tasks read.storages read.configs read.networks")

	for failed, deviation := range map[string]proxy{
		"read.configs":  rewording(`/900/config$`, `"digest"`, `"sum"`),
		"read.devices":  rewording(`/901/config$`, `size=8G`, `size=8 gigs`),
		"read.status":   rewording(`/900/status/current$`, `"running"`, `"up"`),
		"read.vmids":    rewording(`/nextid\?`, `already exists`, `is in use`),
		"read.facts.ha": rewording(`/cluster/ha/status`, `(?s).+`, `{"data":{}}`),
	} {
		h := newHost(t, pvesim.Spec{Wrap: deviation, Guests: []pvesim.Guest{{VMID: 200, HA: true}}})
		h.expectResults(h.read(), failed, "")
	}
}

func TestTheAnonymousReportKeepsOnlyWordsThatAreNoNames(t *testing.T) {
	for text, want := range map[string]string{
		"Proxmox answered 500 to PUT /nodes/zeus/qemu/990000/resize: no such volume group tank.": "Proxmox answered 500 to PUT /nodes/…/qemu/990000/resize: no such volume … ….",
		"ops@example.net!sync lacks VM.Snapshot on /vms/4711":                                    "… lacks VM.Snapshot on /vms/…",
		"cannot reach https://10.1.2.3:8006 or [2001:db8::1], BC:24:11:00:00:01, 192.0.2.0/24":   "cannot reach …://… or […], …, …/24",
		`net0.mtu reads back as "payroll-db", not "1400"; token 5e1f-77aa größer`:                `net0.mtu reads back as "…", not "…"; token … …`,
	} {
		r := Report{Checks: []Check{{Detail: text}}}
		if got := r.Anonymous().Checks[0].Detail; got != want || r.Checks[0].Detail != text {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

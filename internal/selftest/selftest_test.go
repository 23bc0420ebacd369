package selftest

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/doctor"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/intent"
)

const (
	template  = "local:vztmpl/alpine-3.22-default_20250617_amd64.tar.xz"
	scratchVM = guest.FirstScratchVMID
)

// host is a simulated cluster with two guests of its own.
type host struct {
	*testing.T
	sim     *pvesim.Sim
	options Options
	// before is the cluster's state when the test began.
	before string
}

func newHost(t *testing.T, spec pvesim.Spec) *host {
	t.Helper()
	if spec.Files == nil {
		spec.Files = []pvesim.File{{VolID: "local:vztmpl/a-turnkey-app_18.0-1_amd64.tar.gz"}, {VolID: template}}
	}
	spec.Guests = append(spec.Guests,
		pvesim.Guest{VMID: 900, Running: true, Config: pvesim.Options{"name": "payroll", "scsi0": "local-lvm:vm-900-disk-0,size=8G", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0"}},
		pvesim.Guest{VMID: 901, Kind: pvesim.LXC, Config: pvesim.Options{"hostname": "intranet", "rootfs": "local-lvm:vm-901-disk-0,size=8G"}})
	sim := pvesim.StartTest(t, spec)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sim.CAPEM())
	return &host{T: t, sim: sim, before: sim.Dump(), options: Options{
		Cluster: config.Cluster{Proxmox: proxmox.Access{URLs: []string{sim.URL()}, Token: model.NewSecret(sim.Token()), RootCAs: roots}},
		Node:    "pve1", Storage: "local-lvm", Patience: 20 * time.Second,
	}}
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// withOnly gives pvebox the token that doctor makes for some words of push.allow.
func (h *host) withOnly(allow ...model.Permit) {
	h.Helper()
	_, privileges, _ := strings.Cut(doctor.Setup(9, allow)[1], "--privs ")
	token, err := h.sim.AddToken("limited@pve!test", pvesim.Grant{Privileges: strings.Split(privileges, ",")})
	h.must(err)
	h.options.Cluster.Proxmox.Token, h.before = model.NewSecret(token), h.sim.Dump()
}

func (h *host) run() Report {
	h.Helper()
	test, err := Prepare(h.Context(), h.options)
	h.must(err)
	return test.Run(h.Context(), nil)
}

func (h *host) expectUnchanged() {
	h.Helper()
	if diff := cmp.Diff(h.before, h.sim.Dump()); diff != "" {
		h.Errorf("the cluster is not as it was:\n%s", diff)
	}
}

// expectResults checks which checks have failed, and which were skipped besides those that always are.
func (h *host) expectResults(r Report, failed, skipped string) {
	h.Helper()
	for result, want := range map[Result]string{Failed: failed, Skipped: skipped} {
		checks := lo.Filter(r.Checks, func(c Check, _ int) bool { return c.Result == result && !strings.HasSuffix(c.Name, ".untried") })
		if have := lo.Map(checks, func(c Check, _ int) string { return c.Name }); !slices.Equal(lo.Uniq(have), strings.Fields(want)) {
			h.Errorf("%s: want %q, got\n%s", result, want, strings.Join(lo.Map(checks, func(c Check, _ int) string { return fmt.Sprint(c) }), "\n"))
		}
	}
	if r.OK != (failed == "") {
		h.Errorf("ok is %t", r.OK)
	}
}

func TestItPassesOnBothReleasesAndLeavesAllAsItWas(t *testing.T) {
	for _, major := range []int{8, 9} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			var h *host
			h = newHost(t, pvesim.Spec{Major: major, Wrap: func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if next.ServeHTTP(w, r); r.Method != http.MethodGet {
						h.expectNoNetwork(scratchVM)
						h.expectNoNetwork(scratchVM + 1)
					}
				})
			}})
			r := h.run()
			h.expectResults(r, "", "")
			h.expectUnchanged()
			for _, w := range h.sim.Writes() {
				if !strings.Contains(w.Path+"/"+w.Params["vmid"], "/99000") {
					t.Errorf("not for a scratch guest: %s", w)
				}
			}
			expectEveryField(t, r, model.KindQEMU)
			expectEveryField(t, r, model.KindLXC)
			t.Logf("%d checks, %d requests, %d writes", len(r.Checks), h.sim.RequestCount(), len(h.sim.Writes()))
		})
	}
}

// expectNoNetwork also gives the guest what a VM with no system has: no ear for a shutdown.
func (h *host) expectNoNetwork(vmid int) {
	g := h.sim.Guest(vmid)
	_ = h.sim.SetAgent(vmid, pvesim.Agent{Silent: true, IgnoresShutdown: true}) // The guest may not exist.
	for key, nic := range g.Config {
		if strings.HasPrefix(key, "net") && (g.Status != "stopped" || !strings.Contains(nic, "link_down=1") || !strings.Contains(nic, "bridge="+noBridge)) {
			h.Errorf("%d is %s with %s: %s", vmid, g.Status, key, nic)
		}
	}
}

// expectEveryField fails for a field that can be pushed, and that the report neither tries nor owns up to.
func expectEveryField(t *testing.T, r Report, kind model.Kind) {
	t.Helper()
	// These are set when the guest is created, or have steps of their own.
	covered := []string{"vmid", "name", "kind", "status", "size", "net0.enabled", "unprivileged", "onboot", "disks.ide3.cloud_init", "mounts.mp1"}
	for _, c := range r.Checks {
		if strings.HasPrefix(c.Name, label(kind)+".") {
			covered = append(covered, c.Fields...)
		}
	}
	tables := guest.Describe(kind)
	var all []string
	for prefix, columns := range map[string][]resource.Column{"": slices.Concat(tables.Machine, tables.Disk), "net0.": tables.Interface} {
		all = append(all, lo.FilterMap(columns, func(c resource.Column, _ int) (string, bool) { return prefix + c.Name, c.Class != "" })...)
	}
	for _, o := range intent.Options {
		if o.For(kind) && !o.IsDirective() {
			all = append(all, o.Name(o.Slot))
		}
	}
	if missing := lo.Without(all, covered...); len(missing) > 0 {
		t.Errorf("%s: try these in fields.go, or list them as untried: %v", kind, missing)
	}
}

func TestWhatAHostOrTokenCannotDoIsSkipped(t *testing.T) {
	t.Run("a storage without snapshots, and no template", func(t *testing.T) {
		h := newHost(t, pvesim.Spec{Files: []pvesim.File{}})
		h.options.Node, h.options.Storage = "PVE2", "Shared/"
		h.expectResults(h.run(), "", "vm.snapshot vm.rollback vm.delete-snapshot container")
		h.expectUnchanged()
	})
	t.Run("the token of the manual", func(t *testing.T) {
		h := newHost(t, pvesim.Spec{})
		h.withOnly(append(essential, model.PermitSnapshot, model.PermitRollback)...)
		h.expectResults(h.run(), "", "vm.startup")
		h.expectUnchanged()
	})
	t.Run("the default token", func(t *testing.T) {
		h := newHost(t, pvesim.Spec{})
		h.withOnly(model.DefaultSettings().Push.Allow...)
		r := h.run()
		h.expectResults(r, "", "vm.snapshot vm.rollback vm.delete-snapshot vm.startup container.snapshot container.rollback container.delete-snapshot")
		if text := fmt.Sprint(r.Anonymous()); !strings.Contains(text, "lacks VM.Snapshot on /vms/990000") {
			t.Errorf("the privilege is not named: %s", text)
		}
		h.expectUnchanged()
	})
}

func TestNothingIsBuiltThatCouldNotBeRemoved(t *testing.T) {
	for want, spoil := range map[string]func(*host){
		`did you mean "pve1"`:            func(h *host) { h.options.Node = "pev1" },
		`no active storage "local"`:      func(h *host) { h.options.Storage = "local" },
		`no container template "debian"`: func(h *host) { h.options.Template = "debian" },
		"pve2 is offline":                func(h *host) { h.options.Node = "pve2"; h.must(h.sim.SetNodeOnline("pve2", false)) },
		"no quorum":                      func(h *host) { h.sim.SetQuorum(false) },
		"lacks VM.Allocate for":          func(h *host) { h.withOnly(model.PermitConfigure, model.PermitPower) },
	} {
		h := newHost(t, pvesim.Spec{})
		spoil(h)
		if _, err := Prepare(t.Context(), h.options); err == nil || !strings.Contains(err.Error(), want) || len(h.sim.Writes()) > 0 {
			t.Errorf("want %q, got %v, after the writes %v", want, err, h.sim.Writes())
		}
	}
}

func TestAStoppedRunRemovesItsGuest(t *testing.T) {
	h := newHost(t, pvesim.Spec{})
	stopping, stop := context.WithCancel(t.Context())
	h.options.Progress = func(check string) {
		if check == "vm.rollback" {
			stop()
		}
	}
	defer stop()
	test, err := Prepare(t.Context(), h.options)
	h.must(err)
	r := test.Run(t.Context(), stopping.Done())
	if last := r.Checks[len(r.Checks)-2:]; r.OK || !r.Stopped || r.Count(Failed) > 0 || last[0].Name != "vm.stale-digest" || last[1].Name != "cleanup" {
		t.Errorf("%+v", r)
	}
	h.expectUnchanged()
}

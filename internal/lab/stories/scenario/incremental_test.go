package scenario

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// fleet is some VMs, each with a VLAN and an address.
func fleet(n int) pvesim.Spec {
	var spec pvesim.Spec
	for i := 1; i <= n; i++ {
		net := options{"net0": fmt.Sprintf("virtio=%s,bridge=vmbr1,tag=%d", mac(i), 10+i%2)}
		spec.Guests = append(spec.Guests, reporting(vm(100+i, fmt.Sprint("vm", i), net), fmt.Sprintf("192.0.2.%d/24", i)))
	}
	return spec
}

// withoutChangeLog gives pvebox a NetBox token that may do all it needs but read the change log.
func withoutChangeLog(s *scene.Scene) {
	var types []string
	for _, m := range []*netbox.Model{
		netbox.Addresses, netbox.ChoiceSets, netbox.Clusters, netbox.ClusterTypes, netbox.Contacts, netbox.CustomFields, netbox.Devices,
		netbox.DevicePorts, netbox.DeviceTypes, netbox.Disks, netbox.EventRules, netbox.Journal, netbox.MACs, netbox.Manufacturers,
		netbox.Platforms, netbox.Prefixes, netbox.Roles, netbox.Services, netbox.Sites, netbox.Tags, netbox.VLANs, netbox.VMPorts, netbox.VMs,
	} {
		types = append(types, fmt.Sprintf("%q", m.Type))
	}
	user := s.NetBox.Post("users/users", `{"username": "no-log", "password": "Never-used-4-login"}`)
	s.NetBox.Post("users/permissions", `{"name": "no-log", "object_types": [%s], "actions": ["view", "add", "change", "delete"], "users": [%s]}`,
		strings.Join(types, ", "), user)
	s.NetBoxToken = s.NetBox.NewToken(user)
	s.Configure("")
}

// loadedConfig is for a story that runs engines of its own.
func loadedConfig(s *scene.Scene) *config.Config {
	s.T.Helper()
	cfg, err := config.Load(config.Source{Path: s.ConfigFile(), Getenv: func(string) string { return "" }})
	s.Must(err)
	return cfg
}

// readEverything reports whether the latest pass listed the cluster's machines in full.
func readEverything(s *scene.Scene) bool {
	return slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool {
		return strings.Contains(r.Path, scene.VMs+"/?cluster_id=") && strings.Contains(r.Path, "vcpus")
	})
}

// meddler makes random edits on both sides. NetBox may refuse some, as it would a person's.
type meddler struct {
	*scene.Scene
	*rand.Rand
	serial int
}

// some returns the id of a random row, or 0.
func (m *meddler) some(list, query string) int {
	rows := m.NetBox.List(list, "fields=id&"+query)
	if len(rows) == 0 {
		return 0
	}
	return rows[m.IntN(len(rows))].ID()
}

func (m *meddler) send(method, list string, id int, format string, values ...any) string {
	path, body := list+"/", fmt.Sprintf(format, values...)
	if method != http.MethodPost {
		path += fmt.Sprint(id, "/")
	}
	status, _ := m.NetBox.Try(method, path, body)
	return fmt.Sprint(method, " ", path, " ", body, ": ", status)
}

// meddle makes one edit, and says which.
func (m *meddler) meddle() string {
	m.serial++
	n, vmid := m.serial, 101+m.IntN(8)
	post := func(list, format string, values ...any) string {
		return m.send(http.MethodPost, list, 0, format, values...)
	}
	patch := func(list, format string, values ...any) string {
		return m.send(http.MethodPatch, list, m.some(list, ""), format, values...)
	}
	remove := func(list, query string) string { return m.send(http.MethodDelete, list, m.some(list, query), "") }
	onPort := func() string {
		return fmt.Sprintf(`"assigned_object_type": "virtualization.vminterface", "assigned_object_id": %d`, m.some(scene.Interfaces, ""))
	}
	const contexts = "extras/config-contexts"
	edits := []func() string{
		func() string { return patch(scene.VMs, `{"memory": %d}`, 1024+n) },
		func() string { return patch(scene.VMs, `{"comments": "note %d"}`, n) },
		func() string { return patch(scene.VMs, `{"tags": [{"slug": "pvebox"}, {"slug": "pvebox-managed"}]}`) },
		func() string { return patch(scene.VMs, `{"tags": [{"slug": "pvebox"}]}`) },
		func() string {
			return patch(scene.VMs, `{"local_context_data": {"proxmox": {"protection": %t}}}`, n%2 == 0)
		},
		func() string {
			return patch(scene.VMs, `{"cluster": %d, "device": null, "site": null}`, m.some(scene.Clusters, ""))
		},
		func() string {
			return post(scene.VMs, `{"name": "extra%d", "cluster": %d}`, n, m.some(scene.Clusters, ""))
		},
		func() string { return remove(scene.VMs, "") },
		func() string { return patch(scene.Interfaces, `{"enabled": %t, "mtu": %d}`, n%2 == 0, 1300+n) },
		func() string {
			return post(scene.Interfaces, `{"virtual_machine": %d, "name": "eth%d"}`, m.some(scene.VMs, ""), n)
		},
		func() string { return remove(scene.Interfaces, "") },
		func() string { return patch(scene.Disks, `{"size": %d}`, 40000+n) },
		func() string { return remove(scene.Disks, "") },
		func() string { return patch(scene.MACs, `{"mac_address": %q}`, mac(1000+n)) },
		func() string { return post(scene.MACs, `{"mac_address": %q, %s}`, mac(1000+n), onPort()) },
		func() string { return remove(scene.MACs, "") },
		func() string { return post(scene.Addresses, `{"address": "198.51.100.%d/24", %s}`, 1+n%250, onPort()) },
		func() string { return patch(scene.Addresses, `{%s}`, onPort()) },
		func() string {
			return patch(scene.Addresses, `{"assigned_object_type": null, "assigned_object_id": null}`)
		},
		func() string { return patch(scene.Addresses, `{"dns_name": "host%d.example.net"}`, n) },
		func() string { return remove(scene.Addresses, "") },
		func() string { return patch(scene.DevicePorts, `{"mtu": %d}`, 1300+n) },
		func() string { return patch(scene.Devices, `{"comments": "note %d"}`, n) },
		func() string { return post(scene.VLANs, `{"name": "theirs%d", "vid": %d}`, n, 10+n%4) },
		func() string { return patch(scene.VLANs, `{"vid": %d}`, 10+n%4) },
		func() string { return remove(scene.VLANs, "") },
		func() string { return post(scene.Tags, `{"name": "team%d", "slug": "team%[1]d"}`, n%3) },
		func() string { return remove(scene.Tags, "slug__isw=team") },
		func() string { return patch("dcim/platforms", `{"name": "os%d"}`, n) },
		func() string {
			return post(contexts, `{"name": "c%d", "data": {"proxmox": {"protection": %t}}}`, n, n%2 == 0)
		},
		func() string { return patch(contexts, `{"data": {"proxmox": {"on_drift": {"default": "adopt"}}}}`) },
		func() string { return remove(contexts, "") },
		func() string {
			return fmt.Sprint("cores of ", vmid, m.PVE.Set(vmid, options{"cores": fmt.Sprint(1 + n%8)}))
		},
		func() string {
			return fmt.Sprint("tags of ", vmid, m.PVE.Set(vmid, options{"tags": fmt.Sprint("team", n%3)}))
		},
		func() string {
			net := fmt.Sprintf("virtio=%s,bridge=vmbr1,tag=%d", mac(vmid), 10+n%4)
			return fmt.Sprint("net1 of ", vmid, m.PVE.Set(vmid, options{"net1": net}))
		},
		func() string {
			return fmt.Sprint("address of ", vmid, m.PVE.SetAgent(vmid, agent(vmid, fmt.Sprintf("192.0.2.%d/24", 1+m.IntN(12)))))
		},
	}
	return edits[m.IntN(len(edits))]()
}

// follower keeps a cluster's rows by refreshing alone. Unlike a pass, it never
// reads a row again before acting on it, so nothing hides a change that it missed.
type follower struct {
	s         *scene.Scene
	client    *netbox.Client
	cluster   int
	lookout   *netbox.Lookout
	watch     *netbox.Watch
	catalog   *netbox.Catalog
	inventory *netbox.Inventory
}

// check refreshes, compares with a full read, and reports whether the refresh was of use.
func (f *follower) check() bool {
	s, ctx := f.s, f.s.T.Context()
	lost := f.watch == nil
	if !lost {
		since, err := f.client.Refresh(ctx, f.watch, f.catalog, f.inventory)
		s.Must(err)
		lost = since.Lost
	}
	var err error
	if lost {
		f.watch, err = f.client.StartWatch(ctx, f.lookout)
		s.Must(err)
	}
	catalog, err := f.client.ReadCatalog(ctx)
	s.Must(err)
	if lost {
		s.Must(f.client.Cover(ctx, f.watch, catalog, f.cluster))
	}
	inventory, err := f.client.ReadInventory(ctx, catalog, f.cluster)
	s.Must(err)
	if lost {
		f.catalog, f.inventory = catalog, inventory
	}
	like := cmp.Options{cmpopts.EquateComparable(netip.Prefix{}), cmpopts.EquateEmpty(), cmpopts.EquateErrors(), cmp.Transformer("whole", (*model.PartState).Whole)}
	if diff := cmp.Diff(inventory, f.inventory, like) + cmp.Diff(catalog, f.catalog, like); diff != "" {
		s.T.Fatalf("a refresh (+) differs from a full read (-):\n%s", diff)
	}
	return !lost
}

func TestIncrementalAndFullPassesGiveTheSamePlan(t *testing.T) {
	seeds, rounds := 4, 16
	if scene.IsReal() {
		seeds, rounds = 1, 3
	}
	if scene.IsLong() {
		seeds, rounds = 2*seeds, 50
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := scene.Options{Proxmox: fleet(8)}
			if seed%3 == 2 {
				o.NetBox = nbsim.Options{Version: "4.5"}
			}
			s := scene.Start(t, o)
			if seed%2 == 1 {
				withoutChangeLog(s)
			}
			s.Manage("vm1", "vm2", "vm3", "vm4")
			s.EndsUnsettled()
			compareRounds(&meddler{Scene: s, Rand: rand.New(rand.NewPCG(uint64(seed), 10))}, rounds, seed%4 == 2)
		})
	}
}

func compareRounds(m *meddler, rounds int, shared bool) {
	t, ctx, now := m.T, m.T.Context(), time.Now()
	cfg := loadedConfig(m.Scene)
	start := func(resident bool) *engine.Engine {
		return engine.New(cfg, engine.Options{Now: func() time.Time { return now }, Resident: resident, Patience: 100 * time.Millisecond})
	}
	daemon, label, home := start(true), cfg.Clusters[0].Label, m.NetBox.One(scene.Clusters, "")
	m.NetBox.Post(scene.Clusters, `{"name": "elsewhere", "type": %s}`, home.Get("type.id"))
	f := &follower{s: m.Scene, cluster: home.ID(), client: netbox.New(netbox.Options{URL: m.NetBox.URL, Token: cfg.NetBox.Token, Timeout: time.Minute})}
	if shared {
		f.lookout = netbox.NewLookout()
	}
	f.check()
	daemon.Pass(ctx, label, engine.Request{})

	var incremental, refreshed int
	for range rounds {
		for range 1 + m.IntN(3) {
			t.Log(m.meddle())
		}
		if f.check() {
			refreshed++
		}
		m.Wire.Clear()
		got := daemon.Pass(ctx, label, engine.Request{DryRun: true})
		if !readEverything(m.Scene) {
			incremental++
		}
		want := start(false).Pass(ctx, label, engine.Request{DryRun: true})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(model.Report{}, "Seconds")); diff != "" {
			t.Fatalf("the daemon's plan (+) differs from a full pass's (-):\n%s", diff)
		}
		if m.IntN(3) > 0 {
			t.Log(m.meddle())
			if report := daemon.Pass(ctx, label, engine.Request{Woken: m.IntN(2) == 0}); report.Error != "" {
				t.Fatalf("the pass stopped: %s", report.Error)
			}
		}
	}
	if t.Logf("of %d rounds, %d plans were incremental and %d refreshes of use", rounds, incremental, refreshed); min(incremental, refreshed) < rounds/5 {
		t.Error("too few rounds built on the last one to show anything")
	}
}

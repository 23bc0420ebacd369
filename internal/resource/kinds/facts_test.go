package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

var (
	noon    = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	errDown = errors.New("Proxmox answered 500")
)

// bench is one row of a guest, node or cluster, and the facts that are merged into it.
type bench struct {
	*observe.Estate
	guest *proxmox.Guest
	host  netbox.Host
}

func newBench() *bench {
	g := &proxmox.Guest{VMID: 101, Kind: model.KindQEMU, Node: "pve1", Config: proxmox.Config{"digest": "a"}}
	b := &bench{guest: g, Estate: &observe.Estate{
		Now: noon, Settings: new(model.DefaultSettings()), Catalog: &netbox.Catalog{}, Inventory: &netbox.Inventory{},
		Rows: observe.NewNetBoxFacts(nil, nil), Facts: observe.NewFacts(proxmox.Facts{}),
		Proxmox: &proxmox.Snapshot{
			Nodes: []*proxmox.Node{{Name: "pve1", Online: true}}, Guests: []*proxmox.Guest{g},
			Privileges: proxmox.Privileges{"/": {"Datastore.Allocate": true, "Datastore.Audit": true}},
		},
	}}
	b.host.ID, b.host.Custom, b.host.State = 1, netbox.Custom{}, &model.State{}
	b.Facts.Tasks.Put("pve1", nil, nil)
	return b
}

// merge returns the row once a kind's table for a model has been merged into it.
func (b *bench) merge(kind *resource.Kind, m *netbox.Model) *resource.Row {
	o := resource.NewPlan(b.Estate, resource.PlanOptions{}, All).NewObject("qemu/101", "web")
	r := o.Own(o.NewRow(m, netbox.StageRows, &b.host.Row, b.host.State, "web"))
	placed := resource.Placed{Row: r, Host: &b.host}
	switch m {
	case netbox.VMs:
		resource.Merge(r, &resource.Guest{Object: o, Placed: placed, Proxmox: b.guest}, kind.OfGuest)
	case netbox.Devices:
		resource.Merge(r, &resource.Node{Object: o, Placed: placed, Proxmox: b.Proxmox.Nodes[0]}, kind.OfNode)
	default:
		resource.Merge(r, o, kind.OfCluster)
	}
	return r
}

func (b *bench) expect(t *testing.T, kind *resource.Kind, m *netbox.Model, field, want string) {
	t.Helper()
	if got := b.merge(kind, m).Shown(field); got != want {
		t.Errorf("%s was %q, and is now %q; want %q", field, b.host.Custom[field], got, want)
	}
}

func TestEveryFactKeepsItsValueWhileNothingCanBeRead(t *testing.T) {
	for _, kind := range All {
		for _, field := range kind.CustomFields {
			for _, m := range field.On {
				if kind.Facts == "" {
					continue
				}
				// A lookup that was never fetched answers with an error.
				b, last := newBench(), "hostpci0: A10 (01:00)"
				b.guest.HA, b.guest.Config["hostpci0"], b.host.Custom[field.Name] = true, "01:00", last
				b.expect(t, kind, m, field.Name, last)
			}
		}
	}
}

func TestBackupState(t *testing.T) {
	run := noon.Add(-10 * time.Hour)
	before := run.Add(-24 * time.Hour)
	failedAt := func(vmid int, at, latest time.Time) proxmox.BackupRuns {
		return proxmox.BackupRuns{Latest: latest, Outcomes: []proxmox.BackupOutcome{{VMID: vmid, At: at}}}
	}
	auditor := func(b *bench, all *proxmox.Backups) { b.Proxmox.Privileges, all.Stores = nil, nil }
	unlisted := func(_ *bench, all *proxmox.Backups) { all.Stores[0].Newest, all.Stores[0].Err = nil, errDown }
	for _, c := range []struct {
		name      string
		was, want model.BackupState
		newest    time.Time
		runs      proxmox.BackupRuns
		change    func(*bench, *proxmox.Backups)
	}{
		{name: "the last run left one", newest: run, want: "ok"},
		{name: "it began an hour early, before summer time ended", newest: run.Add(-59 * time.Minute), want: "ok"},
		{name: "it left none", was: "ok", newest: before, want: "overdue"},
		{name: "there never was one", want: "overdue"},
		{name: "it is still running", was: "ok", newest: before, runs: proxmox.BackupRuns{Running: run}, want: "ok"},
		{name: "a task has hung for days", was: "ok", newest: before.Add(-48 * time.Hour), runs: proxmox.BackupRuns{Running: before.Add(-24 * time.Hour)}, want: "overdue"},
		{name: "it failed", newest: before, runs: failedAt(101, run, run), want: "failed"},
		{name: "another guest's failed", newest: run, runs: failedAt(102, run, run), want: "ok"},
		{name: "a person's try mended it", was: "failed", newest: run.Add(time.Hour), runs: failedAt(101, run, run), want: "ok"},
		{name: "nothing has run since a failure", runs: failedAt(101, before, before), want: "failed"},
		{name: "the run broke off", newest: before, runs: failedAt(0, run, run), want: "failed"},
		{name: "a person's task for others broke off", newest: run, runs: failedAt(0, noon, noon), want: "ok"},
		{name: "an auditor", change: auditor, want: "scheduled"},
		{name: "an auditor, after overdue", was: "overdue", change: auditor, want: "scheduled"},
		{name: "an auditor, and a later run", was: "failed", runs: failedAt(101, before, run), change: auditor, want: "scheduled"},
		{name: "the storage is down", was: "overdue", change: unlisted, want: "overdue"},
		{name: "it was down from the start", change: unlisted, want: "scheduled"},
		{name: "the tasks are unread", was: "ok", newest: before, runs: proxmox.BackupRuns{Err: errDown}, want: "ok"},
		{name: "they are unread after a failure", was: "failed", runs: proxmox.BackupRuns{Err: errDown}, want: "failed"},
		{name: "the job is disabled", was: "ok", newest: run, change: func(_ *bench, all *proxmox.Backups) { all.Jobs[0].Enabled = false }, want: "none"},
		{name: "the guest is younger than the backup", newest: run, want: "scheduled", change: func(b *bench, _ *proxmox.Backups) {
			b.guest.Config["meta"] = fmt.Sprint("creation-qemu=10.0.2,ctime=", noon.Unix())
		}},
		{name: "the backup is a container's", newest: run, want: "overdue", change: func(b *bench, _ *proxmox.Backups) { b.guest.Kind = model.KindLXC }},
		{name: "its pool is hidden", was: "ok", want: "ok", change: func(b *bench, all *proxmox.Backups) {
			all.Jobs[0].Pool, b.Proxmox.PoolsUnread = "shop", "no Pool.Audit"
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			schedule, err := proxmox.ParseSchedule("02:00", run.Add(24*time.Hour), noon)
			if err != nil {
				t.Fatal(err)
			}
			b := newBench()
			c.runs.Node, b.host.Custom[fieldBackup] = "pve1", string(c.was)
			all := &proxmox.Backups{
				Jobs: []proxmox.BackupJob{{ID: "nightly", Enabled: true, All: true, Storage: "pbs", Schedule: schedule}}, Runs: []proxmox.BackupRuns{c.runs},
				Stores: []proxmox.BackupStore{{Storage: "pbs", Newest: proxmox.Archives{{Kind: model.KindQEMU, VMID: 101}: c.newest}}},
			}
			if c.change != nil {
				c.change(b, all)
			}
			b.Facts.Backups.Put(b.Proxmox, all, nil)
			b.expect(t, &backups, netbox.VMs, fieldBackup, string(c.want))
		})
	}
}

func TestHAState(t *testing.T) {
	for want, r := range map[string]proxmox.HAResource{
		"stopped":                   {State: "stopped"},
		"error, group prod":         {State: "error", Group: "prod"},
		"started, rule a, rule b":   {State: "started", Rules: []string{"a", "b"}},
		"started, as it was before": {State: "relocate"},
	} {
		b := newBench()
		b.guest.HA, b.host.Custom[fieldHAState] = true, "started, as it was before"
		b.Facts.HA.Put(b.Proxmox, proxmox.HAResources{101: r}, nil)
		b.expect(t, &haState, netbox.VMs, fieldHAState, want)
	}
}

func TestReplication(t *testing.T) {
	for want, jobs := range map[string][]proxmox.ReplicationJob{
		"":                           nil,
		"pve2: ok, pve3: failing":    {{Target: "pve2", Read: true, Synced: true}, {Target: "pve3", Read: true, Synced: true, Failing: true}},
		"pve2: disabled":             {{Target: "pve2", Disabled: true, Err: errDown}},
		"pve2: not synced yet":       {{Target: "pve2", Read: true}},
		"pve2: as it was, if unread": {{Target: "pve2", Err: errDown}},
	} {
		b := newBench()
		b.host.Custom[fieldReplication] = "pve2: as it was, if unread"
		b.Facts.Replication.Put(b.Proxmox, proxmox.Replications{101: jobs}, nil)
		b.expect(t, &replication, netbox.VMs, fieldReplication, want)
	}
}

func TestALongListOfSnapshotsIsCutAtTheNewEnd(t *testing.T) {
	b, list := newBench(), []proxmox.GuestSnapshot{{Name: "undated"}}
	for i := range maxSnapshots + 4 {
		list = append(list, proxmox.GuestSnapshot{Name: fmt.Sprint("s", i), Taken: noon.AddDate(0, 0, i)})
	}
	b.Facts.Snapshots.Put(b.guest, list, nil)
	b.expect(t, &snapshots, netbox.VMs, fieldOldestSnapshot, "2026-03-04")
	if rows := rowsOf(b.merge(&snapshots, netbox.VMs).Shown(fieldSnapshots), 3); len(rows) != maxSnapshots+1 || rows[maxSnapshots][0] != "and 5 more" {
		t.Errorf("the table has %q", rows)
	}
}

func TestTextStaysInItsCell(t *testing.T) {
	for _, text := range []string{"a|b", `a\`, "`a|`", "<script>", "[a](b)", "![a](b)", "*a*", "_a_ __b__", "a _ _ b", "~~a~~", "&#124;", "ünï_çode"} {
		page := table([]string{"A", "B"}, [][]string{{text, "pre_upgrade"}})
		line := page[strings.LastIndexByte(page, '\n')+1:]
		cell, whole := strings.CutSuffix(line[1:], "| pre_upgrade |")
		if rows := rowsOf(page, 2); !whole || strings.ContainsAny(cell, "|\\`<[*~_") || len(rows) != 1 || rows[0][0] != text {
			t.Errorf("%q became %s", text, line)
		}
	}
}

func TestPassthrough(t *testing.T) {
	for option, want := range map[string]string{
		"hostpci0=01:00.1":                    "hostpci0: Audio (01:00.1)",
		"hostpci0=host=0000:01:00,x-vga=1":    "hostpci0: GPU (0000:01:00)",
		"hostpci0=0000:01:00.0;0000:01:00.1":  "hostpci0: GPU (0000:01:00.0;0000:01:00.1)",
		"hostpci1=0000:02:00":                 "hostpci1: 0000:02:00",
		"hostpci0=mapping=gpu,mdev=nvidia-63": "hostpci0: GPU (mapping gpu)",
		"usb0=host=1-2":                       "usb0: 1-2",
		"usb0=spice":                          "",
		"description=hostpci0":                "",
	} {
		b := newBench()
		slot, value, _ := strings.Cut(option, "=")
		b.guest.Config[slot] = value
		b.Facts.Devices.Put(proxmox.NodeBus{Node: "pve1", Bus: proxmox.PCI}, []proxmox.Device{{Path: "0000:01:00.0", Name: "GPU"}, {Path: "0000:01:00.1", Name: "Audio"}}, nil)
		b.Facts.Mappings.Put(proxmox.PCI, []proxmox.Mapped{{Mapping: "gpu", Node: "pve2", Host: "0000:01:00.1"}, {Mapping: "gpu", Node: "pve1", Host: "0000:01:00"}}, nil)
		b.expect(t, &passthrough, netbox.VMs, fieldPassthrough, want)
	}
}

func TestHardware(t *testing.T) {
	b := newBench()
	b.Proxmox.Nodes = append(b.Proxmox.Nodes, &proxmox.Node{Name: "pve2", Online: true})
	b.Facts.Machines.Put("pve1", proxmox.Machine{Version: "9.0.11", Memory: 64 << 30}, nil)
	b.Facts.Machines.Put("pve2", proxmox.Machine{Version: "9.0.9"}, nil)
	b.expect(t, &hardware, netbox.Clusters, fieldVersion, "9.0.9")
	for was, want := range map[string]string{"": "65536", "65530": "65530", "32768": "65536"} {
		b.host.Custom[fieldMemory] = was
		b.expect(t, &hardware, netbox.Devices, fieldMemory, want)
	}
}

func TestStorages(t *testing.T) {
	const gib = 1 << 30
	page := func(rows ...string) string {
		return "| Name | Node | Type | Content | Size | Full |\n|---|---|---|---|---|---|\n" + strings.Join(rows, "\n")
	}
	row := func(figures string) string { return "| tank | pve1 | zfspool | images | " + figures + " |" }
	for _, c := range []struct {
		was         string
		used, total int64
		want        string
	}{
		{" | ", 79 * gib, 100 * gib, "100 GiB | 70%"},
		{"100 GiB | 70%", 80 * gib, 100 * gib, "100 GiB | 80%"},
		{"100 GiB | 80%", 75 * gib, 100 * gib, "100 GiB | 80%"},
		{"100 GiB | 80%", 74 * gib, 100 * gib, "100 GiB | 70%"},
		{"100 GiB | 80%", 80 * gib, 97 * gib, "100 GiB | 80%"},
		{"100 GiB | 80%", 80 * gib, 1500 * gib, "1.46 TiB | 0%"},
		{"100 GiB | 80%", 101 * gib, 100 * gib, "100 GiB | 100%"},
		{"100 GiB | 80%", 0, 0, "100 GiB | 80%"},
	} {
		b := newBench()
		b.host.Custom[fieldStorages] = page("| removed | pve1 | dir | iso | 1 GiB | 0% |", row(c.was))
		b.Facts.Storages.Put(b.Proxmox, []proxmox.Storage{
			{Name: "tank", Node: "pve1", Nodes: []string{"pve1"}, Type: "zfspool", Content: []string{"images"}, Used: c.used, Total: c.total},
			{Name: "theirs", Nodes: []string{"pve2"}},
		}, nil)
		b.Facts.AuditsStorage.Put("removed", true, nil)
		b.expect(t, &storages, netbox.Devices, fieldStorages, page(row(c.want)))

		b.Proxmox.Privileges = proxmox.Privileges{"/storage/tank": {"Datastore.Audit": true}}
		fullestFirst := []string{row(c.want), "| removed | pve1 | dir | iso | 1 GiB | 0% |"}
		if strings.HasSuffix(c.want, " 0%") {
			slices.Reverse(fullestFirst)
		}
		b.expect(t, &storages, netbox.Devices, fieldStorages, page(fullestFirst...))
	}
}

func TestPlatform(t *testing.T) {
	for _, c := range []struct {
		system proxmox.System
		want   string
	}{
		{proxmox.System{ID: "debian", Name: "Debian GNU/Linux", Version: "12"}, "Debian 12"},
		{proxmox.System{ID: "ubuntu", Name: "Ubuntu", Version: "24.04"}, "Ubuntu 24.04"},
		{proxmox.System{ID: "alpine", Name: "Alpine Linux", Version: "3.20.3"}, "Alpine Linux 3.20"},
		{proxmox.System{ID: "rocky", Name: "Rocky Linux", Version: "9.4"}, "Rocky Linux 9"},
		{proxmox.System{ID: "arch", Name: "Arch Linux", Version: "20250101.0.295102"}, "Arch Linux"},
		{proxmox.System{ID: "mswindows", Name: "Microsoft Windows", Version: "2022", Variant: "server"}, "Windows Server 2022"},
		{proxmox.System{ID: "mswindows", Name: "Microsoft Windows", Version: "11", Variant: "client"}, "Windows 11"},
		{proxmox.System{ID: "odd", Name: "<b>x</b>"}, "Linux"},
		{proxmox.System{}, "Linux"},
	} {
		b := newBench()
		b.guest.Config["ostype"], b.guest.Live = "l26", []proxmox.LiveInterface{{Name: "lo"}}
		b.Facts.Systems.Put(b.guest, c.system, nil)
		if got := b.merge(&platform, netbox.VMs).Fields; len(got) != 1 || got[0].New != c.want {
			t.Errorf("%+v gives %+v, want %s", c.system, got, c.want)
		}
	}
}

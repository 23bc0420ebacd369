package selftest

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/guest"
)

// This file has the steps of a scratch guest's life. It runs only while it has no NIC
// and a config that any host can start. The fields come later, when it has stopped for good.

const (
	scratchName  = "pvebox-selftest"
	snapshotName = "selftest"
	// Sizes are MiB. A disk is in whole GiB, which no storage rounds.
	firstMemory = 256
	vmDisk      = 1024
	rootDisk    = 2048
	growth      = 1024
)

// step is one check that a scratch guest goes through.
type step struct {
	name, assumption string
	// only, if set, is the kind of guest that it is for, and needs is a step that must have passed.
	only  model.Kind
	needs string
	run   func(*scratch, context.Context) error
}

var whileItRuns = []step{
	{name: "listing", assumption: "A new guest is listed at once, and its VMID is taken", run: (*scratch).isListed},
	{name: "create-again", assumption: "A second create on one VMID is refused", run: repeating("create", proxmox.Overtaken)},
	{name: "start", assumption: "A guest runs once its start task has ended", run: powering(plan.Active, proxmox.Running)},
	{name: "start-again", assumption: "A second start is refused", needs: "start", run: repeating("start", proxmox.Overtaken)},
	{name: "resize", assumption: "A disk grows to the total size that is sent", run: (*scratch).resize},
	{name: "snapshot", assumption: "A snapshot is taken, and its task is found if the reply is lost", run: (*scratch).snapshot},
	{name: "rename", assumption: "A new name applies at once", run: (*scratch).rename},
	{name: "stale-digest", assumption: "A write with an old digest is refused", needs: "rename", run: repeating("configure", proxmox.StaleDigest)},
	{name: "rollback", assumption: "A rollback restores the config, keeps the description, and starts the guest again", needs: "snapshot", run: (*scratch).rollBack},
	{name: "delete-snapshot", assumption: "A deleted snapshot is no longer listed", needs: "snapshot", run: (*scratch).deleteSnapshot},
	{name: "pause", assumption: "A paused VM is told from a running one", only: model.KindQEMU, needs: "start", run: powering(plan.Paused, proxmox.Paused)},
	{name: "resume", assumption: "A resumed VM runs", only: model.KindQEMU, needs: "pause", run: powering(plan.Active, proxmox.Running)},
	{name: "pending", assumption: "Just the changes that need a restart are listed as pending", needs: "start", run: (*scratch).editWhileRunning},
	// A VM with no system ignores the request to reboot.
	{name: "restart", assumption: "A restart gives a new process, and applies what is pending", only: model.KindLXC, needs: "start", run: (*scratch).restart},
	{name: "shutdown", assumption: "A forced shutdown stops any guest, and applies what is pending", needs: "start", run: (*scratch).shutDown},
}

var atItsEnd = []step{
	{name: "tasks", assumption: "A guest's tasks are listed under its VMID, with their user", run: (*scratch).tasksAreListed},
	{name: "template", assumption: "A stopped guest becomes a template", run: (*scratch).makeTemplate},
	{name: "destroy", assumption: "A destroy frees the VMID and every volume", run: (*scratch).destroy},
}

func (s *scratch) live(ctx context.Context) {
	passed := map[string]bool{}
	take := func(steps []step) {
		for _, st := range steps {
			if st.only == "" || st.only == s.ref.Kind {
				passed[st.name] = s.test.judge(ctx, s.checkName(st.name), st.assumption, func(ctx context.Context) error {
					if st.needs != "" && !passed[st.needs] {
						return skipf("it needs the check %s to pass", s.checkName(st.needs))
					}
					return st.run(s, ctx)
				})
			}
		}
	}
	take([]step{{name: "create", assumption: "A new guest has the config that it was created with", run: (*scratch).create}})
	if passed["create"] {
		take(whileItRuns)
		s.tryFields(ctx)
		take(atItsEnd)
	}
}

func (s *scratch) checkName(step string) string { return label(s.ref.Kind) + "." + step }

func (s *scratch) isVM() bool { return s.ref.Kind == model.KindQEMU }

func (s *scratch) create(ctx context.Context) error {
	order := wish{keys: keys{"start": "false", "networks.net0": "null"}, edit: func(vm *netbox.VM) {
		vm.Host = netbox.Host{Row: newRow(vmID, scratchName), Status: plan.Staged, Tags: netbox.TagList{tag(model.TagManaged)}, Cluster: netbox.Link{ID: clusterID}}
		vm.Device.ID, vm.VCPUs, vm.Memory, vm.StartOnBoot, vm.Comments = deviceID, 1, firstMemory, "off", guest.ScratchMark(s.ref.VMID)
		vm.Custom[netbox.FieldVMID], vm.Custom[netbox.FieldKind] = strconv.Itoa(s.ref.VMID), string(s.ref.Kind)
		addDisk(vm, lo.Ternary(s.isVM(), "scsi0", "rootfs"), lo.Ternary[int64](s.isVM(), vmDisk, rootDisk))
	}}
	// An emulated CPU starts on any host, also an old or a nested one.
	source := lo.Ternary(s.isVM(), keys{"source.iso": `"none"`, "kvm": "false", "cpu": `"qemu64"`}, keys{"source.template": quoted(s.test.Template)})
	err := s.apply(ctx, order, wish{keys: source})
	if err == nil {
		err = s.verify(ctx, 0, nil)
	}
	if err != nil {
		return asFailure(err)
	}
	return expect(guest.IsScratch(s.pve) && s.row.Status == plan.Offline, "the build has not ended with a stopped guest that carries the mark")
}

func (s *scratch) isListed(ctx context.Context) error {
	guests, err := s.test.client.List(ctx)
	listed := slices.ContainsFunc(guests, func(g *proxmox.Guest) bool { return g.Ref() == s.ref })
	free, freeErr := s.test.client.IsFree(ctx, s.ref.VMID)
	return cmp.Or(err, freeErr, expect(listed, "the listing does not have it"), expect(!free, "Proxmox calls its VMID free"))
}

func repeating(kind string, refusal proxmox.Refusal) func(*scratch, context.Context) error {
	return func(s *scratch, ctx context.Context) error { return s.repeat(ctx, kind, refusal) }
}

// change applies a wish, and then checks the guest, which is known to exist by then.
func (s *scratch) change(ctx context.Context, w wish, check func() error) error {
	if err := s.try(ctx, len(s.sent), w); err != nil {
		return err
	}
	return check()
}

func powering(status netbox.Choice, want proxmox.Power) func(*scratch, context.Context) error {
	return func(s *scratch, ctx context.Context) error {
		return s.change(ctx, wish{edit: func(vm *netbox.VM) { vm.Status = status }}, func() error { return s.is(want) })
	}
}

func (s *scratch) is(want proxmox.Power) error {
	return expect(s.pve.Status == want, "Proxmox shows it as %s, not %s", s.pve.Status, want)
}

// hasPending checks which options wait for a restart.
func (s *scratch) hasPending(want ...string) error {
	have := lo.Map(s.pve.Detail.Pending, func(p proxmox.Pending, _ int) string { return p.Key })
	return expect(slices.Equal(have, want), "Proxmox lists %v as pending, not %v", have, want)
}

func (s *scratch) resize(ctx context.Context) error {
	slot, size := s.row.Disks[0].Name, s.row.Disks[0].Size+growth
	return s.change(ctx, wish{fields: []string{slot + ".size"}, edit: func(vm *netbox.VM) { vm.Disks[0].Size = size }}, func() error {
		// The handler would put up with a larger one.
		bytes, err := proxmox.ParseSize(proxmox.ParseProps(s.pve.Config[slot], "file").Get("size"))
		return cmp.Or(err, expect(proxmox.MiB(bytes) == size, "it has %d MiB, not %d", proxmox.MiB(bytes), size))
	})
}

func (s *scratch) rename(ctx context.Context) error {
	return s.change(ctx, wish{fields: []string{"name"}, edit: func(vm *netbox.VM) { vm.Name = scratchName + "-renamed" }}, func() error { return s.hasPending() })
}

// act asks for an action, and checks the guest once that is done.
func (s *scratch) act(ctx context.Context, word model.RowAction, check func() error) error {
	ask := wish{edit: func(vm *netbox.VM) {
		vm.Custom[netbox.FieldAction], vm.Custom[netbox.FieldActionName] = string(word), snapshotName
	}}
	return s.change(ctx, ask, func() error {
		a := action(s.row)
		return cmp.Or(expect(a.Word == word && a.Outcome == model.ActionDone, "the action was not run: %s", a.Reason), check())
	})
}

func (s *scratch) hasSnapshots(ctx context.Context, want ...string) error {
	have, err := s.test.client.Snapshots(ctx, s.ref)
	return cmp.Or(err, expect(slices.Equal(have, want), "Proxmox lists the snapshots %v, not %v", have, want))
}

func (s *scratch) snapshot(ctx context.Context) error {
	s.losesReply = true
	defer func() { s.losesReply = false }()
	return s.act(ctx, model.DoSnapshot, func() error { return s.hasSnapshots(ctx, snapshotName) })
}

func (s *scratch) deleteSnapshot(ctx context.Context) error {
	return s.act(ctx, model.DoDeleteSnapshot, func() error { return s.hasSnapshots(ctx) })
}

func (s *scratch) rollBack(ctx context.Context) error {
	was := lo.FromPtr(s.pve).Status
	return s.act(ctx, model.DoRollback, func() error {
		return cmp.Or(expect(s.pve.Name == scratchName, "the guest does not have its old name"),
			expect(guest.IsScratch(s.pve), "the guest has lost its description"), s.is(was))
	})
}

// editWhileRunning makes one change that applies at once, and one that waits.
func (s *scratch) editWhileRunning(ctx context.Context) error {
	w := wish{fields: []string{"memory"}, edit: func(vm *netbox.VM) { vm.Memory = 2 * firstMemory }}
	w.keys = lo.Ternary(s.isVM(), keys{"cpuunits": "150"}, keys{"tty": "3"})
	return s.change(ctx, w, func() error { return s.hasPending(lo.Ternary(s.isVM(), "memory", "tty")) })
}

func (s *scratch) restart(ctx context.Context) error {
	return s.act(ctx, model.DoRestart, func() error { return cmp.Or(s.is(proxmox.Running), s.hasPending()) })
}

func (s *scratch) shutDown(ctx context.Context) error {
	return s.change(ctx, wish{edit: func(vm *netbox.VM) { vm.Status = plan.Offline }}, func() error { return cmp.Or(s.is(proxmox.Stopped), s.hasPending()) })
}

func (s *scratch) tasksAreListed(ctx context.Context) error {
	tasks, err := s.test.client.Tasks(ctx, s.ref.Node, s.ref.VMID)
	if err != nil {
		return err
	}
	var errs []error
	for _, sent := range s.sent {
		task, listed := lo.Find(tasks, func(task proxmox.TaskEntry) bool { return task.UPID == sent.UPID })
		if sent.UPID != "" {
			errs = append(errs, cmp.Or(expect(listed, "the task of the %s request is not listed", sent.Push.Kind),
				expect(!task.Done || task.OK == sent.Task.OK, "the list shows another outcome of the %s request", sent.Push.Kind),
				expect(task.UPID.User() == s.test.snapshot.Identity, "the task of the %s request has another user", sent.Push.Kind)))
		}
	}
	return worst(errs...)
}

func (s *scratch) makeTemplate(ctx context.Context) error {
	if s.hasSnapshots(ctx) != nil {
		return skipf("it needs a guest with no snapshot")
	}
	w := wish{fields: []string{"kind"}, edit: func(vm *netbox.VM) { vm.Custom[netbox.FieldKind] = string(s.ref.Kind) + "-template" }}
	return s.change(ctx, w, func() error { return expect(s.pve.Template, "its config does not say so") })
}

func (s *scratch) destroy(ctx context.Context) error {
	var owned []string
	volumes, err := s.test.client.Content(ctx, s.ref.Node, s.test.Storage, "")
	for _, v := range volumes {
		if v.VMID == s.ref.VMID && isAttached(lo.FromPtr(s.pve).Config, v.ID) {
			owned = append(owned, v.ID)
		}
	}
	retire := wish{edit: func(vm *netbox.VM) { vm.Status, vm.Tags = plan.Decommissioning, append(vm.Tags, tag(model.TagDestroy)) }}
	if err := cmp.Or(err, s.apply(ctx, retire)); err != nil {
		return err
	}
	volumes, err = s.test.client.Content(ctx, s.ref.Node, s.test.Storage, "")
	left := lo.Intersect(owned, lo.Map(volumes, func(v proxmox.Volume, _ int) string { return v.ID }))
	return cmp.Or(expect(s.pve == nil && s.row.State.Destroyed, "the guest is not proven to be gone"), err,
		expect(len(left) == 0, "these volumes are left, so remove them with pvesm free: %v", left))
}

func isAttached(config proxmox.Config, volume string) bool {
	return lo.SomeBy(lo.Values(config), func(value string) bool { return proxmox.ParseProps(value, "file").Get("file") == volume })
}

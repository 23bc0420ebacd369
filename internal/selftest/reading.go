package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/planner"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/kinds"
)

// This file has the checks that only read.

// readCluster has those that look at no guest.
func (t *Test) readCluster(ctx context.Context) {
	t.judge(ctx, "read.version", "Proxmox is release 8 or 9", func(context.Context) error {
		return expect(slices.Contains([]int{8, 9}, t.snapshot.Version.Major), "it is release %d", t.snapshot.Version.Major)
	})
	t.judge(ctx, "read.vmids", "Proxmox tells a free VMID from one that is taken", t.tellsVMIDs)
	t.judge(ctx, "read.absent-guest", "A guest that is not on a node is refused in known words", t.refusesAbsentGuest)
	t.judge(ctx, "read.tasks", "Tasks have ids and outcomes of the known form, and an unknown task is refused", t.onEachNode(t.listsTasks))
	t.judge(ctx, "read.storages", "A node lists its storages, with their types", t.onEachNode(func(ctx context.Context, node string) error {
		storages, err := t.client.Storages(ctx, node)
		return cmp.Or(err, expect(!slices.ContainsFunc(storages, func(s proxmox.StorageStatus) bool { return s.Name == "" || s.Type == "" }), "one has no name or type"))
	}))
}

func (t *Test) onEachNode(check func(context.Context, string) error) func(context.Context) error {
	return func(ctx context.Context) error {
		return worst(lo.Map(t.snapshot.Nodes, func(n *proxmox.Node, _ int) error {
			if !n.Online {
				return skipf("node %s is offline", n.Name)
			}
			return about("node "+n.Name, check(ctx, n.Name))
		})...)
	}
}

func about(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

func keyOf(g *proxmox.Guest) string { return string(model.GuestKey(g.Kind, g.VMID)) }

func (t *Test) tellsVMIDs(ctx context.Context) error {
	next, err := t.client.NextID(ctx)
	if err != nil {
		return err
	}
	free, err := t.client.IsFree(ctx, next)
	if err := cmp.Or(err, expect(free, "it calls the next free VMID taken")); err != nil {
		return err
	}
	// The listing is read anew, as leftovers have gone since the survey.
	listed, err := t.client.List(ctx)
	if err != nil || len(listed) == 0 {
		return err
	}
	free, err = t.client.IsFree(ctx, listed[0].VMID)
	return cmp.Or(err, expect(!free, "it calls the VMID of a listed guest free"))
}

func (t *Test) refusesAbsentGuest(ctx context.Context) error {
	vmid := guest.LastScratchVMID
	for t.snapshot.Guest(vmid) != nil {
		vmid--
	}
	node, online := lo.Find(t.snapshot.Nodes, func(n *proxmox.Node) bool { return n.Online })
	if !online {
		return skipf("no node is online")
	}
	return worst(lo.Map([]model.Kind{model.KindQEMU, model.KindLXC}, func(kind model.Kind, _ int) error {
		_, err := t.client.Refresh(ctx, &proxmox.Guest{Kind: kind, Node: node.Name, VMID: vmid}, false)
		return refusedAs(proxmox.NotOnNode, err)
	})...)
}

func (t *Test) listsTasks(ctx context.Context, node string) error {
	tasks, err := t.client.Tasks(ctx, node, 0)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(tasks, func(task proxmox.TaskEntry) bool { return !task.UPID.Valid() || task.Started.IsZero() }) {
		return errors.New("a task has an id of another form, or no start time")
	}
	// A resize is left out: its outcome is also in its log.
	if listed, found := lo.Find(tasks, func(task proxmox.TaskEntry) bool { return task.Done && task.Type != "resize" }); found {
		state, err := t.client.Task(ctx, listed.UPID)
		// A node clears the logs of old tasks away, and goes on listing them.
		if !errors.Is(err, proxmox.ErrNoTask) && (err != nil || !state.Done || state.OK != listed.OK) {
			return cmp.Or(err, errors.New("a task's status and the list show different outcomes"))
		}
	}
	_, err = t.client.Task(ctx, proxmox.UPID("UPID:"+node+":00000001:00000001:00000001:qmstart:1:"+t.snapshot.Identity+":"))
	if errors.Is(err, proxmox.ErrNoTask) {
		return nil
	}
	return cmp.Or(about("an unknown task", err), errors.New("an unknown task is not refused"))
}

// readEstate reads every guest as a pass does, and plans their first mirror.
func (t *Test) readEstate(ctx context.Context) {
	s, settings := t.snapshot, model.DefaultSettings()
	settings.Skip = t.options.Cluster.Settings.Skip
	each := func(check func(*proxmox.Guest) error) error {
		return worst(lo.Map(s.Guests, func(g *proxmox.Guest, _ int) error { return check(g) })...)
	}
	filled := false
	t.judge(ctx, "read.configs", "Each listed guest has a config with a digest", func(ctx context.Context) error {
		if err := t.client.Fill(ctx, s, proxmox.Want{Networks: true, Addresses: !settings.Skips("addresses")}); err != nil {
			return err
		}
		filled = true
		return each(func(g *proxmox.Guest) error { return unread(keyOf(g), g.Unread) })
	})
	if !filled {
		return
	}
	t.judge(ctx, "read.devices", "Each NIC's MAC and each disk's size can be read", func(context.Context) error {
		return each(func(g *proxmox.Guest) error { return about(keyOf(g), readsDevices(g)) })
	})
	t.judge(ctx, "read.status", "Each guest tells its status and what is pending, and has a process if it runs", t.tellsStatus)
	t.judge(ctx, "read.addresses", "Running guests may be asked for their addresses", func(context.Context) error {
		return each(func(g *proxmox.Guest) error { return unread(keyOf(g), g.LiveUnread) })
	})
	t.judge(ctx, "read.networks", "Nodes list their interfaces, and the cluster its vnets and pools", func(context.Context) error {
		errs := lo.Map(s.Nodes, func(n *proxmox.Node, _ int) error { return unread("node "+n.Name, n.Unread) })
		return worst(append(errs, unread("SDN", s.SDNUnread), unread("pools", s.PoolsUnread))...)
	})
	t.planMirror(ctx, settings)
}

var (
	nicSlot  = regexp.MustCompile(`^(` + intent.NICSlots + `)$`)
	anyMAC   = regexp.MustCompile(`([[:xdigit:]]{2}:){5}[[:xdigit:]]{2}`)
	diskSlot = regexp.MustCompile(`^(rootfs|` + intent.DriveSlots + `|` + intent.MountSlots + `)$`)
)

func readsDevices(g *proxmox.Guest) error {
	var errs []error
	for _, slot := range slices.Sorted(slices.Values(lo.Keys(g.Config))) {
		props := proxmox.ParseProps(g.Config[slot], "file")
		if nicSlot.MatchString(slot) {
			mac := cmp.Or(props.Get("hwaddr"), proxmox.ParseNIC(g.Config[slot]).Get("macaddr"))
			errs = append(errs, expect(mac == anyMAC.FindString(g.Config[slot]), "the MAC of %s is in an unknown form", slot))
		} else if diskSlot.MatchString(slot) && props.Has("size") {
			_, err := proxmox.ParseSize(props.Get("size"))
			errs = append(errs, about(slot, err))
		}
	}
	return worst(errs...)
}

func (t *Test) tellsStatus(ctx context.Context) error {
	guests := lo.Filter(t.snapshot.Guests, func(g *proxmox.Guest, _ int) bool { return g.Config != nil })
	return worst(proxmox.AskEach(guests, func(i int) error {
		g, err := t.client.Refresh(ctx, guests[i], false)
		switch {
		case proxmox.Moved(err):
			return nil
		case err == nil && g.Status == proxmox.PowerUnknown && g.RunState == "":
			err = errors.New("its status is not running or stopped")
		case err == nil:
			err = expect(g.Status != proxmox.Running || g.Detail.PID != 0, "it runs, and has no process")
		}
		return about(keyOf(guests[i]), err)
	})...)
}

// planMirror has one check for the plan, and one for each group of facts in the registry.
func (t *Test) planMirror(ctx context.Context, settings model.Settings) {
	e := t.newEstate(t.snapshot, settings)
	e.Facts = observe.NewFacts(t.client.Facts())
	var p *resource.Plan
	planned := t.judge(ctx, "read.plan", "A first mirror of all that was read can be planned", func(ctx context.Context) (err error) {
		planner.Prefetch(e)
		if p, err = makePlan(ctx, e, resource.PlanOptions{}); err == nil && e.Facts.AwaitSlow(ctx) {
			p, err = makePlan(ctx, e, resource.PlanOptions{})
		}
		return err
	})
	if !planned {
		return
	}
	missing := lo.KeyBy(p.Report().Unread, func(u model.UnreadFacts) model.FactGroup { return u.Group })
	for _, group := range lo.Compact(lo.Uniq(lo.Map(kinds.All, func(k *resource.Kind, _ int) model.FactGroup { return k.Facts }))) {
		t.judge(ctx, "read.facts."+string(group), "This group of facts can be read", func(context.Context) error {
			if settings.Skips(string(group)) {
				return skipf("the config has it under skip")
			}
			return unread("not read", missing[group].Reason)
		})
	}
}

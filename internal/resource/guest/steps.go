package guest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// step is one request that a guest needs.
type step struct {
	task model.Task
	// change is empty for a request that only completes another.
	change  model.Change
	wishes  []resource.Wish
	send    func(context.Context, *proxmox.Client) (proxmox.UPID, error)
	prepare func(*model.State)
	risk    plan.Risk
}

// newStep starts a step that carries the wishes which a test picks.
func (g *guest) newStep(kind string, action model.Action, picks func(resource.Wish) bool) step {
	s := step{task: model.Task{Kind: kind, Node: g.pve.Node}, change: model.Change{Action: action}, risk: plan.Disturbs}
	for _, w := range g.Wishes {
		if picks != nil && picks(w) {
			w.Restart = w.Restart && g.runs() && g.edit.power != "shutdown"
			if g.Building {
				w.Reason = ""
			}
			s.wishes, s.change.Fields = append(s.wishes, w), append(s.change.Fields, w.FieldChange)
		}
	}
	return s
}

func named(name string) func(resource.Wish) bool {
	return func(w resource.Wish) bool { return w.Name == name }
}

// push works out all the requests that the guest needs, and proposes the first.
func (g *guest) push(reborn bool) {
	g.holdUnfinished()
	g.holdUnknownPower()
	g.fitBalloon()
	if g.Building {
		g.completeEdit()
	}
	g.remarkIneffective()
	mark, destroy := g.retire()
	steps := append(g.configDriveSteps(), g.withSeed(g.editSteps())...)
	if g.Building {
		steps = g.buildSteps(steps)
	}
	steps = append(steps, g.restartStep(steps)...)
	steps = append(steps, g.snapshotStep(steps)...)
	steps = g.withRetirement(steps, mark, destroy)
	if len(steps) == 0 {
		if g.Row.Next.Failure = nil; g.awaits != "" {
			g.Hold(model.Waiting, "", "for "+g.awaits)
		}
		return
	}
	g.wantFresh()
	if steps = g.withoutStops(steps); len(steps) == 0 {
		return
	}
	if !reborn && g.vm.Status != plan.Planned {
		g.declareRisks(steps)
	}
	switch {
	case reborn:
	case g.vm.Status == plan.Planned:
		g.Hold(model.Waiting, "", "nothing is pushed while the status is Planned")
	case destroy == nil && !slices.Contains([]string{taskStop, taskMark, taskUnmark}, steps[0].task.Kind) && g.awaitsDeclared(g.pve.Node, g.editNeeds()):
	default:
		if steps = g.pastLock(steps); len(steps) > 0 {
			g.propose(steps, nil)
		}
	}
}

// editSteps orders the edit: a guest stops before it changes, and starts after.
func (g *guest) editSteps() []step {
	e := &g.edit
	var steps []step
	if e.power == "shutdown" {
		steps = append(steps, g.powerStep(e.power))
	}
	if len(g.Wishes) > 0 || g.Building {
		if keys := e.keys(); len(keys) > 0 {
			steps = append(steps, g.configureStep(keys))
		}
	}
	if s := g.Row.Next; s.Redrive && cloudInitDrive(e.base) == "" {
		s.Redrive = false
	} else if s.Redrive {
		steps = append(steps, g.redriveStep())
	}
	for _, slot := range slices.Sorted(maps.Keys(e.resize)) {
		s, ref, size, digest := g.newStep(taskResize, model.ActionUpdate, named(slot+".size")), g.pve.Ref(), e.resize[slot], e.base["digest"]
		s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
			return c.Resize(ctx, ref, slot, size, digest)
		}
		steps = append(steps, s)
	}
	if e.repool {
		s := g.newStep(taskPool, model.ActionUpdate, named("pool"))
		s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
			return "", c.SetPool(ctx, g.vmid, g.pve.Pool, e.pool)
		}
		steps = append(steps, s)
	}
	if e.node != "" {
		steps = append(steps, g.migrateStep(e.node))
	}
	if e.template {
		s := g.newStep(taskTemplate, model.ActionUpdate, named("kind"))
		s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
			return c.MakeTemplate(ctx, g.pve.Ref())
		}
		steps = append(steps, s)
	}
	if e.power != "" && e.power != "shutdown" {
		steps = append(steps, g.powerStep(e.power))
	}
	return steps
}

// isCloudInitOption reports whether an option goes into a VM's cloud-init drive.
func isCloudInitOption(key string) bool {
	return strings.HasPrefix(key, "ci") || strings.HasPrefix(key, "ipconfig") || key == "sshkeys" || key == "nameserver" || key == "searchdomain"
}

func (g *guest) configureStep(keys []string) step {
	e := &g.edit
	s := g.newStep(taskConfigure, model.ActionUpdate, func(w resource.Wish) bool {
		return !slices.Contains([]string{"status", "device", "kind", "pool"}, w.Name) && !strings.HasSuffix(w.Name, ".size")
	})
	s.task.Options = slices.DeleteFunc(slices.Clone(keys), g.isPending)
	params := e.params()
	s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.Configure(ctx, g.pve.Ref(), params)
	}

	hasDrive := g.kind == model.KindQEMU && (cloudInitDrive(e.config) != "" || g.hasSeed())
	redrive := g.kind == model.KindQEMU && slices.ContainsFunc(keys, isCloudInitOption)
	switch {
	case g.Building:
	case hasDrive && (redrive || slices.Contains(keys, "name") || !slices.Equal(macs(g.kind, e.base), macs(g.kind, e.config))):
		s.change.Note = "cloud-init will take the next boot for a first one, and make new SSH host keys"
	case redrive:
		s.change.Note = "the VM has no cloud-init drive, so its cloud-init values have no effect"
	}
	s.prepare = func(state *model.State) {
		state.Redrive = state.Redrive || redrive && hasDrive && !g.Building
		countPassword(state, keys)
		// A birthmark that pvebox itself changes must not look like another guest's.
		if marks := birthmark(g.kind, e.config); len(marks) == 0 {
			state.Birthmark = nil
		} else {
			state.Birthmark = slices.Compact(slices.Sorted(slices.Values(append(marks, state.Birthmark...))))
		}
		g.expectRestart(state, keys, s.wishes, hasDrive)
	}
	return s
}

func (g *guest) redriveStep() step {
	s := g.newStep(taskRedrive, "", nil)
	s.risk = 0
	s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.RegenerateCloudInit(ctx, g.pve.Ref())
	}
	return s
}

func (g *guest) powerStep(verb string) step {
	s, params := g.newStep(taskStart, model.ActionStart, named("status")), proxmox.Params{}
	s.risk = 0
	if verb == "shutdown" {
		s = g.newStep(taskStop, model.ActionStop, named("status"))
		if g.intent.Bool("force_stop", false) {
			params["forceStop"], s.task.Target = "1", "forced"
		}
	}
	s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.Power(ctx, g.pve.Ref(), verb, params)
	}
	return s
}

func (g *guest) migrateStep(node string) step {
	s, params := g.newStep(taskMigrate, model.ActionMigrate, named("device")), proxmox.Params{"target": node}
	if s.task.Target = node; g.runs() && g.kind == model.KindQEMU {
		params["online"], params["with-local-disks"] = intent.Digit(true), intent.Digit(true)
	}
	s.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.Migrate(ctx, g.pve.Ref(), params)
	}
	return s
}

// withoutStops ends the steps before the first that a pass which takes Proxmox's side must not send.
func (g *guest) withoutStops(steps []step) []step {
	at := slices.IndexFunc(steps, func(s step) bool {
		return slices.Contains([]string{taskStop, taskRestart, taskDestroy}, s.task.Kind) || s.task.Kind == taskDiscard && !g.Building
	})
	if !g.Pass.NoStops || at < 0 {
		return steps
	}
	g.Due = true
	g.HoldForNoStops(steps[at].change.Part, steps[at].change.Action)
	return steps[:at]
}

// declareRisks tells the guards of all the steps, however many rounds or waits lie before them.
func (g *guest) declareRisks(steps []step) {
	if g.backsOff(intentOf(steps[0])) {
		return
	}
	for _, s := range steps {
		if s.change.Target = model.Proxmox; s.risk != 0 && (!g.Building || s.risk == plan.Creates) {
			g.Risk(s.risk, "", s.change)
		}
	}
}

// intentOf stands for what a step asks, so that a failure can be told from a new wish.
func intentOf(s step) string {
	parts := []string{s.task.Kind, s.task.Target, s.change.Part}
	for _, w := range s.wishes {
		parts = append(parts, w.Name, w.Value.NetBox)
	}
	return model.Hash(parts...)
}

// propose makes the first step the guest's next push, unless it must wait.
func (g *guest) propose(steps []step, adjust func(*resource.Push)) {
	first, p, state := steps[0], g.Pass, g.Row.Next
	g.Due = true
	first.task.Intent, first.task.At, first.task.Fields = intentOf(first), p.Now, fieldsBefore(first)
	if !g.failedNow && g.repeats(first) {
		g.failed(&model.Task{Kind: first.task.Kind, Intent: first.task.Intent}, errNoEffect)
	}
	push := &resource.Push{Send: first.send, VMID: g.vmid, Sent: first.wishes, Task: new(first.task)}
	if first.task.Kind == taskClone {
		push.Sent = nil // A clone takes no options: they follow in a write of their own.
	}
	for i, s := range steps {
		switch {
		case s.change.Action == "":
		case i == 0:
			push.Changes = append(push.Changes, s.change)
		default:
			push.Later = append(push.Later, s.change)
		}
	}
	push.Prepare = func(state *model.State) {
		if state.Slots = maps.Clone(g.slots); first.prepare != nil {
			first.prepare(state)
		}
	}
	if adjust != nil {
		adjust(push)
	}
	switch {
	case g.backsOff(first.task.Intent):
		g.Hold(model.Failed, "", state.Failure.Reason)
	case g.Guarded() && (len(steps) > 1 || first.task.Kind != taskUnmark):
		g.HoldGuarded()
	default:
		g.Attempt(push, g.watch(push.Task))
	}
}

// backsOff reports whether the same request has failed too recently. It is never sent twice in one pass.
func (g *guest) backsOff(intent string) bool {
	f := g.Row.Next.Failure
	return plan.BacksOff(f, intent, g.Pass.Now) || f != nil && f.Intent == intent && (g.failedNow || len(g.Outcomes()) > 0)
}

package guest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/backupjob"
	"pvebox/internal/resource/intent"
)

// step is one request that a guest needs.
type step = resource.Request

// independent are the kinds of request that are of use even if an earlier one has failed.
var independent = []string{taskMark, taskUnmark, taskConfigure, taskResize, taskMoveDisk, taskPool, taskStop, taskPause, taskUndo}

// requester turns what is to change into requests, in their order.
type requester struct{ *guest }

// newStep starts a step that carries the wishes which a test picks.
func (g *requester) newStep(kind string, action model.Action, picks func(resource.DesiredChange) bool) step {
	s := step{Kind: kind, Part: kind, Node: g.pve.Node, Change: model.Change{Action: action}, Risk: plan.Disturbs}
	s.Follows = g.Building || !slices.Contains(independent, kind)
	s.Leads, s.Stops = kind == taskStop, slices.Contains([]string{taskStop, taskRestart, taskDestroy}, kind)
	for _, w := range g.Desired {
		if picks != nil && picks(w) {
			w.Restart = w.Restart && g.runs() && g.edit.power != proxmox.Shutdown
			if g.Building {
				w.Reason = ""
			}
			s.Sent, s.Change.Fields = append(s.Sent, w), append(s.Change.Fields, w.FieldChange)
		}
	}
	return s
}

func named(name string) func(resource.DesiredChange) bool {
	return func(w resource.DesiredChange) bool { return w.Name == name }
}

// addRequests works out all the requests that the guest needs.
func (g *requester) addRequests(reborn bool) {
	g.tasks.holdUnfinished()
	g.holdUnknownPower()
	g.fitBalloon()
	if g.Building {
		g.builder.completeEdit()
	}
	g.remarkIneffective()
	mark, destroy := g.retirement.retire()
	steps := append(g.configDriveSteps(), g.seeds.withSeed(g.editSteps())...)
	if g.Building {
		steps = g.builder.buildSteps(steps)
	}
	steps = slices.Concat(steps, g.restart.restartStep(steps), g.ofKinds)
	steps = append(steps, g.builder.snapshotStep(steps)...)
	steps = g.actions.withAction(steps, reborn)
	if steps = withRetirement(steps, mark, destroy, g.pve.Config.Bool("protection")); len(steps) == 0 && g.awaits != "" {
		g.Hold(model.Waiting, "", "for "+g.awaits)
	}
	if len(steps) > 0 && (reborn || g.vm.Status == plan.Planned) {
		if g.wantFresh(); !reborn {
			g.Hold(model.Waiting, "", "nothing is pushed while the status is Planned; set it to Active or Offline")
		}
		return
	}
	if wait := g.awaitedThing(g.pve.Node, g.editNeeds()); wait != nil && destroy == nil {
		for i, s := range steps {
			if s.Kind != taskStop && s.Kind != taskMark {
				steps[i].Obstacle = wait
			}
		}
	}
	g.enqueue(steps)
}

// editSteps orders the edit: a guest stops before it changes, and starts after.
func (g *requester) editSteps() []step {
	e := &g.edit
	var steps []step
	if e.power == proxmox.Shutdown {
		steps = append(steps, g.powerStep(e.power))
	}
	if len(g.Desired) > 0 || g.Building {
		if keys := e.keys(); len(keys) > 0 {
			steps = append(steps, g.configureSteps(keys)...)
		}
	}
	if s := g.Row.Next; s.Redrive && cloudInitDrive(e.base) == "" {
		s.Redrive = false
	} else if s.Redrive {
		steps = append(steps, g.redriveStep())
	}
	for _, slot := range slices.Sorted(maps.Keys(e.moves)) {
		steps = append(steps, g.moveStep(slot, e.moves[slot]))
	}
	for _, slot := range slices.Sorted(maps.Keys(e.resize)) {
		s := g.newStep(taskResize, model.ActionUpdate, named(slot+".size"))
		s.Part, s.Write = taskResize+" "+slot, g.pve.Ref().Resize(slot, e.resize[slot], e.base["digest"])
		steps = append(steps, s)
	}
	if e.repool {
		s := g.newStep(taskPool, model.ActionUpdate, named("pool"))
		s.Write = g.pve.Ref().SetPool(g.pve.Pool, e.pool)
		backupjob.JudgeMove(g.Object, &s, g.pve, g.pve.Node, e.pool)
		steps = append(steps, s)
	}
	if e.node != "" {
		steps = append(steps, g.migrateStep(e.node))
	}
	if e.template {
		s := g.newStep(taskTemplate, model.ActionUpdate, named("kind"))
		s.Write = g.pve.Ref().MakeTemplate()
		steps = append(steps, s)
	}
	if e.power == proxmox.Pause {
		steps = append(steps, g.pauseStep())
	} else if e.power != "" && e.power != proxmox.Shutdown {
		steps = append(steps, g.powerStep(e.power))
	}
	return steps
}

// isCloudInitOption reports whether an option goes into a VM's cloud-init drive.
func isCloudInitOption(key string) bool {
	return strings.HasPrefix(key, "ci") || strings.HasPrefix(key, "ipconfig") || key == "sshkeys" || key == "nameserver" || key == "searchdomain"
}

// configureSteps is one write for all options. Once Proxmox has refused one, each NIC
// and disk gets a write of its own, so that the fault holds up no other.
func (g *requester) configureSteps(keys []string) []step {
	slots := lo.GroupBy(keys, slotIn)
	if len(slots) == 1 || g.Building || !g.hasRefusedConfig() {
		return []step{g.configureStep(keys, func(string) bool { return true })}
	}
	var steps []step
	// The other options go last, as the boot order may name a new slot.
	for _, slot := range slices.Backward(slices.Sorted(maps.Keys(slots))) {
		s := g.configureStep(slots[slot], func(name string) bool { return slotIn(name) == slot || slot == "" && slots[slotIn(name)] == nil })
		s.Part = strings.TrimSpace(taskConfigure + " " + slot)
		steps = append(steps, s)
	}
	return steps
}

func (g *requester) hasRefusedConfig() bool {
	isConfig := func(part string) bool { return strings.HasPrefix(part, taskConfigure) }
	return slices.ContainsFunc(slices.Collect(maps.Keys(g.Row.Next.Failures)), isConfig) ||
		slices.ContainsFunc(g.Outcomes(), func(o resource.Outcome) bool {
			err := errors.Join(o.Err, o.Task.Err())
			return isConfig(o.Push.Part) && err != nil && !proxmox.Retryable(err)
		})
}

// slotIn is the NIC or disk that an option or a field is of, such as "net0" for "ipconfig0" and "networks.net0.rate", or "".
func slotIn(name string) string {
	isSlot := func(word string) bool {
		return nicSlot.MatchString(word) || driveSlot.MatchString(word) || mountSlot.MatchString(word)
	}
	return lo.FindOrElse(strings.Split(strings.Replace(name, "ipconfig", "net", 1), "."), "", isSlot)
}

func (g *requester) configureStep(keys []string, carries func(field string) bool) step {
	e := &g.edit
	s := g.newStep(taskConfigure, model.ActionUpdate, func(w resource.DesiredChange) bool {
		return carries(w.Name) && !slices.Contains([]string{"status", "device", "kind", "pool"}, w.Name) && !strings.HasSuffix(w.Name, ".size") && !e.isMove(w.Name)
	})
	s.Options = slices.DeleteFunc(slices.Clone(keys), g.tasks.isPending)
	params := e.params(keys)
	s.Write = g.pve.Ref().Configure(params)

	hasDrive := g.kind == model.KindQEMU && (cloudInitDrive(e.config) != "" || g.seeds.hasSeed())
	redrive := g.kind == model.KindQEMU && slices.ContainsFunc(keys, isCloudInitOption)
	switch {
	case g.Building:
	case hasDrive && (redrive || slices.Contains(keys, "name") || !slices.Equal(macs(g.kind, e.base), macs(g.kind, e.config))):
		s.Change.Note = "cloud-init will take the next boot for a first one, and make new SSH host keys"
	case redrive:
		s.Change.Note = "the VM has no cloud-init drive, so its cloud-init values have no effect"
	}
	s.Prepare = func(state *model.State) {
		state.Redrive = state.Redrive || redrive && hasDrive && !g.Building
		countPassword(state, keys)
		// A birthmark that pvebox itself changes must not look like another guest's.
		if marks := birthmark(g.kind, e.config); len(marks) == 0 {
			state.Birthmark = nil
		} else {
			state.Birthmark = slices.Compact(slices.Sorted(slices.Values(append(marks, state.Birthmark...))))
		}
		g.restart.expectRestart(state, keys, s.Sent, hasDrive)
	}
	return s
}

func (g *requester) redriveStep() step {
	s := g.newStep(taskRedrive, "", nil)
	s.Risk = 0
	s.Write = g.pve.Ref().RegenerateCloudInit()
	return s
}

func (g *requester) powerStep(verb proxmox.Verb) step {
	s, params := g.newStep(taskStart, model.ActionStart, named("status")), proxmox.Params{}
	s.Risk = 0
	if verb == proxmox.Shutdown {
		s = g.newStep(taskStop, model.ActionStop, named("status"))
		if g.intent.Bool("force_stop", false) {
			params["forceStop"], s.Target = "1", "forced"
		}
	}
	s.Write = g.pve.Ref().Power(verb, params)
	return s
}

func (g *requester) migrateStep(node string) step {
	s, params := g.newStep(taskMigrate, model.ActionMigrate, named("device")), proxmox.Params{"target": node}
	if s.Target = node; g.runs() && g.kind == model.KindQEMU {
		params["online"], params["with-local-disks"] = intent.Digit(true), intent.Digit(true)
	}
	s.Write = g.pve.Ref().Migrate(params)
	backupjob.JudgeMove(g.Object, &s, g.pve, node, lo.Ternary(g.edit.repool, g.edit.pool, g.pve.Pool))
	return s
}

// enqueue adds steps to the guest's queue, and forgets the failures of all others.
func (g *requester) enqueue(steps []step) {
	for _, s := range steps {
		g.queue.Requests = append(g.queue.Requests, g.complete(s))
	}
	g.queue.ForgetFailures(func(part string) bool { return part == taskUnmark && g.retirement.hasStrayMark() })
}

// complete gives a step its goal, and all that is recorded with it.
func (g *requester) complete(s step) step {
	parts := []string{s.Kind, s.Target, s.Change.Part}
	for _, w := range s.Sent {
		parts = append(parts, w.Name, w.Value.NetBox)
	}
	s.Hash, s.Fields = model.Hash(parts...), fieldsBefore(s)
	if s.Kind == taskClone {
		s.Sent = nil // A clone takes no options: they follow in a write of their own.
	}
	if g.Building && s.Risk != plan.Creates && s.Line == "" {
		s.Risk = 0
	}
	prepare := s.Prepare
	s.Prepare = func(state *model.State) {
		if state.Slots = maps.Clone(g.slots); prepare != nil {
			prepare(state)
		}
	}
	return s
}

// propose makes the first request that nothing holds up the guest's next push. A stray mark goes before all else.
func (g *requester) propose() {
	q := g.queue
	remarks := len(q.Requests) > 0 && q.Requests[0].Kind == taskMark && !g.Guarded()
	switch {
	case !g.retirement.hasStrayMark() || remarks:
	case g.Row.Old == nil:
		g.Unsettled = true // The request needs a row to be recorded on.
	case g.Managed || !g.tasks.followTask():
		q.Requests = slices.Insert(q.Requests, 0, g.complete(g.retirement.unmarkStep()))
	}
	if len(q.Requests) > 0 {
		g.wantFresh()
		g.holdLocked()
		g.limits.vetRequests()
		q.Propose()
	}
}

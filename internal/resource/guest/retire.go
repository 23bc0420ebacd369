package guest

import (
	"slices"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file follows a decommissioning guest to its end. What the row asks for is
// consent for one life of one guest: one shutdown, and with the tag one destroy.

// lapseTexts say why a row's wish no longer counts.
var lapseTexts = map[model.Lapse]string{
	model.LapseReturned:  "the guest was gone from Proxmox, and is back",
	model.LapseReplaced:  "another guest has taken this VMID",
	model.LapseRuns:      "the guest was started again after its shutdown",
	model.LapseUsed:      "the guest was started or restored after it was marked",
	model.LapseUnmarked:  "the guest has lost its mark in Proxmox, or this row was restored from before a reprieve",
	model.LapseOverruled: "a pass that took Proxmox's side found no mark on the guest",
}

// lifeTasks end the names of the tasks after which a guest is not the stopped one that was marked.
var lifeTasks = []string{"start", "resume", "restore", "rollback", "create", "destroy"}

// retirer takes a decommissioned guest through its wait, to its destroy.
type retirer struct{ *guest }

func (g *retirer) isTaggedForDestroy() bool { return g.vm.Tags.Has(model.TagDestroy) }

// forgetWithdrawn ends what a row no longer asks for. It needs no look at the guest,
// so a reprieve counts even while that cannot be read.
func (g *retirer) forgetWithdrawn() {
	s := g.Row.Next
	lapsed := s.Retirement.Clone().Lapsed != ""
	switch {
	case !g.Managed || g.vm.Status != plan.Decommissioning:
		s.EndRetirement()
	case !lapsed && !g.isTaggedForDestroy():
		s.EndWait()
	case lapsed && s.Retirement.Untagged && g.isTaggedForDestroy():
		s.EndRetirement() // A person has marked it anew.
	}
}

// retire adds a decommissioning guest's shutdown to the edit, and returns the steps
// that begin its wait and that end it, as far as this pass gets.
func (g *retirer) retire() (mark, destroy []step) {
	if g.vm.Status != plan.Decommissioning {
		return nil, nil
	}
	s, push := g.Row.Next, g.Plan.Settings.Push
	if g.lapses(g.evidenceOfLapse()) {
		return nil, nil
	}
	if g.pve.Status == proxmox.PowerUnknown && g.pve.Lock != lockBackup {
		g.Partial = true
		return nil, nil
	}
	// A backup holds a stopped VM open, and may stop a running guest for a while. Neither counts.
	stopped := g.wasStopped() || !g.runs() && g.pve.Lock != lockBackup
	if stopped || !g.runs() {
		s.Retirement = s.Retirement.Clone()
		s.Retirement.Stopped = stopped
	}
	if !stopped {
		if !g.Allows("status", model.PermitPower) {
			return nil, nil
		}
		g.edit.power = proxmox.Shutdown
		g.Desire(resource.DesiredChange{FieldChange: model.FieldChange{Name: "status", Old: g.power().Text, New: plan.Decommissioning, Class: model.InPlace}})
	}
	if !g.isTaggedForDestroy() {
		g.tellKept(stopped)
	}
	if !g.isTaggedForDestroy() || !g.Allows("destroy", model.PermitDestroy) {
		s.EndWait()
		return nil, nil
	}
	mark, since, ok := g.beginWait(stopped)
	switch end := since.Add(push.DestroyAfter); {
	case !ok:
	case g.edit.config.Bool("protection"):
		g.Forbidden = true
		g.Hold(model.Blocked, "destroy", "Proxmox's protection flag is on, so the guest is kept; ask an operator to turn it off, or "+toKeepIt)
	case g.Plan.Now.Before(end) && (mark != nil || !stopped):
		g.tellWaitToCome()
	case g.Plan.Now.Before(end):
		g.tellWait(end)
	case mark != nil || !stopped || g.isUntouched():
		destroy = g.afterFinalBackup(g.destroySteps(), mark == nil && stopped)
	}
	return mark, destroy
}

// wasStopped reports whether an earlier plan has seen the decommissioning guest stopped.
func (g *retirer) wasStopped() bool {
	s, old := g.Row.Next, g.state.Clone()
	// The first release kept only the baseline.
	return !s.DestroyMarkedAt.IsZero() || s.Retirement.Clone().Stopped || old.Retirement == nil && old.Base["status"] == model.Agreed(plan.Offline, plan.Decommissioning)
}

// withRetirement puts the steps of a retirement among a guest's others. A guest
// that is about to be destroyed needs no edit, but to its protection.
func withRetirement(steps, mark, destroy []step, protected bool) []step {
	stop := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.Kind != taskStop })
	edits := slices.DeleteFunc(steps, func(s step) bool {
		cleansUp := s.Line != "" && s.Removes != resource.Thing{}
		return s.Kind == taskStop || destroy != nil && !protected && !cleansUp
	})
	return slices.Concat(stop, mark, edits, destroy)
}

// evidenceOfLapse returns why the row's wish is not for the guest as it is now, or "".
func (g *retirer) evidenceOfLapse() model.Lapse {
	s, tagged := g.Row.Next, g.isTaggedForDestroy()
	known := s.Retirement.Clone()
	switch {
	case g.replaced:
		return model.LapseReplaced
	case g.returned:
		return model.LapseReturned
	case known.Lapsed == model.LapseRuns && g.pve.Status == proxmox.Stopped && !tagged:
		s.EndRetirement()
	case known.Lapsed != "":
		return known.Lapsed
	case g.runs() && g.wasStopped() && g.pve.Lock != lockBackup:
		if tagged {
			return model.LapseUsed
		}
		return model.LapseRuns
	case known.Mark == model.MarkSeen && !g.isMarked():
		return model.LapseUnmarked
	case g.Resolution("status") == model.Proxmox, g.Plan.OnDrift == model.Adopt && tagged && !g.isMarked():
		return model.LapseOverruled
	}
	return ""
}

// retireUnmerged is for a managed row that this pass cannot merge. A person's choice
// of Proxmox's side counts all the same, and so does a guest's return in another cluster.
func (g *retirer) retireUnmerged() {
	s := g.Row.Next
	switch unproven := g.isTaggedForDestroy() && s.Retirement.Clone().Mark != model.MarkSeen; {
	case !g.vm.Managed() || g.vm.Status != plan.Decommissioning:
	case g.emigrant:
		g.lapses(model.LapseReturned)
	case g.Resolution("status") == model.Proxmox, g.Plan.OnDrift == model.Adopt && unproven:
		g.lapses(model.LapseOverruled)
	}
}

// lapses records a cause, if there is one, and tells the row.
func (g *retirer) lapses(cause model.Lapse) bool {
	if cause == "" {
		return false
	}
	s := g.Row.Next
	s.DestroyMarkedAt, s.Retirement = time.Time{}, &model.Retirement{Lapsed: cause, Untagged: !g.isTaggedForDestroy()}
	if !g.followsProxmox() {
		g.Hold(model.Drifted, "status", lapseTexts[cause]+", so it is neither stopped nor destroyed. To keep it, set the status to Active or Offline; "+
			"to destroy it, add the tag "+model.TagDestroy+" again")
	}
	return true
}

// followsProxmox reports whether a person has chosen Proxmox's side of the status.
func (g *retirer) followsProxmox() bool {
	return g.Resolution("status") == model.Proxmox && g.power().Known
}

// closeLapse adds a lapse to the row's own write. Its tag goes in the request that
// says so, which is why a tag that a later pass finds is a new one.
func (g *retirer) closeLapse() {
	r := g.Row
	if r.Next.Retirement.Clone().Lapsed == "" {
		return
	}
	if r.Next.Retirement.Untagged = true; g.followsProxmox() {
		status := g.power().Text
		r.Set("status", netbox.Text(status))
		r.Changed("status", plan.Decommissioning, status)
		r.SetBase("status", model.Agreed(status, status))
		r.Next.EndRetirement()
	}
	g.dropDestroyTag()
}

func (g *retirer) dropDestroyTag() {
	if g.isTaggedForDestroy() {
		g.Row.DropTag(g.vm.Tags, model.TagDestroy)
		g.Row.Changed("tags", model.TagDestroy, "")
	}
}

// beginWait returns the time from which the wait counts, and the step that begins it if it has not begun.
func (g *retirer) beginWait(stopped bool) (steps []step, since time.Time, ok bool) {
	s := g.Row.Next
	if g.isMarked() {
		s.Retirement = s.Retirement.Clone()
		s.Retirement.Mark = model.MarkSeen
	}
	if !s.DestroyMarkedAt.IsZero() && s.Retirement.Clone().Mark != model.MarkSent {
		return nil, s.DestroyMarkedAt, true
	}
	tasks, ok := g.tasksOn(g.pve.Node)
	switch {
	case !ok:
	case g.mayMark():
		steps = []step{g.markStep(proxmox.Newest(tasks))}
	case stopped:
		s.DestroyMarkedAt, s.Retirement = g.Plan.Now, &model.Retirement{Stopped: true, Mark: model.MarkDenied, Node: g.pve.Node, Before: proxmox.Newest(tasks)}
	}
	return steps, g.Plan.Now, ok
}

func (g *retirer) tasksOn(node string) ([]proxmox.TaskEntry, bool) {
	tasks, err := g.Plan.Live.Tasks.Get(proxmox.Ref{Node: node, VMID: g.vmid})
	if err != nil {
		g.Partial = true
		g.HoldFor("destroy", resource.Unreadable(err))
	}
	return tasks, err == nil
}

// isUntouched reports whether Proxmox's tasks show that the guest has lain still
// through its wait. A backup made in the wait has the mark too, and a start may fall between two passes.
func (g *retirer) isUntouched() bool {
	s := g.Row.Next
	tasks, ok := g.tasksOn(g.pve.Node)
	first, before := s.Retirement.Clone().Node, s.Retirement.Clone().Before
	if ok && first != g.pve.Node && g.Plan.Proxmox.Node(first) != nil {
		var earlier []proxmox.TaskEntry
		earlier, ok = g.tasksOn(first)
		tasks = slices.Concat(tasks, earlier)
	}
	touched := slices.ContainsFunc(tasks, func(t proxmox.TaskEntry) bool {
		later := t.Follows(before) && (len(before) > 0 || !t.Started.Before(s.DestroyMarkedAt))
		return later && t.Err() == nil && slices.ContainsFunc(lifeTasks, func(end string) bool { return strings.HasSuffix(t.Type, end) })
	})
	return ok && (!touched || !g.lapses(model.LapseUsed))
}

func (g *retirer) destroySteps() []step {
	jobs, err := g.backupJobsLost()
	if err != nil {
		g.Partial = true
		g.HoldFor("destroy", resource.Unreadable(err))
		return nil
	}
	s := g.requests.newStep(taskDestroy, model.ActionDestroy, nil)
	s.Risk, s.Change.Note = plan.Destroys, "with its disks"+jobs
	if why := g.whyUnproven(); why != "" {
		if s.Risk |= plan.Unproven; g.Guarded() {
			g.HoldGuarded(why)
		}
	}
	s.Write = g.pve.Ref().Destroy()
	return append(g.seeds.dropSeeds(), s)
}

// whyUnproven says why nothing in Proxmox vouches for the wait, or is empty.
func (g *retirer) whyUnproven() string {
	s := g.Row.Next
	switch mark := s.Retirement.Clone().Mark; {
	case mark == "" && !s.DestroyMarkedAt.IsZero():
		return "an earlier release of pvebox began the wait, and left no mark in Proxmox"
	case mark == model.MarkDenied && g.Plan.Settings.Push.DestroyAfter > 0:
		return "pvebox could not mark the guest in Proxmox, for want of VM.Config.Options"
	}
	return ""
}

// backupJobsLost tells of the jobs that Proxmox deletes with the last guest that they name.
func (g *retirer) backupJobsLost() (note string, err error) {
	jobs, err := g.Plan.Live.BackupJobs.Get(observe.None{})
	if proxmox.NoRoute(err) {
		return "; a backup job that names no other guest is deleted with it", nil
	}
	for _, job := range jobs {
		others := slices.DeleteFunc(slices.Clone(job.VMIDs), func(vmid int) bool { return vmid == g.vmid })
		switch {
		case len(others) == len(job.VMIDs):
		case len(others) == 0:
			note += "; the backup job " + job.ID + " names no other guest, and is deleted with it"
		case !slices.ContainsFunc(others, func(vmid int) bool { return !g.all.isToBeDestroyed(vmid) }):
			note += "; the backup job " + job.ID + " names only guests that are to be destroyed, and is deleted with the last"
		}
	}
	return note, err
}

func (all *Guests) isToBeDestroyed(vmid int) bool {
	return slices.ContainsFunc(all.pass.Inventory.VMs, func(vm *netbox.VM) bool {
		return vmidIn(vm.State) == vmid && vm.Managed() && vm.Status == plan.Decommissioning && vm.Tags.Has(model.TagDestroy)
	})
}

// noteDestroy counts a destroy that is under way or over.
func (g *retirer) noteDestroy() {
	switch s := g.Row.Next; {
	case s.Destroyed:
		g.NoteDestroy(s.Gone)
	case s.Task != nil && s.Task.Kind == taskDestroy:
		g.NoteDestroy(s.Task.At)
	}
}

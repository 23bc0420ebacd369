package guest

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file makes the one request of an action, and follows it.

// The kinds of request that actions add. Each action's kind is its word.
const (
	taskRollback       = string(model.DoRollback)
	taskDeleteSnapshot = string(model.DoDeleteSnapshot)
	taskBackup         = string(model.DoBackup)
)

// startsAgain is the option of an action after which the guest is to run.
const startsAgain = "start"

const lostTrack = "pvebox lost track of it, so it may have run; look at the guest before you choose it again"

// actionPermits has the word of push.allow for each action that is a request.
var actionPermits = map[model.RowAction]model.Permit{
	model.DoRestart: model.PermitPower, model.DoSnapshot: model.PermitSnapshot, model.DoDeleteSnapshot: model.PermitSnapshot,
	model.DoRollback: model.PermitRollback, model.DoBackup: model.PermitBackup,
}

// withAction puts the action's request among a guest's others. A restart follows the edits
// that it is to apply, and stands for the one that they need. All else goes before them.
func (g *actor) withAction(steps []step, reborn bool) []step {
	a := g.asked
	if a == nil || actionPermits[a.Word] == "" || !g.isNew(a, taskTypes[string(a.Word)]...) {
		return steps
	}
	if reborn {
		g.decline(a, model.ActionRefused, "this may be another guest; settle that first")
		return steps
	}
	if !g.Allows(actionPart, actionPermits[a.Word]) {
		return steps
	}
	s, err := g.request(a)
	if _, waits := errors.AsType[*resource.HoldError](err); waits {
		g.HoldFor(actionPart, err)
		return steps
	} else if err != nil {
		g.decline(a, model.ActionRefused, err.Error())
		return steps
	}
	s.Part, s.Follows, s.Custom = actionPart, false, clearedAction()
	s.Prepare = func(state *model.State) { state.Action = a }
	if a.Word == model.DoRestart {
		return append(slices.DeleteFunc(steps, func(other step) bool { return other.Kind == taskRestart }), s)
	}
	return slices.Insert(steps, 0, s)
}

// request fails with a hold if the action is to wait, and with any other error if it cannot be run.
func (g *actor) request(a *model.TakenAction) (step, error) {
	s, ref := g.requests.newStep(string(a.Word), model.ActionUpdate, nil), g.pve.Ref()
	runsOn := g.pve.Status == proxmox.Running && g.vm.Status == plan.Active
	var err error
	switch a.Word {
	case model.DoRestart:
		if !runsOn || g.pve.Detail == nil {
			return s, errors.New("only a running guest with the status Active is restarted; to start it, set the status to Active")
		}
		a.Name, s.Target, s.Options = "", strconv.Itoa(g.pve.Detail.PID), []string{startsAgain}
		s.Change, s.Write = model.Change{Action: model.ActionRestart, Part: "on request"}, ref.Power(proxmox.Reboot, nil)
	case model.DoSnapshot:
		a.Name = cmp.Or(a.Name, g.askedAt.UTC().Format("netbox-20060102-150405"))
		err = g.checkSnapshot(a.Name, false)
		s.Change.Part, s.Write = "snapshot "+a.Name, ref.TakeSnapshot(a.Name, "Taken by pvebox, on request in NetBox")
	case model.DoDeleteSnapshot:
		err = g.checkSnapshot(a.Name, true)
		s.Change.Part, s.Stops, s.Write = "deletion of the snapshot "+a.Name, true, ref.DeleteSnapshot(a.Name)
	case model.DoRollback:
		if err = g.checkSnapshot(a.Name, true); g.vm.Status == plan.Decommissioning {
			err = errors.New("the guest is being retired; set the status to Active or Offline first")
		}
		if runsOn {
			s.Options = []string{startsAgain}
		}
		s.Change.Part, s.Change.Note = "rollback to "+a.Name, "all that the guest has written since is lost"
		s.Stops, s.Write = true, ref.RollBack(a.Name, runsOn)
	default:
		a.Name, err = g.backupStorage()
		s.Change.Part, s.Write = "backup to "+cmp.Or(a.Name, "the node's default storage"), ref.BackUp(a.Name)
	}
	return s, err
}

// checkSnapshot tests a name that the guest must have a snapshot of, or must not.
func (g *actor) checkSnapshot(name string, wanted bool) error {
	const again = ", and choose the action again"
	switch {
	case isTemplate(g.pve):
		return errors.New("a template has no snapshots")
	case name == "":
		return errors.New("it needs a snapshot; enter one of those under Snapshots in Action name" + again)
	case !proxmox.IsSnapshotName(name):
		return errors.New("a snapshot's name has 2 to 40 letters, digits, - and _, begins with a letter, and is not current, pending or vzdump; " +
			"enter another Action name" + again)
	}
	taken, err := g.Plan.Live.Snapshots.Get(g.pve.Ref())
	switch has := slices.Contains(taken, name); {
	case err != nil:
		return resource.Unreadable(err)
	case wanted && !has:
		return errors.New("the guest has no snapshot " + name + "; enter one of those under Snapshots in Action name" + again)
	case has && !wanted:
		return errors.New("the guest has a snapshot " + name + " already; enter another Action name" + again)
	}
	return nil
}

// backupStorage is where the guest's backups go anyway. The row has no say in that.
func (g *actor) backupStorage() (string, error) {
	jobs, err := g.Plan.Live.BackupJobs.Get(observe.None{})
	if err != nil && !proxmox.NoRoute(err) {
		return "", resource.Unreadable(err)
	}
	job, _ := lo.Find(jobs, func(j proxmox.BackupJob) bool { return j.Storage != "" && j.Covers(g.pve) })
	return cmp.Or(job.Storage, g.Plan.Settings.Push.FinalBackup), nil
}

// isUnderWay reports whether the request on record is an action's.
func (g *actor) isUnderWay() bool {
	s := g.Row.Next
	return s.Task != nil && s.Task.Part == actionPart && s.Action != nil
}

// follow finds out what became of the action's request. Whatever that is, it is not sent again.
func (g *actor) follow() {
	s := g.Row.Next
	a, t := s.Action, s.Task
	ended, err := g.queue.Follow()
	switch {
	case g.queue.Busy:
		return
	case ended == nil && t.UPID == "" && g.Plan.Proxmox.Node(t.Node) != nil:
		g.end(a, model.ActionRefused, "the request never reached Proxmox"+chooseAgain)
	case ended == nil:
		g.end(a, model.ActionFailed, lostTrack)
	case err != nil && t.UPID == "":
		g.end(a, model.ActionRefused, "Proxmox did not take the request: "+model.Line(err.Error(), 300)+chooseAgain)
	case err != nil:
		g.end(a, model.ActionFailed, "Proxmox says: "+model.Line(err.Error(), 250)+advice(t, err)+chooseAgain)
	case !slices.Contains(t.Options, startsAgain) || g.runsAgain(t):
		g.end(a, model.ActionDone, "")
	case g.awaitsStart(a, t):
		return
	}
	// A rollback that fails may have restored the config by then.
	if s.Task = nil; a.Word == model.DoRollback && a.Outcome != model.ActionRefused {
		a.Restored, g.readTooEarly = true, !g.queue.SawEnd(t)
		g.Acting.Restored = true
	}
	g.noteTask(t)
}

func (g *actor) runsAgain(t *model.Task) bool {
	return g.pve == nil || g.runs() && g.pve.Detail != nil && strconv.Itoa(g.pve.Detail.PID) != t.Target
}

// awaitsStart waits for the start that Proxmox adds as a task of its own, or ends the action for want of it.
func (g *actor) awaitsStart(a *model.TakenAction, t *model.Task) bool {
	const startIt = "; to start it, set the status to Active"
	w := g.tasks.watch(t)
	w.Types = taskTypes[taskStart]
	switch err := g.queue.FollowUpFailure(t, w); {
	case err != nil:
		g.end(a, model.ActionFailed, "it ran, but the guest did not start again: "+model.Line(err.Error(), 300)+startIt)
	case g.Plan.Now.Sub(t.At) >= effectWait && g.pve.Lock == "":
		g.end(a, model.ActionFailed, "it ran, but the guest did not start again"+startIt)
	default:
		g.queue.Await("for the guest to start again after its " + t.Kind)
	}
	return g.queue.Busy
}

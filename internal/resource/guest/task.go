package guest

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/push"
)

// The kinds of request. They are stored in rows, so their names are fixed.
const (
	taskConfigure = "configure"
	taskUndo      = "revert"
	taskRedrive   = "cloud-init"
	taskResize    = "resize"
	taskPool      = "pool"
	taskMigrate   = "migrate"
	taskTemplate  = "template"
	taskStart     = "start"
	taskStop      = "shutdown"
	taskRestart   = "restart"
	taskDestroy   = "destroy"
	taskCreate    = "create"
	taskClone     = "clone"
	taskDownload  = "download"
	taskDiscard   = "delete image"
)

// taskTypes has the ends of the names of Proxmox's tasks for a kind of request.
// A request of another kind is safe to send again, or leaves its own evidence.
var taskTypes = map[string][]string{
	taskConfigure: {"config"}, taskResize: {"resize"}, taskMigrate: {"migrate", "qmigrate"}, taskTemplate: {"template"},
	taskStart: {"start", "resume"}, taskStop: {"shutdown", "stop"}, taskRestart: {"reboot"}, taskDestroy: {"destroy"},
	taskMoveDisk: {"qmmove", "move_volume"}, taskPause: {"qmpause"},
	taskCreate: {"create"}, taskDownload: {"download"}, taskSnapshot: {"qmsnapshot", "vzsnapshot"},
	taskMark: {"config"}, taskUnmark: {"config"}, taskRollback: {"rollback"}, taskDeleteSnapshot: {"delsnapshot"}, taskBackup: {"vzdump"},
}

// effectWait is how long a request that has ended may take to show: the HA
// manager, for one, only files it.
const effectWait = 10 * time.Minute

// taskFollower finds out what became of a request that was sent.
type taskFollower struct {
	*guest
	// readBeforeFailure is true if the guest may have been read before a failed task ended.
	readBeforeFailure bool
}

func (g *taskFollower) watch(t *model.Task) push.Watch {
	w := push.Watch{Ref: proxmox.Ref{Node: t.Node, VMID: g.vmid}, Types: taskTypes[t.Kind], Unnamed: t.Kind == taskTemplate}
	if t.Kind == taskDownload {
		w.Ref.VMID, w.ByTarget = 0, true
	}
	return w
}

// followTask finds out what became of the request that the row has on record,
// and reports whether it is still under way.
func (g *taskFollower) followTask() (busy bool) {
	if g.actions.isUnderWay() {
		g.actions.follow()
		return g.queue.Busy
	}
	t, err := g.queue.Follow()
	switch g.actions.noteTask(t); {
	case t == nil:
	case err != nil:
		g.failed(t, err)
	case !g.shows(t):
		g.awaitFollowUp(t)
	default:
		g.ended(t)
	}
	return g.queue.Busy
}

func (g *taskFollower) failed(t *model.Task, err error) {
	s := g.Row.Next
	if s.Task = nil; proxmox.Retryable(err) {
		return
	}
	g.queue.Fail(t.Part, t.RequestHash, "Proxmox refused the "+t.Kind+" request: "+err.Error()+advice(t, err))
	if t.Kind == taskConfigure {
		s.Undo = t.Options
	}
	if t.UPID != "" && len(t.Fields) > 0 && g.pve != nil {
		s.Unfinished = append(s.Unfinished, model.Unfinished{Reason: model.Line("the "+t.Kind+" task failed: "+err.Error(), 500), Fields: t.Fields})
		g.readBeforeFailure = !g.queue.SawEnd(t)
	}
}

// advice is the way out of a refusal, where pvebox knows one.
func advice(t *model.Task, err error) string {
	switch kind := proxmox.RefusalOf(err); {
	case t.Kind == taskMoveDisk && strings.Contains(err.Error(), "with snapshots"):
		return "; delete the guest's snapshots, or set the disk's storage back"
	case t.Kind == taskBackup && t.UPID != "":
		return "; the task's log in Proxmox has the cause, such as a storage that is full or keeps no more backups"
	case strings.Contains(err.Error(), "replicate feature"), strings.Contains(err.Error(), "No replicatable volumes"):
		return "; only disks on local ZFS are replicated, so move them there, or set replication to null in the config context"
	case t.Kind != taskStop:
	case kind == proxmox.ShutdownIgnored:
		return "; shut it down from inside, or set force_stop in the config context"
	case kind == proxmox.ShutdownWhilePaused:
		return "; resume it first, or set force_stop in the config context"
	}
	return ""
}

var errNoEffect = errors.New("it ended without an error, but had no effect; ask an operator to see the guest's task log")

// shows reports whether the guest is as a request that has ended should leave it.
func (g *taskFollower) shows(t *model.Task) bool {
	if g.pve == nil {
		return true
	}
	switch t.Kind {
	case taskStart:
		return g.pve.Status == proxmox.Running || g.startsFrozen()
	case taskStop:
		return g.pve.Status == proxmox.Stopped
	case taskPause:
		return g.pve.Status == proxmox.Paused
	case taskMigrate:
		return g.pve.Node == t.Target
	case taskTemplate:
		return isTemplate(g.pve)
	case taskRestart:
		return g.runs() && g.pve.Detail != nil && strconv.Itoa(g.pve.Detail.PID) != t.Target
	}
	return true
}

// ended takes a request that has had its effect off the record.
func (g *taskFollower) ended(t *model.Task) {
	s, age := g.Row.Next, g.Plan.Now.Sub(t.At)
	switch t.Kind {
	case taskRestart:
		if s.Restart, s.Named = nil, true; slices.Contains(t.Options, awaitsAddress) && age < addressWait && g.restart.lacksAddress() {
			g.queue.Await("restarted; waiting for an address")
			return
		}
	case taskStart:
		if g.startsFrozen() && !g.Building {
			// The start has worked, and the pause is Proxmox's doing.
			g.Row.SetBase("status", model.Agreed(plan.Active, plan.Active))
		}
	case taskDestroy:
		s.Destroyed = true // So this guest has come back.
	case taskRedrive:
		s.Redrive = false
	case taskCreate, taskClone:
		if s.Build != nil {
			s.Build.Chosen = false // The guest exists: never make another.
		}
	}
	s.Task = nil
}

// awaitFollowUp is for a request that has ended well, but does not show. The HA
// manager's work and the start of a restarted VM are tasks of their own.
func (g *taskFollower) awaitFollowUp(t *model.Task) {
	w := g.watch(t)
	if t.Kind == taskRestart {
		w.Types = taskTypes[taskStart]
	}
	lags := g.pve.HA || t.Kind == taskRestart || t.Kind == taskTemplate
	switch err := g.queue.FollowUpFailure(t, w); {
	case err != nil && !proxmox.Retryable(err):
		g.failed(t, err)
	case lags && g.Plan.Now.Sub(t.At) < effectWait:
		g.queue.Await("Proxmox has taken the " + t.Kind + " request, and is yet to carry it out")
	default:
		g.failed(t, errNoEffect)
	}
}

func (g *taskFollower) isPending(key string) bool {
	return g.pve.Detail != nil && slices.ContainsFunc(g.pve.Detail.Pending, func(p proxmox.Pending) bool { return p.Key == key })
}

// undo reverts what a failed write of pvebox's has left pending: until then those
// values read as if they were set. It reports whether there is any.
func (g *taskFollower) undo() bool {
	s := g.Row.Next
	if s.Undo = slices.DeleteFunc(s.Undo, func(key string) bool { return !g.isPending(key) }); len(s.Undo) == 0 {
		s.Undo = nil
		return false
	}
	revert := g.requests.newStep(taskUndo, "", nil)
	revert.Risk = 0
	params := proxmox.Params{"revert": strings.Join(s.Undo, ","), "digest": g.pve.Config["digest"]}
	revert.Write = g.pve.Ref().Configure(params)
	maps.Copy(g.slots, s.Slots)
	g.queue.Requests = []step{g.requests.complete(revert)}
	return true
}

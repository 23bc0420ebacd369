package guest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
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
	taskCreate: {"create"}, taskDownload: {"download"}, taskSnapshot: {"qmsnapshot"},
}

const (
	// effectWait is how long a request that has ended may take to show: the HA
	// manager, for one, only files it.
	effectWait = 10 * time.Minute
	// maxSetbacks is how often one pass tries again after a lock or a lost race.
	maxSetbacks = 3
)

func (g *guest) taskRef(t *model.Task) proxmox.Ref {
	if t.Kind == taskDownload {
		return proxmox.Ref{Node: t.Node}
	}
	return proxmox.Ref{Node: t.Node, VMID: g.vmid}
}

// markTasks notes the guest's newest tasks, so that this one can be found should
// its reply be lost. It needs no clocks to agree. It is false if they cannot be read.
func (g *guest) markTasks(t *model.Task) bool {
	if taskTypes[t.Kind] == nil {
		return true
	}
	tasks, err := g.Pass.Live.Tasks.Get(g.taskRef(t))
	if err != nil {
		g.HoldFor("", unreadable(err))
		return false
	}
	for _, task := range tasks {
		if task.Started.Equal(tasks[0].Started) {
			t.Before = append(t.Before, string(task.UPID))
		}
	}
	return true
}

// findTask returns the task that a request started, or "" if it started none.
func (g *guest) findTask(t *model.Task) (proxmox.UPID, error) {
	if taskTypes[t.Kind] == nil {
		return "", nil
	}
	tasks, err := g.Pass.Live.Tasks.Get(g.taskRef(t))
	for _, task := range tasks {
		later := len(t.Before) == 0 || !task.UPID.Started().Before(proxmox.UPID(t.Before[0]).Started()) && !slices.Contains(t.Before, string(task.UPID))
		fits := slices.ContainsFunc(taskTypes[t.Kind], func(end string) bool { return strings.HasSuffix(task.Type, end) })
		if later && fits && (t.Kind != taskDownload || strings.HasSuffix(t.Target, task.UPID.ID())) {
			return task.UPID, nil
		}
	}
	return "", err
}

// outcome is what this pass knows of the recorded request, or nil if it did not send it.
func (g *guest) outcome(t *model.Task) *resource.Outcome {
	if outcomes := g.Outcomes(); len(outcomes) > 0 {
		if last := &outcomes[len(outcomes)-1]; last.Push.Task.Intent == t.Intent {
			return last
		}
	}
	return nil
}

// settleTask finds out what became of the request that the row has on record,
// and reports whether it is still under way.
func (g *guest) settleTask() (busy bool) {
	s := g.Row.Next
	t := s.Task
	if t == nil {
		return false
	}
	sent := g.outcome(t)
	switch {
	case sent != nil && proxmox.Uncertain(sent.Err):
		return g.wait("Proxmox's reply to the " + t.Kind + " request was lost; the next pass finds out what became of it")
	case sent != nil && sent.Err != nil:
		g.failed(t, sent.Err)
		return false
	case sent != nil && sent.UPID != "":
		t.UPID = string(sent.UPID)
	case t.UPID == "" && (sent == nil || t.Kind == taskTemplate):
		found, err := g.findTask(t)
		if err != nil {
			return g.wait("the " + t.Kind + " request cannot be followed: " + err.Error())
		}
		if t.UPID = string(found); found == "" && sent == nil {
			s.Task = nil // It was never sent, or it shows in the guest.
			return false
		}
	}

	state, err := proxmox.TaskState{Done: true, OK: true}, error(nil)
	if sent != nil && sent.Task.Done && sent.UPID != "" {
		state = sent.Task
	} else if t.UPID != "" {
		state, err = g.Pass.Live.Task.Get(proxmox.UPID(t.UPID))
	}
	switch {
	case errors.Is(err, proxmox.ErrNoTask):
		s.Task = nil
	case err != nil:
		return g.wait("the " + t.Kind + " task cannot be followed: " + err.Error())
	case !state.Done:
		return g.wait("Proxmox's " + t.Kind + " task is running")
	case !state.OK:
		g.failed(t, state.Err())
	default:
		return g.awaitEffect(t)
	}
	return false
}

func (g *guest) wait(reason string) bool {
	g.Hold(model.Waiting, "", reason)
	g.Unsettled = true
	return true
}

// passes reports whether a request failed for a reason that is gone by the next try.
func passes(err error) bool {
	return proxmox.Transient(err) || proxmox.Stale(err) || proxmox.Moved(err) || errors.Is(err, context.Canceled) ||
		strings.Contains(err.Error(), "already exists") || strings.Contains(err.Error(), "already running")
}

// setbacks counts this pass's requests that have to be sent again.
func (g *guest) setbacks() int {
	n := 0
	for _, o := range g.Outcomes() {
		if err := errors.Join(o.Err, o.Task.Err()); err != nil && passes(err) {
			n++
		}
	}
	return n
}

func (g *guest) failed(t *model.Task, err error) {
	s := g.Row.Next
	if s.Task = nil; passes(err) {
		return
	}
	reason := "Proxmox refused the " + t.Kind + " request: " + err.Error()
	if t.Kind == taskStop && strings.Contains(reason, "timeout") {
		reason += "; shut it down from inside, or set force_stop in the config context"
	}
	s.Failure, g.failedNow = plan.Fail(s.Failure, t.Intent, model.Line(reason, 500), g.Pass.Now), true
	if t.Kind == taskConfigure {
		s.Undo = t.Options
	}
}

// shows reports whether the guest is as a request that has ended should leave it.
func (g *guest) shows(t *model.Task) bool {
	if g.pve == nil {
		return true
	}
	switch t.Kind {
	case taskStart:
		return g.pve.Status == proxmox.Running
	case taskStop:
		return g.pve.Status == proxmox.Stopped
	case taskMigrate:
		return g.pve.Node == t.Target
	case taskTemplate:
		return isTemplate(g.pve)
	case taskRestart:
		return g.runs() && g.pve.Detail != nil && strconv.Itoa(g.pve.Detail.PID) != t.Target
	case taskDestroy:
		return false
	}
	return true
}

func (g *guest) awaitEffect(t *model.Task) (busy bool) {
	s, age := g.Row.Next, g.Pass.Now.Sub(t.At)
	if !g.shows(t) {
		if lags := g.pve.HA || t.Kind == taskRestart || t.Kind == taskTemplate || t.Kind == taskDestroy; lags && age < effectWait {
			return g.wait("Proxmox has taken the " + t.Kind + " request, and is yet to carry it out")
		}
		g.failed(t, errors.New("it ended without an error, but had no effect; see the guest's task log"))
		return false
	}
	switch t.Kind {
	case taskRestart:
		if s.Restart, s.Named = nil, true; age < addressWait && g.lacksAddress() {
			return g.wait("restarted; waiting for an address")
		}
	case taskRedrive:
		s.Redrive = false
	case taskCreate, taskClone:
		if s.Build != nil {
			s.Build.Chosen = false // The guest exists: never make another.
		}
	}
	if s.Task = nil; s.Failure != nil && s.Failure.Intent == t.Intent {
		s.Failure = nil
	}
	return false
}

func (g *guest) isPending(key string) bool {
	return g.pve.Detail != nil && slices.ContainsFunc(g.pve.Detail.Pending, func(p proxmox.Pending) bool { return p.Key == key })
}

// undo reverts what a failed write of pvebox's has left pending: until then those
// values read as if they were set. It reports whether there is any.
func (g *guest) undo() bool {
	s := g.Row.Next
	if s.Undo = slices.DeleteFunc(s.Undo, func(key string) bool { return !g.isPending(key) }); len(s.Undo) == 0 {
		s.Undo = nil
		return false
	}
	revert := g.newStep(taskUndo, "", nil)
	revert.risk = 0
	params := proxmox.Params{"revert": strings.Join(s.Undo, ","), "digest": g.pve.Config["digest"]}
	revert.send = func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.Configure(ctx, g.pve.Ref(), params)
	}
	for slot, id := range s.Slots {
		g.slots[slot] = id
	}
	g.propose([]step{revert}, nil)
	return true
}

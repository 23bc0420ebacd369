package push

import (
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// Watch says how to find a request's task should its reply be lost. The zero
// Watch is for a request that is safe to send again, or leaves its own evidence.
type Watch struct {
	// Ref is the guest whose tasks are searched, or with VMID 0, the node.
	Ref proxmox.Ref
	// Types has the ends of the names that the task may have.
	Types []string
	// ByTarget is true if the task's id is the end of the request's target.
	ByTarget bool
	// Unnamed is true if Proxmox may run a task without naming it in its reply.
	Unnamed bool
}

// Follow finds out what became of the recorded request. If that is over, it returns
// it with its error, and the handler takes it off the record.
func (q *Queue) Follow() (ended *model.Task, err error) {
	s := q.Row.Next
	t := s.Task
	if t == nil {
		return nil, nil
	}
	sent, w := q.outcome(t), q.watch(t)
	switch {
	case t.Node != "" && q.Plan.Proxmox.Node(t.Node) == nil:
		s.Task = nil // The node was renamed or removed, and its tasks went with the name.
		return nil, nil
	case sent != nil && proxmox.Uncertain(sent.Err):
		q.Await("Proxmox's reply to the " + t.Kind + " request was lost; the next pass finds out what became of it")
		return nil, nil
	case sent != nil && sent.Err != nil:
		return t, sent.Err
	case sent != nil && sent.UPID != "":
		t.UPID = string(sent.UPID)
	case t.UPID == "" && (sent == nil || w.Unnamed):
		found, err := q.findTask(t, w)
		if err != nil {
			q.Await("the " + t.Kind + " request cannot be followed: " + err.Error())
			return nil, nil //nolint:nilerr // The error to return is the request's, which is not known yet.
		}
		if t.UPID = string(found); found == "" && sent == nil {
			s.Task = nil
			return nil, nil
		}
	}

	state := proxmox.TaskState{Done: true, OK: true}
	if sent != nil && sent.Task.Done && sent.UPID != "" {
		state = sent.Task
	} else if t.UPID != "" {
		state, err = q.Plan.Live.Task.Get(proxmox.UPID(t.UPID))
	}
	switch {
	case errors.Is(err, proxmox.ErrNoTask):
		s.Task = nil
		return nil, nil
	case err != nil:
		q.Await("the " + t.Kind + " task cannot be followed: " + err.Error())
		return nil, nil //nolint:nilerr // The error to return is the task's, which is not known yet.
	case !state.Done:
		q.Await("Proxmox's " + t.Kind + " task is running")
		return nil, nil
	}
	return t, state.Err()
}

// Await holds the object while its request is under way, or cannot be followed.
func (q *Queue) Await(reason string) {
	q.Wait(reason)
	q.Busy = true
}

// outcome is what this pass knows of the recorded request, or nil if it did not send it.
func (q *Queue) outcome(t *model.Task) *resource.Outcome {
	if outcomes := q.Outcomes(); len(outcomes) > 0 {
		if last := &outcomes[len(outcomes)-1]; last.Push.Task.RequestHash == t.RequestHash {
			return last
		}
	}
	return nil
}

// findTask returns the task that a request started, or "" if it started none.
func (q *Queue) findTask(t *model.Task, w Watch) (proxmox.UPID, error) {
	if w.Types == nil {
		return "", nil
	}
	tasks, err := q.Plan.Live.Tasks.Get(w.Ref)
	task, _ := lo.Find(tasks, func(task proxmox.TaskEntry) bool { return w.matches(t, task) })
	return task.UPID, err
}

// matches reports whether a task is of the watched kind, and started after a request was recorded.
func (w Watch) matches(t *model.Task, task proxmox.TaskEntry) bool {
	fits := slices.ContainsFunc(w.Types, func(end string) bool { return strings.HasSuffix(task.Type, end) })
	return task.Follows(t.Before) && fits && (!w.ByTarget || strings.HasSuffix(t.Target, task.UPID.ID()))
}

// FollowUpFailure is the failure of the newest task that Proxmox started by itself
// to carry a request out, as the HA manager does. It is nil if none is known.
func (q *Queue) FollowUpFailure(t *model.Task, w Watch) error {
	task, _ := lo.Find(q.Plan.Live.Tasks.Find(w.Ref), func(task proxmox.TaskEntry) bool { return string(task.UPID) != t.UPID && w.matches(t, task) })
	return task.Err()
}

// SawEnd reports whether a request was sent in this pass, and seen to end before its object was read again.
func (q *Queue) SawEnd(t *model.Task) bool {
	sent := q.outcome(t)
	return sent != nil && (sent.Err != nil || sent.Task.Done)
}

// markTasks notes the newest tasks, so that this one can be found should its
// reply be lost. It needs no clocks to agree. It is false if they cannot be read.
func (q *Queue) markTasks(t *model.Task) bool {
	w := q.watch(t)
	if w.Types == nil {
		return true
	}
	tasks, err := q.Plan.Live.Tasks.Get(w.Ref)
	if err != nil {
		q.HoldFor("", resource.Unreadable(err))
		return false
	}
	t.Before = proxmox.Newest(tasks)
	return true
}

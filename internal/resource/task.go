package resource

import (
	"context"
	"errors"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// maxSetbacks is how often one pass tries again after a lock or a lost race.
const maxSetbacks = 3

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

// Progress is what has become of the request that a row has on record.
type Progress int

// The stages of a request.
const (
	// Idle means that there is none, or no trace of it: it was never sent, or shows in Proxmox.
	Idle Progress = iota
	// Busy means that it is under way, or cannot be followed now. The object is waiting.
	Busy
	// Ended means that it is over, well or badly. The handler takes it off the record.
	Ended
)

// Follow finds out what became of the recorded request. The error is that of one that has ended.
func (o *Object) Follow(w Watch) (Progress, error) {
	s := o.Row.Next
	t := s.Task
	sent := o.outcome(t)
	switch {
	case t.Node != "" && o.Pass.Proxmox.Node(t.Node) == nil:
		s.Task = nil // The node was renamed or removed, and its tasks went with the name.
		return Idle, nil
	case sent != nil && proxmox.Uncertain(sent.Err):
		return o.busy("Proxmox's reply to the " + t.Kind + " request was lost; the next pass finds out what became of it")
	case sent != nil && sent.Err != nil:
		return Ended, sent.Err
	case sent != nil && sent.UPID != "":
		t.UPID = string(sent.UPID)
	case t.UPID == "" && (sent == nil || w.Unnamed):
		found, err := o.findTask(t, w)
		if err != nil {
			return o.busy("the " + t.Kind + " request cannot be followed: " + err.Error())
		}
		if t.UPID = string(found); found == "" && sent == nil {
			s.Task = nil
			return Idle, nil
		}
	}

	state, err := proxmox.TaskState{Done: true, OK: true}, error(nil)
	if sent != nil && sent.Task.Done && sent.UPID != "" {
		state = sent.Task
	} else if t.UPID != "" {
		state, err = o.Pass.Live.Task.Get(proxmox.UPID(t.UPID))
	}
	switch {
	case errors.Is(err, proxmox.ErrNoTask):
		s.Task = nil
		return Idle, nil
	case err != nil:
		return o.busy("the " + t.Kind + " task cannot be followed: " + err.Error())
	case !state.Done:
		return o.busy("Proxmox's " + t.Kind + " task is running")
	}
	return Ended, state.Err()
}

func (o *Object) busy(reason string) (Progress, error) {
	o.Wait(reason)
	return Busy, nil
}

// Wait holds the object for something that is under way.
func (o *Object) Wait(reason string) {
	o.Hold(model.Waiting, "", reason)
	o.Unsettled = true
}

// outcome is what this pass knows of the recorded request, or nil if it did not send it.
func (o *Object) outcome(t *model.Task) *Outcome {
	if outcomes := o.Outcomes(); len(outcomes) > 0 {
		if last := &outcomes[len(outcomes)-1]; last.Push.Task.Intent == t.Intent {
			return last
		}
	}
	return nil
}

// findTask returns the task that a request started, or "" if it started none.
func (o *Object) findTask(t *model.Task, w Watch) (proxmox.UPID, error) {
	if w.Types == nil {
		return "", nil
	}
	tasks, err := o.Pass.Live.Tasks.Get(w.Ref)
	for _, task := range tasks {
		if w.matches(t, task) {
			return task.UPID, nil
		}
	}
	return "", err
}

// matches reports whether a task is of the watched kind, and started after a request was recorded.
func (w Watch) matches(t *model.Task, task proxmox.TaskEntry) bool {
	fits := slices.ContainsFunc(w.Types, func(end string) bool { return strings.HasSuffix(task.Type, end) })
	return task.Follows(t.Before) && fits && (!w.ByTarget || strings.HasSuffix(t.Target, task.UPID.ID()))
}

// FollowUpFailure is the failure of the newest task that Proxmox started by itself
// to carry a request out, as the HA manager does. It is nil if none is known.
func (o *Object) FollowUpFailure(t *model.Task, w Watch) error {
	for _, task := range o.Pass.Live.Tasks.Find(w.Ref) {
		if string(task.UPID) != t.UPID && w.matches(t, task) {
			return task.Err()
		}
	}
	return nil
}

// SawEnd reports whether a request was sent in this pass, and seen to end before its object was read again.
func (o *Object) SawEnd(t *model.Task) bool {
	sent := o.outcome(t)
	return sent != nil && (sent.Err != nil || sent.Task.Done)
}

// markTasks notes the newest tasks, so that this one can be found should its
// reply be lost. It needs no clocks to agree. It is false if they cannot be read.
func (o *Object) markTasks(t *model.Task, w Watch) bool {
	if w.Types == nil {
		return true
	}
	tasks, err := o.Pass.Live.Tasks.Get(w.Ref)
	if err != nil {
		o.HoldFor("", Unreadable(err))
		return false
	}
	t.Before = proxmox.Newest(tasks)
	return true
}

// Attempt proposes a push, unless Proxmox cannot take one now.
func (o *Object) Attempt(push *Push, w Watch) {
	switch setbacks := o.setbacks(); {
	case !o.Pass.Proxmox.Quorate:
		o.Hold(model.Waiting, "", "the cluster has no quorum")
	case len(setbacks) >= maxSetbacks:
		o.Wait("Proxmox is busy, or this keeps changing there; the next pass tries again. " + setbacks[len(setbacks)-1].Error())
	case o.markTasks(push.Task, w):
		o.Propose(push)
	}
}

// IsRetryable reports whether a request met a lock, lost a race, or did not get through.
func IsRetryable(err error) bool {
	return proxmox.Transient(err) || proxmox.LostRace(err) || errors.Is(err, context.Canceled)
}

// setbacks are the errors of this pass's requests that have to be sent again.
func (o *Object) setbacks() []error {
	var setbacks []error
	for _, sent := range o.Outcomes() {
		if err := errors.Join(sent.Err, sent.Task.Err()); IsRetryable(err) {
			setbacks = append(setbacks, err)
		}
	}
	return setbacks
}

// Unreadable makes a failed read a reason to wait, unless it will not pass by itself.
func Unreadable(err error) error {
	_, denied := errors.AsType[*proxmox.DeniedError](err)
	if _, held := errors.AsType[*HoldError](err); err == nil || denied || held {
		return err
	}
	return Holdf(model.Waiting, "%s", err.Error())
}

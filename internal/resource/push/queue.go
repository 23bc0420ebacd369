// Package push is the one queue of requests to Proxmox.
//
// A handler adds all the requests that its object needs, as data. [Queue.Propose]
// tells the guards of them, holds those that must wait, and makes the first of the
// others the object's next push. The engine records and sends that, and planning
// starts again with [Queue.Follow], which finds out what became of it. Each part
// of an object fails and backs off alone.
package push

import (
	"errors"
	"maps"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// maxSetbacks is how often one pass tries again after a lock or a lost race.
const maxSetbacks = 3

// Queue has the requests that one object needs, in the order in which they are to be sent.
type Queue struct {
	*resource.Object
	Requests []resource.Request
	// VMID is the guest's that the requests are for, if any.
	VMID int
	// Busy is true while the object's last request is under way.
	Busy bool

	watch func(*model.Task) Watch
	// failedNow has the goals whose failure this plan has just learnt of.
	failedNow map[string]bool
}

// NewQueue returns an empty queue for an object with a row. Watch says how to find a request's task.
func NewQueue(o *resource.Object, watch func(*model.Task) Watch) *Queue {
	q := &Queue{Object: o, watch: watch, failedNow: map[string]bool{}}
	if s := o.Row.Next; s.Failure != nil {
		// The first release kept one failure for a whole guest.
		s.Failures, s.Failure = model.Failures{"": *s.Failure}, nil
	}
	return q
}

// Propose makes the first request that nothing holds up the object's next push.
func (q *Queue) Propose() {
	var ready []resource.Request
	var line lineState
	series := map[string]verdict{}
	for _, r := range q.Requests {
		q.Due = true
		behind := line.barring
		if r.Follows {
			behind = line.worst
		}
		verdict := q.judge(r, ready, max(behind, series[r.Line]))
		if r.Line != "" {
			series[r.Line] = verdict
		} else if line.worst = max(line.worst, verdict); r.Leads {
			line.barring = max(line.barring, verdict)
		}
		if verdict == goes {
			ready = append(ready, r)
		}
	}
	if len(ready) > 0 && !q.Busy {
		q.attempt(ready)
	}
}

// verdict is what becomes of a request in this plan, from best to worst.
type verdict int

const (
	goes verdict = iota
	// waits is for one that is sent as soon as something else has passed, so counts for the guards.
	waits
	stays
)

// lineState has the worst verdict of all requests so far, and of those that lead the rest.
type lineState struct{ worst, barring verdict }

func (q *Queue) judge(r resource.Request, ready []resource.Request, behind verdict) verdict {
	if behind == stays {
		return stays
	}
	if !q.Busy && !q.BacksOff(r.Hash) && q.isRepeat(r) {
		q.Fail(r.Part, r.Hash, "the "+r.Kind+" request ended without an error, but had no effect that pvebox can see")
	}
	failure, failed := q.failure(r.Hash)
	backsOff := !r.Repairs && q.BacksOff(r.Hash)
	lasting, obstacle := q.obstacle(r, ready)
	if backsOff || failed && obstacle != nil {
		q.Hold(model.Failed, r.Label, failure.Reason+q.Acting.RetryHint())
	}
	if obstacle != nil {
		q.HoldFor(r.Label, obstacle)
	}
	if backsOff || lasting {
		return stays
	}
	deferred := r.Stops && (q.Plan.NoStops || q.Acting.TakesProxmoxsSide())
	if deferred && behind == goes {
		q.Hold(model.Waiting, r.Label, "the "+string(r.Change.Action)+" is left to an ordinary pass, as one that takes Proxmox's side "+
			"stops and removes nothing; if it is not wanted, change the row now")
	}
	if !q.Declare(r) || deferred || obstacle != nil || behind == waits {
		return waits
	}
	return goes
}

// Declare tells the guards of a request, and reports whether they let it through.
func (q *Queue) Declare(r resource.Request) bool {
	if r.Unguarded {
		return true
	}
	for _, change := range r.Changes() {
		if change.Target = model.Proxmox; r.Risk != 0 {
			q.Risk(r.Risk, r.Part, change)
		}
	}
	if q.Guarded() {
		q.Due = true
		q.HoldGuarded()
	}
	return !q.Guarded()
}

// obstacle says why a request cannot follow those that are ready, and whether only an edit ends that.
func (q *Queue) obstacle(r resource.Request, ready []resource.Request) (lasting bool, _ error) {
	if r.Barred != nil {
		return true, r.Barred
	}
	for _, need := range r.Needs {
		if slices.Contains(q.Plan.Missing, need) && !slices.ContainsFunc(ready, func(other resource.Request) bool { return other.Makes == need }) {
			return false, resource.Holdf(model.Waiting, "for %s", need.String())
		}
	}
	for _, use := range q.Plan.Uses {
		switch {
		case use.Of != r.Removes:
		case !use.Leaving:
			return true, resource.Holdf(model.Blocked, "it is not purged, since %s needs it; purge that too, or take it out", use.By)
		case !slices.ContainsFunc(ready, func(other resource.Request) bool { return other.Removes.String() == use.By }):
			return false, resource.Holdf(model.Waiting, "for %s to be purged first", use.By)
		}
	}
	return false, r.Obstacle
}

// attempt makes a push of the first request, unless Proxmox cannot take one now.
func (q *Queue) attempt(ready []resource.Request) {
	r := ready[0]
	push := &resource.Push{Request: r, VMID: q.VMID, Failed: q.failedNow, Task: &model.Task{
		Kind: r.Kind, Part: r.Part, RequestHash: r.Hash, At: q.Plan.Now, Node: r.Node, Target: r.Target, Options: r.Options, Fields: r.Fields,
	}}
	push.First, push.Made = r.Changes(), lo.Map(ready, func(r resource.Request, _ int) resource.Thing { return r.Makes })
	push.Later = lo.FlatMap(ready[1:], func(later resource.Request, _ int) []model.Change { return later.Changes() })
	switch setbacks := q.setbacks(); {
	case !q.Plan.Proxmox.Quorate:
		q.Hold(model.Waiting, "", "the cluster has no quorum; pvebox goes on when it is back")
	case len(setbacks) >= maxSetbacks:
		q.Wait("Proxmox is busy, or this keeps changing there; the next pass tries again. " + setbacks[len(setbacks)-1].Error())
	case q.markTasks(push.Task):
		q.Record(push)
	}
}

// setbacks are the errors of this pass's requests that have to be sent again.
func (q *Queue) setbacks() []error {
	var setbacks []error
	for _, sent := range q.Outcomes() {
		if err := errors.Join(sent.Err, sent.Task.Err()); proxmox.Retryable(err) {
			setbacks = append(setbacks, err)
		}
	}
	return setbacks
}

// isRepeat reports whether the very same request has just gone well.
func (q *Queue) isRepeat(r resource.Request) bool {
	sent := q.Outcomes()
	if len(sent) == 0 {
		return false
	}
	last := sent[len(sent)-1]
	return last.Succeeded() && last.Push.Hash == r.Hash && last.Push.Kind == r.Kind && slices.Equal(last.Push.Options, r.Options) &&
		slices.EqualFunc(last.Push.Sent, r.Sent, func(a, b resource.DesiredChange) bool { return a.Value == b.Value })
}

// Fail records one more failure of a part's goal.
func (q *Queue) Fail(part, goal, reason string) {
	s := q.Row.Next
	last, _ := q.failure(goal)
	if maps.DeleteFunc(s.Failures, func(_ string, f model.Failure) bool { return f.RequestHash == goal }); s.Failures == nil {
		s.Failures = model.Failures{}
	}
	s.Failures[part], q.failedNow[goal] = *plan.Fail(&last, goal, model.Line(reason, 500), q.Plan.Now), true
}

func (q *Queue) failure(goal string) (model.Failure, bool) {
	return lo.Find(lo.Values(q.Row.Next.Failures), func(f model.Failure) bool { return f.RequestHash == goal })
}

// BacksOff reports whether a goal has failed too recently to be tried again. What has failed in this pass always has.
func (q *Queue) BacksOff(goal string) bool {
	f, failed := q.failure(goal)
	inThisPass := q.failedNow[goal] || slices.ContainsFunc(q.Outcomes(), func(o resource.Outcome) bool { return o.Push.Failed[goal] })
	return failed && (inThisPass || plan.BacksOff(&f, goal, q.Plan.Now))
}

// ForgetFailures drops the failures of what is no longer asked for, but for the parts that a test keeps.
func (q *Queue) ForgetFailures(keeps func(part string) bool) {

	maps.DeleteFunc(q.Row.Next.Failures, func(part string, f model.Failure) bool {
		asked := slices.ContainsFunc(q.Requests, func(r resource.Request) bool { return r.Hash == f.RequestHash })
		return !asked && (keeps == nil || !keeps(part))
	})
}

// Package declared is the part of the kit for things that have no row of their
// own: those listed in a node's context or a cluster's pvebox_resources.
//
// [Queue.Merge] decides one entry through the usual three-way merge, with its
// baseline on the row that declares it, and adds the request that it needs to the
// row's [Queue]. [Queue.Propose] then picks the first that nothing holds up. Each
// entry fails and backs off on its own, so that one spoils no other.
package declared

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// The kinds of request. They are stored in rows, so their names are fixed.
const (
	Create   = "create"
	Update   = "update"
	Delete   = "delete"
	Download = "download"
	Upload   = "upload"
	Stage    = "network edit"
	Apply    = "network apply"
	// Discard takes back the work of a part that has failed, so no failure holds it.
	Discard = "network discard"
)

// Request is one write to Proxmox.
type Request struct {
	Kind string
	Send func(context.Context, *proxmox.Client) (proxmox.UPID, error)
	// Prepare, if set, changes the state that is recorded before it.
	Prepare func(*model.State)
	// Note is shown in the plan.
	Note string
}

// Call is a plain request. If Proxmox answers it with a task, that is awaited.
func Call(kind, method, path string, params proxmox.Params) Request {
	return Request{Kind: kind, Send: func(ctx context.Context, c *proxmox.Client) (proxmox.UPID, error) {
		return c.Write(ctx, method, path, params)
	}}
}

// Step is a request in its place among the others.
type Step struct {
	Request
	// Part names what it is for in holds and in the state: "pools.web".
	Part string
	// Goal is a hash of what is asked, so that a failure can be told from a new wish.
	Goal string
	// Serial tells apart the steps that have one goal.
	Serial  string
	Changes []model.Change
	// Sent has the wishes that it carries.
	Sent []resource.Wish

	needs          []resource.Thing
	makes, removes resource.Thing
}

// Queue has the requests that one row's intent needs.
type Queue struct {
	*resource.Object
	// Node is empty for a cluster.
	Node string
	// Held is true if the intent has a fault, so that none of it is merged.
	Held bool
	// Busy is true while the row's last request is under way.
	Busy  bool
	Steps []Step

	// owned are the fields whose baselines still count, and unread the parts that
	// keep their failures since they could not be looked at.
	owned, unread map[string]bool
	// failedNow are the parts whose failure this plan has just learnt of.
	failedNow map[string]bool
	// failedTask is the one of them whose request was taken, and failed in its task.
	failedTask string
}

// NewQueue returns an empty queue for a managed object.
func NewQueue(o *resource.Object, node string) *Queue {
	return &Queue{Object: o, Node: node, owned: map[string]bool{}, unread: map[string]bool{}, failedNow: map[string]bool{}}
}

// Forget clears from the state of a row without the tag all that pushing left there.
func Forget(s *model.State) {
	s.Task, s.Failures, s.Staging = nil, nil, nil
	maps.DeleteFunc(s.Base, func(key string, _ model.Pair) bool { return strings.HasPrefix(key, resource.IntentPrefix) })
}

// Skip leaves a part that cannot be read, and its entries, as they are on record.
func (q *Queue) Skip(part string, entries ...intent.Entry) {
	q.unread[part] = true
	for _, e := range entries {
		q.owned[e.Field()] = true
		for _, a := range e.Attributes {
			q.owned[e.Field()+"."+a.Path] = true
		}
	}
}

func watch(t *model.Task) resource.Watch {
	switch node := (proxmox.Ref{Node: t.Node}); t.Kind {
	case Download:
		return resource.Watch{Ref: node, Types: []string{"download"}, ByTarget: true}
	case Apply:
		return resource.Watch{Ref: node, Types: []string{"srvreload"}}
	}
	return resource.Watch{}
}

// Settle finds out what became of the row's last request. If that has ended, it
// returns the request and its error.
func (q *Queue) Settle() (*model.Task, error) {
	s := q.Row.Next
	t := s.Task
	if t == nil {
		return nil, nil
	}
	progress, err := q.Follow(watch(t))
	if q.Busy = progress == resource.Busy; progress != resource.Ended {
		return nil, nil
	}
	if s.Task = nil; err != nil && !resource.IsRetryable(err) {
		q.Fail(t.Target, t.Intent, "the "+t.Kind+" request failed: "+err.Error())
		if t.UPID != "" {
			q.failedTask = t.Target
		}
	}
	return t, err
}

// Fail records one more failure of a part's goal.
func (q *Queue) Fail(part, goal, reason string) {
	s := q.Row.Next
	if s.Failures == nil {
		s.Failures = model.Failures{}
	}
	last := s.Failures[part]
	s.Failures[part], q.failedNow[part] = *plan.Fail(&last, goal, model.Line(reason, 500), q.Pass.Now), true
}

// BacksOff reports whether a part's goal has failed too recently to be tried
// again. What has failed in this pass always has.
func (q *Queue) BacksOff(part, goal string) bool {
	f, failed := q.Row.Next.Failures[part]
	return failed && f.Intent == goal && (plan.BacksOff(&f, goal, q.Pass.Now) || q.failedNow[part] ||
		slices.ContainsFunc(q.Outcomes(), func(o resource.Outcome) bool {
			err := errors.Join(o.Err, o.Task.Err())
			return o.Push.Task.Intent == goal && (err != nil && !resource.IsRetryable(err) || o.Push.Task.Kind == Discard)
		}))
}

// isRepeat reports whether the very same request has just gone well.
func (q *Queue) isRepeat(s Step) bool {
	for _, o := range slices.Backward(q.Outcomes()) {
		if t := o.Push.Task; t.Target == s.Part {
			return o.Succeeded() && t.Intent == s.Goal && t.Kind == s.Kind && slices.Equal(t.Options, strings.Fields(s.Serial))
		}
	}
	return false
}

// Propose makes the first step that nothing holds up the row's next push. Call
// it once all handlers have said what they declare. Removals come last, in the
// reverse of the order in which things are made.
func (q *Queue) Propose() {
	var ready, removals []Step
	steps := slices.DeleteFunc(slices.Clone(q.Steps), func(s Step) bool {
		if s.Kind == Delete {
			removals = slices.Insert(removals, 0, s)
		}
		return s.Kind == Delete
	})
	for _, s := range append(steps, removals...) {
		if err := q.obstacle(s, ready); err != nil {
			q.HoldFor(s.Part, err)
		} else if q.admits(s) {
			ready = append(ready, s)
		}
	}
	q.forgetRest()
	if len(ready) == 0 || q.Busy {
		return
	}
	first := ready[0]
	push := &resource.Push{Send: first.Send, Prepare: first.Prepare, Changes: first.Changes, Sent: first.Sent, Task: &model.Task{
		Kind: first.Kind, Intent: first.Goal, At: q.Pass.Now, Node: q.Node, Target: first.Part, Options: strings.Fields(first.Serial),
	}}
	for _, s := range ready[1:] {
		push.Later = append(push.Later, s.Changes...)
	}
	q.Attempt(push, watch(push.Task))
}

// admits tells the guards of a step, and reports whether this pass may send it. A
// staged network is always seen through or discarded: a reboot would apply it.
func (q *Queue) admits(s Step) bool {
	if s.Kind == Discard || (s.Kind == Stage || s.Kind == Apply) && q.Row.Next.Staging != nil {
		return true
	}
	if q.Pass.NoStops && s.Kind == Delete {
		q.Due = true
		q.HoldForNoStops(s.Part, model.ActionDelete)
		return false
	}
	risk := plan.AltersResource
	if s.Kind == Create || s.Kind == Download || s.Kind == Upload {
		risk = plan.AddsResource
	}
	return q.Declare(risk, s.Part, s.Changes)
}

// Declare tells the guards of changes to a part, and reports whether they let them through.
func (q *Queue) Declare(risk plan.Risk, part string, changes []model.Change) bool {
	for _, change := range changes {
		change.Target = model.Proxmox
		q.Risk(risk, part, change)
	}
	if q.Guarded() {
		q.Due = true
		q.HoldGuarded()
	}
	return !q.Guarded()
}

// obstacle says why a step cannot follow those that are ready.
func (q *Queue) obstacle(s Step, ready []Step) error {
	if !q.Busy && !q.BacksOff(s.Part, s.Goal) && q.isRepeat(s) {
		q.Fail(s.Part, s.Goal, "the "+s.Kind+" request ended without an error, but had no effect that pvebox can see")
	}
	if s.Kind != Discard && q.BacksOff(s.Part, s.Goal) {
		return resource.Holdf(model.Failed, "%s", q.Row.Next.Failures[s.Part].Reason)
	}
	for _, need := range s.needs {
		if slices.Contains(q.Pass.Missing, need) && !slices.ContainsFunc(ready, func(r Step) bool { return r.makes == need }) {
			return resource.Holdf(model.Waiting, "for %s", need.String())
		}
	}
	for _, use := range q.Pass.Uses {
		switch {
		case use.Of != s.removes:
		case !use.Leaving:
			return resource.Holdf(model.Blocked, "it is not purged, since %s needs it; purge that too, or take it out", use.By)
		case !slices.ContainsFunc(ready, func(r Step) bool { return r.removes.String() == use.By }):
			return resource.Holdf(model.Waiting, "for %s to be purged first", use.By)
		}
	}
	return nil
}

// forgetRest drops the failures and baselines of what is no longer asked for.
func (q *Queue) forgetRest() {
	if q.Held {
		return
	}
	s := q.Row.Next
	for _, part := range slices.Sorted(maps.Keys(s.Failures)) {
		if !q.unread[part] && !slices.ContainsFunc(q.Steps, func(s Step) bool { return s.Part == part }) && !q.holdsUnfinished(part) {
			delete(s.Failures, part)
		}
	}
	maps.DeleteFunc(s.Base, func(key string, _ model.Pair) bool {
		name, isIntent := strings.CutPrefix(key, resource.IntentPrefix)
		return isIntent && !q.owned[name]
	})
}

// holdsUnfinished keeps the failure of a task that has left nothing to send, until a person has looked.
func (q *Queue) holdsUnfinished(part string) bool {
	f := q.Row.Next.Failures[part]
	if f.Shows = f.Shows || q.failedTask == part; !f.Shows || !q.owned[part] || q.Resolution(part) != "" {
		return false
	}
	q.Row.Next.Failures[part] = f
	q.Hold(model.Failed, part, f.Reason+". It shows in Proxmox all the same; check it there, and then run: pvebox resolve "+string(q.Key)+" --use proxmox")
	return true
}

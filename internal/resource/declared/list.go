// Package declared is the part of the kit for things that have no row of their
// own: those listed in a node's context or a cluster's pvebox_resources.
//
// [List.Merge] decides one entry through the usual three-way merge, with its
// baseline on the row that declares it, and adds the request that it needs to the
// row's queue.
package declared

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/push"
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
	Discard  = "network discard"
)

// List is what one row declares.
type List struct {
	*push.Queue
	// Node is empty for a cluster.
	Node string
	// Held is true if the intent has a fault, so that none of it is merged.
	Held bool

	// owned are the fields whose baselines still count, and unread the parts that
	// keep their failures since they could not be looked at.
	owned, unread map[string]bool
	// failedTask is the part whose request this plan finds taken, and failed in its task.
	failedTask string
}

// NewList returns an empty list for a managed object, with a queue of its own.
func NewList(o *resource.Object, node string) *List { return On(push.NewQueue(o, watch), node) }

// On returns an empty list whose requests join those of a queue.
func On(q *push.Queue, node string) *List {
	return &List{Queue: q, Node: node, owned: map[string]bool{}, unread: map[string]bool{}}
}

// Forget clears from the state of a row without the tag all that its list left there.
func Forget(s *model.State) {
	s.Task, s.Failures = nil, nil
	maps.DeleteFunc(s.Base, func(key string, _ model.Pair) bool { return strings.HasPrefix(key, resource.IntentPrefix) })
}

// Skip leaves a part that cannot be read, and its entries, as they are on record.
func (l *List) Skip(part string, entries ...intent.Entry) {
	l.unread[part] = true
	for _, e := range entries {
		l.owned[e.Field()] = true
		for _, a := range e.Attributes {
			l.owned[e.Field()+"."+a.Path] = true
		}
	}
}

// Own keeps the baselines of some fields that a handler merges itself.
func (l *List) Own(fields ...string) {
	for _, name := range fields {
		l.owned[name] = true
	}
}

// SkipAll leaves all that is on record under a key as it is.
func (l *List) SkipAll(key string) {
	l.Partial = true
	for name := range l.Row.Next.Base {
		if name = strings.TrimPrefix(name, resource.IntentPrefix); strings.HasPrefix(name, key+".") {
			l.owned[name] = true
		}
	}
	for part := range l.Row.Next.Failures {
		l.unread[part] = l.unread[part] || strings.HasPrefix(part, key+".")
	}
}

func watch(t *model.Task) push.Watch {
	switch node := (proxmox.Ref{Node: t.Node}); t.Kind {
	case Download:
		return push.Watch{Ref: node, Types: []string{"download"}, ByTarget: true}
	case Apply:
		return push.Watch{Ref: node, Types: []string{"srvreload"}}
	}
	return push.Watch{}
}

// End takes the row's last request off the record if it is over, and returns it with its error.
func (l *List) End() (*model.Task, error) {
	t, err := l.Follow()
	if t == nil {
		return nil, nil
	}
	if l.Row.Next.Task = nil; err != nil && !proxmox.Retryable(err) {
		if l.Fail(t.Target, t.RequestHash, "the "+t.Kind+" request failed: "+err.Error()); t.UPID != "" {
			l.failedTask = t.Target
		}
	}
	return t, err
}

// For makes a request that of a part of the list.
func (l *List) For(part, goal string, r resource.Request) resource.Request {
	r.Part, r.Label, r.Target, r.Hash, r.Node = part, part, part, goal, l.Node
	return r
}

// Close proposes the row's next push. Call it once all handlers have said what they
// declare. Removals come last, in the reverse of the order in which things are made.
func (l *List) Close() {
	removals, others := lo.FilterReject(l.Requests, func(r resource.Request, _ int) bool { return r.Kind == Delete })
	slices.Reverse(removals)
	if l.Requests = append(others, removals...); !l.Held {
		l.ForgetFailures(func(part string) bool { return l.unread[part] || l.holdsUnfinished(part) })
		maps.DeleteFunc(l.Row.Next.Base, func(key string, _ model.Pair) bool {
			name, isIntent := strings.CutPrefix(key, resource.IntentPrefix)
			return isIntent && !l.owned[name]
		})
	}
	l.Propose()
}

// holdsUnfinished keeps the failure of a task that has left nothing to send, until a person has looked.
func (l *List) holdsUnfinished(part string) bool {
	f, asked := l.Row.Next.Failures[part], slices.ContainsFunc(l.Requests, func(r resource.Request) bool { return r.Part == part })
	if f.Shows = f.Shows || l.failedTask == part; !f.Shows || asked || !l.owned[part] || l.Resolution(part) != "" {
		return false
	}
	l.Row.Next.Failures[part] = f
	l.Hold(model.Failed, part, f.Reason+". It shows in Proxmox all the same; check it there, and then run: pvebox resolve "+string(l.Key)+" --use proxmox")
	return true
}

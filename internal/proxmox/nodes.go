package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"pvebox/internal/transport"
)

const (
	// maxPerNode keeps a node that hangs from taking the slots of the others.
	maxPerNode = 2
	// maxTimeouts in a row make a node count as hung. A request that timed out keeps
	// its place among the node's until the node answers, so no more are risked.
	maxTimeouts = 2
	// recheckWait is how long anything waits for a node that may be hung.
	recheckWait = 500 * time.Millisecond
)

// node is the one that a request is for, or "" if the node at the URL answers it.
func (r request) node() string {
	rest, ok := strings.CutPrefix(r.path, "/nodes/")
	if !ok {
		return ""
	}
	escaped, _, _ := strings.Cut(rest, "/")
	name, _ := url.PathUnescape(escaped) // checkPath has seen to it.
	return name
}

// hungError is a request that was not sent, because its node is hung.
type hungError struct {
	node    string
	timeout error
}

func (e *hungError) Error() string {
	return fmt.Sprintf("node %s does not answer, and is left out until it does; check its pveproxy and its network (%v)", e.node, e.timeout)
}

// Unwrap makes it count as a node that is down: transient, and surely not carried out.
func (e *hungError) Unwrap() error { return &Error{Status: statusNodeUnreachable, Message: e.Error()} }

var timedOutPattern = regexp.MustCompile(`(?i)timed out`)

// timedOut reports whether a request was left without an answer, by the client's
// clock or by that of a proxy on the way.
func timedOut(err error) bool {
	if failure, ok := errors.AsType[*transport.Error](err); ok {
		return failure.Timeout() && !transport.Unsent(err) && !errors.Is(err, context.Canceled)
	}
	status := statusOf(err)
	return status == http.StatusGatewayTimeout || status >= statusBrokeFirst && status <= statusBrokeLast ||
		status == statusNodeUnreachable && says(err, timedOutPattern)
}

// answered reports whether a reply came, even if it is a refusal.
func answered(err error) bool {
	status := statusOf(err)
	return err == nil || status > 0 && status < http.StatusBadGateway
}

// nodeGate bounds the requests to one node, and remembers across passes that it hangs.
type nodeGate struct {
	name string
	// daemon bounds those that its pvedaemon answers.
	daemon *semaphore.Weighted

	mu             sync.Mutex
	open, timeouts int
	lastTimeout    error
	// question is what the node has to answer to count as well again, if not the usual.
	question *request
	// probing is true while a question is out that waits for its whole timeout.
	probing bool
	// changed is closed, and replaced, whenever a waiting request should look again.
	changed chan struct{}
}

func (l *limiter) gateOf(node string) *nodeGate {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gates[node] == nil {
		l.gates[node] = &nodeGate{name: node, daemon: semaphore.NewWeighted(maxProtected), changed: make(chan struct{})}
	}
	return l.gates[node]
}

// enter waits for one of the node's places. It fails at once if the node is hung.
func (g *nodeGate) enter(ctx context.Context, places int) error {
	for {
		changed, err := g.tryEnter(places)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (g *nodeGate) tryEnter(places int) (waitFor <-chan struct{}, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.timeouts >= maxTimeouts:
		return nil, &hungError{g.name, g.lastTimeout}
	case g.open+g.timeouts >= places:
		return g.changed, nil
	}
	g.open++
	return nil, nil
}

// update changes the gate, and wakes the requests that wait at it.
func (g *nodeGate) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *nodeGate) noteAnswer() {
	g.update(func() { g.timeouts, g.lastTimeout, g.question = 0, nil, nil })
}

func (g *nodeGate) hung() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.timeouts >= maxTimeouts
}

// throughGate runs send in one of the places of the request's node, and keeps the node's score.
func (l *limiter) throughGate(ctx context.Context, r request, send func() error) error {
	if r.node() == "" {
		return send()
	}
	gate, places := l.gateOf(r.node()), maxInFlight
	if l.severalNodes.Load() {
		places = maxPerNode
	}
	if err := gate.enter(ctx, places); err != nil {
		return err
	}
	defer gate.update(func() { gate.open-- })

	err := send()
	switch {
	case answered(err):
		gate.noteAnswer()
	case ctx.Err() != nil || !timedOut(err):
	case r.limits.Once: // A guest can hang its own agent.
	case !r.protected():
		gate.update(func() { gate.timeouts, gate.lastTimeout, gate.question = gate.timeouts+1, err, &r })
	case !l.probe(ctx, gate):
		// It may have been a storage or a guest that hung, so the node was asked by itself.
		gate.update(func() { gate.timeouts, gate.lastTimeout = gate.timeouts+1, err })
	}
	return err
}

// recheck gives a hung node the chance to show that it answers again.
func (l *limiter) recheck(ctx context.Context, node string) {
	if gate := l.gateOf(node); gate.hung() {
		l.probe(ctx, gate)
	}
}

// probe asks a node a question that takes no slot, and reports whether it answered
// within recheckWait. One question at a time stays out for longer, so that a slow
// node comes back too.
func (l *limiter) probe(ctx context.Context, gate *nodeGate) bool {
	question, stays := request{method: http.MethodGet, path: Path("nodes", gate.name, "network")}, false
	gate.update(func() {
		if earlier := gate.question; earlier != nil {
			question.path, question.params = earlier.path, earlier.params
		}
		stays, gate.probing = !gate.probing, true
	})
	question.unqueued = true
	waiting, cancel := context.WithTimeout(ctx, recheckWait)
	defer cancel()
	asking := waiting
	if stays {
		asking = context.WithoutCancel(ctx)
	}
	result := make(chan bool, 1)
	go func() {
		_, err := l.ask(asking, question)
		if answered(err) {
			gate.noteAnswer()
		}
		if stays {
			gate.update(func() { gate.probing = false })
		}
		result <- answered(err)
	}()
	select {
	case ok := <-result:
		return ok
	case <-waiting.Done():
		return false
	}
}

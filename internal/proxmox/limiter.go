package proxmox

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// pveproxy and pvedaemon have three blocking workers each, which people
	// using the web interface need too.
	maxInFlight  = 4
	maxProtected = 2
)

// limiter bounds the requests that are open, in all and to each node.
type limiter struct {
	inFlight *semaphore.Weighted
	// severalNodes is true once a survey has found more than one.
	severalNodes atomic.Bool
	// ask sends the question to a node that may be hung.
	ask func(context.Context, request) (json.RawMessage, error)

	mu    sync.Mutex
	gates map[string]*nodeGate // by node
}

// protectedRead matches the GETs that pveproxy hands to pvedaemon, as it does
// every write.
var protectedRead = regexp.MustCompile(`^/(` + strings.Join([]string{
	`access/users`,
	`cluster/(status|backup-info/not-backed-up|backup/[^/]+/included_volumes|mapping/(pci|usb)/[^/]+)`,
	`(cluster|nodes/[^/]+/(qemu|lxc)/\d+)/firewall/ipset/[^/]+/.+`,
	`nodes/[^/]+/(qemu|lxc|storage(/.*)?|tasks/[^/]+/\w+|hardware/(pci|usb)|replication(/[^/]+/(log|status))?)`,
	`nodes/[^/]+/(qemu|lxc)/\d+/(status/current|agent/.*|interfaces|snapshot|feature|migrate)`,
}, "|") + `)$`)

func (r request) protected() bool {
	return r.method != http.MethodGet || protectedRead.MatchString(r.path)
}

// admit waits until the request may go, and returns what to call after it.
func (l *limiter) admit(ctx context.Context, r request) (release func(), err error) {
	if !r.protected() {
		return func() { l.inFlight.Release(1) }, l.inFlight.Acquire(ctx, 1)
	}
	// The node's turn comes first, so that a queue for one busy node takes no
	// slot from the others.
	daemon := l.gateOf(r.node()).daemon
	if err := daemon.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := l.inFlight.Acquire(ctx, 1); err != nil {
		daemon.Release(1)
		return nil, err
	}
	return func() { l.inFlight.Release(1); daemon.Release(1) }, nil
}

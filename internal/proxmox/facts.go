package proxmox

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"pvebox/internal/transport"
)

// factTimeout is all that a route which a pass can do without may cost it.
const factTimeout = 5 * time.Second

// Facts reads what only informs: backups, HA, snapshots, replication, hardware and
// storages. Each request is sent once, and its silence is not held against its node.
type Facts struct{ client *Client }

// Facts returns the reader. What it remembers lasts as long as the client.
func (c *Client) Facts() Facts { return Facts{c} }

// factMemory has the answers that are still good in a later pass.
type factMemory struct {
	snapshots memo[int, []GuestSnapshot]
	systems   memo[int, askedSystem]
	logs      memo[UPID, []BackupOutcome]
	listings  backupListings
}

func readFact[T any](ctx context.Context, f Facts, path string, params Params) (T, error) {
	limits := transport.Limits{Timeout: min(factTimeout, f.client.options.Timeout), Once: true}
	return fetch[T](ctx, f.client, request{method: http.MethodGet, path: path, params: params, limits: limits})
}

func (f Facts) list(ctx context.Context, path string, params Params) ([]Config, error) {
	return readFact[[]Config](ctx, f, path, params)
}

// ErrOffline means that no node which could answer is online.
var ErrOffline = errors.New("its node is offline")

// NodeDown reports whether a request was not sent because its node is offline or hung.
func NodeDown(err error) bool {
	_, hung := errors.AsType[*hungError](err)
	return hung || errors.Is(err, ErrOffline)
}

// memo keeps a value for each key, with the version of what it was read from.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]memoEntry[V]
}

type memoEntry[V any] struct {
	version string
	value   V
}

// maxMemo bounds a memo whose keys never come back, as those of tasks do not.
const maxMemo = 1 << 15

func (m *memo[K, V]) get(key K, version string) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry, ok := m.entries[key]
	return entry.value, ok && entry.version == version
}

func (m *memo[K, V]) put(key K, version string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil || len(m.entries) >= maxMemo {
		m.entries = map[K]memoEntry[V]{}
	}
	m.entries[key] = memoEntry[V]{version, value}
}

// AskEach asks about each guest, by its index, with a queue for each node. A node that
// leaves some questions in a row unanswered is not asked the rest, which get its last error.
func AskEach(guests []*Guest, ask func(int) error) []error {
	errs, index := make([]error, len(guests)), make(map[*Guest]int, len(guests))
	for i, g := range guests {
		index[g] = i
	}
	var mu sync.Mutex
	health := map[string]nodeHealth{}
	eachByNode(guests, func(g *Guest) {
		mu.Lock()
		was := health[g.Node]
		mu.Unlock()
		if errs[index[g]] = was.last; was.strikes >= maxStrikes {
			return
		}
		err := ask(index[g])
		mu.Lock()
		defer mu.Unlock()
		if errs[index[g]] = err; unanswered(err) {
			health[g.Node] = nodeHealth{health[g.Node].strikes + 1, err}
		} else {
			delete(health, g.Node)
		}
	})
	return errs
}

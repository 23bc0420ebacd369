package daemon

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"pvebox/internal/config"
)

// stuckAfter is how long a pass may show no progress. Every request ends within
// its timeout, and that counts as progress even if it failed: a restart mends a
// pass that is stuck, but not a server that is down.
func stuckAfter(cfg *config.Config, c config.Cluster) time.Duration {
	return 2*max(cfg.NetBox.Timeout, c.Proxmox.Timeout) + time.Minute
}

// watchdog knows when each running pass last made progress.
type watchdog struct {
	mu     sync.Mutex
	passes map[*watchedPass]bool
}

type watchedPass struct {
	cluster  string
	limit    time.Duration
	progress time.Time
}

func newWatchdog() *watchdog { return &watchdog{passes: map[*watchedPass]bool{}} }

// watch follows a pass until the result is called.
func (w *watchdog) watch(cluster string, limit time.Duration) (ended func()) {
	p := &watchedPass{cluster: cluster, limit: limit, progress: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.passes[p] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.passes, p)
	}
}

// noteProgress counts for all of a cluster's passes, as they queue behind the one that moves.
func (w *watchdog) noteProgress(cluster string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.passes {
		if p.cluster == cluster {
			p.progress = time.Now()
		}
	}
}

// stuckFor is the longest that a pass past its limit has stood still, or 0.
func (w *watchdog) stuckFor() (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.passes {
		if still := time.Since(p.progress); still > p.limit {
			longest = max(longest, still)
		}
	}
	return longest
}

// serveHealth needs no token, so it names no cluster.
func (d *daemon) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if still := d.watchdog.stuckFor(); still > 0 {
		http.Error(w, fmt.Sprintf("a pass has made no progress for %s; the status page shows its step; restart pvebox", still.Round(time.Second)),
			http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

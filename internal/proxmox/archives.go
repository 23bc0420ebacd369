package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// A backup server lists all that it holds in one reply, which can take half a minute. So
// a listing runs beside the passes, and takes none of the slots of their requests.
const (
	// listingWait is how long a pass waits for a listing before it goes on without.
	listingWait = 2 * time.Second
	// listingPatience is how long it may take in a command that has no later pass.
	listingPatience = 10 * time.Second
	// A listing that took over slowListing stands for listingRest, or until a backup ends.
	slowListing = time.Second
	listingRest = 10 * time.Minute
	// listingsPerNode leaves pvedaemon one of its three workers.
	listingsPerNode = 2
)

// ErrStillListing means that a storage has not listed its backups yet.
var ErrStillListing = errors.New("the storage is slow to list them; the daemon reads its answer in a later pass")

// BackupStore is a storage that holds backups.
type BackupStore struct {
	// Node is empty for a shared one.
	Storage, Node string
	// Newest is nil unless the storage was listed. If Err is nil too, the credential may not list it.
	Newest Archives
	Err    error
}

// Archives has the time of the newest backup of each owner.
type Archives map[ArchiveOwner]time.Time

// ArchiveOwner is all that a backup tells of its guest.
type ArchiveOwner struct {
	Kind model.Kind
	VMID int
}

// ListsBackups reports whether a storage shows a guest's backups. Without the
// right, Proxmox answers with an empty list.
func (p Privileges) ListsBackups(storage string, vmid int) bool {
	path := "/storage/" + storage
	return p.Has(path, "Datastore.Allocate") || p.Has(path, "Datastore.AllocateSpace") && p.Has(fmt.Sprint("/vms/", vmid), "VM.Backup")
}

// backupListings has the latest listing of each store.
type backupListings struct {
	mu      sync.Mutex
	byStore map[[2]string]*storeListing
	turns   map[string]chan struct{} // by node
}

type storeListing struct {
	// after names the backup tasks that had ended when it began.
	after   string
	started time.Time
	cancel  context.CancelFunc
	// earlier is the slow listing that this one renews.
	earlier *storeListing

	// The rest is set when done is closed.
	done   chan struct{}
	slow   bool
	ended  time.Time
	newest Archives
	err    error
}

func (l *storeListing) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// await waits until the listing ends, or has run for some time.
func (l *storeListing) await(ctx context.Context, patience time.Duration) bool {
	select {
	case <-l.done:
	case <-time.After(patience - time.Since(l.started)):
	case <-ctx.Done():
	}
	return l.finished()
}

func (f Facts) listStores(ctx context.Context, s *Snapshot, storages []Storage, runs []BackupRuns) (stores []BackupStore) {
	var listings []*storeListing
	for _, storage := range storages {
		if !slices.Contains(storage.Content, "backup") {
			continue
		}
		store, path := BackupStore{Storage: storage.Name, Node: storage.Node}, "/storage/"+storage.Name
		var l *storeListing
		switch at := slices.IndexFunc(storage.Nodes, s.online); {
		case !s.Privileges.Has(path, "Datastore.Allocate") && !s.Privileges.Has(path, "Datastore.AllocateSpace"):
		case at < 0:
			store.Err = ErrOffline
		default:
			l = f.listing(ctx, store, storage.Nodes[at], runs)
		}
		stores, listings = append(stores, store), append(listings, l)
	}
	for i, l := range listings {
		if l != nil {
			stores[i].Newest, stores[i].Err = l.answer(ctx)
		}
	}
	return stores
}

func (l *storeListing) answer(ctx context.Context) (Archives, error) {
	switch {
	case l.finished() || l.earlier == nil && l.await(ctx, listingWait):
		return l.newest, l.err
	case l.earlier != nil && l.earlier.after == l.after:
		return l.earlier.newest, l.earlier.err
	}
	return nil, ErrStillListing
}

// listing returns one that is under way or still good, or else starts one through a node.
func (f Facts) listing(ctx context.Context, store BackupStore, node string, runs []BackupRuns) *storeListing {
	all, key, now := &f.client.facts.listings, [2]string{store.Storage, store.Node}, f.client.options.Now
	l := &storeListing{started: time.Now(), done: make(chan struct{})}
	for _, r := range runs {
		if store.Node == "" || store.Node == r.Node {
			l.after += string(r.latestID)
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byStore == nil {
		all.byStore, all.turns = map[[2]string]*storeListing{}, map[string]chan struct{}{}
	}
	switch old := all.byStore[key]; {
	case old == nil:
	case !old.finished() && old.after != l.after:
		return &storeListing{earlier: old, after: l.after} // It may lack the backups that have just ended.
	case !old.finished(), old.slow && old.after == l.after && now().Sub(old.ended) < listingRest:
		return old
	case old.slow:
		l.earlier = &storeListing{after: old.after, newest: old.newest, err: old.err}
	}
	if all.turns[node] == nil {
		all.turns[node] = make(chan struct{}, listingsPerNode)
	}
	turn := all.turns[node]
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	all.byStore[key] = l
	go func() {
		defer close(l.done)
		defer l.cancel()
		turn <- struct{}{}
		defer func() { <-turn }()
		l.newest, l.err = f.readArchives(ctx, node, store.Storage)
		l.slow, l.ended = time.Since(l.started) > slowListing, now()
	}()
	return l
}

func (f Facts) readArchives(ctx context.Context, node, storage string) (Archives, error) {
	if gate := f.client.limiter.gateOf(node); gate.hung() {
		return nil, ErrOffline
	}
	entries, err := fetch[[]struct{ VolID, VMID, Subtype, Format, CTime, Size scalar }](ctx, f.client, request{
		method: http.MethodGet, path: Path("nodes", node, "storage", storage, "content"), params: Params{"content": "backup"},
		limits: transport.Limits{Once: true}, unqueued: true,
	})
	if err != nil {
		return nil, err
	}
	newest := Archives{}
	for _, e := range entries {
		// A backup server gives a backup that is still being written no size, for which Proxmox puts 1.
		if strings.HasPrefix(string(e.Format), "pbs-") && e.Size == "1" {
			continue
		}
		owner := ArchiveOwner{model.KindQEMU, int(e.VMID.int())}
		if sort := cmp.Or(e.Subtype, e.VolID); sort == "lxc" || strings.Contains(string(sort), "/ct/") || strings.Contains(string(sort), "vzdump-lxc-") {
			owner.Kind = model.KindLXC
		}
		if taken := unixTime(e.CTime.int()); taken.After(newest[owner]) {
			newest[owner] = taken
		}
	}
	return newest, nil
}

// AwaitListings gives the slow listings some more time, and ends those that outlast
// it. It is for a command that has no later pass.
func (f Facts) AwaitListings(ctx context.Context) {
	all := &f.client.facts.listings
	var slow []*storeListing
	all.mu.Lock()
	for _, l := range all.byStore {
		if !l.finished() {
			slow = append(slow, l)
		}
	}
	all.mu.Unlock()
	for _, l := range slow {
		if !l.await(ctx, listingPatience) {
			l.cancel()
		}
	}
	for _, l := range slow {
		if <-l.done; errors.Is(l.err, context.Canceled) {
			l.err = fmt.Errorf("the storage took over %s to list them; the daemon waits longer than a single pass", listingPatience)
		}
	}
}

package netbox

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// windowSize is how many of a table's newest rows are compared. It is more than
// one because a write that commits late has a stamp that is not the newest.
const windowSize = 20

// Watch notes how NetBox stood just before one cluster's rows were read, so that
// [Client.Refresh] can tell what has changed since.
//
// It has two sources. Each table's count and newest stamps show even writes
// that leave no record, such as a shell's. The change log names the rows that
// were deleted, and covers all other tables in one request.
type Watch struct {
	cluster int
	// log is nil if the token may not read it.
	log *bookmark
	// shared tables are noted before the catalog is read, and own ones before the inventory.
	shared, own []*window
	// lookout is nil for a watch that is on its own. None of the windows is older than sight.
	lookout *Lookout
	sight   *sight
}

// Cluster is the id of the row that the watch covers, or 0.
func (w *Watch) Cluster() int { return w.cluster }

// LogOnly returns a watch that asks the change log alone, if it can: each window
// costs NetBox as much as writing a row. This watch is not moved on by it, so a
// later refresh finds all that the other found or missed.
func (w *Watch) LogOnly() *Watch {
	if w.log == nil {
		return w
	}
	log := *w.log
	log.pageSize = fewRecords
	return &Watch{cluster: w.cluster, log: &log}
}

// StartWatch is to be called before the catalog is read. The lookout may be nil.
func (c *Client) StartWatch(ctx context.Context, lookout *Lookout) (*Watch, error) {
	w := &Watch{}
	models := []*Model{Clusters, ConfigContexts}
	var err error
	if w.log, err = markLog(ctx, c); IsDenied(err) {
		w.log, models = nil, slices.Concat(models, inCatalog, nested)
	} else if err != nil {
		return nil, err
	}
	if w.log != nil && lookout != nil {
		w.lookout = lookout
		if w.sight, err = lookout.after(ctx, c, nil); err != nil {
			return nil, err
		}
	}
	w.shared, err = openWindows(ctx, c, windowsOn(models))
	return w, err
}

func windowsOn(models []*Model) []*window {
	return lo.Map(models, func(m *Model, _ int) *window { return &window{model: m} })
}

// Cover extends a watch to a cluster. It is to be called before the inventory is read.
func (c *Client) Cover(ctx context.Context, w *Watch, cat *Catalog, cluster int) error {
	scope := url.Values{"cluster_id": IDs(cluster)}
	own := []*window{{model: Devices, scope: scope}, {model: VMs, scope: scope}, {model: VMPorts, scope: scope}, {model: Disks}, {model: MACs}, {model: Addresses}}
	if cat.Proxbox {
		if own = append(own, &window{model: CloudInits}); w.lookout != nil {
			w.lookout.proxbox.Store(true)
		}
	}
	own, err := openWindows(ctx, c, own)
	if err != nil {
		return err
	}
	// All of NetBox may have a million interfaces, so those of the nodes are named if a request has room.
	nodes, err := List[Ref](ctx, c, Devices, scope)
	if err != nil {
		return err
	}
	ports := &window{model: DevicePorts}
	if chunks := chunkValues(ports.newestQuery(), "device_id", idsOf(nodes)); len(chunks) == 1 {
		ports.scope = url.Values{"device_id": chunks[0]}
	}
	last, err := openWindows(ctx, c, []*window{ports})
	w.cluster, w.own = cluster, append(own, last...)
	return err
}

// openWindows takes each window's first look, and drops those that the token may not have.
func openWindows(ctx context.Context, c *Client, windows []*window) ([]*window, error) {
	group, ctx := errgroup.WithContext(ctx)
	for i, w := range windows {
		group.Go(func() error {
			err := w.look(ctx, c)
			if IsDenied(err) {
				windows[i], err = nil, nil
			}
			return err
		})
	}
	err := group.Wait()
	return lo.Compact(windows), err
}

// version is a row as of one write.
type version struct {
	Ref
	Created time.Time `json:"created"`
}

func (v *version) time() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, v.Stamp) // A row with no stamp is older than all.
	return at
}

// window is a table's size and its newest rows, which one request shows.
type window struct {
	model *Model
	scope url.Values
	count int
	// newest comes first.
	newest []*version
}

// since is the filter for the rows that were written at or after a time. Rows
// without a stamp would sort first, so it is never left out.
func (w *window) since(at time.Time) url.Values {
	if at.IsZero() {
		at = time.Unix(0, 0)
	}
	return lo.Assign(url.Values{"last_updated__gte": {at.UTC().Format(time.RFC3339Nano)}}, w.scope)
}

func (w *window) newestQuery() url.Values {
	return lo.Assign(w.since(time.Time{}), url.Values{"ordering": {"-last_updated,-id"}, "limit": IDs(windowSize), "fields": {"id,created,last_updated"}, "exclude": {"config_context"}})
}

func (w *window) look(ctx context.Context, c *Client) error {
	p, err := readPage[version](ctx, c, w.model, w.newestQuery())
	w.count, w.newest = p.Count, lo.Compact(p.Results)
	return err
}

// floor is the stamp below which the window sees nothing.
func (w *window) floor() time.Time {
	if len(w.newest) == 0 || len(w.newest) >= w.count {
		return time.Time{}
	}
	return w.newest[len(w.newest)-1].time()
}

// lacks reports whether a version is one that the window would have shown.
func (w *window) lacks(v *version) bool {
	return !v.time().Before(w.floor()) && !slices.ContainsFunc(w.newest, func(seen *version) bool { return seen.ID == v.ID && seen.Stamp == v.Stamp })
}

// movement is what became of a table between two looks.
type movement struct {
	*window
	written []int
	// lost is how many rows are missing, given those that were created.
	lost int
}

func (m movement) moved() bool { return len(m.written) > 0 || m.lost != 0 }

// advance looks again, and says what has happened.
func (w *window) advance(ctx context.Context, c *Client) (movement, error) {
	before := *w
	err := w.look(ctx, c)
	rows := w.newest
	if err == nil && len(rows) > 0 && len(rows) < w.count && before.lacks(rows[len(rows)-1]) {
		// More was written than the window shows.
		filter := w.since(before.floor())
		filter.Set("omit", "name")
		rows, err = List[version](ctx, c, w.model, filter)
	}
	m := movement{window: w, lost: before.count - w.count}
	for _, row := range rows {
		if !before.lacks(row) {
			continue
		}
		if m.written = append(m.written, row.ID); len(before.newest) == 0 || row.Created.After(before.newest[0].time()) {
			m.lost++
		}
	}
	return m, err
}

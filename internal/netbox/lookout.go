package netbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/samber/lo"
)

// Lookout takes the stamps and counts of whole tables on behalf of many clusters' watches.
// Each watch then reads the change log, and its own windows only on tables that have moved.
//
// A watch may be given a sight that another took since its last refresh. So a write
// that leaves no record can show one refresh later. It is safe for concurrent use.
type Lookout struct {
	turn   chan struct{}
	latest *sight
	// proxbox is true once a watch has covered the plugin's table.
	proxbox atomic.Bool
}

// sight has the size and the newest rows of each table, as text to be compared. A table that the token may not view has none.
type sight map[*Model]string

// NewLookout returns one that has not looked yet.
func NewLookout() *Lookout { return &Lookout{turn: make(chan struct{}, 1)} }

// after returns a sight that was taken after another, or with nil, any.
func (l *Lookout) after(ctx context.Context, c *Client, known *sight) (*sight, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.latest != nil && l.latest != known {
		return l.latest, nil
	}
	models := []*Model{Clusters, ConfigContexts, Devices, DevicePorts, VMs, VMPorts, Disks, MACs, Addresses}
	if l.proxbox.Load() {
		models = append(models, CloudInits)
	}
	windows, err := openWindows(ctx, c, windowsOn(models))
	if err != nil {
		return nil, err
	}
	l.latest = new(sight(lo.SliceToMap(windows, func(w *window) (*Model, string) { return w.model, w.summary() })))
	return l.latest, nil
}

func (w *window) summary() string {
	var text strings.Builder
	fmt.Fprint(&text, w.count)
	for _, row := range w.newest {
		fmt.Fprint(&text, " ", row.ID, "@", row.Stamp)
	}
	return text.String()
}

// moved reports whether a table may differ between two sights, or has some new records.
func (s *sight) moved(before *sight, m *Model, records []*record) bool {
	// A machine that changes its cluster takes its interfaces along.
	return (*s)[m] == "" || (*s)[m] != (*before)[m] || m == VMPorts && s.moved(before, VMs, records) ||
		slices.ContainsFunc(records, func(r *record) bool { return r.Type == m.Type })
}

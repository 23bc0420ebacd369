package adopt

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// Outcome is where an object stands.
type Outcome string

// The outcomes.
const (
	// Due objects would be written, and Done ones were.
	Due  Outcome = "due"
	Done Outcome = "done"
	// Unchanged objects already are as asked.
	Unchanged Outcome = "unchanged"
	Refused   Outcome = "refused"
)

// Item is one chosen object.
type Item struct {
	Subject
	Outcome Outcome `json:"outcome"`
	// Reason says why it is refused, or what else there is to know.
	Reason string `json:"reason,omitempty"`
	// Intent is what the row gets: under pvebox's key in its local context, or as pvebox_resources.
	Intent json.RawMessage `json:"intent,omitempty"`
	Gaps   []resource.Gap  `json:"gaps,omitempty"`
	// Op is the write, if the object is due and has a row.
	Op *netbox.Op `json:"-"`
}

// Refuse keeps the object as it is.
func (i *Item) Refuse(reason string) { i.Outcome, i.Reason, i.Op = Refused, reason, nil }

// conclude records what became of the write.
func (i *Item) conclude() {
	switch {
	case i.Op == nil:
	case i.Op.Result == netbox.Done:
		i.Outcome = Done
	case i.Op.Result == netbox.Refused:
		i.Refuse("NetBox refused the write: " + i.Op.Reason)
	case i.Op.Result == netbox.Stale:
		i.Refuse("its row was edited meanwhile; run the command again")
	default:
		i.Refuse("the write was not confirmed; run the command again")
	}
}

// Result is all that a command does in one cluster.
type Result struct {
	Cluster     string         `json:"cluster"`
	ClusterName string         `json:"cluster_name,omitempty"`
	Items       []*Item        `json:"objects"`
	Unread      []model.Unread `json:"unread,omitempty"`
	Error       string         `json:"error,omitempty"`
}

// Keys lists the objects with an outcome.
func (r *Result) Keys(outcome Outcome) []model.Key {
	return lo.FilterMap(r.Items, func(item *Item, _ int) (model.Key, bool) { return item.Key, item.Outcome == outcome })
}

// write sends the writes of the items that are due, and records what became of each.
func (r *Result) write(ctx context.Context, c engine.Cluster) error {
	ops := lo.FilterMap(r.Items, func(item *Item, _ int) (*netbox.Op, bool) { return item.Op, item.Op != nil })
	err := c.Write(ctx, ops)
	for _, item := range r.Items {
		item.conclude()
	}
	return err
}

// collect has run fill a result, unless it is to write to a cluster that must not be written.
func collect(ctx context.Context, e *engine.Engine, label string, write bool, run func(engine.Cluster, *Result) error) *Result {
	r := &Result{Cluster: label, Items: []*Item{}}
	r.Error = textOf(e.WithCluster(ctx, label, false, func(c engine.Cluster) error {
		if write && c.Settings().DryRun {
			return errors.New("the config has dry_run for this cluster, so nothing is written")
		}
		err := run(c, r)
		r.ClusterName = c.Name()
		return err
	}))
	return r
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return model.Line(err.Error(), 1000)
}

package engine

import (
	"context"
	"slices"
)

// KeepAsking sends requests for a cluster until the context ends, as a pass with many rows to write does.
func KeepAsking(ctx context.Context, e *Engine, label string) error {
	c := e.clusters[slices.Index(e.Clusters(), label)]
	for ctx.Err() == nil {
		if _, err := c.proxmox.List(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

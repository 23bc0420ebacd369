package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"pvebox/internal/netbox"
)

// sharedRows lets one pass at a time create the rows that any cluster may need.
//
// Only writers take turns. A reader never waits, so the pass whose turn it is
// may read and plan as it likes.
type sharedRows struct {
	turn chan struct{}
	// writer is the cluster whose turn it is, if any.
	writer atomic.Pointer[site]
	// generation counts the writes that have ended. A catalog that was read after
	// the count is complete for as long as the count stands.
	generation atomic.Int64
}

// takeTurn waits until no other pass writes shared rows. The result ends the
// turn, and may be called more than once.
func (p *pass) takeTurn(ctx context.Context) (end func(), err error) {
	shared := &p.engine.shared
	p.site.waitsForTurn.Store(true)
	defer p.site.waitsForTurn.Store(false)
	select {
	case shared.turn <- struct{}{}:
		shared.writer.Store(p.site)
		return sync.OnceFunc(func() {
			shared.writer.Store(nil)
			<-shared.turn
		}), nil
	case <-p.Stop:
		return nil, netbox.ErrStopped
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// takeTurnWithCurrentPlan is takeTurn with a plan that knows every shared row.
// A plan that has to ask Proxmox gives up its turn first, and queues again: no
// cluster may wait for another's Proxmox.
func (p *pass) takeTurnWithCurrentPlan(ctx context.Context) (end func(), err error) {
	for {
		if end, err = p.takeTurn(ctx); err != nil || p.reader.generation == p.engine.shared.generation.Load() {
			return end, err
		}
		kept, err := p.replanInTurn(ctx, end)
		if err != nil {
			return nil, err
		}
		if kept {
			return end, nil
		}
	}
}

// replanInTurn reads the shared rows and plans anew. The turn has ended unless it is kept.
func (p *pass) replanInTurn(ctx context.Context, end func()) (kept bool, err error) {
	askedProxmox := false
	p.estate.BeforeProxmox = func() { askedProxmox = true; end() }
	defer func() {
		if p.estate.BeforeProxmox = nil; !kept {
			end()
		}
	}()
	if err = p.reader.readCatalog(ctx); err == nil {
		err = p.replan(ctx)
	}
	return err == nil && !askedProxmox, err
}

// tellWaiters passes on a sign of life from the cluster whose turn it is, so that
// those who wait for it do not look stuck.
func (e *Engine) tellWaiters(from *site) {
	if e.options.Progress == nil || e.shared.writer.Load() != from {
		return
	}
	for _, c := range e.clusters {
		if c != from && c.waitsForTurn.Load() {
			e.options.Progress(c.Label, "waiting for "+from.Label, 0, 0)
		}
	}
}

package engine

import (
	"cmp"
	"context"

	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// ledgerWriter keeps the cluster's ledger current in the course of a pass.
type ledgerWriter struct{ *pass }

// recordLedger puts on the cluster's row what the next requests take of the tenants'
// quotas, before they are sent. It is false if the pass must plan again first.
//
// Passes take turns at this, and ask only NetBox meanwhile. One of another process
// takes no turn, so the other ledgers are read after the write too: of two that
// reach for the last of a quota, at least one sees the other.
func (p ledgerWriter) recordLedger(ctx context.Context) (bool, error) {
	t := p.plan.Tenancy
	if t == nil || p.estate.Cluster == nil || p.orders.LedgerRefused != "" || t.Next.Equal(t.Stored) && !t.Grows() {
		return true, nil
	}
	recorded, err := p.writeLedger(ctx, t)
	if err == nil && !recorded {
		err = p.reader.reread(ctx)
	}
	return recorded, err
}

func (p ledgerWriter) writeLedger(ctx context.Context, t *resource.Tenancy) (bool, error) {
	row := p.estate.Cluster
	if resource.IsTooNew(&row.Row) {
		p.orders.LedgerRefused = row.StateErr.Error()
		return false, nil
	}
	select {
	case p.engine.ledgerTurn <- struct{}{}:
		defer func() { <-p.engine.ledgerTurn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if fits, err := p.stillFits(ctx, t); !fits || t.Next.Equal(t.Stored) {
		return fits, err
	}
	op := t.Record()
	if err := p.site.netbox.Apply(ctx, netbox.Run{Version: p.estate.Catalog.Version, Stop: p.Stop}, []*netbox.Op{op}); err != nil {
		return false, err
	}
	if op.Result == netbox.Refused {
		p.orders.LedgerRefused = cmp.Or(op.Reason, "no reason was given")
	}
	if op.Result != netbox.Done {
		return false, nil
	}
	row.State, row.StateErr = op.Body.State, nil
	return p.stillFits(ctx, t)
}

// recordNewRows enters the rows that the pass has made, so that an operator can give one to a tenant at once.
func (p ledgerWriter) recordNewRows(ctx context.Context) error {
	op := p.plan.Tenancy.RecordNewRows()
	if op == nil {
		return nil
	}
	err := p.apply(ctx, []*netbox.Op{op})
	if op.Result == netbox.Stale {
		p.plan.Objects[0].Unsettled = true // The next pass enters them.
	}
	return err
}

func (p ledgerWriter) stillFits(ctx context.Context, t *resource.Tenancy) (bool, error) {
	if !t.Grows() {
		return true, nil
	}
	clusters, err := netbox.List[netbox.Cluster](ctx, p.site.netbox, netbox.Clusters, nil)
	return err == nil && t.Fits(clusters), err
}

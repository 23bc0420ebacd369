package observe

import (
	"context"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// deletedVMs finds nothing for a token that may not read the change log.
func (r reader) deletedVMs(ctx context.Context, keys []model.Key) (map[model.Key][]netbox.DeletedVM, error) {
	// The rows in question were deleted since the last pass, so are among the latest.
	const others, most = 100, 1000
	rows, err := r.c.DeletedVMs(ctx, min(len(keys)+others, most))
	if netbox.IsDenied(err) {
		return nil, nil
	}
	return lo.GroupBy(rows, func(row netbox.DeletedVM) model.Key { return model.Key(row.State.Key) }), err
}

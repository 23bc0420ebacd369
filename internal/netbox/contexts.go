package netbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// ContextProfiles hold a schema for config contexts, from NetBox 4.4.
var ContextProfiles = &Model{"context profile", "extras.configcontextprofile", "extras/config-context-profiles/"}

// ConfigContext is a config context's own row.
type ConfigContext struct {
	Ref
	Weight int  `json:"weight"`
	Active bool `json:"is_active"`
	// Tags are the slugs of those that it is assigned to.
	Tags []string `json:"tags"`
	Data Context  `json:"data"`
}

// ReadConfigContexts reads them all, in the order in which NetBox merges them.
func (c *Client) ReadConfigContexts(ctx context.Context) ([]*ConfigContext, error) {
	rows, err := List[ConfigContext](ctx, c, ConfigContexts, nil)
	slices.SortFunc(rows, func(a, b *ConfigContext) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return rows, err
}

// KeysByPlatform lists the top-level keys of the active contexts that are assigned to platforms.
func (c *Client) KeysByPlatform(ctx context.Context) (keys []string, err error) {
	rows, err := List[struct {
		ConfigContext
		Platforms []Link `json:"platforms"`
	}](ctx, c, ConfigContexts, nil)
	for _, row := range rows {
		if row.Active && len(row.Platforms) > 0 {
			keys = slices.AppendSeq(keys, maps.Keys(row.Data))
		}
	}
	return keys, err
}

// HostContexts are the contexts of a virtual machine or a device.
type HostContexts struct {
	Ref
	Rendered Context `json:"config_context"`
	Local    Context `json:"local_context_data"`
}

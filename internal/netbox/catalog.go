package netbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// Status is what a NetBox says of itself.
type Status struct {
	Version Version
	// Proxbox is true if the netbox-proxbox plugin is installed.
	Proxbox bool
	// Workers counts the processes that could send webhooks.
	Workers int
}

// Status asks NetBox for its version, and refuses one that is too old.
func (c *Client) Status(ctx context.Context) (Status, error) {
	body, err := c.Do(ctx, Request{Method: http.MethodGet, Path: "status/"})
	if err != nil {
		return Status{}, err
	}
	var reply struct {
		Version string `json:"netbox-version"`
		Plugins struct {
			Proxbox json.RawMessage `json:"netbox_proxbox"`
		} `json:"plugins"`
		Workers int `json:"rq-workers-running"`
	}
	var v Version
	if json.Unmarshal(body, &reply) == nil {
		_, _ = fmt.Sscanf(reply.Version, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch) // A suffix is no fault.
	}
	switch {
	case v.Major == 0:
		return Status{}, fmt.Errorf("%s/api/status/ names no NetBox version; check PVEBOX_NETBOX_URL", c.options.URL)
	case !v.AtLeast(2, 2):
		return Status{}, fmt.Errorf("NetBox %s is too old; upgrade it to 4.2.2 or newer", v)
	}
	return Status{Version: v, Proxbox: reply.Plugins.Proxbox != nil, Workers: reply.Workers}, nil
}

// Catalog is what every cluster's pass needs of NetBox.
type Catalog struct {
	Status
	Fields    []*FieldDefinition
	Tags      []*Tag
	Platforms []*Platform
	Clusters  []*Cluster
}

// FieldDefinition is a custom field.
type FieldDefinition struct {
	Ref
	FieldLayout
	Type        Choice          `json:"type"`
	ObjectTypes []string        `json:"object_types"`
	Required    bool            `json:"required"`
	Default     json.RawMessage `json:"default"`
	// Schema is there from NetBox 4.6.
	Schema json.RawMessage `json:"validation_schema"`
}

// ReadCatalog reads the catalog.
func (c *Client) ReadCatalog(ctx context.Context) (*Catalog, error) {
	// The status goes first: it tells a wrong address or token from a missing permission.
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	cat := &Catalog{Status: status}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(into(ctx, c, &cat.Fields, CustomFields, nil))
	group.Go(into(ctx, c, &cat.Tags, Tags, nil))
	group.Go(into(ctx, c, &cat.Platforms, Platforms, nil))
	group.Go(into(ctx, c, &cat.Clusters, Clusters, nil))
	return cat, group.Wait()
}

func into[T any, P Listed[T]](ctx context.Context, c *Client, rows *[]*T, m *Model, filter url.Values) func() error {
	return func() (err error) {
		*rows, err = List[T, P](ctx, c, m, filter)
		return err
	}
}

// Field returns a custom field's definition, or nil.
func (cat *Catalog) Field(name string) *FieldDefinition {
	return lo.FindOrElse(cat.Fields, nil, func(f *FieldDefinition) bool { return f.Name == name })
}

// HoldsForeign reports whether somebody has filled a custom field that is not
// pvebox's. A default does not count, nor does a value in given.
func (cat *Catalog) HoldsForeign(custom Custom, given map[string]json.RawMessage, isOwn func(name string) bool) bool {
	for name, value := range custom {
		field := cat.Field(name)
		if !isOwn(name) && value != customText(given[name]) && (field == nil || value != customText(field.Default)) {
			return true
		}
	}
	return false
}

// TokenExpiry returns when the token ends, or zero if it does not or NetBox will not say.
func (c *Client) TokenExpiry(ctx context.Context) time.Time {
	query := url.Values{"fields": {"id,expires"}, "limit": {"2"}}
	if rest, ok := strings.CutPrefix(c.options.Token.Reveal(), "nbt_"); ok {
		// The part before the dot is a v2 token's public name.
		if key, _, found := strings.Cut(rest, "."); found {
			query.Set("key", key)
		}
	}
	p, err := readPage[struct{ Expires time.Time }](ctx, c, Tokens, query)
	if err != nil || len(p.Results) != 1 || p.Results[0] == nil {
		return time.Time{}
	}
	return p.Results[0].Expires
}

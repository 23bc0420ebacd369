package validate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"pvebox/internal/config"
	"pvebox/internal/definition"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource/intent"
)

// checker reads intent where it is stored. A pass sees only rendered contexts, and
// those of managed rows, so it would report one typo for each guest that it reaches.
type checker struct {
	netbox   *netbox.Client
	clusters []config.Cluster
	faults   []Fault
	// place is the URL of the row being checked, whose faults begin at placeStart.
	place      string
	placeStart int
}

// stored checks the config contexts, the definitions, and what is on the rows of
// the clusters that pvebox mirrors. It needs nothing of Proxmox.
func stored(ctx context.Context, client *netbox.Client, clusters []config.Cluster) ([]Fault, error) {
	c := &checker{netbox: client, clusters: clusters}
	catalog, err := client.ReadCatalog(ctx)
	if err != nil {
		return nil, err
	}
	contexts, err := client.ReadConfigContexts(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range contexts {
		at := c.placeOf(netbox.ConfigContexts, row.Ref)
		c.context(at, row.Data, model.KindQEMU, model.KindLXC, model.KindNode)
		if name, ok := strings.CutPrefix(row.Name, definition.TagPrefix); ok && definition.IsName(name) {
			c.definition(at, name, row)
		}
	}
	var mirrored []int
	for _, row := range catalog.Clusters {
		if row.State != nil {
			mirrored = append(mirrored, row.ID)
		}
		_, problems := intent.ParseCluster(json.RawMessage(row.Custom[netbox.FieldResources]), netbox.FieldResources)
		for _, problem := range problems {
			c.fail(c.placeOf(netbox.Clusters, row.Ref), problem.Path, problem.Reason)
		}
	}
	for _, m := range []*netbox.Model{netbox.Devices, netbox.VMs} {
		if err := c.localContexts(ctx, m, mirrored); err != nil {
			return c.faults, err
		}
	}
	return c.faults, nil
}

func (c *checker) placeOf(m *netbox.Model, row netbox.Ref) Fault {
	return Fault{Place: m.Name + " " + row.Name, URL: m.Page(c.netbox.URL(), row.ID)}
}

func (c *checker) fail(at Fault, path, reason string) {
	at.Path, at.Reason = path, reason
	if at.URL != c.place {
		c.place, c.placeStart = at.URL, len(c.faults)
	}
	here := c.faults[c.placeStart:]
	// Each kind of object finds a misspelt key. The first that has a guess at it is kept.
	switch i := slices.IndexFunc(here, func(f Fault) bool { return f.Path == path }); {
	case len(here) > model.MaxFaults:
	case i < 0 && len(here) == model.MaxFaults:
		at.Path, at.Reason = "", model.MoreFaults
		c.faults = append(c.faults, at)
	case i < 0:
		c.faults = append(c.faults, at)
	case strings.Contains(reason, "did you mean") && !strings.Contains(here[i].Reason, "did you mean"):
		here[i] = at
	}
}

// context checks one context for each kind of object that it may reach.
func (c *checker) context(at Fault, data netbox.Context, kinds ...model.Kind) {
	for _, cluster := range c.clusters {
		key := cluster.Settings.ContextKey
		for _, other := range slices.Sorted(maps.Keys(data)) {
			if other != key && strings.EqualFold(strings.TrimSpace(other), key) {
				c.fail(at, other, fmt.Sprintf("pvebox does not read this key; did you mean %q?", key))
			}
		}
		for _, kind := range kinds {
			for _, problem := range problemsIn(data[key], key, kind) {
				c.fail(at, problem.Path, problem.Reason)
			}
		}
	}
}

func problemsIn(raw json.RawMessage, key string, kind model.Kind) []intent.Problem {
	if kind == model.KindNode {
		_, problems := intent.ParseNode(raw, key)
		return problems
	}
	_, problems := intent.Parse(raw, key, kind)
	return problems
}

func (c *checker) definition(at Fault, name string, row *netbox.ConfigContext) {
	_, d, fault := definition.Open(row.Data[definition.ContextKey], name)
	switch {
	case fault != nil && fault.Code == definition.NotFound:
		c.fail(at, "", definition.Edited(name).Message)
	case fault != nil:
		c.fail(at, "", fault.Message)
	case !slices.ContainsFunc(c.clusters, func(cluster config.Cluster) bool { return cluster.Settings.Images[d.Image] != "" }):
		c.fail(at, "spec.image", fmt.Sprintf("no cluster maps it to a template; add to pvebox's config: definitions: {images: {%s: TEMPLATE}}", d.Image))
	}
	if !slices.Contains(row.Tags, row.Name) {
		c.fail(at, "tags", "it has lost the tag "+row.Name+"; create that tag, and assign the context to it")
	}
}

func (c *checker) localContexts(ctx context.Context, m *netbox.Model, clusters []int) error {
	rows, err := netbox.ListBy[struct {
		netbox.Row
		Local netbox.Context `json:"local_context_data"`
	}](ctx, c.netbox, m, url.Values{"local_context_data": {"true"}}, "cluster_id", netbox.IDs(clusters...))
	for _, row := range rows {
		kinds := []model.Kind{model.KindQEMU, model.KindLXC}
		if kind := model.Kind(strings.TrimSuffix(row.Custom[netbox.FieldKind], "-template")); m == netbox.Devices {
			kinds = []model.Kind{model.KindNode}
		} else if slices.Contains(kinds, kind) {
			kinds = []model.Kind{kind}
		}
		c.context(c.placeOf(m, row.Ref), row.Local, kinds...)
	}
	return err
}

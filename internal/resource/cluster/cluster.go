// Package cluster is the handler for a cluster's own row, for the SDN networks
// that belong to the cluster as a whole, and for the pools, storage, users, tokens
// and grants that a tagged row lists.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/firewall"
	"pvebox/internal/resource/intent"
)

// typeName is the type of the clusters that pvebox creates. An adopted one keeps its own.
const typeName = "Proxmox VE"

// Find returns the row of the cluster with a name, or nil, and the name that its
// rows' states carry. People may rename the row: its state keeps the name.
func Find(cat *netbox.Catalog, name string) (*netbox.Cluster, string, error) {
	for _, row := range cat.Clusters {
		if row.State != nil && called(row.State) == name {
			return row, row.State.Cluster, nil
		}
	}
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		found := slices.DeleteFunc(slices.Clone(cat.Clusters), func(row *netbox.Cluster) bool { return !same(row.Name, name) })
		switch {
		case len(found) > 1:
			return nil, "", fmt.Errorf("NetBox has %d clusters called %q (ids %d and %d); rename all but the right one", len(found), name, found[0].ID, found[1].ID)
		case len(found) == 1 && found[0].State != nil:
			return found[0], found[0].State.Cluster, nil
		case len(found) == 1:
			return found[0], unusedName(cat, name), nil
		}
	}
	return nil, unusedName(cat, name), nil
}

func called(state *model.State) string { return cmp.Or(state.Called, state.Cluster) }

// unusedName is for a new cluster's states. One that was renamed still has its first name in its own.
func unusedName(cat *netbox.Catalog, name string) string {
	unused := name
	for n := 2; slices.ContainsFunc(cat.Clusters, func(row *netbox.Cluster) bool { return row.State != nil && row.State.Cluster == unused }); n++ {
		unused = fmt.Sprintf("%s-%d", name, n)
	}
	return unused
}

// Cluster is the plan for a cluster's row.
type Cluster struct {
	*resource.Object
	// Site is the one that the cluster is scoped to, or nil.
	Site *netbox.Ref
	left bool
	// These are for a tagged row.
	list   *declared.List
	wanted intent.Declared
}

// Plan starts the plan of the cluster's row.
func Plan(p *resource.Plan) *Cluster {
	c := &Cluster{Object: p.NewObject(model.NewKey(model.KindCluster, p.Name), p.Called)}
	if p.Exporting {
		c.Exporter = newExporter(c.Object)
	}
	if p.Cluster == nil {
		c.create()
	} else {
		c.keep(p.Cluster)
	}
	if c.Row.Next.Cluster, c.Row.Next.Called = p.Name, p.Called; p.Called == p.Name {
		c.Row.Next.Called = ""
	}
	if len(p.Siblings) > 0 {
		// The label lets another cluster's pass find rows whose guests have moved there.
		c.Row.Next.Key = p.Label
	}
	return c
}

// Ref is a handle on the cluster's row.
func (c *Cluster) Ref() *netbox.Ref { return c.Row.Ref() }

func (c *Cluster) create() {
	p := c.Plan
	r := c.Own(c.NewRow(netbox.Clusters, netbox.StageHosts, nil, nil, p.Called))
	r.Set("name", netbox.Text(p.Called))
	r.Set("type", netbox.To(p.Ensure(netbox.ClusterTypes, typeName)))
	r.Set("status", netbox.Text("active"))
	if tenant := p.Existing(netbox.Tenants, p.Settings.ClusterTenant()); tenant != nil {
		r.Set("tenant", netbox.To(tenant))
	}
	r.Mark(nil)
}

// Scope ties a new cluster to the one site that all its nodes are in.
func (c *Cluster) Scope(site *netbox.Ref) {
	if c.Row.IsNew() {
		c.Site = site
		c.Row.Set("scope_type", netbox.Text(netbox.Sites.Type))
		c.Row.Set("scope_id", netbox.To(site))
	}
}

func (c *Cluster) keep(row *netbox.Cluster) {
	p := c.Plan
	r := c.Own(c.NewRow(netbox.Clusters, netbox.StageHosts, &row.Row, row.State, row.Name))
	if r.Adopting() {
		r.Note = "same name"
		c.Adoption.Rows = 1
	}
	if id := row.Site(); id != 0 {
		c.Site = &netbox.Ref{ID: id}
	}
	switch {
	case row.Tags.Has(model.TagIgnore):
		p.Fail(fmt.Errorf("the cluster %q is tagged %s in NetBox; remove the tag, or take the cluster out of pvebox's config", row.Name, model.TagIgnore))
	case c.TooNew(netbox.Clusters, &row.Row):
		c.left = true
	default:
		r.Mark(row.Tags)
		c.followRename(row)
		c.planResources(row)
	}
}

// followRename gives the row the cluster's new name, unless people have named it or another row has that.
func (c *Cluster) followRename(row *netbox.Cluster) {
	p, r := c.Plan, c.Row
	if r.Old == nil || called(r.Old) == p.Called {
		return
	}
	r.Note = "it was called " + called(r.Old)
	taken := slices.ContainsFunc(p.Catalog.Clusters, func(other *netbox.Cluster) bool { return other != row && strings.EqualFold(other.Name, p.Called) })
	if r.Old.Created && row.Name == called(r.Old) && !taken {
		r.Set("name", netbox.Text(p.Called))
		r.Changed("name", row.Name, p.Called)
	}
}

// Finish completes the plan.
func (c *Cluster) Finish() {
	p := c.Plan
	if !p.Proxmox.Quorate {
		p.NotRead("cluster "+p.Called, "it has no quorum, so nothing is pushed or orphaned")
	}
	if c.left {
		return
	}
	c.keepLedger()
	if c.list != nil {
		firewall.AwaitGuests(c.list)
		c.list.Close()
	}
	for _, kind := range p.Tables() {
		resource.Merge(c.Row, c.Object, kind.OfCluster)
	}
	c.foldDuplicates()
	c.rememberGuards()
	c.Object.Finish()
	if refused := resource.Obstacle(c.Ref().Creation); refused != nil {
		p.Fail(fmt.Errorf("NetBox refused to create the %s %s: %s", refused.Model.Name, refused.Row.Name, refused.Reason))
	}
}

// rememberGuards keeps on the row what the guards must know in later passes.
func (c *Cluster) rememberGuards() {
	r := c.Row
	next := c.Plan.GuardMemory()
	if next.Told = resource.TellHold(c.Object, r.Next.Guards.Told); next.Equal(r.Next.Guards) {
		return
	}
	if r.Next.Guards, c.Plan.GuardRecord = next, c.Object; r.Note == "" && !r.IsNew() {
		r.Note = "what its guards remember"
	}
}

package resource

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// Tenant is a row's tenant, with what the config lets it ask for.
type Tenant struct {
	netbox.Link
	model.Limits
}

// Has reports whether a word of push.allow is the tenant's too. Nil has them all.
func (t *Tenant) Has(word model.Permit) bool { return t == nil || t.Allows(word) }

// Refuse says that something is over the tenant's line, and what to do.
func (t *Tenant) Refuse(what, next string) error {
	return fmt.Errorf("the tenant %s may not %s; %s", t.Name, what, next)
}

// MayUse refuses something of another tenant's. Nil is no tenant, which may use anything.
func (t *Tenant) MayUse(what string, owner int) error {
	if t == nil || owner == 0 || owner == t.ID {
		return nil
	}
	return fmt.Errorf("%s is another tenant's; choose one of %s, or one that has no tenant", what, t.Name)
}

// Tenancy is one plan's account of the tenants. It is nil if the config has none.
type Tenancy struct {
	plan *Plan
	// Stored is the ledger on the cluster's row, or nil before the first. Next is what this plan leaves there.
	Stored, Next *model.Ledger

	known map[int]*Tenant
	// elsewhere is the use in other clusters, here that in this one, and granted what this plan has added to it.
	elsewhere, here, granted model.Usage
	// short has the tenants that this plan has refused something for their quota.
	short map[int]bool
	// cluster is the row that keeps the ledger, and awaited has the guests' rows that are yet to be made, by VMID.
	cluster *Row
	awaited map[int]*netbox.Ref
}

func newTenancy(p *Plan) *Tenancy {
	if p.Settings.Tenants == nil {
		return nil
	}
	t := &Tenancy{plan: p, known: map[int]*Tenant{}, granted: model.Usage{}, short: map[int]bool{}, awaited: map[int]*netbox.Ref{}}
	if p.Cluster != nil {
		t.Stored = LedgerOf(p.Cluster)
	}
	t.elsewhere = t.useBeside(p.Catalog.Clusters)
	for _, word := range slices.Sorted(maps.Keys(p.Settings.Tenants)) {
		if word != model.OtherTenants && !slices.ContainsFunc(t.rows(), func(row *netbox.Named) bool { return Names(*row, word) }) {
			p.NotRead("the tenant "+word, "NetBox has none of that name or slug, so its limits hold for nobody; correct tenants in pvebox's config")
		}
	}
	return t
}

// LedgerOf returns the ledger on a cluster's row, or nil.
func LedgerOf(row *netbox.Cluster) *model.Ledger {
	if row.State == nil {
		return nil
	}
	return row.State.Ledger
}

func (t *Tenancy) useBeside(clusters []*netbox.Cluster) model.Usage {
	use := model.Usage{}
	for _, row := range clusters {
		if own := t.plan.Cluster; own == nil || row.ID != own.ID {
			use.Add(LedgerOf(row))
		}
	}
	return use
}

func (t *Tenancy) rows() []*netbox.Named {
	return t.plan.Rows.Named.Find(observe.Listing{Model: netbox.Tenants})
}

// Row returns a tenant's row, which has only the id if NetBox does not show it.
func (t *Tenancy) Row(id int) netbox.Named {
	if i := slices.IndexFunc(t.rows(), func(row *netbox.Named) bool { return row.ID == id }); i >= 0 {
		return *t.rows()[i]
	}
	return netbox.Named{Ref: netbox.Ref{ID: id}}
}

// Named returns the tenant that a rule names, or nil.
func (t *Tenancy) Named(word string) *netbox.Ref {
	if word == "" {
		return nil
	}
	return t.plan.find(observe.Listing{Model: netbox.Tenants}, word)
}

// Of returns a tenant with its limits, or nil for a row that has none to keep.
func (t *Tenancy) Of(link netbox.Link) *Tenant {
	if t == nil || link.ID == 0 {
		return nil
	}
	if t.known[link.ID] == nil {
		row := t.Row(link.ID)
		row.Name = cmp.Or(link.Name, row.Name)
		t.known[link.ID] = &Tenant{netbox.Link{ID: row.ID, Name: row.Name}, t.plan.Settings.Tenants[t.entryOf(row)]}
	}
	return t.known[link.ID]
}

// entryOf is the key of the config's entry for a tenant. A slug goes first: it is unique.
func (t *Tenancy) entryOf(row netbox.Named) string {
	words := slices.Sorted(maps.Keys(t.plan.Settings.Tenants))
	if slices.Contains(words, row.Slug) {
		return row.Slug
	}
	if i := slices.IndexFunc(words, func(word string) bool { return word != model.OtherTenants && Names(row, word) }); i >= 0 {
		return words[i]
	}
	return model.OtherTenants
}

// Open starts the count with what the cluster's guests take before anything is granted.
func (t *Tenancy) Open(now *model.Ledger) { t.here = model.Usage{}.Add(now) }

// Room says why a tenant cannot have more. What does not grow is never refused.
func (t *Tenancy) Room(tenant *Tenant, more model.Use) (model.Measure, error) {
	used := t.elsewhere[tenant.ID].Plus(t.here[tenant.ID]).Plus(t.granted[tenant.ID])
	for _, m := range model.Measures {
		if limit, limited := tenant.Quota[m]; limited && more.Of(m) > 0 && used.Of(m)+more.Of(m) > limit {
			t.short[tenant.ID] = true
			return m, fmt.Errorf("the tenant %s has a quota of %s and uses %s, and this needs %s more; ask for less, retire a guest, or ask an operator to raise the quota",
				tenant.Name, m.Amount(limit), m.Figure(used.Of(m)), m.Figure(more.Of(m)))
		}
	}
	return "", nil
}

// Grant takes some of a tenant's quota, so that no later row of this plan gets it too.
func (t *Tenancy) Grant(tenant *Tenant, more model.Use) {
	t.granted[tenant.ID] = t.granted[tenant.ID].Plus(more)
}

// Close sets the next ledger. It reports whether that frees something for which a row is blocked.
func (t *Tenancy) Close(next *model.Ledger, cluster *Row) (freed bool) {
	t.Next, t.cluster = next, cluster
	after := model.Usage{}.Add(next)
	for id := range t.short {
		freed = freed || t.here[id].Over(after[id]) != model.Use{}
	}
	return freed
}

// Grows reports whether the plan has granted anything.
func (t *Tenancy) Grows() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.granted)), func(u model.Use) bool { return u != model.Use{} })
}

// Fits reports whether what the plan has granted is within each quota, given a newer reading of the clusters.
func (t *Tenancy) Fits(clusters []*netbox.Cluster) bool {
	elsewhere := t.useBeside(clusters)
	for id, more := range t.granted {
		used := elsewhere[id].Plus(t.here[id]).Plus(more)
		for m, limit := range t.known[id].Quota {
			if more.Of(m) > 0 && used.Of(m) > limit {
				return false
			}
		}
	}
	return true
}

// Record is the write that puts the next ledger, and nothing else, on the cluster's row.
func (t *Tenancy) Record() *netbox.Op { return t.record(t.cluster.Old, t.Next) }

func (t *Tenancy) record(stored *model.State, ledger *model.Ledger) *netbox.Op {
	state := stored.Clone()
	state.Cluster, state.Ledger = t.plan.Name, ledger
	op := &netbox.Op{Verb: netbox.Patch, Stage: netbox.StageRows, Model: netbox.Clusters, Row: t.cluster.Ref(), Body: netbox.Body{State: state}}
	t.cluster.fillRequired(op)
	return op
}

// AwaitRow notes a guest's row that has no id until the plan is carried out.
func (t *Tenancy) AwaitRow(vmid int, row *netbox.Ref) { t.awaited[vmid] = row }

// RecordNewRows is the write that enters those ids afterwards, or nil if there is none to make.
func (t *Tenancy) RecordNewRows() *netbox.Op {
	if t == nil || t.cluster.Ref().ID == 0 || IsTooNew(t.cluster.Stored) {
		return nil
	}
	named := &model.Ledger{Guests: maps.Clone(t.Next.Guests)}
	for vmid, row := range t.awaited {
		if h := named.Guests[vmid]; row.ID != 0 {
			h.Row = row.ID
			named.Guests[vmid] = h
		}
	}
	switch {
	case named.Equal(t.Next):
		return nil
	case t.cluster.Op.Result == netbox.Done:
		return t.record(t.cluster.Next, named)
	}
	return t.record(t.cluster.Old, named)
}

// Report lists the tenants that use anything or have an entry of their own, by name.
func (t *Tenancy) Report() (uses []model.TenantUse) {
	if t == nil {
		return nil
	}
	here := model.Usage{}.Add(t.Next)
	for _, row := range t.rows() {
		use := model.TenantUse{Name: cmp.Or(row.Slug, row.Name), Here: here[row.ID], Total: here[row.ID].Plus(t.elsewhere[row.ID])}
		if entry := t.entryOf(*row); entry != model.OtherTenants || use.Total != (model.Use{}) {
			use.Quota = t.plan.Settings.Tenants[entry].Quota
			uses = append(uses, use)
		}
	}
	slices.SortStableFunc(uses, func(a, b model.TenantUse) int { return cmp.Compare(a.Name, b.Name) })
	return uses
}

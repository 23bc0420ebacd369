package model

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"
)

// Settings is all that the operator decided about one cluster, apart from how
// to reach it.
type Settings struct {
	// Name is the cluster's name in NetBox. Empty means Proxmox's own.
	Name string
	// Placement is where the cluster's rows go, unless a rule says otherwise.
	Placement Placement
	// Rules apply in order; for each value, the first match that sets it wins.
	Rules []Rule
	// Include, if not empty, limits the pass to guests that match any entry.
	// Exclude then takes guests out again.
	Include, Exclude []Selector
	Networks         Networks
	// Skip names the fields and kinds that are left alone.
	Skip []string
	// CustomFields fills other people's required custom fields on new rows.
	CustomFields FieldDefaults

	DryRun bool
	Push   Push
	Guards Guards
	// Tenants are the same for every cluster.
	Tenants Tenants
	// PruneAfter is how long an orphan is kept. Zero means for ever.
	PruneAfter time.Duration
	// ContextKey is the key of the config context that holds intent.
	ContextKey string
	// TouchCloudInit moves the cloud-init row's time on every pass.
	TouchCloudInit bool
	// Secrets are what "secret:NAME" refers to.
	Secrets Secrets
	// SecretsDir is where the secret of a new API token is saved.
	SecretsDir string
	// Images maps a definition's image to a template.
	Images Images
	// ISOStorage takes the ISOs that carry cloud-init packages. Empty means the
	// first storage of the node that holds ISOs.
	ISOStorage string
	// FullPassInterval is how long the daemon trusts what it remembers of either side.
	FullPassInterval time.Duration
	// AgentInterval is how often the daemon asks an unchanged guest for its addresses.
	AgentInterval time.Duration
	// AgentIntervalGiven is false for the default, which yields where the daemon reads guests in turn.
	AgentIntervalGiven bool
}

// Images maps an image to a template's name or VMID.
type Images map[string]string

// DefaultSettings returns what applies where the config is silent.
func DefaultSettings() Settings {
	return Settings{
		ContextKey:       "proxmox",
		FullPassInterval: 15 * time.Minute,
		AgentInterval:    time.Minute,
		Push: Push{
			Allow:        []Permit{PermitConfigure, PermitPower, PermitCreate},
			OnDrift:      Revert,
			DestroyAfter: 24 * time.Hour,
		},
		Guards: Guards{MaxChanged: 10, MaxChangedPercent: 25, MaxCreated: 20, MaxDestroyed: 3, MaxAdoptionEdits: 10},
	}
}

// Skips reports whether a field or kind is turned off.
func (s *Settings) Skips(name string) bool { return slices.Contains(s.Skip, name) }

// Covers reports whether a guest passes the include and exclude lists.
func (s *Settings) Covers(t Traits) bool {
	matches := func(sel Selector) bool { return sel.Matches(t) }
	return (len(s.Include) == 0 || slices.ContainsFunc(s.Include, matches)) && !slices.ContainsFunc(s.Exclude, matches)
}

// Place returns the placement of an object.
func (s *Settings) Place(t Traits) Placement {
	var p Placement
	for _, rule := range s.Rules {
		if rule.Match.Matches(t) {
			p = p.or(rule.Set.inPool(t.Pool))
		}
	}
	return p.or(s.Placement.inPool(t.Pool))
}

// ClusterTenant is the tenant of a new cluster, which is in no pool.
func (s *Settings) ClusterTenant() string { return s.Placement.inPool("").Tenant }

// Secrets maps a name to its secret.
type Secrets map[string]Secret

// FieldDefaults maps an object type, such as "virtualization.virtualmachine",
// to custom field values.
type FieldDefaults map[string]FieldValues

// FieldValues maps a custom field's name to its JSON value.
type FieldValues map[string]json.RawMessage

// Placement names NetBox rows, each by name or slug. Empty means none.
type Placement struct {
	Site, Tenant, Role, Platform, VRF, VLANGroup string
	// TenantFromPool is true once [PoolWord] in Tenant has been replaced.
	TenantFromPool bool
}

// PoolWord in a tenant's name stands for the guest's pool.
const PoolWord = "{pool}"

// inPool fills in the pool. Without one, such a tenant is not set.
func (p Placement) inPool(pool string) Placement {
	switch {
	case !strings.Contains(p.Tenant, PoolWord):
	case pool == "":
		p.Tenant = ""
	default:
		p.Tenant, p.TenantFromPool = strings.ReplaceAll(p.Tenant, PoolWord, pool), true
	}
	return p
}

func (p Placement) or(q Placement) Placement {
	return Placement{
		Site: cmp.Or(p.Site, q.Site), Tenant: cmp.Or(p.Tenant, q.Tenant), Role: cmp.Or(p.Role, q.Role),
		Platform: cmp.Or(p.Platform, q.Platform), VRF: cmp.Or(p.VRF, q.VRF), VLANGroup: cmp.Or(p.VLANGroup, q.VLANGroup),
		TenantFromPool: p.TenantFromPool || p.Tenant == "" && q.TenantFromPool,
	}
}

// Rule places the objects that it matches.
type Rule struct {
	Match Selector
	Set   Placement
}

// Traits is what a Selector looks at.
type Traits struct {
	Name string
	VMID int
	Node string
	Pool string
	Tags []string
	// Kind is qemu, lxc, qemu-template, lxc-template or node.
	Kind string
	// Address is set only when placing an address.
	Address netip.Addr
}

// Selector matches when each list that is not empty has a matching entry.
// Names, nodes, pools and tags are shell patterns, in any letter case.
type Selector struct {
	Names, Nodes, Pools, Tags, Kinds []string
	VMIDs                            []VMIDRange
	// Networks matches addresses alone, to choose their VRF.
	Networks []netip.Prefix
}

// VMIDRange includes both ends.
type VMIDRange struct{ From, To int }

// Matches reports whether the selector picks an object.
func (s Selector) Matches(t Traits) bool {
	inRange := func(r VMIDRange) bool { return r.From <= t.VMID && t.VMID <= r.To }
	return globs(s.Names, t.Name) && globs(s.Nodes, t.Node) && globs(s.Pools, t.Pool) &&
		globs(s.Tags, t.Tags...) && globs(s.Kinds, t.Kind) &&
		(len(s.VMIDs) == 0 || slices.ContainsFunc(s.VMIDs, inRange)) &&
		(len(s.Networks) == 0 || within(s.Networks, t.Address))
}

func globs(patterns []string, values ...string) bool {
	for _, pattern := range patterns {
		for _, value := range values {
			if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(value)); ok && value != "" {
				return true
			}
		}
	}
	return len(patterns) == 0
}

func within(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Networks limits which addresses are mirrored.
type Networks struct {
	Include, Exclude []netip.Prefix
	// DNSNames gives each guest's primary addresses its full name.
	DNSNames bool
}

// Covers reports whether an address passes both lists.
func (n Networks) Covers(addr netip.Addr) bool {
	return (len(n.Include) == 0 || within(n.Include, addr)) && !within(n.Exclude, addr)
}

// Permit is a word of push.allow.
type Permit string

// What may be allowed.
const (
	PermitConfigure Permit = "configure"
	PermitPower     Permit = "power"
	PermitCreate    Permit = "create"
	PermitReboot    Permit = "reboot"
	PermitMigrate   Permit = "migrate"
	PermitDestroy   Permit = "destroy"

	PermitCloneGuest Permit = "clone-guest"
	PermitMoveDisk   Permit = "move-disk"
	PermitPause      Permit = "pause"
	PermitUserData   Permit = "user-data"

	PermitNodeNetwork Permit = "node-network"
	PermitNode        Permit = "node"
	PermitStorage     Permit = "storage"
	PermitAccess      Permit = "access"

	PermitHA          Permit = "ha"
	PermitReplication Permit = "replication"
)

// IsPartOfBuild reports whether "create" stands for the word while a guest is built.
func (p Permit) IsPartOfBuild() bool {
	return !slices.Contains([]Permit{PermitNode, PermitCloneGuest, PermitMoveDisk, PermitUserData}, p)
}

// Policy says what follows a change made in Proxmox to a managed object.
type Policy string

// The values of on_drift.
const (
	Revert     Policy = "revert"
	Adopt      Policy = "adopt"
	ReportOnly Policy = "report"
)

// Policies lists every value of on_drift.
var Policies = []Policy{Revert, Adopt, ReportOnly}

// Push is what may be written to Proxmox.
type Push struct {
	Allow        []Permit
	OnDrift      Policy
	DestroyAfter time.Duration
	// FinalBackup, if set, is the storage that must have a backup of a guest before it is destroyed.
	FinalBackup string
	// RebootWindow limits when pvebox restarts a guest. Nil means any time.
	RebootWindow *Window
}

// Allows reports whether push.allow has a word.
func (p Push) Allows(word Permit) bool { return slices.Contains(p.Allow, word) }

// Window is a span of each day, or of some days.
type Window struct {
	// Text is the window as the operator wrote it.
	Text string
	// Days are the days on which it opens. Empty means all.
	Days []time.Weekday
	// From and To are times of day. If To is not after From, it ends the next day.
	From, To time.Duration
	Zone     *time.Location
}

// Open reports whether the window holds a moment. A nil window is always open.
func (w *Window) Open(now time.Time) bool {
	if w == nil {
		return true
	}
	now = now.In(w.Zone)
	clock := time.Duration(now.Hour())*time.Hour + time.Duration(now.Minute())*time.Minute
	opensOn := func(day time.Weekday) bool { return len(w.Days) == 0 || slices.Contains(w.Days, day) }
	if w.From < w.To {
		return opensOn(now.Weekday()) && w.From <= clock && clock < w.To
	}
	return opensOn(now.Weekday()) && clock >= w.From || opensOn((now.Weekday()+6)%7) && clock < w.To
}

// Guards are the sizes above which part of a plan waits for a person.
type Guards struct {
	// MaxChanged and MaxChangedPercent must both be passed to hold guests that
	// would be orphaned, deleted, stopped, restarted or reconfigured.
	MaxChanged, MaxChangedPercent int
	MaxCreated, MaxDestroyed      int
	// MaxAdoptionEdits counts adopted rows whose name, status or primary IP would change.
	MaxAdoptionEdits int
	// AcceptInNetBox lets whoever may edit the cluster's row accept a held plan.
	AcceptInNetBox bool
}

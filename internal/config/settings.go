package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// settings lays one level of the file over the level above it. A value replaces
// the one above, except that whatever leaves things out adds up, so that a
// cluster's own list never brings back what the top level excludes.
func (l *loader) settings(s model.Settings, f *settingsFile, key string) model.Settings {
	s.Placement = f.over(s.Placement)
	s.Rules = slices.Concat(l.rules(f.Rules, join(key, "rules")), s.Rules)
	if f.Include != nil {
		s.Include = l.filters(f.Include, join(key, "include"))
	}
	s.Exclude = slices.Concat(s.Exclude, l.filters(f.Exclude, join(key, "exclude")))
	if f.Networks.Include != nil {
		s.Networks.Include = prefixes(f.Networks.Include)
	}
	s.Networks.Exclude = slices.Concat(s.Networks.Exclude, prefixes(f.Networks.Exclude))
	set(&s.Networks.DNSNames, f.Networks.DNSNames)
	s.Skip = slices.Concat(s.Skip, model.Words(f.Skip))
	s.CustomFields = l.customFields(s.CustomFields, f.CustomFields, join(key, "custom_fields"))

	set(&s.DryRun, f.DryRun)
	s.Push = f.Push.over(s.Push)
	s.Guards = f.Guards.over(s.Guards)
	setDuration(&s.PruneAfter, f.PruneAfter)
	s.ContextKey = cmp.Or(f.ContextKey, s.ContextKey)
	set(&s.TouchCloudInit, f.CloudInit.Touch)
	s.Secrets = lo.Assign(s.Secrets, l.secrets(f.Secrets, join(key, "secrets")))
	if f.SecretsDir != "" {
		s.SecretsDir = l.locate(f.SecretsDir)
	}
	s.Images = lo.Assign(s.Images, model.Images(f.Definitions.Images))
	s.ISOStorage = cmp.Or(f.Definitions.Storage, s.ISOStorage)
	setDuration(&s.FullPassInterval, f.FullPassInterval)
	setDuration(&s.AgentInterval, f.AgentInterval)
	s.AgentIntervalGiven = s.AgentIntervalGiven || f.AgentInterval != nil
	return s
}

func set[T comparable](into, given *T) {
	if given != nil {
		*into = *given
	}
}

func setDuration[T ~int64](into *time.Duration, given *T) {
	if given != nil {
		*into = time.Duration(*given)
	}
}

func (f *placementFile) over(p model.Placement) model.Placement {
	set(&p.Site, f.Site)
	set(&p.Tenant, f.Tenant)
	set(&p.Role, f.Role)
	set(&p.Platform, f.Platform)
	set(&p.VRF, f.VRF)
	set(&p.VLANGroup, f.VLANGroup)
	return p
}

func (f *pushFile) over(p model.Push) model.Push {
	if f.Allow != nil {
		p.Allow = lo.Map(f.Allow, func(word permit, _ int) model.Permit { return model.Permit(word) })
	}
	p.OnDrift = cmp.Or(model.Policy(f.OnDrift), p.OnDrift)
	setDuration(&p.DestroyAfter, f.DestroyAfter)
	p.FinalBackup = cmp.Or(f.FinalBackup, p.FinalBackup)
	if f.RebootWindow != nil {
		p.RebootWindow = f.RebootWindow.window
	}
	return p
}

func (f *guardsFile) over(g model.Guards) model.Guards {
	set(&g.MaxChanged, f.MaxChanged)
	set(&g.MaxChangedPercent, (*int)(f.MaxChangedPercent))
	set(&g.MaxCreated, f.MaxCreated)
	set(&g.MaxDestroyed, f.MaxDestroyed)
	set(&g.MaxAdoptionEdits, f.MaxAdoptionEdits)
	set(&g.AcceptInNetBox, f.AcceptInNetBox)
	return g
}

func (f *selectorFile) selector() model.Selector {
	return model.Selector{
		Names: model.Words(f.Name), Nodes: model.Words(f.Node), Pools: model.Words(f.Pool), Tags: model.Words(f.Tag), Kinds: model.Words(f.Kind),
		Networks: prefixes(f.Network), VMIDs: lo.Map(f.VMID, func(r vmidRange, _ int) model.VMIDRange { return model.VMIDRange(r) }),
	}
}

func prefixes(networks []network) []netip.Prefix {
	return lo.Map(networks, func(n network, _ int) netip.Prefix { return n.prefix })
}

// spoilt reports whether a key, or any key within it, already has a problem.
func (l *loader) spoilt(key string) bool {
	return slices.ContainsFunc(lo.Keys(l.failed), func(failed string) bool { return failed == key || strings.HasPrefix(failed, key+".") })
}

func (l *loader) filters(list []selectorFile, key string) (out []model.Selector) {
	for i, f := range list {
		key := fmt.Sprintf("%s[%d]", key, i)
		switch {
		case f.Network != nil:
			l.fail(key+".network", "guests are not picked by network; to leave out addresses, use networks.exclude")
		case len(f.Name)+len(f.VMID)+len(f.Node)+len(f.Pool)+len(f.Tag)+len(f.Kind) == 0 && !l.spoilt(key):
			l.fail(key, "would match every guest; give it a name, vmid, node, pool, tag or kind")
		}
		out = append(out, f.selector())
	}
	return out
}

func (l *loader) rules(list []ruleFile, key string) (out []model.Rule) {
	for i, f := range list {
		key := fmt.Sprintf("%s[%d]", key, i)
		rule := model.Rule{Match: f.Match.selector(), Set: f.Set.over(model.Placement{})}
		switch {
		case rule.Set == model.Placement{} && !l.spoilt(key):
			l.fail(key, "sets nothing; add a line such as set: {tenant: ops}")
		case strings.Contains(rule.Set.Site+rule.Set.Role+rule.Set.Platform+rule.Set.VRF+rule.Set.VLANGroup, model.PoolWord):
			l.fail(key+".set", "only tenant takes %s; for the others, write a rule for each pool", model.PoolWord)
		case len(f.Match.Network) > 0 && rule.Set != model.Placement{VRF: rule.Set.VRF}:
			l.fail(key+".match.network", "picks addresses, so this rule can set only vrf")
		}
		out = append(out, rule)
	}
	return out
}

var objectType = regexp.MustCompile(`^[a-z_]+\.[a-z]+$`)

func (l *loader) customFields(base model.FieldDefaults, f customFields, key string) model.FieldDefaults {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		kind := strings.ToLower(name)
		if !objectType.MatchString(kind) {
			l.fail(join(key, name), "is not an object type such as virtualization.virtualmachine or dcim.device")
		}
		base = lo.Assign(base, model.FieldDefaults{kind: lo.Assign(base[kind], model.FieldValues(f[name]))})
	}
	return base
}

func (l *loader) secrets(f secretsFile, key string) model.Secrets {
	out := model.Secrets{}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		key := join(key, name)
		if f[name] == (secretFile{}) && !l.spoilt(key) {
			l.fail(key, "is empty; give the secret, {file: PATH} or {env: VARIABLE}")
		}
		out[name] = l.secretAt(secretFile{key, key + ".file", key + ".env"}, f[name], cleanPassword)
	}
	return out
}

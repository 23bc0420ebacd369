package guest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// toolTag matches the slugs with which other sync tools mark their rows.
var toolTag = regexp.MustCompile(`^(proxbox(-.+)?|bootstrap-only|netbox-ssot(-.+)?|type-proxmox|netbox-synced(-.+)?|proxmox-(vm|lxc)-discovered)$`)

func isToolTag(tag netbox.Named) bool {
	return toolTag.MatchString(tag.Slug) || strings.HasPrefix(tag.Name, "Source: ") || strings.HasPrefix(tag.Name, "Pool/")
}

// tagSet maps a tag's key to its spelling in Proxmox.
type tagSet map[string]string

func (s tagSet) String() string { return strings.Join(slices.Sorted(maps.Keys(s)), ";") }

func (s tagSet) with(key, spelling string, has bool) {
	if delete(s, key); has {
		s[key] = spelling
	}
}

func tagsIn(text string) tagSet {
	set := tagSet{}
	for _, tag := range proxmox.SplitTags(text) {
		if key := resource.TagKey(tag); key != "" && !netbox.IsOwnTag(tag) {
			set[key] = tag
		}
	}
	return set
}

// rowTags are the row's tags that may cross to Proxmox.
func (g *guest) rowTags(inProxmox tagSet) tagSet {
	set := tagSet{}
	for _, tag := range g.vm.Tags {
		spelling := resource.ProxmoxTag(tag)
		key := resource.TagKey(spelling)
		if !netbox.IsOwnTag(tag.Slug) && !netbox.IsOwnTag(tag.Name) && (!isToolTag(tag) || inProxmox[key] != "") {
			set[key] = spelling
		}
	}
	return set
}

// tagMerge is the merge of two sets, one tag at a time.
type tagMerge struct {
	proxmox, netbox tagSet
	// The baseline, before and after.
	oldProxmox, oldNetBox, newProxmox, newNetBox tagSet
	known                                        bool
	// What each side is to have.
	pushed, mirrored tagSet
	revert           bool
	drifted          []string
}

func (g *guest) mergeTags() {
	if g.Pass.Settings.Skips("tags") {
		g.placed.Retag(false, nil, nil)
		return
	}
	r := g.Row
	base, known := r.Next.Base["tags"]
	m := tagMerge{proxmox: tagsIn(g.pve.Config["tags"]), oldProxmox: tagsIn(base.Proxmox), oldNetBox: tagsIn(base.NetBox), known: known && !base.Lost}
	m.netbox = g.rowTags(m.proxmox)
	m.newProxmox, m.newNetBox = maps.Clone(m.proxmox), maps.Clone(m.netbox)
	m.pushed, m.mirrored = maps.Clone(m.proxmox), maps.Clone(m.netbox)

	var add []*netbox.Ref
	all := maps.Clone(m.proxmox)
	maps.Copy(all, m.netbox)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		outcome := g.mergeTag(&m, key)
		if outcome == plan.Mirror && m.proxmox[key] != "" {
			tag, err := g.Pass.Tag(m.proxmox[key], netbox.VMs)
			if add = append(add, tag); err != nil {
				g.HoldFor("tags", err)
				outcome = plan.Skip
			}
		}
		m.act(key, outcome)
	}

	if m.mirrored.String() != m.netbox.String() {
		r.Changed("tags", m.netbox.String(), m.mirrored.String())
	}
	g.placed.Retag(false, add, func(tag netbox.Named) bool {
		key := resource.TagKey(resource.ProxmoxTag(tag))
		return m.netbox[key] != "" && m.mirrored[key] == ""
	})
	r.SetMirroredBase("tags", model.Pair{Proxmox: m.newProxmox.String(), NetBox: m.newNetBox.String()})
	g.pushTags(&m)
	if g.Pass.Explain == g.Key {
		g.explainTags(&m, base)
	}
}

// mergeTag decides one tag, as a field that is set or not.
func (g *guest) mergeTag(m *tagMerge, key string) plan.Outcome {
	inProxmox, inNetBox := m.proxmox[key] != "", m.netbox[key] != ""
	switch {
	case inProxmox == inNetBox:
		return plan.Agree
	case g.Building:
		return plan.Push
	case !g.Managed || !m.known:
		// A tag of people's stays; one that came from Proxmox goes with it.
		if inProxmox || m.oldProxmox[key] != "" {
			return plan.Mirror
		}
		return plan.Agree
	}
	base := model.Agreed(model.Flag(m.oldProxmox[key] != "").Text, model.Flag(m.oldNetBox[key] != "").Text)
	policy, _ := g.Policy("tags", "", false)
	c := plan.Case{Proxmox: model.Flag(inProxmox), NetBox: model.Flag(inNetBox), Base: &base, Owner: model.OwnedByProxmox, Managed: true, Policy: policy}
	c.Shown = c.Proxmox.Text
	outcome := plan.Merge(c)
	switch use := g.Resolution("tags"); {
	case outcome == plan.Agree:
	case use == model.Proxmox:
		return plan.Mirror
	case use == model.NetBox && outcome != plan.Mirror:
		return plan.Revert
	}
	return outcome
}

func (m *tagMerge) act(key string, outcome plan.Outcome) {
	switch outcome {
	case plan.Agree:
		return
	case plan.Mirror:
		m.mirrored.with(key, key, m.proxmox[key] != "")
		m.newNetBox.with(key, key, m.proxmox[key] != "")
		return
	case plan.Push, plan.Revert:
		m.pushed.with(key, m.netbox[key], m.netbox[key] != "")
		m.revert = m.revert || outcome == plan.Revert
	case plan.Drifted, plan.Conflict:
		m.drifted = append(m.drifted, key)
	}
	m.newProxmox.with(key, key, m.oldProxmox[key] != "")
	m.newNetBox.with(key, key, m.oldNetBox[key] != "")
}

func (g *guest) pushTags(m *tagMerge) {
	if m.drifted != nil {
		g.Hold(model.Drifted, "tags", strings.Join(m.drifted, ", ")+" changed in Proxmox. "+g.ResolveHint())
	}
	if m.pushed.String() == m.proxmox.String() || !g.Allows("tags", model.PermitConfigure) {
		return
	}
	// Tags that never cross stay as they are.
	tags := slices.DeleteFunc(proxmox.SplitTags(g.pve.Config["tags"]), func(tag string) bool { return !netbox.IsOwnTag(tag) })
	for _, key := range slices.Sorted(maps.Keys(m.pushed)) {
		if !proxmox.IsTag(m.pushed[key]) {
			g.Hold(model.Blocked, "tags", "Proxmox takes no tag that starts with a hyphen; rename "+key)
			return
		}
		tags = append(tags, m.pushed[key])
	}
	g.edit.put("tags", strings.Join(tags, ";"))
	g.Wish(resource.Wish{Revert: m.revert, FieldChange: model.FieldChange{Name: "tags", Old: m.proxmox.String(), New: m.pushed.String(), Class: model.InPlace}})
}

func (g *guest) explainTags(m *tagMerge, base model.Pair) {
	next := plan.Agree
	switch {
	case m.drifted != nil:
		next = plan.Drifted
	case m.pushed.String() != m.proxmox.String():
		next = plan.Push
	case m.mirrored.String() != m.netbox.String():
		next = plan.Mirror
	}
	g.Fields = append(g.Fields, model.FieldExplained{
		Name: "tags", Proxmox: m.proxmox.String(), NetBox: m.netbox.String(), Baseline: base.String(), Owner: model.Shared, Next: string(next),
	})
}

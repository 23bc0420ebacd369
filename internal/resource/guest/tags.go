package guest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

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
func rowTags(tags netbox.TagList, inProxmox tagSet) tagSet {
	set := tagSet{}
	for _, tag := range tags {
		spelling := resource.ProxmoxTag(tag)
		key := resource.TagKey(spelling)
		if !netbox.IsOwnTag(tag.Slug) && !netbox.IsOwnTag(tag.Name) && (!isToolTag(tag) || inProxmox[key] != "") {
			set[key] = spelling
		}
	}
	return set
}

// tagSides has the tags of each side.
type tagSides struct{ proxmox, netbox tagSet }

func (s tagSides) clone() tagSides { return tagSides{maps.Clone(s.proxmox), maps.Clone(s.netbox)} }

func (s tagSides) have(key string) resource.Sides {
	return resource.Sides{Proxmox: s.proxmox[key] != "", NetBox: s.netbox[key] != ""}
}

// mergeTags merges two sets, one tag at a time, under one baseline.
func mergeTags(g *guest) {
	if g.Plan.Settings.Skips("tags") {
		g.placed.Retag(false, nil, nil)
		return
	}
	base, known := g.Row.Next.Base["tags"]
	inProxmox := tagsIn(g.pve.Config["tags"])
	now, was := tagSides{inProxmox, rowTags(g.vm.Tags, inProxmox)}, tagSides{tagsIn(base.Proxmox), tagsIn(base.NetBox)}
	// next is what each side is to have, and agreed the new baseline.
	next, agreed, all := now.clone(), now.clone(), lo.Assign(now.proxmox, now.netbox)

	var add []*netbox.Ref
	var drifted []string
	revert := !g.Building && g.Resolution("tags") == model.NetBox
	for _, key := range slices.Sorted(maps.Keys(all)) {
		has, had := now.have(key), was.have(key)
		outcome := decideTag(g, has, had, known && !base.Lost)
		if outcome == plan.Mirror && has.Proxmox {
			tag, err := g.Plan.Tag(now.proxmox[key], netbox.VMs)
			if add = append(add, tag); err != nil {
				g.HoldFor("tags", err)
				outcome = plan.Skip
			}
		}
		switch outcome {
		case plan.Agree:
			continue
		case plan.Mirror:
			next.netbox.with(key, key, has.Proxmox)
			agreed.netbox.with(key, key, has.Proxmox)
			continue
		case plan.Push, plan.Revert:
			next.proxmox.with(key, now.netbox[key], has.NetBox)
			revert = revert || outcome == plan.Revert
		case plan.Drifted, plan.Conflict:
			drifted = append(drifted, key)
		}
		agreed.proxmox.with(key, key, had.Proxmox)
		agreed.netbox.with(key, key, had.NetBox)
	}

	outcome := plan.Agree
	if next.netbox.String() != now.netbox.String() {
		g.Row.Changed("tags", now.netbox.String(), next.netbox.String())
		outcome = plan.Mirror
	}
	g.placed.Retag(false, add, func(tag netbox.Named) bool {
		key := resource.TagKey(resource.ProxmoxTag(tag))
		return now.netbox[key] != "" && next.netbox[key] == ""
	})
	g.Row.SetMirroredBase("tags", model.Pair{Proxmox: agreed.proxmox.String(), NetBox: agreed.netbox.String()})
	if drifted != nil {
		g.Hold(model.Drifted, "tags", strings.Join(drifted, ", ")+" changed in Proxmox. "+g.ResolveHint())
	}
	if next.proxmox.String() != now.proxmox.String() {
		pushTags(g, now.proxmox, next.proxmox, revert)
		outcome = plan.Push
	}
	if drifted != nil {
		outcome = plan.Drifted
	}
	if g.Plan.Explain == g.Key {
		g.Fields = append(g.Fields, model.FieldExplained{
			Name: "tags", Proxmox: now.proxmox.String(), NetBox: now.netbox.String(), Baseline: base.String(), Owner: model.Shared, Next: string(outcome),
		})
	}
}

func decideTag(g *guest, now, was resource.Sides, remembered bool) plan.Outcome {
	switch {
	case now.Proxmox == now.NetBox:
		return plan.Agree
	case g.Building:
		return plan.Push
	case g.Managed && remembered:
		return g.Decide(resource.Presence{Name: "tags", Now: now, Was: &was})
	case now.Proxmox || was.Proxmox:
		// A tag that came from Proxmox goes with it; one of people's stays.
		return plan.Mirror
	}
	return plan.Agree
}

func pushTags(g *guest, have, want tagSet, revert bool) {
	if !g.Allows("tags", model.PermitConfigure) {
		return
	}
	// Tags that never cross stay as they are.
	tags := slices.DeleteFunc(proxmox.SplitTags(g.pve.Config["tags"]), func(tag string) bool { return !netbox.IsOwnTag(tag) })
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if !proxmox.IsTag(want[key]) {
			g.Hold(model.Blocked, "tags", "Proxmox takes no tag that starts with a hyphen; rename "+key)
			return
		}
		tags = append(tags, want[key])
	}
	g.edit.put("tags", strings.Join(tags, ";"))
	g.Desire(resource.DesiredChange{Revert: revert, FieldChange: model.FieldChange{Name: "tags", Old: have.String(), New: want.String(), Class: model.InPlace}})
}

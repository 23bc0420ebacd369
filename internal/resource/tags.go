package resource

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// tagLimit is the longest name of a tag in NetBox.
const tagLimit = 100

// TagKey is the form in which tags of both sides are compared.
func TagKey(tag string) string {
	if tag = strings.ToLower(model.Clean(tag)); len(tag) > tagLimit {
		return model.Cut(tag, tagLimit-9) + "-" + model.Hash(tag)[:8]
	}
	return tag
}

// ProxmoxTag is what a NetBox tag is called in Proxmox: its name, or its slug
// if Proxmox would not take that.
func ProxmoxTag(tag netbox.Named) string {
	if proxmox.IsTag(tag.Name) {
		return tag.Name
	}
	return tag.Slug
}

func (p *Plan) indexTags() {
	p.shared.tags, p.shared.slugs = map[string]*netbox.Tag{}, map[string]bool{}
	for _, tag := range p.Catalog.Tags {
		p.shared.slugs[tag.Slug] = true
		key := TagKey(ProxmoxTag(tag.Named))
		if netbox.IsOwnTag(tag.Slug) {
			key = tag.Slug
		}
		if p.shared.tags[key] == nil {
			p.shared.tags[key] = tag
		}
	}
}

// OwnTag returns one of pvebox's own tags.
func (p *Plan) OwnTag(slug string) *netbox.Ref {
	if tag := p.shared.tags[slug]; tag != nil && tag.Slug == slug {
		return &tag.Ref
	}
	return p.shared.made[madeKey{netbox.Tags, slug}]
}

// Tag returns the NetBox tag for a Proxmox tag, and creates it if need be.
func (p *Plan) Tag(name string, on *netbox.Model) (*netbox.Ref, error) {
	key := TagKey(name)
	if tag := p.shared.tags[key]; tag != nil {
		if len(tag.ObjectTypes) > 0 && !slices.Contains(tag.ObjectTypes, on.Type) {
			return nil, Holdf(model.Mirrored, "NetBox's tag %q is limited to other object types; allow it on a %s", tag.Name, on.Name)
		}
		return &tag.Ref, nil
	}
	ref := p.shared.made[madeKey{netbox.Tags, key}]
	if ref == nil {
		// "a.b" and "a+b" must not meet in one slug, whichever of them comes first.
		slug := Slug(key)
		if slug != key || p.shared.slugs[slug] {
			slug = model.Cut(slug, tagLimit-7) + "-" + model.Hash(key)[:6]
		}
		if !strings.EqualFold(name, key) {
			name = key
		}
		ref = p.offer(slugged(netbox.Tags, "name", name, slug))
	}
	if !Usable(ref) {
		return nil, refusal(ref.Creation)
	}
	return ref, nil
}

package resource

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// shared has the rows that belong to no one object. One that is missing is
// created only if an op that is sent refers to it.
type shared struct {
	object *Object
	made   map[madeKey]*netbox.Ref
	tags   map[string]*netbox.Tag
	slugs  map[string]bool
}

type madeKey struct {
	model *netbox.Model
	name  string
}

// SharedKey is the object that stands for tags, custom fields and the like.
var SharedKey = model.NewKey(model.KindShared, "netbox")

type ownTag struct{ slug, colour, description string }

var ownTags = []ownTag{
	{model.TagOwn, "e57000", "Mirrored from Proxmox by pvebox"},
	{model.TagManaged, "4caf50", "pvebox pushes this row to Proxmox"},
	{model.TagIgnore, "9e9e9e", "pvebox touches this on neither side"},
	{model.TagDestroy, "f44336", "With status Decommissioning: pvebox destroys the guest"},
	{model.TagOrphan, "795548", "Gone from Proxmox"},
}

// OwnTags lists the slugs of the tags that pvebox creates for itself.
func OwnTags() []string {
	return lo.Map(ownTags, func(tag ownTag, _ int) string { return tag.slug })
}

func (p *Plan) planSchema() {
	p.shared = shared{object: p.NewObject(SharedKey, "NetBox"), made: map[madeKey]*netbox.Ref{}}
	p.shared.object.Ignored = true
	p.indexTags()
	var fields []netbox.OwnField
	for _, k := range p.Kinds {
		if p.HasFieldsOf(k) {
			fields = append(fields, k.CustomFields...)
		} else {
			p.NotRead(k.Name, "the NetBox token may not create its custom fields; grant it add on extras.customfield and extras.customfieldchoiceset")
		}
	}
	for place, field := range fields {
		op, err := field.Install(p.Catalog.Field(field.Name), place)
		if err != nil {
			p.Fail(err)
		}
		if op == nil {
			continue
		}
		if op.Verb == netbox.Create && field.Choices != nil {
			set := p.find(observe.Listing{Model: netbox.ChoiceSets}, field.Name)
			if set == nil {
				set = p.offer(field.Colour(field.ChoiceSet(), p.Catalog.Version))
			}
			op.Body.Set("choice_set", netbox.To(set))
		}
		p.require(op)
	}
	for _, tag := range ownTags {
		if p.OwnTag(tag.slug) == nil {
			op := slugged(netbox.Tags, "name", tag.slug, tag.slug)
			op.Body.Set("color", netbox.Text(tag.colour))
			op.Body.Set("description", netbox.Text(tag.description))
			p.require(op)
		}
	}
}

// require plans a row without which no pass can go on.
func (p *Plan) require(op *netbox.Op) {
	p.offer(op)
	if refused := Obstacle(op); refused != nil {
		p.Fail(refusal(refused))
	}
	p.shared.object.Ops = append(p.shared.object.Ops, op)
}

// offer makes a shared row available to other ops.
func (p *Plan) offer(op *netbox.Op) *netbox.Ref {
	p.Admit(op)
	p.shared.made[madeKey{op.Model, strings.ToLower(op.Row.Name)}] = op.Row
	p.changes[op] = model.Change{
		Object: p.shared.object.Object, Target: model.NetBox, Action: model.Action(op.Verb), Part: op.Model.Name + " " + op.Row.Name,
	}
	return op.Row
}

// Once returns an IPAM row of pvebox's own that several objects may ask to have created.
func (p *Plan) Once(m *netbox.Model, name string, fill func(*netbox.Op)) *netbox.Ref {
	if ref := p.shared.made[madeKey{m, strings.ToLower(name)}]; ref != nil {
		return ref
	}
	op := netbox.NewRow(netbox.StageShared, m, name)
	op.Body.Set("tags", netbox.ToAll([]*netbox.Ref{p.OwnTag(model.TagOwn)}))
	op.Body.State = &model.State{Version: model.StateVersion, Created: true}
	fill(op)
	return p.offer(op)
}

func slugged(m *netbox.Model, nameField, name, slug string) *netbox.Op {
	op := netbox.NewRow(netbox.StageShared, m, name)
	op.Body.Set(nameField, netbox.Text(name))
	op.Body.Set("slug", netbox.Text(slug))
	return op
}

var notInSlug = regexp.MustCompile(`[^a-z0-9_-]+`)

// Slug is a name as NetBox would put it in a URL.
func Slug(name string) string {
	slug := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if slug == "" || len(slug) > 90 {
		slug = strings.TrimPrefix(model.Cut(slug, 80)+"-"+model.Hash(name)[:8], "-")
	}
	return slug
}

// Names reports whether a person's word stands for a row: its name or its slug, in any case.
func Names(row netbox.Named, word string) bool {
	return strings.EqualFold(row.Name, word) || row.Slug != "" && strings.EqualFold(row.Slug, Slug(word))
}

func (p *Plan) find(listing observe.Listing, word string) *netbox.Ref {
	rows := p.Rows.Named.Find(listing)
	for _, matches := range []func(*netbox.Named) bool{
		func(r *netbox.Named) bool { return r.Name == word },
		func(r *netbox.Named) bool { return Names(*r, word) },
	} {
		if i := slices.IndexFunc(rows, matches); i >= 0 {
			return &rows[i].Ref
		}
	}
	return p.shared.made[madeKey{listing.Model, strings.ToLower(word)}]
}

// Existing returns a row that the config names and pvebox never creates, such as
// a tenant. It is nil for no name. If there is no such row, the pass fails.
func (p *Plan) Existing(m *netbox.Model, word string) *netbox.Ref {
	if word == "" {
		return nil
	}
	ref := p.find(observe.Listing{Model: m}, word)
	if ref == nil {
		p.Fail(fmt.Errorf("the config names the %s %q, which NetBox does not have; create it there, or correct the config", m.Name, word))
	}
	return ref
}

// Ensure returns the site, role, cluster type or manufacturer with a name, and
// creates it if need be. It is nil for no name.
func (p *Plan) Ensure(m *netbox.Model, word string) *netbox.Ref {
	if word == "" {
		return nil
	}
	if ref := p.find(observe.Listing{Model: m}, word); ref != nil {
		return ref
	}
	return p.offer(slugged(m, "name", word, Slug(word)))
}

// DeviceType returns the type of the devices that pvebox creates.
func (p *Plan) DeviceType() *netbox.Ref {
	const name = "Proxmox VE node"
	if ref := p.find(observe.Listing{Model: netbox.DeviceTypes, Slug: Slug(name)}, name); ref != nil {
		return ref
	}
	op := slugged(netbox.DeviceTypes, "model", name, Slug(name))
	op.Body.Set("manufacturer", netbox.To(p.Ensure(netbox.Manufacturers, "Generic")))
	return p.offer(op)
}

// Platform returns the platform with a name, and creates it if need be.
func (p *Plan) Platform(word string) *netbox.Ref {
	if word == "" {
		return nil
	}
	if i := slices.IndexFunc(p.Catalog.Platforms, func(row *netbox.Platform) bool { return Names(row.Named, word) }); i >= 0 {
		return &p.Catalog.Platforms[i].Ref
	}
	if ref := p.shared.made[madeKey{netbox.Platforms, strings.ToLower(word)}]; ref != nil {
		return ref
	}
	return p.offer(slugged(netbox.Platforms, "name", word, Slug(word)))
}

// NameOf is a row's name, and "" for nil.
func NameOf(ref *netbox.Ref) string { return lo.FromPtr(ref).Name }

// IDOf is a row's id, and 0 for nil.
func IDOf(ref *netbox.Ref) int { return lo.FromPtr(ref).ID }

// Link writes a relation, unless NetBox has refused to create its target.
func (r *Row) Link(field string, target *netbox.Ref) error {
	if target != nil && !Usable(target) {
		return refusal(Obstacle(target.Creation))
	}
	r.Set(field, netbox.To(target))
	return nil
}

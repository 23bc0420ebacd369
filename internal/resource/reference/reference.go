// Package reference writes docs/fields.md from the handlers' tables.
package reference

import (
	"cmp"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/kinds"
)

const introduction = `# Fields

<!-- Written from the field tables by "make generate". -->

Every value that pvebox mirrors or pushes, and where it lives. [Managing a guest](guests.md) explains the merge and the
change classes.

The owner matters on a row without the tag. A ` + "`proxmox`" + ` field is always mirrored. A ` + "`shared`" + ` field is written
only while it is empty or still as pvebox wrote it. An ` + "`intent`" + ` field is never mirrored. A field with no class is
never pushed.
`

// Page returns the whole reference.
func Page() string {
	var page strings.Builder
	page.WriteString(introduction)
	vm, container := guest.Describe(model.KindQEMU), guest.Describe(model.KindLXC)
	device, cluster := resource.Describe(resource.PlacementFields), []resource.Column(nil)
	header(&page, "## Kinds", "Kind", "Is", "Words of `push.allow`", "Words of `skip`", "Custom fields")
	for _, k := range kinds.All {
		fields := lo.Map(k.CustomFields, func(f netbox.OwnField, _ int) string { return f.Name })
		row(&page, k.Name, k.Doc, quoted(k.Permits), quoted(k.SkipWords()), quoted(fields))
		vm.Machine, container.Machine = append(vm.Machine, resource.Describe(k.OfGuest)...), append(container.Machine, resource.Describe(k.OfGuest)...)
		device, cluster = append(device, resource.Describe(k.OfNode)...), append(cluster, resource.Describe(k.OfCluster)...)
	}
	customFields(&page)
	native(&page, "The virtual machine", vm.Machine, container.Machine)
	native(&page, "An interface (`netN`)", vm.Interface, container.Interface)
	native(&page, "A virtual disk", vm.Disk, container.Disk)
	mirrored(&page, "A node's device", device)
	mirrored(&page, "The cluster", cluster)

	page.WriteString("\n## A guest's config context\n\nKeys sit under `proxmox`. Those under `qemu:` or `lxc:` apply to that kind alone, and win. " +
		"An absent key is left alone, and `null` removes the option. A key for a slot that the guest lacks is ignored.\n")
	options(&page, "Keys that steer pvebox", func(o intent.Option) bool { return o.IsDirective() })
	options(&page, "VMs and containers", func(o intent.Option) bool { return !o.IsDirective() && o.Kind == "" })
	options(&page, "VMs", func(o intent.Option) bool { return !o.IsDirective() && o.Kind == model.KindQEMU })
	options(&page, "Containers", func(o intent.Option) bool { return !o.IsDirective() && o.Kind == model.KindLXC })
	nodes(&page)
	return page.String()
}

func quoted[S ~string](words []S) string {
	texts := lo.Map(words, func(word S, _ int) string { return "`" + string(word) + "`" })
	return strings.Join(texts, ", ")
}

func row(page *strings.Builder, cells ...string) {
	for _, cell := range cells {
		page.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	page.WriteString("|\n")
}

func header(page *strings.Builder, heading string, cells ...string) {
	page.WriteString("\n" + heading + "\n\n")
	row(page, cells...)
	page.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

func customFields(page *strings.Builder) {
	header(page, "## Custom fields", "Name", "Label", "On", "Editable", "Note")
	for _, k := range kinds.All {
		for _, f := range k.CustomFields {
			on := strings.Join(lo.Map(f.On, func(m *netbox.Model, _ int) string { return m.Name }), ", ")
			row(page, "`"+f.Name+"`", f.Label, on, lo.Ternary(f.Editable, "yes", ""), f.Description)
		}
	}
}

func native(page *strings.Builder, title string, vm, container []resource.Column) {
	header(page, "## "+title, "Field", "In Proxmox", "Owner", "Class, VM", "Class, container")
	for _, c := range vm {
		other := lo.FindOrElse(container, resource.Column{Doc: c.Doc}, func(o resource.Column) bool { return o.Name == c.Name })
		if other.Doc != c.Doc {
			c.Doc += ". A container: " + other.Doc
		}
		row(page, "`"+c.Name+"`", c.Doc, string(c.Owner), string(c.Class), string(other.Class))
	}
}

func mirrored(page *strings.Builder, title string, columns []resource.Column) {
	header(page, "## "+title, "Field", "In Proxmox", "Owner")
	for _, c := range columns {
		row(page, "`"+c.Name+"`", c.Doc, string(c.Owner))
	}
}

var onlyFor = map[model.Kind]string{model.KindQEMU: "VMs only. ", model.KindLXC: "Containers only. "}

func options(page *strings.Builder, title string, belongs func(intent.Option) bool) {
	header(page, "### "+title, "Key", "Example", "Meaning", "Class")
	for _, o := range intent.Options {
		if !belongs(o) {
			continue
		}
		meaning := o.Doc + "."
		if o.IsDirective() {
			meaning = onlyFor[o.Kind] + meaning
		}
		if o.Enum != nil {
			meaning += " One of `" + strings.Join(o.Enum, "`, `") + "`."
		}
		if o.Path == "extra.*" {
			meaning += " The keys: `" + strings.ReplaceAll(o.Slots, "|", "`, `") + "`."
		}
		if o.Root {
			meaning += " Needs a `root@pam` login."
		}
		row(page, "`"+o.Name(o.Slot)+"`", "`"+cmp.Or(abbreviated[o.Type], model.Line(o.Sample, 48))+"`", meaning, string(o.Class))
	}
}

var abbreviated = map[intent.Type]string{intent.Keys: `["ssh-ed25519 AAAA…"]`}

package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/definition"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file applies an environment definition, as one more layer of the config
// context: above those that the VM inherits, and below its own.

// recipe is a definition that applies to a guest.
type recipe struct {
	*definition.Definition
	hash string
	// template is what the config maps the image to. It is set only before the guest exists.
	template string
}

// definitionReader finds the definition that a row is built from.
type definitionReader struct{ *guest }

// definitionTags lists the definitions that the row is tagged with.
func (g *definitionReader) definitionTags() []string {
	return lo.FilterMap(g.vm.Tags, func(tag netbox.Named, _ int) (string, bool) { return strings.CutPrefix(tag.Slug, definition.TagPrefix) })
}

// readDefinition finds the definition that the guest is built from. It is false,
// and the guest held, if there is one that cannot be used.
func (g *definitionReader) readDefinition() bool {
	var err error
	if g.pve == nil {
		g.recipe, err = g.chooseRecipe()
	} else {
		g.recipe, err = g.recallRecipe()
	}
	if err != nil {
		g.HoldFor("definition", err)
	} else if g.recipe != nil && g.Building {
		g.takeSizes()
	}
	return err == nil
}

func (g *definitionReader) openRecipe(name string) (*recipe, error) {
	record, d, fault := definition.Open(g.vm.Context[definition.ContextKey], name)
	switch {
	case fault != nil && fault.Code == definition.NotFound:
		return nil, fmt.Errorf("%s is not saved, or its config context is inactive or has lost its tag; remove the tag from this row, or ask an operator to see: pvebox definition list", name)
	case fault != nil:
		return nil, fmt.Errorf("%s cannot be used: %w", name, fault)
	}
	return &recipe{Definition: d, hash: record.Hash}, nil
}

// chooseRecipe is for a guest that is still to be made.
func (g *definitionReader) chooseRecipe() (*recipe, error) {
	names := g.definitionTags()
	switch {
	case len(names) == 0:
		return nil, nil
	case len(names) > 1:
		return nil, fmt.Errorf("the row is tagged with both %s and %s; remove one tag", names[0], names[1])
	case strings.HasPrefix(g.vm.Custom[netbox.FieldKind], string(model.KindLXC)):
		return nil, errors.New("a definition builds a VM, not a container; clear the field Kind")
	}
	r, err := g.openRecipe(names[0])
	if err != nil {
		return nil, err
	}
	if _, err := readSource(g.ownIntent(model.KindQEMU)); !errors.Is(err, errNoSource) || (orderForm{g.guest}).template().ID != 0 {
		return r, nil
	}
	if r.template = g.Plan.Settings.Images[r.Image]; r.template == "" {
		return nil, fmt.Errorf("the image %s is mapped to no template; ask its administrator to add to pvebox's config: definitions: {images: {%[1]s: TEMPLATE}}, with a template's name or VMID", r.Image)
	}
	switch template, err := g.builder.findTemplate(r.template, "definitions.images in pvebox's config"); {
	case err != nil:
		return nil, err
	case template.Kind != model.KindQEMU:
		return nil, fmt.Errorf("the image %s is mapped to a container; ask its administrator to map it to a VM template, under definitions.images in pvebox's config", r.Image)
	}
	return r, nil
}

// recallRecipe is for a guest that exists. Only the very definition that it was
// built from applies, so that neither saving one nor tagging changes a VM.
func (g *definitionReader) recallRecipe() (*recipe, error) {
	built, names := g.Row.Next.Definition, g.definitionTags()
	if built == nil || !slices.Contains(names, built.Name) {
		if len(names) > 0 {
			g.Remark("definition", "the guest was not built from "+names[0]+", so that tag has no effect")
		}
		return nil, nil
	}
	r, err := g.openRecipe(built.Name)
	if err == nil && r.hash != built.Hash {
		err = fmt.Errorf("%s is no longer the one that the VM was built from", built.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("%w. To go on without it, remove the tag %s", err, definition.TagPrefix+built.Name)
	}
	return r, nil
}

// ownIntent is what the row's local context alone asks. Its faults are found in the rendered one.
func (g *definitionReader) ownIntent(kind model.Kind) intent.Guest {
	key := g.Plan.Settings.ContextKey
	own, _ := intent.Parse(g.vm.Local[key], key, kind)
	return own
}

// context is the value of pvebox's key in the row's context, with any definition in it.
func (g *definitionReader) context() json.RawMessage {
	rendered, r := g.vm.Context[g.Plan.Settings.ContextKey], g.recipe
	if _, isObject := intent.AsObject(rendered); r == nil || !isObject && !intent.IsNull(rendered) {
		return rendered
	}
	keys := intent.Object{"cloud_init.ssh_keys": intent.JSON(r.SSHKeys)}
	if len(r.Packages) > 0 {
		keys[packagesKey] = intent.JSON(r.Packages)
	}
	if r.template != "" {
		keys["source."+byClone], keys["source."+byISO], keys["source."+byImage] = intent.JSON(r.template), null, null
	}
	own := g.ownIntent(model.KindQEMU)
	for path, value := range keys {
		// The section for VMs has the last word within a context.
		if !own.Has(path) || strings.HasPrefix(path, "source.") {
			rendered = intent.Overlay(rendered, intent.At(string(model.KindQEMU)+"."+path, value))
		}
	}
	return rendered
}

// takeSizes gives the row the definition's sizes where it has none, as if a
// person had entered them. They are saved once the guest exists.
func (g *definitionReader) takeSizes() {
	sized := *g.vm
	sized.VCPUs, sized.Memory = cmp.Or(sized.VCPUs, float64(g.recipe.CPU)), cmp.Or(sized.Memory, int64(g.recipe.MemoryMiB))
	save := func(field string, empty bool, value int) {
		if text := resource.Number.Format(int64(value)); empty && g.pve != nil {
			g.Row.Set(field, netbox.Literal(text))
			g.Row.Changed(field, "", text)
		}
	}
	save("vcpus", g.vm.VCPUs == 0, g.recipe.CPU)
	save("memory", g.vm.Memory == 0, g.recipe.MemoryMiB)
	g.vm = &sized
}

// bootSize is what a new guest's boot disk grows to if it has no row, in MiB.
func (g *definitionReader) bootSize() int64 {
	switch {
	case len(g.vm.Disks) == 0 && g.vm.Disk > 0:
		return g.vm.Disk
	case g.recipe != nil:
		return int64(g.recipe.DiskGiB) << 10
	}
	return 0
}

// origin is what the row remembers of the definition, or nil if there is none.
func (r *recipe) origin() *model.Definition {
	if r == nil {
		return nil
	}
	return &model.Definition{Name: r.Name, Hash: r.hash, SnapshotDue: r.Snapshot}
}

// showDefinition keeps the hash where people can see it, and filter by it.
func showDefinition(g *guest) {
	r, hash := g.Row, lo.FromPtr(g.Row.Next.Definition).Hash
	if shown := r.Custom(netbox.FieldBuiltFrom); shown != hash && (hash != "" || g.Building) {
		r.SetCustom(netbox.FieldBuiltFrom, netbox.TextOrNull(hash))
		r.Changed("definition", shown, hash)
	}
}

package schemasync

import (
	"context"
	"net/url"

	"pvebox/internal/netbox"
	"pvebox/internal/resource/kinds"
)

func ownFields() (fields []netbox.OwnField) {
	for _, k := range kinds.All {
		fields = append(fields, k.CustomFields...)
	}
	return fields
}

// PlanLayout returns the ops that give the custom fields of an earlier release today's look.
func PlanLayout(catalog *netbox.Catalog) (ops []*netbox.Op) {
	for _, field := range ownFields() {
		if op := field.Relayout(catalog.Field(field.Name)); op != nil {
			ops = append(ops, op)
		}
	}
	return ops
}

// PlanColours returns the ops that colour pvebox's choice sets, except those that somebody has coloured or described.
func PlanColours(ctx context.Context, c *netbox.Client, catalog *netbox.Catalog) (ops []*netbox.Op, err error) {
	type choiceSet struct {
		netbox.Ref
		Colours netbox.Colours `json:"choice_colors"`
	}
	for _, field := range ownFields() {
		found := catalog.Field(field.Name)
		if found == nil || !field.HasColours(catalog.Version) || found.ChoiceSet.Name != field.Name || found.ChoiceSet.Description != "" {
			continue
		}
		sets, err := netbox.List[choiceSet](ctx, c, netbox.ChoiceSets, url.Values{"id": netbox.IDs(found.ChoiceSet.ID)})
		if err != nil {
			return nil, err
		}
		if len(sets) == 1 && len(sets[0].Colours) == 0 {
			op := &netbox.Op{Stage: netbox.StageShared, Verb: netbox.Patch, Model: netbox.ChoiceSets, Row: &sets[0].Ref}
			ops = append(ops, field.Colour(op, catalog.Version))
		}
	}
	return ops, nil
}

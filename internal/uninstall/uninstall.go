// Package uninstall takes what is pvebox's own out of NetBox, and leaves the
// inventory. It never talks to Proxmox.
//
// [Survey] lists the rows in a safe order, and [Remove] deletes them one by one.
// If that is cut short, running both again finishes it.
package uninstall

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/definition"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/kinds"
)

// Item is a row of pvebox's own.
type Item struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	ID   int    `json:"id"`
	// Kept is why the row stays, if it does.
	Kept    string `json:"kept,omitempty"`
	Removed bool   `json:"removed"`

	model *netbox.Model
}

// Models lists all that an uninstall must be allowed to view and delete.
var Models = []*netbox.Model{netbox.EventRules, netbox.Webhooks, netbox.ConfigContexts, netbox.ContextProfiles, netbox.Tags, netbox.CustomFields, netbox.ChoiceSets}

// SetupModels lists what it must also be allowed to view and delete, to undo a setup.
var SetupModels = []*netbox.Model{netbox.CustomLinks, netbox.SavedFilters, netbox.Permissions, netbox.Groups, netbox.Tokens, netbox.Users}

type survey struct {
	client *netbox.Client
	items  []Item
	unseen []string
	// users names people's rows that depend on a row, by its model and its id or slug.
	users map[use][]string
}

type use struct {
	model *netbox.Model
	key   string
}

// Survey lists pvebox's rows, each before those that it depends on. The tags go
// before the state, so that no row is ever managed without its baseline. It also
// names those of [SetupModels] that the token may not view.
func Survey(ctx context.Context, c *netbox.Client) (items []Item, unseen []string, err error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, nil, err
	}
	s := &survey{client: c, items: []Item{}, users: map[use][]string{}}
	steps := []func(context.Context) error{s.eventRules, s.webhooks, s.contexts}
	if status.Version.AtLeast(4, 0) {
		steps = append(steps, s.profiles)
	}
	for _, step := range append(steps, s.tags, s.fields, s.choiceSets, s.madeBySetup) {
		if err := step(ctx); err != nil {
			return nil, nil, err
		}
	}
	return s.items, s.unseen, nil
}

func (s *survey) add(m *netbox.Model, row netbox.Ref, kept string) {
	s.items = append(s.items, Item{Kind: m.Name, Name: row.Name, ID: row.ID, Kept: kept, model: m})
}

func (s *survey) uses(user netbox.Ref, m *netbox.Model, key string) {
	s.users[use{m, key}] = append(s.users[use{m, key}], strconv.Quote(user.Name))
}

// usedBy puts the names of a row's users into a sentence. It is empty if there are none.
func (s *survey) usedBy(m *netbox.Model, key, format string) string {
	if users := s.users[use{m, key}]; users != nil {
		return fmt.Sprintf(format, strings.Join(users, ", "))
	}
	return ""
}

func (s *survey) eventRules(ctx context.Context) error {
	rules, err := netbox.List[struct {
		described
		Type   string `json:"action_object_type"`
		Action int    `json:"action_object_id"`
	}](ctx, s.client, netbox.EventRules, nil)
	for _, rule := range rules {
		if rule.isOwnHook() {
			s.add(netbox.EventRules, rule.Ref, "")
		} else if rule.Type == netbox.Webhooks.Type {
			s.uses(rule.Ref, netbox.Webhooks, strconv.Itoa(rule.Action))
		}
	}
	return err
}

// named adds the rows of a model that are pvebox's.
func (s *survey) named(ctx context.Context, m *netbox.Model, own func(described) bool, whyKept string) error {
	rows, err := netbox.List[described](ctx, s.client, m, nil)
	for _, row := range rows {
		if own(*row) {
			s.add(m, row.Ref, s.usedBy(m, strconv.Itoa(row.ID), whyKept))
		}
	}
	return err
}

type described struct {
	netbox.Ref
	Description string `json:"description"`
}

func (d described) isProduct() bool  { return d.Name == "pvebox" }
func (d described) isOwnField() bool { return kinds.IsOwnField(d.Name) }

func (d described) isOwnHook() bool {
	return netbox.IsOwnHook(d.Name) || strings.Contains(d.Description, netbox.SetupMark)
}

func (s *survey) webhooks(ctx context.Context) error {
	return s.named(ctx, netbox.Webhooks, described.isOwnHook, "the event rule %s calls it, and would be deleted with it")
}

func (s *survey) profiles(ctx context.Context) error {
	return s.named(ctx, netbox.ContextProfiles, described.isProduct, "the config context %s is checked by it")
}

func (s *survey) choiceSets(ctx context.Context) error {
	return s.named(ctx, netbox.ChoiceSets, described.isOwnField, "the custom field %s has its choices")
}

func (s *survey) contexts(ctx context.Context) error {
	contexts, err := netbox.List[struct {
		netbox.Ref
		Tags    []string       `json:"tags"`
		Profile netbox.Link    `json:"profile"`
		Data    netbox.Context `json:"data"`
	}](ctx, s.client, netbox.ConfigContexts, nil)
	for _, c := range contexts {
		// One that somebody has added keys to is theirs as well.
		if strings.HasPrefix(c.Name, definition.TagPrefix) && c.Data[definition.ContextKey] != nil && len(c.Data) == 1 {
			s.add(netbox.ConfigContexts, c.Ref, "")
			continue
		}
		s.uses(c.Ref, netbox.ContextProfiles, strconv.Itoa(c.Profile.ID))
		for _, slug := range c.Tags {
			s.uses(c.Ref, netbox.Tags, slug)
		}
	}
	return err
}

// tags keeps each that assigns a context of people's. Without its only tag a
// context reaches every row, and without one of several it leaves some.
func (s *survey) tags(ctx context.Context) error {
	tags, err := netbox.List[netbox.Named](ctx, s.client, netbox.Tags, nil)
	for _, tag := range tags {
		if slices.Contains(resource.OwnTags(), tag.Slug) || strings.HasPrefix(tag.Slug, definition.TagPrefix) {
			s.add(netbox.Tags, tag.Ref, s.usedBy(netbox.Tags, tag.Slug,
				"it assigns the config context %s, which would then apply to other rows, or to all; reassign or delete that, and run this again"))
		}
	}
	return err
}

func (s *survey) fields(ctx context.Context) error {
	fields, err := netbox.List[struct {
		netbox.Ref
		Choices netbox.Link `json:"choice_set"`
	}](ctx, s.client, netbox.CustomFields, nil)
	for _, field := range fields {
		if kinds.IsOwnField(field.Name) {
			s.add(netbox.CustomFields, field.Ref, "")
		} else {
			s.uses(field.Ref, netbox.ChoiceSets, strconv.Itoa(field.Choices.ID))
		}
	}
	return err
}

// Remove deletes the items that are not kept, and marks them. It starts only if
// the token may delete them all, and stops at the first failure: the order matters.
func Remove(ctx context.Context, c *netbox.Client, items []Item) error {
	for _, m := range slices.Concat(Models, SetupModels) {
		if !slices.ContainsFunc(items, func(item Item) bool { return item.model == m && item.Kept == "" }) {
			continue
		}
		if lacking, err := c.Lacks(ctx, m, []string{"delete"}); err != nil {
			return err
		} else if lacking != nil {
			return &netbox.DeniedError{Model: m, Action: "delete"}
		}
	}
	for i, item := range items {
		if item.Kept != "" {
			continue
		}
		if err := netbox.Remove(ctx, c, item.model, item.ID); err != nil {
			return fmt.Errorf("delete the %s %s: %w; running this again goes on from there", item.Kind, item.Name, err)
		}
		items[i].Removed = true
	}
	return nil
}

// Package store keeps definitions in NetBox: each is a config context that is
// bound to a tag of its own. It never talks to Proxmox.
package store

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"pvebox/internal/definition"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Store is the definitions of one NetBox. An error about a record is a [*definition.Fault].
type Store struct {
	NetBox *netbox.Client
	Now    func() time.Time
}

// Add saves a new definition, and never changes a saved one. NetBox's unique
// names decide between two saves at once.
func (s Store) Add(ctx context.Context, d *definition.Definition) (definition.Record, error) {
	slug, record := definition.TagPrefix+d.Name, definition.NewRecord(d, s.Now())
	if err := s.vacant(ctx, d.Name); err != nil {
		return definition.Record{}, err
	}
	if err := s.ensureTag(ctx, slug); err != nil {
		return definition.Record{}, fmt.Errorf("create the tag %s: %w", slug, err)
	}
	data, _ := json.Marshal(netbox.Context{definition.ContextKey: record.Stored()}) // It is JSON already.
	err := s.create(ctx, netbox.ConfigContexts, netbox.Attrs{
		"name": netbox.Text(slug), "tags": netbox.Texts([]string{slug}), "data": netbox.Raw(data),
		"description": netbox.Text("An environment definition. An edit here makes it unusable."),
	})
	if err == nil {
		return record, nil
	}
	if mayBeDuplicate(err) {
		if taken := s.vacant(ctx, d.Name); taken != nil {
			return definition.Record{}, taken
		}
	}
	return definition.Record{}, fmt.Errorf("create the config context %s: %w", slug, err)
}

// mayBeDuplicate includes 500, the answer when only the database notices.
func mayBeDuplicate(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusConflict, http.StatusInternalServerError}, netbox.StatusOf(err))
}

func (s Store) vacant(ctx context.Context, name string) error {
	records, err := s.read(ctx, url.Values{"name": {definition.TagPrefix + name}})
	if slices.ContainsFunc(records, named(name)) {
		return &definition.Fault{Code: definition.Exists, Field: "metadata.name",
			Message: "a definition of that name is saved already, and is never overwritten; choose another name"}
	}
	return err
}

func (s Store) ensureTag(ctx context.Context, slug string) error {
	exists := func() (bool, error) {
		tags, err := netbox.List[netbox.Named](ctx, s.NetBox, netbox.Tags, url.Values{"slug": {slug}})
		return slices.ContainsFunc(tags, func(t *netbox.Named) bool { return t.Slug == slug }), err
	}
	if found, err := exists(); found || err != nil {
		return err
	}
	err := s.create(ctx, netbox.Tags, netbox.Attrs{
		"name": netbox.Text(slug), "slug": netbox.Text(slug),
		"description": netbox.Text("A staged VM with this tag and " + model.TagManaged + " is built from the definition"),
	})
	if mayBeDuplicate(err) {
		if found, _ := exists(); found {
			return nil
		}
	}
	return err
}

func (s Store) create(ctx context.Context, m *netbox.Model, fields netbox.Attrs) error {
	body, err := json.Marshal(fields)
	if err == nil {
		_, err = s.NetBox.Do(ctx, netbox.Request{Method: http.MethodPost, Model: m, Body: body})
	}
	return err
}

// List returns all records by name. One that cannot be used has its Fault set.
func (s Store) List(ctx context.Context) ([]definition.Record, error) {
	return s.read(ctx, url.Values{"name__isw": {definition.TagPrefix}})
}

// Get returns one record that can be used.
func (s Store) Get(ctx context.Context, name string) (definition.Record, error) {
	if !definition.IsName(name) {
		return definition.Record{}, definition.Missing()
	}
	records, err := s.read(ctx, url.Values{"name": {definition.TagPrefix + name}})
	at := slices.IndexFunc(records, named(name))
	switch {
	case err != nil:
		return definition.Record{}, err
	case at < 0:
		return definition.Record{}, definition.Missing()
	case records[at].Fault != nil:
		return definition.Record{}, records[at].Fault
	}
	return records[at], nil
}

func named(name string) func(definition.Record) bool {
	return func(r definition.Record) bool { return r.Name == name }
}

func (s Store) read(ctx context.Context, filter url.Values) ([]definition.Record, error) {
	rows, err := netbox.List[netbox.ConfigContext](ctx, s.NetBox, netbox.ConfigContexts, filter)
	if err != nil {
		return nil, err
	}
	records := []definition.Record{}
	for _, row := range rows {
		name, ok := strings.CutPrefix(row.Name, definition.TagPrefix)
		if !ok || !definition.IsName(name) {
			continue
		}
		record, _, fault := definition.Open(row.Data[definition.ContextKey], name)
		if fault != nil && fault.Code == definition.NotFound {
			fault = definition.Edited(name)
		}
		record.Name, record.Fault = name, fault
		records = append(records, record)
	}
	slices.SortFunc(records, func(a, b definition.Record) int { return strings.Compare(a.Name, b.Name) })
	return records, nil
}

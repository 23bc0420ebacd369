package netbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// The models that only setup writes.
var (
	CustomLinks  = &Model{"custom link", "extras.customlink", "extras/custom-links/"}
	Groups       = &Model{"group", "users.group", "users/groups/"}
	Permissions  = &Model{"permission", "users.objectpermission", "users/permissions/"}
	SavedFilters = &Model{"saved filter", "extras.savedfilter", "extras/saved-filters/"}
	Tokens       = &Model{"token", "users.token", "users/tokens/"}
	Users        = &Model{"user", "users.user", "users/users/"}
)

// SetupMark is in each row that setup has made. A row without it is somebody else's.
const SetupMark = "Made by pvebox setup"

// WholeRow is a row of a small table of settings, with all its fields.
type WholeRow struct {
	Ref
	fields map[string]json.RawMessage
}

// ListWhole reads all of a table.
func ListWhole(ctx context.Context, c *Client, m *Model) ([]*WholeRow, error) {
	return pager[WholeRow, *WholeRow]{c, m, url.Values{"ordering": {"id"}, "limit": {"1000"}}}.all(ctx)
}

// UnmarshalJSON implements json.Unmarshaler. A user is named by its username.
func (r *WholeRow) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &r.fields); err != nil {
		return err
	}
	r.Name = r.Text("name") + r.Text("username")
	return json.Unmarshal(r.fields["id"], &r.ID)
}

// Text is a field that holds a text, and "" for any other.
func (r *WholeRow) Text(field string) (text string) {
	_ = json.Unmarshal(r.fields[field], &text)
	return text
}

// Links lists the rows that a field refers to.
func (r *WholeRow) Links(field string) []Link {
	var one Link
	if json.Unmarshal(r.fields[field], &one) == nil && one.ID != 0 {
		return []Link{one}
	}
	var many []Link
	_ = json.Unmarshal(r.fields[field], &many) // What is no list refers to nothing.
	return many
}

// RefersTo reports whether a field holds a row.
func (r *WholeRow) RefersTo(field string, id int) bool {
	return slices.ContainsFunc(r.Links(field), func(l Link) bool { return l.ID == id })
}

// MadeBySetup looks for [SetupMark]. Users and links have no description, and carry it elsewhere.
func (r *WholeRow) MadeBySetup() bool {
	return lo.SomeBy([]string{"description", "last_name", "link_text"}, func(field string) bool { return strings.Contains(r.Text(field), SetupMark) })
}

// Differing names the fields of a body that the row does not have yet.
func (r *WholeRow) Differing(body Body) []string {
	return lo.FilterMap(body.attrs, func(f field, _ int) (string, bool) {
		want, err := json.Marshal(f.Attr)
		return f.name, err != nil || canonical(want) != canonical(r.fields[f.name])
	})
}

// canonical is equal for a value as it is written and as it is read: a nested row
// is its id, a choice its value, and neither lists nor keys have an order.
func canonical(raw json.RawMessage) string {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	var parts []string
	switch {
	case len(raw) == 0 || string(raw) == "null":
		return "null"
	case json.Unmarshal(raw, &text) == nil:
		return fmt.Sprintf("%q", text)
	case json.Unmarshal(raw, &list) == nil:
		parts = lo.Map(list, func(item json.RawMessage, _ int) string { return canonical(item) })
	case json.Unmarshal(raw, &object) != nil:
		return string(raw)
	case object["id"] != nil && object["url"] != nil:
		return canonical(object["id"])
	case object["value"] != nil && object["label"] != nil:
		return canonical(object["value"])
	default:
		parts = lo.MapToSlice(object, func(key string, value json.RawMessage) string { return key + ":" + canonical(value) })
	}
	slices.Sort(parts)
	return "(" + strings.Join(parts, ",") + ")"
}

// Save creates a row that has no id yet, and else updates it. It returns the row as
// NetBox has stored it. Unlike [Client.Apply], it suits tables whose rows have no version.
func Save(ctx context.Context, c *Client, m *Model, row *Ref, body Body) (*WholeRow, error) {
	raw, err := json.Marshal(body.Attrs())
	if err != nil {
		return nil, err
	}
	request := Request{Method: http.MethodPost, Model: m, Body: raw}
	if row.ID != 0 {
		request.Method, request.Path = http.MethodPatch, fmt.Sprintf("%s%d/", m.Path, row.ID)
	}
	reply, err := c.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	saved := &WholeRow{}
	if err := json.Unmarshal(reply, saved); err != nil {
		return nil, fmt.Errorf("NetBox's reply for %s is not a row; check PVEBOX_NETBOX_URL", m.Path)
	}
	row.ID = saved.ID
	return saved, nil
}

// Remove deletes a row, if it is still there.
func Remove(ctx context.Context, c *Client, m *Model, id int) error {
	_, err := c.Do(ctx, Request{Method: http.MethodDelete, Model: m, Path: fmt.Sprintf("%s%d/", m.Path, id)})
	if StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

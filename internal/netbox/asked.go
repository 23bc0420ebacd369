package netbox

import (
	"context"
	"net/url"
	"time"

	"github.com/samber/lo"
)

// The custom fields in which a person asks for an action.
const (
	FieldAction     = "pvebox_action"
	FieldActionName = "pvebox_action_name"
)

// editsSearched is how many of a row's latest edits may follow the one that asked for an action.
const editsSearched = 30

// AskedAction is an action as a virtual machine's row has it, at one version of the row.
type AskedAction struct {
	VM                int
	Stamp, Word, Name string
}

// Asking is the edit that asked for an action. Its Record is 0 if the change log has none.
type Asking struct {
	Record int
	At     time.Time
	User   string
	// WithRow is true if the row was created with the action, as a copy of another is.
	WithRow bool
}

// edit is an entry of the change log, with the custom fields before and after it.
type edit struct {
	record
	Time   time.Time  `json:"time"`
	User   string     `json:"user_name"`
	Before editedData `json:"prechange_data"`
	After  editedData `json:"postchange_data"`
}

type editedData struct {
	Custom Custom `json:"custom_fields"`
}

func (d editedData) has(a AskedAction) bool {
	return d.Custom[FieldAction] == a.Word && d.Custom[FieldActionName] == a.Name
}

// FindAsking reads from the change log who set an action, and when. The row's own
// time would not do: any edit moves that.
func (c *Client) FindAsking(ctx context.Context, a AskedAction) (Asking, error) {
	p, err := readPage[edit](ctx, c, Changes, url.Values{
		"changed_object_type": {VMs.Type}, "changed_object_id": IDs(a.VM), "ordering": {"-id"}, "limit": IDs(editsSearched),
		"fields": {"id,action,time,user_name,changed_object_type,changed_object_id,prechange_data,postchange_data"},
	})
	if err != nil {
		return Asking{}, err
	}
	// A script's edit may lack the values before it. The edit below it then tells.
	var oldest Asking
	for _, e := range lo.Compact(p.Results) {
		if e.Type != VMs.Type || e.Object != a.VM {
			continue
		}
		if !e.After.has(a) {
			return oldest, nil
		}
		oldest = Asking{Record: e.ID, At: e.Time, User: e.User, WithRow: e.Action == "create"}
		if oldest.WithRow || e.Before.Custom != nil && !e.Before.has(a) {
			return oldest, nil
		}
	}
	return Asking{}, nil
}

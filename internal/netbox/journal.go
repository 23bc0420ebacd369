package netbox

import (
	"context"
	"net/url"
	"slices"
	"strings"

	gonetbox "github.com/netbox-community/go-netbox/v4"
	"github.com/samber/lo"
)

// MarkerPrefix starts the last line of each of pvebox's journal entries.
const MarkerPrefix = "pvebox entry "

// Tone is the kind of a journal entry.
type Tone = gonetbox.JournalEntryKindValue

// The tones.
const (
	ToneInfo    = gonetbox.JOURNALENTRYKINDVALUE_INFO
	ToneSuccess = gonetbox.JOURNALENTRYKINDVALUE_SUCCESS
	ToneWarning = gonetbox.JOURNALENTRYKINDVALUE_WARNING
	ToneDanger  = gonetbox.JOURNALENTRYKINDVALUE_DANGER
)

// NewEntry returns the op that writes a journal entry on a row, unless one with
// the same id is there. The text is Markdown.
func NewEntry(m *Model, row *Ref, tone Tone, text, id string) *Op {
	op := NewRow(StageJournal, Journal, id)
	op.Marker, op.Parent = MarkerPrefix+id, row
	op.Body = bodyOfModel(gonetbox.WritableJournalEntryRequest{
		AssignedObjectType: m.Type, Kind: &tone, Comments: text + "\n\n*" + op.Marker + "*",
	})
	op.Body.Set("assigned_object_id", To(row))
	return op
}

type entry struct {
	Ref
	Type     string `json:"assigned_object_type"`
	Object   int    `json:"assigned_object_id"`
	Comments string `json:"comments"`
}

// skipWritten finds the entries of a pass that was stopped before it could
// record them on their rows. Those are among the newest, so one page is enough.
func (w writer) skipWritten(ctx context.Context, batch []*Op) error {
	ids := lo.Uniq(lo.Map(batch, func(op *Op, _ int) int { return op.Parent.ID }))

	query := url.Values{"ordering": {"-id"}, "limit": IDs(20 * len(batch)), "fields": {"id,assigned_object_id,comments"}}
	var written []*entry
	for _, chunk := range chunkValues(query, "assigned_object_id", IDs(ids...)) {
		query["assigned_object_id"] = chunk
		p, err := readPage[entry](ctx, w.client, Journal, query)
		if err != nil {
			return err
		}
		written = append(written, p.Results...)
	}
	for _, op := range batch {
		if slices.ContainsFunc(written, func(e *entry) bool {
			return e != nil && e.Object == op.Parent.ID && strings.Contains(e.Comments, op.Marker)
		}) {
			op.Result, op.Reason = Done, AlreadyWritten
		}
	}
	return nil
}

// AlreadyWritten is the Reason of an op that is Done without having been sent.
const AlreadyWritten = "already written"

package resource

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// matter is something that goes into the journal once, however many passes it lasts.
type matter struct{ id, line string }

func changeMatters(changes []model.Change) []matter {
	var matters []matter
	for _, c := range changes {
		if c.Action != model.ActionUpdate || len(c.Fields) == 0 {
			line := strings.TrimSpace(string(c.Action) + " " + code(strings.Join(lo.Compact([]string{c.Part, c.Note}), ": ")))
			matters = append(matters, matter{model.Hash(string(c.Action), c.Part, c.Note)[:8], line})
		}
		for _, f := range c.Fields {
			matters = append(matters, fieldMatter(c.Part, f))
		}
	}
	return matters
}

// inlineLimit is the longest value that an entry has within a line.
const inlineLimit = 200

// fieldMatter has both values whole. One that fits no line follows as a block, ready to be copied back.
func fieldMatter(part string, f model.FieldChange) matter {
	var blocks string
	show := func(value, which string) string {
		if len(value) <= inlineLimit && !strings.Contains(value, "\n") {
			return cmp.Or(code(value), "nothing")
		}
		value = model.Clean(value)
		fence := fenceFor(value, "```")
		blocks += fmt.Sprintf("\n\nThe %s text of %s:\n\n%s\n%s\n%s\n", which, code(f.Name), fence, value, fence)
		return "the " + which + " text below"
	}
	line := fmt.Sprintf("%s: %s → %s", code(f.Name), show(f.Old, "old"), show(f.New, "new"))
	if f.Reason != "" {
		line += " (" + f.Reason + ")"
	}
	return matter{model.Hash(part, f.Name, f.Old, f.New)[:8], line + blocks}
}

// fenceFor lengthens a run of backticks until a text cannot close it.
func fenceFor(text, fence string) string {
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}

func holdMatters(holds []model.Hold) []matter {
	var matters []matter
	for _, h := range holds {
		if h.Status.Healthy() || h.Status == model.Waiting || h.Status == model.PendingReboot || h.Field == model.HeldPlan {
			continue
		}
		line := strings.TrimSpace(string(h.Status)+" "+code(h.Field)) + ": " + code(h.Reason)
		id := model.Hash(string(h.Status), h.Field, h.Reason)
		if h.Status == model.Failed {
			// Proxmox's words for one failure can differ from try to try.
			id = model.Hash(string(h.Status), h.Field)
		}
		matters = append(matters, matter{id[:8], line})
	}
	return matters
}

// code quotes a text so that Markdown shows it as it is.
func code(text string) string {
	// An empty pair of backticks would open a span, and turn the next one inside out.
	if text = strings.ReplaceAll(model.Clean(text), "\n", " ⏎ "); text == "" {
		return ""
	}
	fence := fenceFor(text, "`")
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// entry returns the journal entry for those matters that a state has not noted,
// and notes them. It is nil if there are none.
func (o *Object) entry(state *model.State, matters []matter, tone netbox.Tone, heading string) *netbox.Op {
	lines := []string{heading, ""}
	ids := []string{strconv.Itoa(state.Notes)}
	for _, m := range matters {
		if !slices.Contains(state.Noted, m.id) {
			lines, ids, state.Noted = append(lines, "- "+m.line), append(ids, m.id), append(state.Noted, m.id)
		}
	}
	if len(ids) == 1 {
		return nil
	}
	return netbox.NewEntry(o.Row.Op.Model, o.Row.Ref(), tone, strings.Join(lines, "\n"), model.Hash(ids...))
}

// pushEntry puts a push on record before it is sent, so that a value it
// overwrites is kept whatever happens next. Of a build, only the first request and the addresses are.
func (o *Object) pushEntry(push *Push) *netbox.Op {
	changes := slices.Concat(push.First, push.Later)
	if o.Building && !slices.ContainsFunc(push.First, func(c model.Change) bool { return c.Action == model.ActionCreate }) {
		changes = addressesIn(push.First)
	}
	tone := netbox.ToneInfo
	if slices.ContainsFunc(o.Desired, func(w DesiredChange) bool { return w.Revert }) {
		tone = netbox.ToneWarning
	}
	return o.entry(push.state, changeMatters(changes), tone, "pvebox is pushing to Proxmox:")
}

// addressesIn keeps of some changes only the static addresses that they set.
func addressesIn(changes []model.Change) (kept []model.Change) {
	for _, c := range changes {
		c.Fields = slices.DeleteFunc(slices.Clone(c.Fields), func(f model.FieldChange) bool {
			return !strings.HasSuffix(strings.TrimSuffix(f.Name, "6"), ".ip") || !strings.Contains(f.New, "/")
		})
		if len(c.Fields) > 0 {
			kept = append(kept, c)
		}
	}
	return kept
}

// holdEntry puts new holds on record. What was noted is forgotten once nothing is open.
func (o *Object) holdEntry(state *model.State) *netbox.Op {
	matters := holdMatters(o.Holds)
	noted := len(state.Noted)
	// An object that could not be merged has no wishes to show, though they may be open.
	known := o.Merged && !o.Partial || !state.Gone.IsZero()
	if known && len(o.Desired) == 0 && !o.Due && state.Task == nil && len(state.Failures) == 0 && state.Build == nil {
		state.Noted = slices.DeleteFunc(state.Noted, func(id string) bool {
			return !slices.ContainsFunc(matters, func(m matter) bool { return m.id == id })
		})
	}
	// A wish that is edited again and again while it waits must not grow the state.
	state.Noted = state.Noted[max(0, len(state.Noted)-256):]
	if len(state.Noted) < noted {
		state.Notes++
	}
	tone := netbox.ToneWarning
	if o.Status() == model.Failed {
		tone = netbox.ToneDanger
	}
	return o.entry(state, matters, tone, "pvebox is holding:")
}

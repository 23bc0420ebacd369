package resource

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// TellSuccess writes a journal entry before the object's row, unless one with the id is there. The text is Markdown.
func TellSuccess(o *Object, text, id string) {
	row := o.Row.Op
	entry := netbox.NewEntry(row.Model, o.Row.Ref(), netbox.ToneSuccess, text, id)
	if entry.Stage >= row.Stage {
		entry.Stage = row.Stage - 1
	}
	// An entry that NetBox refuses must not keep the row from being written.
	if o.Write(entry, model.Change{}) {
		row.After = append(row.After, entry)
	}
}

package intent

import (
	"cmp"
	"slices"
	"strings"

	"pvebox/internal/model"
)

// Fill gives a key the text of a form's field, in place of what the context says. A
// key for the other kind of guest is left out.
func (g *Guest) Fill(kind model.Kind, name, field, text string) error {
	for i := range Options {
		option := &Options[i]
		slot, ok := option.match(name)
		if !ok || !option.For(kind) {
			continue
		}
		value, err := option.Read(JSON(text))
		if err != nil {
			return err
		}
		// The key's slot may have been removed with null.
		g.Drop(func(s Setting) bool { return s.Name == name || strings.HasPrefix(name, s.Name+".") })
		g.Settings = append(g.Settings, Setting{Option: option, Name: name, Slot: slot, Value: value, Field: field})
		slices.SortFunc(g.Settings, inTableOrder)
		return nil
	}
	return nil
}

// Drop takes out the keys that a test picks, as if no context had them.
func (g *Guest) Drop(picks func(Setting) bool) { g.Settings = slices.DeleteFunc(g.Settings, picks) }

func inTableOrder(a, b Setting) int {
	place := func(s Setting) int {
		return slices.IndexFunc(Options, func(o Option) bool { return o.Path == s.Path && o.Kind == s.Kind })
	}
	return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.Name, b.Name))
}

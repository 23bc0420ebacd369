// Package intent reads what a config context asks of a guest.
//
// One table, [Options], gives each key its type, its place in Proxmox and its
// change class. Parsing, the merge, the JSON Schema and the field reference all
// follow from it. Start at [Parse].
package intent

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Type is the form of a key's value.
type Type string

// The types. Each is read into the text that Proxmox takes.
const (
	Bool    Type = "boolean"
	Integer Type = "integer"
	Number  Type = "number"
	// Size is in MiB, or has a unit.
	Size Type = "size"
	Text Type = "text"
	// List is an array, or a text with the usual separators.
	List Type = "list"
	// Properties is a whole property string, such as "host,flags=+aes".
	Properties Type = "property string"
	// Keys are OpenSSH public keys.
	Keys Type = "SSH keys"
	// SecretName is "secret:NAME".
	SecretName Type = "secret"
	Address    Type = "address"
	Network    Type = "prefix"
	// Nested is an object, or a list of objects, with attributes of its own.
	Nested Type = "nested"
	// Removal is a key that can only be null.
	Removal Type = "null"
)

// Option is one key of the context.
type Option struct {
	// Path may hold a "*" for a slot, which must then match Slots.
	Path, Slots string
	// Kind is empty for a key of VMs and containers alike.
	Kind model.Kind
	Doc  string

	Type    Type
	Enum    []string
	Pattern string
	// Min and Max bound a number, or the length of a list, if Max is not 0.
	Min, Max int64
	// Separator joins a list.
	Separator string
	// Unordered lists are sets. So is any list with an Enum.
	Unordered bool
	// Of describes a nested value.
	Of *Resource

	// Key is Proxmox's option, with "*" for the slot. It is empty for a directive:
	// a key that only steers pvebox.
	Key string
	// Part is the key inside that option's property string, and Bare the one
	// that may go unnamed there.
	Part, Bare string
	// Default is what Proxmox does where the option is not set.
	Default string
	Class   model.Class
	// Unlisted changes need a restart, though Proxmox does not list them as pending.
	Unlisted bool
	// Required is true if Proxmox refuses to be without a value, so that null cannot be pushed.
	Required bool
	// Root is true if only a root@pam login may set it.
	Root bool
	// Sample is a valid value, as JSON, for the reference and the tests. Slot is one for "*".
	Sample, Slot string
}

// IsDirective reports whether the key is never written to Proxmox as an option.
func (o *Option) IsDirective() bool { return o.Key == "" }

// For reports whether the key applies to a kind of guest.
func (o *Option) For(kind model.Kind) bool { return o.Kind == "" || o.Kind == kind }

// Name is the path with a slot filled in.
func (o *Option) Name(slot string) string { return strings.Replace(o.Path, "*", slot, 1) }

// match returns the slot in a path, and whether the path is this option's.
func (o *Option) match(path string) (slot string, ok bool) {
	before, after, slotted := strings.Cut(o.Path, "*")
	if !slotted {
		return "", path == o.Path
	}
	if slot, ok = strings.CutPrefix(path, before); ok {
		slot, ok = strings.CutSuffix(slot, after)
	}
	return slot, ok && matches(o.Slots, slot)
}

var compiled sync.Map

// matches tests a whole text against one of the table's patterns.
func matches(pattern, text string) bool {
	re, ok := compiled.Load(pattern)
	if !ok {
		re, _ = compiled.LoadOrStore(pattern, regexp.MustCompile(`^(?:`+pattern+`)$`))
	}
	return re.(*regexp.Regexp).MatchString(text)
}

// Setting is a key that a context has.
type Setting struct {
	*Option
	// Name is the key's path, with its slot.
	Name, Slot string
	// Value is in Proxmox's form. It is empty for null, which removes the option.
	Value string
	// Field is the custom field that the value is from, or "" for a context.
	Field string
}

// Target is the Proxmox option that the setting is in.
func (s Setting) Target() string {
	if s.Key == "ipconfig*" {
		return "ipconfig" + strings.TrimPrefix(s.Slot, "net")
	}
	return strings.Replace(s.Key, "*", s.Slot, 1)
}

// Guest is all that a context asks of one guest, in the order of the table.
type Guest struct {
	Settings []Setting
	// Foreign names the keys that are ignored, as they or their values are for the other kind of guest.
	Foreign []string
	// ConfigDrive has at most one entry.
	ConfigDrive []Entry
	// Services has an entry for each of their keys that is there.
	Services Declared
	// Drift has on_drift by field, with "default" for the rest.
	Drift map[string]model.Policy
}

// Get returns a key's setting.
func (g Guest) Get(name string) (Setting, bool) {
	return lo.Find(g.Settings, func(s Setting) bool { return s.Name == name })
}

// Has reports whether a key is there, even as null.
func (g Guest) Has(name string) bool {
	_, ok := g.Get(name)
	return ok
}

// Text returns a key's value, or "".
func (g Guest) Text(name string) string {
	s, _ := g.Get(name)
	return s.Value
}

// Bool returns a boolean key's value, or fallback if it has none.
func (g Guest) Bool(name string, fallback bool) bool {
	if value := g.Text(name); value != "" {
		return value == "1"
	}
	return fallback
}

// Under reports whether any key below a path has a value.
func (g Guest) Under(path string) bool {
	return slices.ContainsFunc(g.Settings, func(s Setting) bool { return s.Value != "" && strings.HasPrefix(s.Name, path+".") })
}

package intent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// This file reads the table backwards: from Proxmox's options to keys.

// Candidates lists, without values, the keys that could say something of a config.
func Candidates(kind model.Kind, config proxmox.Config) []Setting {
	var found []Setting
	keys := slices.Sorted(maps.Keys(config))
	for i := range Options {
		o := &Options[i]
		if !o.For(kind) || o.IsDirective() || o.Type == Removal {
			continue
		}
		stem, slotted := strings.CutSuffix(o.Key, "*")
		if !slotted && config[o.Key] != "" {
			found = append(found, Setting{Option: o, Name: o.Path})
		}
		for _, key := range keys {
			slot, ok := strings.CutPrefix(key, stem)
			if stem == "ipconfig" {
				slot = "net" + slot
			}
			if slotted && ok && matches(o.Slots, slot) {
				found = append(found, Setting{Option: o, Name: o.Name(slot), Slot: slot})
			}
		}
	}
	return found
}

// Write gives a value of Proxmox's as a person would put it in a context. It is
// false if the key cannot say that value.
func (o *Option) Write(value string) (json.RawMessage, bool) {
	raw := JSON(value)
	switch o.Type {
	case Bool:
		raw = JSON(value == "1")
	case Integer, Number, Size:
		if json.Valid([]byte(value)) {
			raw = json.RawMessage(value)
		}
	case List:
		raw = JSON(SplitList(value))
	case Keys:
		raw = JSON(strings.Split(value, "\n"))
	}
	back, err := o.Read(raw)
	return raw, err == nil && o.Alike(value, o.Normal(back))
}

// Write gives the entry that declares something as Proxmox has it, with its values
// under the attributes' names. It also lists the names that no attribute can say.
func (r *Resource) Write(have proxmox.Config) (entry Object, unsaid []string) {
	entry = Object{}
	for _, name := range slices.Sorted(maps.Keys(have)) {
		a := r.Attribute(name)
		if strings.TrimSpace(have[name]) == "" {
			continue
		}
		if a != nil && a.Type != SecretName {
			if raw, ok := a.Write(a.Normal(have[name])); ok {
				entry[name] = raw
				continue
			}
		}
		unsaid = append(unsaid, name)
	}
	return entry, unsaid
}

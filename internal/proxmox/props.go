package proxmox

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/samber/lo"
)

// Props is a property string, such as "local-lvm:vm-100-disk-0,size=32G". It
// keeps order and unknown parts, because setting an option replaces its whole
// string. The zero value is empty, and no method changes its receiver.
type Props struct {
	defaultKey string
	nic        bool
	parts      []part
}

// A part with no key is text that could not be understood, kept as it came.
type part struct{ key, value string }

func (p part) String() string {
	if p.key == "" {
		return p.value
	}
	return p.key + "=" + p.value
}

// ParseProps reads a property string. The first part without a key belongs to
// defaultKey, which may be empty. It never fails: what Proxmox stored has to be
// mirrored, valid or not.
func ParseProps(text, defaultKey string) Props {
	return split(text).withDefault(defaultKey)
}

func split(text string) Props {
	var p Props
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		if key, value, ok := strings.Cut(field, "="); ok && key != "" {
			p.parts = append(p.parts, part{key, value})
		} else if field != "" {
			p.parts = append(p.parts, part{"", field})
		}
	}
	return p
}

// withDefault gives the first bare part its key. It is for a Props still being read.
func (p Props) withDefault(defaultKey string) Props {
	p.defaultKey = defaultKey
	bare := slices.IndexFunc(p.parts, func(x part) bool { return x.key == "" && !strings.Contains(x.value, "=") })
	if bare >= 0 && !p.Has(defaultKey) {
		p.parts[bare].key = defaultKey
	}
	return p
}

var nicModels = []string{
	"e1000", "e1000-82540em", "e1000-82544gc", "e1000-82545em", "e1000e", "i82551", "i82557b",
	"i82559er", "ne2k_isa", "ne2k_pci", "pcnet", "rtl8139", "virtio", "vmxnet3",
}

// ParseNIC reads a VM's netN. The short form "virtio=MAC" appears as the keys
// "model" and "macaddr", and String writes it back short, as Proxmox does.
func ParseNIC(text string) Props {
	p := split(text)
	p.nic = true
	if i := p.shortModel(); i >= 0 && !p.Has("model") && !p.Has("macaddr") {
		p.parts = slices.Replace(p.parts, i, i+1, part{"model", p.parts[i].key}, part{"macaddr", p.parts[i].value})
	}
	return p.withDefault("model")
}

// shortModel finds a NIC's part of the form "virtio=MAC", or returns -1.
func (p Props) shortModel() int {
	return slices.IndexFunc(p.parts, func(x part) bool { return p.nic && slices.Contains(nicModels, x.key) })
}

func (p Props) index(key string) int {
	return slices.IndexFunc(p.parts, func(x part) bool { return x.key == key && key != "" })
}

// Has reports whether a key is set.
func (p Props) Has(key string) bool { return p.index(key) >= 0 }

// Get returns a key's value, or "".
func (p Props) Get(key string) string {
	if i := p.index(key); i >= 0 {
		return p.parts[i].value
	}
	return ""
}

// Bool returns a key's value, or fallback if it is unset or no boolean.
func (p Props) Bool(key string, fallback bool) bool {
	if value, ok := ParseBool(p.Get(key)); ok {
		return value
	}
	return fallback
}

// Keys lists the keys in their order.
func (p Props) Keys() []string {
	return lo.Compact(lo.Uniq(lo.Map(p.parts, func(x part, _ int) string { return x.key })))
}

// With returns a copy with a key set in its place, or last if it is new. An
// empty value removes the key.
//
// Callers check text from outside with [CheckValue]. Should one forget, the
// characters that it refuses are percent-escaped, so no value can add an option.
func (p Props) With(key, value string) Props {
	if key == "" {
		return p
	}
	key = escapeWhere(key, func(r rune) bool { return r == '=' || breaksProps(r) })
	at := p.index(key)
	p.parts = slices.DeleteFunc(slices.Clone(p.parts), func(x part) bool { return x.key == key })
	if at < 0 {
		at = len(p.parts)
	}
	if value != "" {
		p.parts = slices.Insert(p.parts, at, part{key, escapeWhere(value, breaksProps)})
	}
	return p
}

// String writes the form to send: the default key first and bare, then the
// rest in their order.
func (p Props) String() string {
	var fields []string
	first, mac := p.index(p.defaultKey), -1
	if first >= 0 {
		lead := p.parts[first]
		if p.canBeShort() {
			mac = p.index("macaddr")
			lead = part{lead.value, p.parts[mac].value}
		} else if p.canBeBare(lead) {
			lead.key = ""
		}
		fields = append(fields, lead.String())
	}
	for i, x := range p.parts {
		if i != first && i != mac {
			fields = append(fields, x.String())
		}
	}
	return strings.Join(fields, ",")
}

// canBeBare reports whether the default key's part reads back the same without
// its name.
func (p Props) canBeBare(lead part) bool {
	return p.once(lead.key) && p.shortModel() < 0 &&
		lead.value != "" && lead.value == strings.TrimSpace(lead.value) && !strings.Contains(lead.value, "=")
}

// canBeShort reports whether a NIC reads back the same as "model=MAC".
func (p Props) canBeShort() bool {
	return p.nic && p.once("model") && p.once("macaddr") && slices.Contains(nicModels, p.Get("model")) && p.Get("macaddr") != ""
}

// once reports whether exactly one part has the key.
func (p Props) once(key string) bool {
	i := p.index(key)
	return i >= 0 && !slices.ContainsFunc(p.parts[i+1:], func(x part) bool { return x.key == key })
}

// Sorted writes a form for comparing: every key named, in alphabetical order,
// and a MAC in upper case. Booleans and defaults are left alone, since only the
// caller knows which keys have them.
func (p Props) Sorted() string {
	parts := slices.Clone(p.parts)
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.key, b.key) })
	fields := make([]string, len(parts))
	for i, x := range parts {
		if x.key == "macaddr" || x.key == "hwaddr" {
			x.value = strings.ToUpper(x.value)
		}
		fields[i] = x.String()
	}
	return strings.Join(fields, ",")
}

// CheckValue refuses text that cannot be a value in a property string, which
// has no quoting.
func CheckValue(v string) error {
	switch {
	case strings.Contains(v, ","):
		return fmt.Errorf("%q holds a comma, which Proxmox reads as the start of another option; remove it", v)
	case strings.ContainsFunc(v, breaksProps):
		return fmt.Errorf("%q holds a line break or control character, which Proxmox cannot store; remove it", v)
	}
	return nil
}

// CheckBare is [CheckValue] for text that stands without a key, or is one.
func CheckBare(v string) error {
	if strings.Contains(v, "=") {
		return fmt.Errorf(`%q holds "=", which Proxmox reads as the end of an option's name; remove it`, v)
	}
	return CheckValue(v)
}

func breaksProps(r rune) bool {
	return r == ',' || unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp)
}

func escapeWhere(text string, unsafe func(rune) bool) string {
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			b.WriteString(url.QueryEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

package nbsim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// value is one JSON value, as text; the zero value is null. Rows store their
// columns in this form, so a reply is mostly a matter of copying.
type value string

// object is a JSON object, opened by one level.
type object map[string]value

const (
	null        value = ""
	blank       value = `""`
	emptyList   value = "[]"
	emptyObject value = "{}"
	yes         value = "true"
	no          value = "false"
)

func str(s string) value {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return value(`"` + s + `"`)
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return value(bytes.TrimSpace(buf.Bytes()))
}

func num(n int) value { return value(strconv.Itoa(n)) }

func flag(b bool) value { return value(strconv.FormatBool(b)) }

// float prints as Python does: 2 is "2.0".
func float(f float64) value {
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	return value(s)
}

// stamp prints as Python does: with six decimals, or none.
func stamp(t time.Time) value {
	if t.Nanosecond() < int(time.Microsecond) {
		return str(t.Format(time.RFC3339))
	}
	return str(t.Format("2006-01-02T15:04:05.000000Z07:00"))
}

func list(items ...value) value { return listOf(items, func(v value) value { return v }) }

func listOf[T any](items []T, encode func(T) value) value {
	var b strings.Builder
	b.WriteByte('[')
	for i, item := range items {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(encode(item).json())
	}
	b.WriteByte(']')
	return value(b.String())
}

// value encodes the object with its keys in jsonb's order: shortest first.
func (o object) value() value {
	keys := slices.SortedFunc(maps.Keys(o), func(a, b string) int {
		return cmp.Or(len(a)-len(b), strings.Compare(a, b))
	})
	var b strings.Builder
	b.WriteByte('{')
	for i, key := range keys {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(string(str(key)))
		b.WriteByte(':')
		b.WriteString(o[key].json())
	}
	b.WriteByte('}')
	return value(b.String())
}

func (o object) has(key string) bool {
	_, ok := o[key]
	return ok
}

// UnmarshalJSON keeps the text as it came.
func (v *value) UnmarshalJSON(data []byte) error {
	if *v = value(data); *v == "null" {
		*v = null
	}
	return nil
}

func (v value) json() string { return cmp.Or(string(v), "null") }

func (v value) isText() bool   { return v != null && v[0] == '"' }
func (v value) isList() bool   { return v != null && v[0] == '[' }
func (v value) isObject() bool { return v != null && v[0] == '{' }
func (v value) isBool() bool   { return v == yes || v == no }
func (v value) isNumber() bool { return v != null && (v[0] == '-' || v[0] >= '0' && v[0] <= '9') }
func (v value) isInt() bool    { return v.isNumber() && !strings.ContainsAny(string(v), ".eE") }
func (v value) isEmpty() bool  { return v == null || v == blank || v == emptyList || v == emptyObject }

// text is a string's content, and any other value's JSON.
func (v value) text() string {
	if !v.isText() {
		return string(v)
	}
	if !strings.Contains(string(v), `\`) {
		return string(v[1 : len(v)-1])
	}
	var s string
	_ = json.Unmarshal([]byte(v), &s) // checked when the body was read
	return s
}

func (v value) int() int {
	if v == null {
		return 0
	}
	n, _ := strconv.Atoi(v.text())
	return n
}

func (v value) float() float64 {
	f, _ := strconv.ParseFloat(v.text(), 64)
	return f
}

// items is nil for anything but a list with something in it.
func (v value) items() []value {
	var items []value
	if v.isList() && v != emptyList {
		_ = json.Unmarshal([]byte(v), &items) // checked when the body was read
	}
	return items
}

// ids reads a stored list of relations.
func (v value) ids() []int {
	if v.isEmpty() {
		return nil
	}
	var ids []int
	for id := range strings.SplitSeq(string(v[1:len(v)-1]), ",") {
		ids = append(ids, value(id).int())
	}
	return ids
}

// object is empty for anything but an object.
func (v value) object() object {
	o := object{}
	if v.isObject() {
		_ = json.Unmarshal([]byte(v), &o) // checked when the body was read
	}
	return o
}

// canonical is the value as jsonb gives it back: the order of keys is lost.
func (v value) canonical() value {
	switch {
	case v.isText():
		return str(v.text())
	case v.isList():
		return listOf(v.items(), value.canonical)
	case v.isObject():
		o := v.object()
		for key, item := range o {
			o[key] = item.canonical()
		}
		return o.value()
	}
	return v
}

// holdsNUL reports whether a canonical value has a NUL, which jsonb refuses.
func (v value) holdsNUL() bool {
	return strings.Contains(string(v), `\u0000`) && strings.Contains(strings.ReplaceAll(string(v), `\\`, ""), `\u0000`)
}

// pythonType names the value's type as NetBox's messages do.
func (v value) pythonType() string {
	switch {
	case v == null:
		return "NoneType"
	case v.isText():
		return "str"
	case v.isList():
		return "list"
	case v.isObject():
		return "dict"
	case v.isBool():
		return "bool"
	case v.isInt():
		return "int"
	}
	return "float"
}

// parseTime reads the forms of ISO 8601 that clients send. No zone means UTC.
func parseTime(s string) (time.Time, bool) {
	s = strings.Replace(s, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

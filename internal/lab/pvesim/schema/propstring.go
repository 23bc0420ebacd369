package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Values is a parsed property string.
type Values map[string]string

// Parse reads a property string such as "virtio=MAC,bridge=vmbr0". It resolves
// aliases, turns booleans into 0 or 1, and checks the values.
func (o Object) Parse(text string) (Values, error) {
	values, err := o.split(text)
	if err != nil {
		return nil, err
	}
	problems := o.Check(values)
	if len(problems) == 0 {
		return values, nil
	}
	message := "format error"
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		message += "\n" + key + ": " + problems[key]
	}
	return nil, errors.New(message)
}

// Read returns the parts of a stored property string that can be read, with no
// checks: a config file may hold anything.
func (o Object) Read(text string) Values {
	values, _ := o.split(text)
	return values
}

func (o Object) split(text string) (Values, error) {
	values := Values{}
	var first error
	for part := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		if err := o.parsePart(values, part); first == nil {
			first = err
		}
	}
	return values, first
}

func (o Object) parsePart(values Values, part string) error {
	key, value, named := strings.Cut(part, "=")
	if !named {
		if key, value = o.defaultKey(), part; key == "" {
			return errors.New("value without key, but schema does not define a default key")
		}
	}
	if key == "" || value == "" {
		return errors.New("missing key in comma-separated list property")
	}
	if p := o[key]; p.Alias != "" {
		if p.KeyAlias != "" {
			if err := values.add(p.KeyAlias, key); err != nil {
				return err
			}
		}
		key = p.Alias
	}
	if o[key].Type == "boolean" {
		value = normalBoolean(value)
	}
	return values.add(key, value)
}

func (v Values) add(key, value string) error {
	if _, seen := v[key]; seen {
		return fmt.Errorf("duplicate key in comma-separated list property: %s", key)
	}
	v[key] = value
	return nil
}

func normalBoolean(text string) string {
	switch strings.ToLower(text) {
	case "on", "yes", "true":
		return "1"
	case "off", "no", "false":
		return "0"
	}
	return text
}

func (o Object) defaultKey() string {
	for key, p := range o {
		if p.DefaultKey {
			return key
		}
	}
	return ""
}

// Print writes a property string in Proxmox's order: the default key, the
// required keys, then the rest by alphabet.
func (o Object) Print(values Values) string {
	var head, required, optional []string
	rest := maps.Clone(values)
	if key := o.defaultKey(); values[key] != "" {
		part := values[key]
		if alias := o[part]; alias.KeyAlias == key && values[alias.Alias] != "" {
			part += "=" + values[alias.Alias]
			delete(rest, alias.Alias)
		}
		head = append(head, part)
		delete(rest, key)
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		value := rest[key]
		if size, ok := ParseSize(value); ok && o[key].Format.Name == "disk-size" {
			value = FormatSize(size)
		}
		if p, known := o[key]; known && p.required() {
			required = append(required, key+"="+value)
		} else {
			optional = append(optional, key+"="+value)
		}
	}
	return strings.Join(slices.Concat(head, required, optional), ",")
}

const sizeUnits = "KMGT"

var sizeText = regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:([KMGT])(?:iB)?)?$`)

// ParseSize reads a size such as "32G". Without a unit it is in bytes.
func ParseSize(text string) (bytes int64, ok bool) {
	m := sizeText.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	size := scalar(m[1]).number()
	if m[2] != "" {
		size *= float64(int64(1) << (10 * (1 + strings.Index(sizeUnits, m[2]))))
	}
	return int64(size), size < 1<<62
}

// FormatSize writes a size in the largest unit that divides it.
func FormatSize(bytes int64) string {
	unit := ""
	for _, next := range sizeUnits {
		if bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, string(next)
	}
	return strconv.FormatInt(bytes, 10) + unit
}

// SplitList splits a list on commas, semicolons and white space.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \t\r\n"+ListSeparator, r) })
}

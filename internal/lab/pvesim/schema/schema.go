// Package schema checks request parameters the way Proxmox VE does, and reads
// and writes its property strings.
//
// Definitions come from Proxmox's published API description ([Load]) or, for
// the options of guests, from the tables here ([QEMU], [LXC]). It shares no
// code with the product's own parsers, so that a mistake cannot agree with itself.
package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// ListSeparator joins the values of a parameter that was sent more than once.
const ListSeparator = "\x00"

// Property defines one parameter, or one key of a property string.
type Property struct {
	Type       string    `json:"type"`
	Optional   flag      `json:"optional"`
	DefaultKey flag      `json:"default_key"`
	Minimum    scalar    `json:"minimum"`
	Maximum    scalar    `json:"maximum"`
	MinLength  scalar    `json:"minLength"`
	MaxLength  scalar    `json:"maxLength"`
	Enum       []scalar  `json:"enum"`
	Pattern    string    `json:"pattern"`
	Format     Format    `json:"format"`
	Requires   string    `json:"requires"`
	Alias      string    `json:"alias"`
	KeyAlias   string    `json:"keyAlias"`
	Items      *Property `json:"items"`
}

// Format is a named check, or the keys of a property string.
type Format struct {
	Name string
	Keys Object
}

// Object defines a set of parameters. "net[n]" stands for net0, net1 and so on.
type Object map[string]Property

// Problems says what is wrong with each bad parameter.
type Problems map[string]string

// slots is how many options of each numbered family exist.
var slots = map[string]int{
	"net": 32, "ipconfig": 32, "ide": 4, "sata": 6, "scsi": 31, "virtio": 16, "unused": 256, "hostpci": 16,
	"usb": 14, "serial": 4, "parallel": 3, "numa": 8, "virtiofs": 10, "mp": 256, "dev": 256,
}

// Slot splits "net3" into "net" and 3. A name without a number gives "" and -1.
func Slot(name string) (family string, index int) {
	family = strings.TrimRight(name, "0123456789")
	index, err := strconv.Atoi(name[len(family):])
	if err != nil || strconv.Itoa(index) != name[len(family):] {
		return "", -1
	}
	return family, index
}

// Lookup finds the definition of a parameter.
func (o Object) Lookup(name string) (Property, bool) {
	if p, ok := o[name]; ok && !strings.HasSuffix(name, "[n]") {
		return p, true
	}
	family, index := Slot(name)
	p, ok := o[family+"[n]"]
	return p, ok && index < slots[family]
}

// Check returns the problems of a set of values: none if it is valid.
func (o Object) Check(values map[string]string) Problems {
	problems := Problems{}
	for name, p := range o {
		if _, sent := values[name]; !sent && p.required() {
			problems[name] = "property is missing and it is not optional"
		}
	}
	for name, value := range values {
		p, known := o.Lookup(name)
		if !known {
			problems[name] = "property is not defined in schema and the schema does not allow additional properties"
		} else if err := p.check(value); err != nil {
			problems[name] = err.Error()
		} else if _, sent := values[p.Requires]; p.Requires != "" && !sent {
			problems[p.Requires] = fmt.Sprintf("missing property - '%s' requires this property", name)
		}
	}
	return problems
}

func (p Property) required() bool { return !bool(p.Optional) && p.Alias == "" }

var (
	integerText = regexp.MustCompile(`^[+-]?\d+$`)
	numberText  = regexp.MustCompile(`^[+-]?(\d+\.\d+|\d+\.|\.\d+|\d+)([eE][+-]?\d+)?$`)
)

func (p Property) check(value string) error {
	if p.Type == "array" {
		return p.checkItems(value)
	}
	if err := p.checkType(value); err != nil {
		return err
	}
	if err := p.Format.check(value); err != nil {
		return fmt.Errorf("invalid format - %w", err)
	}
	if p.Enum != nil && !slices.Contains(p.Enum, scalar(value)) {
		return fmt.Errorf("value '%s' does not have a value in the enumeration '%s'", value, join(p.Enum, ", "))
	}
	if p.Pattern != "" && !perlPattern(p.Pattern).MatchString(value) {
		return errors.New("value does not match the regex pattern")
	}
	return p.checkBounds(value)
}

func (p Property) checkItems(value string) error {
	if p.Items == nil {
		return nil
	}
	for item := range strings.SplitSeq(value, ListSeparator) {
		if err := p.Items.check(item); err != nil {
			return err
		}
	}
	return nil
}

func (p Property) checkType(value string) error {
	ok := true
	switch p.Type {
	case "boolean":
		ok = value == "0" || value == "1"
	case "integer":
		ok = integerText.MatchString(value)
	case "number":
		ok = numberText.MatchString(value)
	default:
		takesSeveral := strings.HasSuffix(p.Format.Name, "-list") || strings.Contains(p.Pattern, `\0`)
		if strings.Contains(value, ListSeparator) && !takesSeveral {
			return errors.New("type check ('string') failed - got ARRAY")
		}
	}
	if !ok {
		return fmt.Errorf("type check ('%s') failed - got '%s'", p.Type, value)
	}
	return nil
}

func (p Property) checkBounds(value string) error {
	number, length := scalar(value).number(), float64(utf8.RuneCountInString(value))
	switch {
	case p.MaxLength != "" && length > p.MaxLength.number():
		return fmt.Errorf("value may only be %s characters long", p.MaxLength)
	case p.MinLength != "" && length < p.MinLength.number():
		return fmt.Errorf("value must be at least %s characters long", p.MinLength)
	case p.Type != "integer" && p.Type != "number":
		return nil
	case p.Maximum != "" && number > p.Maximum.number():
		return fmt.Errorf("value must have a maximum value of %s", p.Maximum)
	case p.Minimum != "" && number < p.Minimum.number():
		return fmt.Errorf("value must have a minimum value of %s", p.Minimum)
	}
	return nil
}

var (
	patterns sync.Map
	// Go counts repeats only to 1,000, so the one longer bound is dropped.
	perlDialect = strings.NewReplacer(`{0,4096}`, `*`, `(?^:`, `(?:`, `(?^i:`, `(?i:`, `{,`, `{0,`, `\0`, `\x00`)
)

// perlPattern compiles a schema's pattern, anchored as Proxmox anchors it.
func perlPattern(source string) *regexp.Regexp {
	compiled, ok := patterns.Load(source)
	if !ok {
		compiled, _ = patterns.LoadOrStore(source, regexp.MustCompile("^"+perlDialect.Replace(source)+"$"))
	}
	return compiled.(*regexp.Regexp)
}

func join(values []scalar, separator string) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = string(v)
	}
	return strings.Join(texts, separator)
}

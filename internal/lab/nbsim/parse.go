package nbsim

import (
	"encoding/hex"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// complain refuses a field's value.
func complain(format string, args ...any) (stored, complaint value) {
	return null, list(str(fmt.Sprintf(format, args...)))
}

func (c *call) parseField(f *field, in value) (stored, complaint value) {
	switch {
	case in == null && f.isNullable:
		return null, null
	case in == null && f.kind != kindChoice:
		return complain("This field may not be null.")
	}
	return f.parse(c, f, in)
}

// pythonSpace is what Python's strip removes.
func pythonSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

func parseText(_ *call, f *field, in value) (stored, complaint value) {
	if !in.isText() && !in.isNumber() {
		return complain("Not a valid string.")
	}
	s := strings.TrimFunc(in.text(), pythonSpace)
	switch {
	case s == "" && f.isRequired:
		return complain("This field may not be blank.")
	case s != "" && f.pattern != nil && !f.pattern.MatchString(s):
		return complain("%s", f.mismatch)
	case f.limit > 0 && utf8.RuneCountInString(s) > f.limit:
		return complain("Ensure this field has no more than %d characters.", f.limit)
	case strings.ContainsRune(s, 0):
		return complain("Null characters are not allowed.")
	}
	return str(s), null
}

func parseInteger(_ *call, f *field, in value) (stored, complaint value) {
	n, err := strconv.ParseFloat(strings.TrimSpace(in.text()), 64)
	switch {
	case err != nil || n != math.Trunc(n):
		return complain("A valid integer is required.")
	case n < f.min:
		return complain("Ensure this value is greater than or equal to %.0f.", f.min)
	case n > f.max:
		return complain("Ensure this value is less than or equal to %.0f.", f.max)
	}
	return num(int(n)), null
}

func decimalParser(digits, places int) parser {
	return func(_ *call, f *field, in value) (stored, complaint value) {
		n, err := strconv.ParseFloat(strings.TrimSpace(in.text()), 64)
		whole, fraction, _ := strings.Cut(strconv.FormatFloat(math.Abs(n), 'f', -1, 64), ".")
		switch {
		case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
			return complain("A valid number is required.")
		case len(whole)+len(fraction) > digits:
			return complain("Ensure that there are no more than %d digits in total.", digits)
		case len(fraction) > places:
			return complain("Ensure that there are no more than %d decimal places.", places)
		case len(whole) > digits-places:
			return complain("Ensure that there are no more than %d digits before the decimal point.", digits-places)
		case n < f.min:
			return complain("Ensure this value is greater than or equal to %v.", f.min)
		}
		return float(n), null
	}
}

func parseBool(_ *call, _ *field, in value) (stored, complaint value) {
	switch strings.ToLower(in.text()) {
	case "true", "t", "yes", "y", "on", "1":
		return yes, null
	case "false", "f", "no", "n", "off", "0":
		return no, null
	}
	return complain("Must be a valid boolean.")
}

func parseChoice(c *call, f *field, in value) (stored, complaint value) {
	switch {
	case in.isList() || in.isObject():
		return complain(`Value must be passed directly (e.g. "foo": 123); do not use a dictionary or list.`)
	case in.isEmpty() && f.isNullable:
		return null, null
	case in.isEmpty():
		return complain("This field may not be blank.")
	}
	if _, ok := c.option(f, in.text()); !ok {
		return complain("%s is not a valid choice.", in.text())
	}
	return str(in.text()), null
}

func (s *schema) option(f *field, name string) (option, bool) {
	for _, o := range f.choices {
		if o.value == name && o.covers(s.release) {
			return o, true
		}
	}
	return option{}, false
}

func parseMoment(_ *call, _ *field, in value) (stored, complaint value) {
	t, ok := parseTime(in.text())
	if !ok {
		return complain("Datetime has wrong format. Use one of these formats instead: YYYY-MM-DDThh:mm[:ss[.uuuuuu]][+HH:MM|-HH:MM|Z].")
	}
	return stamp(t.UTC()), null
}

func parseDocument(_ *call, _ *field, in value) (stored, complaint value) {
	return in.canonical(), null
}

func notAList(in value) (stored, complaint value) {
	return complain(`Expected a list of items but got type "%s".`, in.pythonType())
}

func parseArray(_ *call, f *field, in value) (stored, complaint value) {
	if !in.isList() {
		return notAList(in)
	}
	if in = in.canonical(); in == emptyList && f.isRequired {
		return complain("This list may not be empty.")
	}
	for i, item := range in.items() {
		if len(f.choices) > 0 && !slices.ContainsFunc(f.choices, func(o option) bool { return o.value == item.text() }) {
			return null, object{strconv.Itoa(i): list(str(fmt.Sprintf("%q is not a valid choice.", item.text())))}.value()
		}
	}
	return in, null
}

func parseTypeName(c *call, f *field, in value) (stored, complaint value) {
	name := in.text()
	if !in.isText() || strings.Count(name, ".") != 1 {
		return complain("Invalid value. Specify a content type as '<app_label>.<model_name>'.")
	}
	_, allowed := c.option(f, name)
	// Releases 4.6.0 to 4.6.5 take any type that exists.
	if len(f.choices) == 0 || c.release >= v46 && c.release < v46+6 && !allowed {
		allowed = c.byLabel[name] != nil
	}
	if !allowed {
		return complain("Invalid content type: %s", name)
	}
	return str(name), null
}

func parseTypeNames(c *call, f *field, in value) (stored, complaint value) {
	if !in.isList() {
		return notAList(in)
	}
	names := in.items()
	for i, name := range names {
		if names[i], complaint = parseTypeName(c, f, name); complaint != null {
			return null, complaint
		}
	}
	slices.Sort(names)
	return list(slices.Compact(names)...), null
}

// parseNetwork reads an address; one without a mask is a single host.
func parseNetwork(s string) (netip.Prefix, bool) {
	if host, err := netip.ParseAddr(s); err == nil && host.Zone() == "" {
		return netip.PrefixFrom(host, host.BitLen()), true
	}
	p, err := netip.ParsePrefix(s)
	return p, err == nil
}

// network reads a stored address or prefix.
func (v value) network() netip.Prefix {
	p, _ := parseNetwork(v.text())
	return p
}

func parseAddress(_ *call, f *field, in value) (stored, complaint value) {
	p, ok := parseNetwork(strings.TrimSpace(in.text()))
	switch {
	case !ok && f.name == "prefix":
		return complain("Invalid IP prefix format: %s", in.text())
	case !ok:
		return complain("Invalid IP address format: %s", in.text())
	case f.name == "prefix" && p != p.Masked():
		return complain("%s is not a valid prefix. Did you mean %s?", p, p.Masked())
	}
	return str(p.String()), null
}

// normalMAC is as lenient as NetBox: one, two, three or six groups of hex
// digits, each of which may lack its leading zeros. So bc:24:11 is a MAC.
func normalMAC(s string) (string, bool) {
	groups := strings.Split(strings.NewReplacer("-", ":", ".", ":").Replace(strings.TrimSpace(s)), ":")
	if 6%len(groups) != 0 || len(groups) == 1 && len(groups[0]) < 11 {
		return "", false
	}
	var mac net.HardwareAddr
	for _, group := range groups {
		bytes, err := hex.DecodeString(strings.Repeat("0", max(12/len(groups)-len(group), 0)) + group)
		if mac = append(mac, bytes...); err != nil || group == "" {
			return "", false
		}
	}
	return strings.ToUpper(mac.String()), len(mac) == 6
}

func parseMAC(_ *call, _ *field, in value) (stored, complaint value) {
	mac, ok := normalMAC(in.text())
	if !ok {
		return complain("Invalid MAC address format: %s", in.text())
	}
	return str(mac), null
}

// parseRef takes an id, or attributes that single out one row.
func parseRef(c *call, f *field, in value) (stored, complaint value) {
	m := c.byLabel[f.target]
	attributes := in.object()
	if len(attributes) == 1 && attributes.has("id") && c.find(m, attributes["id"].int()) != nil {
		return num(attributes["id"].int()), null
	}
	if in.isObject() {
		return c.findByAttributes(f.target, flatten("", attributes))
	}
	id, err := strconv.Atoi(in.text())
	if err != nil {
		return complain("Related objects must be referenced by numeric ID or by dictionary of attributes. "+
			"Received an unrecognized value: %s", in.text())
	}
	if c.find(m, id) == nil {
		return complain("Related object not found using the provided numeric ID: %d", id)
	}
	return num(id), null
}

func (c *call) findByAttributes(label string, attributes object) (stored, complaint value) {
	var found []*row
	for r := range c.all(label) {
		if c.satisfies(r, attributes) && (c.release < v46+6 || c.may("view", r)) {
			found = append(found, r)
		}
	}
	if len(found) == 1 {
		return num(found[0].id), null
	}
	shown := strings.NewReplacer(`":`, "': ", `,"`, ", '", `"`, "'").Replace(string(attributes.value()))
	if len(found) > 1 {
		return complain("Multiple objects match the provided attributes: %s", shown)
	}
	return complain("Related object not found using the provided attributes: %s", shown)
}

// flatten turns {"site": {"slug": x}} into {"site__slug": x}.
func flatten(prefix string, nested object) object {
	flat := object{}
	for key, v := range nested {
		if !v.isObject() {
			flat[prefix+key] = v
			continue
		}
		for inner, v := range flatten(prefix+key+"__", v.object()) {
			flat[inner] = v
		}
	}
	return flat
}

func idSet(ids []int) value {
	slices.Sort(ids)
	return listOf(slices.Compact(ids), num)
}

// parseMany takes bare ids only.
func parseMany(c *call, f *field, in value) (stored, complaint value) {
	if !in.isList() {
		return notAList(in)
	}
	var ids []int
	for _, item := range in.items() {
		id, err := strconv.Atoi(item.text())
		if err != nil {
			return complain("Incorrect type. Expected pk value, received %s.", item.pythonType())
		}
		if c.find(c.byLabel[f.target], id) == nil {
			return complain(`Invalid pk "%d" - object does not exist.`, id)
		}
		ids = append(ids, id)
	}
	return idSet(ids), null
}

// parseTags takes ids or attributes, and never makes a tag.
func parseTags(c *call, f *field, in value) (stored, complaint value) {
	if !in.isList() {
		_, complaint = notAList(in)
		return null, object{c.nonField(): complaint}.value()
	}
	var ids []int
	for _, item := range in.items() {
		id, complaint := parseRef(c, f, item)
		if complaint != null {
			return null, complaint
		}
		ids = append(ids, id.int())
	}
	return idSet(ids), null
}

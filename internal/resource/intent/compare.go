package intent

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/proxmox"
)

// Normal is a value of either side in the form in which they are compared.
func (o *Option) Normal(value string) string {
	if value = strings.TrimSpace(value); value == "" {
		return ""
	}
	switch o.Type {
	case Bool:
		flag, _ := proxmox.ParseBool(value)
		return Digit(flag)
	case Integer, Number, Size:
		if n, err := strconv.ParseFloat(value, 64); err == nil {
			return strconv.FormatFloat(n, 'f', -1, 64)
		}
	case List:
		words := SplitList(value)
		if o.Enum != nil || o.Unordered {
			slices.Sort(words)
		}
		return strings.Join(words, o.Separator)
	case Address:
		if addr, err := netip.ParseAddr(value); err == nil {
			return addr.String()
		}
	}
	return value
}

// pinned is the version that Proxmox adds to a Windows VM's machine type.
var pinned = regexp.MustCompile(`^pc-(q35|i440fx)-[0-9.]+(\+pve\d+)?$`)

// IsPinned reports whether a machine type is another with the version that Proxmox adds.
func IsPinned(before, after string) bool {
	machine := Option{Key: "machine", Type: Properties, Bare: "type"}
	return after != "" && machine.Alike(after, cmp.Or(before, "pc"))
}

// Alike reports whether Proxmox's value does what the context's asks.
func (o *Option) Alike(have, want string) bool {
	switch {
	case want == "":
		// Null asks for the option to go, even if it says only the default.
		return have == ""
	case have == "":
		have = o.Normal(o.Default)
	}
	if o.Type != Properties {
		return have == want
	}
	a, b := proxmox.ParseProps(have, o.bare()), proxmox.ParseProps(want, o.bare())
	if m := pinned.FindStringSubmatch(a.Get("type")); m != nil && o.Key == "machine" && !pinned.MatchString(b.Get("type")) {
		a = a.With("type", strings.Replace(m[1], "i440fx", "pc", 1))
	}
	return plain(a).Sorted() == plain(b).Sorted()
}

func (o *Option) bare() string { return cmp.Or(o.Bare, "value") }

// plain spells each boolean as a digit.
func plain(props proxmox.Props) proxmox.Props {
	for _, key := range props.Keys() {
		if flag, ok := proxmox.ParseBool(props.Get(key)); ok {
			props = props.With(key, Digit(flag))
		}
	}
	return props
}

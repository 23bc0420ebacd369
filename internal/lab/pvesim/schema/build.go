package schema

import (
	"maps"
	"strconv"
	"strings"
)

// These build optional properties for the tables in this package.

var (
	text    = Property{Type: "string", Optional: true}
	boolean = Property{Type: "boolean", Optional: true}
	amount  = Property{Type: "number", Optional: true, Minimum: "0"}
)

func atLeast(minimum int) Property {
	return Property{Type: "integer", Optional: true, Minimum: scalar(strconv.Itoa(minimum))}
}

func between(minimum, maximum int) Property { return atLeast(minimum).upTo(maximum) }

func oneOf(words string) Property {
	p := text
	for word := range strings.FieldsSeq(words) {
		p.Enum = append(p.Enum, scalar(word))
	}
	return p
}

func formatted(name string) Property {
	return Property{Type: "string", Optional: true, Format: Format{Name: name}}
}

func patterned(pattern string) Property {
	return Property{Type: "string", Optional: true, Pattern: "(?:" + pattern + ")"}
}

func keyed(keys Object) Property {
	return Property{Type: "string", Optional: true, Format: Format{Keys: keys}}
}

func (p Property) upTo(maximum int) Property { p.Maximum = scalar(strconv.Itoa(maximum)); return p }
func (p Property) long(limit int) Property   { p.MaxLength = scalar(strconv.Itoa(limit)); return p }
func (p Property) needed() Property          { p.Optional = false; return p }
func (p Property) bare() Property            { p.DefaultKey = true; return p }
func (p Property) with(other string) Property {
	p.Requires = other
	return p
}

// each defines several names alike.
func each(names string, p Property) Object {
	o := Object{}
	for name := range strings.FieldsSeq(names) {
		o[name] = p
	}
	return o
}

func merge(objects ...Object) Object {
	all := Object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

// Guest is the options of one kind of guest, and the parameters of the calls that take them.
type Guest struct {
	Options Object
	Create  Object
	Update  Object
}

// Keys returns the keys of an option that is a property string, or nil.
func (g Guest) Keys(option string) Object {
	p, _ := g.Options.Lookup(option)
	return p.Format.keys()
}

// Parse returns what can be read of an option's value.
func (g Guest) Parse(option, value string) Values {
	return g.Keys(option).Read(value)
}

var (
	guestPath = Object{"node": formatted("pve-node").needed(), "vmid": between(100, 999999999).needed()}
	editing   = merge(guestPath, each("delete revert", formatted("pve-configid-list")), Object{"digest": text.long(40)})
	creating  = merge(guestPath, each("force start unique", boolean), Object{
		"bwlimit": amount, "pool": formatted("pve-poolid"), "storage": formatted("pve-storage-id"),
	})
	commonOptions = merge(each("onboot protection template", boolean), Object{
		"description": text.long(8192),
		"hookscript":  formatted("pve-volume-id"),
		"startup":     formatted("pve-startup-order"),
		"tags":        formatted("pve-tag-list"),
	})
)

// Extra defines the calls that the published description at hand leaves out, by method and path.
var Extra = map[string]Object{
	"GET /nodes/{node}/firewall/rules":                {"node": text},
	"GET /nodes/{node}/time":                          {"node": text},
	"POST /nodes/{node}/qemu/{vmid}/agent/exec":       merge(guestPath, Object{"command": {Type: "array"}, "input-data": text}),
	"GET /nodes/{node}/qemu/{vmid}/agent/exec-status": merge(guestPath, Object{"pid": atLeast(0).needed()}),
	"GET /nodes/{node}/qemu/{vmid}/agent/file-read":   merge(guestPath, Object{"file": text.needed()}),

	"GET /cluster/sdn/controllers":                 {"type": text, "running": boolean, "pending": boolean},
	"POST /cluster/sdn/controllers":                {"controller": text.needed(), "type": oneOf("bgp evpn faucet isis").needed(), "asn": atLeast(0), "peers": text},
	"DELETE /cluster/sdn/controllers/{controller}": {"controller": text.needed()},
	"GET /cluster/sdn/fabrics/all":                 {"running": boolean, "pending": boolean},
}

// Without returns a copy that lacks the named parameters.
func (o Object) Without(names ...string) Object {
	rest := maps.Clone(o)
	for _, name := range names {
		delete(rest, name)
	}
	return rest
}

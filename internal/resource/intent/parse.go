package intent

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// MaxContext is the most JSON that one object's context may hold under pvebox's key.
const MaxContext = 1 << 20

// Object is a JSON object whose values are not read yet.
type Object map[string]json.RawMessage

// AsObject reads a JSON object. It is false for any other value.
func AsObject(raw json.RawMessage) (Object, bool) {
	var object Object
	return object, json.Unmarshal(raw, &object) == nil && object != nil
}

// IsNull reports whether a value is null or missing.
func IsNull(raw json.RawMessage) bool {
	return len(raw) == 0 || strings.TrimSpace(string(raw)) == "null"
}

// Parse reads the value of the context's key, named root, for a kind of guest.
// It returns the faults all at once, up to [model.MaxFaults].
func Parse(raw json.RawMessage, root string, kind model.Kind) (Guest, []Problem) {
	p := parser{faults: faults{root: root}, kind: kind, found: map[string]Setting{}, guest: Guest{Drift: map[string]model.Policy{}}}
	top := p.object("", raw)
	dropProxbox(top)
	p.section(top)
	if own, ok := AsObject(top[string(kind)]); ok {
		p.root += "." + string(kind)
		p.section(own)
	}
	p.readServices()
	p.guest.Settings = slices.SortedFunc(maps.Values(p.found), inTableOrder)
	return p.guest, capped(p.problems, root)
}

// dropProxbox removes what an old netbox-proxbox wrote under the same key. It
// describes the guest, and is no intent.
func dropProxbox(top Object) {
	if top["url"] != nil && top["id"] != nil && top["type"] != nil {
		for _, key := range []string{"name", "url", "id", "node", "type", "memory", "disk", "vcpu"} {
			delete(top, key)
		}
	}
}

type parser struct {
	kind     model.Kind
	found    map[string]Setting
	services map[*Resource]serviceValue
	guest    Guest
	faults
}

func (p *parser) section(section Object) {
	for _, key := range slices.Sorted(maps.Keys(section)) {
		switch value := section[key]; {
		case key == string(vm), key == string(container):
			p.object(key, value)
		case slices.Contains(NodeKeys, key):
		case key == GuestConfigDrive.Key:
			p.configDrive(value)
		case serviceAt(key) != nil:
			p.service(serviceAt(key), value)
		case key == "on_drift":
			p.problems = append(p.problems, ParseDrift(value, p.root+".on_drift", p.guest.Drift, isGuestField)...)
		default:
			p.walk("", key, value)
		}
	}
}

// walk reads a value, which is either an option's or holds more keys.
func (p *parser) walk(parent, key string, raw json.RawMessage) {
	if tooMany(p.problems) {
		return
	}
	path := strings.TrimPrefix(parent+"."+key, ".")
	if strings.Contains(key, ".") {
		p.fail(path, "no key has a dot in it; nest the keys, and for extra see the field reference")
		return
	}
	raw = expand(path, raw)
	children, isObject := AsObject(raw)
	switch {
	case isObject && holdsKeys(path):
		for _, child := range slices.Sorted(maps.Keys(children)) {
			p.walk(path, child, children[child])
		}
	case p.leaf(path, raw):
	case !holdsKeys(path):
		p.fail(path, unknown(parent, key))
	case !IsNull(raw):
		p.fail(path, "it must be an object of keys and values")
	}
}

// leaf reads an option's value, and reports whether the path is one's.
func (p *parser) leaf(path string, raw json.RawMessage) bool {
	var failure error
	known, suitsOther := false, false
	for i := range Options {
		option := &Options[i]
		slot, ok := option.match(path)
		if !ok {
			continue
		}
		known = true
		switch value, err := option.Read(raw); {
		case !option.For(p.kind):
			suitsOther = suitsOther || err == nil
		case err == nil:
			p.set(Setting{Option: option, Name: path, Slot: slot, Value: value})
			return true
		default:
			failure = err
		}
	}
	// One site's context reaches VMs and containers alike.
	if failure != nil && !suitsOther {
		p.fail(path, failure.Error())
	} else if known && !IsNull(raw) {
		p.guest.Foreign = append(p.guest.Foreign, path)
	}
	return known
}

func (p *parser) set(s Setting) {
	if s.Type == Removal {
		maps.DeleteFunc(p.found, func(name string, _ Setting) bool { return strings.HasPrefix(name, s.Name+".") })
	} else if i := strings.LastIndexByte(s.Name, '.'); i > 0 {
		delete(p.found, s.Name[:i])
	}
	p.found[s.Name] = s
}

// holdsKeys reports whether a path leads to options.
func holdsKeys(path string) bool { return len(childrenOf(path)) > 0 }

// optionPaths has the keys of each option's path.
var optionPaths = lo.Map(Options, func(option Option, _ int) []string { return strings.Split(option.Path, ".") })

// childrenOf lists the keys that may follow a path, with a sample for a slot.
func childrenOf(parent string) []string {
	var keys []string
	have := strings.Split(parent, ".")
	if parent == "" {
		have = nil
	}
	for n := range Options {
		option, want := &Options[n], optionPaths[n]
		fits := len(want) > len(have)
		for i := 0; fits && i < len(have); i++ {
			fits = want[i] == have[i] || want[i] == "*" && matches(option.Slots, have[i])
		}
		if fits {
			keys = append(keys, strings.Replace(want[len(have)], "*", option.Slot, 1))
		}
	}
	return lo.Uniq(keys)
}

// expand rewrites the other ways in which a value may be given.
func expand(path string, raw json.RawMessage) json.RawMessage {
	var text string
	expanded := Object{}
	switch source, isObject := AsObject(raw); {
	case path == "features" && json.Unmarshal(raw, &text) == nil && text != "":
		props := proxmox.ParseProps(text, "features")
		for _, key := range props.Keys() {
			expanded[key], _ = json.Marshal(props.Get(key)) // A text always marshals.
		}
	case path == "source" && isObject:
		// "image: {url: ..., checksum: ...}" says the same as those keys beside "image".
		for _, key := range slices.Sorted(maps.Keys(source)) {
			file, nested := AsObject(source[key])
			if expanded[key] = source[key]; !nested || !slices.Contains([]string{"iso", "image", "template"}, key) {
				continue
			}
			if expanded[key] = file["name"]; IsNull(file["name"]) {
				expanded[key] = file["url"]
			}
			delete(file, "name")
			maps.Copy(expanded, file)
		}
	default:
		return raw
	}
	raw, _ = json.Marshal(expanded) // It holds only what was valid JSON.
	return raw
}

// homes are keys that people try, whose values live elsewhere.
var homes = []struct{ pattern, home string }{
	{`name|hostname`, "the row's name"},
	{`memory`, "the row's memory"},
	{`cores|vcpus`, "the row's vCPUs"},
	{`description`, "the row's comments"},
	{`tags`, "the row's tags"},
	{`vmid`, "the custom field pvebox_vmid"},
	{`pool`, "the custom field pvebox_pool"},
	{`template`, "the custom field pvebox_kind, or in source.template"},
	{`running|state`, "the row's status"},
	{`ostemplate`, "source.template"},
	{`ciuser|cipassword|sshkeys|password|ssh_keys`, "cloud_init"},
	{`nesting|keyctl|fuse`, "features"},
	{`net\d+|ipconfig\d+|tag|trunks|vlan|mtu|macaddr|hwaddr|mac|bridge|link_down`, "an interface row and its addresses, with the rest under networks"},
	{`(scsi|virtio|ide|sata|efidisk|tpmstate|mp)\d+|rootfs|size|storage`, "a virtual disk row, with the rest under disks or mounts"},
}

var dangerous = regexp.MustCompile(`^(args|hookscript|lxc|unused\d+|delete|force|revert|lock|skiplock|vmstate|cdrom|entrypoint|env|dev\d+|digest)$`)

func unknown(parent, key string) string {
	if dangerous.MatchString(key) {
		return "pvebox never sets this, as it can run code or free a volume; set it in Proxmox"
	}
	for _, h := range homes {
		if matches(h.pattern, key) && (parent == "" || parent == "extra" || strings.Contains(parent, ".")) {
			return "this value lives in " + h.home
		}
	}
	if parent == "extra" && slices.Contains(childrenOf(""), key) {
		return "this option has a key of its own; move it out of extra"
	}
	choices := childrenOf(parent)
	if parent == "" {
		choices = slices.Concat(choices, serviceKeys(), NodeKeys, []string{"on_drift", GuestConfigDrive.Key, string(vm), string(container)})
	}
	return "unknown key; " + model.Suggest(model.Cut(key, 64), choices)
}

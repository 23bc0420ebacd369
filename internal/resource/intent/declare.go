package intent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// NodeFields are the names in on_drift for what lives on a node's interface rows.
var NodeFields = []string{"interfaces", "present", "lag", "bridge", "mtu", "cidr", "cidr6"}

// ParseNode reads the value of the context's key, named root, for a node. It
// returns the faults as [Parse] does, beside the entries that have none.
func ParseNode(raw json.RawMessage, root string) (Declared, []Problem) {
	r := reader{faults: faults{root: root}, table: NodeResources}
	top := r.object("", raw)
	dropProxbox(top)
	own := r.object("node", top["node"])
	r.known(own, "node", nil)
	r.known(top, "", isGuestKey)
	for key, value := range own {
		top[key] = Overlay(top[key], value)
	}
	return r.read(top, func(name string) bool {
		// One site's context reaches its guests too.
		known, _ := isGuestField(name)
		return known || slices.Contains(NodeFields, name)
	})
}

// ParseCluster reads pvebox_resources, named root, as [ParseNode] reads a context.
func ParseCluster(raw json.RawMessage, root string) (Declared, []Problem) {
	r := reader{faults: faults{root: root}, table: ClusterResources}
	top := r.object("", raw)
	r.known(top, "", nil)
	return r.read(top, func(string) bool { return false })
}

func isGuestKey(key string) bool {
	return slices.Contains([]string{"node", string(vm), string(container), GuestConfigDrive.Key}, key) || holdsKeys(key) || serviceAt(key) != nil ||
		slices.ContainsFunc(Options, func(o Option) bool { _, ok := o.match(key); return ok })
}

// configDrive reads a guest's config_drive, which means nothing to a container.
func (p *parser) configDrive(raw json.RawMessage) {
	if p.kind != vm {
		return
	}
	r := reader{faults: faults{root: p.root}}
	r.entries(GuestConfigDrive, raw)
	p.guest.ConfigDrive, p.problems = r.found, append(p.problems, r.problems...)
}

func sortedKeys[M ~map[string]V, V string | json.RawMessage](m M) []string {
	return slices.Sorted(maps.Keys(m))
}

// reader reads the entries of a table of resources.
type reader struct {
	table []*Resource
	found []Entry
	faults
}

func (r *reader) keys() []string {
	return append([]string{"on_drift"}, lo.Map(r.table, func(resource *Resource, _ int) string { return resource.Key })...)
}

// known finds fault with each key that is neither the table's nor ignored.
func (r *reader) known(section Object, path string, ignored func(string) bool) {
	for _, key := range sortedKeys(section) {
		if !tooMany(r.problems) && !slices.Contains(r.keys(), key) && (ignored == nil || !ignored(key)) {
			r.fail(strings.TrimPrefix(path+"."+key, "."), "unknown key; "+model.Suggest(model.Cut(key, 64), r.keys()))
		}
	}
}

func (r *reader) read(top Object, isField func(string) bool) (Declared, []Problem) {
	for _, resource := range r.table {
		r.entries(resource, top[resource.Key])
	}
	drift := map[string]model.Policy{}
	problems := ParseDrift(top["on_drift"], r.root+".on_drift", drift, func(name string) (bool, []string) {
		key, _, _ := strings.Cut(name, ".")
		return isField(name) || slices.ContainsFunc(r.table, func(t *Resource) bool { return t.Key == key || t.Attribute(name) != nil }), r.keys()[1:]
	})
	problems = capped(append(r.problems, problems...), r.root)
	return Declared{Entries: r.found, Drift: drift, Faults: problems}, problems
}

func (r *reader) entries(resource *Resource, raw json.RawMessage) {
	from, faults := len(r.found), len(r.problems)
	var list []json.RawMessage
	switch byName, isObject := AsObject(raw); {
	case IsNull(raw):
	case resource.Single:
		r.entry(resource, resource.Key, raw, "")
	case json.Unmarshal(raw, &list) == nil:
		for i, item := range list {
			r.entry(resource, fmt.Sprintf("%s[%d]", resource.Key, i), item, "")
		}
	case isObject && resource.KeyedBy != "":
		for _, name := range sortedKeys(byName) {
			// Null takes back an entry of a context below.
			if !IsNull(byName[name]) {
				r.entry(resource, resource.Key+"."+name, byName[name], name)
			}
		}
	default:
		r.fail(resource.Key, fmt.Sprintf(`it must be a list, such as [{%q: %s}]`, resource.Attributes[0].Path, resource.Attributes[0].Sample))
	}
	slices.SortStableFunc(r.found[from:], func(a, b Entry) int { return cmp.Compare(a.ID(), b.ID()) })
	for i := faults; resource.Apart && i < len(r.problems); i++ {
		r.problems[i].Within = resource
	}
}

// nested reads an attribute that has entries of its own.
func (r *reader) nested(e *Entry, option *Option, path string, raw json.RawMessage) {
	of := *option.Of
	if of.Key = option.Path; of.Single {
		raw = of.longForm(raw)
	}
	inner := reader{faults: faults{root: strings.TrimPrefix(r.root+"."+path, ".")}}
	inner.entries(&of, raw)
	e.Nested, r.problems = lo.Assign(e.Nested, map[string][]Entry{option.Path: inner.found}), append(r.problems, inner.problems...)
}

func (r *reader) entry(resource *Resource, path string, raw json.RawMessage, name string) {
	if tooMany(r.problems) {
		return
	}
	e, faults := Entry{Resource: resource, Values: Values{}}, len(r.problems)
	object := r.object(path, raw)
	if name != "" && object[resource.KeyedBy] == nil {
		object[resource.KeyedBy] = JSON(name)
	}
	for _, key := range sortedKeys(object) {
		if option := resource.Attribute(key); option != nil && option.Type == Nested {
			r.nested(&e, option, path, object[key])
		} else if err := e.set(key, object[key]); err != nil {
			r.fail(path+"."+key, err.Error())
		}
		if tooMany(r.problems) {
			return
		}
	}
	if len(r.problems) > faults {
		return
	}
	switch err := e.complete(); {
	case err != nil:
		r.fail(path, err.Error())
	case resource.Identity != nil && slices.ContainsFunc(r.found, func(other Entry) bool { return other.Field() == e.Field() }):
		r.fail(path, "the "+e.String()+" is there twice; take one out")
	default:
		r.found = append(r.found, e)
	}
}

func (e *Entry) set(key string, raw json.RawMessage) (err error) {
	switch option := e.Attribute(key); {
	case e.Homes[key] != "":
		return fmt.Errorf("this value lives in %s", e.Homes[key])
	case option == nil && key == purged.Path && e.Resource == DNS:
		return fmt.Errorf("a node always has its %s, so it cannot be purged; take the key out", e.Noun)
	case option == nil:
		names := lo.Map(e.Attributes, func(a Option, _ int) string { return a.Path })
		return fmt.Errorf("unknown key; %s", model.Suggest(model.Cut(key, 64), names))
	case option.Type != Files:
		e.Values[key], err = option.Read(raw)
	case !IsNull(raw) && json.Unmarshal(raw, &e.Files) != nil:
		return fmt.Errorf("it must map each file's path to its text, such as %s", option.Sample)
	}
	return err
}

func (e *Entry) complete() error {
	for _, name := range e.Required {
		option := e.Attribute(name)
		has := e.Values[name] != "" || option.Type == Files && len(e.Files) > 0 || len(e.Nested[name]) > 0
		if !has && (!e.Purged() || slices.Contains(e.Identity, name)) {
			return fmt.Errorf("it needs %s, such as %s", name, option.Sample)
		}
	}
	if e.check == nil {
		return nil
	}
	return e.check(e)
}

package intent

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// Services are the keys of a guest's context that are no options of its config.
// Each is merged by a kind of the registry.
var Services = []*Resource{
	HA, Replication,
	Backup, Firewall}

// serviceAt returns the service with a key, or nil.
func serviceAt(key string) *Resource {
	return lo.FindOrElse(Services, nil, func(r *Resource) bool { return r.Key == key })
}

func serviceKeys() []string {
	return lo.Map(Services, func(r *Resource, _ int) string { return r.Key })
}

// isServiceField reports whether a name is that of a service, or of one of its attributes.
func isServiceField(name string) bool {
	key, attribute, _ := strings.Cut(name, ".")
	r := serviceAt(key)
	return r != nil && (attribute == "" || r.Attribute(attribute) != nil)
}

// service reads a service's key, as far as the sections so far have given it.
func (p *parser) service(r *Resource, raw json.RawMessage) {
	if p.services == nil {
		p.services = map[*Resource]serviceValue{}
	}
	p.services[r] = serviceValue{p.root, Overlay(p.services[r].raw, r.longForm(raw))}
}

// serviceValue is a service's key, with the section that had the last word.
type serviceValue struct {
	root string
	raw  json.RawMessage
}

func (p *parser) readServices() {
	for _, service := range Services {
		value, there := p.services[service]
		if !there {
			continue
		}
		r := reader{faults: faults{root: value.root}}
		if IsNull(value.raw) {
			r.found = []Entry{{Resource: service, Values: Values{purged.Path: Digit(true)}}}
		} else {
			r.entries(service, value.raw)
		}
		p.guest.Services.Entries = append(p.guest.Services.Entries, r.found...)
		p.guest.Services.Faults = append(p.guest.Services.Faults, r.problems...)
		p.problems = append(p.problems, r.problems...)
	}
}

// longForm spells out a service that is given as one plain value. False is the same as null.
func (r *Resource) longForm(raw json.RawMessage) json.RawMessage {
	var on bool
	_, isObject := AsObject(raw)
	isFlag := json.Unmarshal(raw, &on) == nil
	switch bare := r.Attribute(r.Bare); {
	case isObject, IsNull(raw):
	case bare != nil && (!isFlag || bare.Type == Bool):
		return JSON(Object{r.Bare: raw})
	case isFlag && on:
		return JSON(Object{})
	case isFlag:
		return json.RawMessage("null")
	}
	return raw
}

// Overriding completes a service's exported value, so that nothing of an inherited entry shows through it.
func (e Entry) Overriding(exported json.RawMessage) json.RawMessage {
	own, isObject := AsObject(e.longForm(exported))
	if !isObject {
		return json.RawMessage("null")
	}
	unsaid := slices.DeleteFunc(slices.Clone(e.Attributes), func(a Option) bool { return !e.Has(a.Path) || own[a.Path] != nil })
	if len(unsaid) == 0 {
		return exported
	}
	for _, a := range unsaid {
		own[a.Path] = nil
	}
	return JSON(own)
}

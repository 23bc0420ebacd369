package intent

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Files is the type of an object that maps each file's path to its text.
const Files Type = "files"

// Resource is a kind of thing that a node's context or a cluster's
// pvebox_resources declares. Its key holds a list of entries.
type Resource struct {
	// Key holds the entries, and Noun is what one is called in a plan.
	Key, Noun, Doc string
	// Permit is the word of push.allow that writing one needs.
	Permit model.Permit
	// Single is true if the key holds one entry, not a list.
	Single bool
	// Apart is true if a fault in an entry holds that entry alone, not all that its row asks for.
	Apart bool
	// Whole is true if a service's attribute that is left out asks for none, so is merged all the same.
	Whole bool
	// Bare, if set, is the attribute that a plain value in place of a service's entry stands for.
	Bare string
	// KeyedBy, if set, lets an object stand for the list, with the values of that
	// attribute as its keys. NetBox merges objects across contexts, but no lists.
	KeyedBy string
	// Identity lists the attributes that tell entries apart, and Joiner goes between them.
	Identity []string
	Joiner   string
	// Required attributes must be there. A purged entry needs only those of Identity.
	Required []string
	// Attributes have their name in Path. One with a Class is compared with
	// Proxmox's option Key; the others only say which thing, or how to make it.
	Attributes []Option
	// Homes says where attributes live that NetBox has a field for.
	Homes Values

	// check finds what is wrong between an entry's attributes.
	check func(*Entry) error
}

// Attribute returns the attribute with a name, or nil.
func (r *Resource) Attribute(name string) *Option {
	if i := slices.IndexFunc(r.Attributes, func(o Option) bool { return o.Path == name }); i >= 0 {
		return &r.Attributes[i]
	}
	return nil
}

// Normal is an attribute's value of either side, or else its default, in the form in which they are compared.
func (r *Resource) Normal(name, value string) string {
	a := r.Attribute(name)
	return a.Normal(cmp.Or(value, a.Default))
}

// Values maps a name to a text.
type Values map[string]string

// Entry is one declared thing.
type Entry struct {
	*Resource
	// Values has the attributes that are there, in Proxmox's form. Null is "".
	Values Values
	// Files is the value of the attribute of that type.
	Files Values
	// Nested has the attributes of that type that are there. Null has no entries.
	Nested map[string][]Entry
}

// Has reports whether an attribute is there, even as null.
func (e Entry) Has(name string) bool { return lo.HasKey(e.Values, name) || lo.HasKey(e.Nested, name) }

// Text returns an attribute's value, or else its default.
func (e Entry) Text(name string) string {
	if option := e.Attribute(name); option != nil && e.Values[name] == "" {
		return option.Default
	}
	return e.Values[name]
}

// Purged reports whether the thing is to be removed.
func (e Entry) Purged() bool { return e.Values[purged.Path] == "1" }

// ID tells the entry from the others of its kind: "web", "ops@pve!ci".
func (e Entry) ID() string {
	return strings.Join(lo.Compact(lo.Map(e.Identity, func(name string, _ int) string { return e.Values[name] })), e.Joiner)
}

// Field is the entry's name in a hold, a baseline and on_drift: "pools.web".
func (e Entry) Field() string {
	if e.Single {
		return e.Key
	}
	return e.Key + "." + e.ID()
}

// String is the entry's name in a plan: "pool web".
func (e Entry) String() string { return strings.TrimSpace(e.Noun + " " + e.ID()) }

// Declared is all that a node's context or a cluster's pvebox_resources asks for.
type Declared struct {
	// Entries are in the order of the table, and within a kind by ID.
	Entries []Entry
	// Drift has on_drift by field, with "default" for the rest.
	Drift map[string]model.Policy
	// Faults are those of the entries that are left out.
	Faults []Problem
}

// Find returns the entry of a kind with an ID, or nil.
func (d Declared) Find(r *Resource, id string) *Entry {
	if i := slices.IndexFunc(d.Entries, func(e Entry) bool { return e.Resource == r && e.ID() == id }); i >= 0 {
		return &d.Entries[i]
	}
	return nil
}

// FaultsOf lists the faults that hold one kind alone.
func (d Declared) FaultsOf(r *Resource) []Problem {
	return lo.Filter(d.Faults, func(p Problem, _ int) bool { return p.Within == r })
}

// IsFaulty reports whether a kind may have entries that could not be read.
func (d Declared) IsFaulty(r *Resource) bool {
	return slices.ContainsFunc(d.Faults, func(p Problem) bool { return p.Within == r || p.Within == nil })
}

// Of returns the entries of one kind.
func (d Declared) Of(r *Resource) []Entry {
	return slices.DeleteFunc(slices.Clone(d.Entries), func(e Entry) bool { return e.Resource != r })
}

var purged = Option{Path: "purged", Type: Bool, Default: "0", Sample: `true`, Doc: "Removes it. Taking the entry out removes nothing"}

// options gives each attribute with a class the Proxmox option of its own name.
func options(attributes ...Option) []Option {
	for i, a := range attributes {
		if a.Class != "" {
			attributes[i].Key = a.Path
		}
	}
	return attributes
}

package declared

import (
	"cmp"
	"errors"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// Present is the value of an entry's own field while the thing is there, or is to be.
const Present = "present"

// Exists is the codec of that field.
var Exists = resource.Codec[bool]{Format: func(there bool) string { return map[bool]string{true: Present}[there] }}

// Item is one entry, with what Proxmox has of it and how it is written there.
type Item struct {
	intent.Entry
	// Thing is how others name it, and Needs are those that must be there first.
	Thing resource.Thing
	Needs []resource.Thing
	// Have is nil if Proxmox lacks it. Unread says why that cannot be known.
	Have   proxmox.Config
	Unread error

	// Create gets the attributes that have a value, and Update those that are to
	// change, with "" for one that goes. An error holds the entry.
	Create, Update func(proxmox.Params) (resource.Request, error)
	Remove         func() (resource.Request, error)
	// Refuses, if set, says why an attribute must keep the value that it has.
	Refuses func(attribute, value string) error
	// Then, if set, merges what is nested in an entry that is to stay.
	Then func()
}

// Merge decides whether an item is made, changed or removed.
func (l *List) Merge(it Item) {
	order := &l.Plan.Order
	l.Plan.Scope.Resources++
	if !it.Purged() || it.Have != nil {
		for _, need := range it.Needs {
			order.Uses = append(order.Uses, resource.Use{By: it.Thing.String(), Of: need, Leaving: it.Purged()})
		}
	}
	if it.Have == nil && it.Unread == nil && !it.Purged() {
		order.Missing = append(order.Missing, it.Thing)
	}
	switch {
	case l.Held:
		return
	case it.Unread != nil:
		l.Partial = true
		l.Skip(it.Field(), it.Entry)
		l.HoldFor(it.Field(), resource.Unreadable(it.Unread))
		return
	case !it.Single || it.Identity != nil:
		l.Presence(it.Entry, it.Have != nil, func() error { return l.makeOrRemove(it) })
	}
	if it.Have != nil && !it.Purged() {
		l.update(it)
	}
	if it.Then != nil && !it.Purged() {
		it.Then()
	}
}

// Presence merges whether an entry's thing exists, and calls push if that is to change.
func (l *List) Presence(e intent.Entry, exists bool, push func() error) {
	name := e.Field()
	l.owned[name] = true
	if _, known := l.Row.Next.Base[resource.IntentPrefix+name]; !known && !exists {
		// Making what is not there overwrites nobody, even if the state was lost.
		l.Row.SetBase(resource.IntentPrefix+name, model.Pair{})
	}
	from := len(l.Desired)
	presence := resource.FieldOf[intent.Entry, bool]{
		Name: name, Alias: Present, Owner: model.OwnedByIntent, Class: model.InPlace, Permit: e.Permit,
		Codec: Exists, Home: resource.Intent(func(e intent.Entry) (bool, bool) { return !e.Purged(), true }),
		Proxmox: func(intent.Entry) (bool, bool) { return exists, true }, Push: func(intent.Entry, bool) error { return push() },
	}
	presence.Merge(l.Row, e)
	if last := len(l.Requests) - 1; len(l.Desired) > from && l.Desired[from].Revert && last >= 0 && l.Requests[last].Part == name {
		change := &l.Requests[last].Change
		change.Note = cmp.Or(change.Note, l.Desired[from].Reason)
	}
}

// MergeValue merges an attribute that takes requests of its own, and calls push if it is to change.
func (l *List) MergeValue(e intent.Entry, attribute, have, want string, push func()) {
	name := e.Field() + "." + attribute
	l.owned[name] = true
	resource.MergeIntent(l.Row, name, e.Permit, have, want, func() error { push(); return nil })
}

func (l *List) makeOrRemove(it Item) error {
	if it.Purged() {
		request, err := it.Remove()
		if err == nil {
			l.add(it, request, model.ActionDelete, nil)
		}
		return err
	}
	params, wishes := proxmox.Params{}, []resource.DesiredChange(nil)
	for _, a := range l.attributes(it.Entry) {
		value, err := a.value()
		if err != nil {
			return err
		}
		if value != "" {
			wish := resource.DesiredChange{FieldChange: model.FieldChange{Name: a.name(), New: a.shown()}, Value: model.Agreed("", a.want())}
			params[a.Key], wishes = value, append(wishes, wish)
		}
	}
	request, err := it.Create(params)
	if err == nil {
		l.add(it, request, map[bool]model.Action{false: model.ActionCreate, true: model.ActionDownload}[request.Kind == Download], wishes)
	}
	return err
}

func (l *List) update(it Item) {
	from := len(l.Desired)
	params := l.Attributes(it.Entry, it.Have, it.Refuses)
	if len(params) == 0 {
		return
	}
	if request, err := it.Update(params); err != nil {
		l.HoldFor(it.Field(), err)
	} else {
		l.add(it, request, model.ActionUpdate, slices.Clone(l.Desired[from:]))
	}
}

func (l *List) add(it Item, r resource.Request, action model.Action, wishes []resource.DesiredChange) {
	r.Sent, r.Change.Action, r.Change.Part = wishes, action, it.String()
	goal := []string{r.Kind, it.Field(), recipe(it.Entry)}
	for _, w := range wishes {
		w.Name, goal = w.Name[len(it.Field())+1:], append(goal, w.Name, w.Value.NetBox)
		r.Change.Fields = append(r.Change.Fields, w.FieldChange)
	}
	switch action {
	case model.ActionDelete:
		r.Risk, r.Stops, r.Removes = plan.AltersResource, true, it.Thing
	case model.ActionUpdate:
		r.Risk, r.Makes, r.Needs = r.Risk|plan.AltersResource, it.Thing, it.Needs
	default:
		r.Risk, r.Makes, r.Needs = r.Risk|plan.AddsResource, it.Thing, it.Needs
	}
	l.Requests = append(l.Requests, l.For(it.Field(), model.Hash(goal...), r))
}

// attribute is one attribute of an entry, on both sides.
type attribute struct {
	*intent.Option
	entry intent.Entry
	list  *List
	have  proxmox.Config
}

// attributes lists those that the entry has, and that Proxmox keeps. An absent one is not owned.
func (l *List) attributes(e intent.Entry) []attribute {
	var found []attribute
	for i, option := range e.Attributes {
		if _, there := e.Values[option.Path]; there && !option.IsDirective() {
			found = append(found, attribute{Option: &e.Attributes[i], entry: e, list: l})
		}
	}
	return found
}

func (a attribute) name() string { return a.entry.Field() + "." + a.Path }

func (a attribute) isSecret() bool { return a.Type == intent.SecretName }

// want is NetBox's side of the merge.
func (a attribute) want() string {
	if a.isSecret() {
		return a.list.SecretMark(a.name(), a.entry.Values[a.Path])
	}
	return a.Normal(a.entry.Text(a.Path))
}

// has is Proxmox's side. It never gives a secret back, so that cannot drift.
func (a attribute) has() string {
	if a.isSecret() {
		return "set"
	}
	return a.Normal(cmp.Or(a.have[a.Key], a.Default))
}

func (a attribute) shown() string {
	if a.isSecret() {
		return "[hidden]"
	}
	return a.want()
}

// value is what Proxmox is sent.
func (a attribute) value() (string, error) {
	if !a.isSecret() {
		return a.want(), nil
	}
	secret, err := a.list.Plan.Secret(a.entry.Values[a.Path])
	return secret.Reveal(), err
}

// ErrFixed is why an attribute that only a create can set is held.
var ErrFixed = errors.New("it is fixed when this is created; set it back, or purge this and declare it again")

// Attributes merges those of an entry whose thing exists. It returns the ones
// that are to change, with "" for one that goes.
func (l *List) Attributes(e intent.Entry, have proxmox.Config, refuses func(attribute, value string) error) proxmox.Params {
	params := proxmox.Params{}
	for _, a := range l.attributes(e) {
		a.have, l.owned[a.name()] = have, true
		value, err := a.value()
		if err != nil {
			l.HoldFor(a.name(), err)
			continue
		}
		f := resource.FieldOf[attribute, string]{
			Name: a.name(), Owner: model.OwnedByIntent, Class: a.Class, Permit: e.Permit, Traits: resource.Rewritten,
			Codec: resource.Text, Home: resource.Intent(resource.Always(attribute.want)), Proxmox: resource.Always(attribute.has),
			Push: func(a attribute, _ string) (err error) {
				if a.Class == model.Immutable {
					return ErrFixed
				} else if refuses != nil {
					err = refuses(a.Path, value)
				}
				if err == nil {
					params[a.Key] = value
				}
				return err
			},
		}
		if a.isSecret() {
			f.Traits |= resource.Secret
		}
		f.Merge(l.Row, a)
	}
	return params
}

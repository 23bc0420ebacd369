package resource

import (
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Fact is a field that only informs, in a custom field of its own. While its value is not known, the row keeps the last.
func Fact[T, V any](name, customField, doc string, codec Codec[V], read func(T) (V, bool)) Field[T] {
	return &FieldOf[T, V]{
		Name: name, Doc: doc + ", in `" + customField + "`", Owner: model.OwnedByProxmox,
		Codec: codec, Home: CustomField[T, V](customField), Proxmox: read,
	}
}

// WasRead reports whether some facts were read, and records why not. Of a node that is down, its guests tell already.
func (p *Plan) WasRead(group model.FactGroup, what string, err error) bool {
	if err == nil || proxmox.NodeDown(err) {
		return err == nil
	}
	if !slices.ContainsFunc(p.Unread, func(u model.Unread) bool { return u.What == what }) {
		p.NotRead(what, err.Error())
	}
	if !slices.ContainsFunc(p.unreadFacts, func(u model.UnreadFacts) bool { return u.Group == group }) {
		p.unreadFacts = append(p.unreadFacts, model.UnreadFacts{Group: group, Reason: what + ": " + err.Error()})
	}
	return false
}

// Report sums up the facts of a finished plan.
func (p *Plan) Report() *model.Facts {
	facts := &model.Facts{Unread: p.unreadFacts}
	for _, kind := range p.Tables() {
		if kind.Report != nil {
			kind.Report(p, facts)
		}
	}
	return facts
}

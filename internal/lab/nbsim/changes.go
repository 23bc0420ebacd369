package nbsim

import (
	"cmp"
	"maps"
	"slices"
)

// record notes a write in the change log and queues its event. A save that
// changes nothing leaves no record, but is an event all the same.
func (c *call) record(old, next *row, message value) {
	r, action := next, "update"
	switch {
	case old == nil:
		action = "create"
	case next == nil:
		r, action = old, "delete"
	}
	if !r.model.has(hasChangeLog) {
		return
	}
	c.queueEvent(old, next)
	if action == "update" && unchanged(old, next) {
		return
	}
	change := newRow(c.byLabel[changeType])
	change.id = c.nextID(change.model)
	for name, v := range (object{
		"time": c.server.tick(), "user": num(c.user.id), "user_name": c.user.get("username"),
		"request_id": str(c.id), "action": str(action), "object_repr": str(c.display(r)),
		"changed_object_type": str(r.model.label), "changed_object_id": num(r.id),
		"prechange_data": cmp.Or(c.snapshot(old), emptyObject), "postchange_data": cmp.Or(c.snapshot(next), emptyObject),
	}) {
		change.set(name, v)
	}
	if message != null {
		change.set("message", message)
	}
	if parent := c.follow(r, r.model.parent); parent != nil {
		change.set("related_object_type", str(parent.model.label))
		change.set("related_object_id", num(parent.id))
	}
	c.put(change)
}

func unchanged(old, next *row) bool {
	return maps.Equal(old.custom, next.custom) && !slices.ContainsFunc(old.model.columns, func(f *field) bool {
		return f.name != "last_updated" && old.values[f.slot] != next.values[f.slot]
	})
}

// snapshot is a row's columns as the change log keeps them: relations by id, tags by name.
func (c *call) snapshot(r *row) value {
	if r == nil {
		return null
	}
	data := make(object, len(r.values))
	for _, f := range r.model.columns {
		if !f.isHidden && f.name != "created" && f.name != "last_updated" {
			data[f.name] = r.values[f.slot]
		}
	}
	if r.model.has(hasTags) {
		data["tags"] = listOf(c.sorted(c.members(r, "tags")), func(tag *row) value { return tag.get("name") })
	}
	if r.model.has(hasCustomFields) {
		data["custom_fields"] = r.custom.value()
	}
	return data.value()
}

package nbsim

import (
	"cmp"
	"slices"
	"strings"
)

// event is all that one request did to one row.
type event struct {
	old, next *row
	// data is set for a deleted row, whose relations are gone by the end of the request.
	data value
}

type rowKey struct {
	model *model
	id    int
}

type eventQueue struct {
	order []*event
	byRow map[rowKey]*event
}

func (c *call) rulesFor(m *model) []*row {
	var rules []*row
	for rule := range c.all(eventRuleType) {
		if rule.get("enabled") == yes && lists(rule.get("object_types"), m.label) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (c *call) queueEvent(old, next *row) {
	r := cmp.Or(next, old)
	if c.server.options.NoWorker || len(c.rulesFor(r.model)) == 0 {
		return
	}
	q, key := &c.events, rowKey{r.model, r.id}
	if q.byRow == nil {
		q.byRow = map[rowKey]*event{}
	}
	e := q.byRow[key]
	if e == nil {
		e = &event{old: old}
		q.byRow[key], q.order = e, append(q.order, e)
	}
	if e.next = next; next == nil {
		e.old, e.data = old, c.eventData(old)
	}
}

// eventData is a row in the form of a reply, but with URLs that name no host.
func (c *call) eventData(r *row) value {
	relative := *c
	relative.base, relative.nested = c.server.basePath, map[nesting]value{}
	return relative.render(r, r.model.fields)
}

func (e *event) name() string {
	switch {
	case e.next == nil:
		return "deleted"
	case e.old == nil:
		return "created"
	}
	return "updated"
}

// sendEvents hands the request's events to the worker.
func (c *call) sendEvents() {
	for _, e := range c.events.order {
		payload := c.payload(e)
		facts := payload["data"].object()
		if c.release >= v47 {
			facts["snapshots"] = payload["snapshots"]
		}
		for _, rule := range c.rulesFor(cmp.Or(e.next, e.old).model) {
			hook := c.follow(rule, "action_object")
			if hook != nil && lists(rule.get("event_types"), "object_"+e.name()) && holds(rule.get("conditions"), facts.value()) {
				c.server.worker.enqueue(delivery{hook: hook, body: string(payload.value())})
			}
		}
	}
}

func (c *call) payload(e *event) object {
	m := cmp.Or(e.next, e.old).model
	payload := object{
		"event": str(e.name()), "timestamp": str(pythonTime(c.server.tick().text())), "data": e.data,
		"snapshots": object{"prechange": c.snapshot(e.old), "postchange": c.snapshot(e.next)}.value(),
	}
	if e.next != nil {
		// Nested rows are rendered as they are now; the row itself may have been rolled back.
		payload["data"] = c.eventData(e.next)
	}
	if c.release < v45 {
		payload["model"] = str(m.name())
	}
	if c.release >= v44 {
		payload["object_type"] = str(m.label)
	}
	if c.release < v47 {
		payload["username"], payload["request_id"] = c.user.get("username"), str(c.id)
	}
	if c.release >= v46 {
		query := object{}
		for name := range c.query {
			query[name] = str(c.param(name))
		}
		payload["request"] = object{
			"id": str(c.id), "user": c.user.get("username"), "method": str(c.request.Method),
			"path": str(c.request.URL.Path), "path_info": str(c.request.URL.Path), "GET": query.value(),
		}.value()
	}
	return payload
}

// holds evaluates an event rule's conditions.
func holds(conditions, facts value) bool {
	if conditions.isEmpty() {
		return true
	}
	rule := conditions.object()
	switch {
	case rule.has("and"):
		return !slices.ContainsFunc(rule["and"].items(), func(inner value) bool { return !holds(inner, facts) })
	case rule.has("or"):
		return slices.ContainsFunc(rule["or"].items(), func(inner value) bool { return holds(inner, facts) })
	}
	has, want := dig(facts, strings.Split(rule["attr"].text(), ".")), rule["value"]
	var result bool
	switch op := cmp.Or(rule["op"].text(), "eq"); {
	case op == "eq":
		result = has == want || has.isNumber() && want.isNumber() && has.float() == want.float()
	case op == "in":
		result = slices.Contains(want.items(), has)
	case op == "contains" && has.isList():
		result = slices.Contains(has.items(), want)
	case comparisons[op] != nil:
		result = comparisons[op](has, want.text())
	}
	return result != (rule["negate"] == yes)
}

// dig follows a path into a value, and through each item of a list.
func dig(v value, path []string) value {
	switch {
	case len(path) == 0:
		return v
	case v.isList():
		return listOf(v.items(), func(item value) value { return dig(item, path) })
	}
	return dig(v.object()[path[0]], path[1:])
}

func wellFormed(conditions value) bool {
	rule := conditions.object()
	if nested := cmp.Or(rule["and"], rule["or"]); nested != null {
		return nested.isList() && !slices.ContainsFunc(nested.items(), func(inner value) bool { return !wellFormed(inner) })
	}
	return rule.has("attr") && rule.has("value")
}

func cleanEventRule(_ *call, d *draft) *failure {
	if conditions := d.get("conditions"); !conditions.isEmpty() && !wellFormed(conditions) {
		return invalid("conditions", "Incorrect key(s) informed. Please check documentation.")
	}
	if d.get("action_object_id") == null {
		return invalid("action_object_id", "This field is required.")
	}
	return nil
}

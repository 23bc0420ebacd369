package nbsim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// report gathers the errors of a bulk write, one for each object, as 4.7 does.
type report struct {
	entries []value
	status  int
}

// gravity orders the statuses: a batch answers with the gravest of its items'.
var gravity = []int{http.StatusBadRequest, http.StatusConflict, http.StatusForbidden}

// add notes a failure under "index" or "id". It returns false if the failure
// is one that ends the request at once.
func (r *report) add(key string, n int, f *failure) bool {
	if f.status == http.StatusPreconditionFailed || f.status == http.StatusInternalServerError {
		return false
	}
	errors := f.errors
	switch {
	case f.status == http.StatusForbidden:
		errors = invalid(allFields, "You do not have permission to perform this action on this object.").errors
	case errors.has("detail"):
		errors = object{allFields: list(errors["detail"])}
	}
	r.entries = append(r.entries, object{key: num(n), "errors": errors.value()}.value())
	if slices.Index(gravity, f.status) > slices.Index(gravity, r.status) {
		r.status = f.status
	}
	return true
}

func (r *report) failed() bool { return len(r.entries) > 0 }

func (r *report) reply(total int, outcome string) reply {
	return reply{status: r.status, body: object{
		"detail": str(fmt.Sprintf("%d of %d objects %s.", len(r.entries), total, outcome)),
		"errors": list(r.entries...),
	}.value()}
}

// positional is the older form: a list parallel to the request, with {} for good items.
func positional(failures []*failure) reply {
	return reply{status: http.StatusBadRequest, body: listOf(failures, func(f *failure) value {
		if f == nil {
			return emptyObject
		}
		return f.errors.value()
	})}
}

func anyFailed(failures []*failure) bool {
	return slices.ContainsFunc(failures, func(f *failure) bool { return f != nil })
}

// several answers with rows as they now are.
func (c *call) several(status int, m *model, rows []*row) reply {
	return reply{status: status, body: c.renderAll(c.reload(rows), c.chosenFields(m))}
}

func (c *call) reload(rows []*row) []*row {
	fresh := make([]*row, len(rows))
	for i, r := range rows {
		fresh[i] = c.find(r.model, r.id)
	}
	return fresh
}

func (c *call) bulkCreate(m *model) reply {
	items := c.body.items()
	if c.release < v47 && m.label != deviceType {
		return c.validateThenCreate(m, items)
	}
	var created []*row
	var errors report
	for i, item := range items {
		r, f := c.create(m, item)
		if f != nil && (c.release < v47 || !errors.add("index", i, f)) {
			return f.reply()
		}
		created = append(created, r)
	}
	if errors.failed() {
		return errors.reply(len(items), "could not be created")
	}
	return c.several(http.StatusCreated, m, created)
}

// validateThenCreate checks all items before it saves any, so it cannot see that
// two of them clash. The database then refuses them, or both are made.
func (c *call) validateThenCreate(m *model, items []value) reply {
	drafts, failures := make([]*draft, len(items)), make([]*failure, len(items))
	for i, item := range items {
		drafts[i], failures[i] = c.validate(m, nil, item)
	}
	if anyFailed(failures) {
		return positional(failures)
	}
	created := make([]*row, len(items))
	for i, d := range drafts {
		if f := c.save(d); f != nil {
			return f.reply()
		}
		created[i] = d.row
	}
	return c.several(http.StatusCreated, m, created)
}

// batch is the rows that a bulk update or delete names, in the model's order.
type batch struct {
	rows  []*row
	items map[int]value
}

func (c *call) loadBatch(m *model) (b batch, refusal reply) {
	ids, refusal := c.batchIDs()
	if refusal.status != 0 {
		return b, refusal
	}
	b.items = make(map[int]value, len(ids))
	times := map[int]int{}
	for i, item := range c.body.items() {
		b.items[ids[i]] = item
		times[ids[i]]++
	}
	var repeated, missing report
	for _, id := range slices.Sorted(maps.Keys(times)) {
		if times[id] > 1 {
			repeated.add("id", id, invalid("id", "Each object may be specified only once; ID %d is listed %d times", id, times[id]))
		}
		if r := c.find(m, id); r != nil && c.may(c.action(), r) {
			b.rows = append(b.rows, r)
		} else {
			missing.add("id", id, invalid("id", "Object with ID %d does not exist", id))
		}
	}
	switch {
	case c.release < v47:
	case repeated.failed():
		refusal = repeated.reply(len(ids), "are listed more than once")
	case missing.failed():
		refusal = missing.reply(len(ids), "could not be found")
	}
	b.rows = c.sorted(b.rows)
	return b, refusal
}

func (c *call) batchIDs() (ids []int, refusal reply) {
	switch {
	case c.body.isList():
	case c.release < v47:
		return nil, invalid(c.nonField(), `Expected a list of items but got type "%s".`, c.body.pythonType()).reply()
	case c.body.isEmpty():
		return nil, refuse(http.StatusBadRequest, "Expected a list of objects, but no data was submitted.").reply()
	default:
		return nil, refuse(http.StatusBadRequest, "Expected a list of objects, but got %s.", c.body.pythonType()).reply()
	}
	items := c.body.items()
	ids, failures := make([]int, len(items)), make([]*failure, len(items))
	var malformed report
	for i, item := range items {
		if ids[i], failures[i] = c.itemID(item); failures[i] != nil {
			malformed.add("index", i, failures[i])
		}
	}
	switch {
	case !malformed.failed():
		return ids, reply{}
	case c.release < v47:
		return nil, positional(failures)
	}
	return nil, malformed.reply(len(items), "failed validation")
}

func (c *call) itemID(item value) (int, *failure) {
	if !item.isObject() {
		return 0, invalid(c.nonField(), "Invalid data. Expected a dictionary, but got %s.", item.pythonType())
	}
	given, ok := item.object()["id"]
	if !ok {
		return 0, invalid("id", "This field is required.")
	}
	id, err := strconv.Atoi(given.text())
	if err != nil {
		return 0, invalid("id", "A valid integer is required.")
	}
	return id, nil
}

func (c *call) bulkUpdate(m *model) reply {
	b, refusal := c.loadBatch(m)
	if refusal.status != 0 {
		return refusal
	}
	c.yield()
	var errors report
	for _, r := range b.rows {
		if f := c.update(r, b.items[r.id]); f != nil && (c.release < v47 || !errors.add("id", r.id, f)) {
			return f.reply()
		}
	}
	if errors.failed() {
		return errors.reply(len(b.rows), "could not be updated")
	}
	return c.several(http.StatusOK, m, c.sorted(c.reload(b.rows)))
}

func (c *call) bulkDelete(m *model) reply {
	b, refusal := c.loadBatch(m)
	if refusal.status != 0 {
		return refusal
	}
	var errors report
	for _, loaded := range b.rows {
		r := c.find(m, loaded.id)
		if r == nil {
			continue // it went with an earlier row
		}
		if f := c.checkIfMatch(r); f != nil {
			return f.reply()
		}
		switch blockers := c.remove(r, b.items[r.id].object()["changelog_message"]); {
		case len(blockers) == 0:
		case c.release < v47:
			return c.protected(blockers).reply()
		default:
			errors.add("id", r.id, refuse(http.StatusConflict, "Unable to delete: %d dependent object(s) prevent deletion.", len(blockers)))
		}
	}
	if errors.failed() {
		return errors.reply(len(b.rows), "could not be deleted")
	}
	return reply{status: http.StatusNoContent}
}

// inBackground answers ?background=true with a job, which is done by the time anyone looks.
func (c *call) inBackground(m *model, write func(*model) reply) reply {
	if c.request.Header.Get("If-Match") != "" {
		return badRequest("The If-Match header is not supported with background processing.")
	}
	if c.server.options.NoWorker {
		return refuse(http.StatusServiceUnavailable, "Unable to process request: RQ worker process not running.").reply()
	}
	job := newRow(c.byLabel[jobType])
	outcome := write(m)
	if outcome.status >= http.StatusBadRequest {
		c.abandon()
		job.set("status", str("failed"))
	}
	job.set("name", str("Bulk "+c.action()+" "+m.noun))
	job.set("data", object{"status_code": num(outcome.status), "data": outcome.body}.value())
	c.commit(nil, job, null)
	link := c.link(job)
	return reply{status: http.StatusAccepted, location: link.text(), body: object{
		"job": object{"id": num(job.id), "url": link, "status": str("pending")}.value(),
	}.value()}
}

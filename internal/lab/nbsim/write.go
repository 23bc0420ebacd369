package nbsim

import (
	"net/http"
	"slices"
	"strings"
)

// undoStep puts one row back as it was.
type undoStep struct {
	model *model
	id    int
	old   *row
}

// put writes a row and leaves no trace: no timestamp, change record or event.
func (c *call) put(r *row) { c.swap(r.model, r.id, r) }

func (c *call) swap(m *model, id int, next *row) {
	c.undo = append(c.undo, undoStep{m, id, c.replace(m, id, next)})
	clear(c.nested)
}

// recompute changes one column in silence, as NetBox's signals do with SQL.
func (c *call) recompute(r *row, name string, v value) {
	if r != nil && r.get(name) != v {
		r = r.clone()
		r.set(name, v)
		c.put(r)
	}
}

// rollBack undoes all but the first steps of the transaction.
func (c *call) rollBack(keep int) {
	for _, step := range slices.Backward(c.undo[keep:]) {
		c.replace(step.model, step.id, step.old)
	}
	c.undo = c.undo[:keep]
	clear(c.nested)
}

// abandon undoes the transaction. Before 4.7 its events are sent all the same.
func (c *call) abandon() {
	c.rollBack(0)
	if c.release >= v47 {
		c.events = eventQueue{}
	}
}

// commit writes a row with its timestamps, change record and event.
func (c *call) commit(old, next *row, message value) {
	now := c.server.tick()
	if old == nil {
		next.id = c.nextID(next.model)
		next.set("created", now)
	}
	next.set("last_updated", now)
	next.set("last_synced", now)
	c.put(next)
	c.record(old, next, message)
}

// edit changes one column of a stored row, on the record.
func (c *call) edit(r *row, name string, v value) {
	r = c.find(r.model, r.id)
	next := r.clone()
	next.set(name, v)
	c.commit(r, next, null)
}

// save stores a valid draft, or nothing.
func (c *call) save(d *draft) *failure {
	m, mark := d.model, len(c.undo)
	if m.beforeSave != nil {
		m.beforeSave(c, d)
	}
	c.fillCustomDefaults(d.row)
	if f := c.checkStorage(d.row); f != nil {
		return f
	}
	if f := c.checkTagTypes(d); f != nil {
		return f
	}
	c.commit(d.old, d.row, d.sent["changelog_message"])
	var f *failure
	if m.afterSave != nil {
		f = m.afterSave(c, d)
	}
	if f == nil && !c.may(c.action(), c.find(m, d.id)) {
		f = denied()
	}
	if f != nil {
		c.rollBack(mark)
	}
	return f
}

func (c *call) create(m *model, item value) (*row, *failure) {
	d, f := c.validate(m, nil, item)
	if f != nil {
		return nil, f
	}
	return d.row, c.save(d)
}

func (c *call) update(loaded *row, item value) *failure {
	d, f := c.validate(loaded.model, loaded, item)
	if f != nil {
		return f
	}
	if f := c.checkIfMatch(c.find(loaded.model, loaded.id)); f != nil {
		return f
	}
	return c.save(d)
}

func (c *call) checkIfMatch(r *row) *failure {
	if r == nil {
		return denied() // deleted since it was loaded
	}
	header, etag := c.request.Header.Get("If-Match"), c.etag(r)
	if header == "" || header == "*" || etag == "" {
		return nil
	}
	for entry := range strings.SplitSeq(header, ",") {
		if strings.TrimSpace(entry) == etag {
			return nil
		}
	}
	f := refuse(http.StatusPreconditionFailed, "Precondition failed.")
	f.etag = etag
	return f
}

// yield lets the edit of [Server.DuringNextPatch] in, between load and save.
func (c *call) yield() {
	s := c.server
	if edit := s.interleave; edit != nil && c.request.Method == http.MethodPatch {
		s.interleave = nil
		s.mu.Unlock()
		defer s.mu.Lock()
		edit()
	}
}

func (c *call) createOne(m *model) reply {
	r, f := c.create(m, c.body)
	if f != nil {
		return f.reply()
	}
	answer := c.one(http.StatusCreated, r)
	answer.location = c.link(r).text()
	return answer
}

func (c *call) updateOne(r *row) reply {
	if f := c.checkIfMatch(r); f != nil {
		return f.reply()
	}
	c.yield()
	if f := c.update(r, c.body); f != nil {
		return f.reply()
	}
	return c.one(http.StatusOK, r)
}

func (c *call) deleteOne(r *row) reply {
	if f := c.checkIfMatch(r); f != nil {
		return f.reply()
	}
	if blockers := c.remove(r, c.body.object()["changelog_message"]); len(blockers) > 0 {
		return c.protected(blockers).reply()
	}
	return reply{status: http.StatusNoContent}
}

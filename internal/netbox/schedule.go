package netbox

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

const (
	// batchSize is short, because NetBox holds a batch's rows from its start to
	// its end, and before 4.6 overwrites an edit that lands in between.
	batchSize = 25
	// maxRowsInRequest bounds a batch that one parent's parts have made longer. A patch
	// has 40 bytes of If-Match for each row, which share uWSGI's 4,096 with the query.
	maxRowsInRequest = 2 * batchSize
	// batchesInFlight is more than a small NetBox has processes: gunicorn often
	// gives two requests to the same one, and Python runs them on one core.
	batchesInFlight = 4
)

// WithNeeds returns ops together with all that they depend on, each once.
func WithNeeds(ops []*Op) []*Op {
	var all []*Op
	seen := make(map[*Op]bool, len(ops))
	var visit func(*Op)
	visit = func(op *Op) {
		if seen[op] {
			return
		}
		seen[op] = true
		for _, need := range op.Needs() {
			visit(need)
		}
		all = append(all, op)
	}
	for _, op := range ops {
		visit(op)
	}
	return all
}

// schedule groups ops that can share a request, in the order to send them.
func schedule(ops []*Op) [][]*Op {
	type slot struct {
		stage Stage
		level int
		model *Model
		verb  Verb
	}
	ops = WithNeeds(ops)
	levels := make(map[*Op]int, len(ops))
	for _, op := range ops {
		for _, need := range op.Needs() {
			if need.Stage == op.Stage {
				levels[op] = max(levels[op], levels[need]+1)
			}
		}
	}
	groups := lo.PartitionBy(ops, func(op *Op) slot { return slot{op.Stage, levels[op], op.Model, op.Verb} })
	slices.SortStableFunc(groups, func(a, b []*Op) int { return cmp.Or(cmp.Compare(a[0].Stage, b[0].Stage), levels[a[0]]-levels[b[0]]) })
	return groups
}

// phases joins the groups that may be under way together. Each phase ends before the next begins.
//
// NetBox creates addresses under one lock, so alone they keep only one of its
// cores busy. They overlap with the other writes that build new rows: those depend
// on nothing but their needs, while a write to an old row may rely on its stage.
func phases(groups [][]*Op) [][][]*Op {
	var cut [][][]*Op
	for len(groups) > 0 {
		n := slices.IndexFunc(groups, func(ops []*Op) bool { return slices.ContainsFunc(ops, needsItsTurn) })
		if n < 0 {
			n = len(groups)
		}
		if !slices.ContainsFunc(groups[:n], func(ops []*Op) bool { return len(ops) > batchSize }) {
			n = 1 // A few rows gain nothing, and are easier to follow in order.
		}
		cut, groups = append(cut, groups[:n]), groups[n:]
	}
	return cut
}

func needsItsTurn(op *Op) bool {
	return op.Row.Creation == nil || op.Verb == Allocate || op.Stage < StageVMs || op.Stage > StageAddresses
}

// batches cuts ops of one model and verb into requests of even size, and keeps
// the parts of one parent together.
func batches(ops []*Op) [][]*Op {
	count := (len(ops) + batchSize - 1) / batchSize
	size := (len(ops) + count - 1) / count
	if ops[0].Verb == Allocate {
		return slices.Collect(slices.Chunk(ops, 1))
	}
	var cut [][]*Op
	placed := map[*Ref]int{}
	for _, op := range ops {
		at, ok := placed[op.Parent]
		if !ok || op.Parent == nil {
			if len(cut) == 0 || len(cut[len(cut)-1]) >= size {
				cut = append(cut, nil)
			}
			at = len(cut) - 1
			placed[op.Parent] = at
		}
		cut[at] = append(cut[at], op)
	}
	return cut
}

// queue hands out the batches of a phase as they become free to go.
type queue struct {
	// waiting has addresses first, as they go one batch at a time. Then come the
	// batches that others wait for, later groups first, and the rest fill the gaps.
	waiting, open []*job
	limit         int
}

// job is a batch, and what it waits for.
type job struct {
	ops   []*Op
	after map[*job]bool
	// locks are the rows that NetBox holds while it writes the batch.
	locks map[*Ref]bool
	// urgent is true if another batch waits for this one, or for its lock.
	urgent, ended bool
}

// addressLock stands for the lock under which NetBox creates any address.
var addressLock = new(Ref)

func newQueue(phase [][]*Op) *queue {
	q := &queue{limit: batchesInFlight}
	if first := phase[0][0]; first.Stage <= StageHosts || first.Verb == Allocate {
		q.limit = 1
	}
	jobOf := map[*Op]*job{}
	for _, group := range phase {
		var jobs []*job
		for _, batch := range batches(group) {
			j := &job{ops: batch, after: map[*job]bool{}, locks: map[*Ref]bool{}}
			for _, op := range batch {
				jobOf[op] = j
				for _, need := range op.Needs() {
					if earlier := jobOf[need]; earlier != nil {
						j.after[earlier], earlier.urgent = true, true
					}
				}
				if op.Model == Addresses && op.Verb == Create {
					j.locks[addressLock], j.urgent = true, true
				} else if op.Parent != nil {
					j.locks[op.Parent] = true
				}
			}
			jobs = append(jobs, j)
		}
		q.waiting = append(jobs, q.waiting...)
	}
	q.waiting = slices.Concat(lo.FilterReject(q.waiting, func(j *job, _ int) bool { return j.urgent }))
	return q
}

// next opens a job, or returns nil if none may go until another has ended.
func (q *queue) next() *job {
	i := slices.IndexFunc(q.waiting, q.admits)
	if i < 0 || len(q.open) >= q.limit {
		return nil
	}
	j := q.waiting[i]
	q.waiting, q.open = slices.Delete(q.waiting, i, i+1), append(q.open, j)
	return j
}

func (q *queue) admits(j *job) bool {
	for earlier := range j.after {
		if !earlier.ended {
			return false
		}
	}
	for lock := range j.locks {
		if slices.ContainsFunc(q.open, func(other *job) bool { return other.locks[lock] }) {
			return false
		}
	}
	return true
}

func (q *queue) end(j *job) {
	j.ended = true
	q.open = slices.DeleteFunc(q.open, func(other *job) bool { return other == j })
}

package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// Task is a job that runs on a node after its request has been answered.
type Task struct {
	UPID       string
	Node       string
	Type       string // qmstart, qmclone, vzcreate, resize, download, srvreload, ...
	ID         string // mostly a VMID
	User       string
	Running    bool
	ExitStatus string // "OK", "WARNINGS: n" or the error
}

// job is what a task does.
type job struct {
	kind, id string
	holds    *guest       // whose config file it locks meanwhile
	run      func() error // at the task's end
	undo     func()       // if it failed
	ended    func()       // either way
	// writesFirst is true if the config is written before the work that can fail.
	writesFirst bool
}

type task struct {
	Task
	job        job
	pid        int
	start, end time.Time
	outcome    outcome
	stopped    bool     // by a request
	log        []string // before the line that tells its end
}

// outcome is an end that a test chose for a task.
type outcome struct {
	failure, warning string
	late             bool   // the failure comes after the work
	remark           string // a line of the log that the exit status does not show
}

type taskQueue struct {
	all, active []*task
	byUPID      map[string]*task
	held        map[string]int
	outcomes    map[string][]outcome
	durations   map[string]time.Duration
}

func newTaskQueue() taskQueue {
	return taskQueue{
		byUPID: map[string]*task{}, held: map[string]int{},
		outcomes: map[string][]outcome{}, durations: map[string]time.Duration{},
	}
}

// spawn starts a job for the caller, on the node that the path names, and returns its UPID.
func (s *Sim) spawn(c *call, j job) (reply, error) { return s.spawnAs(c.user, c.node, j).UPID, nil }

func (q *taskQueue) record(user string, n *node, j job, start time.Time) *task {
	t := &task{job: j, pid: 0x1000 + len(q.all), start: start}
	t.Task = Task{Node: n.Name, Type: j.kind, ID: j.id, User: user, Running: true}
	t.UPID = fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", n.Name, t.pid, t.pid*16, t.start.Unix(), j.kind, j.id, user)
	q.all, q.byUPID[t.UPID] = append(q.all, t), t
	return t
}

func (s *Sim) spawnAs(user string, n *node, j job) *task {
	q := &s.tasks
	t := q.record(user, n, j, s.now())
	s.addLine(n, user, "starting task "+t.UPID)
	if s.byPerson {
		s.finish(t)
		return t
	}
	for _, kind := range []string{j.kind, ""} {
		if waiting := q.outcomes[kind]; len(waiting) > 0 {
			t.outcome, q.outcomes[kind] = waiting[0], waiting[1:]
			break
		}
	}
	if j.holds != nil {
		j.holds.fileLocks++
	}
	q.active = append(q.active, t)
	return t
}

func (s *Sim) isDue(t *task) bool {
	q := &s.tasks
	duration, own := q.durations[t.Type]
	if !own {
		duration = q.durations[""]
	}
	return t.stopped || q.held[t.Type]+q.held[""] == 0 && s.now().Sub(t.start) >= duration
}

// settleTasks ends the tasks that are due, and those that they start.
func (s *Sim) settleTasks() {
	for {
		i := slices.IndexFunc(s.tasks.active, s.isDue)
		if i < 0 {
			return
		}
		t := s.tasks.active[i]
		s.tasks.active = slices.Delete(s.tasks.active, i, i+1)
		if t.job.holds != nil {
			t.job.holds.fileLocks--
		}
		s.finish(t)
	}
}

func (s *Sim) finish(t *task) {
	failure, worked := t.outcome.failure, false
	if failure == "" || t.outcome.late || t.job.writesFirst {
		err := t.job.run()
		if worked = err == nil; !worked {
			failure = err.Error()
		}
	}
	t.Running, t.end, t.ExitStatus = false, s.now(), "OK"
	if failure != "" {
		t.ExitStatus = firstLine(failure)
		if t.job.undo != nil && !worked {
			t.job.undo()
		}
	} else if t.outcome.warning != "" {
		t.ExitStatus = "WARNINGS: 1"
	}
	s.addLine(s.node(t.Node), t.User, "end task "+t.UPID+" "+t.ExitStatus)
	if t.job.ended != nil {
		t.job.ended()
	}
	t.job = job{}
}

func (t Task) failed() bool {
	return !t.Running && t.ExitStatus != "OK" && !strings.HasPrefix(t.ExitStatus, "WARNINGS")
}

// HoldTasks keeps every task of a type ("" for all) running until release is called.
func (s *Sim) HoldTasks(taskType string) (release func()) {
	defer s.lock()()
	s.tasks.held[taskType]++
	step := 1
	return func() {
		defer s.lock()()
		s.tasks.held[taskType] -= step
		step = 0
	}
}

// FailNextTask makes the next task of a type ("" for any) end with this error, and do
// nothing. A clone that loses the race for a storage, for one, ends with
// "cfs-lock 'storage-shared' error: got lock request timeout". A container's resize has
// written the new size by the time it fails.
func (s *Sim) FailNextTask(taskType, message string) {
	defer s.lock()()
	s.tasks.outcomes[taskType] = append(s.tasks.outcomes[taskType], outcome{failure: cmp.Or(message, "unexpected status")})
}

// FailNextTaskLate is [Sim.FailNextTask] for a task that has changed the guest by then,
// such as a migration that ends with "migration problems".
func (s *Sim) FailNextTaskLate(taskType, message string) {
	defer s.lock()()
	s.tasks.outcomes[taskType] = append(s.tasks.outcomes[taskType], outcome{failure: message, late: true})
}

// LogNextTask makes the next task of a type end OK, with one more line in its log. That is
// all that a container's resize shows of a file system that it could not grow.
func (s *Sim) LogNextTask(taskType, line string) {
	defer s.lock()()
	s.tasks.outcomes[taskType] = append(s.tasks.outcomes[taskType], outcome{remark: line})
}

// WarnNextTask makes the next task of a type ("" for any) succeed with a warning.
func (s *Sim) WarnNextTask(taskType, message string) {
	defer s.lock()()
	s.tasks.outcomes[taskType] = append(s.tasks.outcomes[taskType], outcome{warning: cmp.Or(message, "warning")})
}

// SetTaskDuration sets how long tasks of a type ("" for all others) run.
func (s *Sim) SetTaskDuration(taskType string, d time.Duration) {
	defer s.lock()()
	s.tasks.durations[taskType] = d
}

// Tasks returns every task so far, oldest first, a person's included.
func (s *Sim) Tasks() []Task {
	defer s.lock()()
	tasks := make([]Task, len(s.tasks.all))
	for i, t := range s.tasks.all {
		tasks[i] = t.Task
	}
	return tasks
}

func (s *Sim) taskRoutes() []route {
	return []route{
		on("GET /cluster/tasks", nil, s.listClusterTasks),
		on("GET /nodes/{node}/tasks", nil, s.listTasks),
		on("GET /nodes/{node}/tasks/{upid}/status", nil, s.withTask("Sys.Audit", taskStatus)),
		on("GET /nodes/{node}/tasks/{upid}/log", nil, s.withTask("Sys.Audit", taskLog)),
		on("DELETE /nodes/{node}/tasks/{upid}", nil, s.withTask("Sys.Modify", s.stopTask)).withoutQuorum(),
	}
}

func (s *Sim) mayUseTask(c *call, t *task, privilege string) error {
	if t.User == c.user || strings.HasPrefix(t.User, c.user+"!") {
		return nil
	}
	return s.require(c, "/nodes/"+t.Node, privilege)
}

func (s *Sim) withTask(privilege string, handle func(*call, *task) reply) handler {
	return func(c *call) (reply, error) {
		t := s.tasks.byUPID[c.params["upid"]]
		if t == nil || t.Node != c.node.Name {
			return nil, badParam("upid", "no such task")
		}
		if err := s.mayUseTask(c, t, privilege); err != nil {
			return nil, err
		}
		return handle(c, t), nil
	}
}

func (t *task) object() object {
	row := object{
		"upid": t.UPID, "node": t.Node, "type": t.Type, "id": t.ID, "user": t.User,
		"pid": t.pid, "pstart": t.pid * 16, "starttime": t.start.Unix(),
	}
	if owner, name, isToken := strings.Cut(t.User, "!"); isToken {
		row["user"], row["tokenid"] = owner, name
	}
	return row
}

func (t *task) row() object {
	row := t.object()
	if row["status"] = "RUNNING"; !t.Running {
		row["status"], row["endtime"] = t.ExitStatus, t.end.Unix()
	}
	return row
}

func taskStatus(_ *call, t *task) reply {
	row := t.object()
	if row["status"] = "running"; !t.Running {
		row["status"], row["exitstatus"] = "stopped", t.ExitStatus
	}
	return row
}

func taskLog(c *call, t *task) reply {
	lines := []string{"TASK " + t.ExitStatus}
	switch {
	case t.Running && len(t.log) > 0:
		lines = nil
	case t.Running:
		lines = []string{"no content"}
	case t.failed():
		lines = []string{"TASK ERROR: " + t.ExitStatus}
	case t.outcome.warning != "":
		lines = slices.Insert(lines, 0, "WARN: "+t.outcome.warning)
	case t.outcome.remark != "":
		lines = slices.Insert(lines, 0, t.outcome.remark)
	}
	var rows []object
	for i, line := range slices.Concat(t.log, lines) {
		rows = append(rows, object{"n": i + 1, "t": line})
	}
	return c.page(rows)
}

func (s *Sim) stopTask(_ *call, t *task) reply {
	if t.Running {
		t.outcome, t.stopped = outcome{failure: "interrupted by signal"}, true
	}
	return nil
}

// page applies start and limit, of which the default is 50.
func (c *call) page(rows []object) []object {
	c.envelope["total"] = len(rows)
	rows = rows[min(max(c.params.number("start", 0), 0), len(rows)):]
	if limit := c.params.number("limit", 50); limit > 0 {
		rows = rows[:min(limit, len(rows))]
	}
	return append([]object{}, rows...)
}

// newestFirst has the running tasks, and then the others by their end, as a node's index does.
func (q *taskQueue) newestFirst() []*task {
	tasks := slices.Clone(q.all)
	slices.Reverse(tasks)
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Or(bit(b.Running)-bit(a.Running), b.end.Compare(a.end)) })
	return tasks
}

func (t Task) statusType() string {
	switch {
	case t.Running:
		return "unknown"
	case t.failed():
		return "error"
	case t.ExitStatus != "OK":
		return "warning"
	}
	return "ok"
}

func (s *Sim) listTasks(c *call) (reply, error) {
	p := c.params
	source := cmp.Or(p["source"], "archive")
	var rows []object
	for _, t := range s.tasks.newestFirst() {
		switch started := int(t.start.Unix()); {
		case t.Node != c.node.Name,
			source != "all" && t.Running != (source == "active"),
			cmp.Or(p["vmid"], t.ID) != t.ID,
			cmp.Or(p["typefilter"], t.Type) != t.Type,
			!strings.Contains(t.User, p["userfilter"]),
			p.on("errors") && t.ExitStatus == "OK",
			!p.on("errors") && p.has("statusfilter") && !slices.Contains(schema.SplitList(strings.ToLower(p["statusfilter"])), t.statusType()),
			p["limit"] == "0", // unlike in a log, it does not mean all
			started < p.number("since", started) || started > p.number("until", started),
			s.mayUseTask(c, t, "Sys.Audit") != nil:
		default:
			rows = append(rows, t.row())
		}
	}
	return c.page(rows), nil
}

// recentTasks is how many finished tasks of each node the cluster's list keeps.
const recentTasks = 25

func (s *Sim) listClusterTasks(c *call) (reply, error) {
	rows, finished := []object{}, map[string]int{}
	for _, t := range s.tasks.newestFirst() {
		if finished[t.Node] += bit(!t.Running); finished[t.Node] > recentTasks || t.User != c.user && !s.can(c, "/", "Sys.Audit") {
			continue
		}
		row := t.row()
		if t.Running {
			delete(row, "status")
		}
		rows = append(rows, row)
	}
	return rows, nil
}

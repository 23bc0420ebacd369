package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/samber/lo"
)

const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = time.Second
	// pollGrace is how far a slow poll may run past the end of patience.
	pollGrace = 5 * time.Second
	// maxTasks bounds a list of tasks, of which the newest are kept.
	maxTasks = 500
	// maxLogLines bounds a task's log, which a file system check can fill.
	maxLogLines = 5000
)

// ErrNoTask means that the node does not know a task, or no longer.
var ErrNoTask = errors.New("no such task")

// UPID names a task: "UPID:node:PID:PSTART:START:type:id:user:". Its methods
// return zero values if it is malformed.
type UPID string

var upidPattern = regexp.MustCompile(`^UPID:([a-zA-Z0-9][a-zA-Z0-9.-]*):[[:xdigit:]]+:[[:xdigit:]]+:([[:xdigit:]]{1,9}):([^:\s/]+):([^:\s/]*):([^:\s/]+):$`)

func (u UPID) field(n int) string {
	if m := upidPattern.FindStringSubmatch(string(u)); m != nil {
		return m[n]
	}
	return ""
}

// Valid reports whether u has the form of a UPID.
func (u UPID) Valid() bool { return upidPattern.MatchString(string(u)) }

// Node is where the task runs.
func (u UPID) Node() string { return u.field(1) }

// Started is by the node's clock.
func (u UPID) Started() time.Time {
	seconds, _ := strconv.ParseInt(u.field(2), 16, 64)
	return unixTime(seconds)
}

// Type is what the task does, such as "qmclone".
func (u UPID) Type() string { return u.field(3) }

// ID is what the task works on, usually a VMID. It may be empty.
func (u UPID) ID() string { return u.field(4) }

// User is who started the task: "user@realm", or "user@realm!id" for a token.
func (u UPID) User() string { return u.field(5) }

// TaskState is how far a task is. OK includes one that ended with warnings.
type TaskState struct {
	Done, OK bool
	// Exit is the task's last word, on one line.
	Exit string
}

// Err is a failed task's exit as an error, for [Transient] and [LostRace]. It is
// nil for a task that succeeded or still runs.
func (s TaskState) Err() error {
	if !s.Done || s.OK {
		return nil
	}
	return &Error{Message: s.Exit}
}

func ended(exit string) TaskState {
	return TaskState{Done: true, OK: exit == "OK" || strings.HasPrefix(exit, "WARNINGS: "),
		Exit: oneLine(cmp.Or(exit, "the task ended without a status"), maxMessage)}
}

// ended hides secrets in a failure: a task may quote the command that it ran.
func (a *account) ended(exit string) TaskState {
	if state := ended(exit); state.OK {
		return state
	}
	return ended(a.hider(request{}, credentials{}).Replace(exit))
}

// TaskEntry is a task in a node's list.
type TaskEntry struct {
	UPID    UPID
	Type    string
	Started time.Time
	TaskState
}

// Newest names those of a node's tasks that began last. They mark a moment, and need no clocks to agree.
func Newest(tasks []TaskEntry) []string {
	return lo.FilterMap(tasks, func(task TaskEntry, _ int) (string, bool) {
		return string(task.UPID), task.Started.Equal(tasks[0].Started)
	})
}

// Follows reports whether a task began after the moment that [Newest] marked.
func (t TaskEntry) Follows(newest []string) bool {
	return len(newest) == 0 || !t.UPID.Started().Before(UPID(newest[0]).Started()) && !slices.Contains(newest, string(t.UPID))
}

var noTaskPattern = regexp.MustCompile(`no such task|unable to parse worker upid`)

// Task reads a task's state. The empty UPID of a synchronous write is done.
func (c *Client) Task(ctx context.Context, task UPID) (TaskState, error) {
	if task == "" {
		return ended("OK"), nil
	}
	if !task.Valid() {
		return TaskState{}, fmt.Errorf("%w: %q is not a UPID", ErrNoTask, task)
	}
	status, err := c.Get(ctx, Path("nodes", task.Node(), "tasks", string(task), "status"), nil)
	switch {
	case says(err, noTaskPattern):
		return TaskState{}, fmt.Errorf("%w: %s", ErrNoTask, task)
	case status["status"] != "stopped":
		return TaskState{}, err
	}
	state := c.account.ended(status["exitstatus"])
	if state.OK && task.Type() == "resize" {
		return c.resized(ctx, task, state)
	}
	return state, nil
}

// resized reads the log of a resize that has ended OK: a container's does so even
// if only the volume has grown, and not the file system on it.
func (c *Client) resized(ctx context.Context, task UPID, state TaskState) (TaskState, error) {
	lines, err := c.GetList(ctx, Path("nodes", task.Node(), "tasks", string(task), "log"), Params{"limit": strconv.Itoa(maxLogLines)})
	if err != nil {
		return TaskState{}, err
	}
	for _, line := range lines {
		if strings.Contains(line["t"], "Failed to update the container's filesystem") {
			return c.account.ended(line["t"]), nil
		}
	}
	return state, nil
}

// Await polls a task until it ends, at least once. When patience ends first, the
// state is not Done and the error nil, even if polls failed: that says nothing
// about the task. An error means that asking again is of no use.
func (c *Client) Await(ctx context.Context, task UPID, patience time.Duration) (TaskState, error) {
	deadline := time.Now().Add(max(patience, 0))
	polling, cancel := context.WithDeadline(ctx, deadline.Add(pollGrace))
	defer cancel()
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = firstPoll, lastPoll
	for {
		state, err := c.Task(polling, task)
		if status := statusOf(err); state.Done || errors.Is(err, ErrNoTask) ||
			status == http.StatusUnauthorized || status == http.StatusForbidden {
			return state, err
		}
		left := time.Until(deadline)
		if left <= 0 {
			return TaskState{}, ctx.Err()
		}
		select {
		case <-ctx.Done():
			return TaskState{}, ctx.Err()
		case <-time.After(min(waits.NextBackOff(), left)):
		}
	}
}

// Tasks lists a node's tasks, newest first: those of one guest, or all for VMID 0.
// Without Sys.Audit on the node, only the credential's own are listed.
func (c *Client) Tasks(ctx context.Context, node string, vmid int) ([]TaskEntry, error) {
	params := Params{"source": "all", "limit": strconv.Itoa(maxTasks)}
	if vmid != 0 {
		params["vmid"] = strconv.Itoa(vmid)
	}
	entries, err := c.GetList(ctx, Path("nodes", node, "tasks"), params)
	return c.account.parseTasks(entries), err
}

// parseTasks reads a node's list, and puts the newest first.
func (a *account) parseTasks(entries []Config) (tasks []TaskEntry) {
	for _, e := range entries {
		task := TaskEntry{UPID: UPID(e["upid"]), Type: e["type"], Started: unixTime(e.Int("starttime"))}
		if status := e["status"]; e["endtime"] != "" || status != "" && !strings.EqualFold(status, "running") {
			task.TaskState = a.ended(status)
		}
		tasks = append(tasks, task)
	}
	slices.SortFunc(tasks, func(a, b TaskEntry) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(b.UPID, a.UPID)) })
	return tasks
}

// Tasks lists a node's recent tasks, newest first.
func (f Facts) Tasks(ctx context.Context, node string) ([]TaskEntry, error) {
	entries, err := f.list(ctx, Path("nodes", node, "tasks"), Params{"source": "all", "limit": strconv.Itoa(maxTasks)})
	return f.client.account.parseTasks(entries), err
}

package proxmox

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"
)

const (
	// maxRuns is how many of a node's backup tasks are looked at, and maxLogs how many
	// logs are read of those that failed, and again of those that followed.
	maxRuns = 100
	maxLogs = 2
	// maxRunLog is above the lines that backing up some hundred guests takes.
	maxRunLog = 100_000
	// someGuestsFailed is the last word of a task that has tried all of its guests.
	someGuestsFailed = "job errors"
)

// BackupRuns is what a node's backup tasks tell.
type BackupRuns struct {
	Node string
	// Running is when the oldest task that has not ended began, or zero.
	Running time.Time
	// Latest is when the newest task that has ended began, and latestID names it.
	Latest   time.Time
	latestID UPID
	// Outcomes have the recent failures, and the successes since, newest first.
	Outcomes []BackupOutcome
	Err      error
}

// BackupOutcome is how one guest fared in a task.
type BackupOutcome struct {
	// VMID is 0 for a task that broke off, and so failed the guests that it did not reach.
	VMID int
	// At is when the task began.
	At time.Time
	OK bool
}

func (f Facts) readRuns(ctx context.Context, runs *BackupRuns, jobs []BackupJob, now time.Time) {
	entries, err := f.list(ctx, Path("nodes", runs.Node, "tasks"), Params{"source": "all", "typefilter": "vzdump", "limit": strconv.Itoa(maxRuns)})
	if runs.Err = err; err != nil {
		return
	}
	var ended []TaskEntry
	for _, task := range f.client.account.parseTasks(entries) {
		if task.Done {
			ended = append(ended, task)
		} else {
			runs.Running = task.Started
		}
	}
	if ended == nil {
		return
	}
	runs.Latest, runs.latestID = ended[0].Started, ended[0].UPID
	failed, succeeded := 0, 0
	for _, task := range sinceFailure(ended, jobs, now) {
		// A task names its guest only if it has just one.
		if vmid, err := strconv.Atoi(task.UPID.ID()); err == nil {
			runs.Outcomes = append(runs.Outcomes, BackupOutcome{vmid, task.Started, task.OK})
			continue
		}
		logs := &failed
		if task.OK {
			logs = &succeeded
		}
		if *logs++; *logs > maxLogs {
			continue
		}
		outcomes, err := f.readLog(ctx, task)
		if runs.Err = err; err != nil {
			return
		}
		runs.Outcomes = append(runs.Outcomes, outcomes...)
	}
}

// sinceFailure cuts a list of tasks, newest first, after the oldest failure that may
// still be some job's last run.
func sinceFailure(ended []TaskEntry, jobs []BackupJob, now time.Time) []TaskEntry {
	since := ended[0].Started
	for _, job := range jobs {
		if !job.Enabled || job.Schedule == nil {
			continue
		}
		if due := job.Schedule.Last(now.Add(-BackupGrace)); !due.IsZero() && due.Before(since) {
			since = due
		}
	}
	for i, task := range slices.Backward(ended) {
		if !task.OK && !task.Started.Before(since.Add(-BackupGrace)) {
			// Another job may have begun in the same minute.
			for i+1 < len(ended) && task.Started.Sub(ended[i+1].Started) < time.Minute {
				i++
			}
			return ended[:i+1]
		}
	}
	return nil
}

// BackupGrace is how far a run may be from its time. It also spans a change to or from summer time.
const BackupGrace = time.Hour

var outcomeLine = regexp.MustCompile(`^(?:INFO: Finished Backup of VM (\d+) |ERROR: Backup of VM (\d+) failed)`)

func (f Facts) readLog(ctx context.Context, task TaskEntry) ([]BackupOutcome, error) {
	logs := &f.client.facts.logs
	if outcomes, ok := logs.get(task.UPID, ""); ok {
		return outcomes, nil
	}
	path := Path("nodes", task.UPID.Node(), "tasks", string(task.UPID), "log")
	lines, err := readFact[[]struct{ T string }](ctx, f, path, Params{"limit": strconv.Itoa(maxRunLog)})
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, &ReplyError{http.MethodGet, path, "it lacks even the line that ends the task"}
	}
	var outcomes []BackupOutcome
	for _, line := range lines {
		if m := outcomeLine.FindStringSubmatch(line.T); m != nil {
			vmid, _ := strconv.Atoi(m[1] + m[2]) // One of the two has digits.
			outcomes = append(outcomes, BackupOutcome{vmid, task.Started, m[1] != ""})
		}
	}
	if !task.OK && task.Exit != someGuestsFailed {
		outcomes = append(outcomes, BackupOutcome{At: task.Started})
	}
	logs.put(task.UPID, "", outcomes)
	return outcomes, nil
}

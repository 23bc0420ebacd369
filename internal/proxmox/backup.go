package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
)

const backupJobsPath = "/cluster/backup"

// BackupJob is a scheduled backup of the cluster.
type BackupJob struct {
	ID      string
	Enabled bool
	// A job takes its Pool, else its VMIDs, else with All every guest but the Excluded.
	// Node, if set, limits it to the guests that are there.
	Pool, Node      string
	VMIDs, Excluded []int
	All             bool
	// Storage is empty for a job that writes to a folder.
	Storage string
	// When is the schedule as written, and Schedule is nil if that cannot be read.
	When     string
	Schedule *Schedule
	// Options has all that is set, in the form in which it is written.
	Options Config
}

// Covers reports whether the job backs a guest up.
func (j *BackupJob) Covers(g *Guest) bool { return j.Enabled && j.Selects(g) }

// Selects reports whether the job would cover a guest if it were enabled.
func (j *BackupJob) Selects(g *Guest) bool {
	switch {
	case j.Node != "" && j.Node != g.Node:
		return false
	case j.Pool != "":
		return j.Pool == g.Pool // Not the pools inside it.
	case j.VMIDs != nil:
		return slices.Contains(j.VMIDs, g.VMID)
	}
	return j.All && !slices.Contains(j.Excluded, g.VMID)
}

// BackupJobs lists the cluster's jobs, by id.
func (c *Client) BackupJobs(ctx context.Context) ([]BackupJob, error) {
	entries, err := c.GetList(ctx, backupJobsPath, nil)
	return parseBackupJobs(entries, c.options.Now()), err
}

func parseBackupJobs(entries []Config, now time.Time) []BackupJob {
	jobs := make([]BackupJob, len(entries))
	for i, e := range entries {
		jobs[i] = NewBackupJob(e)
		jobs[i].Schedule, _ = ParseSchedule(e["schedule"], unixTime(e.Int("next-run")), now) // It covers its guests all the same.
	}
	slices.SortFunc(jobs, func(a, b BackupJob) int { return cmp.Compare(a.ID, b.ID) })
	return jobs
}

// NewBackupJob reads a job's options, but for the times of its schedule.
func NewBackupJob(e Config) BackupJob {
	job := BackupJob{
		ID: e["id"], Enabled: e["enabled"] == "" || e.Bool("enabled"), Pool: e["pool"], Node: e["node"],
		VMIDs: numbersIn(e["vmid"]), Excluded: numbersIn(e["exclude"]), All: e.Bool("all"), When: e["schedule"],
		Options: lo.OmitByKeys(e, []string{"type", "next-run", "digest"}),
	}
	if e["dumpdir"] == "" {
		job.Storage = cmp.Or(e["storage"], "local")
	}
	// These are read as objects, and written as property strings.
	for _, key := range []string{"prune-backups", "fleecing", "performance"} {
		if parts := e.object(key); parts != nil {
			pairs := lo.MapToSlice(parts, func(name, value string) string { return name + "=" + value })
			slices.Sort(pairs)
			job.Options[key] = strings.Join(pairs, ",")
		}
	}
	return job
}

func numbersIn(list string) (numbers []int) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(text) // It is all digits.
		numbers = append(numbers, n)
	}
	return numbers
}

// Backups is what a cluster tells of its backups.
type Backups struct {
	Jobs []BackupJob
	// Runs has an entry for each node that is online, if any job is enabled.
	Runs []BackupRuns
	// Stores are the storages that hold backups, and that the credential may see.
	Stores []BackupStore
	// StoresErr is why there are none.
	StoresErr error
}

// Backups reads the jobs, their recent runs, and the backups where the credential may list
// them. The error is that of the jobs: each other part has its own.
func (f Facts) Backups(ctx context.Context, s *Snapshot) (*Backups, error) {
	f.client.jobs.written.Store(false)
	entries, err := f.list(ctx, backupJobsPath, nil)
	if err != nil {
		return nil, err
	}
	now := f.client.options.Now()
	b := &Backups{Jobs: parseBackupJobs(entries, now)}
	if slices.ContainsFunc(b.Jobs, func(j BackupJob) bool { return j.Enabled }) {
		for _, node := range s.Nodes {
			if node.Online {
				b.Runs = append(b.Runs, BackupRuns{Node: node.Name})
			}
		}
	}
	var storages []Storage
	var reads sync.WaitGroup
	for i := range b.Runs {
		reads.Go(func() { f.readRuns(ctx, &b.Runs[i], b.Jobs, now) })
	}
	if s.Privileges.anywhere("Datastore.Allocate") || s.Privileges.anywhere("VM.Backup") {
		storages, b.StoresErr = f.Storages(ctx, s)
	}
	// The runs come first, so that each one that has ended shows in the listings.
	reads.Wait()
	b.Stores = f.listStores(ctx, s, storages, b.Runs)
	return b, nil
}

package proxmox

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
)

// A job has no digest, and its list of guests is replaced whole. So the writes to jobs take
// turns, and one that adds or removes a guest reads the list in its turn.
type jobWrites struct {
	turn sync.Mutex
	// written is true if a job may have changed since the facts were read.
	written atomic.Bool
}

// BackupJobsChanged reports whether this client has set out to write a job since [Facts.Backups] read them.
func (f Facts) BackupJobsChanged() bool { return f.client.jobs.written.Load() }

// BackupOptions has the options of each job.
func (c *Client) BackupOptions(ctx context.Context) (Index, error) {
	jobs, err := c.BackupJobs(ctx)
	return lo.SliceToMap(jobs, func(j BackupJob) (string, Config) { return j.ID, j.Options }), err
}

// jobMember is a guest that joins or leaves a job.
type jobMember struct {
	job   string
	vmid  int
	joins bool
	// create makes the job for its first guest, and removes lets it go with its last.
	create  Params
	removes bool
}

// BackupJobPath is a job's own.
func BackupJobPath(id string) string { return backupJobsPath + Path(id) }

// CreateBackupJob always names the job, so that Proxmox refuses a second one.
func CreateBackupJob(id string, options Params) Write {
	return Post(backupJobsPath, options.with("id", id))
}

// JoinBackupJob adds the guest to a job's list. With options, it makes the job if that is not there.
func (r Ref) JoinBackupJob(id string, options Params) Write {
	w := Put(BackupJobPath(id), nil)
	w.member = &jobMember{job: id, vmid: r.VMID, joins: true, create: options}
	return w
}

// LeaveBackupJob takes the guest off a job's list. Proxmox has no job without guests, so
// the last one leaves only if the job may be removed.
func (r Ref) LeaveBackupJob(id string, mayRemove bool) Write {
	w := Put(BackupJobPath(id), nil)
	w.member = &jobMember{job: id, vmid: r.VMID, removes: mayRemove}
	return w
}

func (c *Client) writeBackupJob(ctx context.Context, w Write) error {
	c.jobs.turn.Lock()
	defer c.jobs.turn.Unlock()
	c.jobs.written.Store(true)
	if w.member != nil {
		jobs, err := c.BackupJobs(ctx)
		if err == nil {
			w, err = w.member.write(jobs)
		}
		if err != nil {
			return err
		}
	}
	_, err := c.do(ctx, request{method: w.Method, path: w.Path, params: w.Params})
	return err
}

// write is the request that the jobs call for as they are now. If they are no longer what
// the plan took them for, it has lost a race.
func (m *jobMember) write(jobs []BackupJob) (Write, error) {
	job, exists := lo.Find(jobs, func(j BackupJob) bool { return j.ID == m.job })
	vmids := lo.Without(job.VMIDs, m.vmid)
	if m.joins {
		vmids = append(vmids, m.vmid)
	}
	switch {
	case !exists && m.create != nil:
		return CreateBackupJob(m.job, m.create.with("vmid", JoinVMIDs(vmids))), nil
	case !job.ListsGuests() || len(vmids) == 0 && !m.removes:
		return Write{}, &Error{kind: StaleDigest, Message: "detected modified configuration of the backup job " + m.job}
	case len(vmids) == 0:
		return Delete(BackupJobPath(m.job), nil), nil
	}
	return Put(BackupJobPath(m.job), Params{"vmid": JoinVMIDs(vmids)}), nil
}

// ListsGuests reports whether the job takes its guests by VMID. Giving any other a list would drop its pool, or its "all".
func (j *BackupJob) ListsGuests() bool { return j.Pool == "" && j.VMIDs != nil }

// JoinVMIDs is a list as a job takes it.
func JoinVMIDs(vmids []int) string {
	return strings.Join(lo.Map(slices.Compact(slices.Sorted(slices.Values(vmids))), func(vmid, _ int) string { return strconv.Itoa(vmid) }), ",")
}

package backupjob

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// The kinds of request. They are stored in rows, so their names are fixed.
const (
	join  = "join backup job"
	leave = "leave backup job"
)

// member is a guest that names its jobs. Each job is a field of its own, so
// that a move which is stopped halfway is no change made in Proxmox.
type member struct {
	*resource.Guest
	jobs   jobs
	listed []intent.Entry
	named  []string
	// outside has the named jobs that it is neither in, nor about to join.
	outside []string
}

// PlanGuest merges a guest's key backup. It joins before it leaves, so is never without a job.
func PlanGuest(g *resource.Guest) {
	js, err := read(g.Plan)
	if !g.CouldRead(err) {
		return
	}
	m := &member{Guest: g, jobs: js, listed: g.Plan.Declared.Of(intent.BackupJobs)}
	m.named = lo.Uniq(lo.Map(intent.SplitList(g.Wanted.Values["job"]), func(name string, _ int) string { return m.resolve(name) }))
	others := lo.FilterMap(m.listed, func(e intent.Entry, _ int) (string, bool) {
		return e.ID(), !slices.Contains(m.named, e.ID()) && !e.Purged() && !intent.ChoosesGuests(e)
	})
	m.prepareBaselines(others)
	for _, id := range m.named {
		m.mergeNamed(id)
	}
	for _, id := range others {
		job := js.find(id)
		m.merge(id, m.isOnList(job), false, func() (resource.Request, error) { return m.leave(job) })
	}
}

// resolve gives the id of the job that a name stands for, in any letter case.
func (m *member) resolve(name string) string {
	if m.entry(name) != nil || m.jobs.find(name) != nil {
		return name
	}
	if e, found := lo.Find(m.listed, func(e intent.Entry) bool { return strings.EqualFold(e.ID(), name) }); found {
		return e.ID()
	}
	return name
}

func (m *member) entry(id string) *intent.Entry { return m.Plan.Declared.Find(intent.BackupJobs, id) }

func field(id string) string { return intent.Backup.Key + "." + id }

// prepareBaselines forgets the jobs that are neither listed nor named. A job that is
// newly listed, and has the guest already, does not lose it without a person's word.
func (m *member) prepareBaselines(others []string) {
	base, prefix := m.Row.Next.Base, resource.IntentPrefix+field("")
	merged := slices.ContainsFunc(lo.Keys(base), func(key string) bool { return strings.HasPrefix(key, prefix) })
	for _, id := range others {
		if merged && !lo.HasKey(base, prefix+id) && m.isOnList(m.jobs.find(id)) {
			base[prefix+id] = model.Pair{Lost: true}
		}
	}
	if m.Plan.Declared.IsFaulty(intent.BackupJobs) {
		return
	}
	maps.DeleteFunc(base, func(key string, _ model.Pair) bool {
		id, isJob := strings.CutPrefix(key, prefix)
		return isJob && !slices.Contains(others, id) && !slices.Contains(m.named, id)
	})
}

func (m *member) isOnList(job *proxmox.BackupJob) bool {
	return !m.Unbuilt && job != nil && job.ListsGuests() && slices.Contains(job.VMIDs, m.Proxmox.VMID)
}

func (m *member) merge(id string, in, wanted bool, request func() (resource.Request, error)) {
	wishes, requests := len(m.Desired), len(m.Requests)
	m.MergeKey(field(id), declared.Exists.Format(in), declared.Exists.Format(wanted), func() error {
		r, err := request()
		if err == nil {
			m.Requests = append(m.Requests, r)
		}
		return err
	})
	if len(m.Requests) == requests {
		return
	}
	r := &m.Requests[requests]
	r.Target, r.Sent, r.Change.Action = id, slices.Clone(m.Desired[wishes:]), model.ActionUpdate
	r.Change.Fields = lo.Map(r.Sent, func(w resource.DesiredChange, _ int) model.FieldChange { return w.FieldChange })
}

func (m *member) mergeNamed(id string) {
	job, requests := m.jobs.find(id), len(m.Requests)
	in := m.isOnList(job) || job != nil && !job.ListsGuests() && job.Selects(m.Proxmox)
	m.Plan.Uses = append(m.Plan.Uses, resource.Use{By: "the config context of " + m.Name, Of: thing(id)})
	if m.merge(id, in, true, func() (resource.Request, error) { return m.join(id, job) }); !in && len(m.Requests) == requests {
		m.outside = append(m.outside, id)
	}
}

// checkJoin says why the guest cannot put itself on a job's list.
func (m *member) checkJoin(id string, job *proxmox.BackupJob) error {
	const where = "backup_jobs in the cluster's field Resources"
	e := m.entry(id)
	switch {
	case e == nil && m.Plan.Declared.IsFaulty(intent.BackupJobs):
		return &resource.HoldError{Status: model.Waiting, Reason: "for a fault in the cluster's resources to be mended; the cluster's sync message names it"}
	case e == nil && job != nil:
		return fmt.Errorf("pvebox changes only the jobs that are listed; add %q to %s, and tag the cluster %s", id, where, model.TagManaged)
	case e == nil && len(m.listed) > 0:
		return fmt.Errorf("there is no such job under %s; %s", where, model.Suggest(id, lo.Map(m.listed, func(e intent.Entry, _ int) string { return e.ID() })))
	case e == nil:
		return fmt.Errorf("there is no such job; list it under %s, and tag the cluster %s", where, model.TagManaged)
	case e.Purged():
		return errors.New("the cluster's resources have that job as purged; name another")
	case m.Tenant != nil && m.Tenant.BackupJobs != nil && !m.Tenant.BackupJobs.Match(id):
		m.Forbidden = true
		return m.Tenant.Refuse(fmt.Sprintf("use the backup job %q", id), "it may use "+cmp.Or(strings.Join(m.Tenant.BackupJobs, ", "), "none"))
	case job == nil && intent.ChoosesGuests(*e):
		return resource.Holdf(model.Waiting, "for %s", thing(id).String())
	case job != nil && job.Pool != "":
		return fmt.Errorf("that job takes the guests of the pool %s; put this one there, or name another job", job.Pool)
	case job != nil && (!job.ListsGuests() || intent.ChoosesGuests(*e)):
		return fmt.Errorf("that job chooses its guests itself, and leaves this one out; change its entry under %s, or name another job", where)
	case job == nil:
		return m.jobs.checkNew(*e)
	}
	return nil
}

func (m *member) join(id string, job *proxmox.BackupJob) (resource.Request, error) {
	r := resource.Request{Kind: join, Risk: plan.Disturbs}
	if err := m.checkJoin(id, job); err != nil {
		return r, err
	}
	e, options := m.entry(id), proxmox.Params(nil)
	// To go back into a job that somebody took it out of only restores what was kept.
	returns := job != nil && m.Row.Next.Base[resource.IntentPrefix+field(id)].Proxmox == declared.Present
	isNew := m.Unbuilt || m.Row.Old != nil && m.Row.Old.Build != nil
	if job == nil {
		options, r.Needs, r.Change.Note = newOptions(*e), needs(*e), "Proxmox gets the job "+id+" with its first guest"
		job = new(proxmox.NewBackupJob(proxmox.Config(options)))
	}
	if r.Write = m.Proxmox.Ref().JoinBackupJob(id, options); isNew || returns {
		return r, nil
	}
	born := m.Row.Next.Backups.Born
	listed := asListed(job, *e)
	loses, err := m.jobs.loses(m.Proxmox, listed, born)
	if loses {
		markLoss(&r, listed)
	}
	if loses || err != nil {
		return r, err
	}
	if loses, err = m.jobs.loses(m.Proxmox, job, born); loses {
		err = resource.Holdf(model.Waiting, "for %s to become what the cluster lists", thing(id).String())
	}
	return r, err
}

// newOptions are those with which an entry's job is made.
func newOptions(e intent.Entry) proxmox.Params {
	options := proxmox.Params{}
	for _, a := range e.Attributes {
		if e.Has(a.Path) && !a.IsDirective() && e.Text(a.Path) != "" {
			options[a.Key] = a.Normal(e.Text(a.Path))
		}
	}
	return options
}

func (m *member) leave(job *proxmox.BackupJob) (resource.Request, error) {
	lost := unlisted(job, *m.entry(job.ID))
	r := resource.Request{Kind: leave, Risk: plan.Disturbs, Stops: true, Write: m.Proxmox.Ref().LeaveBackupJob(job.ID, lost == nil)}
	switch last := len(lo.Without(job.VMIDs, m.Proxmox.VMID)) == 0; {
	case m.outside != nil:
		return r, resource.Holdf(model.Waiting, "it stays in this job until it is in %s", strings.Join(m.outside, " and "))
	case last && lost != nil:
		return r, fmt.Errorf("it is the job's last guest, so Proxmox would lose the job, and its entry in the cluster's resources could not bring back %s; "+
			"put that in the entry, or purge the job", strings.Join(lost, ", "))
	case last:
		r.Change.Note = "it is the last guest of " + job.ID + ", so Proxmox has that job no more until another names it"
	}
	return r, nil
}

// unlisted names the options of a job that would be different if it were made anew from its entry.
func unlisted(job *proxmox.BackupJob, e intent.Entry) (names []string) {
	anew := newOptions(e)
	for name, value := range lo.OmitByKeys(normal(job.Options), []string{"id", "vmid"}) {
		if a := e.Attribute(name); a == nil || a.Normal(value) != cmp.Or(anew[name], a.Default) {
			names = append(names, name)
		}
	}
	if job.ID[0] <= '9' {
		names = append(names, "its id")
	}
	slices.Sort(names)
	return names
}

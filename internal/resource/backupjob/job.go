// Package backupjob is the handler for the jobs that a cluster's row lists, and for the guests that name them.
//
// A job's guests have one owner. An entry with vmid, pool or all chooses them itself: see [Item].
// Any other leaves that to the guests, each of which joins and leaves by a request of its own:
// see [PlanGuest]. Proxmox keeps no job without guests, so such a job comes with its first, and
// goes with its last.
package backupjob

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// jobs are the cluster's, as Proxmox has them.
type jobs struct {
	plan *resource.Plan
	all  []proxmox.BackupJob
}

func read(p *resource.Plan) (jobs, error) {
	all, err := p.Live.BackupJobs.Get(observe.None{})
	return jobs{p, all}, err
}

// find returns nil for a job that Proxmox lacks.
func (js jobs) find(id string) *proxmox.BackupJob {
	if i := slices.IndexFunc(js.all, func(j proxmox.BackupJob) bool { return j.ID == id }); i >= 0 {
		return &js.all[i]
	}
	return nil
}

func thing(id string) resource.Thing { return resource.Thing{Kind: intent.BackupJobs.Noun, Name: id} }

func needs(e intent.Entry) (things []resource.Thing) {
	for _, kind := range []string{resource.ThingStorage, resource.ThingPool} {
		if name := e.Values[kind]; name != "" {
			things = append(things, resource.Thing{Kind: kind, Name: name})
		}
	}
	return things
}

// normal has a job's options in the form of an entry's.
func normal(options proxmox.Config) proxmox.Config {
	return lo.Assign(options, proxmox.Config{"schedule": intent.BackupSchedule(options["schedule"])})
}

// Item pairs an entry of a cluster's backup_jobs with Proxmox.
func Item(cluster *resource.Object, e intent.Entry) declared.Item {
	js, err := read(cluster.Plan)
	it, job := declared.Item{Entry: e, Thing: thing(e.ID()), Needs: needs(e), Unread: err}, js.find(e.ID())
	if job != nil {
		it.Have = normal(job.Options)
	}
	if err == nil && !e.Purged() {
		it.Entry, it.Unread = js.withoutGone(e, it.Have)
	}
	if it.Unread == nil && job == nil && !intent.ChoosesGuests(it.Entry) {
		// That it has gone with its last guest is no drift.
		delete(cluster.Row.Next.Base, resource.IntentPrefix+e.Field())
	}
	it.Create = func(options proxmox.Params) (resource.Request, error) { return js.create(it.Entry, options) }
	it.Update = func(changed proxmox.Params) (resource.Request, error) { return js.update(job, changed) }
	it.Remove = func() (resource.Request, error) {
		r := resource.Request{Kind: declared.Delete, Write: proxmox.Delete(proxmox.BackupJobPath(e.ID()), nil)}
		r.Change.Note = "its backups stay"
		return r, nil
	}
	return it
}

// withoutGone leaves out the VMIDs that no guest has. Proxmox drops those from a job when
// it destroys the guest, and to put one back would fail each run, or exclude the next guest.
func (js jobs) withoutGone(e intent.Entry, have proxmox.Config) (_ intent.Entry, unread error) {
	e.Values = maps.Clone(e.Values)
	for _, key := range []string{"vmid", "exclude"} {
		if e.Values[key] == "" {
			continue
		}
		e.Values[key] = strings.Join(lo.Reject(intent.SplitList(e.Values[key]), func(text string, _ int) bool {
			vmid, _ := strconv.Atoi(text) // The parser has checked it.
			if js.plan.Proxmox.Guest(vmid) != nil || slices.Contains(intent.SplitList(have[key]), text) {
				return false
			}
			free, err := js.plan.Live.Free.Get(vmid)
			unread = cmp.Or(unread, err)
			return free
		}), ",")
	}
	if e.Values["vmid"] == "" && !intent.ChoosesGuests(e) {
		delete(e.Values, "vmid")
	}
	return e, unread
}

func (js jobs) create(e intent.Entry, options proxmox.Params) (resource.Request, error) {
	r := resource.Request{Kind: declared.Create, Write: proxmox.CreateBackupJob(e.ID(), options)}
	if err := js.checkNew(e); err != nil {
		return r, err
	}
	if !intent.ChoosesGuests(e) {
		return r, &resource.HoldError{Status: model.Synced, Reason: "Proxmox keeps no job without guests, so gets this one with its first"}
	}
	job := proxmox.NewBackupJob(proxmox.Config(options))
	job.ID = e.ID()
	return r, js.judgeGuests(&r, &job)
}

// checkNew says why a job cannot be made from an entry.
func (js jobs) checkNew(e intent.Entry) error {
	if id := e.ID(); len(id) < 2 || id[0] <= '9' {
		return errors.New("a new job's id begins with a letter, and has two characters or more; choose another")
	}
	if lacking := lo.Filter([]string{"schedule", "storage"}, func(name string, _ int) bool { return e.Values[name] == "" }); len(lacking) > 0 {
		return fmt.Errorf("Proxmox has no job of that id, and a new one needs %s", strings.Join(lacking, " and "))
	}
	return js.checkStorage(e.Values["storage"])
}

// checkStorage does what Proxmox leaves to the job's first run.
func (js jobs) checkStorage(name string) error {
	p := js.plan
	if js.isComing(name) {
		return nil
	}
	storages, err := p.Live.StorageConfigs.Get(observe.None{})
	switch have, path := storages[name], "/storage/"+name; {
	case err != nil:
		return resource.Unreadable(err)
	case have == nil && !p.Proxmox.Privileges.Has(path, "Datastore.Audit"):
		return &proxmox.DeniedError{Privilege: "Datastore.Audit", Path: path, Identity: p.Proxmox.Identity}
	case have == nil:
		return fmt.Errorf("Proxmox has no storage %s; correct the name, or declare it in the cluster's resources", name)
	case !slices.Contains(intent.SplitList(have["content"]), "backup"):
		return fmt.Errorf("the storage %s does not take backups; add backup to its content, or choose another", name)
	}
	return nil
}

// isComing reports whether a storage is declared, and not made yet.
func (js jobs) isComing(storage string) bool {
	return slices.Contains(js.plan.Missing, resource.Thing{Kind: resource.ThingStorage, Name: storage})
}

func (js jobs) update(job *proxmox.BackupJob, changed proxmox.Params) (resource.Request, error) {
	next, sent := changedJob(job, changed), proxmox.Edit(changed, "")
	if sent["notes-template"] != "" || sent["protected"] != "" {
		sent["storage"] = next.Storage // Proxmox takes these two only with it.
	}
	r := resource.Request{Kind: declared.Update, Write: proxmox.Put(proxmox.BackupJobPath(job.ID), sent)}
	if !next.ListsGuests() && next.Pool == "" && !next.All {
		return r, errors.New("this would leave the job without guests, which Proxmox refuses; give it vmid, pool or all")
	}
	if changed["storage"] != "" {
		if err := js.checkStorage(next.Storage); err != nil {
			return r, err
		}
	}
	if lo.HasKey(changed, "prune-backups") {
		if lower, err := js.lowers(job, next); lower || err != nil {
			r.Risk, r.Change.Note = plan.LowersRetention, "it keeps fewer backups, and deletes the others at its next run"
			return r, err
		}
	}
	return r, js.judgeGuests(&r, next)
}

// changedJob is a job once Proxmox has taken an edit. One way to choose guests drops the others.
func changedJob(job *proxmox.BackupJob, changed proxmox.Params) *proxmox.BackupJob {
	options := maps.Clone(job.Options)
	switch {
	case changed["vmid"] != "", changed["pool"] != "":
		options = lo.OmitByKeys(options, []string{"vmid", "pool", "all", "exclude"})
	case changed["all"] == "1":
		options = lo.OmitByKeys(options, []string{"vmid", "pool"})
	}
	return new(proxmox.NewBackupJob(lo.Assign(options, proxmox.Config(changed))))
}

// asListed is a job once it is what its entry says. The cluster's request for that may go out side by side with a guest's.
func asListed(job *proxmox.BackupJob, e intent.Entry) *proxmox.BackupJob {
	options := newOptions(e)
	for _, a := range e.Attributes {
		if e.Has(a.Path) && !a.IsDirective() && e.Text(a.Path) == "" {
			options[a.Key] = ""
		}
	}
	listed := changedJob(job, options)
	listed.ID = e.ID()
	return listed
}

package services

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

const (
	backupWords   = "push: {allow: [configure, power, create, storage, backup]}"
	backupNightly = `{"id": "nightly", "schedule": "02:00", "storage": "local", "prune-backups": "keep-daily=7"}`
	backupWeekly  = `{"id": "weekly", "schedule": "sat 04:00", "storage": "local", "prune-backups": "keep-daily=14"}`
)

// backupStory has VMs from 101 up, which are managed.
type backupStory struct{ *scene.Scene }

func backupStart(t *testing.T, o scene.Options, names ...string) backupStory {
	t.Helper()
	t.Parallel()
	for i, name := range names {
		o.Proxmox.Guests = append(o.Proxmox.Guests, pvesim.Guest{VMID: 101 + i, Config: pvesim.Options{"name": name, "memory": "512"}})
	}
	s := backupStory{scene.Start(t, o)}
	s.Manage(names...)
	return s
}

func backupWith(jobs ...pvesim.Options) scene.Options {
	return scene.Options{Config: backupWords, Proxmox: pvesim.Spec{BackupJobs: jobs}}
}

func (s backupStory) cluster() scene.Row { return s.NetBox.One(scene.Clusters, "") }

func (s backupStory) declare(resources string) {
	s.NetBox.Patch(s.NetBox.Tag(s.cluster(), model.TagManaged), `{"custom_fields": {"pvebox_resources": %s}}`, resources)
}

func (s backupStory) list(jobs ...string) {
	s.declare(`{"backup_jobs": [` + strings.Join(jobs, ", ") + `]}`)
}

func (s backupStory) name(vm, jobs string) { s.Intend(s.VM(vm), `{"backup": `+jobs+`}`) }

// expectJob checks pairs of an option and its value. With none, there must be no such job.
func (s backupStory) expectJob(id string, pairs ...string) {
	s.T.Helper()
	job := s.PVE.BackupJobs()[id]
	if (job == nil) != (pairs == nil) {
		s.T.Errorf("the job %s is %v, want %v", id, job, pairs)
	}
	for i := 0; job != nil && i < len(pairs); i += 2 {
		if job[pairs[i]] != pairs[i+1] {
			s.T.Errorf("the job %s has %s %q, want %q", id, pairs[i], job[pairs[i]], pairs[i+1])
		}
	}
}

func (s backupStory) edit(id string, options pvesim.Options) {
	s.T.Helper()
	_, err := s.PVE.Do(http.MethodPut, "/cluster/backup/"+id, options)
	s.Must(err)
}

// expectHeld runs a pass that must hold a lower retention, and returns what accepts that.
func (s backupStory) expectHeld() (accept func()) {
	s.T.Helper()
	hold := s.Sync().Guard
	if s.ExpectNoWrites(model.Proxmox); hold == nil {
		s.T.Fatal("nothing is held")
		return nil
	}
	s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~lower a retention", "pvebox_message", "~"+hold.Hash)
	return func() { s.SyncWith(engine.Request{Accept: []string{hold.Hash}}) }
}

func TestARolesContextPutsAllItsGuestsInABackupJob(t *testing.T) {
	for _, major := range []int{8, 9} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			s := backupStart(t, scene.Options{Config: backupWords, Proxmox: pvesim.Spec{Major: major}}, "a", "b", "c", "other")
			s.declare(`{"storage": [{"storage": "pbs", "type": "pbs", "server": "pbs.example.net", "datastore": "main", "content": ["backup"]}],
				"backup_jobs": [{"id": "nightly", "schedule": "Mon..Fri  02:00", "storage": "pbs", "mode": "stop", "prune-backups": ["keep-weekly=4", "keep-daily=7"]}]}`)
			role := s.NetBox.Named("dcim/device-roles", "web")
			s.NetBox.Post("extras/config-contexts", `{"name": "web", "roles": [%s], "data": {"proxmox": {"backup": "Nightly"}}}`, role)
			for _, name := range []string{"a", "b", "c"} {
				s.NetBox.Patch(s.VM(name), `{"role": %s}`, role)
			}
			s.Sync()
			s.expectJob("nightly", "vmid", "101,102,103", "schedule", "mon..fri 02:00", "storage", "pbs", "mode", "stop", "prune-backups", "keep-daily=7,keep-weekly=4")
			s.VM("b").Expect("pvebox_sync", "synced", "pvebox_backup", "scheduled", "pvebox_backup_jobs", "~nightly")
			s.VM("other").Expect("pvebox_backup", "none")
			s.cluster().Expect("pvebox_sync", "synced", "pvebox_message", "")
			s.Quiet()

			s.name("b", "false")
			s.Sync()
			s.expectJob("nightly", "vmid", "101,103")
			s.VM("b").Expect("pvebox_sync", "synced", "pvebox_backup", "none")
		})
	}
}

func TestABackupJobComesAndGoesWithItsGuests(t *testing.T) {
	s := backupStart(t, backupWith(), "web")
	s.declare(`{"backup_jobs": [` + backupNightly + "," + backupWeekly + `], "on_drift": "report"}`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.cluster().Expect("pvebox_sync", "synced", "pvebox_message", "~no job without guests")

	s.name("web", `"nightly"`)
	s.Sync()
	s.name("web", `"weakly"`)
	s.Sync()
	s.expectJob("nightly", "vmid", "101")
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~did you mean "weekly"`, "pvebox_message", "~stays in this job")

	s.name("web", `"weekly"`)
	s.Sync()
	if writes := s.Wire.Writes(model.Proxmox); len(writes) != 2 || writes[0].Method != http.MethodPost {
		t.Errorf("it should join, and then leave: %v", writes)
	}
	s.expectJob("nightly")
	s.expectJob("weekly", "vmid", "101")
	s.cluster().Expect("pvebox_sync", "synced")

	s.edit("weekly", pvesim.Options{"mailto": "ops@example.net"})
	s.name("web", "null")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~could not bring back mailto")

	s.name("web", `"weekly"`)
	s.list(`{"id": "weekly", "purged": true}`)
	s.Sync()
	s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~the config context of web needs it")
	s.name("web", "null")
	s.Sync()
	s.expectJob("weekly")
}

func TestPeoplesBackupJobsAreTheirsUntilListed(t *testing.T) {
	job := func(id, key, value string) pvesim.Options {
		return pvesim.Options{"id": id, "schedule": "21:00", key: value}
	}
	s := backupStart(t, backupWith(job("theirs", "vmid", "101,900"), job("offsite", "vmid", "101,102"), job("rest", "exclude", "103")), "web", "db", "test")
	s.list(`{"id": "rest"}`)
	s.name("web", `"theirs"`)
	s.name("db", `["theirs", "offsite"]`)
	s.name("test", `"rest"`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "synced")
	s.VM("db").Expect("pvebox_sync", "blocked", "pvebox_message", "~only the jobs that are listed")
	s.VM("test").Expect("pvebox_sync", "blocked", "pvebox_message", "~leaves this one out")

	s.list(`{"id": "rest"}`, `{"id": "theirs", "notes-template": "{{guestname}}"}`, `{"id": "offsite"}`)
	s.Sync()
	s.expectJob("theirs", "vmid", "101,102,900", "schedule", "21:00", "notes-template", "{{guestname}}")
	s.expectJob("offsite", "vmid", "101,102")
	s.expectJob("rest", "all", "1", "exclude", "103")
	s.VM("web").Expect("pvebox_sync", "conflict", "pvebox_message", "~backup.offsite")
	s.Resolve("qemu/101", model.NetBox)
	s.expectJob("offsite", "vmid", "102")
}

func TestDriftInABackupJob(t *testing.T) {
	s := backupStart(t, backupWith(), "web", "db", "other")
	s.list(backupNightly)
	s.name("web", `"nightly"`)
	s.Intend(s.VM("db"), `{"backup": "nightly", "on_drift": {"backup": "report"}}`)
	s.Sync()
	s.Must(s.PVE.RunBackup(pvesim.BackupRun{}))
	s.edit("nightly", pvesim.Options{"vmid": "103", "schedule": "05:00", "comment": "Theirs"})
	s.Sync()
	s.expectJob("nightly", "vmid", "101,103", "schedule", "02:00", "comment", "Theirs")
	s.VM("db").Expect("pvebox_sync", "drifted", "pvebox_message", "~backup.nightly")
}

func TestAnEditOfABackupJobDuringThePassIsKept(t *testing.T) {
	s := backupStart(t, backupWith(pvesim.Options{"id": "nightly", "schedule": "02:00", "vmid": "103"}), "web", "db", "other")
	s.list(`{"id": "nightly"}`)
	// The first write to NetBox puts the request on record, so comes between the plan and the request.
	meanwhile := func(vm string, edit pvesim.Options) {
		s.name(vm, `"nightly"`)
		once := sync.OnceFunc(func() { s.edit("nightly", edit) })
		s.Wire.Intercept(func(e scene.Exchange) {
			if e.IsWrite() {
				once()
			}
			e.Pass()
		})
		s.Sync()
	}
	meanwhile("web", pvesim.Options{"vmid": "103,900"})
	s.expectJob("nightly", "vmid", "101,103,900")
	meanwhile("db", pvesim.Options{"all": "1"})
	s.expectJob("nightly", "all", "1", "vmid", "")
	s.VM("db").Expect("pvebox_sync", "synced")
}

func TestABackupJobThatChoosesItsGuests(t *testing.T) {
	s := backupStart(t, backupWith(), "web", "db")
	s.list(`{"id": "some", "schedule": "02:00", "storage": "local", "vmid": [102, 101, 555]}`, `{"id": "rest", "schedule": "03:00", "storage": "local", "exclude": [102]}`)
	s.Sync()
	s.expectJob("some", "vmid", "101,102")
	s.expectJob("rest", "all", "1", "exclude", "102")

	_, err := s.PVE.Do(http.MethodDelete, "/nodes/pve1/qemu/102", pvesim.Options{"purge": "1"})
	s.Must(err)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.cluster().Expect("pvebox_sync", "synced")

	s.list(`{"id": "some", "all": true}`, `{"id": "rest", "all": false}`)
	s.Sync()
	s.expectJob("some", "all", "1", "vmid", "")
	s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~without guests")
}

func TestALowerBackupRetentionWaitsForAcceptance(t *testing.T) {
	keeps := func(retention string) string { return `{"id": "nightly", "prune-backups": ` + retention + `}` }
	nightly := pvesim.Options{"id": "nightly", "schedule": "02:00", "vmid": "101", "prune-backups": "keep-daily=7"}

	t.Run("of a job", func(t *testing.T) {
		s := backupStart(t, backupWith(nightly), "web")
		s.list(keeps(`"keep-daily=8,keep-weekly=1"`))
		s.Sync()
		s.expectJob("nightly", "prune-backups", "keep-daily=8,keep-weekly=1")
		s.list(keeps(`"keep-daily=30"`))
		accept := s.expectHeld()
		s.Quiet()
		accept()
		s.expectJob("nightly", "prune-backups", "keep-daily=30")

		s.edit("nightly", pvesim.Options{"prune-backups": "keep-all=1"})
		s.expectHeld()
		s.list(keeps(`"keep-all=1"`))
		s.Sync()
		s.cluster().Expect("pvebox_sync", "synced")
		s.list(keeps("null"))
		s.expectHeld()
	})

	t.Run("of a guest that moves", func(t *testing.T) {
		s := backupStart(t, backupWith(), "web")
		s.list(backupNightly, backupWeekly)
		s.name("web", `"weekly"`)
		s.Sync()
		s.name("web", `"nightly"`)
		s.expectHeld()()
		s.expectJob("nightly", "vmid", "101")
		s.expectJob("weekly")
	})

	t.Run("of backups that no job prunes", func(t *testing.T) {
		s := backupStart(t, backupWith(), "web")
		_, err := s.PVE.Do(http.MethodPost, "/nodes/pve1/vzdump", pvesim.Options{"vmid": "101"})
		s.Must(err)
		s.list(`{"id": "every", "schedule": "02:00", "storage": "local", "all": true, "prune-backups": "keep-last=1"}`)
		s.expectHeld()
		s.list(backupNightly)
		s.name("web", `"nightly"`)
		s.expectHeld()()
		s.expectJob("nightly", "vmid", "101")
	})
}

func TestWhatKeepsAGuestOutOfABackupJob(t *testing.T) {
	s := backupStart(t, scene.Options{}, "web", "db")
	s.list(backupNightly, backupWeekly)
	s.name("web", `"nightly"`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	for _, row := range []scene.Row{s.VM("web"), s.cluster()} {
		row.Expect("pvebox_sync", "blocked", "pvebox_message", `~add "backup" to push.allow`)
	}

	s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "shop"))
	s.Configure(backupWords + "\ntenants: {shop: {backup_jobs: [week*]}}")
	s.list(backupNightly, backupWeekly, `{"id": "odd", "schedule": "at night"}`, `{"id": "lost", "schedule": "02:00", "storage": "shared", "all": true}`)
	s.Intend(s.NetBox.Patch(s.VM("db"), `{"memory": 1024}`), `{"backup": {"jobs": "nightly"}}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~it may use week*")
	s.VM("db").Expect("pvebox_sync", "blocked", "pvebox_message", `~did you mean "job"`)
	s.cluster().Expect("pvebox_message", "~cannot read the schedule", "pvebox_message", "~shared does not take backups")
	if jobs, memory := s.PVE.BackupJobs(), s.PVE.Guest(102).Config["memory"]; len(jobs) > 0 || memory != "1024" {
		t.Errorf("Proxmox has the jobs %v, and %s MiB for db", jobs, memory)
	}

	s.name("web", `"weekly"`)
	s.Sync()
	s.expectJob("weekly", "vmid", "101")
}

func TestBackupJobsTakeThePrivilegesThatTheManualNames(t *testing.T) {
	s := backupStart(t, backupWith(), "web")
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Privileges: []string{"Sys.Modify", "Datastore.Allocate"}})
	s.list(backupNightly)
	s.name("web", `"nightly"`)
	s.Sync()
	s.expectJob("nightly", "vmid", "101")
}

func TestEveryAttributeOfABackupJobIsSetAndCleared(t *testing.T) {
	o := backupWith(pvesim.Options{"id": "nightly", "schedule": "02:00", "vmid": "103", "prune-backups": "keep-daily=1"})
	o.Proxmox.Pools = []pvesim.Pool{{ID: "shop"}}
	o.Proxmox.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: "pbs", Type: "pbs", Options: pvesim.Options{"content": "backup", "prune-backups": "keep-all=1"}})
	s := backupStart(t, o, "web", "db", "other")
	entry := intent.Object{"id": intent.JSON("nightly")}
	push := func(more intent.Object) pvesim.Options {
		s.list(string(intent.JSON(lo.Assign(entry, more))))
		s.Sync()
		s.cluster().Expect("pvebox_sync", "synced")
		return s.PVE.BackupJobs()["nightly"]
	}
	attributes := lo.Filter(intent.BackupJobs.Attributes, func(a intent.Option, _ int) bool { return !a.IsDirective() })
	choosers, others := lo.FilterReject(attributes, func(a intent.Option, _ int) bool {
		return slices.Contains([]string{"vmid", "pool", "all", "exclude"}, a.Path)
	})
	check := func(job pvesim.Options, a intent.Option, raw json.RawMessage) {
		if want, _ := a.Read(raw); job[a.Key] != cmp.Or(want, a.Default) {
			t.Errorf("%s is %q, want %s", a.Path, job[a.Key], raw)
		}
	}
	for _, a := range choosers {
		check(push(intent.Object{a.Path: []byte(a.Sample)}), a, []byte(a.Sample))
	}
	for _, clears := range []bool{false, true} {
		for _, a := range others {
			if entry[a.Path] = []byte(a.Sample); clears && a.Path != "schedule" && a.Path != "storage" {
				entry[a.Path] = []byte("null")
			}
		}
		job := push(nil)
		for _, a := range others {
			check(job, a, entry[a.Path])
		}
	}
}

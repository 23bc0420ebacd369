package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const oneDay = 24 * time.Hour

// nights is a schedule whose last run was six hours ago, so a story needs no clock of its own.
type nights struct{ last time.Time }

func newNights(zone *time.Location) nights {
	return nights{time.Now().Add(-6 * time.Hour).Truncate(time.Minute).In(zone)}
}

func (n nights) job(id string, more options) options {
	return withOptions(options{"id": id, "schedule": n.last.Format("15:04"), "storage": "pbs"}, []options{more})
}

// ago is the run of some nights before the last.
func (n nights) ago(nights int) time.Time { return n.last.Add(-time.Duration(nights) * oneDay) }

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// backedUp has a backup server, and a job for all guests that ran last night.
func (n nights) backedUp(guests ...pvesim.Guest) scene.Options {
	o := hosting(guests...)
	o.Proxmox.TimeZone = n.last.Location()
	o.Proxmox.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: "pbs", Type: "pbs", Options: options{"content": "backup", "server": "pbs.example.net", "datastore": "main"}})
	o.Proxmox.BackupJobs, o.Proxmox.Backups = []options{n.job("nightly", options{"all": "1"})}, []pvesim.BackupRun{{At: n.last}}
	return o
}

// sent counts the latest pass's requests whose path has a text.
func sent(s *scene.Scene, text string) int {
	return len(slices.DeleteFunc(s.Wire.Requests(), func(r scene.Request) bool { return !strings.Contains(r.Path, text) }))
}

// expectListed checks which rows a filter finds.
func expectListed(s *scene.Scene, list, query string, want ...string) {
	s.T.Helper()
	expect(s, query, fmt.Sprint(slices.Sorted(slices.Values(scene.Column(s.NetBox.List(list, query), "name")))), fmt.Sprint(want))
}

func TestBackupCoverageFollowsTheJobs(t *testing.T) {
	n := newNights(time.UTC)
	pooled, nested, elsewhere := vm(103, "pooled"), vm(104, "nested"), vm(105, "elsewhere")
	pooled.Pool, nested.Pool, elsewhere.Node = "shop", "shop/test", "pve2"
	o := n.backedUp(
		vm(101, "web", options{"scsi1": "local-lvm:vm-101-disk-1,size=1G,backup=0"}), vm(102, "excluded"), pooled, nested, elsewhere,
		container(106, "listed", options{"mp0": "local-lvm:vm-106-disk-1,mp=/a,size=1G", "mp1": "local-lvm:vm-106-disk-2,mp=/b,size=1G,backup=1"}),
	)
	o.Proxmox.BackupJobs = []options{
		n.job("rest", options{"all": "1", "exclude": "102,103,104", "node": "pve1"}), n.job("shop", options{"pool": "shop"}),
		n.job("list", options{"vmid": "106"}), n.job("off", options{"vmid": "102,104,105", "enabled": "0"}),
	}
	s := fieldStory(t, o)
	s.Sync()
	expectListed(s, scene.VMs, "cf_pvebox_backup=none", "elsewhere", "excluded", "nested")
	when := " (" + n.last.Format("15:04") + " to pbs)"
	s.VM("web").Expect("pvebox_backup", "ok", "pvebox_backup_jobs", "rest"+when+"; leaves out scsi1", "pvebox_last_backup", dayOf(n.last))
	s.VM("pooled").Expect("pvebox_backup", "ok", "pvebox_backup_jobs", "shop"+when)
	s.VM("listed").Expect("pvebox_backup_jobs", "list"+when+", rest"+when+"; leaves out mp0")

	// A job that has only just come to cover a guest has missed nothing.
	s.Must(s.PVE.Migrate(105, "pve1"))
	s.PVE.RemoveBackupJob("shop")
	s.Sync()
	s.VM("elsewhere").Expect("pvebox_backup", "scheduled")
	s.VM("pooled").Expect("pvebox_backup", "none", "pvebox_backup_jobs", "", "pvebox_last_backup", dayOf(n.last))
	s.Advance(oneDay)
	s.Sync()
	s.VM("elsewhere").Expect("pvebox_backup", "overdue")
}

func TestBackupStatesFollowTheNightsInTheNodesTimeZone(t *testing.T) {
	n := newNights(time.FixedZone("", -9*60*60-30*60))
	o := n.backedUp(container(101, "cache"), vm(102, "web"), vm(103, "db"))
	o.Proxmox.Backups = []pvesim.BackupRun{{At: n.ago(1)}, {At: n.last, Fail: map[int]string{103: "no space left"}}}
	s := fieldStory(t, o)
	report := s.Sync()
	s.Manage("web")
	s.VM("web").Expect("pvebox_backup", "ok", "pvebox_last_backup", dayOf(n.last))
	s.VM("db").Expect("pvebox_backup", "failed", "pvebox_last_backup", dayOf(n.ago(1)))
	expect(s, "the report's third guest", report.Facts.Backups[2].State, model.BackupFailed)

	// A run that takes hours writes nothing while it lasts.
	s.Advance(18 * time.Hour)
	s.Quiet()
	finish, err := s.PVE.StartBackup(pvesim.BackupRun{})
	s.Must(err)
	s.Advance(5 * time.Hour)
	s.Quiet()
	finish()
	s.Sync()
	expectListed(s, scene.VMs, "cf_pvebox_backup=ok", "cache", "db", "web")

	s.Advance(oneDay)
	s.Sync()
	expectListed(s, scene.VMs, "cf_pvebox_backup=overdue", "cache", "db", "web")

	// A run that cannot reach its storage names no guest, and fails them all.
	s.Must(s.PVE.SetStorageOnline("pbs", false))
	s.Advance(19 * time.Hour)
	s.Must(s.PVE.RunBackup(pvesim.BackupRun{}))
	s.Sync()
	expectListed(s, scene.VMs, "cf_pvebox_backup=failed", "cache", "db", "web")
	s.VM("web").Expect("pvebox_last_backup", dayOf(n.ago(-1)), "pvebox_sync", "synced")
	expect(s, "journal entries about facts", len(s.Journal("web")), 0)
}

func TestAnAuditorSeesFailuresButNothingOverdue(t *testing.T) {
	n := newNights(time.UTC)
	o := n.backedUp(vm(101, "web"), vm(102, "db"))
	o.Proxmox.Backups[0].Fail = map[int]string{102: "no space left"}
	s := fieldStory(t, o)
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"})
	expect(s, "what is unread", fmt.Sprint(s.Sync().Unread), "[]")
	expect(s, "listings that would be empty", sent(s, "/content"), 0)
	s.VM("web").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", "")
	s.VM("db").Expect("pvebox_backup", "failed")
	expectText(s, "the doctor's report", examine(s).text(), "note backups", "VM.Backup", "may also delete them")

	s.Must(s.PVE.RunBackup(pvesim.BackupRun{}))
	s.Sync()
	s.VM("db").Expect("pvebox_backup", "scheduled")

	// With the right for one guest, the other's list is empty, and says nothing.
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Privileges: []string{"Datastore.AllocateSpace"}},
		pvesim.Grant{Path: "/vms/101", Privileges: []string{"VM.Audit", "VM.Backup", "VM.GuestAgent.Audit"}})
	s.Sync()
	s.VM("db").Expect("pvebox_backup", "scheduled")
	last := s.VM("web").Expect("pvebox_backup", "ok").Get("pvebox_last_backup")

	// What was seen holds until another run is due.
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"})
	s.Quiet()
	s.Advance(3 * oneDay)
	s.Sync()
	s.VM("web").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", last)
}

func TestAReusedVMIDInheritsNoBackup(t *testing.T) {
	n := newNights(time.UTC)
	s := fieldStory(t, n.backedUp(stopped(container(101, "first")), stopped(container(102, "same")), stopped(vm(103, "unseen")), vm(104, "stays")))
	replace := func(g pvesim.Guest) {
		s.Must(s.PVE.DoGuest(g.VMID, http.MethodDelete, "", nil))
		_, err := s.PVE.AddGuest(g)
		s.Must(err)
	}
	replace(vm(103, "before-pvebox", options{"smbios1": "uuid=00000000-0000-4000-8000-00000000ffff"}))
	s.Sync()
	s.VM("before-pvebox").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", "")
	s.VM("same").Expect("pvebox_backup", "ok")

	// Of this one no task tells, but its predecessor's row does.
	s.Must(s.PVE.Destroy(101))
	_, err := s.PVE.AddGuest(container(101, "second", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(501)}))
	s.Must(err)
	replace(container(102, "same", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(502)}))
	s.Sync()
	s.VM("second").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", "")
	s.VM("same").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", "")
	s.VM("stays").Expect("pvebox_backup", "ok")
	s.Quiet()
	expect(s, "lists of all tasks in a quiet pass", sent(s, "limit=500"), 0)

	s.Must(s.PVE.Live(oneDay, nil))
	s.Sync()
	expectListed(s, scene.VMs, "cf_pvebox_backup=ok&tag__n="+model.TagOrphan, "before-pvebox", "same", "second", "stays")
}

func TestASlowBackupServerDelaysNothingElse(t *testing.T) {
	for _, daemon := range []bool{false, true} {
		t.Run(fmt.Sprint("daemon ", daemon), func(t *testing.T) {
			o := newNights(time.UTC).backedUp(vm(101, "web"))
			o.Resident = daemon
			s := fieldStory(t, o)
			s.Configure("skip: [backups]")
			s.Manage("web")
			s.NetBox.Patch(s.VM("web"), `{"comments": "Pushed"}`)
			s.Must(s.PVE.Set(101, options{"tags": "mirrored"}))
			s.Configure("")

			// The server answers only once the push has been made and the mirror written.
			mirrored, answered := s.NewEvent(), s.NewEvent()
			s.Wire.Intercept(func(e scene.Exchange) {
				if strings.Contains(e.Path, "/storage/pbs/content") {
					mirrored.Await("the mirror")
					defer answered.Happen()
				}
				if e.Pass(); e.Method == http.MethodPatch && strings.Contains(e.Body, `"pvebox_backup":"scheduled"`) {
					mirrored.Happen()
				}
			})
			report := s.Sync()
			expectOptions(s, 101, "description", "Pushed")
			if daemon {
				expectText(s, "what is unread", fmt.Sprint(report.Facts.Unread), "backups on pbs", "slow")
				s.VM("web").Expect("pvebox_backup", "scheduled")
				answered.Await("the listing")
				s.Sync()
				s.Quiet()
				expect(s, "listings while the last one stands", sent(s, "/storage/pbs/content"), 0)
			}
			s.VM("web").Expect("pvebox_backup", "ok", "pvebox_sync", "synced")
		})
	}
}

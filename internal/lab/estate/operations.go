package estate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim"
)

const (
	day = 24 * time.Hour
	tib = 1 << 40
)

// What a guest of a mixed estate has follows from its index, so that ten guests have some of everything.
func isUnderHA(index int) bool    { return index%10 == 1 || index%10 == 2 }
func isReplicated(index int) bool { return index%20 == 5 || index%20 == 9 }
func hasNoBackup(index int) bool  { return index%7 == 4 }
func backupFails(index int) bool  { return index%20 == 2 }
func isOverdue(index int) bool    { return index%30 == 7 }

const gpuGuest, dongleGuest = 8, 14

var (
	gpu    = pvesim.Device{Path: "0000:41:00.0", ID: "10de:27b8", Vendor: "NVIDIA Corporation", Name: "AD104GL [L4]"}
	dongle = pvesim.Device{USB: true, Path: "1-2", ID: "0529:0001", Vendor: "Aladdin Knowledge Systems", Name: "HASP copy protection dongle"}
)

// operate adds what a guest's operators have set up for it.
func (b *builder) operate() {
	g := &b.guest
	if g.HA = isUnderHA(b.index); hasNoBackup(b.index) && g.Pool == "production" {
		g.Pool = "staging"
	}
	switch {
	case g.Config["mp1"] != "": // a bind mount cannot be snapshotted
	case b.index%5 == 1:
		b.snapshot("before-upgrade", "Remove once the upgrade is signed off", 40+b.index%200)
	case b.index%10 == 9:
		b.snapshot("baseline", "", 12)
		b.snapshot("release-2-4", "Schema 41 | see <b>the runbook</b>", 2)
	}
	switch b.index {
	case gpuGuest:
		g.Config["hostpci0"] = "mapping=gpu"
	case dongleGuest:
		g.Config["usb0"] = "host=" + dongle.ID
	}
	switch {
	case g.Config["ostype"] != "l26":
	case b.index%3 == 1:
		g.Agent.OS = pvesim.Linux("ubuntu", "Ubuntu", "24.04", "Ubuntu 24.04.3 LTS")
	case b.index%9 == 5:
		g.Agent.OS = pvesim.Linux("rocky", "Rocky Linux", "9.6", "Rocky Linux 9.6 (Blue Onyx)")
	}
}

func (b *builder) snapshot(name, note string, daysAgo int) {
	b.guest.Snapshots = append(b.guest.Snapshots, pvesim.Snapshot{Name: name, Note: note, Taken: b.Now.Add(-time.Duration(daysAgo) * day)})
}

// vmids returns those of the guests that are no templates and whose index fits.
func vmids(spec *pvesim.Spec, fits func(index int) bool) (found []int) {
	for i, g := range spec.Guests {
		if fits(i) && g.Config["template"] == "" {
			found = append(found, g.VMID)
		}
	}
	return found
}

func list(vmids []int) string {
	words := make([]string, len(vmids))
	for i, vmid := range vmids {
		words[i] = strconv.Itoa(vmid)
	}
	return strings.Join(words, ",")
}

// addBackups gives every shape a backup server and a nightly job, and a mixed estate the gaps that people leave.
func (o Options) addBackups(spec *pvesim.Spec) error {
	spec.Storages = append(pvesim.DefaultStorages(),
		pvesim.Storage{ID: "pbs", Type: "pbs", Options: pvesim.Options{"server": "pbs.example.net", "datastore": "main", "content": "backup"}})
	nightly := pvesim.Options{
		"id": "nightly", "schedule": "02:00", "all": "1", "storage": "pbs", "mode": "snapshot",
		"notes-template": "{{guestname}}", "prune-backups": "keep-daily=7,keep-weekly=4",
	}
	spec.BackupJobs = []pvesim.Options{nightly}
	history := day
	if o.Shape == Mixed {
		history = 8 * day
		spec.BackupJobs = append(spec.BackupJobs, pvesim.Options{"id": "weekly", "schedule": "sat 04:00", "pool": "production", "storage": "pbs"})
		left, late := vmids(spec, hasNoBackup), vmids(spec, isOverdue)
		if len(left) > 0 {
			nightly["exclude"] = list(slices.Concat(left, late))
			spec.BackupJobs = append(spec.BackupJobs, pvesim.Options{"id": "offsite", "schedule": "23:00", "vmid": list(left), "enabled": "0"})
		}
		if len(late) > 0 {
			spec.BackupJobs = append(spec.BackupJobs, pvesim.Options{"id": stalledJob, "schedule": "01:00", "vmid": list(late), "storage": "local"})
		}
	}
	var err error
	spec.Backups, err = o.Runs(*spec, o.Now.Add(-history), o.Now)
	return err
}

// stalledJob has not run for the last three days.
const stalledJob = "local-copy"

// Runs returns what the estate's backup jobs do after from, up to and including to. In a mixed
// estate, the backups of some guests have failed since two days before [Options.Now].
func (o Options) Runs(spec pvesim.Spec, from, to time.Time) ([]pvesim.BackupRun, error) {
	fail := map[int]string{}
	for _, vmid := range vmids(&spec, func(index int) bool { return o.Shape == Mixed && backupFails(index) }) {
		fail[vmid] = "job failed with err -5 - Input/output error"
	}
	var runs []pvesim.BackupRun
	for _, job := range spec.BackupJobs {
		events, err := pvesim.Events(job["schedule"], from.UTC(), to)
		if err != nil {
			return nil, fmt.Errorf("backup job %s: %w", job["id"], err)
		}
		for _, at := range events {
			run, age := pvesim.BackupRun{Job: job["id"], At: at}, o.Now.Sub(at)
			if age < 2*day {
				run.Fail = maps.Clone(fail)
			}
			if job["enabled"] != "0" && (run.Job != stalledJob || age > 3*day) {
				runs = append(runs, run)
			}
		}
	}
	slices.SortStableFunc(runs, func(a, b pvesim.BackupRun) int { return a.At.Compare(b.At) })
	return runs, nil
}

// addOperations gives a mixed estate its HA rule, replication, hardware and storage use, and a node that is behind on updates.
func (o Options) addOperations(spec *pvesim.Spec) {
	spec.Storages = append(spec.Storages, pvesim.Storage{ID: "local-zfs", Type: "zfspool", Options: pvesim.Options{"pool": "rpool/data", "content": "images,rootdir"}})
	spec.Usage = []pvesim.Usage{
		{Storage: "shared", Size: 16 * tib, Percent: 93}, {Storage: "pbs", Size: 40 * tib, Percent: 62}, {Storage: "local", Size: 96 << 30, Percent: 18},
	}
	for i, n := range spec.Nodes {
		spec.Usage = append(spec.Usage,
			pvesim.Usage{Storage: "local-lvm", Node: n.Name, Size: 7 * tib, Percent: float64(35 + 19*i%50)},
			pvesim.Usage{Storage: "local-zfs", Node: n.Name, Size: 3 * tib, Percent: float64(44 - 9*(i%4))})
	}
	spec.Nodes[dongleGuest%o.Nodes].Devices = []pvesim.Device{dongle}
	host := &spec.Nodes[gpuGuest%o.Nodes]
	host.Devices = append(host.Devices, gpu)
	spec.Mappings = []pvesim.Mapping{{ID: "gpu", Description: "For inference", Paths: map[string]string{host.Name: gpu.Path}}}
	if o.Nodes == 1 {
		return
	}
	spec.Nodes[o.Nodes-1].Version = map[int]string{8: "8.2.7", 9: "9.0.3"}[o.Major]
	if guests := vmids(spec, func(index int) bool { return index%10 == 1 }); len(guests) > 0 {
		spec.HARules = []pvesim.HARule{{Name: "front", Nodes: o.nodeName(0) + ":2," + o.nodeName(1) + ":2", Guests: guests}}
	}
	for _, vmid := range vmids(spec, isReplicated) {
		index := vmid - firstVMID
		job := pvesim.Replication{VMID: vmid, Target: o.nodeName((index + 1) % o.Nodes)}
		if index%40 == 9 {
			job.Error = "command 'zfs snapshot rpool/data' failed: out of space"
		}
		spec.Replications = append(spec.Replications, job)
	}
}

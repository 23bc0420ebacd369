package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// BackupRun is one run of a backup job: a vzdump task on each node that is online and has guests of the job.
type BackupRun struct {
	Job  string         // default: every enabled job
	At   time.Time      // when it starts, which may be in the past; default: now
	Fail map[int]string // the guests whose backup fails, each with the error
}

// RunBackup runs a job to its end. The backups are dated at the run's start, and pruned as the job says.
func (s *Sim) RunBackup(run BackupRun) error {
	defer s.lock()()
	return s.runBackup(run)
}

// StartBackup leaves a job's tasks running until finish is called. Meanwhile the first guest of each
// is locked, a backup server lists its unfinished backup, and if it is a running container it has the snapshot "vzdump".
func (s *Sim) StartBackup(run BackupRun) (finish func(), err error) {
	defer s.lock()()
	dumps, err := s.startDumps(run)
	if err != nil {
		return nil, err
	}
	var busy []*guest
	for _, d := range dumps {
		if len(d.vmids) == 0 || s.guests[d.vmids[0]] == nil || s.guests[d.vmids[0]].current.has("lock") {
			continue
		}
		g := s.guests[d.vmids[0]]
		if g.kind == LXC && g.running {
			s.addSnapshot(g, Snapshot{Name: "vzdump", Note: "vzdump backup snapshot"})
		}
		if st := s.storages[d.job["storage"]]; st != nil && st.kind == "pbs" {
			at := backupGroup{s.locate(d.node, st), g.vmid, g.kind}
			s.archives[at] = append(s.archives[at], archive{taken: d.task.start, size: unfinishedSize, writer: d.task})
		}
		g.current["lock"], busy = "backup", append(busy, g)
	}
	return func() {
		defer s.lock()()
		for _, g := range busy {
			if delete(g.current, "lock"); g.kind == LXC {
				g.dropSnapshot("vzdump")
			}
		}
		for _, d := range dumps {
			for at := range s.archives {
				s.archives[at] = slices.DeleteFunc(s.archives[at], func(a archive) bool { return a.writer == d.task })
			}
			s.finishDump(d, s.now())
		}
		busy, dumps = nil, nil
	}, nil
}

// Live moves the clock forward as [Sim.Advance] does, and runs each enabled backup job whenever its schedule
// falls in that time. The backups of the guests in fail do, with that error.
func (s *Sim) Live(d time.Duration, fail map[int]string) error {
	defer s.lock()()
	from := s.now().In(s.spec.TimeZone)
	s.skew += d
	for _, job := range s.backupJobs {
		events, err := Events(job["schedule"], from, from.Add(d))
		if err == nil && job.on("enabled") {
			err = each(events, func(at time.Time) error { return s.runBackup(BackupRun{job["id"], at, fail}) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dump is one node's share of a run.
type dump struct {
	task  *task
	job   Options
	node  *node
	vmids []int
	fail  map[int]string
}

func (s *Sim) runBackup(run BackupRun) error {
	dumps, err := s.startDumps(run)
	for _, d := range dumps {
		s.finishDump(d, d.task.start)
	}
	return err
}

func (s *Sim) startDumps(run BackupRun) (dumps []dump, err error) {
	if run.Job != "" && s.backupJobIndex(run.Job) < 0 {
		return nil, fmt.Errorf("there is no backup job %q", run.Job)
	}
	for _, options := range s.backupJobs {
		if options["id"] != run.Job && (run.Job != "" || !options.on("enabled")) {
			continue
		}
		included := s.included(options)
		for _, n := range s.nodes {
			// A listed guest that is gone fails on every node.
			vmids := slices.DeleteFunc(slices.Clone(included), func(vmid int) bool { return s.guests[vmid] != nil && s.guests[vmid].node != n })
			if !n.online() || cmp.Or(options["node"], n.Name) != n.Name || len(vmids) == 0 && !options.on("all") {
				continue
			}
			j := job{kind: "vzdump"}
			if len(vmids) == 1 {
				j.id = fmt.Sprint(vmids[0])
			}
			t := s.tasks.record(RootUser, n, j, cmp.Or(run.At, s.now()))
			s.addLine(n, RootUser, "starting task "+t.UPID)
			t.log = []string{"INFO: starting new backup job: " + commandLine(options)}
			dumps = append(dumps, dump{t, options, n, vmids, maps.Clone(run.Fail)})
		}
	}
	return dumps, nil
}

// commandLine does not name the job.
func commandLine(job Options) string {
	words := append([]string{"vzdump"}, schema.SplitList(job["vmid"])...)
	for _, key := range job.without("id", "type", "vmid", "enabled", "schedule", "comment", "repeat-missed").keys() {
		value := job[key]
		if strings.ContainsAny(value, "={ ") {
			value = "'" + value + "'"
		}
		words = append(words, "--"+key, value)
	}
	return strings.Join(append(words, "--quiet 1"), " ")
}

func (s *Sim) finishDump(d dump, end time.Time) {
	t := d.task
	t.Running, t.end, t.ExitStatus = false, end, "OK"
	storageID := cmp.Or(d.job["storage"], "local")
	st, err := s.storageOn(d.node, storageID)
	if err == nil && s.conditionOf(d.node, st).offline {
		err = st.unreachable()
	}
	switch {
	case err != nil:
		t.log, t.ExitStatus = nil, fmt.Sprintf("could not activate storage '%s': %v", storageID, err)
		return
	case !st.takes("backup"):
		t.log, t.ExitStatus = nil, fmt.Sprintf("could not get storage information for '%s': can't use storage '%[1]s' for backups - wrong content type", storageID)
		return
	}
	result := "successfully"
	for _, vmid := range d.vmids {
		if !s.dumpGuest(d, st, vmid) {
			result, t.ExitStatus = "with errors", "job errors"
		}
	}
	t.log = append(t.log, "INFO: Backup job finished "+result)
}

func (s *Sim) dumpGuest(d dump, st *storage, vmid int) (ok bool) {
	g, failure, stamp := s.guests[vmid], d.fail[vmid], d.task.start.In(s.spec.TimeZone).Format(time.DateTime)
	log := func(format string, args ...any) { d.task.log = append(d.task.log, fmt.Sprintf(format, args...)) }
	if g == nil {
		failure = fmt.Sprintf("unable to find VM '%d'", vmid)
	} else {
		log("INFO: Starting Backup of VM %d (%s)", vmid, g.kind)
		log("INFO: Backup started at %s", stamp)
		log("INFO: status = %s", g.status())
		if err := g.checkLockBut("suspended"); err != nil {
			failure = err.Error()
		}
	}
	if failure != "" {
		log("ERROR: Backup of VM %d failed - %s", vmid, failure)
		log("INFO: Failed at %s", stamp)
		return false
	}
	log("INFO: backup mode: %s", cmp.Or(d.job["mode"], "snapshot"))
	log("INFO: ionice priority: 7")
	log("INFO: %s Name: %s", g.kind.pick("VM", "CT"), g.name())
	for percent := 10; percent <= 100; percent += 10 { // so that a few guests outgrow one page of the log
		log("INFO: %3d%% in %ds", percent, percent/10)
	}
	s.store(d, st, g)
	log("INFO: Finished Backup of VM %d (00:00:10)", vmid)
	log("INFO: Backup finished at %s", stamp)
	return true
}

package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// SetBackupJob adds a backup job, or replaces the one with its id. The options have the API's names.
func (s *Sim) SetBackupJob(job Options) error {
	defer s.lock()()
	return s.setBackupJob(job)
}

// RemoveBackupJob deletes a job. Its backups stay.
func (s *Sim) RemoveBackupJob(id string) {
	defer s.lock()()
	s.backupJobs = slices.DeleteFunc(s.backupJobs, func(job Options) bool { return job["id"] == id })
}

// BackupJobs returns copies of the jobs, by id.
func (s *Sim) BackupJobs() map[string]Options {
	defer s.lock()()
	jobs := map[string]Options{}
	for _, job := range s.backupJobs {
		jobs[job["id"]] = job.without("id", "type")
	}
	return jobs
}

func (s *Sim) setBackupJob(job Options) error {
	job = job.clone()
	if job["type"], job["enabled"] = "vzdump", cmp.Or(job["enabled"], "1"); !job.has("id") {
		job["id"] = s.newUUID("backup job")
	}
	if job.has("exclude") && !job.has("pool") && !job.has("vmid") {
		job["all"] = "1"
	}
	if job.has("starttime") && !job.has("schedule") {
		job["schedule"] = strings.TrimSpace(job["dow"] + " " + job["starttime"])
	}
	switch _, err := parseCalendar(job["schedule"], s.spec.TimeZone); {
	case !job.has("schedule"):
		return badParam("schedule", "neither 'starttime' nor 'schedule' were set")
	case err != nil:
		return badParam("schedule", "invalid format - %v", err)
	case !job.has("vmid") && !job.has("pool") && !job.on("all"):
		return badParam("vmid", "property is missing")
	}
	job = job.without("starttime", "dow")
	if i := s.backupJobIndex(job["id"]); i >= 0 {
		s.backupJobs[i] = job
	} else {
		s.backupJobs = append(s.backupJobs, job)
	}
	return nil
}

func (s *Sim) backupJobIndex(id string) int {
	return slices.IndexFunc(s.backupJobs, func(job Options) bool { return job["id"] == id })
}

func (s *Sim) backupRoutes() []route {
	audit, modify := s.needs("/", "Sys.Audit"), s.needs("/", "Sys.Modify")
	return []route{
		on("GET /cluster/backup", audit, s.listBackupJobs),
		on("POST /cluster/backup", modify, s.createBackupJob),
		on("PUT /cluster/backup/{id}", modify, s.updateBackupJob),
		on("DELETE /cluster/backup/{id}", modify, s.deleteBackupJob),
		on("GET /cluster/backup/{id}", audit, s.withBackupJob(func(_ *call, job Options) reply { return backupJobRow(job) })),
		on("GET /cluster/backup/{id}/included_volumes", audit, s.withBackupJob(s.includedVolumes)),
		on("POST /nodes/{node}/vzdump", nil, s.backUpNow),
		on("GET /cluster/backup-info/not-backed-up", audit, s.notBackedUp),
		on("GET /cluster/jobs/schedule-analyze", nil, s.analyzeSchedule),
	}
}

func (s *Sim) withBackupJob(handle func(*call, Options) reply) handler {
	return func(c *call) (reply, error) {
		i := s.backupJobIndex(c.params["id"])
		if i < 0 {
			return nil, badParam("id", "No such job '%s'", c.params["id"])
		}
		return handle(c, s.backupJobs[i]), nil
	}
}

// backupJobRow has property strings as objects, and their values as text.
func backupJobRow(job Options) object {
	row := job.object(strings.Fields("all enabled bwlimit ionice protected quiet remove repeat-missed")...)
	for _, key := range []string{"prune-backups", "fleecing", "performance"} {
		if job.has(key) {
			row[key] = schema.Object{}.Read(job[key])
		}
	}
	return row
}

// listBackupJobs gives a disabled job its next run too.
func (s *Sim) listBackupJobs(*call) (reply, error) {
	rows := []object{}
	for _, job := range s.backupJobs {
		schedule, err := parseCalendar(job["schedule"], s.spec.TimeZone)
		if err != nil {
			return nil, err
		}
		row := backupJobRow(job)
		if next, ok := schedule.next(s.now()); ok {
			row["next-run"] = next.Unix()
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// included returns the VMIDs that a job selects, whether or not it is enabled. A list may name guests that are gone.
func (s *Sim) included(job Options) []int {
	var vmids []int
	excluded := map[string]bool{}
	for _, id := range schema.SplitList(job["exclude"]) {
		excluded[id] = true
	}
	for _, g := range s.guests {
		if job.has("pool") && g.pool == job["pool"] || !job.has("pool") && !job.has("vmid") && !excluded[g.id()] {
			vmids = append(vmids, g.vmid)
		}
	}
	for _, id := range schema.SplitList(job["vmid"]) {
		if vmid, err := strconv.Atoi(id); err == nil && !job.has("pool") {
			vmids = append(vmids, vmid)
		}
	}
	slices.Sort(vmids)
	return slices.DeleteFunc(vmids, func(vmid int) bool {
		return job.has("node") && s.guests[vmid] != nil && s.guests[vmid].node.Name != job["node"]
	})
}

// notBackedUp counts a disabled job as cover, as Proxmox does.
func (s *Sim) notBackedUp(c *call) (reply, error) {
	covered := map[int]bool{}
	for _, job := range s.backupJobs {
		for _, vmid := range s.included(job) {
			covered[vmid] = true
		}
	}
	var rows []object
	for _, g := range s.sortedGuests() {
		if !covered[g.vmid] && s.can(c, g.aclPath(), "VM.Audit") {
			rows = append(rows, object{"vmid": g.vmid, "type": g.kind, "name": g.name()})
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) includedVolumes(c *call, job Options) reply {
	rows := []object{}
	for _, vmid := range s.included(job) {
		switch g := s.guests[vmid]; {
		case !s.can(c, fmt.Sprint("/vms/", vmid), "VM.Audit"):
		case g == nil:
			rows = append(rows, object{"id": vmid, "type": "unknown", "leaf": 1})
		default:
			disks := g.backupVolumes()
			rows = append(rows, object{"id": vmid, "type": g.kind, "name": g.name(), "children": disks, "leaf": bit(len(disks) == 0)})
		}
	}
	return object{"children": rows}
}

// backupVolumes says of each disk whether a backup has it. A VM's are in unless they opt out, a container's mount points out unless they opt in.
func (g *guest) backupVolumes() []object {
	disks := []object{}
	for _, key := range g.current.keys() {
		drive := g.parse(key, g.current[key])
		if !g.isDrive(key) || drive["media"] == "cdrom" {
			continue
		}
		volID, included := drive[g.volumeField()], false
		var reason string
		switch {
		case family(key) == "efidisk" && g.current["bios"] != "ovmf":
			reason = "efidisk but no OVMF BIOS"
		case g.kind == QEMU && drive.has("backup"):
			included, reason = drive.on("backup"), "backup=no"
		case g.kind == QEMU:
			included, reason = true, "backup=yes"
		case key == "rootfs":
			included, reason = true, "rootfs"
		case strings.HasPrefix(volID, "/"):
			reason = "not a volume"
		case drive.on("backup"):
			included, reason = true, "enabled"
		default:
			reason = "disabled"
		}
		disks = append(disks, object{"id": g.id() + ":" + key, "name": volID, "included": bit(included), "reason": reason, "leaf": 1})
	}
	return disks
}

// leaveBackupJobs takes a guest off each job's lists. A job that listed only that guest goes.
func (s *Sim) leaveBackupJobs(g *guest) {
	s.backupJobs = slices.DeleteFunc(s.backupJobs, func(job Options) bool {
		list := "exclude"
		if job.has("vmid") {
			list = "vmid"
		}
		rest := slices.DeleteFunc(schema.SplitList(job[list]), func(id string) bool { return id == g.id() })
		if job[list] = strings.Join(rest, ","); len(rest) == 0 {
			delete(job, list)
		}
		return list == "vmid" && len(rest) == 0
	})
}

package pvesim

import (
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// Backup is a guest as a backup holds it.
type Backup struct{ guest Guest }

// BackUp takes a backup of a guest. Pending changes are not in it.
func (s *Sim) BackUp(vmid int) (b Backup, err error) {
	err = s.changeGuest(vmid, func(g *guest) error {
		b.guest = Guest{VMID: vmid, Kind: g.kind, Config: g.current.without("lock"), Agent: g.agent}
		return nil
	})
	return b, err
}

// Restore brings a backup back on a node, stopped, under its own VMID and in place
// of any guest that has that. Its UUID, MACs and tags are the old ones.
func (s *Sim) Restore(b Backup, node string) error {
	defer s.lock()()
	if old := s.guests[b.guest.VMID]; old != nil {
		if old.running {
			return fmt.Errorf("unable to restore %s - it is running", old.label())
		}
		s.remove(old, false)
	}
	b.guest.Node = node
	vmid, err := s.addGuest(b.guest)
	if err != nil {
		return err
	}
	g := s.guests[vmid]
	if id := g.current["vmgenid"]; id != "" && id != "0" {
		g.current["vmgenid"] = s.newUUID("vmgenid " + g.id())
	}
	s.byPerson = true
	defer func() { s.byPerson = false }()
	s.spawnAs(RootUser, g.node, job{kind: g.taskType("restore"), id: g.id(), run: func() error { return nil }})
	return nil
}

func (s *Sim) backupRoutes() []route {
	return []route{
		on("GET /cluster/backup", s.needs("/", "Sys.Audit"), s.listBackupJobs),
		on("POST /cluster/backup", s.needs("/", "Sys.Modify"), s.createBackupJob),
	}
}

func (s *Sim) listBackupJobs(*call) (reply, error) {
	rows := []object{}
	for _, job := range s.backupJobs {
		rows = append(rows, job.object("all", "enabled"))
	}
	return rows, nil
}

func (s *Sim) createBackupJob(c *call) (reply, error) {
	job := c.params.clone()
	if job["type"] = "vzdump"; !job.has("id") {
		job["id"] = s.newUUID("backup job")
	}
	switch {
	case !job.has("schedule") && !job.has("starttime"):
		return nil, badParam("schedule", "neither 'starttime' nor 'schedule' were set")
	case !job.has("vmid") && !job.has("pool") && !job.has("exclude") && !job.on("all"):
		return nil, badParam("vmid", "property is missing")
	case slices.ContainsFunc(s.backupJobs, func(other Options) bool { return other["id"] == job["id"] }):
		return nil, die("Job '%s' already exists", job["id"])
	}
	s.backupJobs = append(s.backupJobs, job)
	return nil, nil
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

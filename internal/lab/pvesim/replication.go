package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Replication is a job that copies a guest's disks to another node.
type Replication struct {
	VMID     int
	Target   string
	Schedule string // default: every quarter of an hour
	Disabled bool
	NeverRan bool   // otherwise it has just run
	Error    string // with which that run failed
}

// replica is a replication job and its state.
type replica struct {
	Replication
	number         int
	source, target *node
	// options are schedule, rate, disable, comment and remove_job.
	options           Options
	removedAt         time.Time
	lastTry, lastSync int64
	failures          int
}

func (r *replica) id() string { return fmt.Sprintf("%d-%d", r.VMID, r.number) }

// AddReplication adds a job, whatever the guest's storage can do.
func (s *Sim) AddReplication(r Replication) error {
	defer s.lock()()
	return s.addReplication(r)
}

func (s *Sim) addReplication(spec Replication) error {
	g, target, others := s.guests[spec.VMID], s.node(spec.Target), s.replicasOf(spec.VMID)
	if g == nil || target == nil || target == g.node || slices.ContainsFunc(others, func(r *replica) bool { return r.target == target }) {
		return fmt.Errorf("cannot replicate guest %d to node %q", spec.VMID, spec.Target)
	}
	if _, err := parseCalendar(cmp.Or(spec.Schedule, everyQuarterHour), s.spec.TimeZone); err != nil {
		return err
	}
	r := &replica{Replication: spec, number: len(others), source: g.node, target: target, options: Options{}}
	if spec.Schedule != "" {
		r.options["schedule"] = spec.Schedule
	}
	if spec.Disabled {
		r.options["disable"] = "1"
	}
	if s.replicas = append(s.replicas, r); !spec.NeverRan {
		r.run(s.now(), spec.Error)
	}
	return nil
}

// RemoveReplications deletes a guest's jobs.
func (s *Sim) RemoveReplications(vmid int) {
	defer s.lock()()
	s.removeReplications(vmid)
}

func (s *Sim) removeReplications(vmid int) {
	s.replicas = slices.DeleteFunc(s.replicas, func(r *replica) bool { return r.VMID == vmid })
}

// Replicate runs a guest's enabled jobs now. They fail with the given error, or succeed if it is empty.
func (s *Sim) Replicate(vmid int, failure string) error {
	defer s.lock()()
	replicas := s.replicasOf(vmid)
	if len(replicas) == 0 {
		return fmt.Errorf("guest %d has no replication job", vmid)
	}
	for _, r := range replicas {
		if !r.options.on("disable") {
			r.run(s.now(), failure)
		}
	}
	return nil
}

func (r *replica) run(now time.Time, failure string) {
	r.lastTry, r.Error = now.Unix(), failure
	if r.failures++; failure == "" {
		r.lastSync, r.failures = r.lastTry, 0
	}
}

func (s *Sim) replicasOf(vmid int) []*replica {
	return slices.DeleteFunc(slices.Clone(s.replicas), func(r *replica) bool { return r.VMID != vmid })
}

// reverseReplications turns a job around when its guest moves to the job's target.
func (s *Sim) reverseReplications(g *guest, to *node) {
	for _, r := range s.replicasOf(g.vmid) {
		r.moveTo(to)
	}
}

func (r *replica) moveTo(to *node) {
	if r.target == to {
		r.target = r.source
	}
	r.source = to
}

const everyQuarterHour = "*/15"

func (s *Sim) replicationRoutes() []route {
	return []route{
		on("GET /cluster/replication", nil, s.listReplications),
		on("GET /nodes/{node}/replication", nil, s.listReplications),
	}
}

// listReplications gives the cluster's jobs, or those whose guest is on a node, with their state.
func (s *Sim) listReplications(c *call) (reply, error) {
	rows := []object{}
	s.finishRemovals()
	for _, r := range s.replicas {
		g := s.guests[r.VMID]
		if c.node == g.node {
			r.moveTo(g.node) // After a recovery, this is when the node notices.
		}
		if cmp.Or(c.node, g.node) != g.node || c.params.number("guest", g.vmid) != g.vmid || !s.can(c, g.aclPath(), "VM.Audit") {
			continue
		}
		row := r.options.object("disable")
		maps.Copy(row, object{"id": r.id(), "type": "local", "guest": g.vmid, "jobnum": r.number, "source": r.source.Name, "target": r.target.Name})
		if c.node != nil {
			row["vmtype"], row["last_try"], row["last_sync"], row["fail_count"], row["next_sync"] = g.kind, r.lastTry, r.lastSync, r.failures, s.nextSync(r)
			if r.lastTry > 0 {
				row["duration"] = 2.731
			}
			if r.failures > 0 {
				row["error"] = r.Error
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// nextSync backs off after a failure, and is 0 while the target of a failed job is offline.
func (s *Sim) nextSync(r *replica) int64 {
	switch {
	case r.failures > 0 && !r.target.online():
		return 0
	case r.failures > 3:
		return r.lastTry + 30*60
	case r.failures > 0:
		return r.lastTry + int64(r.failures)*5*60
	}
	schedule, _ := parseCalendar(cmp.Or(r.options["schedule"], everyQuarterHour), s.spec.TimeZone) // checked when the job was added
	next, _ := schedule.next(time.Unix(r.lastTry, 0))
	return max(next.Unix(), 0)
}

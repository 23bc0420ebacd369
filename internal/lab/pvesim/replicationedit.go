package pvesim

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// This file writes replication jobs.

// removalTime is how long a deleted job is still listed: its node cleans up at its next run.
const removalTime = time.Minute

func (s *Sim) replicationEditRoutes() []route {
	allowed := s.needs("/storage", "Datastore.Allocate")
	if s.spec.Major >= 9 {
		allowed = func(c *call) error {
			vmid, _, _ := strings.Cut(c.params["id"], "-")
			return s.require(c, "/vms/"+vmid, "VM.Replicate")
		}
	}
	return []route{
		on("POST /cluster/replication", allowed, s.createReplica),
		on("PUT /cluster/replication/{id}", allowed, s.withReplica(s.updateReplica)),
		on("DELETE /cluster/replication/{id}", allowed, s.withReplica(s.deleteReplica)),
	}
}

// finishRemovals drops the deleted jobs whose time has come.
func (s *Sim) finishRemovals() {
	s.replicas = slices.DeleteFunc(s.replicas, func(r *replica) bool { return !r.removedAt.IsZero() && s.now().Sub(r.removedAt) >= removalTime })
}

func (s *Sim) findReplica(id string) *replica {
	s.finishRemovals()
	if i := slices.IndexFunc(s.replicas, func(r *replica) bool { return r.id() == id }); i >= 0 {
		return s.replicas[i]
	}
	return nil
}

func (s *Sim) withReplica(handle func(*call, *replica) (reply, error)) handler {
	return func(c *call) (reply, error) {
		r := s.findReplica(c.params["id"])
		if r == nil {
			return nil, die("no such job '%s'", c.params["id"])
		}
		return handle(c, r)
	}
}

func (s *Sim) createReplica(c *call) (reply, error) {
	id, number, _ := strings.Cut(c.params["id"], "-")
	g, target := s.guestBySID(id), s.node(c.params["target"])
	switch {
	case g == nil:
		return nil, die("Guest '%s' does not exist.", id)
	case target == nil:
		return nil, die("Target '%s' does not exist.", c.params["target"])
	case target == g.node:
		return nil, die("Source and target must not be identical")
	case s.checkReplicable(g) != nil:
		return nil, s.checkReplicable(g)
	case s.findReplica(c.params["id"]) != nil:
		return nil, die("replication job '%s' already exists", c.params["id"])
	case slices.ContainsFunc(s.replicasOf(g.vmid), func(r *replica) bool { return r.target == target }):
		return nil, die("replication job for guest '%d' to target 'local/%s' already exists", g.vmid, target.Name)
	}
	r := &replica{Replication: Replication{VMID: g.vmid}, source: g.node, target: target, options: Options{}}
	r.number, _ = strconv.Atoi(number)
	if _, err := s.updateReplica(c, r); err != nil {
		return nil, err
	}
	s.replicas = append(s.replicas, r)
	return nil, nil
}

// checkReplicable passes over shared storage, and refuses any other that is not ZFS.
func (s *Sim) checkReplicable(g *guest) error {
	found := false
	for _, key := range g.current.keys() {
		if !g.holdsVolume(key) {
			continue
		}
		parts := g.parse(key, g.current[key])
		volID := parts[g.volumeField()]
		id, _ := splitVolID(volID)
		switch st := s.storages[id]; {
		case st == nil || st.shared() || parts["media"] == "cdrom" || parts["replicate"] == "0":
		case st.kind != "zfspool":
			return die("missing replicate feature on volume '%s'", volID)
		default:
			found = true
		}
	}
	if !found {
		return die("No replicatable volumes found")
	}
	return nil
}

func (s *Sim) updateReplica(c *call, r *replica) (reply, error) {
	if _, err := parseCalendar(c.params["schedule"], s.spec.TimeZone); c.params.has("schedule") && err != nil {
		return nil, badParam("schedule", "invalid format - invalid calendar event '%s'", c.params["schedule"])
	}
	if slices.Contains(schema.SplitList(c.params["delete"]), "target") {
		return nil, die("unable to delete required option 'target'")
	}
	maps.Copy(r.options, c.params.without("id", "type", "target", "source", "digest", "delete"))
	r.options = r.options.without(schema.SplitList(c.params["delete"])...)
	return nil, nil
}

func (s *Sim) deleteReplica(c *call, r *replica) (reply, error) {
	if r.removedAt = s.now(); c.params.on("force") {
		r.removedAt = r.removedAt.Add(-removalTime)
	}
	r.options["remove_job"] = map[bool]string{false: "full", true: "local"}[c.params.on("keep")]
	return nil, nil
}

// Replications describes each job that is not being removed, a line for each, sorted.
func (s *Sim) Replications() []string {
	defer s.lock()()
	return s.describeReplicas()
}

func (s *Sim) describeReplicas() (lines []string) {
	for _, r := range s.replicas {
		if r.removedAt.IsZero() {
			lines = append(lines, r.id()+" to "+r.target.Name+describeOptions(r.options))
		}
	}
	slices.Sort(lines)
	return lines
}

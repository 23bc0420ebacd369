package pvesim

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// spawnOrAskHA runs a job as the caller's task. For a guest under HA the
// caller's task only files the request, and the job follows as root's.
func (s *Sim) spawnOrAskHA(c *call, g *guest, haType string, j job) (reply, error) {
	if g.ha == nil || g.ha["state"] == "ignored" {
		return s.spawn(c, j)
	}
	return s.spawn(c, job{kind: haType, id: g.id(), undo: j.undo, run: func() error {
		if state, changes := (Options{"hastart": "started", "hastop": "stopped"})[haType]; changes && g.ha != nil {
			if g.ha["state"] = state; g.running == (state == "started") {
				return nil
			}
		}
		if haType == "hamigrate" {
			c.params["restart"] = "1" // the HA manager restarts a container by itself
		}
		s.spawnAs(RootUser, g.node, j)
		return nil
	}})
}

func (s *Sim) haRoutes() []route {
	audit, console := s.needs("/", "Sys.Audit"), s.needs("/", "Sys.Console")
	return []route{
		on("GET /cluster/ha/status/current", audit, s.haStatus),
		on("GET /cluster/ha/resources", audit, s.listHA),
		on("POST /cluster/ha/resources", console, s.createHA),
		on("GET /cluster/ha/resources/{sid}", audit, s.withHA(func(_ *call, g *guest) (reply, error) { return g.haRow(), nil })),
		on("PUT /cluster/ha/resources/{sid}", console, s.withHA(s.updateHA)),
		on("DELETE /cluster/ha/resources/{sid}", console, s.withHA(func(_ *call, g *guest) (reply, error) { g.ha = nil; return nil, nil })),
	}
}

func (g *guest) sid() string { return g.kind.pick("vm:", "ct:") + g.id() }

func (g *guest) haState() string {
	if g.running {
		return cmp.Or(g.ha["state"], "started")
	}
	return cmp.Or(g.ha["state"], "stopped")
}

func (g *guest) haRow() object {
	row := g.ha.object("max_restart", "max_relocate", "failback")
	row["sid"], row["type"], row["state"], row["digest"] = g.sid(), g.kind.pick("vm", "ct"), g.haState(), digestOf(g.sid()+g.haState())
	return row
}

func (s *Sim) guestBySID(sid string) *guest {
	vmid, _ := strconv.Atoi(sid[strings.Index(sid, ":")+1:])
	return s.guests[vmid]
}

func (s *Sim) withHA(handle guestHandler) handler {
	return func(c *call) (reply, error) {
		g := s.guestBySID(c.params["sid"])
		if g == nil || g.ha == nil {
			return nil, die("no such resource '%s'", c.params["sid"])
		}
		return handle(c, g)
	}
}

func (s *Sim) createHA(c *call) (reply, error) {
	g := s.guestBySID(c.params["sid"])
	switch {
	case g == nil:
		return nil, die("unable to find configuration file for '%s'", c.params["sid"])
	case g.ha != nil:
		return nil, die("resource ID '%s' already defined", g.sid())
	}
	g.ha = Options{"state": "started"}
	return s.updateHA(c, g)
}

// updateHA also does what the HA manager would then do.
func (s *Sim) updateHA(c *call, g *guest) (reply, error) {
	g.ha = g.ha.without(schema.SplitList(c.params["delete"])...)
	maps.Copy(g.ha, c.params.without("sid", "type", "delete", "digest"))
	switch state := g.ha["state"]; {
	case among(state, "started enabled") && !g.running:
		s.spawnAs(RootUser, g.node, s.startJob(g, false))
	case among(state, "stopped disabled") && g.running:
		s.spawnAs(RootUser, g.node, s.guestJob(g, g.taskType("shutdown"), func() error { s.powerOff(g); return nil }))
	}
	return nil, nil
}

func (s *Sim) listHA(c *call) (reply, error) {
	var rows []object
	for _, g := range s.sortedGuests() {
		if kind := g.kind.pick("vm", "ct"); g.ha != nil && cmp.Or(c.params["type"], kind) == kind {
			rows = append(rows, g.haRow())
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) haStatus(c *call) (reply, error) {
	quorum := object{"id": "quorum", "type": "quorum", "node": c.entry, "quorate": 1, "status": "OK"}
	if s.noQuorum {
		quorum["quorate"], quorum["status"] = 0, "No quorum on node '"+c.entry+"'!"
	}
	rows := []object{quorum}
	for _, g := range s.sortedGuests() {
		if state := g.haState(); g.ha != nil {
			rows = append(rows, object{
				"id": "service:" + g.sid(), "type": "service", "sid": g.sid(), "node": g.node.Name, "state": state,
				"crm_state": state, "request_state": state, "status": g.sid() + " (" + g.node.Name + ", " + state + ")",
			})
		}
	}
	return rows, nil
}

package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
		on("GET /cluster/ha/status/manager_status", audit, s.haManagerStatus),
		on("GET /cluster/ha/resources", audit, s.listHA),
		on("POST /cluster/ha/resources", console, s.createHA),
		on("GET /cluster/ha/resources/{sid}", audit, s.withHA(func(_ *call, g *guest) (reply, error) { return s.haRow(g), nil })),
		on("PUT /cluster/ha/resources/{sid}", console, s.withHA(s.updateHA)),
		on("DELETE /cluster/ha/resources/{sid}", console, s.withHA(func(_ *call, g *guest) (reply, error) { s.leaveHA(g); return nil, nil })),
	}
}

func (g *guest) sid() string { return g.kind.pick("vm:", "ct:") + g.id() }

// requestedState is the state in the resource's config. One that was given without follows the guest's power.
func (g *guest) requestedState() string {
	if g.running {
		return cmp.Or(g.ha["state"], "started")
	}
	return cmp.Or(g.ha["state"], "stopped")
}

// managerState is empty for a guest that the manager ignores, or has not seen yet.
func (g *guest) managerState() string {
	switch requested := g.requestedState(); {
	case g.haState == "queued", requested == "ignored":
		return ""
	case g.haState != "":
		return g.haState
	case g.current["lock"] == "migrate":
		return g.kind.pick("migrate", "relocate")
	case among(requested, "started enabled"):
		return "started"
	case g.running:
		return "request_stop"
	}
	return "stopped"
}

// shownState is the state that the web UI shows, which runs ahead of the manager's.
func (g *guest) shownState() string {
	switch requested, state := g.requestedState(), g.managerState(); {
	case requested == "ignored":
		return requested
	case state == "":
		return "queued"
	case state == "started" && !g.running, state == "stopped" && requested == "started":
		return "starting"
	case state == "stopped" && requested == "disabled":
		return requested
	default:
		return state
	}
}

// SetHAState holds a guest in one of the manager's states, such as error, fence, recovery, freeze or migrate,
// or in "queued", where the manager has not seen it yet. With "" it settles in the state that is asked for.
func (s *Sim) SetHAState(vmid int, state string) error {
	return s.changeGuest(vmid, func(g *guest) error {
		if g.ha == nil {
			return fmt.Errorf("%s is not under HA", g.label())
		}
		g.haState = state
		return nil
	})
}

// leaveHA also takes the guest out of its rules. One that is left empty goes, but a group stays.
func (s *Sim) leaveHA(g *guest) {
	g.ha, g.haState = nil, ""
	for i := range s.haRules {
		s.haRules[i].Guests = slices.DeleteFunc(s.haRules[i].Guests, func(vmid int) bool { return vmid == g.vmid })
	}
	s.haRules = slices.DeleteFunc(s.haRules, func(r HARule) bool { return !r.Group && len(r.Guests) == 0 })
}

func (s *Sim) haRow(g *guest) object {
	row, state := g.ha.object("max_restart", "max_relocate", "failback"), g.requestedState()
	row["sid"], row["type"], row["state"], row["digest"] = g.sid(), g.kind.pick("vm", "ct"), state, digestOf(g.sid()+state)
	if s.groupsMigrated() {
		delete(row, "group")
	}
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
	case c.params.has("group") && s.groupsMigrated():
		return nil, errGroupsMigrated
	}
	g.ha = Options{"state": "started"}
	s.configureHA(c, g)
	return nil, nil
}

var errGroupsMigrated = die("invalid parameter 'group': ha groups have been migrated to rules")

func (s *Sim) updateHA(c *call, g *guest) (reply, error) {
	switch group := c.params["group"]; {
	case group != "" && s.groupsMigrated():
		return nil, errGroupsMigrated
	case group != "" && s.findHARule(group, true) == nil:
		return nil, die("HA group '%s' does not exist", group)
	case g.haState == "error" && c.params["state"] != "disabled":
		return nil, die("service '%s' in error state, must be disabled and fixed first", g.sid())
	case g.haState == "error":
		g.haState = ""
	}
	s.configureHA(c, g)
	return nil, nil
}

// configureHA also does what the HA manager would then do.
func (s *Sim) configureHA(c *call, g *guest) {
	g.ha = g.ha.without(schema.SplitList(c.params["delete"])...)
	maps.Copy(g.ha, c.params.without("sid", "type", "delete", "digest"))
	switch state := g.ha["state"]; {
	case among(state, "started enabled") && !g.running:
		s.spawnAs(RootUser, g.node, s.startJob(g, false))
	case among(state, "stopped disabled") && g.running:
		s.spawnAs(RootUser, g.node, s.guestJob(g, g.taskType("shutdown"), func() error { s.powerOff(g); return nil }))
	}
}

func (s *Sim) listHA(c *call) (reply, error) {
	var rows []object
	for _, g := range s.sortedGuests() {
		if kind := g.kind.pick("vm", "ct"); g.ha != nil && cmp.Or(c.params["type"], kind) == kind {
			rows = append(rows, s.haRow(g))
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) haStatus(c *call) (reply, error) {
	quorum := object{"id": "quorum", "type": "quorum", "node": c.entry, "quorate": 1, "status": "OK"}
	if s.noQuorum {
		quorum["quorate"], quorum["status"] = 0, "No quorum on node '"+c.entry+"'!"
	}
	rows, managed := []object{quorum}, slices.DeleteFunc(s.sortedGuests(), func(g *guest) bool { return g.ha == nil })
	daemon := func(id, kind string, n *node) {
		state, seen := "active", s.now()
		if !n.online() {
			state, seen = "old timestamp - dead?", n.offlineSince
		}
		status := fmt.Sprintf("%s (%s, %s)", n.Name, state, seen.In(s.spec.TimeZone).Format(time.ANSIC))
		rows = append(rows, object{"id": id, "type": kind, "node": n.Name, "timestamp": seen.Unix(), "status": status})
	}
	if len(managed) > 0 {
		daemon("master", "master", s.haMaster())
		for _, n := range s.nodes {
			daemon("lrm:"+n.Name, "lrm", n)
		}
	}
	if s.spec.Major >= 9 {
		fencing := object{"id": "fencing", "type": "fencing", "node": c.entry, "armed-state": "standby", "status": "standby (CRM watchdog standby)"}
		if len(managed) > 0 {
			fencing["node"], fencing["armed-state"], fencing["status"] = s.haMaster().Name, "armed", "armed (CRM watchdog active)"
		}
		rows = append(rows, fencing)
	}
	for _, g := range managed {
		rows = append(rows, g.serviceRow())
	}
	return rows, nil
}

func (s *Sim) haMaster() *node { return s.nodes[max(slices.IndexFunc(s.nodes, (*node).online), 0)] }

func (g *guest) serviceRow() object {
	row, state := object{"max_restart": 1, "max_relocate": 1}, g.shownState()
	maps.Copy(row, g.ha.object("max_restart", "max_relocate", "failback"))
	maps.Copy(row, object{
		"id": "service:" + g.sid(), "type": "service", "sid": g.sid(), "node": g.node.Name, "state": state,
		"request_state": strings.Replace(g.requestedState(), "enabled", "started", 1), "status": g.sid() + " (" + g.node.Name + ", " + state + ")",
	})
	if g.managerState() != "" {
		row["crm_state"] = g.managerState()
	}
	return row
}

func (s *Sim) haManagerStatus(c *call) (reply, error) {
	services, nodes, locals := object{}, object{}, object{}
	for _, g := range s.guests {
		if g.ha != nil && g.managerState() != "" {
			service := object{"node": g.node.Name, "state": g.managerState(), "uid": digestOf(g.sid() + g.managerState())[:22]}
			if services[g.sid()] = service; g.running {
				service["running"] = 1
			}
		}
	}
	data := object{"quorum": object{"node": c.entry, "quorate": strconv.Itoa(bit(!s.noQuorum))}, "manager_status": object{"node_status": nodes}}
	if len(services) == 0 {
		return data, nil
	}
	for _, n := range s.nodes {
		if nodes[n.Name] = "online"; !n.online() {
			nodes[n.Name] = "unknown"
		}
		locals[n.Name] = object{"mode": "active", "state": "active", "results": object{}, "timestamp": cmp.Or(n.offlineSince, s.now()).Unix()}
	}
	data["lrm_status"] = locals
	data["manager_status"] = object{"master_node": s.haMaster().Name, "node_status": nodes, "service_status": services, "timestamp": s.now().Unix()}
	return data, nil
}

package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"pvebox/internal/lab/pvesim/schema"
)

// backUpNow runs vzdump for the guests that a request names.
func (s *Sim) backUpNow(c *call) (reply, error) {
	storageID := cmp.Or(c.params["storage"], "local")
	if !c.params.has("vmid") {
		return nil, badParam("vmid", "property is missing")
	}
	if err := s.require(c, "/storage/"+storageID, "Datastore.Allocate"); err != nil && c.params.has("prune-backups") {
		return nil, err
	}
	d := dump{job: c.params.without("node"), node: c.node, fail: map[int]string{}, task: &task{start: s.now()}}
	for _, id := range schema.SplitList(c.params["vmid"]) {
		if vmid, _ := strconv.Atoi(id); s.guests[vmid] == nil || s.guests[vmid].node == c.node {
			d.vmids = append(d.vmids, vmid)
		}
	}
	if d.vmids == nil {
		return "OK", nil // Guests on other nodes are left out in silence.
	}
	if err := s.require(c, "/storage/"+storageID, "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	return s.spawn(c, s.dumpJob(c, &d, storageID))
}

// dumpJob locks the guests until it ends.
func (s *Sim) dumpJob(c *call, d *dump, storageID string) job {
	j := job{kind: "vzdump"}
	if len(d.vmids) == 1 {
		j.id = strconv.Itoa(d.vmids[0])
	}
	var locked []*guest
	for _, vmid := range d.vmids {
		g := s.guests[vmid]
		if err := s.require(c, fmt.Sprint("/vms/", vmid), "VM.Backup"); err != nil {
			j.run = func() error { return err }
			return j
		}
		if g == nil {
			continue
		}
		if limit := s.backupLimit(d, storageID, g); limit > 0 {
			d.fail[vmid] = fmt.Sprintf("There is a max backup limit of %d enforced by the target storage or the vzdump parameters. "+
				"Either increase the limit or delete old backups.", limit)
		}
		if !g.current.has("lock") {
			locked = append(locked, g)
		}
	}
	for _, g := range locked {
		g.current["lock"] = "backup"
	}
	j.undo = func() {
		for _, g := range locked {
			delete(g.current, "lock")
		}
		locked = nil
	}
	j.run = func() error {
		j.undo()
		if s.finishDump(*d, s.now()); d.task.ExitStatus != "OK" {
			return die("%s", d.task.ExitStatus)
		}
		return nil
	}
	return j
}

// backupLimit is the sum of the retention's counts, if a run that may not prune finds that many backups already.
func (s *Sim) backupLimit(d *dump, storageID string, g *guest) (limit int) {
	st := s.storages[storageID]
	if st == nil || !d.job.has("remove") || d.job.on("remove") {
		return 0
	}
	rules := Options(schema.Object{}.Read(cmp.Or(d.job["prune-backups"], st.conf["prune-backups"])))
	for key := range rules {
		limit += rules.number(key, 0)
	}
	finished := slices.DeleteFunc(slices.Clone(s.archives[backupGroup{s.locate(d.node, st), g.vmid, g.kind}]), func(a archive) bool { return a.writer != nil })
	if rules.on("keep-all") || len(finished) < limit {
		return 0
	}
	return limit
}

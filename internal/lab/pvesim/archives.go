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

// archive is a backup on a storage. It outlives its guest, and then seems to belong to the next one on that VMID.
type archive struct {
	taken  time.Time
	size   int64
	notes  string
	writer *task // while it is unfinished
}

// unfinishedSize is what Proxmox puts for a backup of which the server gives no size yet.
const unfinishedSize = 1

// backupGroup is the backups of one guest in one place.
type backupGroup struct {
	location
	vmid int
	kind Kind
}

func (s *Sim) store(d dump, st *storage, g *guest) {
	notes := strings.NewReplacer("{{guestname}}", g.name(), "{{vmid}}", g.id(), "{{node}}", g.node.Name, "{{cluster}}", s.spec.Cluster)
	at := backupGroup{s.locate(d.node, st), g.vmid, g.kind}
	s.archives[at] = append(s.archives[at], archive{taken: d.task.start, size: max(g.bootDiskSize()/4, 1<<10), notes: notes.Replace(d.job["notes-template"])})
	if rules := cmp.Or(d.job["prune-backups"], st.conf["prune-backups"]); rules != "" {
		s.prune(at, Options(schema.Object{}.Read(rules)))
	}
}

// prune lets each rule in turn keep the newest backup of that many periods, not counting those that have one kept already.
func (s *Sim) prune(at backupGroup, rules Options) {
	var own, kept []time.Time
	for _, a := range s.archives[at] {
		own = append(own, a.taken)
	}
	slices.SortFunc(own, func(a, b time.Time) int { return b.Compare(a) })
	for _, rule := range [][2]string{
		{"keep-last", time.RFC3339Nano}, {"keep-hourly", "2006-01-02 15"}, {"keep-daily", time.DateOnly},
		{"keep-weekly", ""}, {"keep-monthly", "2006-01"}, {"keep-yearly", "2006"},
	} {
		period := func(t time.Time) string {
			t = t.In(s.spec.TimeZone)
			return cmp.Or(t.Format(rule[1]), fmt.Sprint(t.ISOWeek()))
		}
		left := rules.number(rule[0], 0)
		for _, t := range own {
			if left > 0 && !slices.ContainsFunc(kept, func(k time.Time) bool { return period(k) == period(t) }) {
				kept, left = append(kept, t), left-1
			}
		}
	}
	if len(kept) > 0 && !rules.on("keep-all") {
		s.archives[at] = slices.DeleteFunc(s.archives[at], func(a archive) bool { return !slices.ContainsFunc(kept, a.taken.Equal) })
	}
}

// RemoveBackups deletes every backup of a VMID, on every storage.
func (s *Sim) RemoveBackups(vmid int) {
	defer s.lock()()
	maps.DeleteFunc(s.archives, func(group backupGroup, _ []archive) bool { return group.vmid == vmid })
}

// archiveRows silently leaves out the backups that the caller could not also delete.
func (s *Sim) archiveRows(c *call, st *storage) (rows []object) {
	if cmp.Or(c.params["content"], "backup") != "backup" || !st.takes("backup") {
		return nil
	}
	all, own := s.can(c, "/storage/"+st.id, "Datastore.Allocate"), s.can(c, "/storage/"+st.id, "Datastore.AllocateSpace")
	for group, archives := range s.archives {
		if group.location != s.locate(c.node, st) || c.params.number("vmid", group.vmid) != group.vmid ||
			!all && (!own || !s.can(c, fmt.Sprint("/vms/", group.vmid), "VM.Backup")) {
			continue
		}
		for _, a := range archives {
			rows = append(rows, s.archiveRow(st, group, a))
		}
	}
	return rows
}

func (s *Sim) archiveRow(st *storage, of backupGroup, a archive) object {
	format := of.kind.pick("vma.zst", "tar.zst")
	name := fmt.Sprintf("vzdump-%s-%d-%s.%s", of.kind, of.vmid, a.taken.In(s.spec.TimeZone).Format("2006_01_02-15_04_05"), format)
	if kind := of.kind.pick("vm", "ct"); st.kind == "pbs" {
		name, format = fmt.Sprintf("%s/%d/%s", kind, of.vmid, a.taken.UTC().Format(time.RFC3339)), "pbs-"+kind
	}
	row := object{
		"volid": st.id + ":backup/" + name, "content": "backup", "format": format, "subtype": of.kind,
		"vmid": of.vmid, "ctime": a.taken.Unix(), "size": a.size,
	}
	if a.notes != "" {
		row["notes"] = a.notes
	}
	return row
}

package kinds

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

const (
	fieldBackup     = "pvebox_backup"
	fieldBackupJobs = "pvebox_backup_jobs"
	fieldLastBackup = "pvebox_last_backup"
)

const listingBackups = "the day of the last backup, and the states ok and overdue. Whoever may list backups may also delete them"

var ownsStorage = resource.Privilege{Names: "Datastore.Allocate", Path: "/storage"}

var backupColours = netbox.Colours{
	string(model.BackupNone): "gray", string(model.BackupScheduled): "blue", string(model.BackupOK): "green",
	string(model.BackupOverdue): "orange", string(model.BackupFailed): "red",
}

var backups = resource.Kind{
	Name: "backups", Doc: "Which jobs back a guest up, and how that went", Facts: model.FactBackups,
	CustomFields: []netbox.OwnField{
		{Name: fieldBackup, Label: "Backup", Description: "None: no job covers it. Scheduled: one does, but no backup is due yet or pvebox may not list them",
			Type: netbox.ChoiceField, On: onVMs, Group: factsGroup, Choices: names(model.BackupStates), Colours: backupColours},
		{Name: fieldLastBackup, Label: "Last backup", Description: "The day of the newest backup, in UTC", Type: netbox.DateField, On: onVMs, Group: factsGroup},
		{Name: fieldBackupJobs, Label: "Backup jobs", Description: "The jobs that cover it, and the disks that they leave out", Type: netbox.TextField, On: onVMs, Group: factsGroup, Loose: true},
	},
	Privileges: []resource.Privilege{
		{Facts: model.FactBackups, Names: "VM.Backup", Path: "/vms", Only: listingBackups, Or: &ownsStorage},
		{Facts: model.FactBackups, Names: "Datastore.AllocateSpace", Path: "/storage", Only: listingBackups, Or: &ownsStorage},
	},
	OfGuest: []resource.Field[*resource.Guest]{
		resource.Fact("backup", fieldBackup, "`none`, `scheduled`, `ok`, `overdue` or `failed`", resource.Text, ofBackups(func(b *guestBackups) (string, bool) {
			state, known := b.state()
			return string(state), known
		})),
		resource.Fact("last_backup", fieldLastBackup, "The day of the newest backup", resource.Day, ofBackups((*guestBackups).lastDay)),
		resource.Fact("backup_jobs", fieldBackupJobs, "The enabled jobs that cover it, and the disks that they leave out", resource.Text, readBackupJobs),
	},
	Prefetch: func(e *observe.Estate) { e.Facts.Backups.Find(e.Proxmox) },
	Report: func(p *resource.Plan, facts *model.Facts) {
		for o, state := range showing(p, fieldBackup) {
			last := resource.Day.Parse(o.Row.Shown(fieldLastBackup))
			facts.Backups = append(facts.Backups, model.GuestBackup{Object: o.Linked(), State: model.BackupState(state), Last: last})
		}
	},
}

// covering picks the jobs that back a guest up. That is not known if its pool may be hidden, and matters.
func covering(g *resource.Guest) (all *proxmox.Backups, jobs []*proxmox.BackupJob, known bool) {
	all, err := g.Plan.Facts.Backups.Get(g.Plan.Proxmox)
	if !g.Plan.WasRead(model.FactBackups, "backup jobs", err) {
		return nil, nil, false
	}
	known = true
	for i := range all.Jobs {
		if job := &all.Jobs[i]; job.Covers(g.Proxmox) {
			jobs = append(jobs, job)
		} else if job.Enabled && job.Pool != "" && g.Proxmox.Pool == "" && g.Plan.Proxmox.PoolsUnread != "" {
			known = false
		}
	}
	return all, jobs, known
}

func readBackupJobs(g *resource.Guest) (string, bool) {
	_, jobs, known := covering(g)
	if jobs == nil {
		return "", known
	}
	texts := make([]string, len(jobs))
	for i, job := range jobs {
		texts[i] = job.ID + " (" + job.When + " to " + cmp.Or(job.Storage, "a folder") + ")"
	}
	text := model.Line(strings.Join(texts, ", "), 500)
	if disks := leftOut(g.Proxmox); disks != nil {
		text += "; leaves out " + strings.Join(disks, ", ")
	}
	return text, known
}

var (
	driveSlot = regexp.MustCompile(`^(` + intent.DriveSlots + `)$`)
	mountSlot = regexp.MustCompile(`^(` + intent.MountSlots + `)$`)
)

// leftOut lists the disks that are in no backup. A VM's must opt out, a container's must opt in, and a bind mount cannot.
func leftOut(g *proxmox.Guest) (slots []string) {
	for slot, value := range g.Config {
		switch {
		case g.Kind == model.KindLXC && mountSlot.MatchString(slot):
			if mount := proxmox.ParseProps(value, "volume"); !mount.Bool("backup", false) || strings.HasPrefix(mount.Get("volume"), "/") {
				slots = append(slots, slot)
			}
		case g.Kind == model.KindQEMU && strings.Contains(value, "backup=") && driveSlot.MatchString(slot):
			if drive := proxmox.ParseProps(value, "file"); !drive.Bool("backup", true) && drive.Get("media") != "cdrom" {
				slots = append(slots, slot)
			}
		}
	}
	slices.Sort(slots)
	return slots
}

func ofBackups[V string | time.Time](read func(*guestBackups) (V, bool)) func(*resource.Guest) (V, bool) {
	return func(g *resource.Guest) (value V, known bool) {
		if b := newGuestBackups(g); b != nil {
			return read(b)
		}
		return value, false
	}
}

package intent

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

const (
	// An id that Proxmox made up may begin with a digit. One with a colon is of vzdump.cron, and changes with that file.
	jobName    = `[A-Za-z0-9][A-Za-z0-9_-]{0,49}`
	vmidNumber = `[1-9][0-9]{2,8}`
)

// Backup names the jobs that back a guest up.
var Backup = &Resource{
	Key: "backup", Noun: "backup", Doc: "The guest's backup job, as `backup: nightly`, or a list of them; `false` takes it out of those that the cluster lists",
	Permit: model.PermitBackup, Single: true, Apart: true, Bare: "job",
	Attributes: options(
		Option{Path: "job", Type: List, Separator: ",", Unordered: true, Pattern: jobName, Class: live, Sample: `["nightly"]`, Doc: "Jobs of the cluster's `backup_jobs`"},
	),
	check: func(e *Entry) error {
		if !e.Has("job") && !e.Purged() {
			return errors.New(`it must name a job of the cluster's backup_jobs, such as "nightly"`)
		}
		return nil
	},
}

// BackupJobs are the cluster's scheduled backups.
var BackupJobs = &Resource{
	Key: "backup_jobs", Noun: "backup job", Doc: "Backup jobs. One without `vmid`, `pool` or `all` takes the guests that name it",
	Permit: model.PermitBackup, Apart: true, Identity: []string{"id"}, Required: []string{"id"}, check: checkBackupJob,
	Homes: Values{"retention": `prune-backups, such as "keep-daily=7"`, "members": "vmid, or in the key backup of each guest's config context"},
	Attributes: options(
		Option{Path: "id", Type: Text, Pattern: jobName, Sample: `"nightly"`, Doc: "Its name"},
		Option{Path: "schedule", Type: Text, Class: live, Required: true, Sample: `"mon..fri 02:30"`, Doc: "When it runs, in the nodes' time; a new job needs it"},
		Option{Path: "storage", Type: Text, Pattern: plainName, Default: "local", Class: live, Sample: `"pbs"`, Doc: "Where the backups go; a new job needs it"},
		Option{Path: "mode", Type: Text, Enum: words("snapshot suspend stop"), Default: "snapshot", Class: live, Sample: `"stop"`, Doc: "How a running guest is backed up"},
		Option{Path: "prune-backups", Type: List, Separator: ",", Unordered: true, Pattern: `(?i)keep-(all=[01]|(last|hourly|daily|weekly|monthly|yearly)=\d{1,6})`,
			Class: live, Sample: `["keep-daily=7", "keep-weekly=4"]`, Doc: "The retention; the storage's, if not set. A lower one waits for acceptance"},
		Option{Path: "vmid", Type: List, Separator: ",", Unordered: true, Pattern: vmidNumber, Class: live, Sample: `[101, 102]`, Doc: "Takes exactly these guests"},
		Option{Path: "pool", Type: Text, Pattern: `\w[\w.-]*(/\w[\w.-]*){0,2}`, Class: live, Sample: `"shop"`, Doc: "Takes the guests of a pool, without the pools inside it"},
		Option{Path: "all", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Takes every guest"},
		Option{Path: "exclude", Type: List, Separator: ",", Unordered: true, Pattern: vmidNumber, Class: live, Sample: `[103]`, Doc: "Takes every guest but these"},
		Option{Path: "node", Type: Text, Pattern: `[A-Za-z0-9-]+`, Class: live, Sample: `"pve1"`, Doc: "Leaves out the guests that are on other nodes"},
		Option{Path: "enabled", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Whether it runs"},
		Option{Path: "repeat-missed", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Makes up for a run that a node slept through"},
		Option{Path: "compress", Type: Text, Enum: words("0 1 gzip lzo zstd"), Class: live, Sample: `"zstd"`, Doc: "The compression, on a storage that is no backup server"},
		Option{Path: "bwlimit", Type: Integer, Max: 1 << 30, Class: live, Sample: `102400`, Doc: "The most that it reads, in KiB/s"},
		Option{Path: "fleecing", Type: List, Separator: ",", Unordered: true, Pattern: `enabled=[01]|storage=` + plainName, Class: live,
			Sample: `["enabled=1", "storage=local-lvm"]`, Doc: "Buffers a VM's writes on a storage while it is backed up"},
		Option{Path: "protected", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Keeps its backups from being pruned or removed"},
		Option{Path: "notes-template", Type: Text, Class: live, Sample: `"{{guestname}}"`, Doc: "The note on each backup"},
		Option{Path: "notification-mode", Type: Text, Enum: words("auto legacy-sendmail notification-system"), Default: "auto", Class: live,
			Sample: `"notification-system"`, Doc: "How a run is reported"},
		Option{Path: "mailto", Type: List, Separator: ",", Unordered: true, Class: live, Sample: `["ops@example.net"]`, Doc: "Who gets mail, without the notification system"},
		Option{Path: "mailnotification", Type: Text, Enum: words("always failure"), Default: "always", Class: live, Sample: `"failure"`, Doc: "When they get it"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"Shop, every night"`, Doc: "A comment"},
		purged,
	),
}

// ChoosesGuests reports whether an entry of [BackupJobs] says itself which guests the job takes.
func ChoosesGuests(e Entry) bool { return waysToChoose(e) > 0 }

func waysToChoose(e Entry) int {
	return lo.Count([]bool{e.Values["vmid"] != "", e.Values["pool"] != "", e.Values["all"] == "1"}, true)
}

// BackupSchedule is a schedule of either side in the form in which they are compared.
func BackupSchedule(text string) string {
	return strings.Replace(strings.Join(strings.Fields(strings.ToLower(text)), " "), " utc", " UTC", 1)
}

func checkBackupJob(e *Entry) error {
	v := e.Values
	if e.Purged() {
		return nil
	}
	if v["exclude"] != "" && !e.Has("all") {
		v["all"] = Digit(true)
	}
	switch {
	case waysToChoose(*e) > 1:
		return errors.New("a job takes its guests by vmid, by pool, or with all and exclude; give one of those")
	case v["exclude"] != "" && v["all"] != "1":
		return errors.New("exclude needs all to be true; take one of them out")
	case e.Has("vmid") && !ChoosesGuests(*e):
		return errors.New("vmid is empty, and Proxmox keeps no job without guests; take the key out, so that guests can name the job")
	}
	if e.Has("schedule") {
		v["schedule"] = BackupSchedule(v["schedule"])
		if _, err := proxmox.ParseSchedule(v["schedule"], time.Time{}, time.Time{}); err != nil {
			return err
		}
	}
	if e.Has("prune-backups") {
		v["prune-backups"] = strings.ToLower(v["prune-backups"])
	}
	return checkRetention(SplitList(v["prune-backups"]))
}

func checkRetention(rules []string) error {
	names := lo.Map(rules, func(rule string, _ int) string { return strings.Split(rule, "=")[0] })
	if twice := lo.FindDuplicates(names); len(twice) > 0 {
		return fmt.Errorf("prune-backups has %s twice; take one out", twice[0])
	}
	if counts := lo.Without(rules, "keep-all=1"); len(counts) < len(rules) && !proxmox.ParseRetention(strings.Join(counts, ",")).KeepsAll() {
		return errors.New("prune-backups has keep-all=1 and counts; give one or the other")
	}
	return nil
}

package pvesim

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// Proxmox checks neither that a job's storage exists nor that its guests do, and a job has no digest.

var retentionRule = regexp.MustCompile(`^keep-(all=[01]|(last|hourly|daily|weekly|monthly|yearly)=\d+)$`)

func (s *Sim) createBackupJob(c *call) (reply, error) {
	if err := cmp.Or(checkBackupParams(c.params), s.mayWriteBackupJob(c, c.params, c.params)); err != nil {
		return nil, err
	}
	if s.backupJobIndex(c.params["id"]) >= 0 {
		return nil, die("Job '%s' already exists", c.params["id"])
	}
	return nil, s.setBackupJob(c.params)
}

func (s *Sim) updateBackupJob(c *call) (reply, error) {
	i, sent, deleted := s.backupJobIndex(c.params["id"]), c.params.without("id", "delete"), schema.SplitList(c.params["delete"])
	switch {
	case len(sent)+len(deleted) == 0:
		return nil, die("no options specified")
	case i < 0:
		return nil, die("no such vzdump job")
	}
	job := s.backupJobs[i].without(deleted...)
	if maps.Copy(job, sent); sent.has("exclude") && !sent.has("pool") {
		sent["all"], job["all"] = "1", "1"
	}
	if err := cmp.Or(checkBackupParams(sent), s.mayWriteBackupJob(c, sent, job, s.backupJobs[i])); err != nil {
		return nil, err
	}
	for _, key := range deleted {
		if slices.Contains([]string{"id", "enabled", "schedule"}, key) {
			return nil, badParam("delete", "unknown option '%s'", key)
		}
	}
	// One way to choose guests drops the others, without a word.
	switch {
	case sent.has("vmid"):
		job = job.without("all", "exclude", "pool")
	case sent.on("all"):
		job = job.without("vmid", "pool")
	case job.has("pool"):
		job = job.without("vmid", "all", "exclude")
	}
	return nil, s.setBackupJob(job)
}

func (s *Sim) deleteBackupJob(c *call) (reply, error) {
	i := s.backupJobIndex(c.params["id"])
	if i < 0 {
		return nil, badParam("id", "No such job '%s'", c.params["id"])
	}
	s.backupJobs = slices.Delete(s.backupJobs, i, i+1)
	return nil, nil
}

// mayWriteBackupJob checks what is sent, and the storage of the job as it will be and as it was.
func (s *Sim) mayWriteBackupJob(c *call, sent Options, jobs ...Options) error {
	if sent.has("pool") && s.pools[sent["pool"]] == nil {
		return die("pool '%s' does not exist", sent["pool"])
	}
	if c.user == RootUser {
		return nil
	}
	for _, key := range []string{"tmpdir", "dumpdir", "script"} {
		if sent.has(key) {
			return badParam(key, "Only root may set this option.")
		}
	}
	for _, job := range jobs {
		if job.has("dumpdir") {
			return die("only root@pam may edit jobs with a 'dumpdir' option.")
		}
		if err := s.require(c, "/storage/"+cmp.Or(job["storage"], "local"), "Datastore.Allocate"); err != nil {
			return err
		}
	}
	if sent.has("pool") {
		return s.require(c, "/pool/"+sent["pool"], "VM.Backup")
	}
	return nil
}

func checkBackupParams(sent Options) error {
	for _, key := range []string{"notes-template", "protected"} {
		if sent.has(key) && !sent.has("storage") {
			return badParam("storage", "missing property - '%s' requires this property", key)
		}
	}
	for _, key := range []string{"all", "exclude", "pool"} {
		if sent["vmid"] != "" && sent[key] != "" && sent[key] != "0" {
			return badParam(key, "option conflicts with option 'vmid'")
		}
	}
	rules := schema.SplitList(sent["prune-backups"])
	counts := func(rule string) bool { return rule != "keep-all=1" && !strings.HasSuffix(rule, "=0") }
	switch {
	case sent.has("vmid") && sent["vmid"] == "":
		return badParam("vmid", "property is missing")
	case slices.ContainsFunc(rules, func(rule string) bool { return !retentionRule.MatchString(rule) }):
		return badParam("prune-backups", "invalid format - format error")
	case slices.Contains(rules, "keep-all=1") && slices.ContainsFunc(rules, counts):
		return badParam("prune-backups", "invalid format - keep-all cannot be set together with other options.")
	}
	return nil
}

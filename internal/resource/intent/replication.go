package intent

import (
	"time"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Replication is where a guest's disks are copied to.
var Replication = &Resource{
	Key: "replication", Noun: "replication", Doc: "Copies the guest's ZFS disks to other nodes; `false` deletes its jobs and their copies",
	Permit: model.PermitReplication, Single: true, Apart: true, Bare: "target", check: checkReplication,
	Attributes: options(
		Option{Path: "target", Type: List, Separator: ",", Unordered: true, Pattern: nodeName, Class: live, Sample: `"pve2"`,
			Doc: "A node, or a list of all that get a copy. Without it, the rest applies to the jobs that the guest has"},
		Option{Path: "schedule", Type: Text, Default: "*/15", Class: live, Sample: `"*/5"`, Doc: "When it runs, as a calendar event"},
		Option{Path: "rate", Type: Number, Min: 1, Max: 1 << 31, Class: live, Sample: `50`, Doc: "Limit, in megabytes a second"},
		Option{Path: "disable", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Pauses it, and keeps the copies"},
	),
}

func checkReplication(e *Entry) error {
	_, err := proxmox.ParseSchedule(e.Text("schedule"), time.Time{}, time.Time{})
	return err
}

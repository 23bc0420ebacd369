package kinds

import (
	"pvebox/internal/model"
	"pvebox/internal/resource"
	"pvebox/internal/resource/backupjob"
	"pvebox/internal/resource/intent"
)

// The word is also that of a single backup, which takes none of these.
const writingJobs = "backup jobs"

var backupJobs = resource.Kind{
	Name: "backup", Doc: "The cluster's backup jobs, and the guests that they take", Permits: words(model.PermitBackup),
	Privileges: []resource.Privilege{
		{Words: words(model.PermitBackup), Names: "Sys.Modify", Path: "/", Only: writingJobs},
		{Words: words(model.PermitBackup), Names: "Datastore.Allocate", Path: "/storage", Only: writingJobs},
		{Words: words(model.PermitBackup), Names: "VM.Backup", Path: "/pool", Only: "a backup job that takes a pool"},
	},
	Service: &resource.Service{Key: intent.Backup, Plan: backupjob.PlanGuest, Export: backupjob.ExportGuest},
}

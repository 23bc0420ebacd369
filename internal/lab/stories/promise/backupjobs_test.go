package promise

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func listJobs(s *scene.Scene, jobs string) {
	s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"backup_jobs": %s}}}`, jobs)
}

// backupJobs makes a job, and moves a guest from a job that then goes to one that it makes.
var backupJobs = story{
	name: "backup jobs", usualReads: true,
	options: with(func() pvesim.Spec {
		spec := oneNode(vm(101, "web"))
		spec.BackupJobs = []options{{"id": "old", "schedule": "21:00", "vmid": "101"}}
		return spec
	}),
	before: func(s *scene.Scene) {
		s.Manage("web")
		listJobs(s, `[{"id": "old", "schedule": "21:00"}, {"id": "new", "schedule": "02:00", "storage": "local"},
			{"id": "every", "schedule": "sat 04:00", "storage": "local", "all": true}]`)
		s.Intend(s.VM("web"), `{"backup": "new"}`)
	},
	check: func(s *scene.Scene) {
		jobs := s.PVE.BackupJobs()
		expect(s, "the jobs, and the new one's guests", fmt.Sprint(slices.Sorted(maps.Keys(jobs)), jobs["new"]["vmid"]), "[every new]101")
	},
}

// Whatever people edit and wherever a pass is stopped, each guest ends in just the jobs that it names.
func TestRandomHistoriesOfBackupJobs(t *testing.T) {
	needLong(t)
	startRandom(t)
	ids := []string{"daily", "weekly"}
	rapid.Check(t, func(rt *rapid.T) {
		s := scene.Start(rapidTB{t, rt}, scene.Options{StandIn: true, Config: allowAll, Proxmox: oneNode(vm(101, "a"), vm(102, "b"))})
		s.EndsUnsettled() // A history that rapid cuts short may end anywhere.
		s.Manage("a", "b")
		listJobs(s, `[{"id": "daily", "schedule": "02:00", "storage": "local"}, {"id": "weekly", "schedule": "sat 04:00", "storage": "local"}]`)
		rows, named := []scene.Row{s.VM("a"), s.VM("b")}, make([][]string, 2)
		name := func(i int, jobs []string) {
			named[i] = jobs
			s.Intend(rows[i], fmt.Sprintf(`{"backup": %s}`, strings.ReplaceAll(fmt.Sprintf("%q", jobs), " ", ",")))
		}
		name(0, nil)
		name(1, nil)
		s.Sync()
		settle := func(*rapid.T) {
			s.Sync()
			for _, id := range ids {
				var want []string
				for i, jobs := range named {
					if slices.Contains(jobs, id) {
						want = append(want, fmt.Sprint(101+i))
					}
				}
				expect(s, "the guests of "+id, s.PVE.BackupJobs()[id]["vmid"], strings.Join(want, ","))
			}
			s.Quiet()
		}
		rt.Repeat(map[string]func(*rapid.T){
			"name": func(rt *rapid.T) {
				name(rapid.IntRange(0, 1).Draw(rt, "guest"), rapid.SliceOfNDistinct(rapid.SampledFrom(ids), 0, 2, rapid.ID).Draw(rt, "jobs"))
			},
			"edit by hand": func(rt *rapid.T) {
				vmids := rapid.SampledFrom([]string{"101", "102", "101,102"}).Draw(rt, "guests")
				s.Must(s.PVE.SetBackupJob(options{"id": "daily", "schedule": "02:00", "vmid": vmids}))
			},
			"delete by hand": func(rt *rapid.T) { s.PVE.RemoveBackupJob(rapid.SampledFrom(ids).Draw(rt, "job")) },
			"stop": func(rt *rapid.T) {
				s.Kill(rapid.IntRange(1, 6).Draw(rt, "write"), rapid.Bool().Draw(rt, "after"), scene.Request.IsWrite)
			},
			"settle": settle,
		})
		settle(rt)
	})
}

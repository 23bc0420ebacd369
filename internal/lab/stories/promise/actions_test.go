package promise

import (
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// askedActions has a guest for each action that is a request, named after it.
var askedActions = []struct{ word, name, task string }{
	{"restart", "", "qmreboot"}, {"snapshot", "new", "qmsnapshot"}, {"rollback", "old", "qmrollback"},
	{"delete-snapshot", "old", "qmdelsnapshot"}, {"backup", "", "vzdump"},
}

func tasksOfType(s *scene.Scene, kind string) int {
	return len(slices.DeleteFunc(s.PVE.Tasks(), func(t pvesim.Task) bool { return t.Type != kind || t.User == pvesim.RootUser }))
}

// countActionsRun checks that each action ran at most once, and that its journal says once whether it did.
func countActionsRun(s *scene.Scene) (ran int) {
	for _, a := range askedActions {
		told := slices.DeleteFunc(s.Journal(a.word), func(entry string) bool { return !strings.HasPrefix(entry, "The action") })
		tasks := tasksOfType(s, a.task)
		if tasks > 1 || len(told) != 1 || !strings.Contains(told[0], []string{"was not run", "is done"}[tasks]) {
			s.T.Errorf("%s ran %d times, and the journal has %q", a.word, tasks, told)
		}
		s.VM(a.word).Expect("pvebox_action", "", "status", "active")
		ran += tasks
	}
	memory := []string{"4096", "2048"}[min(tasksOfType(s, "qmrollback"), 1)]
	s.VM("rollback").Expect("memory", memory)
	expect(s, "the memory of the guest to be rolled back", s.PVE.Guest(103).Config["memory"], memory)
	return ran
}

var actions = story{
	name: "actions",
	options: with(func() pvesim.Spec {
		spec := oneNode()
		for i, a := range askedActions {
			spec.Guests = append(spec.Guests, vm(101+i, a.word, options{"memory": "2048"}))
		}
		return spec
	}),
	before: func(s *scene.Scene) {
		s.Configure("push: {allow: [configure, power, snapshot, rollback, backup]}")
		s.Must(s.PVE.AddSnapshot(103, pvesim.Snapshot{Name: "old"}))
		s.Must(s.PVE.AddSnapshot(104, pvesim.Snapshot{Name: "old"}))
		s.Must(s.PVE.Set(103, options{"memory": "4096"}))
		s.Must(s.PVE.Power(103, pvesim.Reboot))
		s.Manage("restart", "snapshot", "rollback", "delete-snapshot", "backup")
		for _, a := range askedActions {
			s.NetBox.Patch(s.VM(a.word), `{"custom_fields": {"pvebox_action": %q, "pvebox_action_name": %q}}`, a.word, a.name)
		}
	},
	check: func(s *scene.Scene) { expect(s, "the actions that ran", countActionsRun(s), len(askedActions)) },
	// One that was recorded and then not sent is never sent.
	excused: func(s *scene.Scene) bool { return countActionsRun(s) < len(askedActions) },
}

var finalBackup = story{
	name: "final backup", options: with(func() pvesim.Spec { return oneNode(vm(101, "web"), vm(102, "stays")) }),
	before: func(s *scene.Scene) {
		s.Configure("push: {allow: [power, destroy, backup], destroy_after: 0s, final_backup: local}")
		s.Must(s.PVE.Power(101, pvesim.Shutdown))
		s.Manage("web")
		s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), model.TagDestroy), `{"status": "decommissioning"}`)
	},
	check: func(s *scene.Scene) {
		expect(s, "the backups", tasksOfType(s, "vzdump"), 1)
		expect(s, "the number of guests", len(s.PVE.Guests()), 1)
	},
}

// Each write meets a stop and one more fault. In a long run each request meets them all.
func TestAFaultAmongActions(t *testing.T) {
	if scene.IsReal() {
		t.Skip("the stand-in gets every fault")
	}
	t.Parallel()
	for _, st := range []story{actions, finalBackup} {
		play(t, st, func(points []point) (trials []trial) {
			for i, p := range points {
				if scene.IsLong() {
					trials = append(trials, trial{p, faults})
				} else if p.write {
					trials = append(trials, trial{p, []fault{stopAfter, faults[1+i%(len(faults)-1)]}})
				}
			}
			return trials
		})
	}
}

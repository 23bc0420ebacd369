package promise

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// onZFS has a guest whose disk can be replicated, on a cluster of three.
func onZFS(major int, g pvesim.Guest) pvesim.Spec {
	g.Config["scsi0"] = strings.Replace(g.Config["scsi0"], "local-lvm", "tank", 1)
	return pvesim.Spec{
		Major: major, Guests: []pvesim.Guest{g}, Nodes: []pvesim.Node{{Name: "pve1"}, {Name: "pve2"}, {Name: "pve3"}},
		Storages: append(pvesim.DefaultStorages(), pvesim.Storage{ID: "tank", Type: "zfspool", Options: options{"pool": "tank", "content": "images"}}),
	}
}

const haIntent = `"ha": {"nodes": "pve1", "max_restart": 2}, "replication": "pve2", "on_drift": "report"`

func expectServices(s *scene.Scene, want ...string) {
	s.T.Helper()
	expectLines(s, "HA and replication", strings.Join(append(s.PVE.HA(), s.PVE.Replications()...), "\n"), strings.Join(want, "\n"))
}

// underHA is on Proxmox 8, where a guest's nodes take two requests.
var underHA = story{
	name: "HA and replication", usualReads: true, options: with(func() pvesim.Spec { return onZFS(8, vm(101, "web")) }),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.Intend(s.VM("web"), "{"+haIntent+"}")
	},
	check: func(s *scene.Scene) {
		expectServices(s, "pvebox-101 [vm:101] nodes=pve1", "vm:101 max_restart=2", "101-0 to pve2")
	},
}

func builtUnderHA(major int) story {
	return story{
		name: fmt.Sprint("a build on Proxmox ", major), options: with(func() pvesim.Spec { return onZFS(major, template()) }),
		before: func(s *scene.Scene) {
			s.Sync()
			s.Stage("web", `{"source": {"clone": "debian-12"}, "storage": "tank", `+haIntent+"}")
		},
		check: func(s *scene.Scene) {
			expectServices(s, "pvebox-100 [vm:100] nodes=pve1", "vm:100 max_restart=2", "100-0 to pve2")
		},
	}
}

func listedHARule(major int) story {
	return story{
		name: fmt.Sprint("a rule on Proxmox ", major),
		options: with(func() pvesim.Spec {
			spec := oneNode(vm(101, "web"), vm(102, "db"))
			spec.Major, spec.HARules = major, []pvesim.HARule{{Name: "old", Nodes: "pve1", Guests: []int{101, 102}}}
			return spec
		}),
		before: func(s *scene.Scene) {
			s.Sync()
			s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"on_drift": "report",
				"ha_rules": [{"rule": "old", "purged": true}, {"rule": "new", "nodes": "pve1", "resources": ["web", "db"]}]}}}`)
		},
		check: func(s *scene.Scene) { expectServices(s, "new [vm:101 vm:102] nodes=pve1", "vm:101", "vm:102") },
	}
}

func TestAStopAtEveryWriteOfHAAndReplication(t *testing.T) {
	needLong(t)
	for _, st := range []story{builtUnderHA(8), builtUnderHA(9), listedHARule(8), listedHARule(9)} {
		play(t, st, func(points []point) (trials []trial) {
			for _, p := range writesOf(points) {
				if !scene.IsReal() {
					trials = append(trials, trial{p, []fault{stopAfter, stopBefore, crashAfter}})
				} else if p.side == model.Proxmox && strings.Contains(p.route, "cluster") {
					trials = append(trials, trial{p, []fault{stopAfter}})
				}
			}
			return trials
		})
	}
}

// haHistory has what a guest's context asks for now.
type haHistory struct {
	*scene.Scene
	row           scene.Row
	nodes, target string
}

var (
	threeNodes = []string{"pve1", "pve2", "pve3"}
	ownRule    = regexp.MustCompile(`pvebox-101 \[(.*)\].* nodes=(\S+)`)
)

func (h *haHistory) edit(rt *rapid.T) {
	h.nodes = rapid.SampledFrom([]string{"", "pve1", "pve2", "pve1:2,pve3"}).Draw(rt, "nodes")
	h.target = rapid.SampledFrom([]string{"", "pve1,pve2", "pve2,pve3", "pve1,pve2,pve3"}).Draw(rt, "target")
	ha, replication := "false", "false"
	if h.nodes != "" {
		ha = fmt.Sprintf(`{"nodes": %q}`, h.nodes)
	}
	if h.target != "" {
		replication = fmt.Sprintf("%q", h.target)
	}
	h.Intend(h.row, `{"ha": `+ha+`, "replication": `+replication+`}`)
}

func (h *haHistory) inProxmox(rt *rapid.T) {
	switch what := rapid.SampledFrom([]string{"fail over", "manage", "leave", "join", "delete the jobs", "upgrade"}).Draw(rt, "what"); what {
	case "fail over":
		if to := rapid.SampledFrom(threeNodes).Draw(rt, "to"); to != h.PVE.Guest(101).Node {
			h.Must(h.PVE.FailOver(101, to))
		}
	case "manage":
		h.Must(h.PVE.RunHAManager())
	case "leave", "join":
		h.Must(h.PVE.SetHA(101, what == "join"))
	case "delete the jobs":
		h.PVE.RemoveReplications(101)
	default:
		h.PVE.MigrateHAGroups()
	}
}

// settle gives Proxmox the time to copy and to clean up, and then expects what the context asks for.
func (h *haHistory) settle() {
	for range 3 {
		h.Sync()
		if h.PVE.Advance(2 * time.Minute); len(h.PVE.Replications()) > 0 {
			h.Must(h.PVE.Replicate(101, ""))
		}
	}
	guest, ha, jobs := h.PVE.Guest(101), strings.Join(h.PVE.HA(), "\n")+"\n", strings.Join(h.PVE.Replications(), "\n")
	expect(h.Scene, "the guest's state", guest.Status, "running")
	expect(h.Scene, "the row's", h.row.Again().Get("pvebox_sync")+h.row.Again().Get("pvebox_message"), "synced")
	expect(h.Scene, "whether it is under HA", guest.HA, h.nodes != "")
	var placed []string
	for _, m := range ownRule.FindAllStringSubmatch(ha, -1) {
		placed = append(placed, m[1]+m[2])
	}
	expect(h.Scene, "its rules", strings.Join(placed, " and "), map[bool]string{true: "vm:101" + h.nodes}[h.nodes != ""])
	targets := strings.FieldsFunc(h.target, func(r rune) bool { return r == ',' })
	for _, node := range targets {
		expect(h.Scene, "whether "+node+" has the disks, by "+jobs, node == guest.Node || strings.Contains(jobs, node), true)
	}
	expect(h.Scene, "whether there are too many of "+jobs, len(h.PVE.Replications()) > len(targets), false)
}

func TestRandomHistoriesOfHAAndReplicationSettle(t *testing.T) {
	needLong(t)
	startRandom(t)
	rapid.Check(t, func(rt *rapid.T) {
		spec := onZFS(rapid.SampledFrom([]int{8, 9}).Draw(rt, "major"), vm(101, "web"))
		if spec.Major == 9 && rapid.Bool().Draw(rt, "halfway") {
			spec.HARules = []pvesim.HARule{{Name: "old", Nodes: "pve1", Group: true}}
		}
		h := &haHistory{Scene: scene.Start(rapidTB{t, rt}, scene.Options{StandIn: true, Config: allowAll, Proxmox: spec})}
		h.EndsUnsettled() // A history that rapid cuts short may end anywhere.
		h.Manage("web")
		h.row = h.VM("web")
		h.edit(rt)
		for _, event := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 12).Draw(rt, "events") {
			switch event {
			case 0:
				h.edit(rt)
			case 1:
				h.inProxmox(rt)
			case 2:
				h.Kill(rapid.IntRange(1, 3).Draw(rt, "write"), true, func(r scene.Request) bool { return r.IsWrite() && r.Side == model.Proxmox })
			default:
				h.Once(engine.Request{})
			}
		}
		h.settle()
		h.Quiet()
	})
}

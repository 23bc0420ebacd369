package promise

import (
	"flag"
	"fmt"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"pvebox/internal/lab/scene"
)

// rapidTB sends a scene's failures to rapid, which then shrinks the history.
type rapidTB struct {
	testing.TB
	rapid *rapid.T
}

func (r rapidTB) Cleanup(f func())                  { r.rapid.Cleanup(f) }
func (r rapidTB) Failed() bool                      { return r.rapid.Failed() }
func (r rapidTB) Errorf(format string, args ...any) { r.rapid.Errorf(format, args...) }
func (r rapidTB) Fatalf(format string, args ...any) { r.rapid.Fatalf(format, args...) }
func (r rapidTB) Fatal(args ...any)                 { r.rapid.Fatal(args...) }

// seedRapid gives rapid's flags their values, unless the command line has.
var seedRapid = sync.OnceFunc(func() {
	defaults := map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": map[bool]string{false: "20", true: "500"}[scene.IsLong()]}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		_ = flag.Set(name, value) // The values are constants.
	}
})

// startRandom begins a test of seeded histories.
func startRandom(t *testing.T) {
	t.Helper()
	if scene.IsReal() {
		t.Skip("this story runs on the stand-in alone")
	}
	seedRapid()
	t.Parallel()
}

// renames draws new names for a cluster and its nodes, which must change nothing else.
type renames struct {
	scene  *scene.Scene
	serial int
}

func (r *renames) rename(rt *rapid.T) {
	s := r.scene
	r.serial++
	name := fmt.Sprint("name", r.serial)
	switch rapid.SampledFrom([]string{"in Proxmox", "in NetBox", "in the config", "a node"}).Draw(rt, "renamed") {
	case "in Proxmox":
		s.PVE.NameCluster(name)
	case "in NetBox":
		s.NetBox.Patch(s.NetBox.One(scene.Clusters, ""), `{"name": %q}`, name)
	case "in the config":
		s.ConfigureClusters("name: " + name)
	default:
		s.Must(s.PVE.RenameNode(s.PVE.NodeNames()[rapid.IntRange(0, 1).Draw(rt, "node")], name))
	}
}

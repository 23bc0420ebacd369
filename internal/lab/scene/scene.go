// Package scene stages a story for a test: a simulated Proxmox, a NetBox, people
// who edit either, and pvebox between them.
//
//	s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{Guests: guests}})
//	s.Sync()
//	s.NetBox.Patch(s.VM("web1"), `{"memory": 4096}`)
//	s.Sync()
//	s.VM("web1").Expect("memory", "2048")
//
// Every story ends with one more pass, which must write nothing.
//
// A story runs on the stand-in, or with PVEBOX_TEST_NETBOX=real on the labs named
// in PVEBOX_TEST_LABS, each of which is emptied first. With PVEBOX_TEST_BINARY, it
// runs that program wherever it needs no clock of its own. With -short, only the
// stories marked [Core] run on a real NetBox.
package scene

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// Options is how a story begins.
type Options struct {
	Proxmox pvesim.Spec
	// Others are more clusters, which need names of their own.
	Others []pvesim.Spec
	// NetBox, with anything but Plugin set, keeps the story on the stand-in.
	NetBox nbsim.Options
	// StandIn keeps it there for any other reason, such as its size.
	StandIn bool
	// Config is YAML for the top level of pvebox's config, and Cluster for each
	// cluster's entry, as the inside of a flow mapping: "site: fra1, vrf: red".
	Config  string
	Cluster []string
	// Resident runs passes as the daemon does, on one engine that remembers.
	Resident bool
	// GuestsInTurn, if not 0, is how many guests such a pass reads with no hint.
	GuestsInTurn int
}

// Scene is a story in progress.
type Scene struct {
	T testing.TB
	// PVE is the first of Clusters.
	PVE      *pvesim.Sim
	Clusters []*pvesim.Sim
	// NetBox is for acting as a person. Its requests are not pvebox's, and not logged.
	NetBox *NetBox
	// StandIn is nil on a real NetBox.
	StandIn *nbsim.Server
	// Wire is what pvebox's requests to both sides travel on.
	Wire *Wire
	// Dir is a folder for the story's files.
	Dir string

	// The credentials in the config. Call Configure after changing one.
	NetBoxToken string
	// ProxmoxLogin is the inside of a flow mapping; the default is the all-powerful token.
	ProxmoxLogin string

	options  Options
	proxyURL string
	// lab is the name of the real NetBox, and binary a program that stands in for this build.
	lab, binary string
	skew        time.Duration
	engine      *engine.Engine
	noisy       bool
}

// Start sets the scene, and has the test end with a quiet pass.
func Start(tb testing.TB, o Options) *Scene {
	tb.Helper()
	s := &Scene{T: tb, Wire: &Wire{}, Dir: tb.TempDir(), options: o}
	s.startNetBox()
	for _, spec := range append([]pvesim.Spec{o.Proxmox}, o.Others...) {
		spec.Wrap = s.Wire.wrapProxmox
		s.Clusters = append(s.Clusters, pvesim.StartTest(tb, spec))
	}
	s.PVE = s.Clusters[0]
	s.Configure(o.Config)
	tb.Cleanup(func() {
		if !tb.Failed() && !tb.Skipped() && !s.noisy {
			s.Wire.Intercept(nil)
			s.Quiet()
		}
	})
	return s
}

// EndsUnsettled lifts the rule that a last pass writes nothing, for a story that
// ends in a failure which pvebox keeps trying.
func (s *Scene) EndsUnsettled() { s.noisy = true }

// ConfigFile is the path of pvebox's config.
func (s *Scene) ConfigFile() string { return filepath.Join(s.Dir, "config.yaml") }

// Configure replaces the top level of the config, as a restart of pvebox would.
// Entries for the clusters replace those of [Options], if given.
func (s *Scene) Configure(top string, clusters ...string) {
	s.T.Helper()
	if s.options.Config = top; clusters != nil {
		s.options.Cluster = clusters
	}
	var text strings.Builder
	fmt.Fprintf(&text, "netbox: {url: %q, token: %q}\nclusters:\n", s.proxyURL, s.NetBoxToken)
	for i, sim := range s.Clusters {
		ca := filepath.Join(s.Dir, fmt.Sprintf("ca%d.pem", i))
		s.Must(os.WriteFile(ca, sim.CAPEM(), 0o600))
		entry := []string{fmt.Sprintf("urls: [%q], ca_file: %q", sim.URL(), ca), fmt.Sprintf("token: %q", sim.Token())}
		if s.ProxmoxLogin != "" {
			entry[1] = s.ProxmoxLogin
		}
		if i < len(s.options.Cluster) && s.options.Cluster[i] != "" {
			entry = append(entry, s.options.Cluster[i])
		}
		fmt.Fprintf(&text, "  - {%s}\n", strings.Join(entry, ", "))
	}
	s.Must(os.WriteFile(s.ConfigFile(), []byte(text.String()+top+"\n"), 0o600))
	s.engine = nil
}

// ConfigureClusters replaces the clusters' entries, and keeps the rest of the config.
func (s *Scene) ConfigureClusters(clusters ...string) { s.Configure(s.options.Config, clusters...) }

// AsRoot makes pvebox log in to Proxmox as root@pam.
func (s *Scene) AsRoot() {
	s.ProxmoxLogin = fmt.Sprintf("username: %q, password: %q", pvesim.RootUser, pvesim.RootPassword)
	s.Configure(s.options.Config)
}

// WithGrants gives pvebox a Proxmox token that has just these.
func (s *Scene) WithGrants(grants ...pvesim.Grant) {
	s.T.Helper()
	token, err := s.PVE.AddToken(fmt.Sprintf("limited%d@pve!sync", s.Wire.serial.Add(1)), grants...)
	s.Must(err)
	s.ProxmoxLogin = fmt.Sprintf("token: %q", token)
	s.Configure(s.options.Config)
}

// Advance moves pvebox's clock and Proxmox's forward.
func (s *Scene) Advance(d time.Duration) {
	s.skew += d
	for _, sim := range s.Clusters {
		sim.Advance(d)
	}
}

// Must fails the test on an error.
func (s *Scene) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// backend is a NetBox as a stage needs it.
type backend interface {
	// settle waits until it is idle, and cpu is the time that it has used.
	settle(context.Context) error
	cpu() (time.Duration, error)
	startWorker(context.Context) error
}

// standIn is NetBox's stand-in, for the sizes that would take a real one hours. Its own time says nothing.
type standIn struct{}

func (standIn) settle(context.Context) error      { return nil }
func (standIn) cpu() (time.Duration, error)       { return 0, nil }
func (standIn) startWorker(context.Context) error { return nil }

// onStandIn runs some work on a stage with an empty stand-in.
func (s *session) onStandIn(work func(*stage) error) error {
	netbox, err := nbsim.Start(nbsim.Options{NoLog: true})
	if err != nil {
		return err
	}
	defer netbox.Close()
	st, err := newStage(standIn{}, api{netbox.URL, netbox.Token}, s.dir)
	if err != nil {
		return err
	}
	defer st.close()
	return work(st)
}

// measureOnStandIn takes the cases that show pvebox's own time and memory.
func (s *session) measureOnStandIn(ctx context.Context, size *Size) error {
	return s.onStandIn(func(st *stage) error {
		if err := st.startProxmox(estate.Options{Guests: size.Guests}); err != nil {
			return err
		}
		if err := s.runOnce(ctx, st, size); err != nil {
			return err
		}
		return s.runDaemon(ctx, st, size)
	})
}

// guestsEach is the size of each of many clusters. What a round costs NetBox does not depend on it.
const guestsEach = 5

// measureClusters counts what a round over many unchanged clusters costs.
func (s *session) measureClusters(ctx context.Context, size *Size) error {
	return s.onStandIn(func(st *stage) error {
		var config strings.Builder
		fmt.Fprintf(&config, "netbox: {url: %q, token: %q}\nclusters:\n", st.proxy.URL, st.direct.token)
		for i := range size.Clusters {
			if err := st.startProxmox(estate.Options{Guests: guestsEach, Nodes: 1, Range: i + 1}); err != nil {
				return err
			}
			fmt.Fprintf(&config, "  - {url: %q, token: %q, fingerprint: [%q]}\n", st.sim.URL(), st.sim.Token(), st.sim.Fingerprints()[0])
		}
		return s.withDaemon(ctx, st, config.String(), nil, func(d *daemon) (err error) {
			size.Resident, err = d.unchanged(ctx)
			s.note(size, "daemon, unchanged", size.Resident)
			return err
		})
	})
}

// startProxmox adds a simulated cluster to the stage, behind its meter.
func (st *stage) startProxmox(o estate.Options) error {
	o.Shape, o.Seed = estate.Bench, 1
	spec, err := estate.New(o)
	if err != nil {
		return err
	}
	// Checking each request against the schema would take a core from NetBox.
	spec.NoSchema, spec.DiscardRequests, spec.Latency, spec.Wrap = true, true, latency, st.meter.wrapProxmox
	if st.sim, err = pvesim.Start(spec); err == nil {
		st.sims = append(st.sims, st.sim)
	}
	return err
}

// writeConfig returns the variable that names a config file with some text.
func (st *stage) writeConfig(text string) (string, error) {
	path := filepath.Join(st.dir, "pvebox.yaml")
	return "PVEBOX_CONFIG=" + path, os.WriteFile(path, []byte(text), 0o600)
}

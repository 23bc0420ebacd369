// Package bench measures pvebox on a real NetBox and the Proxmox simulator.
//
// Times depend on the machine, so each is set against something from the same
// run: the floor, which is the same rows sent as ready-made bulk requests, and
// the other programs that do this job. Start at [Run].
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/pvesim"
)

const (
	// latency is added to each of Proxmox's replies.
	latency = 5 * time.Millisecond
	// repeats is how often a short case is run. The median counts.
	repeats = 3
)

// Options says what to measure.
type Options struct {
	// Sizes are numbers of guests, smallest first.
	Sizes []int
	// PeersUpTo is the largest size at which the other programs run. SSOTUpTo can
	// raise it for netbox-ssot, which is by far the faster of them.
	PeersUpTo, SSOTUpTo int
	// Pvebox and SSOT are the paths of programs. Without SSOT, netbox-ssot is left out.
	Pvebox, SSOT string
	// Checkout has deploy/lab, and Lab names the NetBox that is started, emptied and discarded.
	Checkout, Lab string
	// Log hears of each case as it ends.
	Log io.Writer
}

// Size is all that was measured with one number of guests. What did not run is nil.
type Size struct {
	Guests               int
	Floor, Pvebox        Passes
	SSOT, PVESync        Passes
	Resident, EditToPush *Sample
}

// Passes are a program's first run, and one with nothing to do.
type Passes struct{ First, Unchanged *Sample }

// session is one run of the benchmark.
type session struct {
	Options
	lab *lab
	dir string
	// pveSync is the path of netbox-pve-sync's command, if it is to run.
	pveSync string
}

// Run measures each size in turn. With an error it returns what it had by then.
func Run(ctx context.Context, o Options) (sizes []*Size, err error) {
	s := &session{Options: o}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "pvebox-bench-"); err != nil {
		return nil, err
	}
	s.lab = &lab{checkout: o.Checkout, name: o.Lab}
	defer func() {
		err = errors.Join(err, s.lab.script(context.WithoutCancel(ctx), "down"), os.RemoveAll(s.dir))
	}()
	if err := s.warmUp(ctx); err != nil {
		return nil, err
	}
	for _, guests := range o.Sizes {
		size := &Size{Guests: guests}
		sizes = append(sizes, size)
		if err := s.measure(ctx, size); err != nil {
			return sizes, fmt.Errorf("at %d guests: %w", guests, err)
		}
	}
	return sizes, nil
}

// prepare finds every fault of the options before the first long step.
func (s *session) prepare(ctx context.Context) (err error) {
	for i, guests := range s.Sizes {
		if guests < 1 || guests > estate.MaxGuests || i > 0 && guests <= s.Sizes[i-1] {
			return fmt.Errorf("--guests must be rising numbers from 1 to %d, such as 200,2000", estate.MaxGuests)
		}
	}
	if s.Pvebox, err = program(s.Pvebox); err != nil {
		return fmt.Errorf("%w; run make build, or give --pvebox", err)
	}
	if s.SSOT != "" {
		if s.SSOT, err = program(s.SSOT); err != nil {
			return fmt.Errorf("--ssot: %w", err)
		}
	}
	if _, err := exec.LookPath(labScript(s.Checkout)); err != nil {
		return fmt.Errorf("%w; run the benchmark from the top of pvebox's checkout", err)
	}
	if len(s.Sizes) > 0 && s.Sizes[0] <= s.PeersUpTo {
		s.pveSync, err = installPVESync(ctx)
	}
	return err
}

// warmUp lets NetBox load its code, which the first case would otherwise pay for.
func (s *session) warmUp(ctx context.Context) error {
	st, err := s.stage(ctx, 1)
	if err != nil {
		return err
	}
	defer st.close()
	return errors.Join(s.syncOnce(ctx, st)(&Sample{}), s.syncOnce(ctx, st)(&Sample{}))
}

// measure takes turns between pvebox and the others, since the speed of a shared
// machine drifts. At a large size each case is long enough to even that out.
func (s *session) measure(ctx context.Context, size *Size) error {
	var peers []func(context.Context, *Size) error
	if s.SSOT != "" && size.Guests <= max(s.PeersUpTo, s.SSOTUpTo) {
		peers = append(peers, s.runSSOT)
	}
	if size.Guests <= s.PeersUpTo {
		peers = append(peers, s.runPVESync)
	}
	turns := 1
	if size.Guests <= small {
		turns = repeats
	}
	var taken []*Size
	for i := range max(turns, len(peers)) {
		if i < turns {
			turn := &Size{Guests: size.Guests}
			err := s.runPvebox(ctx, turn)
			taken = append(taken, turn)
			if size.takeMedians(taken); err != nil {
				return err
			}
		}
		if i < len(peers) {
			if err := peers[i](ctx, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeMedians fills in pvebox's and the floor's cases from some turns.
func (s *Size) takeMedians(turns []*Size) {
	cases := func(s *Size) []**Sample {
		return []**Sample{&s.Floor.First, &s.Floor.Unchanged, &s.Pvebox.First, &s.Pvebox.Unchanged, &s.Resident, &s.EditToPush}
	}
	for i, place := range cases(s) {
		var samples []*Sample
		for _, turn := range turns {
			if sample := *cases(turn)[i]; sample != nil {
				samples = append(samples, sample)
			}
		}
		*place = middle(samples)
	}
}

// stage empties NetBox, and starts a Proxmox with some guests.
func (s *session) stage(ctx context.Context, guests int) (*stage, error) {
	if err := s.lab.reset(ctx); err != nil {
		return nil, err
	}
	spec, err := estate.New(estate.Options{Shape: estate.Bench, Guests: guests, Seed: 1})
	if err != nil {
		return nil, err
	}
	st, err := newStage(s.lab, s.dir)
	if err != nil {
		return nil, err
	}
	// Checking each request against the schema would take a core from NetBox.
	spec.NoSchema, spec.Wrap = true, st.meter.wrapProxmox
	if st.sim, err = pvesim.Start(spec); err != nil {
		st.proxy.Close()
		return nil, err
	}
	st.sim.SetLatency(latency)
	return st, nil
}

// note logs a case that has been measured.
func (s *session) note(size *Size, name string, sample *Sample) {
	if sample != nil {
		fmt.Fprintf(s.Log, "%d guests, %s: %s\n", size.Guests, name, seconds(sample.Wall))
	}
}

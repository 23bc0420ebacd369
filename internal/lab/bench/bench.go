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
	// StandInSizes run on NetBox's stand-in, and so do as many Clusters in one daemon.
	StandInSizes []int
	Clusters     int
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
	Guests int
	// StandIn is true if NetBox was not a real one, and Clusters is 0 for a single one.
	StandIn              bool
	Clusters             int
	Floor, Pvebox        Passes
	SSOT, PVESync        Passes
	Resident, EditToPush *Sample
	// EditInFullPass is EditToPush while the daemon reads everything.
	EditInFullPass *Sample
}

// String names the size in the report.
func (s *Size) String() string {
	switch {
	case s.Clusters > 0:
		return fmt.Sprintf("%d clusters, stand-in", s.Clusters)
	case s.StandIn:
		return fmt.Sprintf("%d guests, stand-in", s.Guests)
	}
	return fmt.Sprintf("%d guests", s.Guests)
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
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	take := func(size *Size, measure func(context.Context, *Size) error) {
		if err == nil {
			if sizes, err = append(sizes, size), measure(ctx, size); err != nil {
				err = fmt.Errorf("at %s: %w", size, err)
			}
		}
	}
	if len(o.Sizes) > 0 {
		s.lab = &lab{checkout: o.Checkout, name: o.Lab}
		err = s.warmUp(ctx)
		for _, guests := range o.Sizes {
			take(&Size{Guests: guests}, s.measure)
		}
		err = errors.Join(err, s.lab.script(context.WithoutCancel(ctx), "down"))
	}
	for _, guests := range o.StandInSizes {
		take(&Size{Guests: guests, StandIn: true}, s.measureOnStandIn)
	}
	if o.Clusters > 0 {
		take(&Size{Guests: o.Clusters * guestsEach, StandIn: true, Clusters: o.Clusters}, s.measureClusters)
	}
	return sizes, err
}

// prepare finds every fault of the options before the first long step.
func (s *session) prepare(ctx context.Context) (err error) {
	for _, sizes := range [][]int{s.Sizes, s.StandInSizes} {
		for i, guests := range sizes {
			if guests < 1 || guests > estate.MaxGuests || i > 0 && guests <= sizes[i-1] {
				return fmt.Errorf("--guests and --stand-in take rising numbers from 1 to %d, such as 200,2000; or 0 alone, for none", estate.MaxGuests)
			}
		}
	}
	if s.Clusters < 0 || s.Clusters > estate.MaxRange {
		return fmt.Errorf("--clusters takes a number from 0 to %d", estate.MaxRange)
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
		return []**Sample{&s.Floor.First, &s.Floor.Unchanged, &s.Pvebox.First, &s.Pvebox.Unchanged, &s.Resident, &s.EditToPush, &s.EditInFullPass}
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
	st, err := newStage(s.lab, api{s.lab.url, s.lab.token}, s.dir)
	if err != nil {
		return nil, err
	}
	if err := st.startProxmox(estate.Options{Guests: guests}); err != nil {
		st.close()
		return nil, err
	}
	return st, nil
}

// note logs a case that has been measured.
func (s *session) note(size *Size, name string, sample *Sample) {
	if sample != nil {
		fmt.Fprintf(s.Log, "%s, %s: %s\n", size, name, seconds(sample.Wall))
	}
}

package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/samber/lo"
)

// patience is far above the longest that the daemon should take over anything here.
const patience = 5 * time.Minute

// daemon is a running "pvebox sync" that makes a pass only when it is asked or woken.
type daemon struct {
	api
	stage *stage
	pid   int
	env   []string
	// seen is when the latest pass that has been waited for began, and ended when the last of them did.
	seen, ended time.Time
}

// runDaemon measures a pass with nothing to do, and an edit's way to Proxmox.
func (s *session) runDaemon(ctx context.Context, st *stage, size *Size) error {
	vm, err := manageOne(ctx, st.direct)
	if err != nil {
		return err
	}
	err = s.withDaemon(ctx, st, "full_pass_interval: 24h", st.settings(), func(d *daemon) (err error) {
		if size.Resident, err = d.unchanged(ctx); err != nil {
			return err
		}
		s.note(size, "daemon, unchanged", size.Resident)
		if err := s.installWebhook(ctx, d); err != nil {
			return err
		}
		size.EditToPush, err = st.median(ctx, repeats, func(sample *Sample) error { return d.edit(ctx, vm, sample) })
		s.note(size, "daemon, edit to push", size.EditToPush)
		return err
	})
	// A smaller cluster's pass is over before an edit can arrive, and a larger one's has no target.
	if err != nil || size.Guests != large {
		return err
	}
	// What the daemon remembers must be due for a full pass after one wait, and not yet be of no use.
	interval := (2*size.Pvebox.Unchanged.Slowest + 5*time.Second).Round(time.Second)
	return s.withDaemon(ctx, st, "full_pass_interval: "+interval.String(), st.settings(), func(d *daemon) (err error) {
		if err := s.installWebhook(ctx, d); err != nil {
			return err
		}
		size.EditInFullPass, err = st.median(ctx, repeats, func(sample *Sample) error {
			if err := d.startFullPass(ctx, interval); err != nil {
				return err
			}
			return d.edit(ctx, vm, sample)
		})
		s.note(size, "daemon, edit to push during a full pass", size.EditInFullPass)
		return err
	})
}

// withDaemon runs some work once a new daemon has made its first pass.
func (s *session) withDaemon(ctx context.Context, st *stage, config string, env []string, work func(*daemon) error) (err error) {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	file, err := st.writeConfig(config)
	if err != nil {
		return err
	}
	env = append(env, file, "PVEBOX_LISTEN="+address, "PVEBOX_SCHEDULE=@every 24h", "PVEBOX_WEBHOOK_SECRET="+rand.Text()+rand.Text())
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, s.Pvebox, "sync")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = st.dir, environment(env...), &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		if ended := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			err = fmt.Errorf("the daemon: %w\n%s", errors.Join(err, ended), tail(output.Bytes()))
		}
	}()
	d := &daemon{api: api{url: "http://" + address}, stage: st, pid: cmd.Process.Pid, env: env}
	if err := d.await(ctx); err != nil {
		return err
	}
	return work(d)
}

func (s *session) installWebhook(ctx context.Context, d *daemon) error {
	// Only a worker sends webhooks.
	if err := d.stage.lab.startWorker(ctx); err != nil {
		return err
	}
	return command(ctx, d.stage.dir, d.env, s.Pvebox, "webhook", "install", "--url", d.url)(&Sample{})
}

// unchanged measures a pass with nothing to do, after one that reads back what the first has written.
func (d *daemon) unchanged(ctx context.Context) (*Sample, error) {
	if err := d.pass(ctx, &Sample{}); err != nil {
		return nil, err
	}
	return d.stage.median(ctx, repeats, func(sample *Sample) error { return d.pass(ctx, sample) })
}

// startFullPass asks for a pass once a full one is due, and returns when that is reading the guests.
func (d *daemon) startFullPass(ctx context.Context, interval time.Duration) error {
	select {
	case <-time.After(interval):
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, err := d.do(ctx, http.MethodPost, "v1/sync", nil); err != nil {
		return err
	}
	for start := time.Now(); d.stage.meter.proxmoxRequests() <= MaxProxmoxRequests; time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(start) > patience {
			return errors.New("no full pass began")
		}
	}
	return nil
}

// manageOne tags a machine for pushing, and returns its path.
func manageOne(ctx context.Context, a api) (string, error) {
	first, err := call[page](ctx, a, http.MethodGet, vms+"?limit=1&fields=id", "")
	if err != nil || len(first.Results) == 0 {
		return "", errors.Join(errors.New("find a machine to edit"), err)
	}
	path := vms + first.Results[0].id() + "/"
	_, err = a.do(ctx, http.MethodPatch, path, []byte(`{"add_tags": [{"slug": "pvebox-managed"}]}`))
	return path, err
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// pass asks for a pass, and waits for its end.
func (d *daemon) pass(ctx context.Context, sample *Sample) error {
	before := familyCPU([]int{d.pid})
	started := time.Now()
	if _, err := d.do(ctx, http.MethodPost, "v1/sync", nil); err != nil {
		return err
	}
	err := d.await(ctx)
	sample.Wall = d.ended.Sub(started)
	sample.OwnCPU, sample.PeakKiB = familyCPU([]int{d.pid})-before, peakMemory(d.pid)
	return err
}

// edit times a change of comments, from NetBox's reply to Proxmox's write. The
// requests and CPU times are those of the whole pass.
func (d *daemon) edit(ctx context.Context, vm string, sample *Sample) error {
	select {
	case <-d.stage.meter.pushed:
	default:
	}
	before := familyCPU([]int{d.pid})
	if _, err := d.stage.direct.do(ctx, http.MethodPatch, vm, fmt.Appendf(nil, `{"comments": %q}`, rand.Text())); err != nil {
		return err
	}
	saved := time.Now()
	select {
	case at := <-d.stage.meter.pushed:
		sample.Wall = at.Sub(saved)
	case <-time.After(patience):
		return errors.New("an edit in NetBox did not reach Proxmox")
	case <-ctx.Done():
		return ctx.Err()
	}
	err := d.await(ctx)
	sample.OwnCPU, sample.PeakKiB = familyCPU([]int{d.pid})-before, peakMemory(d.pid)
	return err
}

// await waits until a new pass over each cluster has ended, and no other is asked for.
func (d *daemon) await(ctx context.Context) error {
	type cluster struct {
		Running, Queued bool
		LastPass        struct {
			Started time.Time
			Seconds float64
			Error   string
		} `json:"last_pass"`
	}
	type status struct{ Clusters []cluster }
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The status has every guest's facts: asked for often, it would slow the pass down.
	for poll := time.Tick(time.Second); ; {
		<-poll
		now, err := call[status](ctx, d.api, http.MethodGet, "v1/status", "")
		if ctx.Err() != nil {
			return errors.Join(errors.New("no pass came to an end"), err)
		}
		if err != nil || len(now.Clusters) == 0 {
			continue // It is still starting.
		}
		if slices.ContainsFunc(now.Clusters, func(c cluster) bool { return c.Running || c.Queued || !c.LastPass.Started.After(d.seen) }) {
			continue
		}
		for _, c := range now.Clusters {
			if c.LastPass.Error != "" {
				return errors.New(c.LastPass.Error)
			}
			d.seen = lo.Latest(d.seen, c.LastPass.Started)
			d.ended = lo.Latest(d.ended, c.LastPass.Started.Add(time.Duration(c.LastPass.Seconds*float64(time.Second))))
		}
		return nil
	}
}

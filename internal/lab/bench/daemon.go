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
	"time"
)

// patience is far above the longest that the daemon should take over anything here.
const patience = 5 * time.Minute

// daemon is a running "pvebox sync" that makes a pass only when it is asked or woken.
type daemon struct {
	api
	stage *stage
	pid   int
	// seen is when the latest pass that has been waited for began.
	seen time.Time
}

// runDaemon measures a pass with nothing to do, and an edit's way to Proxmox.
func (s *session) runDaemon(ctx context.Context, st *stage, size *Size) (err error) {
	vm, err := manageOne(ctx, st.direct)
	if err != nil {
		return err
	}
	address, err := freeAddress()
	if err != nil {
		return err
	}
	env := st.settings("PVEBOX_LISTEN="+address, "PVEBOX_SCHEDULE=@every 24h", "PVEBOX_WEBHOOK_SECRET="+rand.Text()+rand.Text())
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
	d := &daemon{api: api{url: "http://" + address}, stage: st, pid: cmd.Process.Pid}

	// The first pass reads everything and takes the tagged row in hand; the second reads that row back.
	if err := d.await(ctx); err != nil {
		return err
	}
	if err := d.pass(ctx, &Sample{}); err != nil {
		return err
	}
	if size.Resident, err = st.median(ctx, repeats, func(sample *Sample) error { return d.pass(ctx, sample) }); err != nil {
		return err
	}
	s.note(size, "daemon, unchanged", size.Resident)

	// Only a worker sends webhooks.
	if err := st.lab.startWorker(ctx); err != nil {
		return err
	}
	if err := command(ctx, st.dir, env, s.Pvebox, "webhook", "install", "--url", d.url)(&Sample{}); err != nil {
		return err
	}
	size.EditToPush, err = st.median(ctx, repeats, func(sample *Sample) error { return d.edit(ctx, vm, sample) })
	s.note(size, "daemon, edit to push", size.EditToPush)
	return err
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
	sample.Wall = time.Since(started)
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

// await waits until a new pass has ended, and no other is asked for.
func (d *daemon) await(ctx context.Context) error {
	type status struct {
		Clusters []struct {
			Running, Queued bool
			LastPass        struct {
				Started time.Time
				Error   string
			} `json:"last_pass"`
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for poll := time.Tick(20 * time.Millisecond); ; <-poll {
		now, err := call[status](ctx, d.api, http.MethodGet, "v1/status", "")
		if ctx.Err() != nil {
			return errors.Join(errors.New("no pass came to an end"), err)
		}
		if err != nil || len(now.Clusters) == 0 {
			continue // It is still starting.
		}
		if c := now.Clusters[0]; !c.Running && !c.Queued && c.LastPass.Started.After(d.seen) {
			if d.seen = c.LastPass.Started; c.LastPass.Error != "" {
				return errors.New(c.LastPass.Error)
			}
			return nil
		}
	}
}

package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// lab is a real NetBox, run by deploy/lab/lab.sh.
type lab struct {
	checkout, name string
	url, token     string
	hasWorker      bool
}

func labScript(checkout string) string {
	path, _ := filepath.Abs(filepath.Join(checkout, "deploy", "lab", "lab.sh")) // An empty path is reported by its user.
	return path
}

func (l *lab) script(ctx context.Context, command string) error {
	cmd := exec.CommandContext(ctx, labScript(l.checkout), command)
	cmd.Env = environment("PVEBOX_LAB_NAME="+l.name, "PVEBOX_LAB_PLUGIN=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("lab.sh %s: %w\n%s", command, err, out)
	}
	return nil
}

// reset starts the lab if need be, empties it, and leaves it without a worker.
func (l *lab) reset(ctx context.Context) error {
	if err := l.script(ctx, "reset"); err != nil {
		return err
	}
	if err := l.stopWorker(ctx); err != nil {
		return err
	}
	env, err := os.ReadFile(filepath.Join(l.checkout, ".lab", l.name+".env"))
	for line := range strings.Lines(string(env)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "export PVEBOX_NETBOX_URL":
			l.url = value
		case "export PVEBOX_NETBOX_TOKEN":
			l.token = value
		}
	}
	return err
}

// stopWorker ends the worker of a lab that has just been started.
//
// With a worker, NetBox 4.7 indexes each written row in a job of its own, which
// takes several times as long as the write, and would run on into the next case.
// Without one it does so within the request, where it is measured.
func (l *lab) stopWorker(ctx context.Context) error {
	l.hasWorker = false
	pid, err := l.pid("worker")
	if err == nil {
		// A worker that is still starting would miss SIGINT, which a shell's background jobs ignore.
		err = syscall.Kill(pid, syscall.SIGTERM)
	}
	for ; err == nil && peakMemory(pid) > 0; time.Sleep(50 * time.Millisecond) {
		err = ctx.Err()
	}
	return err
}

func (l *lab) startWorker(ctx context.Context) error {
	l.hasWorker = true
	return l.script(ctx, "up")
}

// settle waits until NetBox is idle.
func (l *lab) settle(ctx context.Context) error {
	const look, idle = 250 * time.Millisecond, 20 * time.Millisecond
	for before := time.Duration(0); ; time.Sleep(look) {
		now, err := l.cpu()
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		if now-before <= idle {
			return nil
		}
		before = now
	}
}

// cacheDir is where the lab keeps what it installs.
func cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "pvebox-lab"), err
}

// pid finds one of the lab's processes.
func (l *lab) pid(service string) (pid int, err error) {
	state, err := cacheDir()
	if os.Geteuid() == 0 {
		state, err = "/var/cache/pvebox-lab", nil
	}
	var text []byte
	if err == nil {
		text, err = os.ReadFile(filepath.Join(state, "labs", l.name, service+".pid"))
	}
	if err == nil {
		_, err = fmt.Sscan(string(text), &pid)
	}
	if err != nil {
		return 0, fmt.Errorf("find the lab's %s process: %w", service, err)
	}
	return pid, nil
}

// cpu is the time that NetBox's web processes, worker, database and cache have used.
func (l *lab) cpu() (time.Duration, error) {
	var roots []int
	services := []string{"web", "postgres", "redis"}
	if l.hasWorker {
		services = append(services, "worker")
	}
	for _, service := range services {
		pid, err := l.pid(service)
		if err != nil {
			return 0, err
		}
		roots = append(roots, pid)
	}
	return familyCPU(roots), nil
}

// familyCPU adds up the time of some processes and their children, live or ended.
func familyCPU(roots []int) time.Duration {
	const tick = 10 * time.Millisecond // The unit of /proc, on every architecture.
	var total time.Duration
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // It has just ended.
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 15 {
			continue
		}
		if parent, _ := strconv.Atoi(fields[1]); !slices.Contains(roots, pid) && !slices.Contains(roots, parent) {
			continue
		}
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

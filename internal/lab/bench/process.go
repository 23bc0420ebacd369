package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// program makes a command's path absolute, and checks that it can be run.
func program(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

// environment is this process's, less any settings that could aim a program at a
// real system, and with more.
func environment(more ...string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"PVEBOX_", "PVE_API_", "NB_"}, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	}), more...)
}

// command runs a program to its end, and notes its CPU time and peak memory.
func command(ctx context.Context, dir string, env []string, path string, args ...string) func(*Sample) error {
	return func(sample *Sample) error {
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, environment(env...), &output, &output
		if err := cmd.Start(); err != nil {
			return err
		}
		ended := make(chan error)
		go func() { ended <- cmd.Wait() }()
		// The peak that wait(2) reports starts at this process's own, simulator and all.
		for poll := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-poll:
				sample.PeakKiB = max(sample.PeakKiB, peakMemory(cmd.Process.Pid))
			case err := <-ended:
				if err != nil {
					return fmt.Errorf("%s: %w\n%s", filepath.Base(path), err, tail(output.Bytes()))
				}
				sample.OwnCPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				return nil
			}
		}
	}
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }

// peakMemory is the most that a live process has had resident, in KiB.
func peakMemory(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // One that has ended shows 0.
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, _ = fmt.Sscan(rest, &kib)
	return kib
}

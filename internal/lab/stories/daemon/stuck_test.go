package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// The token's file is read for each request. Once it is a pipe that nobody writes,
// the pass hangs where no context reaches it, as it would on a dead network mount.
func TestAStuckPassFailsTheHealthCheckAndDoesNotOutliveSIGTERM(t *testing.T) {
	skipIfShort(t)
	needs(t)
	pve, tokenFile := newCluster(t, "stuck", "db-01"), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte(pve.Token()), 0o600))
	s := serve(t, "", pve)
	config := strings.Replace(pve.entry(), fmt.Sprintf("token: %q", pve.Token()), fmt.Sprintf("token_file: %q, timeout: 10s", tokenFile), 1)
	must(t, os.WriteFile(s.config, []byte("netbox: {timeout: 20s}\nclusters:\n"+config), 0o600))
	before := s.status().Clusters[0].LastPass.Started
	must(t, s.Process.Signal(syscall.SIGHUP))
	eventually(t, "a pass has run with the token's file", func() bool { return s.status().Clusters[0].LastPass.Started.After(before) })

	must(t, syscall.Mkfifo(tokenFile+".pipe", 0o600))
	must(t, os.Rename(tokenFile+".pipe", tokenFile))
	request(http.MethodPost, s.url+"/api/v1/sync", "", "")
	eventually(t, "the health check fails", func() bool { return s.code("/healthz") == http.StatusServiceUnavailable })
	if out, err := run("", s.env, binary, "healthcheck"); err == nil || !strings.Contains(out, "no progress") {
		t.Errorf("the health check says %q", out)
	}

	var ended atomic.Bool
	must(t, s.Process.Signal(syscall.SIGTERM))
	go func() {
		_ = s.Wait() // The exit code is looked at below.
		ended.Store(true)
	}()
	eventually(t, "the process ends", ended.Load)
	if code := s.ProcessState.ExitCode(); code != 1 {
		t.Errorf("it ended with %d, want 1", code)
	}
}

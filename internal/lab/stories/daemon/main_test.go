// Package daemon_test runs the built binary as an operator would: as a daemon
// beside a real NetBox, Prometheus and Chromium, and from its packages.
//
// The tests need PVEBOX_TEST_NETBOX=real. As they stop NetBox and give it a
// webhook, they start a lab of their own, and take it down again.
package daemon_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// labName follows the stories' labs, so that two runs on one machine keep apart.
var labName = "daemon-" + cmp.Or(strings.ReplaceAll(os.Getenv("PVEBOX_TEST_LABS"), ",", "-"), "test")

var (
	checkout, binary       string
	netboxURL, netboxToken string
)

func TestMain(m *testing.M) { os.Exit(withLab(m)) }

func withLab(m *testing.M) int {
	if os.Getenv("PVEBOX_TEST_NETBOX") != "real" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "pvebox-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		checkout, err = filepath.Abs("../../../..")
	}
	if err == nil {
		defer func() { _ = lab("down") }()
		err = prepare(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func prepare(dir string) error {
	if binary = os.Getenv("PVEBOX_TEST_BINARY"); binary == "" {
		binary = filepath.Join(dir, "pvebox")
		if _, err := run(checkout, nil, "go", "build", "-o", binary, "./cmd/pvebox"); err != nil {
			return err
		}
	}
	// A run that was killed may have left its lab behind.
	for _, command := range []string{"down", "up"} {
		if err := lab(command); err != nil {
			return err
		}
	}
	out, err := run(checkout, nil, "bash", "-c", `. .lab/`+labName+`.env && printf '%s %s' "$PVEBOX_NETBOX_URL" "$PVEBOX_NETBOX_TOKEN"`)
	netboxURL, netboxToken, _ = strings.Cut(out, " ")
	return err
}

func lab(command string) error {
	env := []string{"PVEBOX_LAB_NAME=" + labName, "PVEBOX_LAB_PLUGIN=0", "PVEBOX_LAB_NETBOX=" + os.Getenv("PVEBOX_LAB_NETBOX")}
	_, err := run(checkout, env, "deploy/lab/lab.sh", command)
	return err
}

// command prepares a program that inherits no PVEBOX_ variable.
func command(dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "PVEBOX_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Dir, cmd.Env = dir, append(cmd.Env, env...)
	return cmd
}

func run(dir string, env []string, args ...string) (string, error) {
	out, err := command(dir, env, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func mustRun(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	out, err := run(dir, env, args...)
	must(t, err)
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// needs skips a test without a real NetBox or without one of the programs.
func needs(t *testing.T, programs ...string) {
	t.Helper()
	if netboxURL == "" {
		t.Skip("PVEBOX_TEST_NETBOX is not real")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed", program)
		}
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves this out")
	}
}

// eventually waits for something. Its limit is no claim about speed.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

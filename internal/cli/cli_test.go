package cli

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/model"
)

// outcome is what a command printed, and its exit code.
type outcome struct {
	code           int
	stdout, stderr string
}

func pvebox(t *testing.T, line string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := Main(t.Context(), append([]string{}, strings.Fields(line)...), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func expect(t *testing.T, line string, want outcome) outcome {
	t.Helper()
	got := pvebox(t, line)
	if got.code != want.code || !strings.Contains(got.stdout, want.stdout) || !strings.Contains(got.stderr, want.stderr) {
		t.Errorf("pvebox %s: exit %d\n-- stdout\n%s-- stderr\n%s-- want %+v", line, got.code, got.stdout, got.stderr, want)
	}
	return got
}

// isolate hides the machine's own pvebox config.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PVEBOX_") && !strings.HasPrefix(name, "PVEBOX_TEST_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("PVEBOX_CONFIG", os.DevNull)
}

func TestWrongUsageExitsWith2AndSendsNothing(t *testing.T) {
	l := newLab(t)
	for line, text := range map[string]string{
		"snyc":                                   "sync",
		"sync now":                               "unknown command",
		"sync --accept abc":                      "add --once",
		"plan --output yaml":                     "text, json",
		"plan --only web-01":                     "qemu/101",
		"plan --cluster 127.0.0.2":               `did you mean "127.0.0.1"`,
		"plan --config /no/such.yaml":            "no such file",
		"plan --log-level loud":                  "debug, info",
		"sync --once --timeout 5":                "is not a duration",
		"sync --once --on-drift adpot":           `did you mean "adopt"`,
		"explain":                                "give one object",
		"resolve db-01":                          `"use"`,
		"webhook instal":                         "unknown command",
		"webhook install --url pvebox --name a)": "--name may hold",
		"webhook install --url ftp://":           "--url must be",
		"webhook install --url pvebox":           "PVEBOX_WEBHOOK_SECRET is not set",
	} {
		if got := expect(t, line, outcome{code: 2, stderr: text}); got.stdout != "" {
			t.Errorf("pvebox %s wrote to stdout: %s", line, got.stdout)
		}
	}
	for token, missing := range map[string]string{"MARKER": "user@realm!id=", "sync@pve=MARKER": `lacks "!id"`, "sync@pve!MARKER": `lacks "=secret"`} {
		t.Setenv("PVEBOX_PROXMOX_TOKEN", token)
		if got := expect(t, "sync --once", outcome{code: 2, stderr: missing}); strings.Contains(got.stderr, "MARKER") {
			t.Errorf("the secret was printed: %s", got.stderr)
		}
	}
	if n := l.pve.RequestCount() + len(l.nb.Requests()); n > 0 {
		t.Errorf("%d requests were sent", n)
	}
}

func TestCommandsThatNeedNoConfig(t *testing.T) {
	isolate(t)
	expect(t, "", outcome{stdout: "PVEBOX_PROXMOX_TOKEN"})
	expect(t, "version", outcome{stdout: "pvebox "})
	expect(t, "completion zsh", outcome{stdout: "#compdef pvebox"})
	expect(t, "__complete resolve x --use n", outcome{stdout: "netbox"})
	if got := expect(t, "plan", outcome{code: 2}); strings.Count(got.stderr, "is not set") != 4 {
		t.Errorf("want all four variables named:\n%s", got.stderr)
	}
}

func TestWebhookURL(t *testing.T) {
	for in, want := range map[string]string{
		"pvebox:9841": "http://pvebox:9841/webhook", "https://h/base/": "https://h/base/webhook", "http://h/webhook/": "http://h/webhook",
	} {
		if got, err := webhookURL(in); got != want {
			t.Errorf("%s: got %q (%v), want %s", in, got, err, want)
		}
	}
}

func TestLogsHoldNoControlCharacters(t *testing.T) {
	const text = "a\x1b[2J\u009b"
	for _, format := range []string{"text", "json"} {
		var out bytes.Buffer
		a := &app{stderr: newConsole(&out), logFormat: format}
		if err := a.startLog(slog.LevelInfo); err != nil {
			t.Fatal(err)
		}
		a.log.With("cluster", text).Info(text, "error", errors.New(text), "key", model.Key(text), "list", []string{text})
		if strings.ContainsAny(out.String(), "\x1b\u009b") || strings.Count(out.String(), "[2J") != 5 {
			t.Errorf("%s: %q", format, &out)
		}
	}
}

func TestProgressLineGivesWayToOtherOutput(t *testing.T) {
	var out bytes.Buffer
	c := &console{out: &out, live: true}
	c.progress("lab", "reading\n", 3, 9)
	_, _ = c.Write([]byte("log\n"))
	c.clear()
	if want := eraseLine + `lab: reading\n 3/9` + eraseLine + "log\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestSettleRepeatsUntilSettledOrTimeout(t *testing.T) {
	for _, c := range []struct {
		name              string
		unsettled, passes int
		dryRun            bool
	}{{"settles", 2, 3, false}, {"times out", 99, 6, false}, {"a dry run never settles", 99, 1, true}} {
		synctest.Test(t, func(t *testing.T) {
			n := 0
			got := followUp(t.Context(), 10*time.Second, func() *model.Report {
				n++
				return &model.Report{Started: time.Now(), Unsettled: n <= c.unsettled, DryRun: c.dryRun, Changes: []model.Change{{}}}
			})
			if n != c.passes || len(got.Changes) != n || got.Seconds > 10 {
				t.Errorf("%s: %d passes, %d changes, %v s", c.name, n, len(got.Changes), got.Seconds)
			}
		})
	}
}

package promise

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

// marker is in every secret that a story chooses. The rest of a password needs
// escaping, so that it takes other forms on its way.
const (
	marker   = "MARKER5ecre7"
	password = marker + ` "q" &=\é`
)

// output collects all that pvebox shows to anybody.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// observed plans, explains and syncs with debug logs and metrics, and returns all their output.
func observed(s *scene.Scene) string {
	cfg, err := config.Load(config.Source{Path: s.ConfigFile(), Getenv: func(string) string { return "" }})
	s.Must(err)
	out, series, ctx := &output{}, metrics.New("test"), context.Background()
	series.SetClusters(cfg.Clusters)
	e := engine.New(cfg, engine.Options{Logger: slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug})), Observe: series.Call})
	label := e.Clusters()[0]
	_, _ = fmt.Fprintf(out, "%+v %#v", cfg, cfg)
	for passes := range 10 {
		for _, name := range []string{"web", "new"} {
			explanation, err := e.Explain(ctx, label, name)
			_, _ = fmt.Fprintf(out, "%+v %v", explanation, err)
		}
		report := e.Pass(ctx, label, engine.Request{DryRun: passes == 0})
		series.Pass(label, report)
		s.Must(json.NewEncoder(out).Encode(report))
		if passes > 0 && !report.Unsettled {
			break
		}
	}
	page := httptest.NewRecorder()
	series.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return out.text.String() + page.Body.String()
}

func secretsOf(s *scene.Scene) []string {
	_, proxmox, _ := strings.Cut(s.PVE.Token(), "=")
	secrets := []string{marker, proxmox, s.NetBoxToken[strings.LastIndexByte(s.NetBoxToken, '.')+1:], pvesim.RootPassword}
	if made := tokenFile(s); made != "" {
		secrets = append(secrets, made[strings.LastIndexByte(made, '=')+1:])
	}
	return secrets
}

// expectNoSecret searches a text, and all that was ever sent to NetBox since the log was cleared.
func expectNoSecret(s *scene.Scene, text string) {
	s.T.Helper()
	for _, r := range s.Wire.Requests() {
		if text += "\n" + r.Path; r.Side == model.NetBox {
			text += r.Body
		}
	}
	for _, secret := range secretsOf(s) {
		if i := strings.Index(text, secret); i >= 0 {
			s.T.Errorf("a secret shows in: %s", text[max(0, i-200):min(len(text), i+100)])
		}
	}
}

func TestNoStoryShowsASecret(t *testing.T) {
	if scene.IsReal() {
		t.Skip("this story runs on the stand-in alone")
	}
	t.Parallel()
	for _, st := range stories {
		t.Run(st.name, func(t *testing.T) {
			s := st.start(t)
			text := observed(s)
			st.check(s)
			expectText(s, "the output", text, "pvebox_sync_runs_total", `"changes"`)
			expectNoSecret(s, text)
		})
	}
}

// withPasswords has a VM and a new container that are to get one, and a guest that has one.
func withPasswords(t *testing.T) *scene.Scene {
	t.Helper()
	spec := oneNode(
		vm(101, "web", options{"ide2": "local-lvm:vm-101-cloudinit,media=cdrom"}),
		vm(102, "windows", options{"ostype": "win11", "cipassword": marker, "ciuser": "admin"}),
	)
	spec.Files = []pvesim.File{{VolID: "local:vztmpl/debian-12.tar.zst"}}
	s := scene.Start(t, scene.Options{StandIn: true, Proxmox: spec, Config: fmt.Sprintf("secrets: {ops: %q}", password)})
	s.AsRoot()
	s.Manage("web")
	s.Intend(s.VM("web"), `{"cloud_init": {"password": "secret:ops"}}`)
	s.Stage("new", `{"source": {"template": "local:vztmpl/debian-12.tar.zst"}, "storage": "local-lvm", "cloud_init": {"password": "secret:ops"}}`, `"disk": 8192`)
	return s
}

func TestAPasswordReachesOnlyProxmox(t *testing.T) {
	t.Parallel()
	s := withPasswords(t)
	text := observed(s)
	expect(s, "the passwords", s.PVE.Guest(101).Password+s.PVE.Guest(100).Password, password+password)
	expectNoSecret(s, text)
}

func TestASecretThatAServerEchoesStaysHidden(t *testing.T) {
	t.Parallel()
	echoes := map[string]func(*scene.Scene){
		"in a refusal": func(s *scene.Scene) {
			echoWrites(s, func(string) string {
				return fmt.Sprintf(`{"data": null, "message": %q}`, "echo: cannot set "+password)
			})
		},
		"as it was sent": func(s *scene.Scene) {
			echoWrites(s, func(body string) string {
				return fmt.Sprintf(`{"data": null, "errors": {"body": %q}, "message": %q}`, "echo: "+body, "echo: "+url.QueryEscape(password))
			})
		},
		"in a task's last word": func(s *scene.Scene) {
			s.PVE.FailNextTask("qmconfig", "echo: command 'chpasswd "+password+"' failed")
			s.PVE.FailNextTask("vzcreate", "echo: command 'chpasswd "+password+"' failed")
		},
		"by NetBox": func(s *scene.Scene) {
			s.Wire.Intercept(func(e scene.Exchange) {
				if e.Side == model.NetBox && e.IsWrite() {
					answer(e, 400, "application/json", fmt.Sprintf(`{"detail": "echo: Authorization: Token %s"}`, s.NetBoxToken))
				} else {
					e.Pass()
				}
			})
		},
	}
	for name, echo := range echoes {
		t.Run(name, func(t *testing.T) {
			s := withPasswords(t)
			s.EndsUnsettled()
			echo(s)
			text := observed(s)
			expectText(s, "the output", text, "echo: ")
			expectNoSecret(s, text)
		})
	}
}

func echoWrites(s *scene.Scene, reply func(body string) string) {
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.Side == model.Proxmox && e.IsWrite() && strings.Contains(e.Body, marker) {
			answer(e, 500, "application/json", reply(e.Body))
		} else {
			e.Pass()
		}
	})
}

func TestNoCommandShowsASecret(t *testing.T) {
	t.Parallel()
	s := withPasswords(t)
	s.PVE.FailNextTask("qmconfig", "echo: "+password)
	for _, command := range []string{"doctor", "validate", "plan", "plan --output json", "explain web", "export", "sync --once", "explain web", "sync --once"} {
		result := s.Run(append(strings.Fields(command), "--log-level", "debug")...)
		if result.Code > 1 || result.Stdout == "" {
			t.Errorf("pvebox %s: exit %d: %s", command, result.Code, result.Stderr)
		}
		expectNoSecret(s, result.Stdout+result.Stderr)
	}
	text, err := os.ReadFile(s.ConfigFile())
	s.Must(err)
	expectText(s, "the config", string(text), marker)
}

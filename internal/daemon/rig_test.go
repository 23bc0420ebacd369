package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

const hookSecret = "hook-secret"

// pass is one call of the engine, and how long after the start it came.
type pass struct {
	cluster string
	at      time.Duration
	engine.Request
}

// rig is a daemon on a scripted engine, for use with synctest's clock.
type rig struct {
	*daemon
	t       *testing.T
	handler http.Handler
	script  script

	mu      sync.Mutex
	passes  []pass
	running map[string]bool
	own     []string
	writing atomic.Bool
}

// script plays a cluster's nth pass, counted from 0.
type script func(ctx context.Context, p pass, n int) *model.Report

func quiet(context.Context, pass, int) *model.Report { return &model.Report{} }

func configOf(schedule string, labels ...string) *config.Config {
	cfg := &config.Config{Daemon: config.Daemon{Listen: config.DefaultListen, WebhookSecret: model.NewSecret(hookSecret)}}
	for _, label := range labels {
		cfg.Clusters = append(cfg.Clusters, config.Cluster{Label: label, Schedule: schedule})
	}
	return cfg
}

func (r *rig) options(cfg *config.Config) Options {
	return Options{
		Config: cfg, Logger: slog.New(slog.DiscardHandler), Metrics: metrics.New("test"), Version: "test",
		NewEngine: func(*config.Config, engine.Options) Engine { return r },
	}
}

func start(t *testing.T, cfg *config.Config, play script) *rig {
	r := &rig{t: t, script: play, running: map[string]bool{}}
	addr, err := net.ResolveTCPAddr("tcp", cfg.Daemon.Listen)
	if err != nil {
		t.Fatal(err)
	}
	r.daemon = newDaemon(r.options(cfg), addr)
	r.handler = r.routes()
	r.start(cfg)
	r.workers.Go(func() { r.webhooks.run(t.Context(), r.writer, r.wakeAll) })
	t.Cleanup(func() {
		for _, w := range r.current.Load().workers {
			w.stop()
		}
		r.workers.Wait()
	})
	synctest.Wait()
	return r
}

func (r *rig) Pass(ctx context.Context, cluster string, req engine.Request) *model.Report {
	p, n := pass{cluster, time.Since(r.started), req}, len(r.passesOf(cluster))
	r.mu.Lock()
	if r.running[cluster] {
		r.t.Errorf("two passes of %s overlap", cluster)
	}
	r.passes, r.running[cluster] = append(r.passes, p), true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running[cluster] = false
	}()
	report := r.script(ctx, p, n)
	report.Cluster, report.DryRun, report.Started = cluster, req.DryRun, time.Now()
	return report
}

func (r *rig) OwnRequest(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.own, id)
}

func (r *rig) Writing() bool { return r.writing.Load() }

func (r *rig) passesOf(cluster string) []pass {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.passes), func(p pass) bool { return p.cluster != cluster })
}

// expectAfter lets time go by, and checks when each pass of a cluster began.
func (r *rig) expectAfter(wait time.Duration, cluster, want string) {
	r.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	var got []string
	for _, p := range r.passesOf(cluster) {
		got = append(got, p.at.String())
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("passes of %s began at %v, want %s", cluster, got, want)
	}
}

// send makes a request such as "GET /". Each header is "Name: value".
func (r *rig) send(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	req := httptest.NewRequest(method, "http://127.0.0.1:9841"+path, strings.NewReader(body))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Set(name, value)
		}
	}
	reply := httptest.NewRecorder()
	r.handler.ServeHTTP(reply, req)
	return reply
}

func (r *rig) expect(status int, text, line, body string, headers ...string) {
	r.t.Helper()
	if reply := r.send(line, body, headers...); reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		r.t.Errorf("%s %.60q: got %d %.300s, want %d with %q", line, headers, reply.Code, reply.Body, status, text)
	}
}

func signature(body, secret string) string {
	mac := hmac.New(sha512.New, []byte(secret))
	mac.Write([]byte(body))
	return "X-Hook-Signature: " + hex.EncodeToString(mac.Sum(nil))
}

func (r *rig) hook(body string) {
	r.t.Helper()
	r.expect(http.StatusAccepted, "", "POST /webhook", body, signature(body, hookSecret), "Host: pvebox:9841")
}

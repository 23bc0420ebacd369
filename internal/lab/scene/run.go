package scene

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/definition/store"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// Engine is pvebox in this process, on the story's clock.
type Engine struct {
	*engine.Engine
	now func() time.Time
}

// Definitions is the store of definitions in the story's NetBox.
func (e Engine) Definitions() store.Store { return store.Store{NetBox: e.NetBox(), Now: e.now} }

// Engine returns pvebox as it is configured now. It lasts until the config
// changes, and in a story that is not Resident only for one pass.
func (s *Scene) Engine() Engine {
	s.T.Helper()
	now := func() time.Time { return time.Now().Add(s.skew) }
	if s.engine == nil || !s.options.Resident {
		cfg, err := config.Load(config.Source{Path: s.ConfigFile(), Getenv: func(string) string { return "" }})
		s.Must(err)
		s.engine = engine.New(cfg, engine.Options{
			Now: now, Resident: s.options.Resident, Patience: 100 * time.Millisecond, GuestsInTurn: s.options.GuestsInTurn,
		})
	}
	return Engine{s.engine, now}
}

// Pass runs one pass over each cluster at once, and returns the reports.
func (s *Scene) Pass(ctx context.Context, req engine.Request) []*model.Report {
	s.T.Helper()
	if s.givenBinary() != "" && s.skew == 0 && !s.options.Resident {
		return s.passByBinary(ctx, req)
	}
	e := s.Engine()
	reports := make([]*model.Report, len(s.Clusters))
	var all sync.WaitGroup
	for i, label := range e.Clusters() {
		all.Go(func() { reports[i] = e.Pass(ctx, label, req) })
	}
	all.Wait()
	return reports
}

func (s *Scene) passByBinary(ctx context.Context, req engine.Request) []*model.Report {
	s.T.Helper()
	args := []string{"sync", "--once", "--timeout", "1ms"}
	if req.DryRun {
		args = []string{"plan"}
	}
	for _, key := range req.Only {
		args = append(args, "--only", string(key))
	}
	if r := req.Resolve; r != nil {
		args = []string{"resolve", r.Name, "--use", string(r.Use), "--field", r.Field, "--timeout", "1ms"}
	}
	for _, hash := range req.Accept {
		args = append(args, "--accept", hash)
	}
	if req.OnDrift != "" {
		args = append(args, "--on-drift", string(req.OnDrift))
	}
	result := s.run(ctx, append(args, "--output", "json"))
	var plan struct{ Clusters []*model.Report }
	if err := json.Unmarshal([]byte(result.Stdout), &plan); err != nil && ctx.Err() == nil {
		s.T.Fatalf("pvebox %s: exit %d, %v\n%s", strings.Join(args, " "), result.Code, err, result.Stderr)
	}
	return plan.Clusters
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Binary is the built program. Without PVEBOX_TEST_BINARY it is built once, into bin/.
func (s *Scene) Binary() string {
	s.T.Helper()
	if binary := s.givenBinary(); binary != "" {
		return binary
	}
	binary, err := built()
	s.Must(err)
	return binary
}

func (s *Scene) givenBinary() string { return cmp.Or(s.binary, os.Getenv("PVEBOX_TEST_BINARY")) }

var built = sync.OnceValues(func() (string, error) {
	binary := Root() + "/bin/pvebox"
	build := exec.Command("go", "build", "-o", binary, "./cmd/pvebox")
	// With cgo, as under the race detector, go-netbox would be compiled once more.
	build.Dir, build.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", errors.Join(err, errors.New(string(out)))
	}
	return binary, nil
})

// Run runs a command of the built program with the story's config.
func (s *Scene) Run(args ...string) Result {
	s.T.Helper()
	s.Wire.Clear()
	return s.run(context.Background(), args)
}

// run kills the program outright when the context ends.
func (s *Scene) run(ctx context.Context, args []string) Result {
	s.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.Binary(), args...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = &stdout, &stderr, s.Dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PVEBOX_") }), "PVEBOX_CONFIG="+s.ConfigFile())
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited && ctx.Err() == nil {
		s.Must(err)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Once runs one pass, whatever comes of it, and returns the first cluster's report.
func (s *Scene) Once(req engine.Request) *model.Report {
	s.T.Helper()
	s.Wire.Clear()
	return s.Pass(context.Background(), req)[0]
}

// Plan shows the next pass, and checks that showing it wrote nothing.
func (s *Scene) Plan() *model.Report {
	s.T.Helper()
	report := s.Once(engine.Request{DryRun: true})
	s.ExpectNoWrites(model.Proxmox, model.NetBox)
	return report
}

// Sync runs passes until nothing is under way, as "sync --once" does. No pass may
// stop early. It returns the first cluster's last report, with all its changes.
func (s *Scene) Sync() *model.Report {
	s.T.Helper()
	return s.SyncWith(engine.Request{})
}

// SyncWith is Sync for a request.
func (s *Scene) SyncWith(req engine.Request) *model.Report {
	s.T.Helper()
	s.Wire.Clear()
	var changes []model.Change
	for passes := 1; ; passes++ {
		reports := s.Pass(context.Background(), req)
		for _, r := range reports {
			if r.Error != "" {
				s.T.Fatalf("the pass over %s stopped: %s", r.Cluster, r.Error)
			}
		}
		changes = append(changes, reports[0].Changes...)
		if !slices.ContainsFunc(reports, func(r *model.Report) bool { return r.Unsettled }) {
			reports[0].Changes = changes
			return reports[0]
		}
		if passes == 10 {
			s.T.Fatalf("still unsettled after %d passes: %+v", passes, reports[0].Holds)
		}
	}
}

// Resolve ends an object's conflicts.
func (s *Scene) Resolve(key model.Key, use model.Side) *model.Report {
	s.T.Helper()
	return s.SyncWith(engine.Request{Only: []model.Key{key}, Resolve: &engine.Resolve{Name: string(key), Use: use}})
}

// Quiet runs a pass, which must write nothing.
func (s *Scene) Quiet() *model.Report {
	s.T.Helper()
	s.Wire.Clear()
	reports := s.Pass(context.Background(), engine.Request{})
	for _, r := range reports {
		if r.Error != "" {
			s.T.Errorf("the pass that should be quiet stopped: %s", r.Error)
		}
	}
	s.ExpectNoWrites(model.Proxmox, model.NetBox)
	return reports[0]
}

// ExpectNoWrites checks the requests of the latest Sync or pass.
func (s *Scene) ExpectNoWrites(sides ...model.Side) {
	s.T.Helper()
	for i, write := range s.Wire.Writes(sides...) {
		if s.T.Errorf("unexpected write: %s", write); i == 5 {
			break
		}
	}
}

// Kill runs passes as Sync does, and ends pvebox outright at the nth request that
// counts: before the server sees it, or after it has acted and before the reply.
// It is false if there were not that many.
func (s *Scene) Kill(n int, after bool, counts func(Request) bool) bool {
	s.T.Helper()
	return s.KillAt(n, counts, func(e Exchange) {
		if after {
			e.ServeUnheard()
		}
	})
}

// KillAt is Kill that leaves the last request to a function, which may keep it for later.
func (s *Scene) KillAt(n int, counts func(Request) bool, last func(Exchange)) bool {
	s.T.Helper()
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	var seen atomic.Int64
	s.Wire.Intercept(func(e Exchange) {
		switch {
		case ctx.Err() != nil:
			e.Hangup()
		case counts(e.Request) && seen.Add(1) == int64(n):
			last(e)
			kill()
			e.Hangup()
		}
		e.Pass()
	})
	for range 10 {
		reports := s.Pass(ctx, engine.Request{})
		if ctx.Err() != nil || !slices.ContainsFunc(reports, func(r *model.Report) bool { return r.Unsettled }) {
			break
		}
	}
	// What the dead process had on the wire reaches the servers before the next one starts.
	for calm := 0; calm < 3; time.Sleep(time.Millisecond) {
		if calm++; s.Wire.open.Load() > 0 {
			calm = 0
		}
	}
	s.Wire.Intercept(nil)
	s.engine = nil
	return ctx.Err() != nil
}

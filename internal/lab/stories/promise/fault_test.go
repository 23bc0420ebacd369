package promise

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// point is the nth request of a sync to one route. Requests overlap, so their
// order as a whole is not the same from run to run.
type point struct {
	route string
	n     int
	write bool
	side  model.Side
}

// routeOf leaves out the query, and the id of a task, which holds the time.
func routeOf(r scene.Request) string {
	path, _, _ := strings.Cut(r.Path, "?")
	path, _, _ = strings.Cut(path, "UPID")
	path = strings.TrimPrefix(strings.TrimPrefix(path, "/api2/json"), "/api")
	return r.Method + strings.ReplaceAll(strings.TrimSuffix(path, "/"), "/", ".")
}

func (p point) String() string { return fmt.Sprintf("%s.%d", p.route, p.n) }

func (p point) matches(r scene.Request) bool { return routeOf(r) == p.route }

func pointsOf(requests []scene.Request) []point {
	var points []point
	seen := map[string]int{}
	for _, r := range requests {
		seen[routeOf(r)]++
		points = append(points, point{routeOf(r), seen[routeOf(r)], r.IsWrite(), r.Side})
	}
	return points
}

// fault is what happens to one request. Without spoil, pvebox is killed at it.
type fault struct {
	name  string
	after bool
	spoil func(scene.Exchange)
	// refusal is true if the server says that it did not act, and would not on another try.
	refusal bool
}

func answer(e scene.Exchange, status int, kind, body string) {
	e.Writer.Header().Set("Content-Type", kind)
	e.Writer.WriteHeader(status)
	_, _ = io.WriteString(e.Writer, body)
}

func refuse(status int, proxmox, netbox string) func(scene.Exchange) {
	return func(e scene.Exchange) {
		answer(e, status, "application/json", map[model.Side]string{model.Proxmox: proxmox, model.NetBox: netbox}[e.Side])
	}
}

var (
	stopBefore = fault{name: "stop before"}
	stopAfter  = fault{name: "stop after", after: true}
	// NetBox queues jobs and renders its reply after the commit, and either can fail.
	crashAfter = fault{name: "500 after the commit", spoil: func(e scene.Exchange) {
		if e.ServeUnheard(); e.Side == model.Proxmox {
			e.Hangup()
		}
		answer(e, 500, "application/json", `{"error":"Error 111 connecting to localhost:6379. Connection refused.","exception":"ConnectionError"}`)
	}}
)

var faults = []fault{
	stopAfter, stopBefore,
	{name: "lost reply", spoil: func(e scene.Exchange) {
		e.ServeUnheard()
		e.Hangup()
	}},
	{name: "500", refusal: true, spoil: refuse(500, `{"data":null,"message":"internal error\n"}`, `{"error":"server closed the connection","exception":"InterfaceError"}`)},
	{name: "502", spoil: func(e scene.Exchange) {
		e.ServeUnheard() // A gateway that gives up does not stop the server behind it.
		answer(e, 502, "text/html", "<html><body><h1>502 Bad Gateway</h1></body></html>")
	}},
	{name: "429", spoil: func(e scene.Exchange) { answer(e, 429, "text/plain", "Too Many Requests") }},
	{name: "403", refusal: true, spoil: refuse(403, `{"data":null,"message":"Permission check failed (/, Sys.Audit)\n"}`,
		`{"detail":"You do not have permission to perform this action."}`)},
	{name: "cut body", spoil: func(e scene.Exchange) {
		reply := e.ServeUnheard()
		maps.Copy(e.Writer.Header(), reply.Header())
		e.Writer.Header().Set("Content-Length", strconv.Itoa(reply.Body.Len()))
		e.Writer.WriteHeader(reply.Code)
		_, _ = e.Writer.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
		_ = http.NewResponseController(e.Writer).Flush()
		e.Hangup()
	}},
	crashAfter,
}

// strike runs a sync with the fault at a point, and reports whether it came to that.
// A request that is sent again at once meets the fault again, or a retry would hide it.
func (f fault) strike(s *scene.Scene, at point) bool {
	if f.spoil == nil {
		return s.Kill(at.n, f.after, at.matches)
	}
	const retries = 2
	var seen, repeats atomic.Int64
	var struck atomic.Pointer[scene.Request]
	s.Wire.Intercept(func(e scene.Exchange) {
		switch first := struck.Load(); {
		case first == nil && at.matches(e.Request) && seen.Add(1) == int64(at.n):
			struck.Store(&e.Request)
			f.spoil(e)
		case first != nil && *first == e.Request && repeats.Add(1) <= retries:
			f.spoil(e)
		default:
			e.Pass()
		}
	})
	defer s.Wire.Intercept(nil)
	attempt(s)
	return struck.Load() != nil
}

// ending is all that must be equal after a disturbed and an undisturbed run.
func ending(s *scene.Scene) string {
	lines := []string{s.Dump()}
	// A request that is sent twice shows as a second task, even if that one fails.
	// Config writes are left out, as a delay may fold two into one.
	for _, task := range s.PVE.Tasks() {
		if task.Type != "qmconfig" {
			lines = append(lines, fmt.Sprintf("task %s %s %s", task.Type, task.ID, task.ExitStatus))
		}
	}
	// A fault may add a hold to the journal. No push may be missing, or there twice.
	seen := map[string]bool{}
	for _, entry := range s.NetBox.List(scene.Journal, "") {
		text, _, _ := strings.Cut(entry.Get("comments"), "*pvebox entry")
		if text = entry.Get("assigned_object_id") + " " + text; seen[text] {
			s.T.Errorf("the journal has twice: %s", text)
		}
		seen[text] = true
		for line := range strings.SplitSeq(text, "\n") {
			if strings.HasPrefix(line, "- ") && strings.Contains(text, "is pushing") {
				lines = append(lines, "journal "+strings.ReplaceAll(line, s.Dir, ""))
			}
		}
	}
	return strings.Join(lines, "\n")
}

const deletion = "deleted "

// endingWithDeletions adds what was deleted in NetBox: a row that was made twice
// is folded into the first by the next pass, and would leave no other trace.
func endingWithDeletions(s *scene.Scene) string {
	lines := []string{ending(s)}
	for _, record := range s.NetBox.List("core/object-changes", "action=delete") {
		lines = append(lines, deletion+record.Get("changed_object_type")+" "+record.Get("object_repr"))
	}
	return strings.Join(lines, "\n")
}

// undisturbed plays a story, and returns its requests and its ending.
func undisturbed(t *testing.T, st story, ending func(*scene.Scene) string) (points []point, want string) {
	t.Helper()
	if !t.Run("undisturbed", func(t *testing.T) {
		s := st.start(t)
		s.Sync()
		points, want = pointsOf(s.Wire.Requests()), ending(s)
		st.check(s)
	}) {
		t.FailNow()
	}
	return points, want
}

// recoverFrom runs clean passes. What Proxmox refused is tried again only after a pause.
func recoverFrom(s *scene.Scene) {
	s.T.Helper()
	if slices.ContainsFunc(s.Sync().Holds, func(h model.Hold) bool { return h.Status == model.Failed }) {
		s.Advance(time.Hour)
		s.Sync()
	}
}

// trial is some faults in turn at one point.
type trial struct {
	point
	faults []fault
}

// run counts the faults that struck. One that let nothing be written leaves the
// story as it began, so the next needs no scene of its own.
func (tr trial) run(t *testing.T, st story, want string, struck *atomic.Int64) {
	t.Helper()
	for left := tr.faults; len(left) > 0; {
		next := left[0]
		left = left[1:]
		t.Run(next.name, func(t *testing.T) {
			s := st.start(t)
			for s.Wire.Clear(); ; next, left = left[0], left[1:] {
				if next.strike(s, tr.point) {
					struck.Add(1)
				}
				if len(left) == 0 || len(s.Wire.Writes(model.Proxmox, model.NetBox)) > 0 {
					break
				}
			}
			if recoverFrom(s); st.excused == nil || !st.excused(s) {
				// An address that moves to a guest which could not be read is rightly deleted, and made again.
				mayDiffer := func(line string) bool { return tr.side == model.Proxmox && strings.HasPrefix(line, deletion) }
				got := withoutLines(endingWithDeletions(s), func(line string) bool {
					return mayDiffer(line) || next.refusal && st.afterRefusal != "" && strings.Contains(line, st.afterRefusal)
				})
				expectLines(s, "after "+next.name+", the ending", got, withoutLines(want, mayDiffer))
			}
		})
	}
}

func withoutLines(text string, drop func(string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), drop), "\n")
}

// play runs the trials that a function makes of a story's requests.
func play(t *testing.T, st story, choose func([]point) []trial) {
	t.Helper()
	t.Run(st.name, func(t *testing.T) {
		points, want := undisturbed(t, st, endingWithDeletions)
		trials := choose(points)
		var struck atomic.Int64
		var planned atomic.Int64
		each(t, trials, func(t *testing.T, tr trial) {
			planned.Add(int64(len(tr.faults)))
			tr.run(t, st, want, &struck)
		})
		t.Logf("%d requests, %d of %d faults struck", len(points), struck.Load(), planned.Load())
		if struck.Load() < planned.Load()*9/10 {
			t.Error("too many faults missed their request, so the story's requests differ from run to run")
		}
	})
}

// Each write and every third read meets one of the faults in turn, and each write a stop as well.
// In a long run each request meets them all.
func TestAFaultAtEveryRequest(t *testing.T) {
	if scene.IsReal() {
		t.Skip("a real NetBox gets a sample")
	}
	t.Parallel()
	for n, st := range stories {
		// Stories begin with the same requests, so each starts at another fault.
		first := 1 + n%(len(faults)-1)
		others := slices.Concat(faults[first:], faults[1:first])
		play(t, st, func(points []point) (trials []trial) {
			for i, p := range points {
				switch {
				case scene.IsLong():
					trials = append(trials, trial{p, faults})
				case p.write:
					trials = append(trials, trial{p, []fault{stopAfter, others[i%len(others)]}})
				case !st.usualReads && (i+n)%3 == 0:
					trials = append(trials, trial{p, []fault{others[i%len(others)]}})
				}
			}
			return trials
		})
	}
}

func writesOf(points []point) []point {
	return slices.DeleteFunc(points, func(p point) bool { return !p.write })
}

func TestASampleOfFaultsOnARealNetBox(t *testing.T) {
	if !scene.IsReal() {
		t.Skip("the stand-in gets every fault")
	}
	scene.Core(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, st := range []story{firstMirror, clone} {
		play(t, st, func(points []point) []trial {
			writes := writesOf(points)
			return []trial{
				{writes[random.IntN(len(writes))], []fault{stopAfter}},
				{writes[random.IntN(len(writes))], []fault{faults[2+random.IntN(len(faults)-2)]}},
			}
		})
	}
}

// NetBox lets in any number of equal MACs, VLANs and journal entries, so a write that is sent again doubles them.
func TestACrashAfterEveryCommit(t *testing.T) {
	t.Parallel()
	chosen := []story{firstMirror, firstMirrorOfOld, change, clone}
	if scene.IsReal() {
		chosen = []story{firstMirror}
	}
	for _, st := range chosen {
		play(t, st, func(points []point) (trials []trial) {
			for _, p := range writesOf(points) {
				if p.side == model.NetBox {
					trials = append(trials, trial{p, []fault{crashAfter}})
				}
			}
			return trials
		})
	}
}

// A row on which NetBox crashes each time must not end each pass.
func TestARowThatCrashesNetBoxSpoilsOnlyItself(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: oneNode(
		vm(101, "web", options{"ipconfig0": "ip=192.0.2.1/24"}), vm(102, "cursed", options{"ipconfig0": "ip=192.0.2.2/24"}), vm(103, "db", options{"ipconfig0": "ip=192.0.2.3/24"}),
	)})
	s.Wire.Intercept(func(e scene.Exchange) {
		if routeOf(e.Request) == "POST.ipam.ip-addresses" && strings.Contains(e.Body, "192.0.2.2/24") {
			answer(e, 500, "application/json", `{"error":"division by zero","exception":"ZeroDivisionError"}`)
			return
		}
		e.Pass()
	})
	s.Sync()
	s.VM("cursed").Expect("pvebox_sync", "failed", "pvebox_message", "~division by zero")
	s.VM("web").Expect("pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.1/24")
	s.VM("db").Expect("pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.3/24")

	s.Wire.Intercept(nil)
	s.Sync()
	s.VM("cursed").Expect("pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.2/24")
}

// With more rows than one batch holds, writes to several tables are under way when the fault strikes.
// Before 4.7 a MAC takes writes of its own, which overlap too.
func TestAFaultAmongOverlappingBatches(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"", "4.2"} {
		play(t, crowd(t, version), func(points []point) (trials []trial) {
			writes := slices.DeleteFunc(writesOf(points), func(p point) bool {
				return !strings.Contains(p.route, "virtualization.") && !strings.Contains(p.route, "addresses")
			})
			for i, p := range writes {
				if !scene.IsReal() || i%3 == 0 {
					trials = append(trials, trial{p, []fault{faults[i%len(faults)]}})
				}
			}
			return trials
		})
	}
}

func TestAStopAfterEveryWrite(t *testing.T) {
	if needLong(t); !scene.IsReal() {
		t.Skip("the stand-in gets every fault")
	}
	for _, st := range []story{firstMirror, change, clone, actions} {
		play(t, st, func(points []point) (trials []trial) {
			for _, p := range writesOf(points) {
				trials = append(trials, trial{p, []fault{stopAfter}})
			}
			return trials
		})
	}
}

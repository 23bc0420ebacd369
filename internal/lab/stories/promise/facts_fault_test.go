package promise

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// factRoute is one that is read only for facts.
type factRoute struct {
	pattern *regexp.Regexp
	// mayBeEmpty is true if an empty list is how Proxmox says that there are none.
	mayBeEmpty bool
}

func (r factRoute) takes(request scene.Request) bool {
	return request.Side == model.Proxmox && r.pattern.MatchString(request.Path)
}

func factRoutes() (routes []factRoute) {
	for pattern := range strings.FieldsSeq(`/cluster/backup$ /cluster/ha/rules /cluster/replication /tasks\?.*vzdump /content\?`) {
		routes = append(routes, factRoute{regexp.MustCompile(pattern), true})
	}
	for pattern := range strings.FieldsSeq(`/tasks/.*/log /cluster/ha/status /nodes/[^/]+/replication /qemu/\d+/snapshot /lxc/\d+/snapshot
		/hardware/pci /hardware/usb /mapping/pci /mapping/usb /nodes/[^/]+/status$ /cluster/resources\?type=storage /get-osinfo`) {
		routes = append(routes, factRoute{regexp.MustCompile(pattern), false})
	}
	return routes
}

func readsFacts() func(scene.Request) bool {
	routes := factRoutes()
	return func(request scene.Request) bool {
		return slices.ContainsFunc(routes, func(r factRoute) bool { return r.takes(request) })
	}
}

const emptyList = "an empty list"

var factFaults = map[string]func(scene.Exchange){
	"403":            refuse(http.StatusForbidden, `{"data": null, "message": "Permission check failed\n"}`, ""),
	"500":            refuse(http.StatusInternalServerError, `{"data": null, "message": "got timeout\n"}`, ""),
	"a dropped line": scene.Exchange.Hangup,
	"an empty body":  refuse(http.StatusOK, "", ""),
	"null":           refuse(http.StatusOK, `{"data": null}`, ""),
	emptyList:        refuse(http.StatusOK, `{"data": []}`, ""),
}

// passWithFault makes a pass in which some requests meet a fault. It must meet it, and end well.
func passWithFault(s *scene.Scene, what string, takes func(scene.Request) bool, fault func(scene.Exchange)) {
	s.T.Helper()
	var met atomic.Bool
	s.Wire.Intercept(func(e scene.Exchange) {
		if !takes(e.Request) {
			e.Pass()
			return
		}
		met.Store(true)
		fault(e)
	})
	defer s.Wire.Intercept(nil)
	report := s.Once(engine.Request{})
	expect(s, what+": whether the route was asked", met.Load(), true)
	expect(s, what+": the result", report.Result(), model.ResultOK)
}

// silence answers nothing until the function that it returns is called.
func silence(s *scene.Scene) (fault func(scene.Exchange), end func()) {
	over := s.NewEvent()
	return func(e scene.Exchange) {
		over.Await("the pass ends without its answer")
		e.Hangup()
	}, over.Happen
}

func operatedScene(t *testing.T, o scene.Options) (s *scene.Scene, lastRun time.Time) {
	t.Helper()
	t.Parallel()
	lastRun = time.Now().Truncate(time.Minute).Add(-5 * time.Hour)
	o.Proxmox = operated(9, lastRun)
	return scene.Start(t, o), lastRun
}

func TestNoFaultOfARouteErasesOrMakesUpAFact(t *testing.T) {
	s, lastRun := operatedScene(t, scene.Options{})
	s.Sync()
	expectOperated(s, lastRun)
	want, passes := facts(s), 0
	try := func(what string, takes func(scene.Request) bool, fault func(scene.Exchange)) {
		// Snapshots are listed only after a digest has moved.
		passes++
		for _, vmid := range []int{102, 103} {
			s.Must(s.PVE.Overwrite(vmid, options{"cpuunits": fmt.Sprint(100 + passes)}))
		}
		passWithFault(s, what, takes, fault)
		expectLines(s, what+": the facts", facts(s), want)
		if t.Failed() {
			t.FailNow()
		}
	}
	for i, route := range factRoutes() {
		for name, fault := range factFaults {
			if name != emptyList || !route.mayBeEmpty {
				try(route.pattern.String()+" with "+name, route.takes, fault)
			}
		}
		if i == 0 || scene.IsLong() { // Each takes a timeout.
			fault, end := silence(s)
			try(route.pattern.String()+" with no answer", route.takes, fault)
			end()
		}
	}
	try("every route with 500", readsFacts(), factFaults["500"])
	s.Sync()
	expectLines(s, "the facts at the end", facts(s), want)
	t.Logf("%d passes with faults, on %d routes", passes, len(factRoutes()))
}

func TestAFirstPassMakesUpNothingForARouteThatFails(t *testing.T) {
	s, lastRun := operatedScene(t, scene.Options{StandIn: true})
	empty := s.DumpNetBox()
	s.Sync()
	expectOperated(s, lastRun)
	truth := facts(s)
	// These say less than the truth, and nothing else.
	lesser := regexp.MustCompile(`^(web|db|cache) pvebox_backup="scheduled"$|^(web|db|render) platform.name="Linux"$|` +
		`^render pvebox_passthrough="hostpci0: .*mapping gpu\)?; usb0: .*mapping key\)?"$`)
	for _, route := range factRoutes() {
		empty()
		passWithFault(s, route.pattern.String(), route.takes, factFaults["500"])
		for line := range strings.SplitSeq(facts(s), "\n") {
			if !strings.Contains(truth, line) && !lesser.MatchString(line) {
				t.Errorf("without %s: %s", route.pattern, line)
			}
		}
		s.Sync()
		expectLines(s, "the facts once "+route.pattern.String()+" answers", facts(s), truth)
	}
}

// Proxmox answers these with 200, and leaves out what the token may not see.
func TestARightThatIsLostErasesNoFact(t *testing.T) {
	s, lastRun := operatedScene(t, scene.Options{})
	s.Sync()
	expectOperated(s, lastRun)
	want := facts(s)
	for _, hidden := range []string{"/sdn/none", "/storage/pbs", "/storage", "/mapping"} {
		s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Path: hidden, Role: "NoAccess"})
		expect(s, "the result for an auditor without "+hidden, s.Sync().Result(), model.ResultOK)
		expectLines(s, "the facts for an auditor without "+hidden, facts(s), want)
	}

	_, err := s.PVE.Do(http.MethodDelete, "/storage/pbs", nil)
	s.Must(err)
	s.Sync()
	expect(s, "whether a storage that is really gone is still shown", strings.Contains(facts(s), "| pbs |"), false)
}

func TestABackupServerThatDoesNotAnswerDelaysNoOtherFact(t *testing.T) {
	s, lastRun := operatedScene(t, scene.Options{Resident: true})
	mirrored := s.NewEvent()
	defer mirrored.Happen()
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.Contains(e.Path, "/pbs/content") {
			mirrored.Await("a pass ends without the backup server")
		}
		e.Pass()
	})
	expect(s, "the result", s.Once(engine.Request{}).Result(), model.ResultOK)
	s.VM("web").Expect("pvebox_backup", "scheduled", "pvebox_last_backup", "", "pvebox_ha_state", "~front")
	s.VM("db").Expect("pvebox_backup", "failed", "pvebox_replication", "pve2: ok", "pvebox_snapshots", "~before-upgrade")

	mirrored.Happen()
	for passes := 0; s.VM("web").Get("pvebox_backup") != "ok" && passes < 100; passes++ {
		s.Once(engine.Request{})
	}
	expectOperated(s, lastRun)
}

package nbsim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/lab/nbsim"
)

// withEstate starts a stand-in that holds the rows of estate.inc.
func withEstate(t *testing.T, options nbsim.Options) (*nbsim.Server, *session) {
	t.Helper()
	server, s := standIn(t, options)
	for _, st := range readScript(t, "estate.inc", server.Version()) {
		s.run(st)
	}
	s.created = nil // the server goes with the test
	return server, s
}

// expect sends one request, written as in a script, and checks the reply.
func (s *session) expect(request string, status int, want string) response {
	s.t.Helper()
	m := requestPattern.FindStringSubmatch(request)
	return s.run(&step{where: s.t.Name(), name: m[1], method: m[2], path: m[3], body: m[4], status: status, want: want})
}

func TestBadOptions(t *testing.T) {
	for want, options := range map[string]nbsim.Options{
		`"4.1"`:       {Version: "4.1"},
		`"4.2.1"`:     {Version: "4.2.1"},
		`"4.8.0"`:     {Version: "4.8.0"},
		`"4"`:         {Version: "4"},
		`"4.5.2-rc"`:  {Version: "4.5.2-rc"},
		"negative":    {MaxPageSize: -1},
		"has no stat": {ExtraStatuses: []nbsim.Status{{Type: "extras.tag", Value: "x"}}},
	} {
		if _, err := nbsim.New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %s", options, err, want)
		}
	}
}

func TestReleasesWithinASeries(t *testing.T) {
	for _, c := range []struct {
		older, newer, request string
		before, after         int
	}{
		{"4.2.3", "4.2.4", `PATCH virtualization/virtual-machines/$vm/ {"status": "paused"}`, 400, 200},
		{"4.4.9", "4.4.10", `PATCH virtualization/virtual-machines/$vm/ {"custom_fields": {"none": 1}}`, 400, 200},
		{"4.5.7", "4.5.8", `PATCH virtualization/virtual-machines/$vm/ {"custom_fields": {"none": 1}}`, 200, 400},
		{"4.5.1", "4.5.2", `PATCH virtualization/virtual-machines/$vm/?omit=memory {"memory": -1}`, 400, 200},
	} {
		_, older := withEstate(t, nbsim.Options{Version: c.older})
		older.expect(c.request, c.before, "")
		_, newer := withEstate(t, nbsim.Options{Version: c.newer})
		newer.expect(c.request, c.after, "")
	}
}

func TestBearerNeeds45(t *testing.T) {
	for version, want := range map[string]int{"4.4": 403, "4.5": 200} {
		server, s := standIn(t, nbsim.Options{Version: version})
		r := s.send("GET", "status/", "", map[string]string{"Authorization": "Bearer " + server.V1Token})
		if r.status != want || r.header.Get("API-Version") != version || strings.HasPrefix(server.Token, "nbt_") != (want == 200) {
			t.Errorf("%s: status %d, API-Version %q, token of %d characters", version, r.status, r.header.Get("API-Version"), len(server.Token))
		}
	}
}

func TestAnOperatorsSettings(t *testing.T) {
	server, s := withEstate(t, nbsim.Options{
		BasePath: "/netbox/", MaxPageSize: 1, AllowDuplicateIPs: true, NoWorker: true,
		ExtraStatuses: []nbsim.Status{{Type: "virtualization.virtualmachine", Value: "lent", Label: "On loan"}},
		Validator: func(o nbsim.Object) error {
			var vm struct{ Memory int }
			if err := json.Unmarshal(o.JSON, &vm); err != nil || vm.Memory <= 4096 {
				return err
			}
			return errors.New(o.Name + " is too large")
		},
	})
	s.expect(`PATCH virtualization/virtual-machines/$vm/ {"status": "lent"}`, 200, `{"status": {"label": "On loan"}, "url": "/netbox/api/"}`)
	s.expect(`PATCH virtualization/virtual-machines/$vm/ {"memory": 8192}`, 400, `{"__all__": ["web is too large"]}`)
	s.expect(`POST ipam/ip-addresses/ [{"address": "192.0.2.1/24"}, {"address": "192.0.2.1/24"}]`, 201, "")
	s.expect(`GET ipam/ip-addresses/?limit=1000`, 200, `{"count": 2, "next": "/netbox/api/ipam/ip-addresses/?limit=1&offset=1", "results": [{"id": 1}]}`)
	s.expect(`GET status/`, 200, `{"plugins": {}, "rq-workers-running": 0}`)
	s.expect(`GET plugins/proxbox/vm-cloudinit/`, 404, "")
	s.expect("GET "+strings.TrimSuffix(server.URL, "/netbox")+"/api/status/", 404, "")

	_, stock := withEstate(t, nbsim.Options{})
	stock.expect(`PATCH virtualization/virtual-machines/$vm/ {"status": "lent"}`, 400, "")
	stock.expect(`POST ipam/ip-addresses/ [{"address": "192.0.2.1/24"}, {"address": "192.0.2.1/24"}]`, 400, "")
}

func TestAStoppedClock(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	_, s := withEstate(t, nbsim.Options{Now: func() time.Time { return now }})
	s.expect(`GET virtualization/virtual-machines/?last_updated__gt=${vm.last_updated}`, 200, `{"count": 0}`)
	s.expect(`PATCH virtualization/virtual-machines/$vm/ {}`, 200, `{"last_updated": "2030-01-02T03:04:05.0"}`)
	s.expect(`GET virtualization/virtual-machines/?last_updated__gt=${vm.last_updated}`, 200, `{"count": 1}`)
}

func TestRequestLog(t *testing.T) {
	server, s := standIn(t, nbsim.Options{BasePath: "nb"})
	s.expect(`GET status/`, 200, "")
	server.ClearLog()
	s.expect(`GET dcim/sites/?limit=5`, 200, "")
	s.token = server.AddSuperuser("someone")
	s.expect(`POST dcim/sites/ {"name":"a"}`, 400, "")
	all, writes := server.Requests(), server.Writes()
	if got, want := fmt.Sprint(all), `[200 GET /api/dcim/sites/?limit=5 400 POST /api/dcim/sites/ {"name":"a"}]`; got != want {
		t.Errorf("requests: got %s, want %s", got, want)
	}
	if len(writes) != 1 || writes[0].User != "someone" {
		t.Errorf("writes: got %+v", writes)
	}
}

func TestAPatchUndoesAnEditThatLandsDuringIt(t *testing.T) {
	for _, guarded := range []bool{false, true} {
		server, s := withEstate(t, nbsim.Options{})
		header, status, want := map[string]string{}, 200, `{"memory": 1, "description": ""}`
		if guarded {
			header["If-Match"], status, want = s.expand("${vm_etag}"), 412, `{"memory": 2048, "description": "mine"}`
		}
		server.DuringNextPatch(func() { s.expect(`PATCH virtualization/virtual-machines/$vm/ {"description": "mine"}`, 200, "") })
		if r := s.send("PATCH", "virtualization/virtual-machines/", s.expand(`[{"id": $vm, "memory": 1}]`), header); r.status != status {
			t.Errorf("guarded %v: got %d %s, want %d", guarded, r.status, r.text, status)
		}
		s.expect(`GET virtualization/virtual-machines/$vm/`, 200, want)
	}
}

func TestBackgroundWrite(t *testing.T) {
	_, s := withEstate(t, nbsim.Options{})
	s.expect(`reply = PATCH virtualization/virtual-machines/?background=true [{"id": $vm, "memory": 1}]`, 202, "")
	s.expect(`GET ${reply.job.url}`, 200, `{"status": {"value": "completed"}}`)
	s.expect(`GET virtualization/virtual-machines/$vm/`, 200, `{"memory": 1}`)
}

func TestLongRequestLine(t *testing.T) {
	check := func(t *testing.T, s *session) {
		s.expect("GET dcim/sites/?"+strings.Repeat("id=99999999&", 130), 200, `{"count": 0}`)
		if r := s.expect("GET dcim/sites/?"+strings.Repeat("id=99999999&", 350), 400, ""); !strings.Contains(r.text, "<html>") {
			t.Errorf("not HTML: %s", r.text)
		}
	}
	t.Run("stand-in", func(t *testing.T) {
		_, s := standIn(t, nbsim.Options{})
		check(t, s)
		// The lab has Gunicorn, which takes these.
		s.expect("GET dcim/sites/?"+strings.Repeat("id=99999999&", 150), 502, "")
		if r := s.send("GET", "dcim/sites/", "", map[string]string{"If-Match": strings.Repeat("x", 3600)}); r.status != 502 {
			t.Errorf("a long header gives %d, want 502", r.status)
		}
	})
	t.Run("real", func(t *testing.T) { check(t, realNetBox(t)) })
}

func TestParallelAllocationsGetDifferentAddresses(t *testing.T) {
	server, s := withEstate(t, nbsim.Options{})
	s.expect(`net = POST ipam/prefixes/ {"prefix": "192.0.2.0/24"}`, 201, "")
	path := s.expand("ipam/prefixes/$net/available-ips/")
	var group errgroup.Group
	for range 40 {
		group.Go(func() error {
			if r := s.send(http.MethodPost, path, "{}", nil); r.status != http.StatusCreated {
				return errors.New(r.text)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || server.Count("ipam.ipaddress") != 40 {
		t.Errorf("%d addresses, error %v", server.Count("ipam.ipaddress"), err)
	}
	s.expect("GET "+path+"?limit=1", 200, `[{"address": "192.0.2.41/24"}]`)
}

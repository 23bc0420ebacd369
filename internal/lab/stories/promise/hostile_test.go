package promise

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/transport"
)

func reports(vmid int, addresses ...string) pvesim.Agent {
	return pvesim.Agent{Interfaces: []pvesim.GuestInterface{{Name: "ens18", MAC: mac(vmid), Addresses: addresses}}}
}

// flood is an agent with 10,000 interfaces, each with an address that the round changes.
func flood(vmid, round int) (agent pvesim.Agent) {
	for i := range 10_000 {
		name := []string{"br" + fmt.Sprint(i), "\x1b[2J\x00\r\n<script>", strings.Repeat("x", 300)}[i%3]
		agent.Interfaces = append(agent.Interfaces, pvesim.GuestInterface{
			Name: name, MAC: mac(vmid + i%2*i), Addresses: []string{fmt.Sprintf("10.%d.%d.%d/8", round, i/250, 1+i%250), fmt.Sprintf("2001:db8:%d::%x/64", round, i+1)},
		})
	}
	return agent
}

func TestAGuestCannotFloodNetBox(t *testing.T) {
	s := onStandIn(t, "", vm(101, "evil"), container(102, "worse"))
	for round := 1; round <= 3; round++ {
		s.Must(s.PVE.SetAgent(101, flood(101, round)))
		s.Must(s.PVE.SetAgent(102, flood(102, round+100)))
		report := s.Sync()
		s.NetBox.ExpectCount(scene.Interfaces, "", 2)
		s.NetBox.ExpectCount(scene.MACs, "", 2)
		if n := len(s.NetBox.List(scene.Addresses, "assigned_object_type=virtualization.vminterface")); n == 0 || n > 2*ipam.MaxReported {
			t.Errorf("round %d left %d addresses", round, n)
		}
		if n := len(s.NetBox.List(scene.Addresses, "")); n > 2*ipam.MaxReported+2 {
			t.Errorf("round %d left %d rows: those of earlier rounds pile up", round, n)
		}
		if text := fmt.Sprint(report, s.Wire.Writes(model.NetBox)); strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "<script") {
			t.Error("the name of an interface has left the guest")
		}
	}
}

func TestAGuestCannotTakeAnAddress(t *testing.T) {
	t.Parallel()
	victim, asleep := vm(101, "victim"), vm(102, "asleep")
	victim.Agent, asleep.Agent = reports(101, "192.0.2.1/24"), reports(102, "192.0.2.2/24")
	s := scene.Start(t, scene.Options{Proxmox: oneNode(victim, asleep, vm(103, "static", options{"ipconfig0": "ip=192.0.2.3/24", "agent": "0"}), vm(104, "evil"))})
	s.Sync()
	s.Must(s.PVE.Power(102, pvesim.PowerOff))
	s.Must(s.PVE.SetAgent(101, pvesim.Agent{Silent: true}))
	s.Assign(s.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": "ipmi", "type": "other"}`, s.NetBox.One(scene.Devices, "")), "192.0.2.4/24")
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.5/24", "role": "vrrp"}`)
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.6/24", "status": "reserved", "description": "Gateway of the shop"}`)
	s.Sync()
	addresses := func() string { return fmt.Sprint(scene.Column(s.NetBox.List(scene.Addresses, ""), "last_updated")) }
	want := addresses()

	evil := reports(104, "192.0.2.1/24", "192.0.2.2/16", "192.0.2.3/32", "192.0.2.4/24", "192.0.2.5/24", "192.0.2.6/24", "10.255.0.1/24", "::ffff:192.0.2.1/120")
	// Nor can it speak for another guest by using that one's MAC.
	evil.Interfaces = append(evil.Interfaces, pvesim.GuestInterface{Name: "ens19", MAC: mac(101), Addresses: []string{"192.0.2.99/24"}})
	s.Must(s.PVE.SetAgent(104, evil))
	s.Sync()
	expect(s, "when each address was last written", addresses(), want)
	s.VM("evil").Expect("primary_ip4", "", "pvebox_message", "~stays on victim")
}

func TestAGuestCannotStallOrSpoilAPass(t *testing.T) {
	t.Parallel()
	agents := []pvesim.Agent{
		{}, // This one never answers.
		{Raw: strings.Repeat("[", 9000) + strings.Repeat("]", 9000)},
		{Raw: `[{"name": "` + strings.Repeat("x", 9<<20) + `"}]`},
		{Raw: `[null, 7, {"name": {}, "hardware-address": [], "ip-addresses": [{"ip-address": 1, "prefix": 1e999}]}]`},
	}
	good := vm(200, "good")
	good.Agent = reports(200, "192.0.2.1/24")
	guests := []pvesim.Guest{good}
	for i, agent := range agents {
		guests = append(guests, vm(101+i, fmt.Sprint("evil", i)))
		guests[i+1].Agent = agent
	}
	s := scene.Start(t, scene.Options{StandIn: true, Proxmox: oneNode(guests...)})
	release := make(chan struct{})
	defer close(release)
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.Contains(e.Path, "/101/agent") {
			<-release
		}
		e.Pass()
	})
	expect(s, "the result", s.Sync().Result(), model.ResultOK)
	s.VM("good").Expect("primary_ip4.address", "192.0.2.1/24")
	s.NetBox.ExpectCount(scene.VMs, "", len(guests))

	s.Wire.Intercept(nil)
	s.Sync()
	s.VM("evil0").Expect("platform.name", "Debian 12")
}

// Each payload tries to set rate, which no test asks for.
var payloads = []string{"vmbr1,rate=7", "rate=7", "vmbr1\nrate: 7", "vmbr1&rate=7", "vmbr1;rate=7", "vmbr1%2Crate%3D7"}

var injected = regexp.MustCompile(`(^|[,\n])rate(=|: )7`)

func expectNoInjection(s *scene.Scene, what string) {
	s.T.Helper()
	for _, r := range s.PVE.Writes() {
		for key, value := range r.Params {
			// A description is text, and Proxmox stores it as comments.
			if key == "rate" || key != "description" && strings.Contains(value, ",") && injected.MatchString(value) || key != "description" && strings.Contains(value, "\n") {
				s.T.Errorf("%s: sent %s = %q", what, key, value)
			}
		}
	}
	s.PVE.ResetRequests()
}

func TestNoFieldAddsAnOption(t *testing.T) {
	s := onStandIn(t, "", vm(101, "web"), container(102, "cache"))
	s.Manage("web", "cache")
	s.EndsUnsettled()
	rows := []scene.Row{s.VM("web"), s.VM("cache")}
	for i, payload := range payloads {
		quoted, _ := json.Marshal(payload)
		for n, row := range rows {
			for _, port := range s.NetBox.List(scene.Interfaces, "virtual_machine_id="+row.String()) {
				s.NetBox.Patch(port, `{"custom_fields": {"pvebox_bridge": %s}}`, quoted)
			}
			s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": %s, "custom_fields": {"pvebox_bridge": "vmbr0"}}`, row, quoted)
			s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "%s%d", "size": 1024, "description": %s, "custom_fields": {"pvebox_storage": %[4]s}}`,
				row, []string{"scsi", "mp"}[n], i+1, quoted)
			tag := s.NetBox.Post(scene.Tags, `{"name": %s, "slug": "t%d-%d"}`, strings.Replace(string(quoted), "7", fmt.Sprint(7, n), 1), i, n)
			s.NetBox.Patch(s.NetBox.Tag(row, tag.Get("slug")), `{"name": %s, "comments": %s, "custom_fields": {"pvebox_pool": %[2]s}}`,
				strings.Replace(string(quoted), "7", fmt.Sprint(7, n), 1), quoted)
		}
		attempt(s)
		expectNoInjection(s, payload)
	}
	expectText(s, "the message", rows[0].Again().Get("pvebox_message"), "bridge")
}

func TestNoContextKeyAddsAnOption(t *testing.T) {
	taken := 0
	for _, option := range intent.Options {
		for _, kind := range []model.Kind{model.KindQEMU, model.KindLXC} {
			for _, payload := range slices.Concat(payloads, []string{strings.Trim(option.Sample, `"`) + ",rate=7"}) {
				name := option.Name(option.Slot)
				guest, _ := intent.Parse(intent.At(name, intent.JSON(payload)), "proxmox", kind)
				setting, ok := guest.Get(name)
				if !ok {
					continue
				}
				if taken++; strings.Contains(setting.Value, "\n") || setting.Part != "" && strings.Contains(setting.Value, ",") {
					t.Errorf("%s takes %q into %s", name, setting.Value, setting.Target())
				}
			}
		}
	}
	if taken == 0 {
		t.Error("no key took any text, so the contexts are not built right")
	}
}

// elsewhere is another server of the test's own, which must never hear from pvebox.
func elsewhere(t *testing.T) (url string, calls *atomic.Int64) {
	t.Helper()
	calls = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	t.Cleanup(server.Close)
	return server.URL, calls
}

func TestNoRedirectOrPagingLinkIsFollowed(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: smallEstate(), NetBox: nbsim.Options{MaxPageSize: 2}})
	other, calls := elsewhere(t)
	for _, side := range []model.Side{model.Proxmox, model.NetBox} {
		for _, status := range []int{301, 302, 307, 308} {
			s.Wire.Intercept(func(e scene.Exchange) {
				if e.Side != side {
					e.Pass()
					return
				}
				e.Writer.Header().Set("Location", other+e.Path)
				e.Writer.WriteHeader(status)
			})
			expectText(s, "the error", s.Once(engine.Request{}).Error, "redirect")
		}
	}
	var links atomic.Int64
	next := regexp.MustCompile(`"next": ?"http://[^/]+`)
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.Side != model.NetBox {
			e.Pass()
			return
		}
		reply := e.ServeUnheard()
		links.Add(int64(len(next.FindAllString(reply.Body.String(), -1))))
		answer(e, reply.Code, "application/json", next.ReplaceAllString(reply.Body.String(), `"next":"`+other))
	})
	s.Sync()
	s.Quiet()
	checkSmallEstate(s)
	expect(s, "whether any list had a second page", links.Load() > 0, true)
	expect(s, "the calls to the other server", calls.Load(), 0)
}

func TestAnEndlessOrDeepReplyIsRefused(t *testing.T) {
	s := onStandIn(t, "", vm(101, "web"))
	s.Sync()
	for _, path := range []string{"/cluster/resources", "/virtual-machines/"} {
		var sent atomic.Int64
		spoil := func(reply func(scene.Exchange)) string {
			s.Wire.Intercept(func(e scene.Exchange) {
				if strings.Contains(e.Path, path) && !strings.Contains(e.Path, "limit=1&") {
					reply(e)
				} else {
					e.Pass()
				}
			})
			defer s.ExpectNoWrites(model.Proxmox, model.NetBox)
			return s.Once(engine.Request{}).Error
		}
		expectText(s, "the error", spoil(func(e scene.Exchange) {
			for chunk := strings.Repeat(" ", 1<<20); sent.Add(1<<20) < 4*transport.DefaultMaxReply; {
				if _, err := io.WriteString(e.Writer, chunk); err != nil {
					return
				}
			}
		}), "64 MiB")
		expect(s, "whether pvebox read on past the limit", sent.Load() > 2*transport.DefaultMaxReply, false)
		deep := strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20)
		expect(s, "whether a deep reply stops the pass", spoil(func(e scene.Exchange) {
			answer(e, 200, "application/json", `{"data": `+deep+`, "results": `+deep+`}`)
		}) != "", true)
	}
}

func TestAHugeOrDeepContextSpoilsOnlyItsRow(t *testing.T) {
	s := onStandIn(t, "", vm(101, "huge"), vm(102, "deep"), vm(103, "good"))
	s.Manage("huge", "deep", "good")
	s.Intend(s.VM("huge"), `{"cpu": "`+strings.Repeat("x", intent.MaxContext)+`"}`)
	s.Intend(s.VM("deep"), strings.Repeat(`{"extra": `, 500)+"1"+strings.Repeat("}", 500))
	s.Intend(s.VM("good"), `{"protection": true}`)
	s.Sync()
	s.VM("huge").Expect("pvebox_sync", "blocked", "pvebox_message", "~larger than")
	s.VM("deep").Expect("pvebox_sync", "blocked", "pvebox_message", "~extra")
	expect(s, "the good row's option", s.PVE.Guest(103).Config["protection"], "1")
}

package scenario

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// The estate of these stories has the VMs 101 to 106 and the containers 107 to 112.
const hintedGuests = 12

// followingHints starts a daemon that reads one guest a pass in turn: next, the container 107.
func followingHints(t *testing.T, config string, managed ...string) *scene.Scene {
	t.Helper()
	t.Parallel()
	spec := fleet(hintedGuests / 2)
	for vmid := 107; vmid <= 112; vmid++ {
		spec.Guests = append(spec.Guests, container(vmid, fmt.Sprint("ct", vmid)))
	}
	s := scene.Start(t, scene.Options{Proxmox: spec, Resident: true, GuestsInTurn: 1, Config: config})
	if s.Sync(); managed != nil {
		s.Manage(managed...)
	}
	startAfresh(s)
	return s
}

// startAfresh runs a full pass, after which no guest is hinted at.
func startAfresh(s *scene.Scene) {
	s.Advance(time.Hour)
	s.Sync()
	s.Advance(time.Second)
}

var guestConfig = regexp.MustCompile(`/(?:qemu|lxc)/(\d+)/config$`)

// configsRead lists the guests whose config some requests read.
func configsRead(requests []scene.Request) (vmids []int) {
	for _, r := range requests {
		if m := guestConfig.FindStringSubmatch(r.Path); m != nil && r.Method == http.MethodGet {
			vmid, _ := strconv.Atoi(m[1])
			vmids = append(vmids, vmid)
		}
	}
	slices.Sort(vmids)
	return slices.Compact(vmids)
}

func expectRead(s *scene.Scene, want ...int) {
	s.T.Helper()
	expect(s, "the guests that were read", fmt.Sprint(configsRead(s.Wire.Requests())), fmt.Sprint(want))
}

func expectAllRead(s *scene.Scene, requests []scene.Request) {
	s.T.Helper()
	expect(s, "how many guests were read", len(configsRead(requests)), hintedGuests)
}

func TestDaemonReadsTheGuestsThatAreHintedAt(t *testing.T) {
	s := followingHints(t, "")
	s.Quiet()
	expectRead(s, 107)

	s.Must(s.PVE.Set(103, options{"description": "by the log"}))
	s.Must(s.PVE.Set(111, options{"tags": "listed"}))
	s.Must(s.PVE.Power(112, pvesim.Reboot))
	s.Sync()
	expectRead(s, 103, 108, 111, 112)
	s.VM("vm3").Expect("comments", "by the log")
	s.NetBox.ExpectCount(scene.VMs, "tag=listed", 1)

	// Proxmox writes the line first, and may save the config only after the guest was read.
	s.Must(s.PVE.Overwrite(103, options{"description": "saved late"}))
	s.Advance(4 * time.Minute)
	s.Sync()
	s.VM("vm3").Expect("comments", "saved late")
	s.Quiet()
	s.Quiet()
	expect(s, "how many guests are read once the hints are old", len(configsRead(s.Wire.Requests())), 1)
}

func TestEditWithNoTraceIsFoundInTurnOrByTheFullPass(t *testing.T) {
	s := followingHints(t, "")
	s.Must(s.PVE.Set(108, options{"description": "no line"}))
	s.Must(s.PVE.Overwrite(106, options{"description": "in the file"}))
	s.Quiet()
	s.Sync()
	s.VM("ct108").Expect("comments", "no line")
	s.VM("vm6").Expect("comments", "")
	s.Advance(15 * time.Minute)
	s.Sync()
	s.VM("vm6").Expect("comments", "in the file")
}

func TestEveryGuestIsReadWhenTheLogCannotBeTrusted(t *testing.T) {
	s := followingHints(t, "")
	for _, c := range []struct {
		name  string
		spoil func()
	}{
		{"the ring overflows", func() { s.PVE.LogIn(3000) }},
		{"a node restarts", func() { s.Must(s.PVE.RestartClusterService("pve1")); s.PVE.LogIn(1) }},
		{"the log fails", func() { s.PVE.Inject(pvesim.Fault{Path: "/cluster/log", Status: http.StatusInternalServerError}) }},
		{"the pass after that", func() {}},
		{"there is no quorum", func() { s.PVE.SetQuorum(false) }},
	} {
		t.Log(c.name)
		s.Advance(time.Second)
		c.spoil()
		s.Once(engine.Request{})
		expectAllRead(s, s.Wire.Requests())
	}
	s.PVE.SetQuorum(true)
	s.Sync()
}

func TestWithoutTheLogsPrivilegeEveryPassReadsEveryGuest(t *testing.T) {
	s := followingHints(t, "")
	s.WithGrants(pvesim.Grant{Privileges: strings.Fields("Datastore.Audit Pool.Audit SDN.Audit Sys.Audit VM.Audit VM.GuestAgent.Audit")})
	s.Sync()
	s.Quiet()
	expectAllRead(s, s.Wire.Requests())
}

func TestAnAgentIntervalThatIsGivenIsKept(t *testing.T) {
	s := followingHints(t, "agent_interval: 2m")
	s.Must(s.PVE.SetAgent(105, agent(105, "192.0.2.55/24")))
	s.Quiet()
	expectRead(s, 107)
	s.Advance(2 * time.Minute)
	s.Sync()
	s.VM("vm5").Expect("primary_ip4.address", "192.0.2.55/24")
}

func TestARememberedGuestOverwritesNothing(t *testing.T) {
	s := followingHints(t, "")
	// By what is remembered of the guest, the row's edit is one to undo.
	s.Must(s.PVE.Overwrite(106, options{"net0": s.PVE.Guest(106).Config["net0"] + ",mtu=1400"}))
	s.NetBox.Patch(s.Interface("vm6", "net0"), `{"mtu": 1400}`)
	s.Sync()
	s.Interface("vm6", "net0").Expect("mtu", "1400")

	// What is written for another reason is not written from memory either.
	startAfresh(s)
	s.Must(s.PVE.Overwrite(105, options{"description": "unseen"}))
	s.Must(s.PVE.SetBackupJob(options{"id": "nightly", "vmid": "105", "schedule": "02:00", "storage": "local"}))
	s.Advance(5 * time.Minute)
	s.Sync()
	s.VM("vm5").Expect("comments", "unseen", "pvebox_backup_jobs", "~nightly")
}

func TestAnAddressIsNotDeletedForWhatIsRememberedOfAnotherGuest(t *testing.T) {
	s := followingHints(t, "")
	row := s.NetBox.One(scene.Addresses, "address=192.0.2.1")
	s.Must(s.PVE.SetAgent(101, agent(101, "192.0.2.99/24")))
	s.Must(s.PVE.Power(101, pvesim.Reboot))
	s.Must(s.PVE.SetAgent(106, agent(106, "192.0.2.1/24")))
	s.Sync()
	s.VM("vm6").Expect("primary_ip4.id", row.String())
}

func TestWhatOnlyAnAgentShowsDoesNotFlap(t *testing.T) {
	s := followingHints(t, "")
	s.Must(s.PVE.SetAgent(106, agent(106, "192.0.2.1/24")))
	startAfresh(s)
	s.VM("vm6").Expect("pvebox_message", "~is also used here")
	for range 3 {
		s.Advance(5 * time.Minute)
		s.Quiet()
	}
}

func TestDriftThatIsFoundInTurnMeetsTheGuardsWhole(t *testing.T) {
	s := followingHints(t, "guards: {max_changed: 3}", "ct107", "ct108", "ct109", "ct110", "ct111", "ct112")
	for vmid := 107; vmid <= 112; vmid++ {
		s.Must(s.PVE.Set(vmid, options{"description": "by a script"}))
	}
	report := s.Sync()
	if s.ExpectNoWrites(model.Proxmox); report.Guard == nil {
		t.Fatal("the drift of six containers was not held")
	}
	expect(s, "how many changes are held", len(report.Guard.Changes), 6)
}

func TestAnEditOfOneRowReadsOnlyItsGuest(t *testing.T) {
	s := followingHints(t, "push: {on_drift: adopt}", "ct111")
	s.Must(s.PVE.Set(111, options{"description": "drift"}))
	s.NetBox.Patch(s.VM("ct111"), `{"memory": 3072}`)
	s.Sync()
	expectOptions(s, 111, "memory", "3072", "description", "~drift")
	expectRead(s, 107, 111)
}

func TestAFirewallIsReadWithItsGuestAndBeforeItIsWritten(t *testing.T) {
	s := followingHints(t, allow("firewall"), "vm5", "vm6")
	for _, name := range []string{"vm5", "vm6"} {
		s.Intend(s.VM(name), `{"firewall": {"rules": [{"direction": "in", "action": "accept", "proto": "tcp", "port": 22}]}}`)
	}
	s.Sync()
	startAfresh(s)
	firewallRead := func(vmid int) bool {
		return slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool { return strings.Contains(r.Path, fmt.Sprint(vmid, "/firewall")) })
	}
	s.Quiet()
	expect(s, "whether a remembered guest's firewall is read", firewallRead(106), false)

	// The rule that pvebox remembers is gone, so there is none to change.
	s.Must(s.PVE.DoGuest(106, http.MethodDelete, "/firewall/rules/0", nil))
	s.Intend(s.VM("vm6"), `{"firewall": {"rules": []}}`)
	s.SyncWith(engine.Request{Woken: true})
	s.ExpectNoWrites(model.Proxmox)
	expect(s, "whether the other guest's firewall is read", firewallRead(105), false)
}

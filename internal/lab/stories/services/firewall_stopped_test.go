package services

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// firewallWatch holds what web's firewall lets through after each write against what it did before and does after.
type firewallWatch struct {
	firewallStory
	mu     sync.Mutex
	states []firewallState
}

type firewallState struct {
	pvesim.Firewall
	admits []bool
}

func (w *firewallWatch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.states = append(w.states, firewallState{w.PVE.Firewall(101), w.PVE.Admits(101, firewallProbes...)})
}

// syncInPieces stops pvebox at each write to Proxmox, before or after Proxmox has it as a coin falls, until all is done.
func (w *firewallWatch) syncInPieces(coin *rand.Rand) (stops int) {
	w.T.Helper()
	w.states = nil
	writes := func(r scene.Request) bool { return r.Side == model.Proxmox && r.IsWrite() }
	for w.look(); w.Kill(1, coin.IntN(4) > 0, writes); stops++ {
		if w.look(); stops > 200 {
			w.T.Fatalf("it does not come to an end: %q", w.PVE.Firewall(101))
		}
	}
	w.expectNoOtherVerdict()
	return stops
}

func (w *firewallWatch) expectNoOtherVerdict() {
	w.T.Helper()
	first, last := w.states[0], w.states[len(w.states)-1]
	for _, state := range w.states {
		if twice := lo.FindDuplicates(state.Rules); len(twice) > 0 {
			w.T.Fatalf("%q is there twice", twice)
		}
		for i, admitted := range state.admits {
			if admitted != first.admits[i] && admitted != last.admits[i] {
				w.T.Fatalf("between %q\nand %q\nthe state %q\nalone says %t to %+v", first.Firewall, last.Firewall, state.Firewall, admitted, firewallProbes[i])
			}
		}
	}
}

// With on_drift at "report", a half-done change that was taken for somebody else's would stay as it is.
const firewallReportsDrift = "push: {allow: [configure, firewall], on_drift: report}"

func TestFirewallStoppedAtEveryWriteIsNeverMoreOpen(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		spec := pvesim.Spec{Major: major}
		s := &firewallWatch{firewallStory: startFirewallStory(t, scene.Options{Proxmox: spec, Config: firewallReportsDrift})}
		s.Manage("web")
		old := s.NetBox.Patch(s.Assign(s.Interface("web", "net0"), "192.0.2.6/24"), `{"role": "vip"}`)
		s.ask("web", `{"enable": true, "ip_filter": true, "rules": [{"action": "drop", "source": "10.9.0.0/16"}, {"action": "accept", "proto": "tcp", "port": 22},
			{"direction": "out", "action": "drop", "dest": "10.0.0.0/8"}]}`)
		s.Sync()
		s.byHand("POST ~/rules type=in action=REJECT proto=tcp dport=80 enable=1", "PUT ~/rules/0 moveto=3")
		s.NetBox.Patch(old, `{"address": "192.0.2.7/24"}`)
		s.ask("web", `{"enable": true, "ip_filter": true, "rules": [{"direction": "out", "action": "drop", "dest": "198.51.100.0/24"},
			{"action": "drop", "source": "198.51.100.0/24"}, {"action": "accept", "proto": "tcp", "port": "22-443"}]}`)
		if stops := s.syncInPieces(rand.New(rand.NewPCG(uint64(spec.Major), 0))); stops < 10 {
			t.Errorf("it was stopped only %d times", stops)
		}
		s.expectSynced("web")
		s.expectFilter("192.0.2.5", "192.0.2.7")
		s.expectRules(101, "IN REJECT -p tcp -dport 80", "OUT DROP -dest 198.51.100.0/24 # pvebox", "IN DROP -source 198.51.100.0/24 # pvebox", "IN ACCEPT -p tcp -dport 22:443 # pvebox")
	})
}

func TestFirewallOfAGuestAndItsGroupTakeTurns(t *testing.T) {
	s := &firewallWatch{firewallStory: managedFirewallStory(t, scene.Options{Config: firewallReportsDrift})}
	const drop, ssh, web, other = `{"action": "drop", "source": "10.9.0.0/16"}`, `{"action": "accept", "proto": "tcp", "port": 22}`,
		`{"action": "accept", "proto": "tcp", "port": 80}`, `{"action": "drop", "direction": "out"}`
	s.byHand("POST ~/rules type=out action=ACCEPT enable=1")
	for _, c := range []struct{ guest, group []string }{
		{nil, []string{other, drop, ssh}},
		{[]string{drop}, []string{other, ssh}},
		{nil, []string{other, drop, ssh}},
		{nil, []string{other}},
		{[]string{drop}, []string{web, other}},
	} {
		s.listGroups(`[{"group": "shared", "rules": [` + strings.Join(c.group, ", ") + `]}]`)
		s.ask("web", `{"enable": true, "groups": ["shared"], "rules": [`+strings.Join(c.guest, ", ")+`]}`)
		// The writes of one round go out side by side, so each is watched on its own.
		var turn sync.Mutex
		s.Wire.Intercept(func(e scene.Exchange) {
			turn.Lock()
			defer turn.Unlock()
			if e.Pass(); e.Side == model.Proxmox && e.IsWrite() {
				s.look()
			}
		})
		s.states = nil
		s.look()
		s.Sync()
		s.expectNoOtherVerdict()
		s.VM("web").Expect("pvebox_sync", "synced")
		s.cluster().Expect("pvebox_sync", "synced")
	}
}

// A history has edits in NetBox and rules of people's, and restores of either side, with pvebox stopped at each write.
func TestFirewallRandomHistories(t *testing.T) {
	rules := [][2]string{
		{`{"action": "accept", "proto": "tcp", "port": 22}`, "IN ACCEPT -p tcp -dport 22"},
		{`{"action": "accept", "source": "10.0.0.0/8"}`, "IN ACCEPT -source 10.0.0.0/8"},
		{`{"action": "drop", "source": "10.9.0.0/16"}`, "IN DROP -source 10.9.0.0/16"},
		{`{"action": "reject", "proto": "tcp", "port": [22, 80]}`, "IN REJECT -p tcp -dport 22,80"},
		{`{"action": "drop", "direction": "out", "dest": "10.0.0.0/8"}`, "OUT DROP -dest 10.0.0.0/8"},
	}
	for seed := range uint64(lo.Ternary(!scene.IsLong(), 1, 24)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &firewallWatch{firewallStory: managedFirewallStory(t, scene.Options{StandIn: true, Resident: seed%2 == 1})}
			random, theirs, want := rand.New(rand.NewPCG(seed, 1)), []string(nil), []string(nil)
			s.ask("web", "true")
			s.Sync()
			restoreNetBox, wanted := s.DumpNetBox(), want
			backup := lo.Must(s.PVE.BackUp(101))
			for round := range 5 {
				switch random.IntN(8) {
				case 0:
					restoreNetBox()
					want = wanted
				case 1:
					s.Must(s.PVE.Power(101, pvesim.PowerOff))
					s.Must(s.PVE.Restore(backup, "pve1"))
					s.Must(s.PVE.Power(101, pvesim.PowerOn))
					theirs = nil
				case 2, 3:
					s.byHand(fmt.Sprintf("POST ~/rules type=in action=DROP proto=tcp dport=443 comment=%d enable=1", round), fmt.Sprint("PUT ~/rules/0 moveto=", random.IntN(4)))
					theirs = lo.Reject(s.PVE.Firewall(101).Rules, func(line string, _ int) bool { return strings.HasSuffix(line, "# pvebox") })
					fallthrough
				default:
					var listed []string
					want = nil
					for _, i := range random.Perm(len(rules))[:random.IntN(len(rules))] {
						listed, want = append(listed, rules[i][0]), append(want, rules[i][1]+" # pvebox")
					}
					s.ask("web", fmt.Sprintf(`{"enable": %t, "ip_filter": %t, "rules": [%s]}`, random.IntN(5) > 0, random.IntN(2) > 0, strings.Join(listed, ", ")))
				}
				s.syncInPieces(random)
				ours, others := lo.FilterReject(s.PVE.Firewall(101).Rules, func(line string, _ int) bool { return strings.HasSuffix(line, "# pvebox") })
				if !slices.Equal(ours, want) || !slices.Equal(others, theirs) {
					t.Fatalf("round %d: got %q, want %q among %q; the row says %s", round, s.PVE.Firewall(101).Rules, want, theirs, s.VM("web").Get("pvebox_message"))
				}
				s.Quiet()
			}
		})
	}
}

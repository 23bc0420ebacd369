package services

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const (
	dropLab     = `{"action": "drop", "source": "10.9.0.0/16"}`
	dropOutside = `{"action": "drop", "source": "198.51.100.0/24"}`
	dropHTTPS   = `{"action": "drop", "proto": "tcp", "port": 443}`
	acceptSSH   = `{"action": "accept", "proto": "tcp", "port": 22}`
	acceptHTTP  = `{"action": "accept", "proto": "tcp", "port": 80}`
)

// jointRules are web's own, and those of its groups "first" and "second", which follow them.
type jointRules struct{ guest, first, second []string }

func jointStory(t *testing.T, rules jointRules) *firewallWatch {
	t.Helper()
	s := &firewallWatch{firewallStory: managedFirewallStory(t, scene.Options{Config: firewallReportsDrift})}
	s.askJointly(rules)
	s.Sync()
	s.expectSynced("web")
	return s
}

func (w *firewallWatch) askJointly(rules jointRules) {
	w.T.Helper()
	w.listGroups(fmt.Sprintf(`[{"group": "first", "rules": [%s]}, {"group": "second", "rules": [%s]}]`, strings.Join(rules.first, ", "), strings.Join(rules.second, ", ")))
	w.ask("web", `{"enable": true, "groups": ["first", "second"], "rules": [`+strings.Join(rules.guest, ", ")+`]}`)
}

// watch looks now, and after each write. Those of one round go out side by side, so each is
// served on its own. Meddle, if set, may answer a request itself.
func (w *firewallWatch) watch(meddle func(scene.Exchange) bool) {
	var turn sync.Mutex
	w.states = nil
	w.look()
	w.Wire.Intercept(func(e scene.Exchange) {
		turn.Lock()
		defer turn.Unlock()
		if meddle == nil || !meddle(e) {
			e.Pass()
		}
		if e.Side == model.Proxmox && e.IsWrite() {
			w.look()
		}
	})
}

// finish lets pvebox complete the change, and holds every state on the way against the first and the last.
func (w *firewallWatch) finish() {
	w.T.Helper()
	w.Sync()
	w.expectSynced("web")
	w.cluster().Expect("pvebox_sync", "synced")
	first, last := w.states[0], w.states[len(w.states)-1]
	for step, state := range w.states {
		for i, admitted := range state.admits {
			if admitted && !first.admits[i] && !last.admits[i] {
				w.T.Fatalf("only after write %d of %d, %+v is let through", step, len(w.states)-1, firewallProbes[i])
			}
		}
	}
}

func TestFirewallOfAGuestAndItsGroupsChangeInAnOrderThatOpensNothing(t *testing.T) {
	for name, c := range map[string][2]jointRules{
		"the guest must go first": {
			{guest: []string{dropHTTPS}, first: []string{acceptSSH}},
			{guest: []string{dropLab}, first: []string{acceptHTTP}},
		},
		"the group must go first": {
			{guest: []string{dropLab}, first: []string{acceptHTTP}},
			{guest: []string{dropHTTPS}, first: []string{acceptSSH}},
		},
		"the second group must go first": {
			{first: []string{dropLab}, second: []string{acceptSSH}},
			{second: []string{dropLab, acceptSSH}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := jointStory(t, c[0])
			s.askJointly(c[1])
			s.watch(nil)
			s.finish()
		})
	}
}

func TestFirewallHoldsAGuestAndItsGroupIfEitherOrderWouldOpenIt(t *testing.T) {
	s := jointStory(t, jointRules{guest: []string{dropLab}, first: []string{dropOutside, acceptSSH}})
	swapped := jointRules{guest: []string{dropOutside}, first: []string{dropLab, acceptSSH}}
	s.askJointly(swapped)
	s.watch(nil)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~the security group first", "pvebox_message", "~two edits")
	s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~web", "pvebox_message", "~two edits")
	s.Quiet()

	s.askJointly(jointRules{guest: []string{dropOutside, dropLab}, first: []string{dropLab, dropOutside, acceptSSH}})
	s.Sync()
	s.askJointly(swapped)
	s.finish()
	s.expectRules(101, "IN DROP -source 198.51.100.0/24 # pvebox", "GROUP first # pvebox", "GROUP second # pvebox")
}

func TestFirewallKeepsADropUntilTheOtherSideHasIt(t *testing.T) {
	inGroup, inGuest := jointRules{first: []string{dropLab, acceptSSH}}, jointRules{guest: []string{dropLab}, first: []string{acceptSSH}}
	refuse := func(status int) func(scene.Exchange) {
		return func(e scene.Exchange) { http.Error(e.Writer, `{"data": null, "message": "not now"}`, status) }
	}
	for name, c := range map[string]struct {
		from, to jointRules
		// The fault meets each write to the path, or else each read.
		path   string
		writes bool
		fault  func(scene.Exchange)
	}{
		"the guest's write is refused": {inGroup, inGuest, "/101/firewall/rules", true, refuse(http.StatusBadRequest)},
		"the guest's write is lost":    {inGroup, inGuest, "/101/firewall/rules", true, scene.Exchange.Hangup},
		"the guest cannot be read":     {inGroup, inGuest, "/101/firewall/rules", false, refuse(http.StatusInternalServerError)},
		"the group's write is refused": {inGuest, inGroup, "/firewall/groups/first", true, refuse(http.StatusBadRequest)},
		"the group cannot be read":     {inGuest, inGroup, "/firewall/groups/first", false, refuse(http.StatusInternalServerError)},
	} {
		t.Run(name, func(t *testing.T) {
			s, mended := jointStory(t, c.from), new(atomic.Bool)
			s.askJointly(c.to)
			s.watch(func(e scene.Exchange) bool {
				meets := !mended.Load() && strings.Contains(e.Path, c.path) && e.IsWrite() == c.writes
				if meets {
					c.fault(e)
				}
				return meets
			})
			s.Once(engine.Request{})
			if open := s.openPorts(101, "10.9.0.1"); open != "[]" {
				t.Errorf("the ports %s are open to what both the old and the new rules drop", open)
			}
			lo.Ternary(len(c.to.guest) > 0, s.cluster(), s.VM("web")).Expect("pvebox_sync", "waiting")
			mended.Store(true)
			s.Advance(time.Hour)
			s.finish()
		})
	}

	t.Run("the guest's rules are in conflict", func(t *testing.T) {
		s := jointStory(t, inGroup)
		s.byHand("DELETE ~/rules/1")
		s.askJointly(inGuest)
		s.watch(nil)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.cluster().Expect("pvebox_sync", "waiting", "pvebox_message", "~web")
		s.Resolve("qemu/101", model.NetBox)
		s.finish()
	})
}

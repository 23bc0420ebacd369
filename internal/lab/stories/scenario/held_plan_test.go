package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const acceptInNetBox = "guards: {accept_in_netbox: true, max_created: 1, max_changed: 1}"

func clusterRow(s *scene.Scene) scene.Row { return s.NetBox.One(scene.Clusters, "") }

func clusterJournal(s *scene.Scene) []string {
	return scene.Column(s.NetBox.List(scene.Journal, "assigned_object_type=virtualization.cluster"), "comments")
}

func enterHash(s *scene.Scene, hash string) {
	s.NetBox.Patch(clusterRow(s), `{"custom_fields": {"pvebox_accept": %q}}`, hash)
}

// heldOrders stages some clones, and returns the hash under which they are held.
func heldOrders(s *scene.Scene, n int) string {
	s.T.Helper()
	s.Sync()
	for i := range n {
		s.Stage(fmt.Sprintf("web-%02d", i), `{"source": {"clone": "debian-12"}}`)
	}
	return expectHeld(s, s.Sync(), model.ActionCreate, n).Accept[0]
}

func TestManyOrdersAreHeldOnceAndAcceptedInNetBox(t *testing.T) {
	s := fieldStory(t, scene.Options{Resident: true, Config: "guards: {accept_in_netbox: true}", Proxmox: pvesim.Spec{Guests: []pvesim.Guest{template("shared")}}})
	s.Sync()
	network, golden := s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24"}`), s.VM("debian-12")
	for i := range 25 {
		order(s, fmt.Sprintf("web-%02d", i), `"pvebox_template": %s, "pvebox_network": %s, "pvebox_login": "ops"`, golden, network)
	}
	hash := expectHeld(s, s.Sync(), model.ActionCreate, 25).Accept[0]
	s.Quiet()
	clusterRow(s).Expect("pvebox_sync", "blocked", "pvebox_message", "~web-00, web-01, web-02 and 22 more, as 25 guests would be created",
		"pvebox_message", "~enter "+hash+` under "Accept held plan"`)
	s.NetBox.ExpectCount(scene.VMs, "cf_pvebox_sync=waiting", 25)
	s.VM("web-07").Expect("pvebox_message", "a guard holds this until an operator accepts it; the cluster's sync message says why, and how")
	s.NetBox.ExpectCount(scene.Journal, "", 1)
	expectText(s, "the journal", fmt.Sprint(clusterJournal(s)), hash, "- create `web-24`")

	enterHash(s, " "+strings.ToUpper(hash))
	expect(s, "whether the plan holds anything", s.Plan().Guard != nil, false)
	release := s.PVE.HoldTasks("qmclone")
	for range 2 {
		expect(s, "whether a pass holds anything", s.Once(engine.Request{Woken: true}).Guard != nil, false)
	}
	clusterRow(s).Expect("pvebox_accept", "", "pvebox_sync", "mirrored", "pvebox_message", "")
	release()
	s.Sync()
	s.NetBox.ExpectCount(scene.VMs, "status=active&cf_pvebox_sync=synced", 25)
	s.NetBox.ExpectCount(scene.Addresses, "parent=192.0.2.0/24", 25)
	expect(s, "the cluster's entries", len(clusterJournal(s)), 2)
	expectText(s, "the journal", fmt.Sprint(clusterJournal(s)), "`"+hash+"` is accepted")
}

func TestAHashThatDoesNotCountAcceptsNothing(t *testing.T) {
	s := story(t, "guards: {max_created: 1}", template("shared"))
	hash := heldOrders(s, 2)
	refused := func(entered, why string, req engine.Request) {
		t.Helper()
		enterHash(s, entered)
		s.SyncWith(req)
		expectPushes(s)
		clusterRow(s).Expect("pvebox_accept", "", "pvebox_sync", "blocked", "pvebox_message", "~accepted nothing, as "+why)
		s.Quiet()
	}
	clusterRow(s).Expect("pvebox_message", "~ask pvebox's administrator to accept the plan "+hash)
	refused(hash, "pvebox's administrator has not turned on", engine.Request{})
	s.Configure(acceptInNetBox)
	refused("[yes](http://x)", "a hash is 12", engine.Request{})
	expectText(s, "the journal", fmt.Sprint(clusterJournal(s)), "`[yes](http://x)` accepted nothing")
	refused(hash, "it was found by a pass that took Proxmox's side", engine.Request{OnDrift: model.Adopt})

	s.Stage("one-more", `{"source": {"clone": "debian-12"}}`)
	refused(hash, "that is not the hash of the held plan", engine.Request{})
	s.Advance(61 * time.Minute)
	refused(s.Plan().Guard.Hash, "it was entered over an hour ago", engine.Request{})

	for _, row := range s.NetBox.List(scene.VMs, "status=staged") {
		s.NetBox.Delete(row)
	}
	enterHash(s, hash)
	s.Sync()
	clusterRow(s).Expect("pvebox_accept", "", "pvebox_sync", "mirrored", "pvebox_message", "", "pvebox_state.guards", "")
	expectText(s, "the journal", fmt.Sprint(clusterJournal(s)), "no plan is waiting")
}

func TestARestoredHashAcceptsNothing(t *testing.T) {
	// Each dump is taken between the entering of the hash and the pass that spends it.
	replay := func(s *scene.Scene, hash string, meanwhile func()) {
		enterHash(s, hash)
		restore := s.DumpNetBox()
		s.Advance(time.Minute)
		expect(s, "whether the plan is still held", s.Sync().Guard != nil, false)
		meanwhile()
		restore()
		expect(s, "the hash after the restore", s.Sync().Guard.Hash, hash)
		expectPushes(s)
		clusterRow(s).Expect("pvebox_accept", "", "pvebox_message", "~used already")
	}
	t.Run("orders", func(t *testing.T) {
		s := story(t, acceptInNetBox, template("shared"))
		replay(s, heldOrders(s, 2), func() { expect(s, "the guests", len(s.PVE.Guests()), 3) })
	})
	t.Run("shutdowns", func(t *testing.T) {
		guests, names := numbered(2, noNIC)
		s := story(t, acceptInNetBox, guests...)
		s.Manage(names...)
		setAll := func(status string) {
			for _, name := range names {
				s.NetBox.Patch(s.VM(name), `{"status": %q}`, status)
			}
		}
		setAll("offline")
		replay(s, s.Sync().Guard.Hash, func() {
			setAll("active")
			s.Sync()
		})
	})
}

func TestAStoppedPassNeverUsesAHashThatIsStillOnTheRow(t *testing.T) {
	for n := 1; n <= 3; n++ {
		for _, after := range []bool{false, true} {
			t.Run(fmt.Sprint(n, after), func(t *testing.T) {
				s := story(t, acceptInNetBox, template("shared"))
				hash := heldOrders(s, 2)
				enterHash(s, hash)
				s.Kill(n, after, scene.Request.IsWrite)
				expect(s, "the guests", len(s.PVE.Guests()), 1)
				if cleared := n > 1 || after; cleared {
					expectHeld(s, s.Sync(), model.ActionCreate, 2)
					clusterRow(s).Expect("pvebox_accept", "", "pvebox_sync", "blocked")
					enterHash(s, s.Plan().Guard.Hash)
				}
				s.Sync()
				expect(s, "the guests", len(s.PVE.Guests()), 3)
			})
		}
	}
}

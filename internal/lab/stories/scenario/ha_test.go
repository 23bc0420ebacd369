package scenario

import (
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func TestHAMembershipGoesBothWays(t *testing.T) {
	scene.Core(t)
	withHA := allow("configure", "power", "create", "ha")
	setHA := func(s *scene.Scene, name, value string) {
		s.NetBox.Patch(s.VM(name), `{"custom_fields": {"pvebox_ha": %s}}`, value)
	}

	t.Run("without the word", func(t *testing.T) {
		s := story(t, "", vm(101, "web"), container(102, "cache"))
		s.Must(s.PVE.SetHA(101, true))
		s.Manage("web", "cache")
		s.VM("web").Expect("pvebox_ha", "true")
		s.VM("cache").Expect("pvebox_ha", "")

		s.Must(s.PVE.SetHA(101, false))
		setHA(s, "cache", "true")
		s.Sync()
		expectPushes(s)
		s.VM("web").Expect("pvebox_ha", "", "pvebox_sync", "synced")
		s.VM("cache").Expect("pvebox_ha", "true", "pvebox_sync", "blocked", "pvebox_message", "~push.allow")
	})

	t.Run("joining starts and stops nothing", func(t *testing.T) {
		s := story(t, withHA, vm(101, "web"), stopped(container(102, "cache")), vm(103, "leaves"))
		s.Manage("web", "cache", "leaves")
		for _, name := range []string{"web", "cache", "leaves"} {
			setHA(s, name, "true")
		}
		s.NetBox.Patch(s.VM("leaves"), `{"status": "offline"}`)
		s.Sync()
		expectGuests(s, map[int]string{101: "running", 102: "stopped", 103: "stopped"})
		for vmid := 101; vmid <= 103; vmid++ {
			expect(s, "under HA", s.PVE.Guest(vmid).HA, true)
		}

		s.Must(s.PVE.SetHA(101, false))
		setHA(s, "cache", "false")
		setHA(s, "leaves", "null")
		s.Sync()
		expect(s, "a guest that a person took out of HA", s.PVE.Guest(101).HA, true)
		expect(s, "a guest whose row says False", s.PVE.Guest(102).HA, false)
		s.VM("cache").Expect("pvebox_ha", "false", "pvebox_sync", "synced")
		s.VM("leaves").Expect("pvebox_ha", "true")
	})

	t.Run("a guest that a backup has stopped", func(t *testing.T) {
		s := story(t, withHA, container(101, "cache"))
		s.Manage("cache")
		s.Must(s.PVE.Power(101, pvesim.PowerOff))
		s.Must(s.PVE.Lock(101, "backup"))
		setHA(s, "cache", "true")
		s.Sync()
		expectPushes(s)
		s.VM("cache").Expect("pvebox_sync", "waiting", "pvebox_message", "~no lock")

		s.Must(s.PVE.Lock(101, ""))
		s.Must(s.PVE.Power(101, pvesim.PowerOn))
		s.Sync()
		expectPushes(s, "resources")
		expectGuests(s, map[int]string{101: "running"})
	})

	t.Run("a new guest, and a template", func(t *testing.T) {
		s := story(t, withHA, template("local-lvm"))
		s.Manage("debian-12")
		setHA(s, "debian-12", "true")
		s.Stage("web", `{"source": {"clone": "debian-12"}}`)
		setHA(s, "web", "true")
		s.Sync()
		s.VM("debian-12").Expect("pvebox_sync", "blocked", "pvebox_message", "~a template never runs")
		s.VM("web").Expect("pvebox_sync", "synced", "pvebox_ha", "true", "pvebox_vmid", "100")
		expect(s, "the new guest is under HA", s.PVE.Guest(100).HA, true)
	})

	t.Run("a token that may add no custom field", func(t *testing.T) {
		s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{Guests: []pvesim.Guest{vm(101, "web")}}})
		s.Sync()
		s.NetBox.Delete(s.NetBox.One("extras/custom-fields", "name=pvebox_ha"))
		_, withhold := leastNetBox(s, false)
		withhold("extras.add_customfield")
		s.Configure("")
		s.Must(s.PVE.SetHA(101, true))
		s.Must(s.PVE.Power(101, pvesim.PowerOff))
		s.Sync()
		s.VM("web").Expect("status", "offline")

		withhold()
		s.Sync()
		s.VM("web").Expect("pvebox_ha", "true")
	})
}

package scenario

import (
	"fmt"
	"testing"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestADecommissioningRowSaysWhatComesNext(t *testing.T) {
	s := story(t, "", vm(101, "web", noNIC))
	s.Sync()
	says := func(config, status, message string) {
		t.Helper()
		s.Configure(config)
		s.Sync()
		s.VM("web").Expect("pvebox_sync", status, "pvebox_message", "~"+message)
		s.Quiet()
	}
	const mayDestroy = "push: {allow: [power, destroy], destroy_after: 36h}"
	s.NetBox.Patch(s.VM("web"), `{"status": "decommissioning"}`)
	says("", "mirrored", "neither shut down nor destroyed, as this row lacks the tag pvebox-managed")
	s.NetBox.Tag(s.VM("web"), model.TagManaged)
	says(allow("configure"), "blocked", `ask pvebox's administrator to add "power"`)
	says("", "synced", "shut down, and kept with its disks. pvebox may not destroy guests here")
	says(destroyNow, "synced", "Add the tag pvebox-destroy to have it destroyed at once")
	says(mayDestroy, "synced", "destroyed after a wait of 36 hours")
	expect(s, "the journal's entries", len(s.Journal("web")), 2)
	s.NetBox.Tag(s.VM("web"), model.TagDestroy)
	says("", "blocked", `ask pvebox's administrator to add "destroy"`)
	says(mayDestroy, "waiting", "the guest is destroyed after 2")
	says(destroyNow, "synced", "destroyed by pvebox; this row is only a record now")

	s.NetBox.Patch(s.Stage("never", `{}`), `{"status": "decommissioning"}`)
	s.Sync()
	s.VM("never").Expect("pvebox_sync", "synced", "pvebox_message", "~nothing to retire")
}

func TestADeletedRowComesBackWithItsTenant(t *testing.T) {
	s := story(t, destroyLater, vm(101, "web"), vm(102, "db"), vm(103, "mail"))
	team := s.NetBox.Named("tenancy/tenants", "Team A")
	s.Manage("web", "db", "mail")
	for _, name := range []string{"web", "db", "mail"} {
		s.NetBox.Patch(s.VM(name), `{"tenant": %s}`, team)
	}
	condemn(s, "web")
	s.Sync()
	expectOptions(s, 101, "tags", "~"+model.TagDestroy)

	s.NetBox.Delete(s.VM("web"))
	s.Sync()
	s.VM("web").Expect("tenant.name", "Team A", "status", "offline", "tags", "pvebox", "pvebox_state.doomed", "")
	expectOptions(s, 101, "tags", "")
	expectText(s, "the journal", fmt.Sprint(s.Journal("web")), "row was deleted", "add the tag `pvebox-managed` again")
	s.Quiet()

	// Another guest on the same VMID is not the team's.
	s.NetBox.Delete(s.VM("mail"))
	s.Must(s.PVE.Destroy(103))
	_, err := s.PVE.AddGuest(vm(103, "mail", options{"smbios1": "uuid=11111111-0000-4000-8000-000000000000", "net0": ""}))
	s.Must(err)
	s.Sync()
	s.VM("mail").Expect("tenant", "")

	// The team keeps it, whatever a rule gives to other new rows.
	s.NetBox.Named("tenancy/tenants", "Operators")
	s.Configure("tenant: operators")
	s.NetBox.Delete(s.VM("db"))
	s.Sync()
	s.VM("db").Expect("tenant.name", "Team A")
}

func TestADeletedRowComesBackWhenItsTenantCannotBeTold(t *testing.T) {
	for name, mishap := range map[string]func(s *scene.Scene, team scene.Row){
		"the change log may not be read": func(s *scene.Scene, _ scene.Row) { withoutChangeLog(s) },
		"the tenant is gone":             func(s *scene.Scene, team scene.Row) { s.NetBox.Delete(team) },
	} {
		t.Run(name, func(t *testing.T) {
			s := story(t, "", vm(101, "web"))
			team := s.NetBox.Named("tenancy/tenants", "Team A")
			s.Manage("web")
			s.NetBox.Delete(s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, team))
			mishap(s, team)
			s.Sync()
			s.VM("web").Expect("tenant", "", "pvebox_sync", "mirrored")
		})
	}
	t.Run("another row claimed the guest", func(t *testing.T) {
		s := story(t, "", vm(101, "web"))
		s.Manage("web")
		web := s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "Team A"))
		s.NetBox.Delete(web)
		s.NetBox.Delete(s.Stage("mine", `{}`, fmt.Sprintf(
			`"tenant": %s, "custom_fields": {"pvebox_state": {"v": 1, "cluster": "lab", "key": "qemu/101", "managed": true, "birthmark": %s}}`,
			s.NetBox.Named("tenancy/tenants", "Team B"), web.Get("pvebox_state.birthmark"))))
		s.Sync()
		s.VM("web").Expect("tenant", "")
	})
}

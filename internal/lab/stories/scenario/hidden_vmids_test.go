package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// stageBehindALostGuest stages the row "new". The lowest free VMID is 100, which
// the row of a destroyed guest still has, so the search starts at 101.
func stageBehindALostGuest(s *scene.Scene) {
	s.T.Helper()
	s.Manage("web")
	s.Must(s.PVE.Destroy(100))
	s.Sync()
	s.Stage("new", `{"source": {"clone": "debian-12"}}`)
	s.NetBox.Patch(s.VM("web"), `{"memory": 4096}`)
}

func TestAStagedRowGetsAVMIDPastManyThatTheTokenCannotSee(t *testing.T) {
	o := hosting(stopped(vm(100, "lost")), vm(800, "web"), template("local-lvm"))
	o.Config = allow("configure", "create", "power")
	grants := []pvesim.Grant{{Role: "Administrator"}}
	for vmid := 101; vmid <= 170; vmid++ {
		o.Proxmox.Guests = append(o.Proxmox.Guests, stopped(vm(vmid, fmt.Sprint("hidden", vmid))))
		grants = append(grants, pvesim.Grant{Path: fmt.Sprint("/vms/", vmid), Role: "NoAccess"})
	}
	s := fieldStory(t, o)
	s.WithGrants(grants...)
	stageBehindALostGuest(s)
	s.Sync()
	s.VM("new").Expect("pvebox_vmid", "171", "pvebox_sync", "synced")
	expectOptions(s, 171, "name", "new")
	expectOptions(s, 800, "memory", "4096")
}

func TestASearchForAVMIDThatFindsNoneSpoilsOnlyItsRow(t *testing.T) {
	o := hosting(stopped(vm(100, "lost")), vm(800, "web"), template("local-lvm"))
	o.Config = allow("configure", "create", "power")
	s := fieldStory(t, o)
	stageBehindALostGuest(s)
	s.Wire.Intercept(func(e scene.Exchange) {
		if _, vmid, asked := strings.Cut(e.Path, "/cluster/nextid?vmid="); asked && e.Side == model.Proxmox && vmid != "100" {
			e.Writer.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(e.Writer, `{"message": "Parameter verification failed.", "errors": {"vmid": "VM %s already exists"}}`, vmid)
			return
		}
		e.Pass()
	})
	s.Sync()
	s.VM("new").Expect("pvebox_sync", "blocked", "pvebox_message", "~enter a free one under VMID")
	expectOptions(s, 800, "memory", "4096")

	s.Wire.Intercept(nil)
	s.NetBox.Patch(s.VM("new"), `{"custom_fields": {"pvebox_vmid": 5000}}`)
	s.Sync()
	expectOptions(s, 5000, "name", "new")
}

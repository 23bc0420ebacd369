package tenants

import (
	"strconv"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestACloneOnAnotherNodeStaysWithinTheLines(t *testing.T) {
	o := hosting(`
push: {allow: [configure, power, create, clone-guest, move-disk, user-data]}
tenants:
  team-a: {quota: {disk: 80GiB}, allow: [configure, power, create, clone-guest], storages: [ours]}
`, template(900, "debian"), vm(101, "a-web"))
	o.Proxmox.Storages = pvesim.DefaultStorages()
	for _, id := range []string{"ours", "theirs"} {
		o.Proxmox.Storages = append(o.Proxmox.Storages, pvesim.Storage{ID: id, Type: "zfspool", Options: pvesim.Options{"pool": id, "content": "images", "nodes": "pve2"}})
	}
	s := start(t, o)
	pve2 := `"device": ` + s.NetBox.One(scene.Devices, "name=pve2").String()
	s.order("elsewhere", `{"source": {"clone": "debian"}, "storage": "theirs"}`, pve2)
	s.order("scripted", `{"source": {"clone": "debian"}, "storage": "ours", "cloud_init": {"user_data": "#!/bin/sh"}}`, pve2)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectBlocked("elsewhere", `the storage "theirs"`)
	s.expectBlocked("scripted", `takes the word "user-data"`)

	// A copy counts with the disks of its original, so there is room for one.
	for _, name := range []string{"first", "second"} {
		s.order(name, `{"source": {"clone": "a-web"}, "storage": "ours"}`, pve2)
	}
	s.Sync()
	vmid, err := strconv.Atoi(s.VM("first").Expect("status", "active", "pvebox_sync", "synced").Get("pvebox_vmid"))
	s.Must(err)
	s.expectBlocked("second", "quota of 80 GiB of disk")
	if disk := s.PVE.Guest(vmid).Config["scsi0"]; !strings.HasPrefix(disk, "ours:") {
		t.Errorf("the copy's disk is %q", disk)
	}
}

package promise

import (
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func disksOf(s *scene.Scene, vmid int) string {
	var ids []string
	for _, v := range s.PVE.Volumes() {
		if v.VMID == vmid {
			ids = append(ids, v.VolID)
		}
	}
	return strings.Join(slices.Sorted(slices.Values(ids)), " ")
}

// cloneAcross copies a running VM onto another node's own storage, and gives it user data.
var cloneAcross = story{
	name: "copy onto another node's storage", usualReads: true,
	options: with(func() pvesim.Spec {
		own := pvesim.Storage{ID: "disks-b", Type: "zfspool", Options: options{"pool": "b", "content": "images", "nodes": "pve2"}}
		return pvesim.Spec{Storages: append(pvesim.DefaultStorages(), own), Guests: []pvesim.Guest{vm(101, "web")}}
	}),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.Stage("new", `{"source": {"clone": "web"}, "storage": "disks-b", "cloud_init": {"user_data": "#!/bin/sh\ntrue"}}`,
			`"device": `+s.NetBox.One(scene.Devices, "name=pve2").String())
	},
	check: func(s *scene.Scene) {
		s.VM("new").Expect("status", "active", "pvebox_sync", "synced", "pvebox_vmid", "100")
		expect(s, "the copy's disks", disksOf(s, 100), "disks-b:vm-100-disk-0")
		expectText(s, "the copy's CD", s.PVE.Guest(100).Config["ide2"], "pvebox-seed")
		expect(s, "the copy's starts", s.PVE.Guest(100).Starts, 1)
	},
}

var moveAndPause = story{
	name: "disk move and pause", usualReads: true, options: with(func() pvesim.Spec { return oneNode(vm(101, "web")) }),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.NetBox.Patch(s.Disk("web", "scsi0"), `{"custom_fields": {"pvebox_storage": "shared"}}`)
		s.NetBox.Patch(s.VM("web"), `{"status": "paused"}`)
	},
	check: func(s *scene.Scene) {
		s.VM("web").Expect("status", "paused", "pvebox_sync", "synced")
		expect(s, "the disks", disksOf(s, 101), "shared:101/vm-101-disk-0.raw")
		expect(s, "the VM", s.PVE.Guest(101).Status, "paused")
	},
}

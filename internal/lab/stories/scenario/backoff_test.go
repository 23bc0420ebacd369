package scenario

import (
	"testing"

	"pvebox/internal/lab/scene"
)

func TestARefusedDiskHoldsUpNoOtherPart(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web")))
	s.Manage("web")
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "scsi1", "size": 1024, "custom_fields": {"pvebox_storage": "missing"}}`, s.VM("web"))
	s.NetBox.Patch(s.Interface("web", "net0"), `{"custom_fields": {"pvebox_bridge": "vmbr1"}}`)
	s.NetBox.Patch(s.Disk("web", "scsi0"), `{"size": 65536}`)
	s.NetBox.Patch(s.VM("web"), `{"memory": 4096, "status": "active"}`)
	s.Sync()
	expectOptions(s, 101, "net0", "~vmbr1", "memory", "4096", "scsi0", "~size=64G", "scsi1", "")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~missing")
	expect(s, "the power of a guest that lacks a disk", s.PVE.Guest(101).Status, "stopped")

	s.NetBox.Patch(s.Disk("web", "scsi1"), `{"custom_fields": {"pvebox_storage": "local-lvm"}}`)
	s.Sync()
	expectPushes(s, "config", "start")
	s.VM("web").Expect("pvebox_sync", "synced")
}

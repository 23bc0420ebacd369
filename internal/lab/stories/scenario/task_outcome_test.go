package scenario

import (
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const noLoopDevice = "internal error: CT running but mount point not attached to a loop device"

func TestAResizeThatFailsAfterTheConfigIsWrittenStaysOnTheRow(t *testing.T) {
	scene.Core(t)
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	s.PVE.FailNextTask("resize", noLoopDevice)
	s.NetBox.Patch(s.Disk("cache", "rootfs"), `{"size": 16384}`)
	expect(s, "the result", s.Sync().Result(), model.ResultPartial)
	expectOptions(s, 101, "rootfs", "~size=16G")
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~"+noLoopDevice)
	expectText(s, "the journal", strings.Join(s.Journal("cache"), "\n"), noLoopDevice)
	s.Quiet()

	s.NetBox.Patch(s.VM("cache"), `{"memory": 2048}`)
	s.Sync()
	expectOptions(s, 101, "memory", "2048")
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~"+noLoopDevice)

	s.NetBox.Patch(s.Disk("cache", "rootfs"), `{"size": 17408}`)
	s.Sync()
	s.VM("cache").Expect("pvebox_sync", "synced", "pvebox_message", "")
}

func TestAFileSystemThatDidNotGrowIsAFailure(t *testing.T) {
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	s.PVE.LogNextTask("resize", "Failed to update the container's filesystem: command 'resize2fs /dev/pve/vm-101-disk-0' failed: exit code 1")
	s.NetBox.Patch(s.Disk("cache", "rootfs"), `{"size": 16384}`)
	s.Sync()
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~resize2fs", "pvebox_message", "~pvebox resolve lxc/101")

	s.Resolve("lxc/101", model.Proxmox)
	s.VM("cache").Expect("pvebox_sync", "synced", "pvebox_message", "")
}

func TestEveryTaskThatFailsLateStaysOnTheRow(t *testing.T) {
	s := story(t, allowAll, vm(101, "qmconfig"), vm(102, "qmigrate"), stopped(vm(103, "qmtemplate")), template("shared"))
	s.Manage("qmconfig", "qmigrate", "qmtemplate")
	tasks := []string{"qmconfig", "qmigrate", "qmtemplate", "qmclone"}
	for _, task := range tasks {
		s.PVE.FailNextTaskLate(task, "the last step of "+task+" broke")
	}
	s.NetBox.Patch(s.VM("qmconfig"), `{"comments": "new"}`)
	s.NetBox.Patch(s.VM("qmigrate"), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	s.NetBox.Patch(s.VM("qmtemplate"), `{"custom_fields": {"pvebox_kind": "qemu-template"}}`)
	s.Stage("qmclone", `{"source": {"clone": "debian-12"}}`)
	s.Sync()
	s.Quiet()
	for _, task := range tasks {
		s.VM(task).Expect("pvebox_sync", "failed", "pvebox_message", "~the last step of "+task+" broke")
	}

	s.Resolve("qemu/100", model.Proxmox)
	built(s, "qmclone", "active")
}

func TestATaskThatFailsBetweenTwoReadsStaysOnTheRow(t *testing.T) {
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	release := s.PVE.HoldTasks("resize")
	s.PVE.FailNextTask("resize", noLoopDevice)
	s.NetBox.Patch(s.Disk("cache", "rootfs"), `{"size": 16384}`)
	s.Once(engine.Request{})

	// The task's status is read only once the guest's config has been.
	configRead := make(chan struct{})
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.HasSuffix(e.Path, "/101/pending") {
			close(configRead)
		} else if strings.Contains(e.Path, "/tasks/") {
			<-configRead
			release()
		}
		e.Pass()
	})
	s.Once(engine.Request{})
	s.Wire.Intercept(nil)
	s.Sync()
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~"+noLoopDevice)
}

func TestAGuestThatDoesNotComeBackFromARestartSaysWhy(t *testing.T) {
	ha := stopped(vm(103, "ha", options{"cores": "64"}))
	ha.HA = true
	s := story(t, allowAll, vm(101, "web"), container(102, "cache"), ha)
	s.Manage("web", "cache", "ha")
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 64}`)
	s.Intend(s.VM("cache"), `{"mounts": {"rootfs": {"quota": true}}}`)
	s.Sync()
	s.Quiet()
	s.VM("web").Expect("status", "offline", "pvebox_sync", "failed", "pvebox_message", "~MAX 32 vcpus")
	s.VM("cache").Expect("status", "offline", "pvebox_sync", "failed", "pvebox_message", "~Quotas are not supported")

	s.NetBox.Patch(s.VM("web"), `{"vcpus": 4, "status": "active"}`)
	s.NetBox.Patch(s.VM("ha"), `{"status": "active"}`)
	s.Sync()
	s.VM("web").Expect("status", "active", "pvebox_sync", "synced")
	s.VM("ha").Expect("pvebox_sync", "failed", "pvebox_message", "~MAX 32 vcpus")
	s.Sync()
}

func TestAFailureThatAPersonMendsInProxmoxEnds(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Manage("web")
	s.PVE.FailNextTask("resize", "no space left on device")
	s.NetBox.Patch(s.Disk("web", "scsi0"), `{"size": 65536}`)
	s.Sync()
	s.Must(s.PVE.Lock(101, "backup"))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~no space left")

	s.Must(s.PVE.Lock(101, ""))
	s.Must(s.PVE.DoGuest(101, "PUT", "/resize", options{"disk": "scsi0", "size": "64G"}))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced", "pvebox_message", "")
}

func TestALeftoverVolumeIsARefusalAndBacksOff(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web", options{"ide2": "local-lvm:vm-101-cloudinit,media=cdrom"})))
	s.Must(s.PVE.Overwrite(101, options{"ide2": ""}))
	s.Manage("web")
	s.Intend(s.VM("web"), `{"disks": {"ide2": {"cloud_init": true}}}`)
	expect(s, "the exit code", s.Run("sync", "--once", "--timeout", "5s").Code, 1)
	expectPushes(s, "config")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~vm-101-cloudinit' already exists")
	s.Sync()
	expectPushes(s, "config")
}

func TestALockThatOutlastsThePassIsNamed(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Manage("web")
	free := s.PVE.Inject(pvesim.Fault{Method: "POST", Path: "/config", Times: -1, Status: 500, Message: "can't lock file '/var/lock/qemu-server/lock-101.conf' - got timeout"})
	s.NetBox.Patch(s.VM("web"), `{"comments": "new"}`)
	s.Once(engine.Request{})
	s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~lock-101.conf")
	free()
	s.Sync()
	expectOptions(s, 101, "description", "new")
}

func TestAWriteThatChangesNothingIsNotRepeated(t *testing.T) {
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	s.PVE.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Times: -1, Status: 200, Body: `{"data": null}`})
	s.NetBox.Patch(s.VM("cache"), `{"memory": 2048}`)
	s.Sync()
	expectPushes(s, "config")
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~no effect")
	s.Sync()
}

package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func allowAlso(words ...string) string {
	return allow(append([]string{"configure", "power", "create"}, words...)...)
}

func onNode(s *scene.Scene, node string) string {
	return `"device": ` + s.NetBox.One(scene.Devices, "name="+node).String()
}

// seedOf is the text of the ISO in a VM's drive.
func seedOf(g pvesim.GuestState) (text string) {
	for _, v := range g.Volumes {
		text += string(v.Data)
	}
	return text
}

// storagesOf lists the storage of each volume that a guest owns, whether or not its config names it.
func storagesOf(s *scene.Scene, vmid int) string {
	var names []string
	for _, v := range s.PVE.Volumes() {
		if storage, _, _ := strings.Cut(v.VolID, ":"); v.VMID == vmid {
			names = append(names, storage)
		}
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

func TestANewGuestGetsWhatTheWizardGives(t *testing.T) {
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{
		Guests: []pvesim.Guest{template("shared"), vm(101, "old")},
		Files:  []pvesim.File{{VolID: "local:iso/setup.iso"}, {VolID: "local:import/cloud.qcow2"}, {VolID: "local:vztmpl/debian.tar.zst"}},
	}})
	s.Manage("old")
	s.NetBox.Post(contextList, `{"name": "site", "data": {"proxmox": {"storage": "local-lvm"}}}`)
	windows := `"platform": ` + s.NetBox.Named("dcim/platforms", "Windows 11").String()
	s.NetBox.Patch(s.VM("old"), `{%s}`, windows)
	s.Stage("cloud", `{"source": {"image": "cloud.qcow2"}}`)
	s.Stage("uefi", `{"source": {"iso": "setup.iso"}, "bios": "ovmf"}`)
	s.Stage("desktop", `{"source": {"iso": "setup.iso"}}`, windows)
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "C", "size": 65536}`, s.Stage("with-disk", `{"source": {"iso": "setup.iso"}}`, windows))
	s.Stage("own-way", `{"source": {"iso": "setup.iso"}, "cpu": "host", "machine": null, "networks": {"net0": {"model": "virtio"}},
		"disks": {"scsi0": {"iothread": false}, "efidisk0": {"efitype": "2m"}, "tpmstate0": {"storage": null}}}`, windows)
	s.Stage("clone", `{"source": {"clone": "debian-12"}, "disks": {"tpmstate0": {"storage": "local-lvm"}}}`, windows)
	s.Stage("ct", `{"source": {"template": "debian.tar.zst"}}`)
	s.Stage("flat", `{"source": {"template": "debian.tar.zst"}, "features": {"nesting": false}}`)
	s.Stage("privileged", `{"source": {"template": "debian.tar.zst"}, "unprivileged": false}`)
	expectHealthy(s, s.Sync())

	for name, want := range map[string][]string{
		"cloud": {"cpu", "x86-64-v2-AES", "ostype", "l26", "serial0", "socket", "scsi0", "~iothread=1", "net0", "~virtio=", "bios", "", "efidisk0", ""},
		"uefi":  {"efidisk0", "~efitype=4m,size", "tpmstate0", "", "serial0", ""},
		"desktop": {"ostype", "win11", "bios", "ovmf", "machine", "~q35", "efidisk0", "~efitype=4m,pre-enrolled-keys=1", "tpmstate0", "~version=v2.0",
			"net0", "~e1000=", "boot", "order=sata0;ide2;net0"},
		"with-disk":  {"sata0", "~size=64G", "scsi0", "", "boot", "order=sata0;ide2;net0"},
		"own-way":    {"cpu", "host", "bios", "ovmf", "net0", "~virtio=", "scsi0", "~disk-1,size", "efidisk0", "~disk-0,size", "tpmstate0", ""},
		"clone":      {"cpu", "", "ostype", "l26", "bios", "", "tpmstate0", "~version=v2.0"},
		"ct":         {"features", "nesting=1"},
		"flat":       {"features", ""},
		"privileged": {"features", ""},
	} {
		expectOptions(s, built(s, name, "active"), want...)
	}
	expectOptions(s, 101, "cpu", "", "ostype", "l26", "bios", "", "tpmstate0", "")

	// They were only a start: nobody owns them.
	cloud := built(s, "cloud", "active")
	s.Must(s.PVE.Overwrite(cloud, options{"cpu": "host", "serial0": ""}))
	s.Sync()
	expectPushes(s)
}

// ownStorages has disks-a on pve1 alone, and disks-b on pve2.
func ownStorages(guests ...pvesim.Guest) scene.Options {
	own := func(id, node string) pvesim.Storage {
		return pvesim.Storage{ID: id, Type: "lvmthin", Options: options{"vgname": id, "thinpool": "data", "content": "images,rootdir", "nodes": node}}
	}
	return scene.Options{Proxmox: pvesim.Spec{Guests: guests, Storages: append(pvesim.DefaultStorages(), own("disks-a", "pve1"), own("disks-b", "pve2"))}}
}

func TestACloneReachesAnotherNodesOwnStorage(t *testing.T) {
	s := fieldStory(t, ownStorages(template("disks-a"), stopped(container(901, "ct-base", options{"template": "1", "rootfs": "disks-a:base-901-disk-0,size=8G"}))))
	s.Sync()
	row := s.Stage("web", `{"source": {"clone": "debian-12"}, "storage": "disks-b"}`, onNode(s, "pve2"))
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "scsi0", "size": 8192}`, row)
	s.PVE.FailNextTask("qmigrate", "migration aborted")
	s.Sync()
	row.Again().Expect("status", "staged", "pvebox_sync", "failed")
	s.Disk("web", "scsi0").Expect("pvebox_storage", "")
	s.Sync()
	expectPushes(s, "migrate", "config", "resize", "start")
	web := built(s, "web", "active")
	expect(s, "the VM's place", s.PVE.Guest(web).Node+" "+storagesOf(s, web), "pve2 disks-b disks-b")
	s.Disk("web", "scsi0").Expect("pvebox_storage", "disks-b")

	s.Stage("ct", `{"source": {"clone": "ct-base"}, "storage": "disks-b"}`, onNode(s, "pve2"))
	s.Stage("anywhere", `{"source": {"clone": "debian-12"}}`)
	s.Stage("unsaid", `{"source": {"clone": "debian-12"}}`, onNode(s, "pve2"))
	s.Stage("wrong", `{"source": {"clone": "debian-12"}, "storage": "disks-a"}`, onNode(s, "pve2"))
	s.Sync()
	ct := built(s, "ct", "active")
	expect(s, "the container's place", s.PVE.Guest(ct).Node+" "+storagesOf(s, ct), "pve2 disks-b")
	expect(s, "the node of a row that names none", s.PVE.Guest(built(s, "anywhere", "active")).Node, "pve1")
	s.VM("unsaid").Expect("pvebox_sync", "blocked", "pvebox_message", "~lacks the template's storage")
	s.VM("wrong").Expect("pvebox_sync", "blocked", "pvebox_message", "~pve2 has no active storage disks-a")
	expect(s, "the guests", len(s.PVE.Guests()), 5)
}

func TestACloneOfASharedTemplateIsMovedToItsNodesOwnStorage(t *testing.T) {
	s := fieldStory(t, ownStorages(template("shared")))
	s.Sync()
	row := s.Stage("web", `{"source": {"clone": "debian-12"}, "storage": "disks-b"}`, onNode(s, "pve2"))
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~"move-disk"`)
	s.Configure(allowAlso("move-disk"))
	s.Sync()
	expectPushes(s, "clone", "move_disk", "config", "start")
	expectOptions(s, built(s, "web", "active"), "scsi0", "~disks-b:")
	s.Disk("web", "scsi0").Expect("pvebox_storage", "disks-b")
}

func TestAGuestThatIsNoTemplateIsCopied(t *testing.T) {
	s := story(t, "", vm(101, "web", options{"ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "ipconfig0": "ip=192.0.2.5/24,gw=192.0.2.1,ip6=2001:db8::5/64"}),
		vm(102, "untagged"), vm(103, "sealed", options{"tpmstate0": "local-lvm:vm-103-disk-1,size=4M,version=v2.0"}),
		container(104, "cache", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(4) + ",ip=192.0.2.6/24,type=veth"}))
	s.Manage("web", "sealed", "cache")
	s.NetBox.Post(scene.Prefixes, `{"prefix": "198.51.100.0/24"}`)
	row := s.Stage("copy", `{"source": {"clone": "web"}}`)
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~"clone-guest"`)

	s.Configure(allowAlso("clone-guest"))
	s.Stage("addressed", `{"source": {"clone": "web"}, "networks": {"net0": {"prefix": "198.51.100.0/24"}}}`)
	refused := map[string]string{`"untagged"`: "pvebox-managed", `"web", "full": false`: "full clone", `"sealed"`: "has a TPM", `"cache"`: "running container"}
	rows := map[string]scene.Row{}
	for source := range refused {
		rows[source] = s.Stage(fmt.Sprint("refused", len(rows)), `{"source": {"clone": `+source+`}}`)
	}
	s.Sync()
	for source, why := range refused {
		rows[source].Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~"+why)
	}
	expect(s, "the guests", len(s.PVE.Guests()), 6)
	booted := s.PVE.Guest(built(s, "copy", "active")).Booted["ipconfig0"]
	expect(s, "what the copy started with", booted, "ip=dhcp,ip6=auto")
	expectOptions(s, built(s, "addressed", "active"), "ipconfig0", "~ip=198.51.100.")
	expectOptions(s, 101, "ipconfig0", "~ip=192.0.2.5/24")
	s.Address("192.0.2.5").Expect("assigned_object.virtual_machine.name", "web")

	s.NetBox.Patch(s.VM("cache"), `{"status": "offline"}`)
	s.Sync()
	s.Sync()
	expectOptions(s, built(s, rows[`"cache"`].Get("name"), "active"), "net0", "~ip=dhcp")
}

func TestADiskIsMovedToAnotherStorage(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"))
	s.Manage("web", "cache")
	move := func(vm, slot, storage string) {
		s.NetBox.Patch(s.Disk(vm, slot), `{"custom_fields": {"pvebox_storage": %q}}`, storage)
		s.Sync()
	}
	move("web", "scsi0", "shared")
	expectPushes(s)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~"move-disk"`)

	s.Configure(allowAlso("move-disk"))
	s.NetBox.Patch(s.Disk("web", "scsi0"), `{"size": 65536}`)
	release := s.PVE.HoldTasks("qmmove")
	s.Once(engine.Request{})
	s.VM("web").Expect("pvebox_sync", "waiting")
	s.Quiet()
	release()
	s.Sync()
	expectPushes(s, "resize")
	expectOptions(s, 101, "scsi0", "shared:101/vm-101-disk-0.raw,size=64G")
	expect(s, "the VM's volumes", storagesOf(s, 101), "shared")
	expectText(s, "the journal", strings.Join(s.Journal("web"), "\n"), "local-lvm", "shared")

	s.Must(s.PVE.DoGuest(101, "POST", "/move_disk", options{"disk": "scsi0", "storage": "local-lvm", "delete": "1"}))
	s.Sync()
	expectPushes(s)
	s.Disk("web", "scsi0").Expect("pvebox_storage", "local-lvm")

	move("web", "scsi0", "local")
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~it has: local-lvm, shared")
	s.Must(s.PVE.DoGuest(101, "POST", "/snapshot", options{"snapname": "before"}))
	move("web", "scsi0", "shared")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~delete the guest's snapshots")
	move("web", "scsi0", "local-lvm")
	s.VM("web").Expect("pvebox_sync", "synced")

	move("cache", "rootfs", "shared")
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~Offline")
	s.NetBox.Patch(s.VM("cache"), `{"status": "offline"}`)
	s.Sync()
	expectPushes(s, "shutdown", "move_volume")
	expect(s, "the container's volumes", storagesOf(s, 102), "shared")
}

func TestAVMIsPausedAndResumed(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"), stopped(vm(103, "off")))
	s.Manage("web", "cache", "off")
	patchAll(s, func(string) string { return `"status": "paused"` })
	s.Sync()
	expectPushes(s)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~"pause"`)

	s.Configure(allowAlso("pause"))
	s.Sync()
	expectPushes(s, "suspend")
	expect(s, "the VM", s.PVE.Guest(101).Status, "paused")
	s.VM("web").Expect("status", "paused", "pvebox_sync", "synced")
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~only a VM")
	s.VM("off").Expect("pvebox_sync", "blocked", "pvebox_message", "~only a running VM")
	s.Quiet()

	s.NetBox.Patch(s.VM("web"), `{"status": "active"}`)
	s.Sync()
	expectPushes(s, "resume")
	expect(s, "the VM", s.PVE.Guest(101).Status, "running")
}

func TestUserDataReachesANewVM(t *testing.T) {
	s := story(t, "", template("shared"))
	s.Sync()
	with := func(text string) string {
		return fmt.Sprintf(`{"source": {"clone": "debian-12"}, "cloud_init": {"user": "ops", "user_data": %q}}`, text)
	}
	row := s.Stage("web", with("#cloud-config\r\nruncmd: [join hush-one]"))
	s.Stage("bare", with("runcmd: [join hush]"))
	s.Stage("broken", with("#cloud-config\nruncmd: [join hush"))
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~"user-data"`)
	s.VM("bare").Expect("pvebox_sync", "blocked", "pvebox_message", "~first line must be")
	s.VM("broken").Expect("pvebox_sync", "blocked", "pvebox_message", "~not valid YAML")

	s.Configure(allowAlso("user-data"))
	told := fmt.Sprint(s.Plan(), s.Sync())
	web := built(s, "web", "active")
	expectText(s, "the ISO", seedOf(s.PVE.Guest(web)), "#cloud-config\nruncmd: [join hush-one]\n", "vendor-data", "name: ops")
	s.Quiet()

	s.Configure(allowAlso())
	s.Intend(row, with("#!/bin/sh\njoin hush-two"))
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~"user-data"`)
	s.Configure(allowAlso("user-data"))
	told += fmt.Sprint(s.Sync(), s.Journal("web"), s.Journal("broken"), row.Again().Get("custom_fields"))
	expectText(s, "the next ISO", seedOf(s.PVE.Guest(web)), "join hush-two")
	expect(s, "whether the text was repeated", strings.Contains(told, "hush"), false)
}

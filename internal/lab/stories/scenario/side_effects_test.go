package scenario

import (
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func TestAnOptionThatProxmoxRequiresIsNeverDeleted(t *testing.T) {
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{
		Guests: []pvesim.Guest{container(101, "cache")}, Files: []pvesim.File{{VolID: "local:vztmpl/debian-12.tar.zst"}},
	}})
	s.Manage("cache")
	s.NetBox.Patch(s.Intend(s.VM("cache"), `{"ostype": null}`), `{"memory": 2048}`)
	s.Stage("new", `{"source": {"template": "debian-12.tar.zst"}, "storage": "local-lvm", "ostype": null}`)
	s.Sync()
	expectPushes(s, "config")
	expectOptions(s, 101, "memory", "2048", "ostype", "debian")
	for _, name := range []string{"cache", "new"} {
		s.VM(name).Expect("pvebox_sync", "blocked", "pvebox_message", "~ostype: Proxmox needs a value")
	}
}

func TestARemovedNICAwaitsNoRestart(t *testing.T) {
	s := story(t, "", container(101, "cache"), vm(102, "web", options{"ide2": "local-lvm:vm-102-cloudinit,media=cdrom", "ipconfig0": "ip6=dhcp"}))
	s.Manage("cache", "web")
	s.NetBox.Patch(s.Interface("cache", "net0"), `{"custom_fields": {"pvebox_bridge": "vmbr1"}}`)
	s.Intend(s.VM("web"), `{"networks": {"net0": {"ip6": "auto"}}}`)
	s.Sync()
	for _, name := range []string{"cache", "web"} {
		s.Intend(s.VM(name).Expect("pvebox_sync", "pending-reboot"), `{"networks": {"net0": null}}`)
	}
	s.Sync()
	s.VM("cache").Expect("pvebox_sync", "synced")
	s.VM("web").Expect("pvebox_sync", "synced")
}

func TestWhatProxmoxAddsToAWriteHoldsNoRestart(t *testing.T) {
	booting := options{"boot": "order=scsi0;net0"}
	s := story(t, allowAll, vm(101, "unplugged", booting), vm(102, "cd", booting), vm(103, "windows"))
	s.Manage("unplugged", "cd", "windows")
	s.Intend(s.VM("unplugged"), `{"networks": {"net0": null}, "cpu": "host"}`)
	s.Intend(s.VM("cd"), `{"disks": {"ide2": {"iso": "none"}}}`)
	s.Intend(s.VM("windows"), `{"ostype": "win11"}`)
	expectHealthy(s, s.Sync())
	for vmid := 101; vmid <= 103; vmid++ {
		expect(s, "the restarts", s.PVE.Guest(vmid).Restarts, 1)
	}
}

func TestANewVMBootsFromItsSource(t *testing.T) {
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{Files: []pvesim.File{
		{VolID: "local:iso/installer.iso"}, {VolID: "local:iso/drivers.iso"}, {VolID: "local:import/debian.qcow2"},
	}}})
	s.Sync()
	const drivers = `{"iso": "local:iso/drivers.iso"}`
	contexts := map[string]string{
		"second-iso": `"disks": {"ide0": ` + drivers + `}`,
		"third-iso":  `"disks": {"ide0": ` + drivers + `, "ide2": ` + drivers + `}`,
		"no-ide2":    `"disks": {"ide2": null}`,
		"cloud-init": `"cloud_init": {"user": "ops"}`,
	}
	for name, more := range contexts {
		s.Stage(name, `{"source": {"iso": "installer.iso"}, "storage": "local-lvm", `+more+`}`)
	}
	image := s.Stage("image", `{"source": {"image": "debian.qcow2"}, "storage": "local-lvm"}`)
	for _, slot := range []string{"virtio0", "scsi1"} {
		s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": %q, "size": 4096}`, image, slot)
	}
	s.Sync()
	for name := range contexts {
		config := s.PVE.Guest(built(s, name, "active")).Config
		order := strings.Split(config["boot"], ";")
		expect(s, "the first to boot in "+name, order[0], "order=scsi0")
		expectText(s, "the second to boot in "+name, config[order[1]], "installer.iso")
	}
	expectOptions(s, built(s, "image", "active"), "boot", "order=virtio0;net0")
}

func TestACloneSourceThatIsNoTemplateIsCalledSo(t *testing.T) {
	s := story(t, "", vm(101, "golden"), vm(102, "debian-12"), template("shared"))
	s.Sync()
	s.Stage("wrong", `{"source": {"clone": "golden"}}`)
	s.Stage("right", `{"source": {"clone": "debian-12"}}`)
	s.Sync()
	s.VM("wrong").Expect("pvebox_sync", "blocked", "pvebox_message", "~the guest 101 is not a template")
	built(s, "right", "active")
}

func TestAGatewayOutsideTheSubnetIsKept(t *testing.T) {
	s := story(t, "",
		container(101, "cache", options{"net0": "name=eth0,bridge=vmbr0,gw=192.0.2.254,hwaddr=" + mac(1) + ",ip=198.51.100.10/32,type=veth"}),
		stopped(vm(102, "web", options{"ide2": "local-lvm:vm-102-cloudinit,media=cdrom", "ipconfig0": "ip=198.51.100.20/32,gw=192.0.2.254"})))
	s.Manage("cache", "web")
	s.NetBox.Patch(s.Address("198.51.100.10"), `{"address": "198.51.100.11/32"}`)
	s.NetBox.Patch(s.Address("198.51.100.20"), `{"address": "198.51.100.21/32"}`)
	expectHealthy(s, s.Sync())
	expectOptions(s, 101, "net0", "~ip=198.51.100.11/32", "net0", "~gw=192.0.2.254")
	expectOptions(s, 102, "ipconfig0", "ip=198.51.100.21/32,gw=192.0.2.254")
}

func TestAnAddressThatWouldLoseItsGatewayIsHeld(t *testing.T) {
	s := story(t, "", container(101, "cache", options{"net0": "name=eth0,bridge=vmbr0,gw=192.0.2.1,hwaddr=" + mac(1) + ",ip=192.0.2.10/24,type=veth"}))
	s.Manage("cache")
	s.NetBox.Patch(s.Address("192.0.2.10"), `{"address": "198.51.100.10/24"}`)
	s.Sync()
	expectPushes(s)
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~fill in Gateway on that prefix")

	s.NetBox.Post(scene.Prefixes, `{"prefix": "198.51.100.0/24", "custom_fields": {"pvebox_gateway": "198.51.100.1"}}`)
	expectHealthy(s, s.Sync())
	expectOptions(s, 101, "net0", "~ip=198.51.100.10/24", "net0", "~gw=198.51.100.1")
}

func TestTheBalloonFollowsMemoryDown(t *testing.T) {
	full := options{"memory": "8192", "balloon": "8192"}
	s := story(t, "", stopped(vm(101, "follows", full)), stopped(vm(102, "small", full, options{"balloon": "1024"})),
		stopped(vm(103, "set", full)), stopped(vm(104, "removed", full)))
	names := []string{"follows", "small", "set", "removed"}
	s.Manage(names...)
	s.Intend(s.VM("set"), `{"balloon": 2048}`)
	s.Intend(s.VM("removed"), `{"balloon": null}`)
	for _, name := range names {
		s.NetBox.Patch(s.VM(name), `{"memory": 4096}`)
	}
	expectHealthy(s, s.Sync())
	for i, balloon := range []string{"4096", "1024", "2048", ""} {
		expectOptions(s, 101+i, "memory", "4096", "balloon", balloon)
	}
	expectText(s, "the journal", strings.Join(s.Journal("follows"), "\n"), "`balloon`: `8192` → `4096`")
}

package scenario

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestEachCellOfTheMergeTable(t *testing.T) {
	// All start at 2048. Each cell gives Proxmox's memory, NetBox's, the status and the number of journal entries.
	rows := []struct {
		name, proxmox, netbox string
		lost                  bool
		revert, adopt, report string
	}{
		{"neither", "", "", false, "2048 2048 synced 0", "2048 2048 synced 0", "2048 2048 synced 0"},
		{"same", "4096", "4096", false, "4096 4096 synced 0", "4096 4096 synced 0", "4096 4096 synced 0"},
		{"netbox", "", "8192", false, "8192 8192 synced 1", "8192 8192 synced 1", "8192 8192 synced 1"},
		{"proxmox", "4096", "", false, "2048 2048 synced 1", "4096 4096 synced 0", "4096 2048 drifted 1"},
		{"both", "4096", "8192", false, "8192 8192 synced 1", "4096 8192 conflict 1", "4096 8192 conflict 1"},
		{"lost", "4096", "", true, "4096 2048 conflict 1", "4096 2048 conflict 1", "4096 2048 conflict 1"},
	}
	var guests []pvesim.Guest
	for _, row := range rows {
		for _, policy := range model.Policies {
			guests = append(guests, stopped(vm(101+len(guests), row.name+"-"+string(policy))))
		}
	}
	s := story(t, "", guests...)
	each := func(f func(vmid, row int, name string, policy model.Policy)) {
		for i, g := range guests {
			f(g.VMID, i/3, g.Config["name"], model.Policies[i%3])
		}
	}
	s.Sync()
	each(func(_, _ int, name string, policy model.Policy) {
		if policy != model.Revert {
			s.Intend(s.VM(name), fmt.Sprintf(`{"on_drift": %q}`, policy))
		}
	})
	tagAll(s, s.NetBox.List(scene.VMs, ""))
	s.Sync()
	each(func(vmid, i int, name string, _ model.Policy) {
		if rows[i].proxmox != "" {
			s.Must(s.PVE.Set(vmid, options{"memory": rows[i].proxmox}))
		}
		if rows[i].netbox != "" {
			s.NetBox.Patch(s.VM(name), `{"memory": %s}`, rows[i].netbox)
		}
		if rows[i].lost {
			s.NetBox.Patch(s.VM(name), `{"custom_fields": {"pvebox_state": null}}`)
		}
	})
	s.Sync()
	s.Quiet()
	each(func(vmid, i int, name string, policy model.Policy) {
		row := s.VM(name)
		want := map[model.Policy]string{model.Revert: rows[i].revert, model.Adopt: rows[i].adopt, model.ReportOnly: rows[i].report}[policy]
		expect(s, name, fmt.Sprint(s.PVE.Guest(vmid).Config["memory"], " ", row.Get("memory"), " ", row.Get("pvebox_sync"), " ", len(s.Journal(name))), want)
	})
	expectText(s, "the revert's entry", s.Journal("both-revert")[0], "memory", "4096", "8192", "drift reverted")

	s.Resolve("qemu/114", model.NetBox)
	s.Resolve("qemu/115", model.Proxmox)
	expectOptions(s, 114, "memory", "8192")
	s.VM("both-adopt").Expect("pvebox_sync", "synced")
	s.VM("both-report").Expect("pvebox_sync", "synced", "memory", "4096")
	s.NetBox.Patch(s.VM("lost-revert"), `{"memory": 4096}`)
	s.Sync()
	s.VM("lost-revert").Expect("pvebox_sync", "synced", "pvebox_message", "")
}

func TestOnlyTheTagLetsAnEditThrough(t *testing.T) {
	scene.Core(t)
	tagged := options{"net0": "virtio=" + mac(1) + ",bridge=vmbr1,firewall=1,tag=10"}
	s := story(t, "", vm(101, "managed", tagged), vm(102, "plain", options{"net0": "virtio=" + mac(2) + ",bridge=vmbr1,tag=10"}))
	s.Manage("managed")
	vlan := s.NetBox.Post(scene.VLANs, `{"vid": 20, "name": "servers"}`)
	for _, name := range []string{"managed", "plain"} {
		s.NetBox.Patch(s.VM(name), `{"memory": 4096}`)
		s.NetBox.Patch(s.Interface(name, "net0"), `{"untagged_vlan": %s}`, vlan)
	}
	plan := fmt.Sprintf("%+v", s.Plan().Changes)
	expectText(s, "the plan", plan, "Name:memory Old:2048 New:4096 Class:in-place-reboot Restart:true", "Name:net0.vlan Old:10 New:20 Class:in-place Restart:false")
	s.Sync()
	expectPushes(s, "config")
	expectOptions(s, 101, "memory", "4096", "net0", "virtio="+mac(1)+",bridge=vmbr1,firewall=1,tag=20")
	s.VM("plain").Expect("memory", "2048")
	s.Interface("plain", "net0").Expect("untagged_vlan.vid", "10")

	s.Configure(allow("configure", "power", "create", "migrate", "destroy") + "\n")
	plain := s.NetBox.Tag(s.Intend(s.VM("plain"), `{"protection": true, "networks": {"net0": null}}`), model.TagDestroy)
	s.NetBox.Patch(plain, `{"name": "other", "status": "decommissioning", "vcpus": 8, "device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "scsi1", "size": 1024}`, plain)
	s.Assign(s.Interface("other", "net0"), "192.0.2.9/24")
	s.Sync()
	expectPushes(s)
	plain.Again().Expect("name", "plain", "status", "decommissioning", "vcpus", "2", "device.name", "pve1")
}

func TestAStaleRowRevertsNothingWhenItIsTagged(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web", options{"description": "Proxmox's"})))
	s.Sync()
	s.NetBox.Patch(s.VM("web"), `{"comments": "People's"}`)
	s.NetBox.Tag(s.VM("web"), "only-here")
	s.Assign(s.Interface("web", "net0"), "192.0.2.9/24")
	stale := s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "scsi3", "size": 1024}`, s.VM("web"))
	s.Sync()

	s.Must(s.PVE.Set(101, options{"memory": "4096", "cores": "3", "net0": "virtio=" + mac(1) + ",bridge=vmbr1"}))
	s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), model.TagManaged), `{"vcpus": 5}`)
	s.Sync()
	expectPushes(s)
	s.VM("web").Expect("memory", "4096", "vcpus", "5", "comments", "People's", "pvebox_sync", "conflict", "pvebox_message", "~scsi3")
	s.Interface("web", "net0").Expect("pvebox_bridge", "vmbr1")
	s.Quiet()

	s.Resolve("qemu/101", model.NetBox)
	expectOptions(s, 101, "cores", "5", "scsi3", "~size=1G", "description", "Proxmox's")
	stale.Again().Expect("pvebox_storage", "local-lvm")
}

func TestPoliciesByFieldAndForOnePass(t *testing.T) {
	s := story(t, "push: {on_drift: report}", vm(101, "web"))
	s.Manage("web")
	s.Intend(s.VM("web"), `{"protection": true, "on_drift": {"default": "revert", "memory": "adopt", "protection": "adopt"}}`)
	s.Sync()
	s.Must(s.PVE.Power(101, pvesim.Shutdown))
	s.Must(s.PVE.Set(101, options{"memory": "4096", "cores": "4", "protection": "0", "tags": "stray"}))
	s.Must(s.PVE.Migrate(101, "pve2"))
	s.Sync()
	expectOptions(s, 101, "memory", "4096", "cores", "2", "protection", "0", "tags", "")
	s.VM("web").Expect("memory", "4096", "status", "offline", "device.name", "pve2", "pvebox_sync", "drifted", "pvebox_message", "~protection")

	explained, err := s.Engine().Explain(context.Background(), s.Engine().Clusters()[0], "WEB")
	s.Must(err)
	expectText(s, "the explanation", fmt.Sprintf("%+v", explained.Fields), "{Name:protection Proxmox:0 NetBox:1 Baseline:1 Owner:intent Next:hold: drifted ")

	// As after restoring NetBox from a backup.
	s.Must(s.PVE.Set(101, options{"cores": "8"}))
	s.SyncWith(engine.Request{OnDrift: model.Adopt})
	expectPushes(s)
	s.VM("web").Expect("vcpus", "8")
}

func TestWhatIsNotAllowedIsBlocked(t *testing.T) {
	s := story(t, allow(), vm(101, "web"), template("shared"))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"memory": 4096, "status": "offline", "device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	s.Stage("new", `{"source": {"clone": "debian-12"}}`)
	s.Sync()
	expectPushes(s)
	s.VM("new").Expect("pvebox_sync", "blocked", "pvebox_message", `~"create"`)
	expectText(s, "the message", s.VM("web").Expect("pvebox_sync", "blocked", "memory", "4096").Get("pvebox_message"), `"configure"`, `"power"`, `"migrate"`)
	s.Quiet()

	s.Configure(allowAll)
	s.Sync()
	g := s.PVE.Guest(101)
	expect(s, "the guest", fmt.Sprint(g.Config["memory"], " ", g.Status, " ", g.Node), "4096 stopped pve2")
}

func TestAWrongContextHoldsItsObjectAlone(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"))
	s.Manage("web", "cache")
	s.NetBox.Post("extras/config-contexts", `{"name": "site", "data": {"proxmox": {"ostype": "l26", "swap": "1 GiB", "qemu": {"protection": true}}}}`)
	s.NetBox.Patch(s.Intend(s.VM("web"), `{"protecton": true, "extra": {"hookscript": "x"}, "cloud_init": {"password": "hunter2"}}`), `{"memory": 4096}`)
	s.Sync()
	expectPushes(s, "config")
	expectOptions(s, 102, "swap", "1024", "ostype", "debian", "protection", "")
	message := s.VM("web").Expect("pvebox_sync", "blocked").Get("pvebox_message")
	expectText(s, "the message", message, `proxmox.protecton: unknown key; did you mean "protection"?`, "proxmox.extra.hookscript", "secret:NAME")
	expect(s, "whether the message repeats the password", strings.Contains(message, "hunter2"), false)

	s.Intend(s.VM("web"), `{"name": "web", "url": "https://pve/", "id": 101, "node": "pve1", "type": "qemu", "memory": "2 GB", "disk": "32 GB", "vcpu": 2}`)
	s.Sync()
	expectOptions(s, 101, "memory", "4096", "protection", "1")
}

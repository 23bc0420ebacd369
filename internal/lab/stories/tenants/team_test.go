package tenants

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// team is a scene with the tenants a and b, and a user of a.
type team struct {
	*scene.Scene
	*user
	a, b, managed, cluster scene.Row
}

// vm is a running VM with 2 vCPUs, 2 GiB of memory and 32 GiB of disk.
func vm(vmid int, name string) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Running: true, Config: pvesim.Options{
		"name": name, "memory": "2048", "cores": "2", "smbios1": fmt.Sprintf("uuid=00000000-0000-4000-8000-%012d", vmid),
		"net0": fmt.Sprintf("virtio=BC:24:11:00:%02X:%02X,bridge=vmbr1", vmid/256, vmid%256), "scsi0": fmt.Sprintf("local-lvm:vm-%d-disk-0,size=32G", vmid),
	}}
}

func container(vmid int, name string) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Kind: pvesim.LXC, Running: true, Config: pvesim.Options{
		"hostname": name, "memory": "1024", "cores": "1", "ostype": "debian", "unprivileged": "1",
		"net0": fmt.Sprintf("name=eth0,bridge=vmbr1,hwaddr=BC:24:11:00:00:%02X,type=veth", vmid), "rootfs": fmt.Sprintf("local-lvm:vm-%d-disk-0,size=8G", vmid),
	}}
}

func template(vmid int, name string) pvesim.Guest {
	g := vm(vmid, name)
	g.Running, g.Config["template"], g.Config["scsi0"] = false, "1", fmt.Sprintf("local-lvm:base-%d-disk-0,size=4G", vmid)
	return g
}

// start mirrors the clusters. An operator then gives each guest whose name starts with "a-" or "b-" to that tenant, and tags it.
func start(t *testing.T, o scene.Options) *team {
	t.Helper()
	t.Parallel()
	s := &team{Scene: scene.Start(t, o)}
	s.a, s.b = s.NetBox.Named("tenancy/tenants", "Team A"), s.NetBox.Named("tenancy/tenants", "Team B")
	s.Sync()
	s.managed, s.cluster = s.NetBox.One(scene.Tags, "slug="+model.TagManaged), s.NetBox.One(scene.Clusters, "name=lab")
	for _, row := range s.NetBox.List(scene.VMs, "") {
		if tenant, ok := map[string]scene.Row{"a-": s.a, "b-": s.b}[row.Get("name")[:2]]; ok {
			s.NetBox.Patch(row, `{"tenant": %s, "tags": [%s, {"slug": %q}]}`, tenant, s.managed, model.TagOwn)
		}
	}
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.user = newUser(s.Scene, s.a)
	return s
}

func hosting(config string, guests ...pvesim.Guest) scene.Options {
	return scene.Options{Config: config, Proxmox: pvesim.Spec{Guests: guests}}
}

// order stages a guest of the tenant a. More fields may follow the context.
func (s *team) order(name, context string, more ...string) {
	s.T.Helper()
	s.add(scene.VMs, `{"name": %q, "cluster": %s, "tenant": %s, "status": "staged", "tags": [%s], "local_context_data": {"proxmox": %s}%s}`,
		name, s.cluster, s.a, s.managed, context, strings.Join(append([]string{""}, more...), ", "))
}

func (s *team) intend(name, context string) {
	s.T.Helper()
	s.edit(s.VM(name), `{"local_context_data": {"proxmox": %s}}`, context)
}

func (s *team) expectBlocked(name, message string) {
	s.T.Helper()
	s.VM(name).Expect("pvebox_sync", "blocked", "pvebox_message", "~"+message)
}

// expectUse checks what the tenant a uses in all clusters, by the first one's next pass.
func (s *team) expectUse(want model.Use) {
	s.T.Helper()
	for _, tenant := range s.Sync().Tenants {
		if tenant.Name == "team-a" && tenant.Total == want {
			return
		}
	}
	s.T.Errorf("the tenants use %+v, want %+v of team-a", s.Plan().Tenants, want)
}

const cloneDebian = `{"source": {"clone": "debian"}}`

package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/intent"
)

// fieldCase sets one field from NetBox, on a stopped guest of its own.
type fieldCase struct {
	name  string
	guest pvesim.Guest
	edit  func(s *scene.Scene, vm string)
	// check looks at the simulator, and returns what is wrong.
	check func(s *scene.Scene, g pvesim.GuestState) string
	// held is part of the message of a field that is never pushed.
	held string
}

func subject(kind model.Kind, vmid int) pvesim.Guest {
	name := fmt.Sprintf("g%d", vmid)
	if kind == model.KindLXC {
		return stopped(container(vmid, name, options{"mp0": fmt.Sprintf("local-lvm:vm-%d-disk-1,mp=/data,size=1G", vmid)}))
	}
	return stopped(vm(vmid, name, options{"ide2": fmt.Sprintf("local-lvm:vm-%d-cloudinit,media=cdrom", vmid), "scsihw": "virtio-scsi-single"}))
}

func has(option, part string) func(*scene.Scene, pvesim.GuestState) string {
	return func(_ *scene.Scene, g pvesim.GuestState) string {
		value, set := g.Config[option]
		if part == "" && set || !strings.Contains(value, part) {
			return fmt.Sprintf("%s is %q, want %q in it", option, value, part)
		}
		return ""
	}
}

func holds(what string, ok func(pvesim.GuestState) bool) func(*scene.Scene, pvesim.GuestState) string {
	return func(_ *scene.Scene, g pvesim.GuestState) string {
		if ok(g) {
			return ""
		}
		return "want " + what
	}
}

// nativeCases has a case for each field on a guest's rows that has a class.
func nativeCases(kind model.Kind) map[string]fieldCase {
	pick := func(vm, container string) string {
		return map[model.Kind]string{model.KindQEMU: vm, model.KindLXC: container}[kind]
	}
	row := func(body string) func(*scene.Scene, string) {
		return func(s *scene.Scene, vm string) { s.NetBox.Patch(s.VM(vm), "%s", body) }
	}
	nic := func(body string) func(*scene.Scene, string) {
		return func(s *scene.Scene, vm string) { s.NetBox.Patch(s.Interface(vm, "net0"), "%s", body) }
	}
	boot, ip := pick("scsi0", "rootfs"), pick("ipconfig0", "net0")
	disk := func(body string) func(*scene.Scene, string) {
		return func(s *scene.Scene, vm string) { s.NetBox.Patch(s.Disk(vm, boot), "%s", body) }
	}
	return map[string]fieldCase{
		"name":          {edit: row(`{"name": "renamed.example.net"}`), check: has(pick("name", "hostname"), "renamed.example.net")},
		"vmid":          {edit: row(`{"custom_fields": {"pvebox_vmid": 9999}}`), held: "another VMID is another guest"},
		"kind":          {edit: row(`{"custom_fields": {"pvebox_kind": "` + string(kind) + `-template"}}`), check: has("template", "1")},
		"status":        {edit: row(`{"status": "active"}`), check: holds("it running", func(g pvesim.GuestState) bool { return g.Status == "running" })},
		"vcpus":         {edit: row(`{"vcpus": 6}`), check: has("cores", "6")},
		"memory":        {edit: row(`{"memory": 3072}`), check: has("memory", "3072")},
		"start_on_boot": {edit: row(`{"start_on_boot": "on"}`), check: has("onboot", "1")},
		"comments":      {edit: row(`{"comments": "One, two = three\r\n\r\n# four"}`), check: has("description", "One, two = three\n\n# four")},
		"pool":          {edit: row(`{"custom_fields": {"pvebox_pool": "shop"}}`), check: holds("it in the pool", func(g pvesim.GuestState) bool { return g.Pool == "shop" })},
		"tags":          {edit: func(s *scene.Scene, vm string) { s.NetBox.Tag(s.VM(vm), "gamma", "beta", "alpha") }, check: has("tags", "alpha;beta;gamma")},
		"device": {
			edit: func(s *scene.Scene, vm string) {
				s.NetBox.Patch(s.VM(vm), `{"device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
			},
			check: holds("it on pve2", func(g pvesim.GuestState) bool { return g.Node == pick("pve2", "pve1") }), held: pick("", "pct migrate"),
		},
		"bridge":  {edit: nic(`{"custom_fields": {"pvebox_bridge": "vmbr1"}}`), check: has("net0", "bridge=vmbr1")},
		"mtu":     {edit: nic(`{"mtu": 1400}`), check: has("net0", "mtu=1400")},
		"enabled": {edit: nic(`{"enabled": false}`), check: has("net0", "link_down=1")},
		"mac":     {edit: nic(`{"mac_address": "02:00:00:00:00:0a"}`), check: has("net0", "02:00:00:00:00:0A")},
		"vlan": {
			edit: func(s *scene.Scene, vm string) {
				vlan := func(vid int) scene.Row { return s.NetBox.Post(scene.VLANs, `{"vid": %d, "name": "v%[1]d"}`, vid) }
				s.NetBox.Patch(s.Interface(vm, "net0"), `{"mode": "tagged", "untagged_vlan": %s, "tagged_vlans": [%s, %s]}`, vlan(5), vlan(11), vlan(10))
			},
			check: has("net0", pick("tag=5,trunks=10-11", "tag=5,trunks=10;11")),
		},
		"ip": {
			edit: func(s *scene.Scene, vm string) {
				s.NetBox.Post(scene.Prefixes, `{"prefix": "198.51.100.0/24", "custom_fields": {"pvebox_gateway": "198.51.100.1"}}`)
				s.Assign(s.Interface(vm, "net0"), "198.51.100.9/24")
			},
			check: func(s *scene.Scene, g pvesim.GuestState) string {
				return has(ip, "ip=198.51.100.9/24")(s, g) + has(ip, "gw=198.51.100.1")(s, g)
			},
		},
		"ip6":     {edit: func(s *scene.Scene, vm string) { s.Assign(s.Interface(vm, "net0"), "2001:db8:9::9/64") }, check: has(ip, "ip6=2001:db8:9::9/64")},
		"size":    {edit: disk(`{"size": 40960}`), check: has(boot, "size=40G")},
		"storage": {edit: disk(`{"custom_fields": {"pvebox_storage": "shared"}}`), check: has(boot, "local-lvm:"), held: `add "move-disk"`},
	}
}

// nest puts a JSON value at a dotted path.
func nest(path, value string) string {
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		value = fmt.Sprintf(`{%q: %s}`, key, value)
	}
	return value
}

// optionCase sets a key of the context to its sample.
func optionCase(t *testing.T, o intent.Option, g pvesim.Guest, kind model.Kind) fieldCase {
	name := o.Name(o.Slot)
	value, err := o.Read([]byte(o.Sample))
	if err != nil {
		t.Fatalf("the sample of %s: %v", name, err)
	}
	context, target := nest(name, o.Sample), intent.Setting{Option: &o, Slot: o.Slot}.Target()
	c := fieldCase{name: name, guest: g, check: has(target, value)}
	switch {
	case o.Type == intent.Removal && o.Slot != "net0":
		g.Config[o.Slot] = map[model.Kind]string{model.KindQEMU: "none,media=cdrom", model.KindLXC: "/tank/old,mp=/old"}[kind]
	case o.Type == intent.Keys:
		c.check = has(target, proxmox.EncodeSSHKeys(value))
	case o.Type == intent.SecretName:
		c.check = holds("the password", func(g pvesim.GuestState) bool { return g.Password == "correct horse" })
	case o.Path == "disks.*.cloud_init":
		delete(g.Config, "ide2")
		c.check = has(target, "cloudinit")
	case o.Path == "mounts.*.host_path":
		context = `{"mounts": {"mp1": {"host_path": "/tank/./media/", "path": "/media"}}}`
	case o.Path == "unprivileged":
		c.check, c.held = has(target, "1"), "fixed when a guest is created"
	case o.Part == "discard":
		c.check = has(target, "discard=on")
	case o.Part == "model":
		c.check = has(target, value+"="+mac(g.VMID-100))
	case o.Part != "":
		c.check = has(target, o.Part+"="+value)
	}
	if static := map[string]string{"gw": "ip=192.0.2.%d/24", "gw6": "ip6=2001:db8::%d/64"}[o.Part]; static != "" {
		g.Config[target] = strings.TrimPrefix(g.Config[target]+","+fmt.Sprintf(static, g.VMID-100), ",")
	}
	c.edit = func(s *scene.Scene, vm string) { s.Intend(s.VM(vm), context) }
	return c
}

func fieldCases(t *testing.T, kind model.Kind) []fieldCase {
	var cases []fieldCase
	next := func() pvesim.Guest { return subject(kind, 101+len(cases)) }
	tables, natives := guest.Describe(kind), nativeCases(kind)
	for _, column := range slices.DeleteFunc(slices.Concat(tables.Machine, tables.Interface, tables.Disk), func(c resource.Column) bool { return c.Class == "" }) {
		c, ok := natives[column.Name]
		if !ok {
			t.Fatalf("the field %s has no case", column.Name)
		}
		c.name, c.guest = column.Name, next()
		cases = append(cases, c)
	}
	for _, o := range intent.Options {
		// The key onboot counts only on a NetBox that has no field for it.
		if o.For(kind) && !o.IsDirective() && o.Key != "onboot" {
			cases = append(cases, optionCase(t, o, next(), kind))
		}
	}
	return cases
}

func TestEveryFieldReachesProxmox(t *testing.T) {
	for _, kind := range []model.Kind{model.KindQEMU, model.KindLXC} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			cases := fieldCases(t, kind)
			spec := pvesim.Spec{Pools: []pvesim.Pool{{ID: "shop"}}, Files: []pvesim.File{{VolID: "local:iso/debian-12.iso"}}}
			for _, c := range cases {
				spec.Guests = append(spec.Guests, c.guest)
			}
			s := scene.Start(t, scene.Options{Proxmox: spec, Config: allowAll + "\nsecrets: {ops: correct horse}\nguards: {max_changed: 1000}"})
			s.AsRoot()
			s.Sync()
			rows := s.NetBox.List(scene.VMs, "")
			tagAll(s, rows)
			s.Sync()
			for _, c := range cases {
				c.edit(s, cmp.Or(c.guest.Config["name"], c.guest.Config["hostname"]))
			}
			s.Sync()
			for i, row := range s.NetBox.List(scene.VMs, "") {
				c := cases[slices.IndexFunc(cases, func(c fieldCase) bool { return fmt.Sprint(c.guest.VMID) == rows[i].Get("pvebox_vmid") })]
				if c.check != nil {
					if wrong := c.check(s, s.PVE.Guest(c.guest.VMID)); wrong != "" {
						t.Errorf("%s: %s", c.name, wrong)
					}
				}
				status, message := row.Get("pvebox_sync"), row.Get("pvebox_message")
				if status != map[bool]string{true: "synced", false: "blocked"}[c.held == ""] || !strings.Contains(message, c.held) {
					t.Errorf("%s: the row is %s: %s", c.name, status, message)
				}
			}
			if state := fmt.Sprint(scene.Column(s.NetBox.List(scene.VMs, ""), "custom_fields")); strings.Contains(state, "correct horse") {
				t.Error("the password is in NetBox")
			}
		})
	}
}

// tagAll tags rows as managed in one request.
func tagAll(s *scene.Scene, rows []scene.Row) {
	s.T.Helper()
	items := make([]string, len(rows))
	for i, row := range rows {
		items[i] = fmt.Sprintf(`{"id": %s, "add_tags": [{"slug": %q}]}`, row, model.TagManaged)
	}
	if status, reply := s.NetBox.Try("PATCH", scene.VMs+"/", "["+strings.Join(items, ",")+"]"); status != 200 {
		s.T.Fatalf("tagging: %d %s", status, reply)
	}
}

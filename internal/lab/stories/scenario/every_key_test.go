package scenario

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/definition"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/intent"
)

// origin is one way for a row to come by its guest.
type origin struct {
	name string
	kind model.Kind
	// source is the context's, with # for the VMID. It is empty for a guest that exists, and for a definition.
	source string
	// unmet matches the keys that cannot take effect here, as "path" or "path=null". All others must.
	unmet string
}

const (
	downloadKeys = `source\.(checksum|checksum_algorithm|compression|verify_certificates)`
	cloneKeys    = `source\.(full|linked)`
	// A guest that exists is not built, and a container takes its keys and password only then.
	existingVM        = `source\..*|start|cloud_init\.(packages|user_data|drive)`
	existingContainer = `source\..*|start|unprivileged(=null)?|cloud_init\.(ssh_keys|password)|ostype=null`
	clonedVM          = `source\.(iso|image|url|storage|clone=null)|` + downloadKeys + `|cloud_init\.drive`
	clonedContainer   = `source\.(template|url|storage|clone=null)|` + downloadKeys + `|unprivileged(=null)?|cloud_init\.(ssh_keys|password)|ostype=null|mounts\.\*\.quota`
	fromISO           = `source\.(clone|image|iso=null)|` + cloneKeys
	fromImage         = `source\.(clone|iso|image=null|compression)|` + cloneKeys
	fromTemplate      = `source\.(clone|template=null)|` + cloneKeys + `|ostype=null|mounts\.\*\.quota`
	// unmetAnywhere are what a disk or Proxmox cannot do without, what pvebox never removes, and what NetBox has a field for.
	unmetAnywhere = `onboot(=null)?|storage=null|networks\.\*\.(model|name)=null|mounts\.\*\.path=null|disks\.(efidisk0|tpmstate0)\..*=null`
)

var origins = []origin{
	{"stopped", model.KindQEMU, "", existingVM},
	{"running", model.KindQEMU, "", existingVM},
	{"bare", model.KindQEMU, "", existingVM + `|(networks\.\*|disks\.\*|cloud_init)\.\w+|nameserver|searchdomain|cicustom|boot`},
	{"clone", model.KindQEMU, `{"clone": "base-#"}`, clonedVM},
	{"linked", model.KindQEMU, `{"clone": "base-#", "full": false}`, clonedVM + `|source\.linked=null`},
	{"definition", model.KindQEMU, "", clonedVM + `|source\.(iso|image)|cicustom|disks\.\*\.cloud_init`},
	{"iso", model.KindQEMU, `{"iso": "debian-12.iso"}`, fromISO + `|` + downloadKeys},
	{"iso-url", model.KindQEMU, `{"iso": "file-#.iso", "url": "https://example.net/#"}`, fromISO + `|source\.url=null`},
	{"image", model.KindQEMU, `{"image": "debian-12.qcow2"}`, fromImage + `|` + downloadKeys},
	{"image-url", model.KindQEMU, `{"image": "file-#.qcow2", "url": "https://example.net/#"}`, fromImage + `|source\.url=null`},

	{"stopped", model.KindLXC, "", existingContainer},
	{"running", model.KindLXC, "", existingContainer},
	{"bare", model.KindLXC, "", existingContainer + `|(networks|mounts)\.\*\.\w+`},
	{"clone", model.KindLXC, `{"clone": "base-#"}`, clonedContainer},
	{"linked", model.KindLXC, `{"clone": "base-#", "full": false}`, clonedContainer},
	{"template", model.KindLXC, `{"template": "debian-11.tar.zst"}`, fromTemplate + `|` + downloadKeys},
	{"template-url", model.KindLXC, `{"template": "file-#.tar.zst", "url": "https://example.net/#"}`, fromTemplate + `|source\.url=null`},
	{"appliance", model.KindLXC, `{"template": "debian-12-standard"}`, fromTemplate + `|` + downloadKeys},
}

func (o origin) exists() bool { return o.source == "" && o.name != "definition" }

// downloads reports whether a file is fetched first. From then on the build is like that
// from a file on the node, so only the keys that steer pvebox are tried again.
func (o origin) downloads() bool { return strings.Contains(o.source, "url") || o.name == "appliance" }

func (o origin) clones() bool { return strings.Contains(o.source, "clone") }

// keyCase is one key of the context, with its sample or null, on a guest of its own.
type keyCase struct {
	origin
	option intent.Option
	null   bool
	vmid   int
	// from is the guest, or the template that it is cloned from.
	from    pvesim.Guest
	context json.RawMessage
	// disk and port name rows that the key needs.
	disk, port string
	// met looks at the simulator.
	met func(*scene.Scene, pvesim.GuestState) bool
}

func (c *keyCase) key() string { return c.option.Name(c.option.Slot) }

func (c *keyCase) String() string {
	if c.null {
		return c.option.Path + "=null"
	}
	return c.option.Path
}

func (c *keyCase) target() string {
	return intent.Setting{Option: &c.option, Slot: c.option.Slot}.Target()
}

func (c *keyCase) set(path, value string) {
	c.context = intent.Overlay(c.context, intent.At(path, json.RawMessage(value)))
}

// holding is met if an option has a text in it.
func holding(option, text string) func(*scene.Scene, pvesim.GuestState) bool {
	return func(_ *scene.Scene, g pvesim.GuestState) bool { return strings.Contains(g.Config[option], text) }
}

func hasCloudInitDrive(g pvesim.GuestState) bool {
	return slices.ContainsFunc(g.Volumes, func(v pvesim.Volume) bool {
		return strings.Contains(v.VolID, "cloudinit") || strings.Contains(v.VolID, "pvebox-seed")
	})
}

// madeFrom is met if a volume of the guest is, or was made from, one with a text in its name.
func madeFrom(text string) func(*scene.Scene, pvesim.GuestState) bool {
	return func(_ *scene.Scene, g pvesim.GuestState) bool {
		return slices.ContainsFunc(g.Volumes, func(v pvesim.Volume) bool { return strings.Contains(v.VolID+" "+v.Origin, text) })
	}
}

// downloadedWith is met if the guest's file was downloaded with a parameter.
func downloadedWith(param, value string) func(*scene.Scene, pvesim.GuestState) bool {
	return func(s *scene.Scene, g pvesim.GuestState) bool {
		return slices.ContainsFunc(s.PVE.Writes(), func(r pvesim.Request) bool {
			return strings.Contains(r.Params["filename"], fmt.Sprintf("file-%d.", g.VMID)) && r.Params[param] == value
		})
	}
}

// steer says what a key that is no option of Proxmox's needs, and how its effect shows.
func (c *keyCase) steer(t *testing.T, value string) {
	checksum := strings.Repeat("ab", 32)
	fileOf := map[string]string{"source.clone": "base-", "source.iso": ":iso/", "source.image": ":import/", "source.template": ":vztmpl/"}
	ip := map[model.Kind]string{model.KindQEMU: "ipconfig0", model.KindLXC: "net0"}[c.kind]
	switch path := c.option.Path; path {
	case "source.clone", "source.iso", "source.image", "source.template":
		if way := strings.TrimPrefix(path, "source."); strings.Contains(c.source, `"`+way+`"`) {
			c.set("source", strings.ReplaceAll(c.source, "#", fmt.Sprint(c.vmid)))
		}
		c.met = madeFrom(fileOf[path])
	case "source.url":
		if c.met = downloadedWith("url", value); c.name == "appliance" && !c.null {
			c.set("source.template", fmt.Sprintf(`"file-%d.tar.zst"`, c.vmid))
		} else if slices.Contains([]string{"iso", "image", "template"}, c.name) {
			c.met = madeFrom("/debian-1") // The node has the file, and so does not download it.
		}
	case "source.checksum":
		c.met = downloadedWith("checksum", strings.TrimPrefix(value, "sha256:"))
	case "source.checksum_algorithm":
		c.set("source.checksum", `"`+checksum+`"`)
		c.met = downloadedWith("checksum-algorithm", value)
	case "source.compression":
		c.met = downloadedWith("compression", value)
	case "source.verify_certificates":
		c.met = downloadedWith("verify-certificates", value)
	case "source.storage":
		c.set(path, `"shared"`)
		c.met = madeFrom("shared:")
	case "source.full", "source.linked":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool {
			return slices.ContainsFunc(g.Volumes, func(v pvesim.Volume) bool { return v.Base != "" })
		}
	case "storage":
		c.set(path, `"shared"`)
		if c.disk = "scsi1"; c.kind == model.KindLXC {
			c.disk = "mp2"
			c.set("mounts.mp2.path", `"/more"`)
		}
		c.met = holding(c.disk, "shared:")
	case "bridge":
		c.port, c.met = "net1", holding("net1", "bridge="+value)
	case "start":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return !c.exists() && g.Starts == 0 }
	case "force_stop":
		c.met = func(s *scene.Scene, g pvesim.GuestState) bool {
			s.Must(s.PVE.SetAgent(g.VMID, pvesim.Agent{IgnoresShutdown: true}))
			s.NetBox.Patch(s.VM(fmt.Sprint("g", c.vmid)), `{"status": "offline"}`)
			s.Sync()
			return s.PVE.Guest(g.VMID).Status == "stopped"
		}
	case "cloud_init.ssh_keys":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return strings.Contains(g.RootKeys, value) }
	case "cloud_init.password":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return g.Password == "correct horse" }
	case "cloud_init.packages":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool {
			return slices.ContainsFunc(g.Volumes, func(v pvesim.Volume) bool { return strings.Contains(string(v.Data), "jq") })
		}
	case "cloud_init.user_data":
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return strings.Contains(seedOf(g), value) }
	case "cloud_init.drive":
		c.set("cloud_init.user", `"ops"`)
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return !c.exists() && !hasCloudInitDrive(g) }
	case "networks.*.type":
		c.met = holding("net0", "type=veth")
	case "networks.*.prefix":
		c.met = holding(ip, "ip=192.0.2.")
	case "networks.*.prefix6":
		c.met = holding(ip, "ip6=2001:db8::")
	default:
		t.Fatalf("the key %s has no case: say here how its effect shows", path)
	}
	if c.null {
		// Null asks for the default, so the guest must only be there, with any disk that it was to get.
		c.met = func(_ *scene.Scene, g pvesim.GuestState) bool { return c.disk == "" || g.Config[c.disk] != "" }
	}
}

// configure says the same of an option. For null, the guest or its template has the option at first.
func (c *keyCase) configure(value string) {
	o, target, config := c.option, c.target(), c.from.Config
	text, earlier := value, value
	switch {
	case o.Type == intent.Keys:
		text = proxmox.EncodeSSHKeys(value)
		earlier = text
	case o.Type == intent.SecretName:
		text, earlier = "$5$", "$5$old"
	case o.Path == "networks.*":
		earlier = config[target]
	case o.Path == "disks.*", o.Path == "disks.*.iso":
		earlier = "none,media=cdrom"
	case o.Path == "disks.*.cloud_init":
		delete(config, "ide2")
		text, earlier = "cloudinit", fmt.Sprintf("local-lvm:vm-%d-cloudinit,media=cdrom", c.from.VMID)
	case o.Path == "mounts.*", o.Path == "mounts.*.host_path":
		if earlier = "/tank/old,mp=/old"; c.clones() {
			earlier = "" // A container with a bind mount is no template.
		}
		if !c.null {
			c.set("mounts.mp1.path", `"/media"`)
		}
	case strings.HasSuffix(target, "disk0"), strings.HasSuffix(target, "state0"):
		earlier = fmt.Sprintf("local-lvm:base-%d-disk-7,size=4M", c.from.VMID)
		if o.Part != "" {
			text = o.Part + "=" + value
			earlier += "," + text
		}
	case o.Part == "model":
		text, earlier = value+"=", config[target]
	case o.Part == "name", o.Part == "mp":
		text, earlier = o.Part+"="+value, config[target]
	case o.Part != "":
		text = o.Part + "=" + cmp.Or(map[string]string{"discard": "on"}[o.Part], value)
		earlier = text
	case o.Path == "unprivileged":
		earlier = "1"
	}
	if static := map[string]string{"gw": "ip=198.51.100.%d/24", "gw6": "ip6=2001:db8:1::%d/64"}[o.Part]; static != "" && c.null {
		earlier += "," + fmt.Sprintf(static, c.vmid%250)
	} else if static != "" {
		c.set("networks.net0.prefix"+strings.TrimPrefix(o.Part, "gw"), map[string]string{"gw": `"192.0.2.0/24"`, "gw6": `"2001:db8::/64"`}[o.Part])
	}
	if o.Slot == "mp0" && !c.exists() && !c.clones() {
		c.disk = "mp0"
		c.context = intent.Overlay(intent.At("mounts.mp0.path", json.RawMessage(`"/data"`)), c.context)
	}
	if c.null && earlier != "" && (o.Part == "" || o.Slot == "" || config[o.Slot] != "") {
		if o.Part != "" && !strings.HasPrefix(earlier, config[target]) {
			earlier = config[target] + "," + earlier
		}
		config[target] = earlier
	}
	c.met = func(_ *scene.Scene, g pvesim.GuestState) bool {
		have := g.Config[target]
		switch {
		case c.null && o.Part == "model":
			return have == ""
		case c.null && o.Part != "":
			return !strings.Contains(","+have, ","+o.Part+"=")
		case c.null && o.Path == "onboot":
			return have != "1" // The row's own field has set it to 0.
		case c.null, o.Path == "unprivileged":
			return have == ""
		case o.Unlisted && !hasCloudInitDrive(g):
			return false
		}
		return strings.Contains(have, text)
	}
}

func newKeyCase(t *testing.T, from origin, o intent.Option, null bool, vmid int) *keyCase {
	c := &keyCase{origin: from, option: o, null: null, vmid: vmid, from: subject(from.kind, vmid), context: json.RawMessage(`{}`)}
	switch {
	case from.clones():
		c.from = subject(from.kind, vmid+1000)
		for key, value := range c.from.Config {
			c.from.Config[key] = strings.Replace(value, fmt.Sprintf("vm-%d-disk", vmid+1000), fmt.Sprintf("base-%d-disk", vmid+1000), 1)
		}
		c.from.Config["template"] = "1"
		c.from.Config[map[model.Kind]string{model.KindQEMU: "name", model.KindLXC: "hostname"}[from.kind]] = fmt.Sprint("base-", vmid)
	case from.name == "running":
		c.from.Running = true
	case from.name == "bare":
		c.from.Config = withOptions(c.from.Config, []options{{"net0": "", "scsi0": "", "ide2": "", "mp0": ""}})
	}
	if from.source != "" {
		c.set("source", strings.ReplaceAll(from.source, "#", fmt.Sprint(vmid)))
	}
	value, err := o.Read([]byte(o.Sample))
	if err != nil {
		t.Fatalf("the sample of %s: %v", o.Path, err)
	}
	if c.set(c.key(), o.Sample); o.IsDirective() {
		c.steer(t, value)
	} else {
		c.configure(value)
	}
	if null {
		c.set(c.key(), "null")
	}
	return c
}

// enterKeyCases gives each case a managed row with its context, and the rows that it needs.
func enterKeyCases(s *scene.Scene, from origin, cases []*keyCase) {
	s.Sync()
	s.NetBox.Post(scene.Prefixes, `[{"prefix": "192.0.2.0/24"}, {"prefix": "2001:db8::/64"}]`)
	s.NetBox.Post(contextList, `{"name": "site", "data": {"proxmox": {"storage": "local-lvm"}}}`)
	tags := fmt.Sprintf(`{"slug": %q}`, model.TagManaged)
	if from.name == "definition" {
		saveKernelLab(s, func(d *definition.Definition) { d.Snapshot = false })
		tags += fmt.Sprintf(`, {"slug": %q}`, labTag)
	}
	if from.exists() {
		manageAll(s)
		patchAll(s, func(name string) string {
			i := slices.IndexFunc(cases, func(c *keyCase) bool { return name == fmt.Sprint("g", c.vmid) })
			return fmt.Sprintf(`"local_context_data": {"proxmox": %s}`, cases[i].context)
		})
	} else {
		cluster, device := s.NetBox.One(scene.Clusters, ""), s.NetBox.One(scene.Devices, "name=pve1")
		var rows []string
		for _, c := range cases {
			rows = append(rows, fmt.Sprintf(`{"name": "g%d", "custom_fields": {"pvebox_vmid": %[1]d}, "cluster": %s, "device": %s, "status": "staged",
				"tags": [%s], "local_context_data": {"proxmox": %s}}`, c.vmid, cluster, device, tags, c.context))
		}
		s.NetBox.Post(scene.VMs, "[%s]", strings.Join(rows, ","))
	}
	for _, c := range cases {
		if name := fmt.Sprint("g", c.vmid); c.disk != "" {
			s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": %q, "size": 1024}`, s.VM(name), c.disk)
		} else if c.port != "" {
			s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": %q}`, s.VM(name), c.port)
		}
	}
}

// check compares what the row says with what the simulator has.
func (c *keyCase) check(s *scene.Scene, row scene.Row) (met bool) {
	g := s.PVE.Guest(c.vmid)
	status, message := row.Get("pvebox_sync"), row.Get("pvebox_message")
	met = g.Exists && row.Get("status") != "staged" && c.met(s, g)
	// A fault of the source is told of the source as a whole, and a failure in Proxmox's words.
	named := strings.Contains(message, c.key()) || strings.HasPrefix(c.key(), "source.") && strings.HasPrefix(message, "source: ") || status == "failed"
	awaitsRestart := len(g.PendingKeys()) > 0
	for _, key := range strings.Fields("ciuser cipassword cicustom sshkeys nameserver searchdomain ipconfig0") {
		awaitsRestart = awaitsRestart || g.Status == "running" && g.Config[key] != g.Booted[key]
	}
	complain := func(what string) {
		s.T.Errorf("%s %s: the row is %s %q\n%s\n%v", c, what, status, message, c.context, g.Config)
	}
	switch {
	case status == "waiting":
		complain("is waited for")
	case !met && !named:
		complain("has no effect, and the row does not say so")
	case !met && !regexp.MustCompile(`^(`+c.unmet+`|`+unmetAnywhere+`)$`).MatchString(c.String()):
		complain("should take effect")
	case met && awaitsRestart && status != "pending-reboot":
		complain("needs a restart")
	case met && !awaitsRestart && (status != "synced" || strings.Contains(message, c.key()+":")):
		complain("has taken effect")
	}
	return met
}

func TestEveryKeyTakesEffectOrTheRowSaysSo(t *testing.T) {
	for _, from := range origins {
		t.Run(string(from.kind)+"/"+from.name, func(t *testing.T) {
			var spec pvesim.Spec
			for _, file := range strings.Fields("iso/debian-12.iso import/debian-12.qcow2 vztmpl/debian-11.tar.zst") {
				spec.Files = append(spec.Files, pvesim.File{VolID: "local:" + file}, pvesim.File{VolID: "shared:" + file})
			}
			if from.name == "definition" {
				spec.Guests = append(spec.Guests, template("local-lvm"))
			}
			var cases []*keyCase
			for _, o := range intent.Options {
				for _, null := range []bool{false, true} {
					if !o.For(from.kind) || o.Type == intent.Removal && !null || from.downloads() && !o.IsDirective() {
						continue
					}
					c := newKeyCase(t, from, o, null, 101+len(cases))
					if cases = append(cases, c); from.exists() || from.clones() {
						spec.Guests = append(spec.Guests, c.from)
					}
				}
			}
			s := fieldStory(t, scene.Options{Proxmox: spec, StandIn: true,
				Config: mappedImage + allow("configure", "power", "create", "user-data") + "\nsecrets: {ops: correct horse}\nskip: [templates]\nguards: {max_changed: 1000, max_created: 1000}"})
			s.AsRoot()
			enterKeyCases(s, from, cases)
			if s.Sync().Result() == model.ResultPartial {
				s.Sync() // A failure is tried once more, and then rests.
			}
			rows := map[string]scene.Row{}
			for _, row := range s.NetBox.List(scene.VMs, "exclude=config_context") {
				rows[row.Get("name")] = row
			}
			met := 0
			for _, c := range cases {
				if c.check(s, rows[fmt.Sprint("g", c.vmid)]) {
					met++
				}
			}
			t.Logf("%d cases, of which %d take effect", len(cases), met)
		})
	}
}

func TestAKeyOfTheOtherKindIsNamedIfItIsTheRowsOwn(t *testing.T) {
	s := story(t, "", vm(101, "qemu"), container(102, "lxc"))
	s.Manage("qemu", "lxc")
	s.NetBox.Post(contextList, `{"name": "site", "data": {"proxmox": {"source": {"clone": "debian-12"}, "networks": {"net3": {"firewall": true}}}}}`)
	for _, kind := range []model.Kind{model.KindQEMU, model.KindLXC} {
		s.Sync()
		s.VM(string(kind)).Expect("pvebox_message", "")
		foreign := slices.DeleteFunc(slices.Clone(intent.Options), func(o intent.Option) bool {
			return o.Type == intent.Removal || slices.ContainsFunc(intent.Options, func(own intent.Option) bool { return own.For(kind) && own.Path == o.Path })
		})
		for some := range slices.Chunk(foreign, 20) {
			context := json.RawMessage(`{}`)
			for _, o := range some {
				context = intent.Overlay(context, intent.At(o.Name(o.Slot), json.RawMessage(o.Sample)))
			}
			s.Intend(s.VM(string(kind)), string(context))
			s.Sync()
			expectPushes(s)
			row := s.VM(string(kind))
			for _, o := range some {
				row.Expect("pvebox_sync", "synced", "pvebox_message", "~"+o.Name(o.Slot))
			}
		}
	}
}

func TestNewKeysForAContainerThatIsBuiltAreNamed(t *testing.T) {
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{Files: []pvesim.File{{VolID: "local:vztmpl/debian-12.tar.zst"}}}})
	s.Sync()
	const source = `"source": {"template": "debian-12.tar.zst"}, "storage": "local-lvm"`
	row := s.Stage("cache", `{`+source+`}`)
	s.Sync()
	s.Intend(row, `{`+source+`, "cloud_init": {"ssh_keys": "`+opsKey+`"}}`)
	s.Sync()
	row.Again().Expect("pvebox_sync", "synced", "pvebox_message", "~cloud_init.ssh_keys: no effect")
}

func TestAnAddressForAVMWithoutCloudInitIsNamed(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Manage("web")
	s.Assign(s.Interface("web", "net0"), "192.0.2.9/24")
	s.Sync()
	s.VM("web").Expect("pvebox_message", "~net0.ip: no effect")
}

package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/cli"
	"pvebox/internal/doctor"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

// command runs the built program if the test has one, and else the same code in this process.
func command(s *scene.Scene, args ...string) scene.Result {
	s.T.Helper()
	if os.Getenv("PVEBOX_TEST_BINARY") != "" {
		return s.Run(args...)
	}
	s.Wire.Clear()
	var stdout, stderr strings.Builder
	code := cli.Main(context.Background(), append(args, "--config", s.ConfigFile()), &stdout, &stderr)
	return scene.Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

type diagnosis doctor.Report

// examine runs doctor, and checks that it asked to change nothing that exists.
func examine(s *scene.Scene) diagnosis {
	s.T.Helper()
	result := command(s, "doctor", "--output", "json")
	var d diagnosis
	if err := json.Unmarshal([]byte(result.Stdout), &d); err != nil || d.OK != (result.Code == 0) {
		s.T.Fatalf("doctor: %v, %+v", err, result)
	}
	for _, w := range s.Wire.Writes(model.NetBox, model.Proxmox) {
		if w.Method != http.MethodDelete || !strings.HasSuffix(w.Path, "/0/") {
			s.T.Errorf("doctor sent %s", w)
		}
	}
	return d
}

func (d diagnosis) text() string {
	var text strings.Builder
	for _, c := range d.Checks {
		fmt.Fprintln(&text, c.Level, c.Name, c.Detail, c.Missing, c.Fix)
	}
	return text.String()
}

// missing lists the rights whose lack makes a check fail.
func (d diagnosis) missing() string {
	var names []string
	for _, c := range d.Checks {
		if c.Level == doctor.Failed {
			names = append(names, c.Missing...)
		}
	}
	return strings.Join(names, " ")
}

// pveum carries out commands as Proxmox's tool does, and returns the token that they make.
func pveum(s *scene.Scene, commands []string) (token string) {
	s.T.Helper()
	for _, line := range commands {
		var err error
		// The simulator's all-powerful user has the name that the commands suggest.
		for try := range strings.SplitSeq(strings.NewReplacer("'", "", "pvebox@", "least@").Replace(line), " || ") {
			head, flags, _ := strings.Cut(try, " --")
			params, words := options{}, strings.Fields(head)
			for flag := range strings.SplitSeq(flags, " --") {
				if key, value, ok := strings.Cut(flag, " "); ok {
					params[key] = value
				}
			}
			method, path := http.MethodPost, "/access/"+words[1]+"s"
			switch words[1] + " " + words[2] {
			case "user add", "role add":
				params[words[1]+"id"] = words[3]
			case "role modify":
				method, path = http.MethodPut, path+"/"+words[3]
			case "acl modify":
				method, path, params["path"] = http.MethodPut, "/access/acl", words[3]
			case "user token":
				path += "/" + words[4] + "/token/" + words[5]
			}
			var reply json.RawMessage
			if reply, err = s.PVE.Do(method, path, params); err == nil {
				if made := (struct{ Value string }{}); json.Unmarshal(reply, &made) == nil && made.Value != "" {
					token = words[4] + "!" + words[5] + "=" + made.Value
				}
				break
			}
		}
		s.Must(err)
	}
	return token
}

func useProxmoxToken(s *scene.Scene, token, config string) {
	s.ProxmoxLogin = fmt.Sprintf("token: %q", token)
	s.Configure(config)
}

// leastNetBox gives pvebox a NetBox user with just the permissions of the manual,
// and returns a function that withholds some of them, and restores the rest.
func leastNetBox(s *scene.Scene, plugin bool) (names []string, withhold func(names ...string)) {
	s.T.Helper()
	user := s.NetBox.Post("users/users", `{"username": "pvebox", "password": "Long-enough-1234"}`)
	s.NetBoxToken = s.NetBox.NewToken(user)
	for _, p := range doctor.Permissions {
		if !p.Optional && (plugin || !p.Plugin) {
			names = append(names, p.Names()...)
		}
	}
	grants, granted := map[string]scene.Row{}, map[string]string{}
	withhold = func(withheld ...string) {
		for _, action := range []string{"view", "add", "change", "delete"} {
			var types []string
			for _, name := range names {
				if !slices.Contains(withheld, name) && strings.Contains(name, "."+action+"_") {
					types = append(types, fmt.Sprintf("%q", strings.Replace(name, action+"_", "", 1)))
				}
			}
			switch list := strings.Join(types, ","); granted[action] {
			case "":
				grants[action] = s.NetBox.Post("users/permissions", `{"name": %q, "actions": [%[1]q], "users": [%s], "object_types": [%s]}`, action, user, list)
			case list:
			default:
				s.NetBox.Patch(grants[action], `{"object_types": [%s]}`, list)
			}
			granted[action] = strings.Join(types, ",")
		}
	}
	withhold()
	return names, withhold
}

func TestTheDocumentedRightsAreEnough(t *testing.T) {
	for _, major := range []int{8, 9} {
		t.Run(fmt.Sprint("Proxmox ", major), func(t *testing.T) {
			t.Parallel()
			o := oldEstate()
			o.Proxmox.Major, o.StandIn, o.NetBox.Plugin = major, major == 8, true
			o.Proxmox.Guests = append(o.Proxmox.Guests, template("shared"), vm(104, "keyed", options{"ciuser": "ops", "ide2": "local-lvm:vm-104-cloudinit,media=cdrom"}))
			o.Proxmox.Zones = []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24"}}}}}}
			s := scene.Start(t, o)
			s.NetBox.Named("tenancy/tenants", "Shop")
			s.NetBox.Post("ipam/vrfs", `{"name": "red"}`)
			s.NetBox.Named("ipam/vlan-groups", "core")
			_, withhold := leastNetBox(s, true)
			const placed = "tenant: shop\nvrf: red\nvlan_group: core\n"
			sync := func() {
				t.Helper()
				report := s.Sync()
				expectHealthy(s, report)
				expect(s, "what is unread", fmt.Sprint(report.Unread), "[]")
			}

			token := pveum(s, doctor.Setup(major, nil))
			useProxmoxToken(s, token, placed+allow())
			sync()
			s.VM("web").Expect("primary_ip4.address", "192.0.2.11/24", "pvebox_pool", "shop", "tenant.name", "Shop")
			s.NetBox.One(scene.DevicePorts, "name=vmbr0")

			// The doctor's own commands turn that token into one that manages.
			useProxmoxToken(s, token, placed)
			withhold("ipam.delete_ipaddress")
			d := examine(s)
			expectText(s, "what is missing", d.missing(), "ipam.delete_ipaddress", "VM.Config.Memory")
			withhold()
			for _, c := range d.Checks {
				pveum(s, c.Commands)
			}
			if d := examine(s); !d.OK {
				t.Fatal(d.text())
			}

			s.NetBox.Patch(s.NetBox.Tag(s.VM("db"), model.TagManaged), `{"memory": 4096, "status": "active"}`)
			s.Stage("new", `{"source": {"clone": "debian-12"}, "networks": {"net0": {"prefix": "10.0.50.0/24"}}}`)
			s.Must(s.PVE.Set(104, options{"ciuser": "admin", "net0": "virtio=" + mac(44) + ",bridge=vmbr0"}))
			s.Must(s.PVE.Unset(101, "scsi1", "net0"))
			sync()
			expectOptions(s, 103, "memory", "4096")
			expect(s, "db's power", s.PVE.Guest(103).Status, "running")
			s.VM("new").Expect("status", "active", "primary_ip4.address", "10.0.50.1/24")
			s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.11", 0)
			s.VM("web").Expect("disk", "32768")
		})
	}
}

func TestDoctorNamesAnyOneMissingPermission(t *testing.T) {
	s := fieldStory(t, scene.Options{NetBox: nbsim.Options{Plugin: true}})
	s.EndsUnsettled() // Nothing is ever mirrored.
	names, withhold := leastNetBox(s, true)
	s.Configure("")
	// Each run of doctor is some seconds of a real NetBox's time. There, each action is withheld on all models at once.
	for _, name := range names {
		if !scene.IsReal() {
			withhold(name)
			expect(s, "what is missing", examine(s).missing(), name)
		}
	}
	for _, action := range []string{".view_", ".add_", ".change_", ".delete_"} {
		// NetBox keeps no permission that is for no model.
		some := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, action) })
		for _, withheld := range [][]string{some[1:], some[:1]} {
			withhold(withheld...)
			expect(s, "what is missing", examine(s).missing(), strings.Join(withheld, " "))
		}
	}
	withhold()
	s.NetBox.Patch(s.NetBox.One("users/tokens", "user=pvebox"), `{"write_enabled": false}`)
	expectText(s, "the report", examine(s).text(), "virtualization.add_virtualmachine", "let the token write")
}

func TestDoctorNamesAnyOneMissingPrivilege(t *testing.T) {
	for _, major := range []int{8, 9} {
		t.Run(fmt.Sprint("Proxmox ", major), func(t *testing.T) {
			t.Parallel()
			var words, all []string
			for _, word := range kinds.Permits() {
				words = append(words, string(word))
			}
			s := scene.Start(t, scene.Options{StandIn: true, Proxmox: pvesim.Spec{Major: major, Guests: []pvesim.Guest{reporting(vm(101, "web"), "192.0.2.1/24")}}})
			useProxmoxToken(s, pveum(s, doctor.Setup(major, kinds.Permits())), allow(words...))
			if d := examine(s); !d.OK {
				t.Fatal(d.text())
			}
			for _, p := range kinds.Privileges() {
				if p.Only == "" {
					all = append(all, p.On(major)...)
				}
			}
			without := func(name string) {
				s.WithGrants(pvesim.Grant{Privileges: slices.DeleteFunc(slices.Clone(all), func(other string) bool { return other == name })})
			}
			for _, name := range all {
				without(name)
				expect(s, "what is missing", examine(s).missing(), name)
			}

			agent := map[int]string{8: "VM.Monitor", 9: "VM.GuestAgent.Audit"}[major]
			without(agent)
			expectText(s, "what is unread", fmt.Sprint(s.Sync().Unread), agent)
			s.VM("web").Expect("memory", "2048", "primary_ip4", "")
		})
	}
}

func TestDoctorWarnsOfWhatWouldSpoilATakeover(t *testing.T) {
	o := hosting(vm(101, "web"))
	o.NetBox, o.Config = nbsim.Options{NoWorker: true}, "webhook_secret: long-and-random-enough"
	s := fieldStory(t, o)
	c := curate(s, "Old name", "Proxmox")
	s.NetBox.Tag(c.vm("Web", ""), "netbox-ssot")
	c.device("pve1", "fra1", `, "cluster": %s`, c.cluster)
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), `the cluster "Old name" has a device of this name`)
	eventRule(s, "tell the CMDB", s.NetBox.Post("extras/webhooks", `{"name": "cmdb", "payload_url": %q}`, s.NetBox.URL))
	expectText(s, "the report", command(s, "doctor").Stdout, `rows named like its guests are in "Old name"`, "warning  worker", "RAM_BASE_UNIT", "tell the CMDB", "NetBox has none for pvebox", "Ready, with 4 warnings.")

	s.Configure("", "name: Old name")
	s.Sync()
	expectText(s, "the report", examine(s).text(), "warning other tools", "netbox-ssot (1)")
	s.Configure("tenant: nobody")
	expectText(s, "the report", examine(s).text(), `failed plan the config names the tenant "nobody"`)

	good := s.NetBoxToken
	s.NetBoxToken = strings.Repeat("0", 40)
	useProxmoxToken(s, "nobody@pve!x=5e1f0c7a-0000-4000-8000-0123456789ab", "")
	report := examine(s).text()
	expect(s, "the sides that fail in "+report, strings.Count(report, "failed reach"), 2)
	s.NetBoxToken = good
	useProxmoxToken(s, s.PVE.Token(), "")
}

func TestUninstallKeepsTheInventoryAndPeoplesContexts(t *testing.T) {
	t.Parallel()
	o := hosting(reporting(vm(101, "web", options{"tags": "prod"}), "192.0.2.11/24"), vm(102, "db"))
	o.Config = "webhook_secret: long-and-random-enough"
	s := scene.Start(t, o)
	if !s.NetBox.AtLeast(4, 0) {
		t.Skip("context profiles exist from NetBox 4.4")
	}
	s.Manage("web")
	const contexts, profiles = "extras/config-contexts", "extras/config-context-profiles"
	s.NetBox.Named(scene.Tags, "pvebox-fans")
	notOurs := curator{Scene: s}.field("pvebox_notes", "text", "")
	theirs := s.NetBox.Post(contexts, `{"name": "managed", "tags": ["pvebox-managed"], "data": {"backup": true}, "profile": %s}`, s.NetBox.One(profiles, "name=pvebox"))
	hook := []string{"webhook", "install", "--url", s.NetBox.URL + "/static"}
	for _, args := range [][]string{{"definition", "add", scene.Root() + "/docs/examples/kernel-lab.yaml"}, hook, append(hook, "--name", "west")} {
		if result := command(s, args...); result.Code != 0 {
			t.Fatalf("%v: %+v", args, result)
		}
	}
	before := takeCensus(s)
	before[scene.Tags] = s.NetBox.List(scene.Tags, "slug=prod&slug=pvebox-fans")

	shown := command(s, "uninstall")
	s.ExpectNoWrites(model.NetBox)
	expectText(s, "the list", shown.Stdout, "- event rule pvebox\n", "- event rule pvebox (west)", "- webhook pvebox (west)", "- config context pvebox-def-", "- custom field pvebox_state", "- choice set pvebox_sync",
		`! tag pvebox-managed is kept: it assigns the config context "managed"`, "Nothing was removed")

	// A failure halfway leaves no context without its tag, and the next run goes on.
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.IsWrite() && strings.Contains(e.Path, contexts) && !strings.HasSuffix(e.Path, "/0/") {
			e.Writer.WriteHeader(http.StatusBadRequest)
			return
		}
		e.Pass()
	})
	expect(s, "the exit code", command(s, "uninstall", "--yes").Code, 1)
	s.VM("db").Expect("config_context", "{}")
	s.Wire.Intercept(nil)
	done := command(s, "uninstall", "--yes")
	expectText(s, "the result", done.Stdout+done.Stderr, "Kept: 2.")
	s.ExpectNoWrites(model.Proxmox)
	s.VM("db").Expect("config_context", "{}", "tags", "", "pvebox_vmid", "")
	s.VM("web").Expect("config_context.backup", "true", "tags", "prod pvebox-managed")

	s.NetBox.Delete(theirs)
	expectText(s, "the result", command(s, "uninstall", "--yes").Stdout, "Removed: 2. Kept: 0.")
	expect(s, "a further run", command(s, "uninstall").Stdout, "Nothing to remove.\n")
	for _, list := range []string{contexts, profiles, "extras/webhooks", "extras/event-rules"} {
		s.NetBox.ExpectCount(list, "name__isw=pvebox", 0)
	}
	s.NetBox.ExpectCount("extras/custom-field-choice-sets", "name__isw=pvebox", 0)
	expect(s, "the field that is left", s.NetBox.One("extras/custom-fields", "name__isw=pvebox").ID(), notOurs.ID())
	for _, rows := range before {
		for i, row := range rows {
			var fields map[string]json.RawMessage
			s.Must(json.Unmarshal(row.JSON, &fields))
			delete(fields, "tags")
			rows[i].JSON, _ = json.Marshal(fields)
		}
	}
	before.expectKept(s, "custom_fields")

	// To install again is a takeover like any other.
	expectHealthy(s, s.Sync())
	s.NetBox.ExpectCount(scene.VMs, "", 2)
}

func TestDoctorAndUninstallOnTheOldestNetBox(t *testing.T) {
	o := hosting(vm(101, "web"))
	o.NetBox.Version = "4.2"
	s := fieldStory(t, o)
	expectText(s, "the report", command(s, "doctor").Stdout, "NetBox 4.2", "Ready, with 0 warnings.")
	s.Sync()
	expectText(s, "the result", command(s, "uninstall", "--yes", "--output", "json").Stdout, `"removed": true`)
	s.NetBox.ExpectCount("extras/custom-fields", "", 0)
	s.Sync()
	s.VM("web").Expect("pvebox_vmid", "101")

	expect(s, "the commands", command(s, "doctor", "--pveum", "8", "--allow", "Power").Stdout, strings.Join(doctor.Setup(8, []model.Permit{model.PermitPower}), "\n")+"\n")
	expectText(s, "the complaint", command(s, "doctor", "--pveum", "9", "--allow", "powr").Stderr, `did you mean "power"`)
}

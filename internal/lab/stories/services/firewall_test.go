package services

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// firewallChanges lists what a report changes in Proxmox's firewalls.
func firewallChanges(report *model.Report) (lines []string) {
	for _, c := range report.Changes {
		for _, f := range c.Fields {
			if c.Target == model.Proxmox && (strings.HasPrefix(f.Name, "firewall") || strings.HasPrefix(c.Part, "security group")) {
				lines = append(lines, fmt.Sprintf("%s: %s -> %s", f.Name, f.Old, f.New))
			}
		}
	}
	return lines
}

func TestFirewallOfANewVMIsWholeBeforeItFirstRuns(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		spec := pvesim.Spec{Major: major}
		spec.Guests = []pvesim.Guest{{VMID: 900, Config: pvesim.Options{
			"name": "debian", "template": "1", "scsi0": "local-lvm:base-900-disk-0,size=4G", "net0": "virtio=BC:24:11:00:09:00,bridge=vmbr0",
		}}}
		s := startFirewallStory(t, scene.Options{Proxmox: spec, Config: firewallAllowed})
		s.byHand("POST /nodes/pve1/qemu/900/firewall/rules type=in action=ACCEPT macro=ping enable=1")
		s.Sync()
		s.NetBox.Post(scene.Prefixes, `{"prefix": "203.0.113.0/24"}`)
		s.listGroups(`[{"group": "admin", "rules": [{"action": "drop", "source": "10.9.0.0/16"}, {"action": "accept", "macro": "SSH", "source": "10.0.0.0/8"}]}]`)
		s.Stage("shop", `{"source": {"clone": "debian"}, "networks": {"net0": {"firewall": true, "prefix": "203.0.113.0/24"}},
			"firewall": {"enable": true, "groups": ["admin"], "services": true, "ip_filter": true}}`, `"device": `+s.NetBox.One(scene.Devices, "name=pve1").String(), `"custom_fields": {"pvebox_vmid": 200}`)
		s.addService("shop", "https", "tcp", "[443]")
		if planned := firewallChanges(s.Plan()); !slices.Contains(planned, "firewall.rules:  -> in accept tcp port 443 (service https)") {
			t.Errorf("the plan has %q", planned)
		}

		s.Sync()
		s.VM("shop").Expect("pvebox_sync", "synced", "status", "active", "pvebox_message", "~in accept ping")
		s.expectRules(200, "IN Ping(ACCEPT)", "GROUP admin # pvebox", "IN ACCEPT -p tcp -dport 443 # pvebox: service https")
		s.expectLines("the filter", s.PVE.Firewall(200).Sets["ipfilter-net0"], "203.0.113.1")
		s.expectLines("the open ports", []string{s.openPorts(200, "10.0.0.1"), s.openPorts(200, "10.9.0.1"), s.openPorts(200, "198.51.100.1")}, "[22 443]", "[]", "[443]")
		if writes := s.PVE.Writes(); !strings.HasSuffix(writes[len(writes)-1].Path, "/200/status/start") {
			t.Errorf("the last write is %s, and not the start", writes[len(writes)-1])
		}
	})
}

func TestFirewallMadeByHandIsAdoptedWithoutAWrite(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		spec := pvesim.Spec{Major: major}
		s := startFirewallStory(t, scene.Options{Proxmox: spec, Config: firewallAllowed})
		s.byHand(
			"POST /cluster/firewall/groups group=admin comment=Operators", "POST /cluster/firewall/groups/admin type=in action=ACCEPT macro=SSH log=nolog enable=1",
			"POST ~/ipset name=office", "POST ~/ipset/office cidr=10.0.0.0/16", "POST ~/ipset name=ipfilter-net0", "POST ~/ipset/ipfilter-net0 cidr=192.0.2.5",
			"POST ~/rules type=in action=ACCEPT proto=tcp dport=80,8000:8100 source=+office comment=Intranet enable=1",
			"POST ~/rules type=in action=ACCEPT proto=udp", "POST ~/rules type=group action=admin iface=net0 enable=1",
			"POST ~/rules type=out action=REJECT dest=198.51.100.1-198.51.100.9 log=info enable=1", "PUT ~/options enable=1 dhcp=1",
		)
		s.Sync()
		s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"firewall": {"enable": true, "services": true, "ip_filter": true}}}}`)
		s.addService("web", "https", "tcp", "[443]")
		before := s.PVE.Dump()
		for _, line := range []string{"adopt --all --yes", "adopt --yes cluster/lab"} {
			if result := s.Run(strings.Fields(line)...); result.Code != 0 {
				t.Fatalf("pvebox %s: %+v", line, result)
			}
		}
		s.Sync()
		if s.ExpectNoWrites(model.Proxmox); s.PVE.Dump() != before {
			t.Error("Proxmox has changed")
		}
		s.expectSynced("web")
		rules := s.VM("web").Each("local_context_data.proxmox.firewall.rules")
		s.expectLines("the actions", scene.Column(rules, "action"), "reject", "", "accept")
		s.expectLines("the groups", scene.Column(rules, "group"), "", "admin", "")
		groups := s.cluster().Expect("pvebox_sync", "synced").Each("custom_fields.pvebox_resources.security_groups")
		s.expectLines("the group's rules", scene.Column(groups[0].Each("rules"), "macro"), "ssh")
		if exported := s.Run("export", "web").Stdout; !strings.Contains(exported, "firewall.ipset.office") || !strings.Contains(exported, "disabled") {
			t.Errorf("the export does not name its gaps:\n%s", exported)
		}

		s.ask("web", `{"enable": true, "services": null, "ip_filter": false, "rules": [{"group": "admin", "interface": "net0"}]}`)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.VM("web").Expect("pvebox_message", "~can be taken out only there: in accept tcp port 80,8000:8100 from +office")
	})
}

func TestFirewallWithoutItsWordIsNotWritten(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		spec := pvesim.Spec{Major: major}
		s := startFirewallStory(t, scene.Options{Proxmox: spec})
		s.Manage("web")
		s.listGroups(`[{"group": "admin", "rules": [{"action": "accept"}]}]`)
		s.ask("web", `{"enable": true, "ip_filter": true, "rules": [{"action": "accept", "proto": "tcp", "port": 22}]}`)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~add "firewall" to push.allow`)
		s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", `~add "firewall" to push.allow`)
	})
}

func TestFirewallFollowsServicesAndAddressesInTheDaemon(t *testing.T) {
	for name, version := range map[string]string{"the latest": "", "4.2": "4.2"} {
		t.Run(name, func(t *testing.T) {
			s := managedFirewallStory(t, scene.Options{Resident: true, NetBox: nbsim.Options{Version: version}})
			s.Sync()
			if i := slices.IndexFunc(s.Wire.Requests(), func(r scene.Request) bool {
				return strings.Contains(r.Path, "firewall") || strings.Contains(r.Path, "/services/")
			}); i >= 0 {
				t.Errorf("a pass that has no firewall to merge asks %s", s.Wire.Requests()[i])
			}
			s.ask("web", `{"enable": true, "ip_filter": true, "services": {"from": ["10.0.0.0/8", "2001:db8::/32"]}}`)
			web := s.addService("web", "Web\tshop", "tcp", "[443, 8003, 8001, 8002]")
			s.addService("cache", "redis", "tcp", "[6379]")
			s.Sync()
			s.expectRules(101, "IN ACCEPT -source 10.0.0.0/8 -p tcp -dport 443,8001:8003 # pvebox: service Web shop",
				"IN ACCEPT -source 2001:db8::/32 -p tcp -dport 443,8001:8003 # pvebox: service Web shop")
			s.expectFilter("192.0.2.5")

			s.Quiet()
			second := s.Assign(s.Interface("web", "net0"), "192.0.2.6/24")
			s.NetBox.Patch(web, `{"name": "web", "ports": [80], "ipaddresses": [%s]}`, second)
			s.SyncWith(engine.Request{Woken: true})
			s.expectRules(101, "IN ACCEPT -source 10.0.0.0/8 -dest 192.0.2.6 -p tcp -dport 80 # pvebox: service web")
			// The guest keeps its old address until it restarts.
			s.expectFilter("192.0.2.5", "192.0.2.6")
			s.Must(s.PVE.Power(101, pvesim.Reboot))
			s.Sync()
			s.expectFilter("192.0.2.6")

			if s.Quiet(); s.NetBox.AtLeast(7, 0) {
				s.NetBox.Patch(web, `{"port_mappings": ["udp/53", "tcp/53"], "ipaddresses": [%s]}`, second)
				s.Sync()
				s.expectRules(101, "IN ACCEPT -source 10.0.0.0/8 -dest 192.0.2.6 -p tcp -dport 53 # pvebox: service web",
					"IN ACCEPT -source 10.0.0.0/8 -dest 192.0.2.6 -p udp -dport 53 # pvebox: service web")
				s.Quiet()
			}
			s.NetBox.Delete(web)
			s.Sync()
			s.expectRules(101)
			s.expectSynced("web")
		})
	}
}

func TestFirewallFilterTrustsNoAddressThatTheGuestReports(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{Proxmox: pvesim.Spec{Guests: []pvesim.Guest{{
		VMID: 103, Running: true, Config: pvesim.Options{"name": "liar", "agent": "1", "net0": "virtio=BC:24:11:00:01:03,bridge=vmbr0,firewall=1"},
		Agent: pvesim.Agent{Interfaces: []pvesim.GuestInterface{{Name: "eth0", MAC: "BC:24:11:00:01:03", Addresses: []string{"192.0.2.66/24"}}}},
	}}}})
	s.Manage("liar")
	s.Address("192.0.2.66").Expect("assigned_object.virtual_machine.name", "liar")
	s.ask("liar", `{"enable": true, "ip_filter": true}`)
	s.Sync()
	s.VM("liar").Expect("pvebox_sync", "blocked", "pvebox_message", "~net0 gets no filter")

	given := s.NetBox.Patch(s.Assign(s.Interface("liar", "net0"), "192.0.2.80/24"), `{"role": "vip"}`)
	s.Sync()
	s.expectLines("the filter", s.PVE.Firewall(103).Sets["ipfilter-net0"], "192.0.2.80")
	s.NetBox.Delete(given)
	s.Sync()
	s.expectLines("the sets", []string{fmt.Sprint(s.PVE.Firewall(103).Sets)}, "map[ipfilter-net0:[]]")
	s.VM("liar").Expect("pvebox_message", "~net0 can send nothing")
	s.ask("liar", `false`)
	s.Sync()
	s.expectLines("the firewall", []string{fmt.Sprint(s.PVE.Firewall(103))}, "{map[enable:0] [] map[]}")
}

func TestFirewallLeavesPeoplesRulesAndFollowsOnDrift(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	const theirs, ssh, web = "IN DROP -source 10.9.0.0/16 # Abuse", "IN ACCEPT -p tcp -dport 22 # pvebox", "IN ACCEPT -p tcp -dport 80 # pvebox"
	ask := func(policy string, ports ...int) {
		var rules []string
		for _, port := range ports {
			rules = append(rules, fmt.Sprintf(`{"action": "ACCEPT", "proto": "TCP", "port": %d}`, port))
		}
		s.Intend(s.VM("web"), fmt.Sprintf(`{"on_drift": {"firewall": %q}, "firewall": {"enable": true, "rules": [%s]}}`, policy, strings.Join(rules, ", ")))
	}
	s.byHand("POST ~/rules type=in action=DROP source=10.9.0.0/16 comment=Abuse enable=1")
	ask("report", 22, 80)
	planned := firewallChanges(s.Plan())
	s.expectLines("the plan", planned, "firewall.rules:  -> in accept tcp port 22", "firewall.rules:  -> in accept tcp port 80", "firewall.enable: false -> true")
	s.expectLines("what was done", firewallChanges(s.Sync()), planned...)
	s.expectRules(101, theirs, ssh, web)
	if journal := s.Journal("web"); len(journal) != 1 {
		t.Errorf("the journal has %q", journal)
	}

	s.byHand("POST ~/rules type=out action=DROP proto=udp enable=1")
	s.Sync()
	s.expectSynced("web")
	s.byHand("DELETE ~/rules/0", "PUT ~/rules/1 dport=2222")
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "drifted", "pvebox_message", "~port 2222")
	if explained := s.Run("explain", "web").Stdout; !strings.Contains(explained, "firewall.rules") {
		t.Errorf("explain says:\n%s", explained)
	}
	ask("report", 80, 22)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "conflict")
	s.Resolve("qemu/101", model.NetBox)
	s.expectRules(101, theirs, web, ssh)

	s.byHand("PUT ~/rules/1 enable=0", "PUT ~/options enable=0")
	s.Sync()
	s.Resolve("qemu/101", model.Proxmox)
	s.Sync()
	s.expectRules(101, theirs, "|"+web, ssh)
	ask("revert", 80, 22)
	s.byHand("DELETE ~/rules/2")
	s.Sync()
	s.expectRules(101, theirs, web, ssh)

	s.Intend(s.VM("web"), `{}`)
	s.Sync()
	s.expectRules(101, theirs, web, ssh)
	s.ask("web", `null`)
	s.Sync()
	s.expectRules(101, theirs)
}

func TestFirewallSaysWhereItHasNoEffect(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	s.byHand("PUT /cluster/firewall/options enable=0", "POST ~/rules type=in action=DROP enable=1", "PUT /nodes/pve1/qemu/101/config net1=virtio,bridge=vmbr1")
	s.Sync()
	s.ask("web", `{"rules": [{"action": "accept", "proto": "tcp", "port": 22}]}`)
	s.Sync()
	for _, part := range []string{"the cluster's firewall is off", "set firewall.enable", "set networks.net1.firewall", `never reached, as "in drop" above it`} {
		s.VM("web").Expect("pvebox_sync", "synced", "pvebox_message", "~"+part)
	}
	s.expectLines("the switches", []string{s.PVE.Firewall(0).Options["enable"], s.PVE.Firewall(101).Options["enable"]}, "0", "")
}

func TestFirewallFaultsHoldOnlyTheirOwnPart(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	for i, c := range []struct{ firewall, status, message string }{
		{`{"enable": true, "rules": [{"action": "accept", "prot": "tcp"}]}`, "blocked", "proto"},
		{`{"enable": true, "groups": ["absent"]}`, "blocked", "there is no security group absent"},
		{`{"enable": true, "rules": [{"action": "accept", "macro": "Gopher"}]}`, "failed", "unknown macro"},
	} {
		s.NetBox.Patch(s.VM("cache"), `{"memory": %d}`, 600+i)
		s.ask("cache", c.firewall)
		s.Sync()
		s.VM("cache").Expect("pvebox_sync", c.status, "pvebox_message", "~"+c.message)
		s.expectLines("the memory and the switch", []string{s.PVE.Guest(102).Config["memory"], s.PVE.Firewall(102).Options["enable"]}, fmt.Sprint(600+i), "")
	}
	s.ask("cache", `{"enable": true, "rules": [{"action": "accept", "macro": "Web"}]}`)
	s.Must(s.PVE.SetNodeOnline("pve2", false))
	s.Sync()
	s.Must(s.PVE.SetNodeOnline("pve2", true))
	s.Sync()
	s.expectRules(102, "IN Web(ACCEPT) # pvebox")
	s.expectSynced("cache")
}

func TestFirewallKeepsItsRulesWhileServicesCannotBeViewed(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	s.addService("web", "https", "tcp", "[443]")
	s.ask("web", `{"enable": true, "services": true}`)
	s.Sync()
	s.Wire.Intercept(func(e scene.Exchange) {
		if !strings.Contains(e.Path, "/ipam/services/") {
			e.Pass()
			return
		}
		e.Writer.Header().Set("Content-Type", "application/json")
		e.Writer.WriteHeader(403)
		_, _ = fmt.Fprint(e.Writer, `{"detail": "You do not have permission to perform this action."}`)
	})
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~ipam.view_service")
	s.Wire.Intercept(nil)
	s.Sync()
	s.expectSynced("web")
}

func TestFirewallSecurityGroupIsPurgedOnlyOnceNothingNamesIt(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	s.listGroups(`[{"group": "web", "comment": "Shop", "rules": [{"action": "accept", "proto": "tcp", "port": [80, 443]}]}, {"group": "bad", "rules": [{"port": 1}]}]`)
	s.ask("web", `{"enable": true, "groups": "web"}`)
	s.Sync()
	s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~it needs an action")
	s.expectLines("the open ports", []string{s.openPorts(101, "10.0.0.1")}, "[80 443]")

	s.byHand("POST /cluster/firewall/groups/web type=in action=DROP source=10.9.0.0/16 enable=1")
	s.listGroups(`[{"group": "web", "comment": "Front", "rules": [{"action": "accept", "proto": "tcp", "port": 443}]}]`)
	s.Sync()
	s.cluster().Expect("pvebox_sync", "synced")
	s.expectLines("the group", s.PVE.SecurityGroup("web"), "IN DROP -source 10.9.0.0/16", "IN ACCEPT -p tcp -dport 443 # pvebox")

	s.listGroups(`[{"group": "web", "purged": true}]`)
	staysFor := func(reason string) {
		t.Helper()
		s.Sync()
		s.cluster().Expect("pvebox_sync", "blocked", "pvebox_message", "~"+reason)
		if !slices.Contains(s.PVE.SecurityGroup("web"), "IN ACCEPT -p tcp -dport 443 # pvebox") {
			t.Errorf("the group has lost its rule, though %s", reason)
		}
	}
	staysFor("people have made rules in it")
	s.byHand("DELETE /cluster/firewall/groups/web/0")
	staysFor("a rule of qemu/101 names it")
	s.PVE.SetNodeRules("pve2", pvesim.Options{"type": "group", "action": "web"})
	s.ask("web", `true`)
	staysFor("a rule of the node pve2 names it")
	s.PVE.SetNodeRules("pve2")
	if s.Sync(); s.PVE.SecurityGroup("web") != nil {
		t.Error("the group is still there")
	}
}

func TestFirewallOfManyGuestsWaitsForTheGuardsAndATenantsWord(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{Config: firewallAllowed + "\nguards: {max_changed: 1}\ntenants: {shop: {allow: [configure]}}"})
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"firewall": {"enable": true, "rules": [{"action": "drop", "proto": "udp"}, {"action": "accept"}]}}}}`)
	held := s.Sync().Guard
	if s.ExpectNoWrites(model.Proxmox); held == nil {
		t.Fatal("no guard holds the change")
	}
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	s.expectRules(102, "IN DROP -p udp # pvebox", "IN ACCEPT # pvebox")

	s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "Shop"))
	s.ask("web", `false`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~the word "firewall"`)
}

func TestFirewallRuleHasEveryKeyInProxmox(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	s.byHand("POST /cluster/firewall/groups group=web")
	samples := func(names string) string {
		return "{" + strings.Join(lo.Map(strings.Fields(names), func(name string, _ int) string {
			return fmt.Sprintf("%q: %s", name, intent.GuestRule.Attribute(name).Sample)
		}), ", ") + "}"
	}
	keys := []string{"action direction proto port source_port source dest log comment interface", "action macro", "group"}
	for _, a := range intent.GuestRule.Attributes {
		if !slices.Contains(strings.Fields(strings.Join(keys, " ")+" icmp_type"), a.Path) {
			t.Errorf("no rule here has the key %s", a.Path)
		}
	}
	s.ask("web", fmt.Sprintf(`{"enable": true, "rules": [%s, %s, %s, {"action": "drop", "proto": "icmp", "icmp_type": "echo-request"}]}`, samples(keys[0]), samples(keys[1]), samples(keys[2])))
	s.Sync()
	s.expectRules(101, "OUT ACCEPT -i net0 -source 192.0.2.0/24 -dest 192.0.2.0/24 -p tcp -dport 443,8000:8100 -sport 53 -log info # pvebox: From the office",
		"IN DNS(ACCEPT) # pvebox", "GROUP web # pvebox", "IN DROP -p icmp -icmp-type echo-request # pvebox")
	s.expectSynced("web")

	s.ask("web", `{"rules": [{"action": "accept"}]}`)
	s.Sync()
	s.expectRules(101, "IN ACCEPT # pvebox")
}

func TestFirewallTouchesNoRuleThatAPersonPutsAtItsPosition(t *testing.T) {
	s := managedFirewallStory(t, scene.Options{})
	s.ask("web", `{"enable": true, "rules": [{"action": "accept"}]}`)
	s.Sync()
	s.ask("web", `true`)
	var once sync.Once
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.Side == model.Proxmox && e.IsWrite() {
			once.Do(func() { s.byHand("POST ~/rules type=in action=DROP enable=1") })
		}
		e.Pass()
	})
	s.Sync()
	s.expectRules(101, "IN DROP")
}

package scenario

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

func mixedGuests() []pvesim.Guest {
	db, far := vm(102, "db", options{"net0": "virtio=" + mac(2) + ",bridge=vmbr1,tag=30"}), vm(9001, "CI-runner", options{"tags": "scratch"})
	db.Pool, far.Node = "databases", "pve2"
	return []pvesim.Guest{reporting(vm(101, "web", options{"tags": "prod"}), "192.0.2.1/24", "10.9.0.1/16", "198.51.100.1/24"), db, container(103, "cache"), template("shared"), far}
}

func TestFiltersPickGuestsAndOrphanNone(t *testing.T) {
	const all = "web db cache debian-12 CI-runner"
	for config, want := range map[string]string{
		`include: [{name: "ci-*"}, {kind: lxc}]`:                "cache CI-runner",
		`include: [{vmid: [101, 9000-9999]}]`:                   "web CI-runner",
		`include: [{node: pve1, pool: "data*"}]`:                "db",
		`exclude: [{tag: SCRATCH}, {kind: "*-template"}]`:       "web db cache",
		"include: [{kind: qemu}]\nexclude: [{node: [pve2, x]}]": "web db",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := scene.Start(t, scene.Options{StandIn: true, Config: config, Proxmox: pvesim.Spec{Guests: mixedGuests()}})
			mirrored := func() string {
				names := scene.Column(s.NetBox.List(scene.VMs, ""), "name")
				return strings.Join(slices.DeleteFunc(strings.Fields(all), func(name string) bool { return !slices.Contains(names, name) }), " ")
			}
			s.Sync()
			expect(s, "what is mirrored", mirrored(), want)
			s.Configure("")
			s.Sync()
			s.Configure(config + "\nprune_after: 1h")
			s.Quiet()
			s.Advance(2 * time.Hour)
			s.Quiet()
			expect(s, "what is left", mirrored(), all)
		})
	}
}

func TestRulesPlaceRowsAndYieldToPeople(t *testing.T) {
	o := hosting(mixedGuests()...)
	rules := func(role string) string {
		return `
site: fra1
tenant: ops
role: Server
networks: {include: [192.0.2.0/24, 10.0.0.0/8], exclude: [10.9.0.0/16]}
rules:
  - {match: {node: pve2}, set: {site: ams1}}
  - {match: {kind: node}, set: {platform: Proxmox VE}}
  - {match: {pool: databases}, set: {role: ` + role + `, tenant: dba, vlan_group: storage}}
  - {match: {tag: prod}, set: {platform: Debian 13, vrf: red}}
  - {match: {name: "*", kind: qemu}, set: {role: Application}}`
	}
	o.Config = rules("Database")
	s := fieldStory(t, o)
	s.NetBox.Named("tenancy/tenants", "Ops")
	s.NetBox.Named("tenancy/tenants", "DBA")
	s.NetBox.Post("ipam/vrfs", `{"name": "Red"}`)
	s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "elsewhere"}`)
	vlan := s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "replication", "group": %s}`, s.NetBox.Named("ipam/vlan-groups", "Storage"))
	expectHealthy(s, s.Sync())
	s.VM("db").Expect("role.name", "Database", "tenant.name", "DBA", "site.name", "fra1")
	s.Interface("db", "net0").Expect("untagged_vlan.id", vlan.String())
	s.VM("web").Expect("role.name", "Application", "tenant.name", "Ops", "platform.name", "Debian 13")
	s.VM("cache").Expect("role.name", "Server")
	s.VM("CI-runner").Expect("site.name", "ams1")
	s.NetBox.One(scene.Devices, "name=pve2").Expect("site.name", "ams1", "role.name", "Hypervisor", "platform.name", "Proxmox VE")
	expect(s, "the addresses", addressesOn(s, s.Interface("web", "net0")), "192.0.2.1/24")
	s.Address("192.0.2.1").Expect("vrf.name", "Red")

	s.NetBox.Patch(s.VM("cache"), `{"role": %s}`, s.NetBox.Named("dcim/device-roles", "Chosen"))
	s.Must(s.PVE.SetPool(103, "databases"))
	s.Configure(rules("Postgres"))
	s.Sync()
	s.VM("db").Expect("role.name", "Postgres")
	s.VM("cache").Expect("role.name", "Chosen", "tenant.name", "DBA")
}

func TestAVLANThatNetBoxHasTwiceIsChosenByAPerson(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web", options{"net0": "virtio=" + mac(1) + ",bridge=vmbr1,tag=30"})))
	s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "another site's", "site": %s}`, s.NetBox.Named("dcim/sites", "ams1"))
	s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "office"}`)
	shop := s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "shop"}`)
	expectText(s, "the hold", reasonsOf(s.Sync()), `VLAN 30 could be "office"`, "vlan_group")
	s.NetBox.Patch(s.Interface("web", "net0"), `{"mode": "access", "untagged_vlan": %s}`, shop)
	expectHealthy(s, s.Sync())
	s.Interface("web", "net0").Expect("untagged_vlan.name", "shop")
}

// skipTraces has, for each word of skip, what a write of that kind or field looks like.
var skipTraces = map[string]string{
	"templates": `qemu-template"[,}]`, "node_networks": `/dcim/interfaces/`, "interfaces": `/virtualization/interfaces/`, "disks": `/virtual-disks/`,
	"addresses": `/ip-addresses/`, "vlans": `/vlans/|"untagged_vlan"`, "prefixes": `/prefixes/`, "cloud_init": `"pvebox_ciuser":`,
	"name": `"name":"renamed"`, "status": `"status":"offline"`, "device": `virtual-machines.*"device":\d`, "vcpus": `"vcpus":\d`, "memory": `"memory":\d`,
	"start_on_boot": `"start_on_boot":"on"`, "tags": `"slug":"prod"`, "comments": `"comments":"A note"`, "pool": `"pvebox_pool":`, "platform": `"platform":\d`,
	"primary_ip": `"primary_ip4"`, "mac": `"mac_address":`, "mtu": `"mtu":9000`, "enabled": `"enabled":false`, "bridge": `"pvebox_bridge":`, "storage": `"pvebox_storage":`,
}

func TestEachWordOfSkipStopsItsOwnWrites(t *testing.T) {
	var all []string
	for _, kind := range kinds.All {
		// A kind that is only a table is skipped by the merge itself, and has a story of its own.
		if !kind.HasTable() || kind.Facts == model.FactPlatform {
			all = append(all, kind.SkipWords()...)
		}
	}
	if words := slices.Sorted(maps.Keys(skipTraces)); !slices.Equal(words, slices.Sorted(slices.Values(all))) {
		t.Fatalf("the traces are for %v", words)
	}
	for word, trace := range skipTraces {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			web := vm(101, "web", options{
				"net0": "virtio=" + mac(1) + ",bridge=vmbr1,tag=30,mtu=9000,link_down=1", "ipconfig0": "ip=192.0.2.5/24", "ciuser": "ops",
				"ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "onboot": "1", "tags": "prod", "description": "A note",
			})
			web.Pool = "shop"
			s := scene.Start(t, scene.Options{StandIn: true, Config: "skip: [" + word + "]", Proxmox: pvesim.Spec{
				Guests: []pvesim.Guest{web, template("shared")},
				Zones:  []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24"}}}}}},
			}})
			wrote := func() (found bool) {
				expectHealthy(s, s.Sync())
				for _, w := range s.Wire.Writes(model.NetBox) {
					path, _, _ := strings.Cut(w.Path, "?")
					found = found || !strings.Contains(path, "custom-field") && regexp.MustCompile(trace).MatchString(path+w.Body)
				}
				return found
			}
			expect(s, "that the first pass wrote it", wrote(), false)
			s.Must(s.PVE.Set(101, options{"name": "renamed"}))
			s.Must(s.PVE.Power(101, pvesim.PowerOff))
			expect(s, "that a later pass wrote it", wrote(), false)
			s.Quiet()
			s.Configure("")
			expect(s, "that it is written without the word", wrote(), true)
			s.Configure("skip: [" + word + "]")
		})
	}
}

func TestRequiredCustomFieldsAreFilledFromTheConfig(t *testing.T) {
	s := fieldStory(t, hosting(reporting(vm(101, "new"), "192.0.2.1/24"), reporting(vm(102, "blank"), "192.0.2.2/24"), vm(103, "filled")))
	c := curate(s, "lab", "Proxmox")
	c.vm("blank", "")
	owner := s.NetBox.Patch(c.field("cost_centre", "text", ""), `{"object_types": ["virtualization.virtualmachine", "virtualization.vminterface", "ipam.ipaddress", "dcim.macaddress"]}`)
	c.vm("filled", `, "custom_fields": {"cost_centre": "dba"}`)
	s.NetBox.Patch(owner, `{"required": true}`)
	expectText(s, "the holds", reasonsOf(s.Sync()), "cost_centre")
	expectText(s, "the doctor's word", examine(s).text(), "failed required fields", "custom_fields: {virtualization.virtualmachine: {cost_centre: VALUE}}")

	s.Configure(`custom_fields: {virtualization.virtualmachine: &it {cost_centre: it}, virtualization.vminterface: *it, ipam.ipaddress: *it, dcim.macaddress: *it}`)
	expectHealthy(s, s.Sync())
	s.VM("new").Expect("custom_fields.cost_centre", "it", "primary_ip4.address", "192.0.2.1/24")
	s.VM("blank").Expect("custom_fields.cost_centre", "it", "primary_ip4.address", "192.0.2.2/24")
	s.VM("filled").Expect("custom_fields.cost_centre", "dba", "memory", "2048")
	s.Interface("new", "net0").Expect("primary_mac_address.mac_address", mac(1))
	s.NetBox.One(scene.MACs, "mac_address="+mac(1)).Expect("custom_fields.cost_centre", "it")
}

func TestANetBoxWithHouseRulesBehindAProxyWithAPrivateCA(t *testing.T) {
	o := hosting(vm(101, "audited"), reporting(vm(102, "b"), "192.0.2.2/24", "192.0.2.99/24"), vm(103, "c"), vm(104, "d"))
	o.NetBox = nbsim.Options{
		BasePath: "netbox", MaxPageSize: 2, ExtraStatuses: []nbsim.Status{{Type: "virtualization.virtualmachine", Value: "quarantine"}},
		Validator: func(o nbsim.Object) error {
			if o.Name == "192.0.2.99/24" {
				return fmt.Errorf("%s is for printers", o.Name)
			}
			return nil
		},
	}
	s := fieldStory(t, o)
	s.EndsUnsettled() // The refused address is tried in every pass.
	curate(s, "lab", "Proxmox").vm("audited", `, "status": "quarantine"`)

	target, err := url.Parse(s.NetBox.URL)
	s.Must(err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	s.Must(os.WriteFile(filepath.Join(s.Dir, "house.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))
	// The config is as Notepad saves it, with an address as people paste it.
	configure := func(more string) {
		text, err := os.ReadFile(s.ConfigFile())
		s.Must(err)
		_, rest, _ := strings.Cut(strings.ReplaceAll(string(text), "\r", ""), "\n")
		first := fmt.Sprintf("\ufeffnetbox: {url: %q, token: %q%s}\n", strings.TrimPrefix(proxy.URL, "https://")+"/netbox/api/", "Token "+s.NetBoxToken, more)
		s.Must(os.WriteFile(s.ConfigFile(), []byte(strings.ReplaceAll(first+rest, "\n", "\r\n")), 0o600))
	}
	configure("")
	expectText(s, "the doctor's word", examine(s).text(), "unknown authority", "ca_file")
	configure(", ca_file: house.pem")
	report := s.Sync()
	expect(s, "the result", report.Result(), model.ResultPartial)
	s.NetBox.ExpectCount(scene.VMs, "tag=pvebox", 4)
	s.VM("audited").Expect("status", "quarantine", "memory", "2048")
	s.VM("b").Expect("primary_ip4.address", "192.0.2.2/24", "pvebox_message", "~is for printers")
	expect(s, "the changes of the next pass", len(s.Sync().Changes), 0)
}

func TestNetBoxIsReachedThroughAForwardProxy(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{StandIn: true, Proxmox: pvesim.Spec{Guests: []pvesim.Guest{vm(101, "web")}}})
	target, err := url.Parse(s.NetBox.URL)
	s.Must(err)
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(proxy.Close)
	// Without the proxy, the URL leads to a server that has nothing.
	direct := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(direct.Close)
	cmd := exec.Command(s.Binary(), "sync", "--once", "--config", s.ConfigFile())
	runNeighbour(s, cmd, "HTTP_PROXY="+proxy.URL, "PVEBOX_NETBOX_URL="+strings.Replace(direct.URL, "127.0.0.1", "netbox.localhost", 1))
	s.VM("web").Expect("memory", "2048")
}

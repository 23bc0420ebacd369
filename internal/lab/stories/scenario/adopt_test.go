package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

// runExpecting runs a command, and checks its exit code and parts of its output.
func runExpecting(s *scene.Scene, code int, line string, parts ...string) string {
	s.T.Helper()
	result := s.Run(strings.Fields(line)...)
	if result.Code != code {
		s.T.Fatalf("pvebox %s: exit %d, want %d\n%.3000s%s", line, result.Code, code, result.Stdout, result.Stderr)
	}
	expectText(s, "pvebox "+line, result.Stdout+result.Stderr, parts...)
	return result.Stdout
}

func managedNames(s *scene.Scene) string {
	s.T.Helper()
	return strings.Join(slices.Sorted(slices.Values(scene.Column(s.NetBox.List(scene.VMs, "tag="+model.TagManaged), "name"))), " ")
}

func TestAdoptingAWholeEstateSendsNothingToProxmox(t *testing.T) {
	samples := fixtures.Samples(t)
	t.Parallel()
	spec, err := estate.New(estate.Options{Guests: 20, Seed: 8})
	if err != nil {
		t.Fatal(err)
	}
	for i, sample := range samples {
		spec.Guests = append(spec.Guests, pvesim.SampleGuest(1000+i, sample))
	}
	s := scene.Start(t, scene.Options{Proxmox: spec, Config: "push: {allow: [" + strings.Trim(strings.ReplaceAll(fmt.Sprint(kinds.Permits()), " ", ", "), "[]") + "]}"})
	before := s.PVE.Dump()
	runExpecting(s, 0, "adopt --all --yes", "adopted.")
	s.ExpectNoWrites(model.Proxmox)
	s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagManaged, len(spec.Guests))
	for range 2 {
		for _, hold := range s.Sync().Holds {
			if !hold.Status.Healthy() {
				t.Errorf("held: %+v", hold)
			}
		}
		s.ExpectNoWrites(model.Proxmox)
	}
	expect(s, "Proxmox is as it was", s.PVE.Dump() == before, true)
}

func TestAdoptShowsAndThenWritesTheChosen(t *testing.T) {
	pooled, away := vm(102, "db1", options{"cpu": "host"}), container(103, "cache1")
	pooled.Pool, away.Node = "data", "pve2"
	s := story(t, "", vm(101, "web1", options{"tags": "front", "args": "-S"}), pooled, away, vm(104, "web2"))
	runExpecting(s, 0, "adopt --pool data --dry-run", "+ qemu/102 db1", "cpu: host", "1 to adopt.")
	s.ExpectNoWrites(model.Proxmox, model.NetBox)
	runExpecting(s, 2, "adopt web1", "gaps: source, args", "add --yes")
	s.ExpectNoWrites(model.Proxmox, model.NetBox)
	runExpecting(s, 2, "adopt --yes", "--all")
	runExpecting(s, 1, "adopt web1 wbe2 --yes", `"wbe2"`)
	runExpecting(s, 1, "adopt --tag nonesuch --yes", "no guest matches")
	s.ExpectNoWrites(model.Proxmox, model.NetBox)

	runExpecting(s, 0, "adopt --pool data --yes", "1 adopted.")
	expect(s, "managed", managedNames(s), "db1")
	s.Sync()
	s.NetBox.Patch(s.VM("web1"), `{"local_context_data": {"ansible": {"role": "web"}, "proxmox": {"force_stop": true}}}`)
	runExpecting(s, 0, "adopt --tag FRONT --yes")
	s.VM("web1").Expect("tags", "front pvebox pvebox-managed", "local_context_data.ansible.role", "web",
		"local_context_data.proxmox.force_stop", "true", "local_context_data.proxmox.ostype", "l26")
	runExpecting(s, 0, "adopt --node pve2 --yes")
	runExpecting(s, 0, "adopt web* --yes", "1 adopted, 1 already adopted.")
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)

	s.Must(s.PVE.Set(102, options{"cpu": "kvm64"}))
	s.Sync()
	expectOptions(s, 102, "cpu", "host")

	runExpecting(s, 0, "release 102 lxc/103 --yes", "- qemu/102 db1", "2 released.")
	s.ExpectNoWrites(model.Proxmox)
	expect(s, "managed", managedNames(s), "web1 web2")
	s.Must(s.PVE.Set(102, options{"cpu": "kvm64"}))
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("db1").Expect("pvebox_sync", "mirrored", "local_context_data.proxmox.cpu", "host")

	// With the cluster's name in the config, releasing needs no Proxmox.
	s.Configure("", "name: lab")
	runExpecting(s, 0, "release --all --yes", "2 released")
	expect(s, "a request to Proxmox", slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool { return r.Side == model.Proxmox }), false)
	s.Sync()
}

func TestAdoptOverridesInheritedIntentOrRefuses(t *testing.T) {
	s := story(t, "", vm(101, "web1", options{"cpu": "kvm64"}), container(102, "cache1"), vm(103, "wanted"), vm(104, "retiring"), vm(105, "edited"))
	s.Sync()
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24"}`)
	s.NetBox.Post(contextList, `{"name": "all", "data": {"proxmox": {"startup": "order=2", "networks": {"net0": {"prefix": "192.0.2.0/24"}}, "qemu": {"cpu": "host", "numa": true}}}}`)
	s.NetBox.Post(contextList, `{"name": "managed", "tags": ["pvebox-managed"], "data": {"proxmox": {"protection": true}}}`)
	s.Intend(s.VM("wanted"), `{"qemu": {"bios": "ovmf"}}`)
	s.NetBox.Patch(s.VM("retiring"), `{"status": "decommissioning"}`)
	s.NetBox.Patch(s.VM("edited"), `{"memory": 512}`)

	runExpecting(s, 1, "adopt * --yes", `! qemu/103 wanted: NetBox already asks to change bios from "" to "ovmf"`, "! qemu/104 retiring", "! qemu/105 edited", "2 adopted, 3 refused.")
	expect(s, "managed", managedNames(s), "cache1 web1")
	for range 2 {
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
	}
	s.VM("web1").Expect("pvebox_sync", "synced", "local_context_data.proxmox.qemu.cpu", "kvm64")
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.1", 0)
}

func TestValidateListsEveryFaultWhereItIsStored(t *testing.T) {
	s := story(t, "", vm(101, "web1"), vm(102, "web2"), container(103, "cache1"))
	s.Manage("web1", "web2")
	runExpecting(s, 0, "validate", "are valid")

	shared := s.NetBox.Post(contextList, `{"name": "shared", "data": {"Proxmox": {}, "proxmox": {"protecton": true, "lxc": {"tty": 9}}}}`)
	s.Intend(s.VM("cache1"), `{"cloud_init": {"password": "hunter2"}}`)
	saveKernelLab(s)
	out := runExpecting(s, 1, "validate", "config context shared", "/extras/config-contexts/"+shared.String()+"/",
		`proxmox.protecton: unknown key; did you mean "protection"?`, "proxmox.lxc.tty: it must be from 0 to 6", `Proxmox: pvebox does not read this key`,
		"virtual machine cache1", "secret:NAME", "spec.image: no cluster maps it", "5 faults.")
	expect(s, "the password shows", strings.Contains(out, "hunter2"), false)
	s.ExpectNoWrites(model.Proxmox, model.NetBox)

	s.NetBox.Delete(shared)
	s.NetBox.Patch(s.VM("web1"), `{"name": "web_1"}`)
	s.Stage("new", `{"source": {"clone": "nonesuch"}}`)
	runExpecting(s, 1, "validate", "name: Proxmox takes only letters", `no template "nonesuch"`, "4 faults.")
	runExpecting(s, 0, "validate --offline", "The config is valid.")
	s.Sync()
}

func TestNetBoxRefusesATypoByTheInstalledSchemas(t *testing.T) {
	s := story(t, "", vm(101, "web1"))
	s.Sync()
	profile := s.NetBox.One("extras/config-context-profiles", "name=pvebox")
	try := func(data string) (int, string) {
		status, body := s.NetBox.Try("POST", contextList+"/", fmt.Sprintf(`{"name": "c%s", "is_active": false, "profile": %s, "data": %s}`, model.Hash(data), profile, data))
		return status, string(body)
	}
	status, body := try(`{"other": 1, "proxmox": {"cpu": "host", "networks": {"net1": null}, "lxc": {"features": {"nesting": true}}, "on_drift": "adopt"}}`)
	expect(s, "the status of a good context ("+model.Line(body, 300)+")", status, 201)
	for data, word := range map[string]string{
		`{"proxmox": {"protecton": true}}`:                       "protecton",
		`{"proxmox": {"qemu": {"bios": "uefi"}}}`:                "uefi",
		`{"proxmox": {"networks": {"net0": {"firewal": true}}}}`: "firewal",
	} {
		status, body := try(data)
		expect(s, "the status of "+data, status, 400)
		expectText(s, "the refusal", body, word)
	}

	cluster := fmt.Sprintf("%s/%s/", scene.Clusters, s.NetBox.One(scene.Clusters, ""))
	for pool, want := range map[string]int{"poolid": 200, "pool_id": 400} {
		status, _ := s.NetBox.Try("PATCH", cluster, fmt.Sprintf(`{"custom_fields": {"pvebox_resources": {"pools": [{%q: "web"}]}}}`, pool))
		expect(s, "the status with "+pool, status, want)
	}

	s.NetBox.Patch(profile, `{"schema": {"type": "object"}}`)
	s.Sync()
	expect(s, "the schema is back", profile.Again().Get("schema.title"), profile.Get("schema.title"))
}

package scenario

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pvebox/internal/definition"
	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const (
	mappedImage = "definitions: {images: {debian-12: debian-12}}\n"
	labTag      = definition.TagPrefix + "kernel-lab"
	contextList = "extras/config-contexts"
)

var kernelLabFile = filepath.Join(scene.Root(), "docs", "examples", "kernel-lab.yaml")

// saveKernelLab saves the shipped example, after any edits.
func saveKernelLab(s *scene.Scene, edits ...func(*definition.Definition)) *definition.Definition {
	s.T.Helper()
	source, err := os.ReadFile(kernelLabFile)
	s.Must(err)
	d, err := definition.Parse(source)
	s.Must(err)
	for _, edit := range edits {
		edit(d)
	}
	_, err = s.Engine().Definitions().Add(s.T.Context(), d)
	s.Must(err)
	return d
}

// definitionStory has a template, a mirrored cluster and the example.
func definitionStory(t *testing.T, config string, edits ...func(*definition.Definition)) (*scene.Scene, *definition.Definition) {
	t.Helper()
	s := story(t, config, template("local-lvm"))
	s.Sync()
	return s, saveKernelLab(s, edits...)
}

func stageFromLab(s *scene.Scene, name, context string, more ...string) scene.Row {
	s.T.Helper()
	return s.NetBox.Tag(s.Stage(name, context, more...), labTag)
}

func seedsOf(s *scene.Scene) []pvesim.Volume {
	return slices.DeleteFunc(s.PVE.Volumes(), func(v pvesim.Volume) bool { return !strings.Contains(v.VolID, "pvebox-seed") })
}

// seedFile reads a file from the ISO in a VM's drive, with a reader that is not pvebox's.
func seedFile(s *scene.Scene, vmid int, name string) string {
	s.T.Helper()
	if _, err := exec.LookPath("bsdtar"); err != nil {
		s.T.Skip("bsdtar is not installed")
	}
	guest := s.PVE.Guest(vmid)
	for _, v := range seedsOf(s) {
		if strings.HasPrefix(guest.Config["ide2"], v.VolID+",") && (v.Node == "" || v.Node == guest.Node) {
			read := exec.Command("bsdtar", "-xOf", "-", name)
			read.Stdin = strings.NewReader(string(v.Data))
			out, err := read.Output()
			s.Must(err)
			return string(out)
		}
	}
	s.T.Fatalf("guest %d has no seed that its node can reach: %s", vmid, guest.Config["ide2"])
	return ""
}

func expectValidUserData(t *testing.T, userData string) {
	t.Run("cloud-init schema", func(t *testing.T) {
		if _, err := exec.LookPath("cloud-init"); err != nil {
			t.Skip("cloud-init is not installed")
		}
		path := filepath.Join(t.TempDir(), "user-data")
		if err := os.WriteFile(path, []byte(userData), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("cloud-init", "schema", "--config-file", path).CombinedOutput(); err != nil || !strings.Contains(string(out), "Valid") {
			t.Errorf("%v: %s", err, out)
		}
	})
}

func TestThreeVMsFromOneDefinition(t *testing.T) {
	scene.Core(t)
	s := story(t, mappedImage, template("local-lvm"))
	s.Sync()
	name, hash, _ := strings.Cut(strings.TrimSpace(s.Run("definition", "validate", kernelLabFile).Stdout), " ")
	expect(s, "requests to validate a file", len(s.Wire.Requests()), 0)
	expectText(s, "add", s.Run("definition", "add", kernelLabFile).Stdout, name+" "+hash)
	expect(s, "a request to Proxmox", slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool { return r.Side == model.Proxmox }), false)
	expect(s, "a second add's exit code", s.Run("definition", "add", kernelLabFile).Code, 1)
	expectText(s, "list", s.Run("definition", "list").Stdout, name, hash)
	expectText(s, "show", s.Run("definition", "show", name).Stdout, "memoryMiB: 8192")
	s.Quiet()

	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`)
	s.NetBox.Post(contextList, `{"name": "everyone", "data": {"proxmox": {"source": {"iso": "other.iso"}, "networks": {"net0": {"prefix": "192.0.2.0/24"}}}}}`)
	for i := range 3 {
		stageFromLab(s, fmt.Sprint("lab", i), `{"protection": true}`)
	}
	s.Sync()
	distinct := map[string]bool{}
	for vmid := 100; vmid < 103; vmid++ {
		g := s.PVE.Guest(vmid)
		row := s.VM(g.Config["name"]).Expect("status", "active", "pvebox_sync", "synced", "pvebox_vmid", fmt.Sprint(vmid),
			"vcpus", "4", "memory", "8192", "disk", "65536", "pvebox_definition", hash, "primary_ip4.address", "~192.0.2.")
		address, hardware := row.Get("primary_ip4.address"), s.Interface(g.Config["name"], "net0").Get("primary_mac_address.mac_address")
		distinct[address], distinct[hardware] = true, true
		expectOptions(s, vmid, "cores", "4", "memory", "8192", "scsi0", "~size=64G", "net0", "~"+hardware)
		expect(s, "status, starts and snapshots", fmt.Sprint(g.Status, g.Starts, g.Snapshots), "running1 [provisioned]")
		expectText(s, "the drive at the start", g.Booted["ide2"], "pvebox-seed")
		expectText(s, "network-config", seedFile(s, vmid, "network-config"), address, "192.0.2.1\n", strings.ToLower(hardware))
		expectText(s, "user-data", seedFile(s, vmid, "user-data"), "hostname: "+g.Config["name"], "- libelf-dev", "demo@example.net")
		expectValidUserData(t, seedFile(s, vmid, "user-data"))
	}
	expect(s, "distinct MACs and addresses", len(distinct), 6)
	expect(s, "seeds", len(seedsOf(s)), 3)
}

func TestTheVMsOwnFieldsOverrideTheDefinition(t *testing.T) {
	s, d := definitionStory(t, "", func(d *definition.Definition) { d.Snapshot = false })
	own := strings.Replace(d.SSHKeys[0], "demo@", "mine@", 1)
	row := stageFromLab(s, "lab", fmt.Sprintf(`{"source": {"clone": 900}, "cloud_init": {"ssh_keys": [%q], "packages": []}}`, own), `"vcpus": 1`, `"disk": 10240`)
	s.Sync()
	row.Again().Expect("pvebox_sync", "synced", "vcpus", "1", "memory", "8192", "disk", "10240", "pvebox_sshkeys", own)
	expectOptions(s, 100, "ide2", "~cloudinit", "ipconfig0", "ip=dhcp")
	expect(s, "seeds and snapshots", len(seedsOf(s))+len(s.PVE.Guest(100).Snapshots), 0)
}

func TestADefinitionThatCannotBeUsedHoldsTheVM(t *testing.T) {
	s, _ := definitionStory(t, "")
	row := stageFromLab(s, "lab", "{}")
	held := func(why string) {
		t.Helper()
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~"+why, "status", "staged", "vcpus", "")
	}
	held("definitions: {images: {debian-12: TEMPLATE}}")
	s.Configure("definitions: {images: {debian-12: nonesuch}}")
	held("correct definitions.images")
	s.Configure("definitions: {images: {debian-12: 900}, storage: local-lvm}")
	held("correct definitions.storage")

	s.Configure(mappedImage)
	context := s.NetBox.One(contextList, "")
	edit := func(from, to string) {
		s.NetBox.Patch(context, `{"data": %s}`, strings.Replace(context.Get("data"), from, to, 1))
	}
	edit("cpu: 4", "cpu: 9")
	held("no longer matches its hash")
	edit(`"format":1`, `"format":2`)
	held("upgrade pvebox")
	s.NetBox.Delete(context)
	held("is not saved")
}

func TestADefinitionChangesNoVMThatExists(t *testing.T) {
	s := story(t, mappedImage, template("local-lvm"), vm(101, "old"))
	s.Manage("old")
	saveKernelLab(s)
	s.NetBox.Tag(s.VM("old"), labTag)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("old").Expect("pvebox_sync", "synced", "pvebox_message", "~has no effect", "pvebox_definition", "")

	row := stageFromLab(s, "lab", "{}")
	s.Sync()
	s.NetBox.Delete(s.NetBox.One(contextList, ""))
	saveKernelLab(s, func(d *definition.Definition) { d.Packages = []string{"other"} })
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~remove the tag")

	// Without its tag the context applies to every row, and must count for none.
	s.NetBox.Delete(s.NetBox.One(scene.Tags, "slug="+labTag))
	bare := s.Stage("bare", "{}")
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	row.Again().Expect("pvebox_sync", "synced", "vcpus", "4")
	bare.Again().Expect("pvebox_message", "~choose a Template")
}

func TestTheSnapshotWaitsForCloudInit(t *testing.T) {
	s, _ := definitionStory(t, mappedImage)
	s.PVE.SetBootDelay(time.Hour)
	row := stageFromLab(s, "lab", "{}")
	waits := func(status, why string) {
		t.Helper()
		s.Once(engine.Request{})
		row.Again().Expect("status", "active", "pvebox_sync", status, "pvebox_message", "~"+why)
		expect(s, "snapshots", len(s.PVE.Guest(100).Snapshots), 0)
	}
	s.Once(engine.Request{})
	waits("waiting", "cloud-init has finished")
	s.Advance(20 * time.Minute)
	waits("waiting", "install qemu-guest-agent")
	s.PVE.SetBootDelay(0)
	s.Must(s.PVE.SetAgent(100, pvesim.Agent{CloudInitBusy: true}))
	waits("waiting", "cloud-init has finished")
	s.Must(s.PVE.SetAgent(100, pvesim.Agent{Refused: true}))
	waits("blocked", "disabled")
	s.Must(s.PVE.SetAgent(100, pvesim.Agent{Files: options{"/run/cloud-init/result.json": `{"v1": {"errors": ["apt failed"]}}`}}))
	waits("blocked", "ended with errors")

	s.Must(s.PVE.SetAgent(100, pvesim.Agent{}))
	s.Sync()
	expectPushes(s, "snapshot")
	row.Again().Expect("pvebox_sync", "synced")
	s.Must(s.PVE.DoGuest(100, http.MethodDelete, "/snapshot/provisioned", nil))
	s.Sync()
	expectPushes(s)
}

func TestTheSeedFollowsTheVMAndGoesWithIt(t *testing.T) {
	const config = "push: {allow: [configure, power, create, destroy], destroy_after: 1h}\nsecrets: {ops: %s}"
	s := story(t, fmt.Sprintf(config, "first-sesame"), template("local-lvm"))
	s.Sync()
	row := s.Stage("box", `{"source": {"clone": 900}, "cloud_init": {"user": "ops", "password": "secret:ops", "packages": ["htop"]}}`,
		`"device": `+s.NetBox.One(scene.Devices, "name=pve2").String())
	s.Sync()
	instance := seedFile(s, 100, "meta-data")
	renewed := func(why string) {
		t.Helper()
		s.Sync()
		expectPushes(s, "config", "upload", "config")
		row.Again().Expect("pvebox_sync", "pending-reboot")
		if next := seedFile(s, 100, "meta-data"); next == instance {
			t.Errorf("%s made no new instance", why)
		} else {
			instance = next
		}
	}
	s.Assign(s.Interface("box", "net0"), "192.0.2.7/24")
	renewed("an address")
	expectText(s, "network-config", seedFile(s, 100, "network-config"), "192.0.2.7/24")
	s.Configure(fmt.Sprintf(config, "second-sesame"))
	renewed("a password")
	expectText(s, "user-data", seedFile(s, 100, "user-data"), "- htop", "name: ops", "password: $2a$")
	expect(s, "the password shows", strings.Contains(string(row.Again().JSON)+seedFile(s, 100, "user-data")+fmt.Sprint(s.Journal("box")), "sesame"), false)

	s.Must(s.PVE.Power(100, "stop"))
	s.Must(s.PVE.Power(100, "start"))
	s.NetBox.Tag(s.NetBox.Patch(row, `{"status": "decommissioning"}`), model.TagDestroy)
	s.Sync()
	expect(s, "seeds of the stopped VM", len(seedsOf(s)), 3)
	s.Advance(2 * time.Hour)
	s.Sync()
	expect(s, "the VM exists", s.PVE.Guest(100).Exists, false)
	expect(s, "seeds", len(seedsOf(s)), 0)
}

func TestABuildFromADefinitionSurvivesAKillAtAnyWrite(t *testing.T) {
	t.Parallel()
	build := func(t *testing.T, n int, after bool) (dump string, killed bool) {
		s := scene.Start(t, scene.Options{StandIn: true, Config: mappedImage, Proxmox: pvesim.Spec{Guests: []pvesim.Guest{template("local-lvm")}}})
		s.Sync()
		saveKernelLab(s)
		stageFromLab(s, "lab", "{}", `"device": `+s.NetBox.One(scene.Devices, "name=pve2").String())
		killed = s.Kill(n, after, scene.Request.IsWrite)
		s.Sync()
		g, row := s.PVE.Guest(100), s.VM("lab").Expect("pvebox_sync", "synced", "vcpus", "4", "memory", "8192", "disk", "65536")
		return fmt.Sprint(len(s.PVE.Guests()), len(seedsOf(s)), g.Node, g.Starts, g.Snapshots, g.Config["ide2"] == g.Booted["ide2"], row.Get("pvebox_definition")), killed
	}
	want, _ := build(t, 0, false)
	for n, killed := 1, true; killed && !t.Failed(); n++ {
		for _, after := range []bool{false, true} {
			t.Run(fmt.Sprint(n, after), func(t *testing.T) {
				var got string
				if got, killed = build(t, n, after); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			})
		}
	}
}

func TestOneOfSeveralSavesOfANameWins(t *testing.T) {
	s := story(t, "")
	s.Sync()
	store := s.Engine().Definitions()
	d := saveKernelLab(s)
	d.Name = "contested"
	results := make([]string, 4)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() {
			_, err := store.Add(t.Context(), d)
			if fault, ok := errors.AsType[*definition.Fault](err); ok {
				results[i] = string(fault.Code)
			} else {
				results[i] = fmt.Sprint(err)
			}
		})
	}
	all.Wait()
	slices.Sort(results)
	expect(s, "the results", fmt.Sprint(results), "[<nil> definition_exists definition_exists definition_exists]")
	s.NetBox.One(contextList, "name=pvebox-def-contested").Expect("is_active", "true")
}

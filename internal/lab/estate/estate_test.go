package estate_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/pvesim"
)

func generate(t *testing.T, o estate.Options) pvesim.Spec {
	t.Helper()
	spec, err := estate.New(o)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestSeedDecidesTheEstate(t *testing.T) {
	dump := func(seed uint64) string {
		return pvesim.StartTest(t, generate(t, estate.Options{Guests: 60, Seed: seed})).Dump()
	}
	first, again, other := dump(1), dump(1), dump(2)
	if first != again || first == other {
		t.Errorf("same seed equal: %t; other seed equal: %t", first == again, first == other)
	}
}

// Each value must be one that Proxmox takes and stores as it is, and each guest must be able to start.
func TestGuestsAreValid(t *testing.T) {
	for _, shape := range []estate.Shape{estate.Mixed, estate.Bench} {
		sim := pvesim.StartTest(t, generate(t, estate.Options{Shape: shape, Guests: 120, Range: estate.MaxRange}))
		for _, g := range sim.Guests() {
			resent := sim.Guest(g.VMID).Config
			delete(resent, "unprivileged") // read-only
			delete(resent, "parent")       // the latest snapshot
			delete(resent, "ide2")         // a cloud-init drive gains its size
			if err := sim.Set(g.VMID, resent); err != nil {
				t.Fatal(err)
			}
			for key, value := range resent {
				if got := sim.Guest(g.VMID).Config[key]; got != value && key != "boot" {
					t.Errorf("guest %d: %s=%q is stored as %q", g.VMID, key, value, got)
				}
			}
			action := map[string]pvesim.Action{"running": pvesim.Reboot, "stopped": pvesim.PowerOn}[g.Status]
			if err := sim.Power(g.VMID, action); (err != nil) != (g.Config["template"] == "1") {
				t.Errorf("guest %d, template=%q: %s gave %v", g.VMID, g.Config["template"], action, err)
			}
		}
	}
}

func TestNothingClashes(t *testing.T) {
	identity := regexp.MustCompile(`BC:24:11(:\w\w){3}|uuid=[\w-]+|"(host)?name":"[^"]+"|10\.\d+\.\d+\.\d+/|2001:db8:[\w:]+`)
	vlan := regexp.MustCompile(`tag=\d+`)
	owners := map[string]string{}
	claim := func(pattern *regexp.Regexp, text []byte, owner string) {
		for _, value := range pattern.FindAllString(string(text), -1) {
			if other, taken := owners[value]; taken && other != owner {
				t.Fatalf("%s and %s both have %s", other, owner, value)
			}
			owners[value] = owner
		}
	}
	for r, shape := range []estate.Shape{estate.Mixed, estate.Mixed, estate.Bench} {
		for _, g := range generate(t, estate.Options{Shape: shape, Guests: 600, Range: r}).Guests {
			g.Agent.OS = nil // whose name is not the guest's
			text, err := json.Marshal(g)
			if err != nil {
				t.Fatal(err)
			}
			claim(identity, text, fmt.Sprintf("guest %d of range %d", g.VMID, r))
			claim(vlan, text, fmt.Sprint("range ", r))
		}
	}
	if len(owners) < 3*600*3 {
		t.Errorf("found only %d values", len(owners))
	}
}

func TestBenchIsUniform(t *testing.T) {
	for _, g := range generate(t, estate.Options{Shape: estate.Bench, Guests: 300}).Guests {
		nics := g.Agent.Interfaces[1:]
		if !g.Running || g.Config["net1"] == "" || g.Config["scsi1"] == "" || len(nics) != 2 || !strings.HasSuffix(nics[1].Addresses[0], "/24") {
			t.Fatalf("guest %d is not of the bench shape: %+v", g.VMID, g)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, o := range []estate.Options{{Range: estate.MaxRange + 1}, {Nodes: -1}, {Guests: estate.MaxGuests + 1}} {
		if _, err := estate.New(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func TestEverySmallEstateStarts(t *testing.T) {
	for guests := range 11 {
		for _, o := range []estate.Options{{Guests: guests, Nodes: 1}, {Guests: guests, Nodes: 2, Major: 8}} {
			pvesim.StartTest(t, generate(t, o)).Close()
		}
	}
}

package bench

import (
	"encoding/json"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func took(seconds float64) *Sample {
	return &Sample{Wall: time.Duration(seconds * float64(time.Second)), PeakKiB: 1024}
}

func TestVerdicts(t *testing.T) {
	sizes := []*Size{
		{Guests: 200, Floor: Passes{First: took(46)}, Pvebox: Passes{took(50), took(2)}, PVESync: Passes{took(190), took(94)}, EditToPush: took(0.5)},
		{Guests: 2000, Pvebox: Passes{took(600), took(25)}, EditToPush: took(0.9), SSOT: Passes{Unchanged: took(130)}, Resident: took(1)},
		{Guests: 2000, StandIn: true, Resident: took(0.25)},
		{Guests: 20000, StandIn: true, Resident: took(1), Pvebox: Passes{First: took(60)}},
		{Guests: 150, StandIn: true, Clusters: 30, Resident: &Sample{NetBox: Traffic{Requests: 41}}},
	}
	type key struct {
		guests int
		name   string
	}
	verdicts := map[key]string{}
	for _, c := range Checks(sizes) {
		verdicts[key{c.Size.Guests, c.Name}] = c.Verdict()
	}
	for k, want := range map[key]string{
		{200, "first pass, times the floor"}:                   "met",
		{200, "first pass, times faster than netbox-pve-sync"}: "MISSED",
		{200, "unchanged, times faster than netbox-pve-sync"}:  "met",
		{200, "first pass, times faster than netbox-ssot"}:     "not measured",
		{200, "peak memory, times netbox-ssot's"}:              "not measured",
		{2000, "first pass, times the floor"}:                  "not measured",
		{2000, "first pass, times that at 200 guests"}:         "met",
		{2000, "unchanged, times that at 200 guests"}:          "MISSED",
		{2000, "edit to push, times that at 200 guests"}:       "met",
		{2000, "edit to push, seconds"}:                        "MISSED",
		{2000, "daemon, times faster than netbox-ssot"}:        "met",
		{20000, "daemon, times that at 2000 guests"}:           "MISSED",
		{20000, "first pass, peak memory in MiB"}:              "met",
		{150, "daemon, NetBox requests of a round"}:            "MISSED",
	} {
		if verdicts[k] != want {
			t.Errorf("%v is %q, want %q", k, verdicts[k], want)
		}
	}
}

func TestTurnsGiveTheMedianAndTheWorstWritesAndMemory(t *testing.T) {
	fast, usual, slow := took(1), middle([]*Sample{took(2), took(9), took(3)}), took(4)
	fast.NetBox.Writes, slow.PeakKiB = 1, 2048
	var size Size
	size.takeMedians([]*Size{{Resident: slow}, {Resident: fast}, {Resident: usual}, {}})
	want := Sample{Wall: 3 * time.Second, Fastest: time.Second, Slowest: 9 * time.Second, PeakKiB: 2048, NetBox: Traffic{Writes: 1}}
	if !reflect.DeepEqual(size, Size{Resident: &want}) {
		t.Errorf("got %+v in %+v, want %+v", size.Resident, size, want)
	}
}

func TestFloorSendsARowAsItWasWritten(t *testing.T) {
	f := &floor{ids: map[rowKey]string{{vms, "7"}: "70", {tags, "2"}: "20"}}
	var read row
	if err := json.Unmarshal([]byte(`{"id":1,"name":"net0","virtual_machine":{"id":7,"name":"web"},"tags":[{"id":2}],"mtu":null,
		"mode":{"value":"access","label":"Access"},"custom_fields":{"unset":null,"kind":{"value":"qemu"},"state":{"v":1}}}`), &read); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(f.body(table{links: map[string]string{"virtual_machine": vms, "tags": tags}}, read))
	want := `{"custom_fields":{"kind":"qemu","state":{"v":1}},"mode":"access","name":"net0","tags":[20],"virtual_machine":70}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestBadOptionsAreRefusedBeforeAnythingStarts(t *testing.T) {
	for want, o := range map[string]Options{
		"rising numbers":    {Sizes: []int{2000, 200}},
		"make build":        {Sizes: []int{1}, Pvebox: "no-such-program"},
		"--ssot":            {Sizes: []int{1}, Pvebox: os.Args[0], SSOT: "no-such-program"},
		"pvebox's checkout": {Sizes: []int{1}, Pvebox: os.Args[0], Checkout: t.TempDir()},
	} {
		o.Log = io.Discard
		if sizes, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) || sizes != nil {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestPeakMemoryIsTheProgramsOwn(t *testing.T) {
	if peakMemory(os.Getpid()) == 0 {
		t.Skip("this system has no /proc")
	}
	var sample Sample
	if err := command(t.Context(), t.TempDir(), nil, "sleep", "0.3")(&sample); err != nil {
		t.Fatal(err)
	}
	if own := peakMemory(os.Getpid()); sample.PeakKiB == 0 || sample.PeakKiB >= own {
		t.Errorf("sleep peaked at %d KiB, and the test at %d", sample.PeakKiB, own)
	}
}

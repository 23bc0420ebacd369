package pvesim_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

func TestServesEverySample(t *testing.T) {
	samples := fixtures.Samples(t)
	c := start(t, pvesim.Spec{})
	for i, sample := range samples {
		vmid, err := c.sim.AddGuest(pvesim.SampleGuest(1000+i, sample))
		must(t, err)
		path := fmt.Sprintf("/nodes/pve1/%s/%d", sample.Type, vmid)
		equal(t, sample.Name, get[fixtures.Config](c, path+"/config", nil), sample.Config)
		if sample.Current != nil {
			equal(t, sample.Name+", current", get[fixtures.Config](c, path+"/config", options{"current": "1"}), sample.Current)
			pending := get[[]fixtures.PendingRow](c, path+"/pending", nil)
			slices.SortFunc(pending, func(a, b fixtures.PendingRow) int { return cmp.Compare(a.Key, b.Key) })
			equal(t, sample.Name+", pending", pending, sample.Pending)
		}
	}
	equal(t, "guests listed", len(c.index("vmid", "/cluster/resources", options{"type": "vm"})), len(samples))
	if len(samples) == 0 {
		t.Error("the data folder has no samples")
	}
}

func TestWriteCases(t *testing.T) {
	cases := fixtures.WriteCases(t)
	for name, spec := range map[string]pvesim.Spec{"8": {Major: 8}, "9": {Major: 9}, "9 without the schema": {NoSchema: true}} {
		for _, w := range cases {
			t.Run(name+"/"+w.Name, func(t *testing.T) { runWriteCase(t, spec, w) })
		}
	}
}

func runWriteCase(t *testing.T, spec pvesim.Spec, w fixtures.WriteCase) {
	spec.Guests = []pvesim.Guest{{VMID: 100, Kind: pvesim.Kind(w.Type), Running: w.Running, Config: w.Config.Text(), Pending: w.PendingBefore.Text()}}
	c := start(t, spec)
	if w.As == pvesim.RootUser {
		c = c.asRoot()
	}
	guest := "/nodes/pve1/" + w.Type + "/100/"
	params := options(w.Request.Params.Text())
	if params["digest"] == "$DIGEST" {
		params["digest"] = get[fixtures.Config](c, guest+"config", nil)["digest"].Text
	}

	r := c.call(w.Request.Method, guest+w.Request.Path, params)
	failure := strings.TrimSpace(c.failure(r) + " " + r.Message)
	if want := w.Expect; r.Status != want.Status || !strings.Contains(failure, want.ErrorContains) || want.ErrorContains == "" && failure != "" {
		t.Errorf("got %d %q, want %d %q", r.Status, failure, want.Status, want.ErrorContains)
	}

	config := get[fixtures.Config](c, guest+"config", nil)
	for key, want := range w.Expect.Config {
		equal(t, key, config[key], want)
	}
	for key, pattern := range w.Expect.Matches {
		if !regexp.MustCompile(pattern).MatchString(config[key].Text) {
			t.Errorf("%s is %q, want a match of %s", key, config[key].Text, pattern)
		}
	}
	for _, key := range w.Expect.Absent {
		if value, present := config[key]; present {
			t.Errorf("%s is %q, want it absent", key, value.Text)
		}
	}
	if w.Expect.Pending != nil {
		var pending []string
		for _, row := range get[[]fixtures.PendingRow](c, guest+"pending", nil) {
			if row.Pending != nil || row.Delete != 0 {
				pending = append(pending, row.Key)
			}
		}
		slices.Sort(pending)
		equal(t, "pending", pending, slices.Sorted(slices.Values(w.Expect.Pending)))
	}
}

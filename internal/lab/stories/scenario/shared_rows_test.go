package scenario

import (
	"net/http"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func TestTwoClustersNeedNewTagsWhileAPersonAssignsAnAddress(t *testing.T) {
	scene.Core(t)
	s := fieldStory(t, eastAndWest([]pvesim.Guest{stopped(vm(101, "a"))}, []pvesim.Guest{stopped(vm(102, "b"))}, "name: east", "name: west"))
	s.Sync()
	s.Must(s.Clusters[0].Set(101, options{"tags": "red", "ipconfig0": "ip=192.0.2.101/24"}))
	s.Must(s.Clusters[1].Set(102, options{"tags": "blue", "ipconfig0": "ip=192.0.2.102/24"}))

	// The first tag is written once both passes have found their address missing, and the person has added it.
	assigned, lookedUp := s.NewEvent(), map[string]*scene.Event{"192.0.2.101": s.NewEvent(), "192.0.2.102": s.NewEvent()}
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.Method == http.MethodPost && strings.Contains(e.Path, scene.Tags) {
			assigned.Await("the addresses are assigned")
		}
		e.Pass()
		for address, lookup := range lookedUp {
			if e.Method == http.MethodGet && strings.Contains(e.Path, address) {
				lookup.Happen()
			}
		}
	})
	reports := s.StartPass()
	for address, lookup := range lookedUp {
		lookup.Await(address + " is looked up")
	}
	s.Assign(s.Interface("a", "net0"), "192.0.2.101/24")
	s.Assign(s.Interface("b", "net0"), "192.0.2.102/24")
	assigned.Happen()

	for _, report := range reports() {
		expect(s, "the error of "+report.Cluster, report.Error, "")
	}
	s.Sync()
	s.VM("a").Expect("tags", "~red")
	s.VM("b").Expect("tags", "~blue")
	expect(s, "a's addresses", addressesOn(s, s.Interface("a", "net0")), "192.0.2.101/24")
	expect(s, "b's addresses", addressesOn(s, s.Interface("b", "net0")), "192.0.2.102/24")
}

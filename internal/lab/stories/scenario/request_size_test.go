package scenario

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func manyAddresses(network string, count int) []string {
	addresses := make([]string, count)
	for i := range addresses {
		addresses[i] = fmt.Sprintf(network, i+1)
	}
	return addresses
}

// The stand-in refuses what uWSGI would, so the margin is all that is left to check.
func expectShortQueries(s *scene.Scene) {
	s.T.Helper()
	for _, r := range s.Wire.Requests() {
		if _, query, _ := strings.Cut(r.Path, "?"); r.Side == model.NetBox && len(query) > 1200 {
			s.T.Errorf("a query has %d bytes: %s", len(query), model.Line(r.Path, 200))
		}
	}
}

func TestRequestsFitBehindNginxAndUWSGI(t *testing.T) {
	const guests = 120
	var spec pvesim.Spec
	for i := range guests {
		spec.Guests = append(spec.Guests, reporting(vm(101+i, fmt.Sprint("vm", i)), fmt.Sprintf("2001:db8:1234:5678::%d/64", i+1), fmt.Sprintf("192.0.2.%d/24", i+1)))
	}
	s := fieldStory(t, scene.Options{Proxmox: spec, StandIn: true})
	// With so many addresses there already, the guests' own are asked for by value.
	var others []string
	for _, address := range manyAddresses("2001:db8:ffff::%d/64", 600) {
		others = append(others, fmt.Sprintf(`{"address": %q}`, address))
	}
	s.NetBox.Post(scene.Addresses, "[%s]", strings.Join(others, ","))
	s.Sync()
	expectShortQueries(s)
	s.NetBox.ExpectCount(scene.Addresses, "assigned_object_type=virtualization.vminterface", 2*guests)

	// Among other clusters, parts are asked for by the ids of their holders.
	other := curate(s, "esx", "VMware")
	for i := range 3 * guests {
		other.vm(fmt.Sprint("foreign", i), "")
	}
	s.Quiet()
	expectShortQueries(s)
	expectAtMost(s, "NetBox requests of an unchanged pass", countRequests(s.Wire.Requests(), model.NetBox), 20)
}

// A patch names each row's version in one header, which shares the request block with the query.
func TestAPatchOfManyPartsFitsBehindNginxAndUWSGI(t *testing.T) {
	report := func(mask string) pvesim.Agent { return agent(101, manyAddresses("192.0.2.%d/"+mask, 64)...) }
	nics := options{}
	for i := 1; i < 32; i++ {
		nics[fmt.Sprint("net", i)] = "virtio=" + mac(100+i) + ",bridge=vmbr0"
	}
	configure := func(mask int) options {
		config := options{}
		for i := range 32 {
			config[fmt.Sprint("ipconfig", i)] = fmt.Sprintf("ip=198.51.100.%d/%d", i+1, mask)
		}
		return config
	}
	router := vm(101, "router", nics, configure(24))
	router.Agent = report("24")
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{Guests: []pvesim.Guest{router}}, StandIn: true})
	s.Sync()
	s.Must(s.PVE.SetAgent(101, report("25")))
	s.Must(s.PVE.Set(101, configure(25)))
	s.Sync()
	s.Address("192.0.2.64").Expect("address", "192.0.2.64/25")
	s.Address("198.51.100.32").Expect("address", "198.51.100.32/25")
}

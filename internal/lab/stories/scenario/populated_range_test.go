package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// markPopulated enters a range in which NetBox refuses new addresses. More fields may follow.
func markPopulated(s *scene.Scene, first, last string, more ...string) scene.Row {
	s.T.Helper()
	row := s.NetBox.Post("ipam/ip-ranges", `{"start_address": %q, "end_address": %q, "mark_populated": true%s}`,
		first, last, strings.Join(append([]string{""}, more...), ", "))
	if row.Get("mark_populated") != "true" {
		s.T.Skip("a range can be marked populated from NetBox 4.3")
	}
	return row
}

// leaseholder has a lease on its first NIC, and a lasting address on its second.
func leaseholder() scene.Options {
	return hosting(seeing(vm(101, "web", options{"net1": "virtio=" + mac(2) + ",bridge=vmbr0"}),
		link("ens18", mac(1), "192.0.2.120/24"), link("ens19", mac(2), "192.0.2.20/24")))
}

func expectLeaseLeftOut(s *scene.Scene) {
	s.T.Helper()
	s.VM("web").Expect("pvebox_sync", "mirrored", "pvebox_message", "", "primary_ip4.address", "192.0.2.20/24")
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.120", 0)
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_message", "")
}

func TestALeaseInAPopulatedRangeIsLeftOut(t *testing.T) {
	scene.Core(t)
	o := leaseholder()
	o.Resident = true
	onEachRelease(t, o, func(s *scene.Scene) {
		leases := markPopulated(s, "192.0.2.100/24", "192.0.2.199/24")
		// Another VRF's range says nothing about this table.
		markPopulated(s, "192.0.2.10/24", "192.0.2.29/24", `"vrf": `+s.NetBox.Post("ipam/vrfs", `{"name": "red"}`).String())
		s.Sync()
		s.Quiet()
		expectLeaseLeftOut(s)

		s.NetBox.Patch(leases, `{"mark_populated": false}`)
		s.Advance(2 * time.Minute) // The agent is due again.
		s.Sync()
		expect(s, "the first NIC's addresses", addressesOn(s, s.Interface("web", "net0")), "192.0.2.120/24")
	})
}

func TestALeaseIsLeftOutByATokenThatCannotViewRanges(t *testing.T) {
	s := fieldStory(t, leaseholder())
	markPopulated(s, "192.0.2.100/24", "192.0.2.199/24")
	s.Wire.Intercept(func(e scene.Exchange) {
		if !strings.Contains(e.Path, "/ip-ranges/") {
			e.Pass()
			return
		}
		e.Writer.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(e.Writer, `{"detail": "You do not have permission to perform this action."}`)
	})
	for range 2 {
		expectText(s, "what is unread", fmt.Sprint(s.Sync().Unread), "ipam.view_iprange")
		expectLeaseLeftOut(s)
	}
}

func TestAConfiguredAddressInAPopulatedRangeIsNamed(t *testing.T) {
	s := story(t, "", vm(101, "web", options{"ipconfig0": "ip=192.0.2.120/24"}))
	markPopulated(s, "192.0.2.100/24", "192.0.2.199/24")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "mirrored", "pvebox_message", "~192.0.2.120 is left out")
}

// Before 4.4.9, NetBox refuses any write to an address in such a range.
func TestARowThatIsOlderThanItsPopulatedRangeFailsNothing(t *testing.T) {
	onEachRelease(t, leaseholder(), func(s *scene.Scene) {
		booked := s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.120/24"}`)
		markPopulated(s, "192.0.2.100/24", "192.0.2.199/24")
		want := ""
		if status, _ := s.NetBox.Try(http.MethodPatch, fmt.Sprintf("%s/%s/", scene.Addresses, booked), `{"description": "x"}`); status == http.StatusOK {
			want = "192.0.2.120/24"
		}
		s.Sync()
		s.VM("web").Expect("pvebox_sync", "mirrored")
		expect(s, "the first NIC's addresses", addressesOn(s, s.Interface("web", "net0")), want)
	})
}

func TestAGatewayInAPopulatedRangeNeedsNoRow(t *testing.T) {
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`)
	markPopulated(s, "192.0.2.1/24", "192.0.2.9/24")
	s.Intend(s.VM("cache"), `{"networks": {"net0": {"prefix": "192.0.2.0/24"}}}`)
	s.Sync()
	expectOptions(s, 101, "net0", "~ip=192.0.2.10/24", "net0", "~gw=192.0.2.1")
	s.VM("cache").Expect("pvebox_sync", string(model.Synced))
}

func TestARefusedAddressMakesNoSecondRowOfTheCluster(t *testing.T) {
	s := story(t, "", reporting(vm(101, "web"), "192.0.2.20/24"))
	field := s.NetBox.Post("extras/custom-fields", `{"name": "ticket", "type": "text", "object_types": ["ipam.ipaddress"]}`)
	s.NetBox.Patch(field, `{"required": true}`)
	for range 3 {
		s.Sync()
		s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~under custom_fields")
		message := s.NetBox.One(scene.Clusters, "").Get("pvebox_message")
		expect(s, "whether the cluster is called a second row: "+message, strings.Contains(message, "second row"), false)
	}
	s.NetBox.Patch(field, `{"required": false}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.20/24")
}

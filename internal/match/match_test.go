package match

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/model"
)

func TestSameHost(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"web", "WEB", true},
		{"web", "web.example.net", true},
		{"Web.Example.NET.", "web.example.net", true},
		{"web.a.example", "web.b.example", false},
		{"web", "web1", false},
		{"web", "web (205)", false},
		{"", "", false},
	} {
		if SameHost(c.a, c.b) != c.want || SameHost(c.b, c.a) != c.want {
			t.Errorf("%q and %q: want %v both ways", c.a, c.b, c.want)
		}
	}
}

func TestNamesAreDistinctAndFit(t *testing.T) {
	names := Names{}
	names.Hold("Web (7)")
	for _, c := range [][3]string{{"web", "5", "web"}, {"WEB", "6", "WEB (6)"}, {"web", "7", "web (7, 2)"}} {
		if got := names.Take(c[0], c[1]); got != c[2] {
			t.Errorf("Take(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
	if got := names.Take(strings.Repeat("é", 70), "8"); !Fits(got) || !strings.HasSuffix(got, " (8)") {
		t.Errorf("a long name became %q", got)
	}
}

func TestPair(t *testing.T) {
	guest := func(vmid int, name string, macs ...string) Guest {
		return Guest{VMID: vmid, Kind: model.KindQEMU, Name: name, MACs: macs, Birthmark: []string{fmt.Sprint("uuid", vmid)}, Read: true}
	}
	own := func(id, vmid int, name, birthmark string) Row {
		base := model.Agreed(name, name)
		return Row{ID: id, Name: name, VMID: vmid, Own: &Own{VMID: vmid, Kind: model.KindQEMU, Name: &base, Birthmark: []string{birthmark}}}
	}
	copied := own(2, 101, "web", "uuid101")
	copied.Name = "web-copy"
	web, twins := []Guest{guest(101, "web", "A")}, []Guest{guest(101, "web", "A"), guest(205, "web", "B")}
	for _, c := range []struct {
		name   string
		guests []Guest
		rows   []Row
		// want is the rows, the candidates, the copies and the duplicates.
		want string
	}{
		{"name in another case", web, []Row{{ID: 1, Name: "WEB"}}, "[101:1] [] [] []"},
		{"name with a domain", web, []Row{{ID: 1, Name: "web.example.net"}}, "[101:1] [] [] []"},
		{"the exact name before one with a domain", web, []Row{{ID: 1, Name: "web.example.net"}, {ID: 2, Name: "web"}}, "[101:2] [] [] []"},
		{"two domains", web, []Row{{ID: 1, Name: "web.a"}, {ID: 2, Name: "web.b"}}, "[] [101:[1 2]] [] []"},
		{"another domain", []Guest{guest(101, "web.a")}, []Row{{ID: 1, Name: "web.b"}}, "[] [] [] []"},
		{"MAC before name", web, []Row{{ID: 1, Name: "web"}, {ID: 2, Name: "old", MACs: []string{"A"}}}, "[101:2] [] [] []"},
		{"VMID before MAC", web, []Row{{ID: 1, MACs: []string{"A"}}, {ID: 2, VMID: 101}}, "[101:2] [] [] []"},
		{"twins and one row", twins, []Row{{ID: 1, Name: "web"}}, "[] [101:[1] 205:[1]] [] []"},
		{"twins told apart by a MAC", twins, []Row{{ID: 1, Name: "web", MACs: []string{"B"}}}, "[205:1] [] [] []"},
		{"a counter is no VMID", twins, []Row{{ID: 1, Name: "web", Foreign: 205}, {ID: 2, Name: "web (2)", Foreign: 101}}, "[101:2 205:1] [] [] []"},
		{"two rows with one foreign VMID", web, []Row{{ID: 1, Name: "old", Foreign: 101}, {ID: 2, Name: "web", Foreign: 101}}, "[] [101:[1 2]] [] []"},
		{"the foreign VMID of an earlier guest", web, []Row{{ID: 1, Name: "old", Foreign: 101, MACs: []string{"Z"}}}, "[] [] [] []"},
		{"a real serial number", web, []Row{{ID: 1, Name: "other", Serial: "101"}}, "[] [] [] []"},
		{"a serial number and the name", twins, []Row{{ID: 1, Name: "web", Serial: " 205 "}}, "[205:1] [] [] []"},
		{"another VMID typed on the row", web, []Row{{ID: 1, Name: "web", VMID: 300}}, "[] [] [] []"},
		{"another VMID typed on a row with the MAC", web, []Row{{ID: 1, Name: "web", VMID: 300, MACs: []string{"A"}}}, "[] [] [] []"},
		{"a row that waits for its own guest", web, []Row{{ID: 1, Name: "web", Closed: true}}, "[] [] [] []"},
		{"no name matches no name", []Guest{guest(101, "")}, []Row{{ID: 1}}, "[] [] [] []"},
		{"renamed", web, []Row{own(1, 101, "old", "uuid101")}, "[101:1] [] [] []"},
		{"a new birthmark alone", web, []Row{own(1, 101, "web", "other")}, "[101:1] [] [] []"},
		{"a reused VMID", web, []Row{own(1, 101, "old", "other")}, "[] [] [] []"},
		{"another guest's row of that name", web, []Row{own(1, 300, "web", "other")}, "[] [] [] []"},
		{"a copied state", web, []Row{own(1, 101, "web", "uuid101"), copied}, "[101:1] [] [2:true] []"},
		{"made twice", web, []Row{own(1, 101, "web", "uuid101"), own(2, 101, "web", "uuid101")}, "[101:1] [] [] [2:true]"},
	} {
		m := Pair(c.guests, c.rows)
		if got := strings.ReplaceAll(fmt.Sprint(m.Rows, m.Candidates, m.Copies, m.Duplicates), "map", ""); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func named(names ...string) []Part {
	parts := make([]Part, len(names))
	for i, name := range names {
		parts[i] = Part{ID: i + 1, Name: name}
	}
	return parts
}

type partCase struct {
	name  string
	slots []Slot
	parts []Part
	want  string
}

func checkParts(t *testing.T, match func([]Slot, []Part) Parts, cases []partCase) {
	t.Helper()
	for _, c := range cases {
		if got := fmt.Sprint(match(c.slots, c.parts)); got != "map["+c.want+"]" {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestNICs(t *testing.T) {
	one, two := []Slot{{Key: "net0", MAC: "A"}}, []Slot{{Key: "net0", MAC: "A"}, {Key: "net1", MAC: "B"}}
	checkParts(t, NICs, []partCase{
		{"slots in another case", two, named("NET1", "Net0"), "net0:2 net1:1"},
		{"classic names", two, named("eth1", "eth0"), "net0:2 net1:1"},
		{"names by PCI slot", two, named("ens19", "ens18"), "net0:2 net1:1"},
		{"names on q35", two, named("enp6s19", "enp6s18"), "net0:2 net1:1"},
		{"Windows' names", two, named("Ethernet 2", "Ethernet"), "net0:2 net1:1"},
		{"VMware's names", two, named("vNIC 2 (dmz)", "vNIC 1 (lan)"), "net0:2 net1:1"},
		{"the only NIC among others", one, named("wg0", "LAN", "docker0"), "net0:2"},
		{"two that it could be", one, named("lan", "nic"), ""},
		{"a tunnel is no NIC", one, named("wg0"), ""},
		{"the only NIC, whose MAC is out of date", one, []Part{{ID: 1, Name: "ens18", MACs: []string{"Z"}}}, "net0:1"},
		{"another NIC's MAC", two, []Part{{ID: 1, Name: "eth0", MACs: []string{"B"}}}, "net1:1"},
		{"a bridge repeats the MAC", one, []Part{{ID: 1, Name: "br0", MACs: []string{"A"}}, {ID: 2, Name: "ens18", MACs: []string{"A"}}}, "net0:2"},
		{"the MAC as a description", two, []Part{{ID: 1, Name: "x", Description: "b"}}, "net1:1"},
		{"the guest's own name", []Slot{{Key: "net0", Aliases: []string{"uplink"}}}, named("Uplink"), "net0:1"},
		{"an address", []Slot{one[0], {Key: "net1", Addresses: []string{"192.0.2.1"}}}, []Part{{ID: 1, Name: "eth0", Addresses: []string{"192.0.2.1"}}}, "net1:1"},
		{"a state before a name", one, []Part{{ID: 1, Name: "net0"}, {ID: 2, Name: "uplink", Key: "net0"}}, "net0:2"},
		{"the row of a removed NIC", one, []Part{{ID: 1, Name: "eth0", Key: "net1"}}, ""},
	})
}

func TestDisks(t *testing.T) {
	two := []Slot{{Key: "scsi0", Aliases: []string{"lvm:vm-1-disk-0"}, Size: 32768}, {Key: "scsi1", Aliases: []string{"lvm:vm-1-disk-1"}, Size: 2097152}}
	checkParts(t, Disks, []partCase{
		{"slots", two, named("SCSI1", "scsi0", "ide2"), "scsi0:2 scsi1:1"},
		{"volumes", two, named("lvm:vm-1-disk-1", "lvm:vm-1-disk-0"), "scsi0:2 scsi1:1"},
		{"decimal sizes", two, []Part{{ID: 1, Name: "data", Size: 2000000}, {ID: 2, Name: "system", Size: 32000}}, "scsi0:2 scsi1:1"},
		{"the last of each", two, named("scsi0", "data"), "scsi0:1 scsi1:2"},
		{"no evidence", two, named("a", "b"), ""},
		{"a CD-ROM's row", two[:1], named("ide2"), ""},
		{"a volume that has moved to another storage", two, named("ceph:vm-1-disk-1", "ceph:vm-1-disk-0"), "scsi0:2 scsi1:1"},
		{"another volume", two[:1], named("lvm:vm-1-disk-7"), ""},
		{"the closer of two sizes", []Slot{{Key: "scsi0", Size: 32768}, {Key: "scsi1", Size: 30720}},
			[]Part{{ID: 1, Name: "logs", Size: 30720}, {ID: 2, Name: "system", Size: 32768}}, "scsi0:2 scsi1:1"},
	})
}

package match

import (
	"net/netip"
	"testing"
)

func TestAClusterIsKnownByItsNodesAndGuests(t *testing.T) {
	node := func(name, address string) Node {
		return Node{Name: name, Addresses: []netip.Addr{netip.MustParseAddr(address)}}
	}
	// Each letter is the birthmark of one VMID, and "?" a guest that was not read.
	guests := func(marks string) (all []Guest) {
		for i, mark := range marks {
			if all = append(all, Guest{VMID: 100 + i}); mark != '?' {
				all[i].Birthmark = []string{string(mark)}
			}
		}
		return all
	}
	home := node("pve1", "10.0.0.1")
	for _, c := range []struct {
		name      string
		node      Node
		now, then string
		want      Likeness
	}{
		{"only its name is new", home, "abc", "abc", Same},
		{"its node's name is new too", node("rack7", "10.0.0.1"), "abc", "abc", Same},
		{"half its guests are new", home, "abxy", "abcd", Same},
		{"it has never had guests", home, "", "", Same},
		{"a like site, beside an empty one", home, "abc", "", Unsure},
		{"a copy at another site", node("pve1", "10.9.0.1"), "abc", "abc", Unsure},
		{"a like site with one common template", home, "axy", "abc", Unsure},
		{"its guests cannot be read", home, "???", "abc", Unsure},
		{"a like site", home, "xyz", "abc", Other},
		{"a like site that is empty", home, "", "abc", Other},
		{"its guests were moved to other nodes", node("new1", "10.9.0.1"), "abc", "abc", Other},
	} {
		now, row := Cluster{Nodes: []Node{c.node}, Guests: guests(c.now)}, Cluster{Nodes: []Node{home}, Guests: guests(c.then)}
		if got := now.Likeness(row); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
	alone := Cluster{Nodes: []Node{home}, Guests: guests("a"), Standalone: true}
	if got := alone.Likeness(Cluster{Nodes: []Node{home, node("pve2", "10.0.0.2")}, Guests: guests("abc")}); got != Unsure {
		t.Errorf("a node that has left its cluster: got %d, want %d", got, Unsure)
	}
}

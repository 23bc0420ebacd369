package match

import (
	"net/netip"
	"slices"

	"github.com/samber/lo"
)

// Node is what identifies a node, or the device that stands for one.
type Node struct {
	Name      string
	Addresses []netip.Addr
}

// SameAddress reports whether two nodes share an address.
func (n Node) SameAddress(other Node) bool {
	return slices.ContainsFunc(n.Addresses, func(a netip.Addr) bool { return a.IsValid() && slices.Contains(other.Addresses, a) })
}

// Cluster is what identifies a cluster, whatever it is called.
type Cluster struct {
	Nodes []Node
	// Guests need only their VMID and birthmark, and whether they were read.
	Guests     []Guest
	Standalone bool
	// Managed is true for a row that declares resources, which must not be made in another cluster.
	Managed bool
}

// Likeness says whether a cluster's row, which has another name, is a cluster's own.
type Likeness int

// The verdicts.
const (
	Other Likeness = iota
	// Unsure is for a person to decide: a copy of a cluster at another site looks much the same.
	Unsure
	Same
)

// SharesNode reports whether any node is alike in name or address. Without one, two clusters are not the same.
func (c Cluster) SharesNode(row Cluster) bool {
	return c.anyPair(row, func(a, b Node) bool { return a.Name == b.Name || a.SameAddress(b) })
}

func (c Cluster) anyPair(row Cluster, alike func(a, b Node) bool) bool {
	return slices.ContainsFunc(c.Nodes, func(a Node) bool {
		return slices.ContainsFunc(row.Nodes, func(b Node) bool { return alike(a, b) })
	})
}

// Likeness compares a cluster with what a row remembers of one.
func (c Cluster) Likeness(row Cluster) Likeness {
	remembered := lo.SliceToMap(row.Guests, func(g Guest) (int, []string) { return g.VMID, g.Birthmark })
	var same, differing, unknown int
	for _, g := range c.Guests {
		switch marks, has := remembered[g.VMID]; {
		case !has:
		case Overlap(marks, g.Birthmark):
			same++
		case len(marks) > 0 && len(g.Birthmark) > 0:
			differing++
		default:
			unknown++
		}
	}
	wholeNode := c.anyPair(row, func(a, b Node) bool { return a.Name == b.Name && a.SameAddress(b) })
	verdict := Other
	switch {
	case same > 0 && same >= differing && c.anyPair(row, Node.SameAddress), wholeNode && len(row.Guests)+len(c.Guests) == 0 && !row.Managed:
		verdict = Same
	case same > 0 && c.SharesNode(row), wholeNode && (unknown > differing || len(row.Guests) == 0):
		verdict = Unsure
	}
	// A node that has dropped out of its cluster calls itself standalone.
	if c.Standalone && len(row.Nodes) > 1 {
		return min(verdict, Unsure)
	}
	return verdict
}

package match

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Guest is what identifies a guest.
type Guest struct {
	VMID      int
	Kind      model.Kind
	Name      string
	Birthmark []string
	MACs      []string
	// Read is false if only the listing is known.
	Read bool
}

// Row is what identifies a virtual machine in NetBox.
type Row struct {
	ID   int
	Name string
	MACs []string
	// VMID is in pvebox's custom field, and Foreign is from another tool.
	VMID, Foreign int
	Serial        string
	// Closed rows are never adopted: they wait for a guest of their own, or are another cluster's.
	Closed bool
	// MayHave, if set, says by VMID which guests may adopt the row.
	MayHave func(vmid int) bool
	// Own is what the row's state says, or nil.
	Own *Own
}

// Own is the guest that a row was last seen with.
type Own struct {
	VMID int
	Kind model.Kind
	// Name is the baseline of the name, if there is one.
	Name      *model.Pair
	Birthmark []string
	Gone      bool
	// Stamped is true if the state names the row that it is on.
	Stamped bool
}

// Guests is the result of matching one cluster.
type Guests struct {
	// Rows maps a VMID to the id of its row.
	Rows map[int]int
	// Evidence says why a row is being adopted, by VMID.
	Evidence map[int]string
	// Candidates are the rows of which any one might be a guest's, by VMID.
	Candidates map[int][]int
	// Copies are rows whose state was copied from another, and counts for nothing.
	Copies map[int]bool
	// Duplicates are second rows that pvebox itself made for a guest.
	Duplicates map[int]bool
}

// Pair matches guests to rows. Both must be sorted by their id.
func Pair(guests []Guest, rows []Row) Guests {
	result := Guests{
		Rows: map[int]int{}, Evidence: map[int]string{}, Candidates: map[int][]int{},
		Copies: map[int]bool{}, Duplicates: map[int]bool{},
	}
	claims := lo.GroupBy(lo.Filter(rows, func(r Row, _ int) bool { return r.Own != nil }), func(r Row) int { return r.Own.VMID })
	free := lo.Filter(guests, func(guest Guest, _ int) bool { return !result.claim(guest, claims[guest.VMID]) })
	// A copy shows beside its original even when their guest is gone.
	for _, row := range rows {
		if row.Own != nil && !genuine(row) && result.Rows[row.Own.VMID] != row.ID && slices.ContainsFunc(claims[row.Own.VMID], genuine) {
			result.Copies[row.ID] = true
		}
	}
	open := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.Closed || r.Own != nil && !result.Copies[r.ID] })
	for _, t := range tiers {
		free, open = result.adopt(t, free, open)
	}
	return result
}

// Overlap reports whether two lists share an entry.
func Overlap(a, b []string) bool { return lo.Some(a, b) }

// Reborn reports whether a guest is known to have another birthmark than its row's.
func (o *Own) Reborn(g Guest) bool {
	return o.Kind != "" && o.Kind != g.Kind || len(o.Birthmark) > 0 && len(g.Birthmark) > 0 && !Overlap(o.Birthmark, g.Birthmark)
}

// replaced reports whether the VMID now belongs to another guest than the row's.
func (o *Own) replaced(g Guest) bool {
	if !g.Read || o.Name == nil || o.Name.Lost || o.Name.Proxmox == model.Brief(g.Name) {
		return false
	}
	return o.Reborn(g) || o.Gone && !Overlap(o.Birthmark, g.Birthmark)
}

// genuine reports whether a state agrees with its row's own VMID and name, as one that pvebox wrote does.
func genuine(r Row) bool {
	return r.Own.Stamped || r.VMID == r.Own.VMID && r.Own.Name != nil && r.Own.Name.NetBox == model.Brief(r.Name)
}

// claim chooses among the rows whose state names a guest's VMID.
func (m *Guests) claim(guest Guest, claims []Row) bool {
	claims = slices.DeleteFunc(slices.Clone(claims), func(r Row) bool { return r.Own.replaced(guest) })
	if len(claims) == 0 {
		return false
	}
	rank := func(r Row) int {
		rank := 0
		for _, bad := range []bool{!genuine(r), r.VMID != r.Own.VMID && !r.Own.Stamped, r.Own.Reborn(guest), r.Own.Gone} {
			if rank <<= 1; bad {
				rank++
			}
		}
		return rank
	}
	slices.SortStableFunc(claims, func(a, b Row) int { return cmp.Compare(rank(a), rank(b)) })
	m.Rows[guest.VMID] = claims[0].ID
	for _, other := range claims[1:] {
		switch {
		case !genuine(other):
			m.Copies[other.ID] = true
		case !other.Own.Gone:
			m.Duplicates[other.ID] = true
		}
	}
	return true
}

// tier is one kind of evidence. A guest and a row that share a key are
// candidates, if they also pass the test.
type tier struct {
	evidence string
	guest    func(Guest) []string
	row      func(Row) []string
	test     func(Guest, Row) bool
}

func one[T cmp.Ordered](value T, text func(T) string) []string {
	if lo.IsEmpty(value) {
		return nil
	}
	return []string{text(value)}
}

func vmidOf(g Guest) []string { return one(g.VMID, strconv.Itoa) }

func short(name string) string {
	label, _, _ := strings.Cut(strings.ToLower(name), ".")
	return label
}

func anyPair(Guest, Row) bool { return true }

func sameName(g Guest, r Row) bool { return SameHost(g.Name, r.Name) }

// plausible rules out a VMID that another tool left behind on the row of an earlier guest.
func plausible(g Guest, r Row) bool {
	return len(g.MACs) == 0 || len(r.MACs) == 0 || Overlap(g.MACs, r.MACs) || sameName(g, r)
}

var tiers = []tier{
	{"same VMID", vmidOf, func(r Row) []string { return one(r.VMID, strconv.Itoa) }, anyPair},
	{"same VMID, as another tool recorded it", vmidOf, func(r Row) []string { return one(r.Foreign, strconv.Itoa) }, plausible},
	{"its serial number is the VMID", vmidOf, func(r Row) []string { return one(r.Serial, strings.TrimSpace) },
		func(g Guest, r Row) bool { return sameName(g, r) || Overlap(g.MACs, r.MACs) }},
	{"same MAC and name", func(g Guest) []string { return g.MACs }, func(r Row) []string { return r.MACs },
		func(g Guest, r Row) bool { return sameName(g, r) && unclaimed(g, r) }},
	{"same MAC", func(g Guest) []string { return g.MACs }, func(r Row) []string { return r.MACs }, unclaimed},
	{"same name", func(g Guest) []string { return one(g.Name, strings.ToLower) }, func(r Row) []string { return one(r.Name, strings.ToLower) }, unclaimed},
	{"same name, but for the domain", func(g Guest) []string { return one(g.Name, short) }, func(r Row) []string { return one(r.Name, short) },
		func(g Guest, r Row) bool { return sameName(g, r) && unclaimed(g, r) }},
}

// unclaimed is false for a row on which somebody has typed another guest's VMID.
func unclaimed(_ Guest, r Row) bool { return r.VMID == 0 }

// adopt pairs each guest and row that are each other's only candidate, and
// returns those that had none.
func (m *Guests) adopt(t tier, guests []Guest, rows []Row) ([]Guest, []Row) {
	index := map[string][]Row{}
	for _, row := range rows {
		for _, key := range t.row(row) {
			index[key] = append(index[key], row)
		}
	}
	candidates := map[int][]int{}
	suitors := map[int]int{}
	for _, guest := range guests {
		for _, key := range t.guest(guest) {
			for _, row := range index[key] {
				if t.test(guest, row) && (row.MayHave == nil || row.MayHave(guest.VMID)) && !slices.Contains(candidates[guest.VMID], row.ID) {
					candidates[guest.VMID] = append(candidates[guest.VMID], row.ID)
					suitors[row.ID]++
				}
			}
		}
	}
	for vmid, ids := range candidates {
		if len(ids) == 1 && suitors[ids[0]] == 1 {
			m.Rows[vmid], m.Evidence[vmid] = ids[0], t.evidence
		} else {
			m.Candidates[vmid] = ids
		}
	}
	return slices.DeleteFunc(guests, func(g Guest) bool { return candidates[g.VMID] != nil }),
		slices.DeleteFunc(rows, func(r Row) bool { return suitors[r.ID] > 0 })
}

package model

import "time"

// PartState is the [State] of an interface, a disk or an address, as it is kept while
// nothing merges the row. Those are six rows in seven, and it takes a quarter of the room.
type PartState struct {
	Key             string
	Parent          int
	Created, OwnMAC bool
	Gone            time.Time

	Address string
	Origin  Origin
	DNSName string
	Tenant  AddressTenant

	row  int
	base []fieldPair
	// whole is set if the state has more than a part's usually does.
	whole *State
}

type fieldPair struct {
	field string
	Pair
}

// AsPart returns the small form of a state, which loses nothing, and nil for nil.
func (s *State) AsPart() *PartState {
	if s == nil {
		return nil
	}
	p := &PartState{
		Key: Intern(s.Key), Parent: s.Parent, Created: s.Created, OwnMAC: s.OwnMAC, Gone: s.Gone,
		Address: s.Address, Origin: Intern(s.Origin), DNSName: s.DNSName, Tenant: s.Tenant, row: s.Row,
	}
	back := p.Whole()
	if back.Base = s.Base; !back.Equal(s) {
		p.whole = s.Clone()
		return p
	}
	p.base = make([]fieldPair, 0, len(s.Base))
	for field, pair := range s.Base {
		p.base = append(p.base, fieldPair{Intern(field), pair})
	}
	return p
}

// Whole returns a copy of the state that the part's was made from, and nil for nil.
func (p *PartState) Whole() *State {
	if p == nil {
		return nil
	}
	if p.whole != nil {
		return p.whole.Clone()
	}
	s := &State{
		Version: StateVersion, Row: p.row, Key: p.Key, Parent: p.Parent, Created: p.Created, OwnMAC: p.OwnMAC, Gone: p.Gone,
		Address: p.Address, Origin: p.Origin, DNSName: p.DNSName, Tenant: p.Tenant,
	}
	if len(p.base) > 0 {
		s.Base = make(Baseline, len(p.base))
	}
	for _, b := range p.base {
		s.Base[b.field] = b.Pair
	}
	return s
}

// WasCreated reports whether there is a state, and it says that pvebox made the row.
func (p *PartState) WasCreated() bool { return p != nil && p.Created }

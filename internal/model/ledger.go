package model

import "reflect"

// Ledger says whose each guest of a cluster is, and what it takes of a quota. It is in
// the state of the cluster's row, since whoever may edit a guest's row can forge that row's.
type Ledger struct {
	// Guests are by VMID.
	Guests map[int]Holding `json:"guests,omitempty"`
}

// Holding is one guest in a ledger. One that has no tenant has only its row and its build.
type Holding struct {
	// Row is 0 until the guest's row has been seen.
	Row    int `json:"row,omitempty"`
	Tenant int `json:"tenant,omitempty"`
	// Name and Birthmark tell the guest from a later one on its VMID.
	Name      string   `json:"name,omitempty"`
	Birthmark []string `json:"birthmark,omitempty"`
	// Nonce is that of the build under way, and Unborn is true until its guest has been read.
	Nonce  string `json:"nonce,omitempty"`
	Unborn bool   `json:"unborn,omitempty"`
	// Use includes what a request under way will add. It is zero once the guest is gone.
	Use Use `json:"use,omitzero"`
}

// Equal reports whether two ledgers, either of which may be nil, would be stored alike.
func (l *Ledger) Equal(other *Ledger) bool {
	if l != nil && other != nil && len(l.Guests)+len(other.Guests) == 0 {
		return true
	}
	return reflect.DeepEqual(l, other)
}

// Of returns a guest's holding, which is blank if there is none.
func (l *Ledger) Of(vmid int) Holding {
	if l == nil {
		return Holding{}
	}
	return l.Guests[vmid]
}

// Usage maps a tenant's id to what it uses.
type Usage map[int]Use

// Add counts a ledger's guests in.
func (u Usage) Add(l *Ledger) Usage {
	if l != nil {
		for _, h := range l.Guests {
			u[h.Tenant] = u[h.Tenant].Plus(h.Use)
		}
	}
	return u
}

package iso

import (
	"fmt"
	"slices"
)

var (
	selfID   = []byte{0}
	parentID = []byte{1}
	// recordTime is every entry's time: 2000-01-01 00:00:00 UTC.
	recordTime = []byte{100, 1, 1, 0, 0, 0, 0}
)

// directory is a folder's records, in whole sectors.
func (e *entry) directory(t tree) []byte {
	var out []byte
	fill := func() { out = append(out, make([]byte, (sector-len(out)%sector)%sector)...) }
	add := func(of *entry, id []byte, rockRidge ...[]byte) {
		if t == joliet {
			rockRidge = nil
		}
		record := of.record(t, id, slices.Concat(rockRidge...))
		if len(out)%sector+len(record) > sector { // a record never crosses a sector's end
			fill()
		}
		out = append(out, record...)
	}
	if e.parent == e {
		// SP must come first: it tells a reader to look for the other fields.
		add(e, selfID, field("SP", []byte{0xbe, 0xef, 0}), e.mode(), field("ER", []byte{10, 0, 0, 1}, []byte("RRIP_1991A")))
	} else {
		add(e, selfID, e.mode())
	}
	add(e.parent, parentID, e.parent.mode())
	for _, child := range e.children {
		add(child, child.identifier(t), child.mode(), field("NM", []byte{0}, []byte(child.name)))
	}
	fill()
	return out
}

// record is the directory record that points at e.
func (e *entry) record(t tree, id, systemUse []byte) []byte {
	var flags byte
	if e.isDir {
		flags = 2
	}
	head := slices.Concat([]byte{0, 0}, both32(e.extent[t].start), both32(e.extent[t].size),
		recordTime, []byte{flags, 0, 0}, both16(1), []byte{byte(len(id))}, id)
	record := even(append(even(head), systemUse...))
	record[0] = byte(len(record))
	return record
}

// identifier is e's name in a tree. The short name is its place among its
// siblings: readers show the long one, and numbers neither clash nor sort in
// another order.
func (e *entry) identifier(t tree) []byte {
	switch {
	case e.parent == e:
		return selfID
	case t == joliet:
		return ucs2(e.name)
	}
	id := fmt.Appendf(nil, "%08d", slices.Index(e.parent.children, e))
	if !e.isDir {
		id = append(id, ".;1"...)
	}
	return id
}

// mode is Rock Ridge's field for permissions: read-only, owned by root.
func (e *entry) mode() []byte {
	mode, links := uint32(0o100444), uint32(1)
	if e.isDir {
		mode, links = 0o040555, 2
		for _, child := range e.children {
			if child.isDir {
				links++
			}
		}
	}
	return field("PX", both32(mode), both32(links), both32(0), both32(0))
}

// field is one entry of a record's system use area.
func field(signature string, data ...[]byte) []byte {
	body := slices.Concat(data...)
	return slices.Concat([]byte(signature), []byte{byte(4 + len(body)), 1}, body)
}

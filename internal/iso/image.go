package iso

import (
	"bytes"
	"encoding/binary"
)

const (
	sector = 2048
	// firstDescriptor is the sector after the system area.
	firstDescriptor = 16
	// padding is empty sectors at the end, for readers that read ahead.
	padding = 16
)

// A tree is one of the two hierarchies that name the same file contents.
type tree int

const (
	primary tree = iota // short names, with Rock Ridge's long ones attached
	joliet
)

var trees = []tree{primary, joliet}

// extent is a run of bytes that begins at a sector.
type extent struct{ start, size uint32 }

// image is a hierarchy with every part given its place.
type image struct {
	label   string
	folders []*entry // breadth first, as the path table wants them
	files   []*entry
	// littleTable and bigTable are each tree's path table in the two byte orders.
	littleTable, bigTable [2]extent
	sectors               uint32
}

func newImage(label string, root *entry) *image {
	im := &image{label: label, folders: []*entry{root}, sectors: firstDescriptor + 3}
	for i := 0; i < len(im.folders); i++ {
		im.folders[i].number = i + 1
		for _, child := range im.folders[i].children {
			if child.isDir {
				im.folders = append(im.folders, child)
			} else {
				im.files = append(im.files, child)
			}
		}
	}
	// No size depends on a place, so each part can be measured before the places are known.
	for _, t := range trees {
		size := len(im.pathTable(t, binary.LittleEndian))
		im.littleTable[t], im.bigTable[t] = im.reserve(size), im.reserve(size)
	}
	for _, t := range trees {
		for _, folder := range im.folders {
			folder.extent[t] = im.reserve(len(folder.directory(t)))
		}
	}
	for _, file := range im.files {
		place := im.reserve(len(file.content))
		file.extent = [2]extent{place, place}
	}
	im.sectors += padding
	return im
}

func (im *image) reserve(size int) extent {
	place := extent{im.sectors, uint32(size)}
	im.sectors += uint32((size + sector - 1) / sector)
	return place
}

func (im *image) bytes() []byte {
	out := make([]byte, int(im.sectors)*sector)
	put := func(start uint32, data []byte) { copy(out[int(start)*sector:], data) }
	for _, t := range trees {
		put(firstDescriptor+uint32(t), im.descriptor(t))
		put(im.littleTable[t].start, im.pathTable(t, binary.LittleEndian))
		put(im.bigTable[t].start, im.pathTable(t, binary.BigEndian))
		for _, folder := range im.folders {
			put(folder.extent[t].start, folder.directory(t))
		}
	}
	put(firstDescriptor+2, []byte("\xffCD001\x01")) // ends the descriptors
	for _, file := range im.files {
		put(file.extent[primary].start, file.content)
	}
	return out
}

// descriptor is a tree's volume descriptor. The offsets are ECMA-119's.
func (im *image) descriptor(t tree) []byte {
	d := make([]byte, sector)
	d[0] = 1 + byte(t)
	copy(d[1:], "CD001\x01")
	copy(d[8:40], t.text("", 32))
	copy(d[40:72], t.text(im.label, 32))
	copy(d[80:], both32(im.sectors))
	if t == joliet {
		copy(d[88:], "%/E") // UCS-2, level 3
	}
	copy(d[120:], both16(1)) // volumes in the set
	copy(d[124:], both16(1)) // this one's number
	copy(d[128:], both16(sector))
	copy(d[132:], both32(im.littleTable[t].size))
	binary.LittleEndian.PutUint32(d[140:], im.littleTable[t].start)
	binary.BigEndian.PutUint32(d[148:], im.bigTable[t].start)
	copy(d[156:190], im.folders[0].record(t, selfID, nil))
	copy(d[190:702], t.text("", 512)) // set, publisher, preparer, application
	for at := 702; at < 813; at += 37 {
		copy(d[at:], t.text("", 37)) // copyright, abstract and bibliography files
	}
	for at := 813; at < 881; at += 17 {
		copy(d[at:], "0000000000000000") // four dates, all "not specified"
	}
	d[881] = 1
	return d
}

func (im *image) pathTable(t tree, order binary.AppendByteOrder) []byte {
	var table []byte
	for _, folder := range im.folders {
		id := folder.identifier(t)
		table = append(table, byte(len(id)), 0)
		table = order.AppendUint32(table, folder.extent[t].start)
		table = order.AppendUint16(table, uint16(folder.parent.number))
		table = even(append(table, id...))
	}
	return table
}

// text fills a field of a descriptor with spaces.
func (t tree) text(s string, width int) []byte {
	field := append([]byte(s), bytes.Repeat([]byte{' '}, width)...)
	if t == joliet {
		field = ucs2(string(field))
	}
	return field[:width]
}

func ucs2(s string) []byte {
	var out []byte
	for _, r := range s {
		out = binary.BigEndian.AppendUint16(out, uint16(r))
	}
	return out
}

// both16 and both32 write a number in both byte orders, as most fields want.
func both16(n uint16) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, n), n)
}

func both32(n uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, n), n)
}

func even(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }

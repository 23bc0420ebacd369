package match

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Slot is a NIC or a disk of a guest.
type Slot struct {
	// Key is like "net0" or "scsi1".
	Key string
	// Aliases are what else it is called: the guest's name for a NIC, a disk's volume.
	Aliases   []string
	MAC       string
	Addresses []string
	// Size is in MiB.
	Size int64
}

// Part is an interface or a virtual disk in NetBox.
type Part struct {
	ID   int
	Name string
	// Key is the slot that the row's state names, if it has one.
	Key         string
	Description string
	MACs        []string
	Addresses   []string
	Size        int64
}

// Parts maps a slot to the id of its row.
type Parts map[string]int

type partTest func(Slot, Part) bool

func byName(s Slot, p Part) bool { return strings.EqualFold(s.Key, p.Name) }

func byAlias(s Slot, p Part) bool {
	return slices.ContainsFunc(s.Aliases, func(alias string) bool { return strings.EqualFold(alias, p.Name) })
}

func both(a, b partTest) partTest { return func(s Slot, p Part) bool { return a(s, p) && b(s, p) } }

var (
	physical = regexp.MustCompile(`(?i)^(eth|en[a-z]*|net|v?nic|vtnet|vio|em|vmx|ethernet|lan|network adapter)[ -]?(\d+(s\d+)?)?( \(.*\))?$`)
	ordinal  = regexp.MustCompile(`(?i)^(?:(?:eth|vtnet|vio|em)(\d+)|(?:ens|enp[06]s)(\d+))$`)
	// counted names start at 1, which Windows leaves out.
	counted  = regexp.MustCompile(`(?i)^(?:ethernet|(?:ethernet|vnic|network adapter) (\d+))(?: \(.*\))?$`)
	slotName = regexp.MustCompile(`(?i)^((net|ide|sata|scsi|virtio|mp|efidisk|tpmstate|unused)\d+|rootfs)$`)
)

// IsSlot reports whether a name is that of a slot in Proxmox.
func IsSlot(name string) bool { return slotName.MatchString(name) }

// IsPhysical reports whether a name is one that people, guests or VMware give a NIC.
func IsPhysical(name string) bool { return physical.MatchString(name) }

// GuessSlot returns the slot that a guest's usual name for a NIC stands for, or "".
func GuessSlot(name string) string {
	n := -1
	if m := ordinal.FindStringSubmatch(name); m != nil {
		if n, _ = strconv.Atoi(m[1] + m[2]); m[2] != "" {
			n -= 18 // QEMU puts net0 in PCI slot 18.
		}
	} else if m := counted.FindStringSubmatch(name); m != nil {
		n, _ = strconv.Atoi(cmp.Or(m[1], "1"))
		n--
	}
	if n < 0 {
		return ""
	}
	return "net" + strconv.Itoa(n)
}

// NICs matches a guest's NICs to its interfaces.
func NICs(slots []Slot, parts []Part) Parts {
	byMAC := func(s Slot, p Part) bool {
		return s.MAC != "" && (slices.Contains(p.MACs, s.MAC) || strings.EqualFold(p.Description, s.MAC))
	}
	isPhysical := func(_ Slot, p Part) bool { return IsPhysical(p.Name) }
	// Weak evidence does not take a row that is plainly another NIC's.
	unmarked := func(_ Slot, p Part) bool { return len(p.MACs) == 0 && !IsSlot(p.Name) }
	m := newPartMatcher(slots, parts)
	// A bridge or VLAN inside the guest repeats its NIC's MAC.
	m.first(both(byMAC, byName), both(byMAC, isPhysical), both(byMAC, byAlias), byMAC, byName, byAlias)
	m.first(both(unmarked, func(s Slot, p Part) bool { return Overlap(s.Addresses, p.Addresses) }))
	m.first(both(unmarked, func(s Slot, p Part) bool { return GuessSlot(p.Name) == s.Key }))
	// A restore or a move from another hypervisor gives a NIC a new MAC.
	m.first(func(s Slot, p Part) bool { return GuessSlot(p.Name) == s.Key && len(slots) == 1 })
	m.sole(both(unmarked, isPhysical))
	return m.found
}

// Disks matches a guest's disks to its virtual disks.
func Disks(slots []Slot, parts []Part) Parts {
	unmarked := func(_ Slot, p Part) bool { return !IsSlot(p.Name) && !strings.Contains(p.Name, ":") }
	m := newPartMatcher(slots, parts)
	m.first(byName, byAlias, func(s Slot, p Part) bool { return slices.Contains(s.Aliases, p.Description) })
	m.first(func(s Slot, p Part) bool {
		return slices.ContainsFunc(s.Aliases, func(volume string) bool { return volumeName(volume) != "" && volumeName(volume) == volumeName(p.Name) })
	})
	m.first(both(unmarked, func(s Slot, p Part) bool { return p.Size > 0 && (p.Size == s.Size || p.Size*1024 == s.Size*1000) }))
	// Other tools and people count a gigabyte as 1000 MB or 1024, and a terabyte likewise.
	m.first(both(unmarked, func(s Slot, p Part) bool { return p.Size > 0 && p.Size*100 >= s.Size*93 && p.Size*100 <= s.Size*108 }))
	m.sole(unmarked)
	return m.found
}

// volumeName is what stays of a volume's ID when it moves to another storage, or "" for other text.
func volumeName(id string) string {
	_, volume, ok := strings.Cut(id, ":")
	if !ok {
		return ""
	}
	return strings.TrimSuffix(path.Base(volume), path.Ext(volume))
}

type partMatcher struct {
	slots []Slot
	parts []Part
	found Parts
}

// newPartMatcher pairs the rows that have a state. The rest of those are never adopted.
func newPartMatcher(slots []Slot, parts []Part) *partMatcher {
	m := &partMatcher{slots: slices.Clone(slots), parts: slices.Clone(parts), found: Parts{}}
	byState := func(s Slot, p Part) bool { return p.Key == s.Key }
	m.first(both(byState, byName), byState)
	// One whose name is a slot's, and whose state names a taken one, has a copied state.
	m.parts = slices.DeleteFunc(m.parts, func(p Part) bool { return p.Key != "" && m.found[p.Key] == 0 })
	return m
}

// first gives each slot the oldest row that passes a test, one test after another.
func (m *partMatcher) first(tests ...partTest) {
	for _, test := range tests {
		m.slots = slices.DeleteFunc(m.slots, func(s Slot) bool {
			i := slices.IndexFunc(m.parts, func(p Part) bool { return test(s, p) })
			if i >= 0 {
				m.found[s.Key] = m.parts[i].ID
				m.parts = slices.Delete(m.parts, i, i+1)
			}
			return i >= 0
		})
	}
}

// sole pairs the last slot with the last row, if there is just one of each.
func (m *partMatcher) sole(test partTest) {
	if len(m.slots) != 1 {
		return
	}
	if m.parts = slices.DeleteFunc(m.parts, func(p Part) bool { return !test(m.slots[0], p) }); len(m.parts) == 1 {
		m.first(test)
	}
}

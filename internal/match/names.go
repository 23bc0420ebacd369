// Package match decides which NetBox row is which Proxmox object, including rows
// that people or other tools made. It is pure, and knows neither API.
package match

import (
	"fmt"
	"strings"

	"pvebox/internal/model"
)

// nameLimit is the longest name of a NetBox virtual machine, device or interface.
const nameLimit = 64

// SameHost reports whether two names are one host's: in any letter case, and
// with or without a domain.
func SameHost(a, b string) bool {
	a, b = strings.TrimSuffix(strings.ToLower(a), "."), strings.TrimSuffix(strings.ToLower(b), ".")
	shortA, _, dottedA := strings.Cut(a, ".")
	shortB, _, dottedB := strings.Cut(b, ".")
	return a != "" && (a == b || dottedA != dottedB && shortA == shortB)
}

// Fits reports whether NetBox can hold a name as it is.
func Fits(name string) bool { return name != "" && model.Line(name, nameLimit) == name }

// StandIn is the name for an object that cannot have its own: "web (205)".
// Proxmox allows no name of that form, so it can never be pushed.
func StandIn(name, suffix string) string {
	suffix = " (" + model.Line(suffix, nameLimit/2) + ")"
	return model.Line(name, nameLimit-len(suffix)) + suffix
}

// Names hands out names that differ in more than letter case.
type Names map[string]bool

// Hold marks a name as taken.
func (n Names) Hold(name string) { n[strings.ToLower(name)] = true }

// Take returns name if it is free and fits, and else a free stand-in.
func (n Names) Take(name, suffix string) string {
	pick := name
	if !Fits(pick) || n[strings.ToLower(pick)] {
		pick = StandIn(name, suffix)
	}
	for i := 2; n[strings.ToLower(pick)]; i++ {
		pick = StandIn(name, fmt.Sprintf("%s, %d", suffix, i))
	}
	n.Hold(pick)
	return pick
}

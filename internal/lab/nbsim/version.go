package nbsim

import (
	"fmt"
	"slices"
	"strings"
)

// release is a NetBox version that can be compared: v45+2 is 4.5.2.
type release int

const (
	v42 release = 200 + 100*iota
	v43
	v44
	v45
	v46
	v47
)

// Versions lists the last release of each series, oldest first.
func Versions() []string {
	return []string{"4.2.9", "4.3.7", "4.4.10", "4.5.10", "4.6.8", "4.7.3"}
}

// OldestVersions lists the first release of those series whose early releases
// differ from their last in ways that a client meets.
func OldestVersions() []string { return []string{"4.2.2", "4.4.0", "4.6.0"} }

func parseRelease(version string) (release, error) {
	known := Versions()
	if version == "" {
		version = known[len(known)-1]
	}
	if i := slices.IndexFunc(known, func(v string) bool { return strings.HasPrefix(v, version+".") }); i >= 0 && version != "4" {
		version = known[i]
	}
	var minor, patch int
	_, err := fmt.Sscanf(version, "4.%d.%d", &minor, &patch)
	r := release(100*minor + patch)
	if err != nil || r.String() != version || r < v42+2 || r >= v47+100 {
		return 0, fmt.Errorf("the NetBox stand-in has no version %q; choose one from 4.2.2 to 4.7, such as 4.5 or 4.5.2", version)
	}
	return r, nil
}

func (r release) series() string { return fmt.Sprintf("4.%d", r/100) }

func (r release) String() string { return fmt.Sprintf("%s.%d", r.series(), r%100) }

// span is the releases that have something: since <= r < until. Zero is open.
type span struct{ since, until release }

func (s span) covers(r release) bool { return r >= s.since && (s.until == 0 || r < s.until) }

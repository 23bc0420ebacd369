package model

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Tenants maps a tenant's name or slug, or [OtherTenants], to its limits. Nil means that nobody has any.
type Tenants map[string]Limits

// OtherTenants stands for each tenant that has no entry.
const OtherTenants = "*"

// Limits is what a tenant's rows may ask for.
type Limits struct {
	Quota Quota
	// Allow narrows push.allow. Nil leaves it as it is.
	Allow []Permit
	// A nil list allows any storage, bridge or template, and nothing of the others.
	Pools, Storages, Bridges, Templates, Secrets, URLs, Mappings Patterns
	// BackupJobs, if nil, allows any that the cluster lists.
	BackupJobs Patterns
}

// Allows reports whether a word of push.allow is the tenant's too.
func (l *Limits) Allows(word Permit) bool { return l.Allow == nil || slices.Contains(l.Allow, word) }

// Patterns are shell patterns.
type Patterns []string

// Match reports whether any pattern fits a name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return fits(pattern, name) })
}

func fits(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok || pattern == "*"
}

// MatchURL is Match for a URL. A star reaches across the folders of a path, and never out of the host.
func (p Patterns) MatchURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || strings.Contains(u.Path, "..") {
		return false
	}
	flat := strings.NewReplacer("/", "\x00").Replace
	return slices.ContainsFunc(p, func(pattern string) bool {
		scheme, rest, _ := strings.Cut(pattern, "://")
		host, file, _ := strings.Cut(rest, "/")
		return pattern == "*" ||
			fits(scheme, u.Scheme) && fits(strings.ToLower(host), strings.ToLower(u.Host)) && fits(flat("/"+file), flat(u.Path))
	})
}

// Measure is something that a quota counts.
type Measure string

// The measures. Memory and disk are in MiB.
const (
	Guests Measure = "guests"
	VCPUs  Measure = "vcpus"
	Memory Measure = "memory"
	Disk   Measure = "disk"
)

// Measures lists every measure.
var Measures = []Measure{Guests, VCPUs, Memory, Disk}

// IsSize reports whether the measure is in MiB.
func (m Measure) IsSize() bool { return m == Memory || m == Disk }

// Amount writes a figure with its unit: "3 guests", "1.5 GiB of memory".
func (m Measure) Amount(n int64) string {
	noun := map[Measure]string{Guests: "guests", VCPUs: "vCPUs", Memory: "of memory", Disk: "of disk"}[m]
	if n == 1 && !m.IsSize() {
		noun = strings.TrimSuffix(noun, "s")
	}
	return m.Figure(n) + " " + noun
}

// Figure writes a count bare, and a size in the largest unit that keeps it exact.
func (m Measure) Figure(n int64) string {
	switch {
	case !m.IsSize():
		return fmt.Sprint(n)
	case n >= 1<<20 && n%(1<<18) == 0:
		return fmt.Sprint(float64(n)/(1<<20), " TiB")
	case n >= 1<<10 && n%(1<<8) == 0:
		return fmt.Sprint(float64(n)/(1<<10), " GiB")
	}
	return fmt.Sprint(n, " MiB")
}

// Quota has the most that a tenant may use. A measure that it lacks has no limit.
type Quota map[Measure]int64

// Use is what one guest takes, or several.
type Use struct {
	Guests int64 `json:"guests,omitempty"`
	VCPUs  int64 `json:"vcpus,omitempty"`
	Memory int64 `json:"memory,omitempty"`
	Disk   int64 `json:"disk,omitempty"`
}

// Of returns one measure.
func (u Use) Of(m Measure) int64 {
	return [...]int64{u.Guests, u.VCPUs, u.Memory, u.Disk}[slices.Index(Measures, m)]
}

// Plus is the sum of two.
func (u Use) Plus(v Use) Use {
	return Use{u.Guests + v.Guests, u.VCPUs + v.VCPUs, u.Memory + v.Memory, u.Disk + v.Disk}
}

// Over is by how much each measure exceeds another's, or 0.
func (u Use) Over(v Use) Use {
	return Use{max(u.Guests-v.Guests, 0), max(u.VCPUs-v.VCPUs, 0), max(u.Memory-v.Memory, 0), max(u.Disk-v.Disk, 0)}
}

// AtLeast is the greater of two in each measure.
func (u Use) AtLeast(v Use) Use { return u.Plus(v.Over(u)) }

// TenantUse is how much of its quota a tenant uses.
type TenantUse struct {
	Name string `json:"name"`
	// Here is in the report's cluster, and Total in all clusters.
	Here  Use   `json:"here"`
	Total Use   `json:"total"`
	Quota Quota `json:"quota,omitempty"`
}

package nbsim_test

import (
	"regexp"
	"slices"
)

// lack is a read-only part of a reply that the stand-in gives as 4.7 does, whatever its version.
type lack struct {
	// upTo is the last release that may differ. An empty method is any.
	upTo, method string
	path         *regexp.Regexp
}

var lacks = []lack{
	// The reply to a create shows the row as it was saved, without what a query would add.
	{"4.5.1", "POST", regexp.MustCompile(`(_count|\.allocated_\w+|\.tagged_items|\.utilization|\.vid_ranges\[]\[]|_terminations\[]\.object\.(cable|_occupied))$`)},
	{"4.5", "", regexp.MustCompile(`\.(connected_endpoints_reachable|(role|platform)\.(device|virtualmachine)_count|(region|group)\.site_count)$`)},
	{"4.6", "", regexp.MustCompile(`\.primary_ip[46]?\.dns_name$`)},
}

func (d *differ) isLacked(path string) bool {
	return slices.ContainsFunc(lacks, func(l lack) bool {
		return compareTo(d.version, l.upTo) <= 0 && (l.method == "" || l.method == d.method) && l.path.MatchString(path)
	})
}

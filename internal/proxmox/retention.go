package proxmox

import (
	"slices"
	"strconv"
)

// Retention is how many backups of a guest are kept, for each of [RetentionRules]. The zero value keeps all.
type Retention [len(RetentionRules)]int

// RetentionRules are the counts of prune-backups.
var RetentionRules = [...]string{"keep-last", "keep-hourly", "keep-daily", "keep-weekly", "keep-monthly", "keep-yearly"}

// ParseRetention reads a value of prune-backups.
func ParseRetention(text string) (r Retention) {
	props := ParseProps(text, "")
	if props.Bool("keep-all", false) {
		return r
	}
	for i, rule := range RetentionRules {
		r[i], _ = strconv.Atoi(props.Get(rule)) // What is not set keeps none.
	}
	return r
}

// KeepsAll reports whether nothing is ever pruned.
func (r Retention) KeepsAll() bool { return r == Retention{} }

// Below reports whether some backup that another retention keeps may be pruned. More of one rule makes up for no other.
func (r Retention) Below(other Retention) bool {
	if r.KeepsAll() || other.KeepsAll() {
		return !r.KeepsAll()
	}
	return slices.CompareFunc(r[:], other[:], func(own, others int) int { return min(own-others, 0) }) < 0
}

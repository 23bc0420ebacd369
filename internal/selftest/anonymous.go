package selftest

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/kinds"
)

// This file makes a report fit to publish. Nobody can list the names that an error
// may hold, so it keeps only the words that are known to be none.

//go:embed words.txt
var commonWords string

const hiddenWord = "…"

var (
	word = regexp.MustCompile(`[^\s/,;()\[\]'"]*[^\s/,;()\[\]'".:]`)
	// harmless matches a count, VMID or status, a slot, and the name of a check.
	harmless = regexp.MustCompile(`^(\d{1,3}|990\d{3}|\d{1,2}m0s|(net|scsi|ide|mp|efidisk|tpmstate|ipconfig)\d(\.(size|bridge|mac|mtu|vlan|enabled|ip6?))?)$`)
)

var vocabulary = sync.OnceValue(func() map[string]bool {
	words := strings.Fields(commonWords)
	for _, o := range intent.Options {
		words = append(words, o.Name(o.Slot), o.Key, o.Part)
	}
	for _, p := range kinds.Privileges() {
		words = slices.Concat(words, p.On(8), p.On(9))
	}
	for _, st := range whileItRuns {
		words = append(words, "vm."+st.name, "container."+st.name)
	}
	known := map[string]bool{}
	for _, w := range words {
		known[strings.ToLower(w)] = true
	}
	return known
})

// Anonymous returns the report with no name, address or secret in it.
func (r Report) Anonymous() Report {
	r.Checks = slices.Clone(r.Checks)
	for i := range r.Checks {
		r.Checks[i].Detail = word.ReplaceAllStringFunc(r.Checks[i].Detail, func(w string) string {
			if vocabulary()[strings.ToLower(w)] || harmless.MatchString(w) {
				return w
			}
			return hiddenWord
		})
	}
	return r
}

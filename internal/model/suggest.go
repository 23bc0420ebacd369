package model

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	"github.com/xrash/smetrics"
)

// Suggest says what to write in place of a word that is not among the choices:
// the nearest choice if one is near, else all of them.
func Suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(len(word)/3+2, 5)
	for _, choice := range choices {
		if d := smetrics.WagnerFischer(word, strings.ToLower(choice), 1, 1, 1); d < limit {
			best, limit = choice, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// Words gives typed words as plain texts.
func Words[T ~string](list []T) []string {
	return lo.Map(list, func(word T, _ int) string { return string(word) })
}

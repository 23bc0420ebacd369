package model

import (
	"fmt"
	"strings"
)

// Suggest says what to write in place of a word that is not among the choices:
// the nearest choice if one is near, else all of them.
func Suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(len(word)/3+2, 5)
	for _, choice := range choices {
		if d := distance(word, strings.ToLower(choice)); d < limit {
			best, limit = choice, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// distance counts the single-byte edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

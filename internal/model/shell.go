package model

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w/.,=:@+-]+$`)

// ShellQuote quotes a text for a command that a person will paste.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// ShellWord is [ShellQuote], but leaves a text bare if a shell would read it as it is.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return ShellQuote(text)
}

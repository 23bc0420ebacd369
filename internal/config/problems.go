package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// maxKeyShown cuts a key that is really a pasted text.
const maxKeyShown = 200

// Problem is one thing wrong with the config.
type Problem struct {
	// File and Line are empty for a variable.
	File string
	Line int
	// Key is a path such as "clusters[0].push.allow", or a variable's name.
	Key     string
	Message string
}

func (p Problem) String() string {
	var parts []string
	switch {
	case p.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	case p.File != "":
		parts = append(parts, p.File)
	}
	if p.Key != "" {
		parts = append(parts, p.Key)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Error lists the problems that were found, one to a line, up to [model.MaxFaults].
type Error struct{ Problems []Problem }

func (e *Error) Error() string {
	lines := lo.Map(e.Problems, func(p Problem, _ int) string { return p.String() })
	return strings.Join(lines, "\n")
}

// credential matches the shapes of both sides' tokens, and a URL's password.
var credential = regexp.MustCompile(`(?i)nbt_|[a-z0-9]{40}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-|!.*[=:]|//.*@`)

// quote shows a value in a message, unless it may be a token in the wrong place.
func quote(value string) string {
	if credential.MatchString(value) {
		return "this value (not shown, as it looks like a credential)"
	}
	if runes := []rune(value); len(runes) > 100 {
		value = string(runes[:100]) + "..."
	}
	return strconv.Quote(value)
}

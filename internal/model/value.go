package model

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unique"
)

// Value is one field on one side, in a canonical text form. Unreadable, absent
// and zero are three values: Unknown, Text("") and Text("0").
type Value struct {
	Text  string
	Known bool
}

// Unknown is a value that could not be read, or on which a side has no opinion.
var Unknown = Value{}

// Text is a known value. The empty text means that the field is not set.
func Text(text string) Value { return Value{Text: text, Known: true} }

// Flag is a known "true" or "false".
func Flag(b bool) Value { return Text(strconv.FormatBool(b)) }

// Pair is what each side held when they last agreed, each half as Brief gives it.
type Pair struct {
	Proxmox, NetBox string
	// Lost marks a field whose sides differed with no way to tell who changed it.
	Lost bool
}

// Agreed is the pair for two values.
func Agreed(proxmox, netbox string) Pair { return Pair{Proxmox: Brief(proxmox), NetBox: Brief(netbox)} }

// MarshalJSON writes one text if the halves are equal, two if not, and null if lost.
func (p Pair) MarshalJSON() ([]byte, error) {
	switch {
	case p.Lost:
		return []byte("null"), nil
	case p.Proxmox == p.NetBox:
		return json.Marshal(p.Proxmox)
	}
	return json.Marshal([]string{p.Proxmox, p.NetBox})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Pair) UnmarshalJSON(data []byte) error {
	var one string
	var two []string
	switch {
	case string(data) == "null":
		*p = Pair{Lost: true}
	case data[0] == '"' && json.Unmarshal(data, &one) == nil:
		*p = Pair{Proxmox: one, NetBox: one}
	case json.Unmarshal(data, &two) == nil && len(two) == 2:
		*p = Pair{Proxmox: two[0], NetBox: two[1]}
	default:
		return errors.New("a baseline is a text, two texts or null")
	}
	return nil
}

func (p Pair) String() string {
	switch {
	case p.Lost:
		return "lost"
	case p.Proxmox == p.NetBox:
		return p.Proxmox
	}
	return "Proxmox " + strconv.Quote(p.Proxmox) + ", NetBox " + strconv.Quote(p.NetBox)
}

// Baseline maps a field's name to its pair.
type Baseline map[string]Pair

// briefLimit keeps a row's state small, however long its comments or keys are.
const briefLimit = 64

// Brief returns a short text as it is, and a hash of a long one.
func Brief(text string) string {
	if len(text) <= briefLimit && utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
		return text
	}
	return "#" + Hash(text)
}

// Hash is 16 hex digits that stand for a list of texts.
func Hash(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write([]byte(strconv.Itoa(len(part)) + ":" + part))
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// Clean makes a text that NetBox stores unchanged: valid UTF-8, with Unix line
// ends, no other control characters than tabs, and no space at either end.
func Clean(text string) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\r\n", "\n")
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text))
}

// Line makes a clean text of one line and at most limit characters.
func Line(text string, limit int) string {
	text = strings.Join(strings.Fields(Clean(text)), " ")
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return Cut(text, limit-1) + "…"
}

// Cut keeps the first limit characters, less any space at their end.
func Cut(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return strings.TrimSpace(string([]rune(text)[:limit]))
}

// Intern returns a text that shares its memory with equal ones. It is for those that every guest has.
func Intern[S ~string](text S) S { return unique.Make(text).Value() }

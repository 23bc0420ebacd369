// Package render writes reports and explanations for people and for programs.
//
// Names, values and messages come from NetBox and Proxmox, so all that it
// writes goes through [Safe]: no control character reaches a terminal.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"
)

// unsafe reports whether a terminal may act on a character, or reorder text for it.
func unsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe returns text as one line, with each control character spelled out.
func Safe(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unsafe(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func joinSafe(texts []string, separator string) string {
	return strings.Join(lo.Map(texts, func(text string, _ int) string { return Safe(text) }), separator)
}

// JSON writes a value, indented, and escapes the control characters that the
// standard encoder lets through.
func JSON[T any](w io.Writer, value T) error {
	var raw, out bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r != '\n' && unsafe(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// Options say how text is written.
type Options struct {
	Color bool
	// Verbose shows long values whole, and every field of a new NetBox row.
	Verbose bool
}

type color string

const (
	plain  color = ""
	bold   color = "1"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// printer collects lines, so that there is one write and one error to check.
type printer struct {
	Options
	bytes.Buffer
}

func (p *printer) line(c color, text string) {
	text = strings.TrimRight(Safe(text), " ")
	if p.Color && c != plain {
		text = "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
	p.WriteString(text + "\n")
}

// paragraph starts a block, with an empty line above all but the first.
func (p *printer) paragraph(c color, text string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.line(c, text)
}

func (p *printer) flush(w io.Writer) error {
	_, err := p.WriteTo(w)
	return err
}

// value shortens a field's value to fit a line.
func (p *printer) value(text string, limit int) string {
	if text == "" {
		return "(none)"
	}
	if !p.Verbose && utf8.RuneCountInString(text) > limit {
		return string([]rune(text)[:limit-3]) + "..."
	}
	return text
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

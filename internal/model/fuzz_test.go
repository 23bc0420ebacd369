package model

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzState(f *testing.F) {
	fixture, err := os.ReadFile("../../testdata/state-1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(fixture)
	for _, seed := range []string{``, `null`, `"text"`, `{"v":2}`, `{"v":1,"row":8}`, `{"v":1,"base":{"a":["b"]}}`, `{"v":1,"task":{"before":[""]}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := ParseState(data, 7)
		if state == nil {
			return
		}
		if err != nil || state.Version != StateVersion || state.Row != 0 && state.Row != 7 {
			t.Fatalf("took %+v, with the error %v", state, err)
		}
		again, err := ParseState(state.Clone().JSON(), 7)
		if err != nil || !again.Equal(state) || !bytes.Equal(again.JSON(), state.JSON()) {
			t.Errorf("%s reads back as %+v, %v", state.JSON(), again, err)
		}
	})
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{"", " a\r\nb ", "\x1b[2J\x00", "\xff\u0085é", strings.Repeat("ü ", 40)} {
		f.Add(seed, uint8(10))
	}
	f.Fuzz(func(t *testing.T, text string, room uint8) {
		limit := int(room) + 1
		line := Line(text, limit)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || utf8.RuneCountInString(line) > limit {
			t.Errorf("%q is not one clean line of %d characters", line, limit)
		}
		if clean := Clean(text); Clean(clean) != clean {
			t.Errorf("%q changes when it is cleaned again", clean)
		}
	})
}

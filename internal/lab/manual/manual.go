// Package manual lets a test keep the generated parts of docs/ up to date.
//
// Such a part lies between "<!-- generated: NAME -->" and "<!-- end -->". The test
// fails if it is stale, and with -update writes it anew.
package manual

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write the generated parts of the manual anew")

// Check compares the generated parts of a page with their texts, by name.
func Check(t *testing.T, path string, parts map[string]string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want := string(page)
	for name, text := range parts {
		start := "<!-- generated: " + name + " -->\n"
		before, rest, found := strings.Cut(want, start)
		_, after, ended := strings.Cut(rest, "<!-- end -->")
		if !found || !ended {
			t.Fatalf("%s has no place for %s", path, name)
		}
		want = before + start + "\n" + text + "\n<!-- end -->" + after
	}
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(page), want); diff != "" {
		t.Errorf("%s is out of date; run: make generate\n%s", path, diff)
	}
}

// Header starts a table.
func Header(cells ...string) string {
	return Row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

// Row is a line of a table.
func Row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// Code lists some words, each as code.
func Code[T ~string](words ...T) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "`" + string(word) + "`"
	}
	return strings.Join(quoted, ", ")
}

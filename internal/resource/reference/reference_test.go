package reference

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "write the page anew")

func TestThePageIsCurrent(t *testing.T) {
	const path = "../../../docs/fields.md"
	if *update {
		if err := os.WriteFile(path, []byte(Page()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(page) != Page() {
		t.Error("docs/fields.md is out of date; run: make generate")
	}
}

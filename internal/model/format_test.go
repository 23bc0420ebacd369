package model

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The fixture is what users have in their NetBox. Add to it; never change it.
func TestFormat1LosesNothing(t *testing.T) {
	fixture, err := os.ReadFile("../../testdata/state-1.json")
	if err != nil {
		t.Fatal(err)
	}
	state, err := ParseState(fixture, 7)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if err := errors.Join(json.Unmarshal(fixture, &want), json.Unmarshal(state.Clone().JSON(), &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("read and written again (-stored +now):\n%s", diff)
	}
	base := Baseline{"@cpu": Agreed("host", "host"), "memory": {Lost: true}, "size": Agreed("104858K", "103")}
	if diff := cmp.Diff(base, state.Base); diff != "" {
		t.Errorf("the baseline (-want +got):\n%s", diff)
	}
}

// Stored baselines, journal markers and nonces hold hashes.
func TestHashesAreThoseOfFormat1(t *testing.T) {
	if got, want := Hash("a", "bc"), "5310a58788781ab2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

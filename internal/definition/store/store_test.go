package store

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"pvebox/internal/definition"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

func open(t *testing.T) (Store, *nbsim.Server) {
	t.Helper()
	nb, err := nbsim.Start(nbsim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { nb.Close() })
	return Store{NetBox: netbox.New(netbox.Options{URL: nb.URL, Token: model.NewSecret(nb.Token), Timeout: time.Minute}), Now: time.Now}, nb
}

func example(t *testing.T, name string) *definition.Definition {
	t.Helper()
	source, err := os.ReadFile("../../../docs/examples/kernel-lab.yaml")
	if err != nil {
		t.Fatal(err)
	}
	d, err := definition.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	d.Name = name
	return d
}

func codeOf(err error) definition.Code {
	if fault, ok := errors.AsType[*definition.Fault](err); ok {
		return fault.Code
	}
	return definition.Code(fmt.Sprint(err))
}

func TestSavedRecordsReadBackByName(t *testing.T) {
	s, _ := open(t)
	want := make([]definition.Record, 2)
	for i, name := range []string{"validate", "a"} {
		saved, err := s.Add(t.Context(), example(t, name))
		got, getErr := s.Get(t.Context(), name)
		if diff := cmp.Diff(saved, got); err != nil || getErr != nil || diff != "" {
			t.Fatal(err, getErr, diff)
		}
		want[1-i] = saved
	}
	if got, err := s.List(t.Context()); err != nil || !cmp.Equal(want, got) {
		t.Error(err, cmp.Diff(want, got))
	}
	for _, name := range []string{"b", "A", "", "a&name=b"} {
		if _, err := s.Get(t.Context(), name); codeOf(err) != definition.NotFound {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestOneOfManySavesAtOnceWins(t *testing.T) {
	s, _ := open(t)
	d := example(t, "lab")
	results := make([]error, 8)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { _, results[i] = s.Add(t.Context(), d) })
	}
	all.Wait()
	got := map[definition.Code]int{}
	for _, err := range results {
		got[codeOf(err)]++
	}
	if got[codeOf(nil)] != 1 || got[definition.Exists] != len(results)-1 {
		t.Errorf("got %v", got)
	}
}

func TestAnUnusableRecordIsNeitherReadNorRewritten(t *testing.T) {
	for _, c := range []struct {
		old, new string
		want     definition.Code
	}{
		{"cpu: 4", "cpu: 8", definition.Damaged},
		{`{"lab":`, `{"other":`, definition.Damaged},
		{`"format":1`, `"format":2`, definition.NewerFormat},
	} {
		s, nb := open(t)
		saved, err := s.Add(t.Context(), example(t, "lab"))
		if err != nil {
			t.Fatal(err)
		}
		edit := fmt.Sprintf(`{"data": {%q: %s}}`, definition.ContextKey, strings.Replace(string(saved.Stored()), c.old, c.new, 1))
		if _, err := s.NetBox.Do(t.Context(), netbox.Request{Method: http.MethodPatch, Path: netbox.ConfigContexts.Path + "1/", Body: []byte(edit)}); err != nil {
			t.Fatal(err)
		}
		nb.ClearLog()
		if _, err := s.Get(t.Context(), "lab"); codeOf(err) != c.want {
			t.Errorf("%s: get: %v", c.new, err)
		}
		if list, err := s.List(t.Context()); err != nil || len(list) != 1 || list[0].YAML != "" || list[0].Fault.Code != c.want {
			t.Errorf("%s: list: %v, %v", c.new, list, err)
		}
		if _, err := s.Add(t.Context(), example(t, "lab")); codeOf(err) != definition.Exists || len(nb.Writes()) > 0 {
			t.Errorf("%s: add: %v, and wrote %v", c.new, err, nb.Writes())
		}
	}
}

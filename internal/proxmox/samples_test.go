package proxmox

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pvebox/internal/model"
)

func testData(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("PVEBOX_TEST_DATA")
	if dir == "" {
		t.Skip("PVEBOX_TEST_DATA does not name the folder with Proxmox's schema and samples")
	}
	return dir
}

func readJSON[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

var volumeKey = regexp.MustCompile(`^(rootfs|(mp|ide|sata|scsi|virtio|efidisk|tpmstate)\d+)$`)

func TestEverySampleDecodes(t *testing.T) {
	type sample struct {
		Type   model.Kind
		Config json.RawMessage
	}
	paths, _ := filepath.Glob(filepath.Join(testData(t), "samples", "*", "*.api.json"))
	if len(paths) == 0 {
		t.Fatal("no samples")
	}
	f := newFake(t)
	c := f.client()
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := readJSON[sample](t, path)
			g := &Guest{VMID: 100, Kind: s.Type, Node: "pve1"}
			f.on(g.Ref().path("config"), data(string(s.Config)))
			if err := g.readConfig(t.Context(), c); err != nil {
				t.Fatal(err)
			}
			file, err := os.ReadFile(strings.TrimSuffix(path, ".api.json") + ".conf")
			if err != nil {
				t.Fatal(err)
			}
			for key, value := range g.Config {
				line := regexp.MustCompile(`(?m)^` + key + `:\s*` + regexp.QuoteMeta(value) + `\s*$`)
				if key != "digest" && key != "description" && !line.Match(file) {
					t.Errorf("%s: %q is not what the file says", key, value)
				}
				checkOption(t, s.Type, key, value)
			}
		})
	}
}

func checkOption(t *testing.T, kind model.Kind, key, value string) {
	t.Helper()
	var p Props
	var needed string
	switch {
	case nicKey.MatchString(key) && kind == model.KindQEMU:
		p, needed = ParseNIC(value), "model"
	case nicKey.MatchString(key):
		p, needed = ParseProps(value, ""), "name"
	case volumeKey.MatchString(key) && kind == model.KindQEMU:
		p, needed = ParseProps(value, "file"), "file"
	case volumeKey.MatchString(key):
		p, needed = ParseProps(value, "volume"), "volume"
	default:
		return
	}
	if !p.Has(needed) || p.String() != strings.TrimPrefix(value, needed+"=") && p.String() != value {
		t.Errorf("%s: %q reads as %q, and is written as %q", key, value, p.Sorted(), p)
	}
	if _, err := ParseSize(p.Get("size")); p.Has("size") && err != nil {
		t.Errorf("%s: %v", key, err)
	}
}

func TestProtectedReadsAreThoseOfTheSchema(t *testing.T) {
	type endpoint struct{ Protected int }
	parameter := regexp.MustCompile(`\{\w+\}`)
	for _, file := range []string{"api-8.json", "api-9.json"} {
		for path, methods := range readJSON[map[string]map[string]endpoint](t, filepath.Join(testData(t), file)) {
			read, ok := methods[http.MethodGet]
			if !ok {
				continue
			}
			if got := protectedRead.MatchString(parameter.ReplaceAllString(path, "100")); got != (read.Protected == 1) {
				t.Errorf("%s: %s counts as protected: %v", file, path, got)
			}
		}
	}
}

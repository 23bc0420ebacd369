package iso

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sample() []File {
	files := []File{
		{"user-data", []byte("#cloud-config\n")},
		{"/openstack/latest/meta_data.json", []byte("{}")},
		{"openstack/latest/Empty", nil},
		{"a/b/c/d/e/f/g/deepest", []byte("x")},
		{"grüße und mehr.tar.gz", bytes.Repeat([]byte("0123456789"), 1000)},
		{strings.Repeat("n", maxName), make([]byte, sector)},
	}
	for i := range 100 { // a folder of several sectors
		files = append(files, File{fmt.Sprintf("many/a-long-name-that-differs-late-%d.txt", i), fmt.Append(nil, i)})
	}
	return files
}

func writeImage(t *testing.T, reader string) string {
	t.Helper()
	if _, err := exec.LookPath(reader); err != nil {
		t.Skipf("%s is not installed", reader)
	}
	image, err := Build("cidata", sample())
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "seed.iso")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

func TestAnotherReaderFindsTheFiles(t *testing.T) {
	want := map[string]string{}
	for _, f := range sample() {
		want[strings.TrimPrefix(f.Path, "/")] = string(f.Content)
	}
	for names, option := range map[string]string{"Rock Ridge": "iso9660:!joliet", "Joliet": "iso9660:!rockridge"} {
		t.Run(names, func(t *testing.T) {
			image, dir := writeImage(t, "bsdtar"), t.TempDir()
			run(t, "bsdtar", "-x", "--options", option, "-f", image, "-C", dir)
			run(t, "chmod", "-R", "u+w", dir)
			got := map[string]string{}
			err := fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
				if err != nil || d.IsDir() {
					return err
				}
				content, err := os.ReadFile(filepath.Join(dir, path))
				got[path] = string(content)
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnotherReaderFindsTheLabel(t *testing.T) {
	out := run(t, "isoinfo", "-d", "-i", writeImage(t, "isoinfo"))
	for _, want := range []string{"Volume id: cidata\n", "Joliet with UCS level 3 found", "Rock Ridge signatures version 1 found"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func TestOrderDoesNotChangeTheBytes(t *testing.T) {
	reversed := sample()
	slices.Reverse(reversed)
	first, err1 := Build("config-2", sample())
	second, err2 := Build("config-2", reversed)
	if err1 != nil || err2 != nil || !bytes.Equal(first, second) {
		t.Errorf("the images differ (%v, %v)", err1, err2)
	}
}

func TestRefused(t *testing.T) {
	for _, c := range []struct{ label, paths, want string }{
		{"", "a", "volume label"},
		{"seventeen-letters", "a", "volume label"},
		{"ok", "", "empty"},
		{"ok", "a/", "empty"},
		{"ok", "a//b", "empty"},
		{"ok", "../a", "not allowed"},
		{"ok", `a\b`, "one of"},
		{"ok", "a;1", "one of"},
		{"ok", "a\n", "control"},
		{"ok", "a.", "ends in a dot"},
		{"ok", strings.Repeat("n", maxName+1), "longer"},
		{"ok", "a/b/c/d/e/f/g/h/i", "nested"},
		{"ok", "a,/a", "twice"},
		{"ok", "a,A", "case"},
		{"ok", "a,a/b", "both"},
		{"ok", "a/b,a", "both"},
	} {
		var files []File
		for path := range strings.SplitSeq(c.paths, ",") {
			files = append(files, File{Path: path})
		}
		if _, err := Build(c.label, files); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("label %q, paths %q: got %v, want %q", c.label, c.paths, err, c.want)
		}
	}
}

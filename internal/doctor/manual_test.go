package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/manual"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource/kinds"
	"pvebox/internal/uninstall"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func setupBlocks() string {
	var text strings.Builder
	for _, major := range []int{9, 8} {
		for _, allow := range [][]model.Permit{nil, model.DefaultSettings().Push.Allow} {
			title := "read-only, for `push: {allow: []}`"
			if allow != nil {
				title = "managing, for the default " + manual.Code(allow...)
			}
			fmt.Fprintf(&text, "Proxmox %d, %s:\n\n```sh\n%s\n```\n\n", major, title, strings.Join(Setup(major, allow), "\n"))
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func privilegeTable(extras bool) string {
	text := "| For | Privileges | On |\n|---|---|---|\n"
	for _, p := range kinds.Privileges() {
		purpose, names := manual.Code(p.Words...), manual.Code(p.On(9)...)
		switch {
		case (p.Only != "") != extras:
			continue
		case extras && p.Facts != "":
			purpose = "facts: " + p.Only
		case p.Facts != "":
			purpose = "facts: `" + string(p.Facts) + "`"
		case extras && p.Words == nil:
			purpose = p.Only
		case extras:
			purpose += ": " + p.Only
		case p.Words == nil:
			purpose = "every pass"
		}
		if p.Major != 0 {
			names = fmt.Sprintf("on Proxmox %d, %s", p.Major, manual.Code(p.On(p.Major)...))
		} else if p.On8 != "" {
			names += "; on Proxmox 8, " + manual.Code(p.On(8)...)
		}
		text += fmt.Sprintf("| %s | %s | `%s` |\n", purpose, names, p.Path)
	}
	return text
}

func types(models []*netbox.Model) string {
	var names []string
	for _, m := range models {
		names = append(names, m.Type)
	}
	return manual.Code(names...)
}

func permissionTable(optional bool) string {
	text := "| Actions | Object types | For |\n|---|---|---|\n"
	for _, p := range Permissions {
		if p.Plugin {
			p.Why = "with netbox-proxbox: " + p.Why
		}
		if p.ByHand {
			p.Why += "; `setup` does not grant this"
		}
		if p.Optional == optional {
			text += fmt.Sprintf("| %s | %s | %s |\n", strings.ReplaceAll(p.Actions, " ", ", "), types(p.Models), p.Why)
		}
	}
	return text
}

func TestThePermissionsPageIsCurrent(t *testing.T) {
	manual.Check(t, "../../docs/permissions.md", map[string]string{
		"pveum": setupBlocks(), "privileges": privilegeTable(false), "extras": privilegeTable(true),
		"permissions": permissionTable(false), "optional": permissionTable(true),
		"uninstall": "`pvebox uninstall` needs view and delete on " + types(uninstall.Models) + ".\nTo undo a setup, it needs them on " + types(uninstall.SetupModels) + " too.\n",
	})
}

func TestEveryWordOfPushAllowHasItsPrivileges(t *testing.T) {
	for _, word := range kinds.Permits() {
		if slices.Equal(Setup(9, []model.Permit{word}), Setup(9, nil)) {
			t.Errorf("%s is granted nothing", word)
		}
	}
}

func TestAnIdentityStaysOneWordInACommand(t *testing.T) {
	got := repair(9, nil, "o'neil@pve!a")[1]
	if want := `pveum acl modify / --users 'o'\''neil@pve' --tokens 'o'\''neil@pve!a' --roles NetBoxSync`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && entry.Name() == "lab":
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			source.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(read(t, "../../docs/troubleshooting.md"), -1)
	if len(rows) == 0 {
		t.Fatal("the page quotes nothing")
	}
	for _, row := range rows {
		for _, part := range regexp.MustCompile("…|`, `").Split(row[1], -1) {
			if !strings.Contains(source.String(), part) {
				t.Errorf("no message has %q", part)
			}
		}
	}
}

func TestBothWaysToWriteARoleNameTheSamePrivileges(t *testing.T) {
	add, modify, _ := strings.Cut(repair(9, kinds.Permits(), "sync@pve")[0], " || ")
	_, added, _ := strings.Cut(add, "--privs ")
	if _, modified, _ := strings.Cut(modify, "--privs "); added == "" || modified != added {
		t.Errorf("one has %q, and the other %q", added, modified)
	}
}

package definition

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"
	"golang.org/x/crypto/ssh"
)

func secretKey(n int) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(n)}, ed25519.SeedSize))
}

func key(n int) string {
	public, _ := ssh.NewPublicKey(secretKey(n).Public())
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
}

func pkg(n int) string { return fmt.Sprint("p", n) }

func many(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

var minimal = `apiVersion: vmanyware.dev/v1
kind: Environment
metadata:
  name: lab
  description: A lab
spec:
  image: debian-12
  resources:
    cpu: 2
    memoryMiB: 2048
    diskGiB: 20
  provisioning:
    cloudInit: true
    sshAuthorizedKeys: [` + key(0) + `]
    packages: [git, bc]
  lifecycle:
    snapshotAfterProvisioning: false
`

const absent = "(absent)"

// with replaces the value of a field of minimal, with all that is below it.
func with(path, value string) string {
	name := path[strings.LastIndex(path, ".")+1:]
	indent := strings.Repeat("  ", strings.Count(path, "."))
	var out strings.Builder
	inside := false
	for line := range strings.Lines(minimal) {
		switch {
		case strings.HasPrefix(line, indent+name+":"):
			if inside = true; value != absent {
				out.WriteString(indent + name + ": " + value + "\n")
			}
		case !inside || !strings.HasPrefix(line, indent+" "):
			inside = false
			out.WriteString(line)
		}
	}
	return out.String()
}

func mustParse(t *testing.T, source string) *Definition {
	t.Helper()
	d, err := Parse([]byte(source))
	if err != nil {
		t.Fatalf("%v\n%.600s", err, source)
	}
	return d
}

func faultOf(t *testing.T, source string) *Fault {
	t.Helper()
	_, err := Parse([]byte(source))
	fault, ok := errors.AsType[*Fault](err)
	if !ok {
		t.Fatalf("got %v, want a fault, for\n%.600s", err, source)
	}
	return fault
}

var (
	long       = strings.Repeat
	keyOfBytes = func(n int) string { return "[" + key(0) + " " + long("c", n-len(key(0))-1) + "]" }
)

// rules has values on both sides of each rule.
var rules = []struct {
	path      string
	good, bad []string
}{
	{"apiVersion", []string{`"vmanyware.dev/v1"`}, []string{absent, "", "vmanyware.dev/v2", "Vmanyware.dev/v1", "[a]"}},
	{"kind", []string{"'Environment'"}, []string{absent, "environment", "VM"}},
	{"metadata", []string{"{name: a}"}, []string{absent, "", "lab", "[]"}},
	{"metadata.name", []string{"a", "0", "a-b", "a--b", "validate", `"null"`, long("a", 63)},
		[]string{absent, `""`, "null", long("a", 64), "-a", "a-", "Lab", "a_b", "a.b", "a b", "ä", `"a\n"`, "[a]"}},
	{"metadata.description", []string{absent, "", `""`, `"a\nb\0: \"#"`, long("a", 1024), long("ä", 512)},
		[]string{long("a", 1025), long("ä", 512) + "a", "[a]", "{a: b}"}},
	{"spec", nil, []string{absent, "", "3"}},
	{"spec.image", []string{"a", "22.10", "ubuntu-24.04", long("a", 64)}, []string{absent, `""`, long("a", 65), "Debian", "a_b", "a/b", "a:b"}},
	{"spec.resources", nil, []string{absent, "small"}},
	{"spec.resources.cpu", []string{"1", "64"}, []string{absent, "0", "65", "-1", "1.5", "2.0", `"2"`, "010", "0x2", "two", "true", "18446744073709551618"}},
	{"spec.resources.memoryMiB", []string{"256", "262144"}, []string{absent, "255", "262145", "2G", "2_048"}},
	{"spec.resources.diskGiB", []string{"4", "4096"}, []string{absent, "3", "4097"}},
	{"spec.provisioning", nil, []string{absent}},
	{"spec.provisioning.cloudInit", []string{"true", "True"}, []string{absent, "false", `"true"`, "yes", "1"}},
	{"spec.provisioning.sshAuthorizedKeys", []string{many(1, key), many(16, key), keyOfBytes(8192), "[" + key(0) + " Zoë at home]"}, []string{
		absent, "[]", many(17, key), keyOfBytes(8193), key(0), "[~/.ssh/id_ed25519.pub]", "[null]", "[[a]]", `[""]`,
		"[" + key(0) + ", " + key(0) + "]", "[" + key(0) + " a, " + key(0) + " b]", `["` + key(0) + `\n` + key(1) + `"]`,
		`["` + key(0) + ` \e[2J"]`, "[no-pty " + key(0) + "]", "[" + key(0)[:50] + "]", "[" + strings.Replace(key(0), "ed25519", "rsa", 1) + "]",
	}},
	{"spec.provisioning.packages", []string{absent, "", "[]", many(128, pkg), "[" + long("a", 128) + "]", `[g++, 7zip, "vim=2:9.0-1~b+1"]`}, []string{
		many(129, pkg), "[" + long("a", 129) + "]", "[a, a]", "git", `[""]`, "[null]", "[Git]", "[-y]", "[.a]", "[+a]", "[a_b]", "[a/b]",
		"[a b]", "[a;b]", "[a|b]", "[a&b]", "[$(a)]", "[a*]", "[a>b]", "[\"a`b`\"]", `["a\n"]`,
	}},
	{"spec.lifecycle", []string{absent, "", "{}"}, []string{"true"}},
	{"spec.lifecycle.snapshotAfterProvisioning", []string{absent, "true", "false"}, []string{"yes", `"true"`, "1"}},
}

func TestEachRuleFromBothSides(t *testing.T) {
	for _, rule := range rules {
		t.Run(rule.path, func(t *testing.T) {
			for _, value := range rule.good {
				d := mustParse(t, with(rule.path, value))
				if diff := cmp.Diff(d, mustParse(t, d.Canonical())); diff != "" {
					t.Errorf("%.40s changes on the way through its canonical form:\n%s", value, diff)
				}
			}
			for _, value := range rule.bad {
				want := InvalidValue
				if value == absent || value == "" || value == "null" {
					want = MissingField
				}
				if got := faultOf(t, with(rule.path, value)); got.Code != want || !strings.HasPrefix(got.Field, rule.path) || got.Line == 0 {
					t.Errorf("%.40s: got %s, %v; want %s", value, got.Code, got, want)
				}
			}
		})
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	schema, err := JSONSchema().Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(source string) error {
		var value any
		if err := yaml.Unmarshal([]byte(source), &value); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(value)
	}
	for _, rule := range rules {
		for _, value := range rule.good {
			if err := validate(mustParse(t, with(rule.path, value)).Canonical()); err != nil {
				t.Errorf("%s: %.40s: %v", rule.path, value, err)
			}
		}
		for _, value := range rule.bad[:min(2, len(rule.bad))] {
			if validate(with(rule.path, value)) == nil && !strings.Contains(value, "ä") {
				t.Errorf("%s: the schema accepts %.40s", rule.path, value)
			}
		}
	}
	if validate(minimal+"extra: 1\n") == nil {
		t.Error("the schema accepts an unknown field")
	}
}

func TestEveryObjectRefusesUnknownAndRepeatedFields(t *testing.T) {
	for path, first := range map[string]string{
		"": "apiVersion", "metadata": "name", "spec": "image", "spec.resources": "cpu",
		"spec.provisioning": "cloudInit", "spec.lifecycle": "snapshotAfterProvisioning",
	} {
		before := func(line string) string {
			indent := long("  ", strings.Count(join(path, first), "."))
			return strings.Replace(minimal, first+":", line+"\n"+indent+first+":", 1)
		}
		if got := faultOf(t, before(first+"x: 1")); got.Code != UnknownField || got.Field != path || !strings.Contains(got.Message, `did you mean "`+first) {
			t.Errorf("unknown in %q: got %s, %v", path, got.Code, got)
		}
		_, rest, _ := strings.Cut(minimal, first)
		value, _, _ := strings.Cut(rest, "\n")
		if got := faultOf(t, before(first+value)); got.Code != DuplicateField || got.Field != join(path, first) {
			t.Errorf("repeated in %q: got %s, %v", path, got.Code, got)
		}
	}
}

func aliasBomb() string {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, long(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return bomb
}

func TestTextsThatAreNotOneDefinition(t *testing.T) {
	padded := func(size int) string { return minimal + "#" + long("x", size-len(minimal)-1) }
	mustParse(t, padded(MaxSize))
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(minimal)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, c := range map[string]struct {
		source string
		code   Code
		says   string
	}{
		"too large":       {padded(MaxSize + 1), TooLarge, "64 KiB"},
		"empty":           {"# nothing\n", InvalidYAML, "empty"},
		"two documents":   {minimal + "---\n" + minimal, InvalidYAML, "second"},
		"an empty second": {minimal + "---\n", InvalidYAML, "second"},
		"Latin-1":         {with("metadata.description", "\xe4"), InvalidYAML, "UTF-8"},
		"UTF-16":          {string(wide), InvalidYAML, "UTF-8"},
		"tabs":            {strings.ReplaceAll(minimal, "  ", "\t"), InvalidYAML, "a tab"},
		"a fence":         {"```yaml\n" + minimal + "```\n", InvalidYAML, "Markdown"},
		"no-break spaces": {strings.ReplaceAll(minimal, "  ", "\u00a0\u00a0"), InvalidYAML, "no-break"},
		"a tag":           {with("metadata.description", "!include /etc/hostname"), InvalidYAML, "tags"},
		"alias bomb":      {aliasBomb(), InvalidYAML, "aliases"},
		"alias loop":      {"&a [*a]", InvalidYAML, "aliases"},
		"deep lists":      {long("[", 5000) + long("]", 5000), InvalidYAML, ""},
		"deep blocks":     {long("- ", MaxSize/2), InvalidYAML, ""},
		"unclosed":        {long("{a: ", MaxSize/4), InvalidYAML, ""},
		"a merge key":     {with("spec.lifecycle", "{<<: {snapshotAfterProvisioning: true}}"), UnknownField, "not known"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := faultOf(t, c.source); got.Code != c.code || !strings.Contains(got.Message, c.says) {
				t.Errorf("got %s, %v; want %s with %q", got.Code, got, c.code, c.says)
			}
		})
	}
}

func TestPrivateKeyIsRefusedWhereverItIs(t *testing.T) {
	block, err := ssh.MarshalPrivateKey(secretKey(1), "")
	if err != nil {
		t.Fatal(err)
	}
	private := string(pem.EncodeToMemory(block))
	for _, source := range []string{
		with("spec.provisioning.sshAuthorizedKeys", fmt.Sprintf("[%q]", private)),
		with("spec.provisioning.sshAuthorizedKeys", "\n    - "+private),
		with("metadata.description", fmt.Sprintf("%q", private)),
		private,
	} {
		if got := faultOf(t, source); got.Code != PrivateKey {
			t.Errorf("got %s, %v", got.Code, got)
		}
	}
}

func TestFaultsNeverRepeatTheText(t *testing.T) {
	const marker = "Hunter2_"
	sources := []string{marker + ": 1", marker, "a: *" + marker, "a: !" + marker + " b", "%" + marker + "\n---", "a: \"\\" + marker, "a: !!int " + marker}
	for _, rule := range rules {
		sources = append(sources, with(rule.path, "["+marker+"]"), with(rule.path, "{"+marker+": "+marker+"}"), with(rule.path, long(marker, 200)))
	}
	for _, source := range sources {
		_, err := Parse([]byte(source))
		asJSON, _ := json.Marshal(err)
		if err == nil || strings.Contains(strings.ToLower(err.Error()+string(asJSON)), "hunter") {
			t.Errorf("got %v for\n%.400s", err, source)
		}
	}
}

func TestAllFaultsComeAtOnce(t *testing.T) {
	_, err := Parse([]byte(strings.NewReplacer("cpu: 2", "cpu: 0", "image:", "imagee:").Replace(minimal)))
	want := `line 7: spec: has a field that is not known; did you mean "image"?
line 9: spec.resources.cpu: must be a whole number from 1 to 64, without quotes or a unit
line 7: spec.image: is required; add it`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v", err)
	}
}

func TestFormattingDoesNotChangeTheHash(t *testing.T) {
	want := mustParse(t, minimal).Hash()
	head, spec, _ := strings.Cut(minimal, "spec:")
	for name, source := range map[string]string{
		"BOM":            "\ufeff" + minimal,
		"CRLF":           strings.ReplaceAll(minimal, "\n", "\r\n"),
		"comments":       "# first\n" + strings.ReplaceAll(minimal, "\n", "  # note\n\n"),
		"markers":        "---\n" + minimal + "...\n",
		"no final end":   strings.TrimSpace(minimal),
		"key order":      "spec:" + spec + head,
		"wider indent":   strings.ReplaceAll(minimal, "  ", "    "),
		"quotes":         strings.NewReplacer("name: lab", `"name": 'lab'`, "debian-12", `"debian\x2d12"`, "git", "!!str git").Replace(minimal),
		"folded key":     with("spec.provisioning.sshAuthorizedKeys", "\n    - >\n      "+strings.Replace(key(0), " ", "\n      ", 1)),
		"default absent": with("spec.lifecycle", absent),
	} {
		if got := mustParse(t, source).Hash(); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if mustParse(t, with("spec.provisioning.packages", "[bc, git]")).Hash() == want {
		t.Error("the order of a list does not count")
	}
}

// Saved records fail their check if this form ever changes.
func TestCanonicalFormIsFixed(t *testing.T) {
	d := mustParse(t, strings.NewReplacer("A lab", `"Zoë's \"lab\"\n\t"`, "[git, bc]", "[git, 7zip, no]").Replace(with("spec.lifecycle", absent)))
	want := `apiVersion: vmanyware.dev/v1
kind: Environment
metadata:
  name: lab
  description: "Zoë's \"lab\"\n\u0009"
spec:
  image: debian-12
  resources:
    cpu: 2
    memoryMiB: 2048
    diskGiB: 20
  provisioning:
    cloudInit: true
    sshAuthorizedKeys:
    - ` + key(0) + `
    packages:
    - git
    - "7zip"
    - "no"
  lifecycle:
    snapshotAfterProvisioning: false
`
	if diff := cmp.Diff(want, d.Canonical()); diff != "" {
		t.Error(diff)
	}
	if got := digest("abc"); got != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" || d.Hash() != digest(want) {
		t.Errorf("the hash is not the SHA-256 of the canonical form: %s", got)
	}
}

func TestOpenChecksTheRecord(t *testing.T) {
	d := mustParse(t, minimal)
	saved := NewRecord(d, time.Unix(1e9, 5))
	record, opened, fault := Open(saved.Stored(), "lab")
	if diff := cmp.Diff(saved, record) + cmp.Diff(d, opened); fault != nil || diff != "" {
		t.Fatal(fault, diff)
	}
	for _, c := range []struct {
		old, new string
		want     Code
	}{
		{"cpu: 2", "cpu: 3", Damaged},
		{`"hash":"`, `"hash":"0`, Damaged},
		{`"format":1`, `"format":0`, Damaged},
		{`"revision":1`, `"revision":"one"`, Damaged},
		{`"format":1`, `"format":2`, NewerFormat},
		{`"format":1,"name":"lab"`, `"name":{},"format":2`, NewerFormat},
		{`{"lab":`, `{"other":`, NotFound},
	} {
		edited := strings.Replace(string(saved.Stored()), c.old, c.new, 1)
		if _, _, fault := Open([]byte(edited), "lab"); fault == nil || fault.Code != c.want {
			t.Errorf("%s: got %v, want %s", c.new, fault, c.want)
		}
	}
	copied := strings.ReplaceAll(string(saved.Stored()), `"lab"`, `"copy"`)
	if _, _, fault := Open([]byte(copied), "copy"); fault == nil || fault.Code != Damaged {
		t.Errorf("a record copied to another name: got %v", fault)
	}
}

func FuzzParse(f *testing.F) {
	example, err := os.ReadFile("../../docs/examples/kernel-lab.yaml")
	if err != nil {
		f.Fatal(err)
	}
	if _, err := Parse(example); err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(example), minimal, aliasBomb(), with("metadata.description", `"\N\L\uFEFF \_é\U0001F600"`), "? [a]\n: b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		d, err := Parse(source)
		if err != nil {
			if _, ok := errors.AsType[*Fault](err); !ok {
				t.Fatalf("not a fault: %v", err)
			}
			return
		}
		if _, again, fault := Open(NewRecord(d, time.Unix(0, 0)).Stored(), d.Name); fault != nil || !cmp.Equal(d, again) {
			t.Fatalf("%v, for\n%s", fault, d.Canonical())
		}
	})
}

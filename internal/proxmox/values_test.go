package proxmox

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string][2]int64{ // bytes, MiB
		"0": {0, 0}, "1": {1, 1}, "32G": {32 << 30, 32768}, "104858K": {104858 << 10, 103}, "33280M": {33280 << 20, 33280},
		"1.5T": {3 << 39, 3 << 19}, "0.1K": {102, 1}, "010M": {10 << 20, 10}, " 4GiB ": {4 << 30, 4096},
		"9223372036854775807": {math.MaxInt64, 1 << 43},
	} {
		if got, err := ParseSize(text); err != nil || [2]int64{got, MiB(got)} != want {
			t.Errorf("%q: got %d (%d MiB), %v; want %v", text, got, MiB(got), err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "+8G", "1e3", "1.G", "32 G", "32GB", "8388608T", "1/2"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q: got %d, want an error", text, got)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	f.Add("1.5T")
	f.Add("8388607.999999999999999T")
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if again, _ := ParseSize(strconv.FormatInt(size, 10)); size < 0 || again != size || uint64(MiB(size))<<20-uint64(size) >= 1<<20 {
			t.Errorf("%q is %d bytes, %d MiB, and %d when read again", text, size, MiB(size), again)
		}
	})
}

func TestSSHKeys(t *testing.T) {
	for text, want := range map[string]string{
		"ssh-rsa%20AA+b%2Bc%3D%20me%40host%0A": "ssh-rsa AA+b+c= me@host\n",
		"%2520":                                "%20",
		"100% %zz %+1 %4":                      "100% %zz %+1 %4",
		"%c3%a4%FF":                            "ä\uFFFD",
	} {
		if got := DecodeSSHKeys(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if got, want := EncodeSSHKeys("ssh-rsa A+/= a@b\n"), "ssh-rsa%20A%2B%2F%3D%20a%40b%0A"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzSSHKeys(f *testing.F) {
	accepted := regexp.MustCompile(`^[A-Za-z0-9\-_.!~*'()%]*$`)
	f.Add("ssh-ed25519 AAAA+/= me@host\r\n")
	f.Add("%ff%%2\xff")
	f.Fuzz(func(t *testing.T, text string) {
		encoded := EncodeSSHKeys(text)
		if !accepted.MatchString(encoded) || utf8.ValidString(text) && DecodeSSHKeys(encoded) != text {
			t.Errorf("%q is encoded as %q", text, encoded)
		}
		if !utf8.ValidString(DecodeSSHKeys(text)) {
			t.Errorf("%q decodes to bad UTF-8", text)
		}
	})
}

func TestNames(t *testing.T) {
	for text, want := range map[string][2]bool{ // a DNS name, a tag
		"web-01.Example": {true, true}, "1": {true, true}, "a_b": {false, true}, "c++": {false, true}, "a-": {false, true},
		"a..b": {false, true}, strings.Repeat("a", 256): {false, true}, "": {}, "-a": {}, "a b": {}, "a\n": {}, "ä": {}, "a;b": {},
	} {
		if got := [2]bool{IsDNSName(text), IsTag(text)}; got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
	for name, want := range map[string]string{"a-1_b.iso": "a-1_b.iso", "../x/my disk+1.img\n": "my_disk_1.img", `C:\ä.iso`: "_.iso"} {
		if got := NormalizeFileName(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
	if got := SplitTags(" b;A, c\tb;;"); !slices.Equal(got, []string{"b", "A", "c"}) || SplitTags(" ") != nil {
		t.Errorf("got tags %q", got)
	}
}

func FuzzNames(f *testing.F) {
	f.Add("a;b, c\x00a")
	f.Add("..\\x/\xff y\n")
	f.Fuzz(func(t *testing.T, text string) {
		if tags := SplitTags(text); !slices.Equal(SplitTags(strings.Join(tags, ";")), tags) || slices.Contains(tags, "") {
			t.Errorf("%q splits into %q", text, tags)
		}
		if name := NormalizeFileName(text); NormalizeFileName(name) != name || CheckBare(name) != nil || strings.Contains(name, "/") {
			t.Errorf("%q becomes the file %q", text, name)
		}
		if (IsTag(text) || IsDNSName(text)) && CheckBare(text) != nil {
			t.Errorf("%q passes for a name", text)
		}
		if line := oneLine(text, 20); strings.ContainsAny(line, "\r\n\x00\x1b") || utf8.RuneCountInString(line) > 20 || !utf8.ValidString(line) {
			t.Errorf("%q becomes the line %q", text, line)
		}
	})
}

func TestConfigHoldsEverythingAsText(t *testing.T) {
	var got Config
	err := json.Unmarshal([]byte(`{"memory": 65536, "swap": "4096", "big": 1e+15, "on": true, "off": false, "none": null,
		"cicustom": " ", "families": ["inet", 6], "ha": {"managed":1}, "lxc": [["a","b"]]}`), &got)
	want := Config{"memory": "65536", "swap": "4096", "big": "1e+15", "on": "1", "off": "0",
		"cicustom": " ", "families": "inet\n6", "ha": `{"managed":1}`, "lxc": `[["a","b"]]`}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if got.Int("swap") != 4096 || got.Int("big") != 1e15 || got.Int("cicustom") != 0 || !got.object("ha").Bool("managed") {
		t.Error("a value is misread")
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(`{"a":[1,null,[{}]],"b":"\ud800","c":-1e999,"d":[ ]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Config
		if json.Unmarshal(data, &first) != nil {
			return
		}
		for key, value := range first {
			if !utf8.ValidString(value) {
				delete(first, key) // nested JSON is kept byte for byte
			}
		}
		written, _ := json.Marshal(first)
		if err := json.Unmarshal(written, &second); err != nil || !cmp.Equal(first, second) {
			t.Errorf("%q became %q: %v", first, second, err)
		}
	})
}

const someTask UPID = "UPID:pve-2:0000ABCD:00123456:65A0B0C0:qmclone:100:sync@pve!box:"

func TestUPID(t *testing.T) {
	if someTask.Node() != "pve-2" || someTask.Type() != "qmclone" || someTask.ID() != "100" || !someTask.Started().Equal(time.Unix(0x65A0B0C0, 0)) {
		t.Error("misread:", someTask.Node(), someTask.Type(), someTask.ID(), someTask.Started())
	}
	if u := UPID("UPID:pve1:00000001:00000001:65A0B0C0:imgcopy::root@pam:"); !u.Valid() || u.ID() != "" {
		t.Error("a task without an id is misread")
	}
	for _, u := range []UPID{"", "OK", "UPID:pve1", "UPID:..:1:1:1:a:b:c:", someTask + "\n"} {
		if u.Valid() || u.Node() != "" || !u.Started().IsZero() {
			t.Errorf("%q passes for a UPID", u)
		}
	}
}

// A UPID comes back from a NetBox row, so it must not lead anywhere but to a task.
func FuzzUPID(f *testing.F) {
	f.Add(string(someTask))
	f.Add("UPID:a:1:1:1:x:%2F:?#:")
	f.Fuzz(func(t *testing.T, text string) {
		if u := UPID(text); u.Valid() {
			path := Path("nodes", u.Node(), "tasks", text, "status")
			if checkPath(path) != nil || strings.Count(path, "/") != 5 || strings.ContainsAny(path, "?#") {
				t.Errorf("%q leads to %q", text, path)
			}
		}
	})
}

func TestPrivilegesHas(t *testing.T) {
	p := Privileges{
		"/":          {"Sys.Audit": true, "VM.Audit": true, "Sys.Modify": false},
		"/nodes":     {"Sys.Audit": false},
		"/vms/100":   {"VM.PowerMgmt": false},
		"/sdn/zones": {"SDN.Use": true},
	}
	for _, c := range []struct {
		path, privilege string
		want            bool
	}{
		{"/", "Sys.Modify", true}, {"/storage", "Sys.Modify", false},
		{"/vms/101", "VM.Audit", true}, {"/vms/100", "VM.Audit", false}, {"/vms/100/", "VM.PowerMgmt", true},
		{"/vms/1000", "VM.PowerMgmt", false}, {"/nodes/pve1", "Sys.Audit", true},
		{"/sdn/zones/a/b", "SDN.Use", true}, {"/sdn/zones/a/b", "VM.Audit", false},
	} {
		if got := p.Has(c.path, c.privilege); got != c.want {
			t.Errorf("%s on %s: got %v", c.privilege, c.path, got)
		}
	}
}

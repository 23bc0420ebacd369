package proxmox

import (
	"slices"
	"strings"
	"testing"
)

const (
	mac1 = "BC:24:11:00:00:01"
	mac2 = "BC:24:11:00:00:02"
)

func TestParseProps(t *testing.T) {
	for _, c := range []struct{ text, defaultKey, written, sorted string }{
		{"", "file", "", ""},
		{" ", "", "", ""},
		{"local:vm-1-disk-0,size=32G,cache=none", "file", "local:vm-1-disk-0,size=32G,cache=none", "cache=none,file=local:vm-1-disk-0,size=32G"},
		{"size=1G,file=local:a", "file", "local:a,size=1G", "file=local:a,size=1G"},
		{"media=cdrom,none", "file", "none,media=cdrom", "file=none,media=cdrom"},
		{"file=local:iso/a=b.iso", "file", "file=local:iso/a=b.iso", "file=local:iso/a=b.iso"},
		{"order=scsi0;net0,,", "legacy", "order=scsi0;net0", "order=scsi0;net0"},
		{"a,b,=c,d=", "file", "a,b,=c,d=", "b,=c,d=,file=a"},
		{"name=eth0,hwaddr=bc:24:11:00:00:01\r\n", "", "name=eth0,hwaddr=bc:24:11:00:00:01", "hwaddr=" + mac1 + ",name=eth0"},
	} {
		p := ParseProps(c.text, c.defaultKey)
		if p.String() != c.written || p.Sorted() != c.sorted {
			t.Errorf("%q: written %q and sorted %q, want %q and %q", c.text, p, p.Sorted(), c.written, c.sorted)
		}
	}
}

func TestPropsBool(t *testing.T) {
	for text, want := range map[string]bool{
		"1": true, "1,fstrim_cloned_disks=1": true, "enabled=1,type=virtio": true, "type=isa,On": true,
		"0,fstrim_cloned_disks=1": false, "enabled=no": false,
	} {
		if got := ParseProps(text, "enabled").Bool("enabled", !want); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
	if p := ParseProps("backup=maybe", ""); !p.Bool("backup", true) || !p.Bool("unset", true) || p.Bool("unset", false) {
		t.Error("the fallback is not used")
	}
}

func TestWith(t *testing.T) {
	const text = "local:a,future=x,size=1G"
	disk := ParseProps(text, "file")
	for _, c := range []struct{ key, value, want string }{
		{"future", "y", "local:a,future=y,size=1G"},
		{"future", "", "local:a,size=1G"},
		{"absent", "", text},
		{"ssd", "1", text + ",ssd=1"},
		{"file", "size=9G", "file=size=9G,future=x,size=1G"},
		{"serial", "a,backup=0\nargs: x", text + ",serial=a%2Cbackup=0%0Aargs: x"},
	} {
		if got := disk.With(c.key, c.value).String(); got != c.want {
			t.Errorf("With(%q, %q) = %q, want %q", c.key, c.value, got, c.want)
		}
	}
	if disk.String() != text || !slices.Equal(disk.Keys(), []string{"file", "future", "size"}) {
		t.Errorf("the original is now %q, with keys %q", disk, disk.Keys())
	}
}

func TestParseNIC(t *testing.T) {
	const short = "virtio=" + mac1 + ",bridge=vmbr0"
	for _, text := range []string{short, "bridge=vmbr0,virtio=" + mac1, "virtio,bridge=vmbr0,macaddr=" + mac1, "macaddr=" + mac1 + ",model=virtio,bridge=vmbr0"} {
		if nic := ParseNIC(text); nic.Get("model") != "virtio" || nic.Get("macaddr") != mac1 || nic.String() != short {
			t.Errorf("%q reads as %q", text, nic.Sorted())
		}
	}
	for want, nic := range map[string]Props{
		"e1000=" + mac1 + ",bridge=vmbr0": ParseNIC(short).With("model", "e1000"),
		"virtio,bridge=vmbr0":             ParseNIC(short).With("macaddr", ""),
		short:                             ParseNIC("").With("bridge", "vmbr0").With("macaddr", mac1).With("model", "virtio"),
		"bridge,macaddr=" + mac1:          ParseNIC("").With("model", "bridge").With("macaddr", mac1),
	} {
		if nic.String() != want {
			t.Errorf("got %q, want %q", nic, want)
		}
	}
}

func TestCheckValue(t *testing.T) {
	for text, want := range map[string][2]bool{ // accepted as a value, and bare
		"/mnt/größe 1": {true, true}, "a=b": {true, false}, "a,b": {}, "a\nb": {}, "a\x00": {}, "a\u2028b": {},
	} {
		if got := [2]bool{CheckValue(text) == nil, CheckBare(text) == nil}; got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

// Writing and reading again keeps every value, and no value adds a key.
func FuzzProps(f *testing.F) {
	f.Add("local:a,size=1G", "x,ssd=1")
	f.Add("virtio="+mac1+",bridge=vmbr0", "a\nb")
	f.Add("file=a,file=b,c,=,file=", "=")
	f.Add("model=virtio,macaddr=a,macaddr=b,e1000=c", "1")
	f.Add("file= a", " ")
	f.Add("model=virtio,e1000=c", "1")
	f.Fuzz(func(t *testing.T, text, value string) {
		for _, parse := range []func(string) Props{ParseNIC, func(s string) Props { return ParseProps(s, "file") }} {
			p := parse(text)
			again := parse(p.String())
			for _, key := range slices.Concat(p.Keys(), again.Keys()) {
				if p.Get(key) != again.Get(key) {
					t.Fatalf("%q written as %q: %s went from %q to %q", text, p, key, p.Get(key), again.Get(key))
				}
			}
			for _, key := range parse(p.With("serial", value).String()).Keys() {
				if key != "serial" && !p.Has(key) {
					t.Fatalf("the value %q added the key %q", value, key)
				}
			}
			if written := parse("").With("serial", value).String(); strings.ContainsAny(written, ",\r\n") {
				t.Fatalf("the value %q is written as %q", value, written)
			}
		}
	})
}

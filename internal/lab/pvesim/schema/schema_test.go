package schema

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"pvebox/internal/lab/fixtures"
)

// outline lists each parameter with its type, and with nested each key of its property string.
func outline(o Object, nested bool) map[string]string {
	types := map[string]string{}
	for name, p := range o {
		types[name] = p.Type
		for key, inner := range p.Format.Keys {
			if nested {
				types[name+"."+key] = inner.Type + inner.Alias
			}
		}
	}
	return types
}

func TestTablesAgreeWithPublishedSchema(t *testing.T) {
	for _, major := range []int{8, 9} {
		api, err := Load(fixtures.Require(t), major)
		if err != nil {
			t.Fatal(err)
		}
		for call, own := range map[string]Object{
			"POST /nodes/{node}/qemu": QEMU(major).Create, "POST /nodes/{node}/qemu/{vmid}/config": QEMU(major).Update,
			"POST /nodes/{node}/lxc": LXC(major).Create, "PUT /nodes/{node}/lxc/{vmid}/config": LXC(major).Update,
		} {
			method, path, _ := strings.Cut(call, " ")
			published := api[path][method].Parameters.Properties
			// The keys inside property strings are those of version 9.
			if diff := cmp.Diff(outline(published, major == 9), outline(own, major == 9)); diff != "" {
				t.Errorf("%s on %d (-published +own):\n%s", call, major, diff)
			}
		}
	}
}

func TestEveryPublishedPatternCompiles(t *testing.T) {
	compiled := 0
	var visit func(Object)
	visit = func(o Object) {
		for _, p := range o {
			if p.Pattern != "" && perlPattern(p.Pattern) != nil {
				compiled++
			}
			if visit(p.Format.Keys); p.Items != nil {
				visit(Object{"item": *p.Items})
			}
		}
	}
	for _, major := range []int{8, 9} {
		api, err := Load(fixtures.Require(t), major)
		if err != nil {
			t.Fatal(err)
		}
		for _, methods := range api {
			for _, endpoint := range methods {
				visit(endpoint.Parameters.Properties)
			}
		}
	}
	if compiled == 0 {
		t.Error("found no pattern")
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ name, value, problem string }{
		{"net31", "virtio,bridge=vmbr0", ""},
		{"net32", "virtio", "not defined"},
		{"net01", "virtio", "not defined"},
		{"net[n]", "virtio", "not defined"},
		{"net0", "virtio,colour=red", "not defined"},
		{"net0", "virtio,tag=", "missing key"},
		{"net0", "bridge=vmbr0", "model: property is missing"},
		{"net0", "virtio,e1000", "duplicate key"},
		{"ipconfig0", "gw=192.0.2.1", "requires this property"},
		{"ipconfig0", "ip=dhcp,gw=192.0.2.1", ""},
		{"ipconfig0", "ip6=192.0.2.1/24", "ipv6 network configuration"},
		{"cores", "1.5", "type check ('integer')"},
		{"cores", "0", "minimum value of 1"},
		{"name", "a\x00b", "got ARRAY"},
		{"description", strings.Repeat("é", 8192), ""},
		{"description", strings.Repeat("é", 8193), "8192 characters"},
	} {
		got := QEMU(9).Options.Check(Values{c.name: c.value})[c.name]
		if !strings.Contains(got, c.problem) || c.problem == "" && got != "" {
			t.Errorf("%s=%.40q: got %q, want %q", c.name, c.value, got, c.problem)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]string{"32G": "32G", "1.5G": "1536M", "40960": "40K", "1000": "1000", "2048G": "2T", "4096T": "4096T"} {
		if size, ok := ParseSize(text); !ok || FormatSize(size) != want {
			t.Errorf("%s: got %s (%t), want %s", text, FormatSize(size), ok, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "1P", "99999999999999T"} {
		if _, ok := ParseSize(text); ok {
			t.Errorf("%q was taken for a size", text)
		}
	}
}

func TestPrintDoesNotDependOnOrder(t *testing.T) {
	const want = "virtio=02:00:00:00:00:01,bridge=vmbr0,firewall=1,tag=10,trunks=1;2"
	parts := []string{"model=virtio", "macaddr=02:00:00:00:00:01", "bridge=vmbr0", "firewall=yes", "tag=10", "trunks=1;2"}
	keys := QEMU(9).Keys("net0")
	rapid.Check(t, func(t *rapid.T) {
		values, err := keys.Parse(strings.Join(rapid.Permutation(slices.Clone(parts)).Draw(t, "parts"), ","))
		if got := keys.Print(values); err != nil || got != want || !maps.Equal(keys.Read(got), values) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

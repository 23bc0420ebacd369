package proxmox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestParseLive(t *testing.T) {
	for _, c := range []struct{ name, data, want string }{
		{"an interface without addresses", `{"result":[{"name":"ens19","hardware-address":"bc:24:11:00:00:02"},
			{"name":"ens18","hardware-address":"bc:24:11:00:00:01","ip-addresses":[{"ip-address":"192.0.2.20","prefix":24}]}]}`,
			"[{ens19 " + mac2 + " []} {ens18 " + mac1 + " [192.0.2.20/24]}]"},
		{"odd addresses", `{"result":[{"name":"Ethernet\r\n\u001b2","hardware-address":"BC-24-11-00-00-01","ip-addresses":[7,{"ip-address":"x"},
			{"ip-address":"fe80::1%12","prefix":"64"},{"ip-address":"192.0.2.1","prefix":-1},{"ip-address":"192.0.2.1"}]}]}`,
			"[{Ethernet 2 " + mac1 + " [fe80::1/64 192.0.2.1/32]}]"},
		{"a container", `[{"name":"eth0","hwaddr":"bc:24:11:00:00:01","inet6":"fe80::1/64","ip-addresses":[{"ip-address":"2001:db8::1","prefix":"64"}]}]`,
			"[{eth0 " + mac1 + " [2001:db8::1/64]}]"},
		{"an older container", `[{"name":"eth0","hwaddr":"bc:24:11:00:00:01","inet":"192.0.2.1/24"}]`, "[{eth0 " + mac1 + " [192.0.2.1/24]}]"},
	} {
		if got := fmt.Sprint(parseLive([]byte(c.data), []string{mac1})); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
	for _, data := range []string{`null`, `[]`, `{"result":[]}`, `{"result":{"error":{"desc":"disabled"}}}`, `{"result":[{},1,null]}`, `"x"`} {
		if got := parseLive([]byte(data), nil); got != nil {
			t.Errorf("%s: got %v, want unknown", data, got)
		}
	}
}

func TestAFloodCrowdsOutNoNIC(t *testing.T) {
	entry := func(name, mac string, addresses int) string {
		var list []string
		for i := range addresses {
			list = append(list, fmt.Sprintf(`{"ip-address":"2001:db8::%x","prefix":64}`, i+1))
		}
		return fmt.Sprintf(`{"name":%q,"hardware-address":%q,"ip-addresses":[%s]}`, name, mac, strings.Join(list, ","))
	}
	entries := slices.Concat(
		[]string{entry(strings.Repeat("n", 5000), "", 5000)},
		slices.Repeat([]string{entry("cali", "ee:ee:ee:ee:ee:ee", 1), entry("vlan", mac1, 0)}, 5000),
		[]string{entry("eth0", mac1, 1), entry("eth1", mac2, 1000)})
	live := parseLive([]byte(`{"result":[`+strings.Join(entries, ",")+`]}`), []string{mac1, mac2})
	checkBounds(t, live, 2)
	if nics := live[len(live)-2:]; nics[0].Name != "eth0" || len(nics[0].Addresses) != 1 || nics[1].Name != "eth1" || len(nics[1].Addresses) != maxLiveAddresses {
		t.Errorf("the list ends in %v", nics)
	}
}

func checkBounds(t *testing.T, live []LiveInterface, nics int) {
	t.Helper()
	addresses := 0
	for _, i := range live {
		addresses += len(i.Addresses)
		if utf8.RuneCountInString(i.Name) > maxLiveName || strings.ContainsFunc(i.Name, unicode.IsControl) || i.MAC != "" && len(i.MAC) != 17 {
			t.Errorf("name %q, MAC %q", i.Name, i.MAC)
		}
		for _, p := range i.Addresses {
			if !p.IsValid() || p.Bits() == 0 {
				t.Errorf("address %v", p)
			}
		}
	}
	if len(live) > (nics+1)*maxLiveInterfaces || addresses > (nics+1)*maxLiveAddresses || live != nil && len(live) == 0 {
		t.Errorf("%d interfaces with %d addresses", len(live), addresses)
	}
}

func FuzzParseLive(f *testing.F) {
	f.Add([]byte(`{"result":[{"name":"a\u0000","hardware-address":"` + mac1 + `","ip-addresses":[{"ip-address":"::ffff:1.2.3.4","prefix":120}]}]}`))
	f.Add([]byte(`[{"name":[null],"hwaddr":{},"inet":"1.2.3.4/0"},`))
	f.Fuzz(func(t *testing.T, data []byte) { checkBounds(t, parseLive(json.RawMessage(data), []string{mac1}), 1) })
}

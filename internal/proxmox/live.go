package proxmox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
)

// A guest's root can make its agent say anything. Each of its NICs has a share
// of this size, and all other interfaces have one between them, so no flood can
// crowd out a real NIC.
const (
	maxLiveInterfaces = 32
	maxLiveAddresses  = 64
	maxLiveName       = 64
)

var nicKey = regexp.MustCompile(`^net\d+$`)

// nicMACs lists the MACs in a guest's config.
func nicMACs(g *Guest) []string {
	var macs []string
	for key, value := range g.Config {
		if !nicKey.MatchString(key) {
			continue
		}
		mac := ParseNIC(value).Get("macaddr")
		if g.Kind == model.KindLXC {
			mac = ParseProps(value, "").Get("hwaddr")
		}
		macs = append(macs, cleanMAC(mac))
	}
	return macs
}

// reportedInterface is an entry of an agent's list, or of a container's.
type reportedInterface struct {
	Name      scalar          `json:"name"`
	MAC       scalar          `json:"hardware-address"`
	Addresses json.RawMessage `json:"ip-addresses"`
	// Only containers have these, with one address of each family.
	HWAddr scalar `json:"hwaddr"`
	Inet   scalar `json:"inet"`
	Inet6  scalar `json:"inet6"`
}

// parseLive reads the data of an agent's reply, or of a container's. It returns
// nil, for unknown, if that is empty, a refusal or nonsense.
func parseLive(data json.RawMessage, nics []string) []LiveInterface {
	var agent struct {
		Result json.RawMessage `json:"result"`
	}
	if json.Unmarshal(data, &agent) == nil {
		data = agent.Result
	}
	type share struct{ interfaces, addresses int }
	used := map[string]share{}
	var live []LiveInterface
	for entry := range elements[reportedInterface](data) {
		mac := cleanMAC(string(cmp.Or(entry.MAC, entry.HWAddr)))
		owner := ""
		if slices.Contains(nics, mac) {
			owner = mac
		}
		u := used[owner]
		if u.interfaces >= maxLiveInterfaces || mac == "" && entry.Name == "" {
			continue
		}
		addresses := entry.prefixes(maxLiveAddresses - u.addresses)
		// Half of a share is kept for interfaces with an address: VLANs and
		// bridges in the guest repeat their NIC's MAC.
		if len(addresses) == 0 && u.interfaces >= maxLiveInterfaces/2 {
			continue
		}
		used[owner] = share{u.interfaces + 1, u.addresses + len(addresses)}
		live = append(live, LiveInterface{Name: oneLine(string(entry.Name), maxLiveName), MAC: mac, Addresses: addresses})
	}
	return live
}

func (e reportedInterface) prefixes(limit int) []netip.Prefix {
	var prefixes []netip.Prefix
	add := func(address, bits string) {
		if p, ok := livePrefix(address, bits); ok && len(prefixes) < limit && !slices.Contains(prefixes, p) {
			prefixes = append(prefixes, p)
		}
	}
	type reportedAddress struct {
		Address scalar `json:"ip-address"`
		Bits    scalar `json:"prefix"`
	}
	for a := range elements[reportedAddress](e.Addresses) {
		if add(string(a.Address), string(a.Bits)); len(prefixes) >= limit {
			break
		}
	}
	if e.Addresses == nil {
		for _, cidr := range []scalar{e.Inet, e.Inet6} {
			address, bits, _ := strings.Cut(string(cidr), "/")
			add(address, bits)
		}
	}
	return prefixes
}

// livePrefix takes an address with no usable length for a single host. Windows
// adds a zone to link-local addresses, which is dropped.
func livePrefix(address, bits string) (netip.Prefix, bool) {
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return netip.Prefix{}, false
	}
	addr = addr.WithZone("").Unmap()
	length, err := strconv.Atoi(bits)
	if err != nil || length <= 0 || length > addr.BitLen() {
		length = addr.BitLen()
	}
	return netip.PrefixFrom(addr, length), true
}

// elements decodes a JSON list one entry at a time, so that memory does not grow
// with its length. It skips entries of the wrong shape, and yields nothing for
// what is no list.
func elements[T any](list json.RawMessage) iter.Seq[T] {
	return func(yield func(T) bool) {
		decoder := json.NewDecoder(bytes.NewReader(list))
		if open, err := decoder.Token(); err != nil || open != json.Delim('[') {
			return
		}
		var raw json.RawMessage
		for decoder.More() && decoder.Decode(&raw) == nil {
			var entry T
			if json.Unmarshal(raw, &entry) == nil && !yield(entry) {
				return
			}
		}
	}
}

// cleanMAC returns an Ethernet address in upper case, or "".
func cleanMAC(text string) string {
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 {
		return ""
	}
	return strings.ToUpper(mac.String())
}

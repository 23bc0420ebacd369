package pvesim_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
)

type firewallRig struct {
	*pvesim.Sim
	t *testing.T
}

const guestFirewall = "/nodes/pve1/qemu/100/firewall"

func startFirewall(t *testing.T) firewallRig {
	return firewallRig{pvesim.StartTest(t, pvesim.Spec{Guests: []pvesim.Guest{{
		VMID: 100, Config: pvesim.Options{"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0,firewall=1", "net1": "virtio=BC:24:11:00:00:02,bridge=vmbr0"},
	}}}), t}
}

// call takes its parameters as "key=value" words, and fails unless the refusal has the given text.
func (r firewallRig) call(request, refusal string) json.RawMessage {
	r.t.Helper()
	words, params := strings.Fields(request), pvesim.Options{}
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		params[key] = value
	}
	data, err := r.Do(words[0], strings.Replace(words[1], "~", guestFirewall, 1), params)
	if (err != nil) != (refusal != "") || err != nil && !strings.Contains(err.Error(), refusal) {
		r.t.Fatalf("%s: got %v, want the refusal %q", request, err, refusal)
	}
	return data
}

func (r firewallRig) expectRules(want ...string) {
	r.t.Helper()
	if got := r.Firewall(100).Rules; !slices.Equal(got, want) {
		r.t.Fatalf("the rules are %q, want %q", got, want)
	}
}

func TestARuleIsAddedAtTheTopAndMovedByTheOldListsPositions(t *testing.T) {
	r := startFirewall(t)
	r.call("POST ~/rules type=in action=DROP enable=1", "")
	r.call("POST ~/rules type=in action=ACCEPT pos=1 digest=00", "")
	r.call("POST ~/rules type=out action=REJECT enable=1", "")
	r.expectRules("OUT REJECT", "|IN ACCEPT", "IN DROP")
	var read []struct{ Digest string }
	if err := json.Unmarshal(r.call("GET ~/rules", ""), &read); err != nil {
		t.Fatal(err)
	}
	r.call("PUT ~/rules/0 moveto=2 action=DROP digest="+read[0].Digest, "")
	r.expectRules("|IN ACCEPT", "OUT REJECT", "IN DROP")
	r.call("DELETE ~/rules/0 digest="+read[0].Digest, "detected modified configuration")
	r.call("PUT ~/rules/3 enable=1", "no rule at position 3")
	r.call("PUT ~/rules/0 moveto=9", "")
	r.expectRules("OUT REJECT", "IN DROP", "|IN ACCEPT")
}

func TestTheFirewallRefusesWhatProxmoxDoes(t *testing.T) {
	r := startFirewall(t)
	r.call("POST ~/ipset name=ours", "")
	r.call("POST ~/ipset/ours cidr=192.0.2.5/32", "")
	r.call("POST /cluster/firewall/groups group=web", "")
	r.call("POST /cluster/firewall/groups/web type=in action=DROP", "")
	const rule = "POST ~/rules type=in action=ACCEPT "
	for request, refusal := range map[string]string{
		rule + "dport=22": "does not support ports",
		rule + "proto=tcp dport=1:2,3:4,5:6,7:8,9:10,11:12,13:14,15:16": "too many entries",
		rule + "source=192.0.2.1,2001:db8::1":                           "mixed ipv4/ipv6",
		rule + "source=192.0.2.1/24":                                    "invalid IP address",
		rule + "source=192.0.2.1-192.0.2.5,192.0.2.9":                   "range in a list",
		rule + "source=+absent":                                         "no such ipset",
		"POST ~/ipset/ours cidr=192.0.2.5":                              "already exists",
		"POST ~/ipset/ours cidr=0.0.0.0/0":                              "zero prefix",
		"DELETE ~/ipset/ours":                                           "not empty",
		"POST /cluster/firewall/groups/web type=group action=web":       "not allowed",
		"DELETE /cluster/firewall/groups/web":                           "not empty",
	} {
		r.call(request, refusal)
	}
}

func TestAPacketMeetsThreeSwitchesTheFilterAndTheFirstRuleThatMatches(t *testing.T) {
	r := startFirewall(t)
	guest, other := netip.MustParseAddr("192.0.2.5"), netip.MustParseAddr("198.51.100.7")
	ssh := pvesim.Packet{Proto: "tcp", From: other, To: guest, ToPort: 22}
	unflagged, reply := ssh, pvesim.Packet{Out: true, Proto: "udp", From: guest, To: other}
	unflagged.NIC = "net1"
	for _, step := range []struct {
		request    string
		ssh, reply bool
	}{
		{"PUT ~/options enable=1", true, true},
		{"PUT /cluster/firewall/options enable=1", false, true},
		{"POST ~/rules type=group action=web enable=1", false, true},
		{"POST /cluster/firewall/groups group=web", false, true},
		{"POST /cluster/firewall/groups/web type=in action=ACCEPT macro=ssh enable=1", true, true},
		{"POST ~/ipset name=bad", true, true},
		{"POST ~/rules type=in action=DROP source=+bad enable=1", true, true},
		{"POST ~/ipset/bad cidr=198.51.100.0/24", false, true},
		{"DELETE ~/ipset/bad force=1", true, true},
		{"POST ~/ipset name=ipfilter-net0", true, false},
		{"POST ~/ipset/ipfilter-net0 cidr=192.0.2.5", true, true},
		{"POST ~/rules type=out action=REJECT proto=udp enable=1", true, false},
	} {
		r.call(step.request, "")
		if got, want := r.Admits(100, ssh, reply, unflagged), []bool{step.ssh, step.reply, true}; !slices.Equal(got, want) {
			t.Errorf("after %s: got %v, want %v", step.request, got, want)
		}
	}
}

func TestACloneGetsItsSourcesFirewallAndADestroyTakesIt(t *testing.T) {
	r := startFirewall(t)
	r.call("POST ~/rules type=in action=DROP enable=1", "")
	r.call("POST /nodes/pve1/qemu/100/clone newid=101", "")
	r.call("DELETE /nodes/pve1/qemu/100", "")
	if r.expectRules(); !slices.Equal(r.Firewall(101).Rules, []string{"IN DROP"}) {
		t.Errorf("the clone has %q", r.Firewall(101).Rules)
	}
}

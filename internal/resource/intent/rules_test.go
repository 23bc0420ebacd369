package intent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// readRule gives a rule as Proxmox would get it, or its fault.
func readRule(rule string) string {
	guest, problems := intent.Parse(json.RawMessage(`{"firewall": {"rules": [`+rule+`]}}`), "proxmox", model.KindQEMU)
	if len(problems) > 0 {
		return problems[0].Error()
	}
	var lines []string
	for _, r := range lo.Must(guest.Services.Find(intent.Firewall, "").Nested["rules"][0].Rules()) {
		lines = append(lines, strings.Join(lo.Compact([]string{r.Type, r.Action, r.Proto, r.Port, r.Source, r.Dest}), " "))
	}
	return strings.Join(lines, "; ")
}

func TestARuleIsSpreadOverAsManyAsProxmoxNeeds(t *testing.T) {
	for rule, want := range map[string]string{
		`{"action": "Drop"}`: "in DROP",
		`{"action": "accept", "direction": "OUT", "proto": "TCP", "port": "SSH, 80-90"}`:                "out ACCEPT tcp ssh,80:90",
		`{"action": "drop", "proto": "udp", "port": "1-2 3-4 5-6 7-8 9-10 11-12 13-14 15-16 17"}`:       "in DROP udp 1:2,3:4,5:6,7:8,9:10,11:12,13:14,17; in DROP udp 15:16",
		`{"action": "drop", "source": ["10.0.0.0/8", "::1", "10.1.0.1-10.1.0.9", "+bad", "192.0.2.1"]}`: "in DROP 10.0.0.0/8,192.0.2.1; in DROP ::1; in DROP 10.1.0.1-10.1.0.9; in DROP +bad",
		`{"action": "drop", "source": ["10.0.0.0/8", "::1"], "dest": "::2"}`:                            "in DROP ::1 ::2",
		`{"action": "accept", "proto": "icmp", "source": ["10.0.0.0/8", "::1"]}`:                        "in ACCEPT icmp 10.0.0.0/8",
		`{"group": "Web"}`: "group Web",
	} {
		if got := readRule(rule); got != want {
			t.Errorf("%s:\n got %s\nwant %s", rule, got, want)
		}
	}
}

func TestABadRuleSaysWhatToWrite(t *testing.T) {
	aliases := string(intent.JSON(lo.Times(20, func(i int) string { return fmt.Sprint("alias", i) })))
	for rule, want := range map[string]string{
		`{"proto": "tcp"}`:                                                       "proxmox.firewall.rules[0]: it needs an action",
		`{"action": "allow"}`:                                                    "accept",
		`{"action": "accept", "port": 22}`:                                       "such as proto: tcp",
		`{"action": "accept", "proto": "tcp", "port": 65536}`:                    "at most 65535",
		`{"action": "accept", "proto": "tcp", "port": "90-80"}`:                  "a range goes upwards",
		`{"action": "accept", "proto": "tcp", "port": []}`:                       "port is empty",
		`{"action": "accept", "source": null}`:                                   "source is empty",
		`{"action": "accept", "source": "192.0.2.5/24"}`:                         "write 192.0.2.0/24 for the network, or 192.0.2.5",
		`{"action": "accept", "source": "192.0.2.256"}`:                          "entry 1 of source is no address",
		`{"action": "accept", "source": "::1", "dest": "10.0.0.1"}`:              "mixes IPv4 and IPv6",
		`{"action": "accept", "icmp_type": "echo-request"}`:                      "needs proto: icmp",
		`{"action": "accept", "comment": "a\nIN ACCEPT"}`:                        "one line",
		`{"action": "accept", "group": "web"}`:                                   "takes no action",
		`{"action": "drop", "source": ` + aliases + `, "dest": ` + aliases + `}`: "over 256 rules",
	} {
		if got := readRule(rule); !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", rule, got, want)
		}
	}
}

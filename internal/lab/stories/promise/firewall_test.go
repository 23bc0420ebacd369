package promise

import (
	"fmt"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// The stories of package services stop a firewall's change at each write, so the other faults are left to a long run.
func init() {
	if scene.IsLong() {
		stories = append(stories, firewallChange)
	}
}

// firewallChange has each kind of request of a guest's firewall, and a rule of people's in the way.
var firewallChange = story{
	name: "firewall", usualReads: true,
	options: with(func() pvesim.Spec {
		return oneNode(container(101, "web", options{"net0": "name=eth0,bridge=vmbr0,firewall=1,hwaddr=" + mac(101) + ",ip=192.0.2.5/24"}))
	}),
	before: func(s *scene.Scene) {
		s.Configure("push: {allow: [firewall]}")
		for _, comment := range []string{"pvebox", "pvebox: again", "theirs"} {
			s.Must(s.PVE.DoGuest(101, "POST", "/firewall/rules", options{"type": "in", "action": "DROP", "proto": "udp", "enable": "1", "comment": comment}))
		}
		s.Sync()
		s.NetBox.Tag(s.VM("web"), model.TagManaged)
		s.Sync()
		s.Intend(s.VM("web"), `{"firewall": {"enable": true, "ip_filter": true, "rules": [{"action": "accept", "proto": "tcp", "port": 22}]}}`)
	},
	check: func(s *scene.Scene) {
		expect(s, "the firewall", fmt.Sprintf("%q", s.PVE.Firewall(101)),
			`{map["enable":"1"] ["IN DROP -p udp # theirs" "IN ACCEPT -p tcp -dport 22 # pvebox"] map["ipfilter-net0":["192.0.2.5"]]}`)
	},
}

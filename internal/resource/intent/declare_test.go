package intent

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestDeclaredFaultsNameTheirPlaceAndFix(t *testing.T) {
	for _, c := range []struct{ node, cluster, want string }{
		{node: `{"dns": {"search": "a", "nameservers": ["::1", "::2", "::3", "::4"]}}`, want: "root.dns.nameservers: it may have at most 3"},
		{node: `{"dns": {"search": "a", "nameservers": "ns1"}}`, want: "entry 1 of nameservers is not an IP address"},
		{node: `{"dns": {"nameservers": "::1"}}`, want: "it needs search"},
		{node: `{"node": {"cpu": "host"}}`, want: "root.node.cpu: unknown key"},
		{node: `{"bonds": {"bond0": {"slaves": "eno1"}}}`, want: "root.bonds.bond0.slaves: this value lives in the LAG field"},
		{node: `{"images": [{"storage": "s", "filename": "a.img", "url": "http://h/a"}]}`, want: "filename must end in .qcow2"},
		{node: `{"images": [{"storage": "s", "filename": "a.raw", "url": "http://h/a", "compression": "gz"}]}`, want: "unpacks only ISOs"},
		{node: `{"images": {"a.raw": {"storage": "s", "url": "http://h/a", "checksum_algorithm": "sha1", "checksum": "` + strings.Repeat("a", 32) + `"}}}`, want: "length of its algorithm"},
		{node: `{"config_drives": {"a.iso": {"storage": "s", "content": {"a": "", "a/b": ""}}}}`, want: `path "a/b"`},
		{cluster: `[]`, want: "root: it must be an object"},
		{cluster: `{"pools": {"poolid": "web"}}`, want: "root.pools: it must be a list"},
		{cluster: `{"pools": [{"poolid": "web"}, {"poolid": "web"}]}`, want: "root.pools[1]: the pool web is there twice"},
		{cluster: `{"acls": [{"path": "/", "role": "R", "userid": "a@pve", "group": "g"}]}`, want: "give exactly one"},
		{cluster: `{"acls": [{"path": "/", "role": "R"}]}`, want: "give exactly one"},
		{cluster: `{"users": [{"userid": "../a@pve"}]}`, want: "root.users[0].userid: it does not have the right form"},
		{cluster: `{"storage": [{"storage": "ab", "type": "lvm", "content": "iso"}]}`, want: "type lvm cannot hold iso"},
		{cluster: `{"storage": [{"storage": "ab", "type": "dir", "server": "h"}]}`, want: "type dir has no server"},
		{cluster: `{"storage": [{"storage": "ab", "type": "pbs", "password": "hunter2"}]}`, want: "no secret is kept in NetBox"},
	} {
		_, problems := ParseNode([]byte(c.node), "root")
		if c.cluster != "" {
			_, problems = ParseCluster([]byte(c.cluster), "root")
		}
		if got := fmt.Sprint(problems); len(problems) != 1 || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s%s: got %s, want %q", c.node, c.cluster, got, c.want)
		}
	}
}

func TestOneContextServesNodesAndGuests(t *testing.T) {
	context := []byte(`{"cpu": "host", "serial0": "socket", "lxc": {"swap": 0}, "on_drift": {"memory": "adopt", "dns": "report"},
		"bridges": {"vmbr2": {"comments": "Site"}}, "node": {"bridges": {"vmbr2": {"autostart": "no"}}},
		"config_drive": {"storage": "local", "filename": "a.iso", "content": {"/a": "1", "/b": "2"}},
		"config_drives": [{"storage": "local", "filename": "a.iso", "content": {"b": "2", "a": "1"}}]}`)
	node, problems := ParseNode(context, "root")
	guest, more := Parse(context, "root", vm)
	if problems = append(problems, more...); problems != nil {
		t.Fatal(problems)
	}
	if got := fmt.Sprint(node.Of(Bridges)[0].Values); got != "map[autostart:0 comments:Site iface:vmbr2]" {
		t.Errorf("the bridge is %s", got)
	}
	one, _ := node.Of(ConfigDrives)[0].Image()
	if other, err := guest.ConfigDrive[0].Image(); err != nil || !bytes.Equal(one, other) {
		t.Errorf("the same files gave two images (%v)", err)
	}
}

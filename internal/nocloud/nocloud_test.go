package nocloud

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/bcrypt"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

func full() Seed {
	return Seed{VMID: 120, Packages: []string{"git", "no", "vim=2:9.0", "qemu-guest-agent"}, Config: proxmox.Config{
		"name": "lab-1", "ciuser": "ops", "ciupgrade": "0", "searchdomain": "example.net", "nameserver": "192.0.2.53 192.0.2.54",
		"sshkeys": proxmox.EncodeSSHKeys("ssh-ed25519 AAAA+b a: #b\n\n# old\n"),
		"net0":    "virtio=52:54:00:12:34:56,bridge=vmbr0", "ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1,ip6=auto",
		"net1": "virtio=BC:24:11:00:00:01,bridge=vmbr1", "ipconfig1": "ip=dhcp,ip6=2001:db8::2/64,gw6=2001:db8::1",
		"net2": "virtio=BC:24:11:00:00:02,bridge=vmbr2", "ipconfig3": "ip=dhcp",
	}}
}

func filesOf(t *testing.T, s Seed) map[string]string {
	t.Helper()
	files, err := s.Files()
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, f := range files {
		texts[f.Path] = string(f.Content)
	}
	return texts
}

func TestFiles(t *testing.T) {
	want := map[string]string{"meta-data": "instance-id: pvebox-3e4f62991419aed9\nlocal-hostname: lab-1\n", "user-data": `#cloud-config
hostname: lab-1
fqdn: lab-1.example.net
manage_etc_hosts: true
user:
    name: ops
users:
    - default
chpasswd:
    expire: false
ssh_authorized_keys:
    - 'ssh-ed25519 AAAA+b a: #b'
package_update: true
package_upgrade: false
packages:
    - git
    - "no"
    - - vim
      - "2:9.0"
    - qemu-guest-agent
runcmd:
    - - sh
      - -c
      - systemctl start qemu-guest-agent || true
`, "network-config": `version: 1
config:
    - type: physical
      name: eth0
      mac_address: "52:54:00:12:34:56"
      subnets:
        - type: static
          address: 192.0.2.10/24
          gateway: 192.0.2.1
        - type: ipv6_slaac
    - type: physical
      name: eth1
      mac_address: bc:24:11:00:00:01
      subnets:
        - type: dhcp4
        - type: static6
          address: 2001:db8::2/64
          gateway: 2001:db8::1
    - type: nameserver
      address:
        - 192.0.2.53
        - 192.0.2.54
      search:
        - example.net
`}
	if diff := cmp.Diff(want, filesOf(t, full())); diff != "" {
		t.Error(diff)
	}
}

func TestPasswordIsOnlyHashed(t *testing.T) {
	s := full()
	s.Password = model.NewSecret("open sesame")
	hash := regexp.MustCompile(`\$2a\$[./$\w]+`).FindString(filesOf(t, s)["user-data"])
	image, err := s.Image()
	if err != nil || bcrypt.CompareHashAndPassword([]byte(hash), []byte("open sesame")) != nil || strings.Contains(string(image), "sesame") {
		t.Errorf("hash %q, error %v", hash, err)
	}
}

func TestIDFollowsWhatTheSeedSays(t *testing.T) {
	for option, counts := range map[string]bool{
		"name": true, "ciuser": true, "ciupgrade": true, "searchdomain": true, "nameserver": true, "sshkeys": true,
		"net0": true, "ipconfig1": true, "net2": false, "ipconfig3": false,
	} {
		s := full()
		maps.DeleteFunc(s.Config, func(key, _ string) bool { return key == option })
		if changed := s.ID() != full().ID(); changed != counts {
			t.Errorf("without %s: changed is %v", option, changed)
		}
	}
}

func TestCloudInitAcceptsTheUserData(t *testing.T) {
	if _, err := exec.LookPath("cloud-init"); err != nil {
		t.Skip("cloud-init is not installed")
	}
	s := full()
	s.Config["ciuser"], s.Password = "root", model.NewSecret("open sesame")
	path := filepath.Join(t.TempDir(), "user-data")
	if err := os.WriteFile(path, []byte(filesOf(t, s)["user-data"]), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("cloud-init", "schema", "--config-file", path).CombinedOutput(); err != nil || !strings.Contains(string(out), "Valid") {
		t.Errorf("%v: %s", err, out)
	}
}

package scenario

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestAWrongSetupGivesOneLineAndWritesNothing(t *testing.T) {
	t.Parallel()
	other := pvesim.StartTest(t, pvesim.Spec{Cluster: "other"})
	s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{Guests: []pvesim.Guest{vm(101, "web")}}})
	good, err := os.ReadFile(s.ConfigFile())
	s.Must(err)
	user := s.NetBox.Post("users/users", `{"username": "reader", "password": "Not-the-token-42"}`)
	s.NetBox.Post("users/permissions", `{"name": "read", "actions": ["view"], "users": [%s], "object_types": ["extras.tag", "extras.customfield",
		"extras.customfieldchoiceset", "dcim.platform", "dcim.device", "dcim.site", "dcim.devicerole", "dcim.devicetype", "dcim.manufacturer",
		"dcim.macaddress", "ipam.ipaddress", "virtualization.cluster", "virtualization.clustertype"]}`, user)
	reader := s.NetBox.NewToken(user)
	secret := s.PVE.Token()[strings.IndexByte(s.PVE.Token(), '=')+1:]
	blind, err := s.PVE.AddToken("blind@pve!sync")
	s.Must(err)

	for name, c := range map[string]struct{ old, wrong, want string }{
		"NetBox's path":        {`", token: "` + s.NetBoxToken, `/netbox", token: "` + s.NetBoxToken, "PVEBOX_NETBOX_URL"},
		"NetBox's token":       {s.NetBoxToken, strings.Repeat("a", 40), "PVEBOX_NETBOX_TOKEN"},
		"NetBox's permissions": {s.NetBoxToken, reader, "lacks the permission extras.add_"},
		"Proxmox's token":      {secret, "00000000-0000-4000-8000-000000000000", "token"},
		"Proxmox's privileges": {s.PVE.Token(), blind, "pveum"},
		"Proxmox's CA":         {s.PVE.URL(), other.URL(), "certificate"},
	} {
		s.Must(os.WriteFile(s.ConfigFile(), []byte(strings.Replace(string(good), c.old, c.wrong, 1)), 0o600))
		result := s.Run("sync", "--once")
		s.ExpectNoWrites(model.Proxmox, model.NetBox)
		if result.Code != 1 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, c.want) || strings.Contains(result.Stderr, secret) {
			t.Errorf("%s: exit %d, want 1 and one line with %q:\n%s", name, result.Code, c.want, result.Stderr)
		}
	}

	s.Configure("")
	plan := s.Run("plan", "--exit-code", "--output", "json")
	expect(s, "the exit code of a plan with changes", plan.Code, 3)
	expect(s, "whether the plan is JSON", json.Valid([]byte(plan.Stdout)), true)
	expect(s, "the exit code of a sync", s.Run("sync", "--once").Code, 0)
	expect(s, "the exit code of a plan with none", s.Run("plan", "--exit-code").Code, 0)

	s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), model.TagManaged), `{"comments": "ours"}`)
	s.Must(s.PVE.Set(101, options{"description": "theirs"}))
	expectText(s, "the output", s.Run("sync", "--once").Stdout, "conflict", "pvebox resolve qemu/101")
	expectText(s, "the explanation", s.Run("explain", "101").Stdout, "comments", "theirs", "ours", "conflict")
	expect(s, "the exit code of resolve", s.Run("resolve", "web", "--use", "netbox").Code, 0)
	expectOptions(s, 101, "description", "ours")
}

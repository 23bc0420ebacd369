package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const pluginRows = "plugins/proxbox/vm-cloudinit"

func TestCloudInitRows(t *testing.T) {
	t.Parallel()
	escape := strings.NewReplacer(" ", "%20", "\n", "%0A", "@", "%40", "é", "%C3%A9").Replace
	key := "ssh-rsa " + strings.Repeat("A", 991) // With its newline, 1000 bytes.
	many := strings.Repeat(key+"\n", 12)
	s := scene.Start(t, scene.Options{NetBox: nbsim.Options{Plugin: true}, Proxmox: pvesim.Spec{Guests: []pvesim.Guest{
		vm(101, "plain", options{"ciuser": "ops", "cipassword": "hunter2", "ipconfig0": "ip=dhcp", "sshkeys": escape(opsKey + " 100%2525\n")}),
		vm(102, "many", options{"sshkeys": escape(many), "ciuser": strings.Repeat("u", 70)}),
		vm(103, "huge", options{"sshkeys": escape("x" + strings.Repeat("é", 6000))}),
		vm(104, "wished", options{"ciuser": "ops"}),
		vm(105, "none"), container(106, "cache"),
	}}})
	s.Sync()
	row := func(vm string) scene.Row { return s.NetBox.One(pluginRows, "virtual_machine="+s.VM(vm).String()) }
	s.NetBox.ExpectCount(pluginRows, "", 4)
	synced := s.VM("plain").Expect("pvebox_ciuser", "ops", "pvebox_sshkeys", opsKey+" 100%25", "pvebox_ipconfig0", "ip=dhcp",
		"pvebox_sshkeys_truncated", "false", "pvebox_cloudinit_synced", "~T").Get("pvebox_cloudinit_synced")
	row("plain").Expect("ciuser", "ops", "sshkeys", opsKey+" 100%25", "ipconfig0", "ip=dhcp", "sshkeys_truncated", "false")
	s.VM("many").Expect("pvebox_sshkeys", many[:9999], "pvebox_sshkeys_truncated", "true", "pvebox_ciuser", strings.Repeat("u", 64), "pvebox_message", "~truncated")
	row("huge").Expect("sshkeys", "x"+strings.Repeat("é", 5119), "sshkeys_truncated", "true")
	s.VM("none").Expect("pvebox_sshkeys_truncated", "", "pvebox_cloudinit_synced", "")
	s.Quiet()

	theirCut := many[:10240] + "\n# truncated by proxbox-api at 10KB"
	s.NetBox.Patch(row("many"), `{"sshkeys": %q}`, theirCut)
	s.NetBox.Patch(row("wished"), `{"is_intent": true, "ciuser": "somebody"}`)
	s.NetBox.Patch(s.NetBox.Tag(s.VM("huge"), model.TagManaged), `{"custom_fields": {"pvebox_ciuser": "edited"}}`)
	s.Advance(time.Hour)
	s.Sync()
	expectPushes(s)
	row("many").Expect("sshkeys", theirCut)
	row("wished").Expect("ciuser", "somebody")
	s.VM("huge").Expect("pvebox_ciuser", "")
	s.VM("plain").Expect("pvebox_cloudinit_synced", synced)

	s.Configure("cloud_init: {touch: true}")
	s.Sync()
	expect(s, "whether the time stood still", s.VM("plain").Get("pvebox_cloudinit_synced") == synced, false)
	expect(s, "whether the password is stored", strings.Contains(fmt.Sprint(s.Wire.Requests()), "hunter2"), false)

	s.Configure("")
	s.Must(s.PVE.Unset(101, "ciuser", "cipassword", "ipconfig0", "sshkeys"))
	s.Sync()
	s.VM("plain").Expect("pvebox_ciuser", "", "pvebox_sshkeys", "", "pvebox_sshkeys_truncated", "", "pvebox_cloudinit_synced", "")
	row("plain").Expect("ciuser", "", "sshkeys", "")
}

package guest

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// What the cloud-init row holds: bytes of keys, and characters of the others.
const (
	keysLimit     = 10240
	userLimit     = 64
	ipconfigLimit = 255
)

// proxboxMarker ends a bundle of keys that proxbox-api has cut.
const proxboxMarker = "# truncated by proxbox-api at 10KB"

// cloudInit is a guest's cloud-init row. It is only a mirror, and is never
// pushed, so that a cut bundle of keys can lock nobody out.
type cloudInit struct {
	*guest
	present              bool
	user, keys, ipconfig string
	truncated            bool
}

var cloudInitFields = []resource.Field[*cloudInit]{
	cloudInitField("ciuser", netbox.FieldCIUser, resource.Text, func(c *cloudInit) string { return c.user }),
	cloudInitField("sshkeys", netbox.FieldSSHKeys, resource.Text, func(c *cloudInit) string { return c.keys }),
	cloudInitField("ipconfig0", netbox.FieldIPConfig, resource.Text, func(c *cloudInit) string { return c.ipconfig }),
	cloudInitField("sshkeys_truncated", netbox.FieldKeysCut, resource.Optional(resource.Flag), func(c *cloudInit) *bool {
		if !c.present {
			return nil
		}
		return &c.truncated
	}),
}

func cloudInitField[V any](name, customField string, codec resource.Codec[V], value func(*cloudInit) V) resource.Field[*cloudInit] {
	return &resource.FieldOf[*cloudInit, V]{
		Name: name, Doc: "In `" + customField + "`", Owner: model.OwnedByProxmox,
		Codec: codec, Home: resource.CustomField[*cloudInit, V](customField), Proxmox: resource.Always(value),
	}
}

func readCloudInit(g *guest) *cloudInit {
	c := &cloudInit{guest: g}
	if config := g.pve.Config; g.kind == model.KindQEMU {
		c.user, c.ipconfig = model.Cut(model.Clean(config["ciuser"]), userLimit), model.Cut(model.Clean(config["ipconfig0"]), ipconfigLimit)
		c.keys, c.truncated = cutKeys(intent.KeyLines(proxmox.DecodeSSHKeys(config["sshkeys"])))
		c.present = c.user+c.keys+c.ipconfig != "" || cloudInitDrive(config) != ""
	}
	return c
}

// cutKeys keeps the whole keys that fit, or if none does, the characters.
func cutKeys(keys string) (kept string, truncated bool) {
	if len(keys) <= keysLimit {
		return keys, false
	}
	end := strings.LastIndexByte(keys[:keysLimit+1], '\n')
	if end < 0 {
		end = keysLimit
		for !utf8.RuneStart(keys[end]) {
			end--
		}
	}
	return strings.TrimSpace(keys[:end]), true
}

func mergeCloudInit(g *guest) {
	if g.Plan.Settings.Skips("cloud_init") {
		return
	}
	r, c := g.Row, readCloudInit(g)
	before := len(r.Fields)
	resource.Merge(r, c, cloudInitFields)
	synced := r.Custom(netbox.FieldCloudInitAt)
	switch {
	case !c.present && synced != "":
		r.SetCustom(netbox.FieldCloudInitAt, netbox.Null)
	case c.present && (len(r.Fields) > before || synced == "" || g.Plan.Settings.TouchCloudInit):
		now := g.Plan.Now.Format(time.RFC3339)
		if r.SetCustom(netbox.FieldCloudInitAt, netbox.Text(now)); len(r.Fields) == before {
			r.Changed("cloudinit_synced", synced, now)
		}
	}
	if c.truncated {
		g.Remark("sshkeys", fmt.Sprintf("truncated: NetBox shows only the keys that fit in %d bytes; Proxmox has them all", keysLimit))
	}
	if g.Plan.Catalog.Proxbox {
		c.mirrorToPlugin()
	}
}

// mirrorToPlugin keeps the row that netbox-proxbox shows on its Cloud-Init tab.
func (c *cloudInit) mirrorToPlugin() {
	row, change := c.vm.CloudInit, model.Change{Action: model.ActionUpdate, Part: netbox.CloudInits.Name}
	var op *netbox.Op
	switch {
	case row == nil && c.present:
		op, change.Action = netbox.NewRow(netbox.StageParts, netbox.CloudInits, c.Name), model.ActionCreate
		op.Parent = c.Row.Ref()
		op.Body.Set("virtual_machine", netbox.To(op.Parent))
	case row == nil, row.IsIntent, c.isProxboxCut(row):
		return
	case row.User == c.user && row.Keys == c.keys && row.IPConfig == c.ipconfig && row.Truncated == c.truncated && (!c.present || !c.Plan.Settings.TouchCloudInit):
		return
	default:
		op = &netbox.Op{Stage: netbox.StageParts, Verb: netbox.Patch, Model: netbox.CloudInits, Row: &row.Ref}
	}
	op.Body.Set("ciuser", netbox.Text(c.user))
	op.Body.Set("sshkeys", netbox.Text(c.keys))
	op.Body.Set("ipconfig0", netbox.Text(c.ipconfig))
	op.Body.Set("sshkeys_truncated", netbox.Literal(strconv.FormatBool(c.truncated)))
	c.Write(op, change)
}

// isProxboxCut reports whether proxbox-api wrote the row from the same keys. It
// cuts them elsewhere, so the two would overwrite each other for ever.
func (c *cloudInit) isProxboxCut(row *netbox.CloudInit) bool {
	cut, marked := strings.CutSuffix(strings.TrimSpace(row.Keys), proxboxMarker)
	all := intent.KeyLines(proxmox.DecodeSSHKeys(c.pve.Config["sshkeys"]))
	return marked && len(cut) > keysLimit/2 && strings.HasPrefix(all, intent.KeyLines(cut))
}

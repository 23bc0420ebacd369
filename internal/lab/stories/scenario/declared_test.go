package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// declaredKind is how one kind of resource goes through its life.
type declaredKind struct {
	name, word, privilege string
	onNode                bool
	// enter adds rows. The intent has %s for more attributes: first, then second.
	enter                 func(hosts)
	intent, first, second string
	// read gives what Proxmox has: made after the create, updated after the update.
	read          func(hosts) string
	made, updated string
	// fixed is why the update is refused, and lasting why the purge is.
	fixed, lasting string
	drift          func(hosts)
	// task is the one that fails. Without one, the request does.
	task string
}

func fileFrom(volume string, value func(pvesim.Volume) string) func(hosts) string {
	return func(h hosts) string {
		if found := h.volumes(volume); len(found) > 0 {
			return value(found[0])
		}
		return "gone"
	}
}

var declaredKinds = []declaredKind{
	{
		name: "pool", word: "access", privilege: "Pool.Allocate", intent: `"pools": [{"poolid": "web", %s}]`, first: `"comment": "one"`, second: `"comment": null`,
		read: func(h hosts) string { return h.listed("/pools", "poolid", "web", "comment") }, made: "one",
		drift: func(h hosts) { h.do("PUT", "/pools", options{"poolid": "web", "comment": "theirs"}) },
	},
	{
		name: "storage", word: "storage", privilege: "Datastore.Allocate",
		intent: `"storage": [{"storage": "data", "type": "dir", "path": "/mnt/data", "content": ["iso", "backup"], %s}]`, first: `"nodes": "pve1"`, second: `"nodes": null`,
		read: func(h hosts) string { return h.listed("/storage", "storage", "data", "nodes") }, made: "pve1",
		drift: func(h hosts) { h.do("PUT", "/storage/data", options{"nodes": "pve2"}) },
	},
	{
		name: "user", word: "access", privilege: "Realm.AllocateUser", intent: `"users": [{"userid": "ops@pve", "expire": "0", %s}]`, first: `"enable": false`, second: `"enable": true`,
		read: func(h hosts) string { return h.listed("/access/users", "userid", "ops@pve", "enable") }, made: "0", updated: "1",
		drift: func(h hosts) { h.do("DELETE", "/access/users/ops@pve", nil) },
	},
	{
		name: "token", word: "access", privilege: "User.Modify", enter: func(h hosts) { h.do("POST", "/access/users", options{"userid": "ops@pve"}) },
		intent: `"tokens": [{"userid": "ops@pve", "tokenid": "ci", %s}]`, first: `"privsep": false`, second: `"privsep": null`,
		read: func(h hosts) string { return h.listed("/access/users/ops@pve/token", "tokenid", "ci", "privsep") }, made: "0", updated: "1",
		drift: func(h hosts) { h.do("PUT", "/access/users/ops@pve/token/ci", options{"privsep": "0"}) },
	},
	{
		name: "grant", word: "access", privilege: "Permissions.Modify", enter: func(h hosts) { h.do("POST", "/access/groups", options{"groupid": "staff"}) },
		intent: `"acls": [{"path": "/vms", "group": "staff", "role": "PVEAuditor", %s}]`, first: `"propagate": true`, second: `"propagate": false`,
		read: func(h hosts) string { return h.listed("/access/acl", "ugid", "staff", "propagate") }, made: "1", updated: "0",
		drift: func(h hosts) {
			h.do("PUT", "/access/acl", options{"path": "/vms", "groups": "staff", "roles": "PVEAuditor", "delete": "1"})
		},
	},
	{
		name: "DNS", word: "node", privilege: "Sys.Modify", onNode: true, lasting: "cannot be purged",
		intent: `"dns": {%s}`, first: `"search": "one.example.net"`, second: `"search": "two.example.net", "nameservers": "192.0.2.1, 192.0.2.2"`,
		read: func(h hosts) string { return fmt.Sprint(h.PVE.Node("pve1").DNS) },
		made: "map[dns1:192.0.2.53 search:one.example.net]", updated: "map[dns1:192.0.2.1 dns2:192.0.2.2 search:two.example.net]",
		drift: func(h hosts) { h.do("PUT", "/nodes/pve1/dns", options{"search": "two.example.net"}) },
	},
	{
		name: "bond", word: "node-network", privilege: "Sys.Modify", onNode: true, task: "srvreload",
		enter: func(h hosts) {
			h.NetBox.Patch(h.port("pve1", "eno3"), `{"lag": %s}`, h.addPort("pve1", "bond0", "lag"))
		},
		intent: `"bonds": [{"iface": "bond0", %s}]`, first: `"bond_mode": "active-backup"`, second: `"bond_mode": "802.3ad"`,
		read: func(h hosts) string {
			return strings.TrimSuffix(h.wired("bond0", "slaves")+" "+h.wired("bond0", "bond_mode"), " gone")
		},
		made: "eno3 active-backup", updated: "eno3 802.3ad",
		drift: func(h hosts) { h.rewire("DELETE", "bond0", nil) },
	},
	{
		name: "bridge", word: "node-network", privilege: "Sys.Modify", onNode: true, task: "srvreload",
		enter:  func(h hosts) { h.addPort("pve1", "vmbr2", "bridge") },
		intent: `"bridges": {"vmbr2": {%s}}`, first: `"bridge_vlan_aware": true`, second: `"bridge_vlan_aware": false`,
		read: func(h hosts) string { return h.wired("vmbr2", "bridge_vlan_aware") }, made: "1",
		drift: func(h hosts) { h.rewire("PUT", "vmbr2", options{"type": "bridge", "bridge_vlan_aware": "1"}) },
	},
	{
		name: "image", word: "node", privilege: "Datastore.AllocateTemplate", onNode: true, task: "download", fixed: "give it a new filename",
		intent: `"images": [{"storage": "local", "filename": "a.iso", "content": "iso", "compression": "gz", %s}]`,
		first:  `"url": "https://example.net/a.iso.gz"`, second: `"url": "https://example.net/b.iso.gz"`,
		read: fileFrom("local:iso/a.iso", func(v pvesim.Volume) string { return v.Origin }), made: "https://example.net/a.iso.gz",
		drift: func(h hosts) { h.do("DELETE", "/nodes/pve1/storage/local/content/local:iso/a.iso", nil) },
	},
	{
		name: "config drive", word: "node", privilege: "Datastore.AllocateTemplate", onNode: true, task: "imgcopy", fixed: "give it a new filename",
		intent: `"config_drives": [{"storage": "local", "filename": "c.iso", %s}]`, first: `"content": {"/a": "FIRST"}`, second: `"content": {"/a": "SECOND"}`,
		read: fileFrom("local:iso/c.iso", func(v pvesim.Volume) string { return fmt.Sprint(strings.Contains(string(v.Data), "FIRST")) }), made: "true",
		drift: func(h hosts) { h.do("DELETE", "/nodes/pve1/storage/local/content/local:iso/c.iso", nil) },
	},
}

func TestEachKindOfResourceThroughItsLife(t *testing.T) {
	for _, k := range declaredKinds {
		t.Run(k.name, func(t *testing.T) { k.live(hostsWith(t)) })
	}
}

func (k declaredKind) live(h hosts) {
	row, enter := h.cluster(), h.declare
	if k.onNode {
		row, enter = h.device("pve1"), h.context
	}
	ask := func(attributes, policy string) {
		enter(fmt.Sprintf(`{"on_drift": %q, `+k.intent+`}`, policy, attributes))
		h.Sync()
	}
	leaves := func(when, want, status string, parts ...string) {
		h.T.Helper()
		expect(h.Scene, "Proxmox's side "+when, k.read(h), want)
		expect(h.Scene, "something staged "+when, h.PVE.Node("pve1").Staged != nil, false)
		h.expectRow(row, status, parts...)
	}
	if k.enter != nil {
		k.enter(h)
	}
	before := k.read(h)
	h.Configure(hostSecrets)
	ask(k.first, "revert")
	h.ExpectNoWrites(model.Proxmox)
	leaves("by default", before, "blocked", `add "`+k.word+`" to push.allow`)

	h.Configure(allowHosts)
	h.WithGrants(pvesim.Grant{Role: "PVEAuditor"})
	h.Sync()
	leaves("without the privilege", before, "failed", "lacks "+k.privilege)

	h.ProxmoxLogin = ""
	h.Configure(allowHosts)
	h.Sync()
	leaves("after the create", k.made, "synced")
	h.Quiet()

	ask(k.second, "revert")
	if k.fixed != "" {
		leaves("after the update", k.made, "blocked", k.fixed)
		k.second, k.updated = k.first, k.made
	} else {
		leaves("after the update", k.updated, "synced")
	}

	k.drift(h)
	drifted := k.read(h)
	ask(k.second, "report")
	h.ExpectNoWrites(model.Proxmox)
	leaves("with drift reported", drifted, "drifted", "pvebox resolve")

	mend := h.breakWrites(k.task)
	ask(k.second, "revert")
	leaves("after a failure", drifted, "failed", "the disk is full")
	mend()
	h.Sync()
	leaves("with drift reverted", k.updated, "synced")

	ask(k.second+`, "purged": true`, "revert")
	if k.lasting != "" {
		leaves("after the purge", k.updated, "blocked", k.lasting)
	} else {
		leaves("after the purge", "gone", "synced")
	}
}

// breakWrites fails the next task of a type, or with none every write until the result is called.
func (h hosts) breakWrites(task string) (mend func()) {
	if task != "" {
		h.PVE.FailNextTask(task, "the disk is full")
		return func() {}
	}
	put := h.PVE.Inject(pvesim.Fault{Method: "PUT", Status: 500, Message: "the disk is full", Times: -1})
	post := h.PVE.Inject(pvesim.Fault{Method: "POST", Status: 500, Message: "the disk is full", Times: -1})
	return func() { put(); post() }
}

func TestEveryTypeOfStorageWithEveryAttribute(t *testing.T) {
	h := hostsWith(t)
	h.Configure(strings.Replace(allowHosts, "other:", "ceph:", 1))
	var entries []string
	for _, kind := range intent.StorageTypes {
		entry := fmt.Sprintf(`"storage": "my-%s", "type": %[1]q, "content": %q, "nodes": "pve2,pve1"`, kind.Name, kind.Content[0])
		for _, name := range slices.Concat(kind.Needed, kind.Optional) {
			entry += fmt.Sprintf(`, %q: %s`, name, intent.Storage.Attribute(name).Sample)
		}
		entries = append(entries, "{"+entry+"}")
	}
	all := `{"storage": [` + strings.Join(entries, ",") + `]}`
	h.declare(all)
	expectHealthy(h.Scene, h.Sync())
	expect(h.Scene, "the writes", len(h.Wire.Writes(model.Proxmox)), 10)
	for _, kind := range intent.StorageTypes {
		expect(h.Scene, "the type", h.listed("/storage", "storage", "my-"+kind.Name, "type"), kind.Name)
	}

	h.declare(strings.NewReplacer("secret:nas", "secret:ceph", "/export/pve", "/elsewhere", "tank/guests", "tank/other").Replace(all))
	h.Sync()
	expectPushes(h.Scene, "my-cifs", "my-pbs", "my-rbd")
	expectText(h.Scene, "the write", h.Wire.Writes(model.Proxmox)[0].Body, "MARKER-two")
	h.expectRow(h.cluster(), "blocked", "storage.my-nfs.export: it is fixed", "storage.my-zfspool.pool: it is fixed")
}

func TestWhatIsInUseIsNotPurged(t *testing.T) {
	web := vm(101, "web", options{"scsi1": "data:vm-101-disk-1,size=1G", "ide2": "local:iso/a.iso,media=cdrom", "net1": "virtio=" + mac(7) + ",bridge=vmbr1"})
	web.Pool = "shop/web"
	h := hostsWith(t, web)
	h.Must(h.PVE.AddFile(pvesim.File{VolID: "local:iso/a.iso"}))
	h.do("POST", "/access/users", options{"userid": "ops@pve"})
	h.do("POST", "/access/users/ops@pve/token/theirs", nil)
	h.declare(`{"pools": [{"poolid": "shop", "purged": true}, {"poolid": "shop/web", "purged": true}], "users": [{"userid": "ops@pve", "purged": true}],
		"storage": [{"storage": "data", "purged": true}, {"storage": "local", "purged": true}]}`)
	h.context(`{"bridges": {"vmbr1": {"purged": true}}, "images": {"a.iso": {"storage": "local", "content": "iso", "purged": true}}}`)
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(h.cluster(), "blocked", "it has members; take them out first: qemu/101", "for the pool shop/web to be purged first",
		"holds a volume of qemu/101", "this storage is built into Proxmox", "its token ops@pve!theirs would go with it")
	h.expectRow(h.device("pve1"), "blocked", "qemu/101 is on this bridge", "qemu/101 has it in a drive")

	h.Must(h.PVE.Destroy(101))
	h.Sync()
	expect(h.Scene, "what is left", h.listed("/pools", "poolid", "shop", "poolid")+h.listed("/storage", "storage", "data", "type")+h.wired("vmbr1", "type"), "gonegonegone")
	expect(h.Scene, "the ISOs on pve2 alone", len(h.volumes("local:iso/a.iso")), 1)
	h.port("pve1", "eno2").Expect("bridge", "")
}

func TestPurgingGoesInReverse(t *testing.T) {
	h := hostsWith(t)
	const resources = `{"pools": [{"poolid": "a" MORE}, {"poolid": "a/b" MORE}], "users": [{"userid": "ops@pve" MORE}],
		"storage": [{"storage": "data", "type": "dir", "path": "/mnt/data", "content": "iso" MORE}],
		"tokens": [{"userid": "ops@pve", "tokenid": "ci" MORE}], "acls": [{"path": "/pool/a", "userid": "ops@pve!ci", "role": "PVEAuditor" MORE}]}`
	const context = `{"config_drives": [{"storage": "data", "filename": "c.iso", "content": {"a": ""} MORE}]}`
	h.declare(strings.ReplaceAll(resources, "MORE", ""))
	h.context(strings.ReplaceAll(context, "MORE", ""))
	expectHealthy(h.Scene, h.Sync())

	h.declare(strings.ReplaceAll(resources, "MORE", `, "purged": true`))
	h.Sync()
	expectPushes(h.Scene, "acl", "ci", "ops@pve", "pools", "pools")
	h.expectRow(h.cluster(), "blocked", "the file data:iso/c.iso on pve1 needs it")
	h.context(strings.ReplaceAll(context, "MORE", `, "purged": true`))
	expectHealthy(h.Scene, h.Sync())
	expectPushes(h.Scene, "data:iso%2Fc.iso", "data")
}

func TestAFailureHoldsOnlyWhatDependsOnIt(t *testing.T) {
	h := hostsWith(t)
	h.EndsUnsettled()
	h.PVE.Inject(pvesim.Fault{Method: "POST", Path: "/storage", Status: 500, Message: "mount error", Times: -1})
	h.declare(`{"storage": [{"storage": "nas", "type": "nfs", "server": "nas", "export": "/pve", "content": "images,import"}], "pools": [{"poolid": "web"}],
		"users": [{"userid": "ops@pve", "groups": ["nobody"]}, {"userid": "qa@pve"}], "tokens": [{"userid": "ops@pve", "tokenid": "ci"}]}`)
	h.context(`{"images": [{"storage": "nas", "filename": "a.qcow2", "url": "https://example.net/a.qcow2"}]}`)
	guest := h.Stage("web", `{"source": {"image": "a.qcow2"}, "storage": "local-lvm"}`, `"device": `+h.device("pve1").String())
	h.Sync()
	expectPushes(h.Scene, "pools", "storage", "users", "users")
	h.expectRow(h.cluster(), "failed", "mount error", "no such group", "tokens.ops@pve!ci: for the user ops@pve")
	h.expectRow(h.device("pve1"), "waiting", "for the storage nas")
	h.expectRow(guest, "waiting", "for the file nas:import/a.qcow2")
	h.Sync()
	expectPushes(h.Scene, "storage", "users")
	h.Quiet()
}

func TestPveboxKeepsItsOwnAccessAndRoots(t *testing.T) {
	h := hostsWith(t)
	h.do("POST", "/access/groups", options{"groupid": "robots"})
	h.do("PUT", "/access/users/pvebox@pve", options{"groups": "robots"})
	for _, resources := range []string{
		`{"users": [{"userid": "root@pam", "purged": true}]}`, `{"users": [{"userid": "root@pam", "enable": false}]}`,
		`{"users": [{"userid": "pvebox@pve", "purged": true}]}`, `{"users": [{"userid": "pvebox@pve", "expire": 1, "groups": null}]}`,
		`{"tokens": [{"userid": "pvebox@pve", "tokenid": "sync", "purged": true}]}`, `{"tokens": [{"userid": "pvebox@pve", "tokenid": "sync", "expire": 1}]}`,
		`{"acls": [{"path": "/", "userid": "pvebox@pve!sync", "role": "Administrator", "purged": true}]}`,
		`{"acls": [{"path": "/", "userid": "pvebox@pve", "role": "Administrator", "propagate": false}]}`,
		`{"acls": [{"path": "/vms", "group": "robots", "role": "NoAccess"}]}`,
	} {
		h.declare(resources)
		h.Sync()
		h.ExpectNoWrites(model.Proxmox)
		h.expectRow(h.cluster(), "blocked", "pvebox never")
	}
}

func TestATokensSecretIsNeverLostInSilence(t *testing.T) {
	h := hostsWith(t)
	const token = `{"users": [{"userid": "ops@pve"}], "tokens": [{"userid": "ops@pve", "tokenid": "ci", "purged": %t}]}`
	exists := func() bool { return h.listed("/access/users/ops@pve/token", "tokenid", "ci", "tokenid") == "ci" }
	h.declare(fmt.Sprintf(token, false))
	h.Configure("push: {allow: [access]}")
	h.Sync()
	h.expectRow(h.cluster(), "blocked", "set secrets_dir")

	folder := filepath.Join(h.Dir, "tokens")
	h.Must(os.WriteFile(folder, nil, 0o600))
	h.Configure(allowHosts)
	h.Sync()
	h.expectRow(h.cluster(), "failed", "the token was not made")
	expect(h.Scene, "a token with nowhere to go", exists(), false)

	h.Must(os.Remove(folder))
	h.PVE.Inject(pvesim.Fault{Method: "POST", Path: "/token/", Drop: true, After: true})
	h.Sync()
	expect(h.Scene, "the token whose reply was lost", exists(), true)
	h.expectRow(h.cluster(), "failed", "the token was made, but its secret is not in", "Purge it")
	h.Quiet()

	for _, purged := range []bool{true, false} {
		h.declare(fmt.Sprintf(token, purged))
		expectHealthy(h.Scene, h.Sync())
	}
	saved, err := os.ReadFile(filepath.Join(folder, "lab", "ops@pve!ci"))
	h.Must(err)
	expect(h.Scene, "a login", h.logsIn(strings.TrimSpace(string(saved))), true)
}

func TestAnImageOnSharedStorageIsFetchedOnce(t *testing.T) {
	h := hostsWith(t)
	h.PVE.SetDownload("https://example.net/bad.raw", pvesim.Download{Data: []byte("tampered")})
	const images = `{"images": [{"storage": "shared", "filename": "a.qcow2", "url": "https://example.net/a.qcow2"},
		{"storage": "local", "filename": "t.tar.zst", "content": "vztmpl", "url": "https://example.net/t.tar.zst"}]}`
	h.NetBox.Tag(h.Intend(h.device("pve2"), images), model.TagManaged)
	h.context(images)
	release := h.PVE.HoldTasks("download")
	for range 2 {
		h.Once(engine.Request{})
	}
	release()
	expectHealthy(h.Scene, h.Sync())
	downloads := slices.DeleteFunc(h.PVE.Writes(), func(r pvesim.Request) bool { return r.Params["filename"] != "a.qcow2" })
	expect(h.Scene, "downloads to shared storage", len(downloads), 1)
	expect(h.Scene, "copies on local storage", len(h.volumes("local:vztmpl/t.tar.zst")), 2)

	h.context(`{"images": [{"storage": "shared", "filename": "a.qcow2", "purged": true},
		{"storage": "local", "filename": "bad.raw", "url": "https://example.net/bad.raw", "checksum": "` + strings.Repeat("0", 64) + `"}]}`)
	h.Sync()
	h.expectRow(h.device("pve1"), "failed", "checksum mismatch", "node/pve2 needs it")
	h.Sync()
}

func TestAGuestsOwnConfigDrive(t *testing.T) {
	h := hostsWith(t, template("shared"))
	const context = `{"source": {"clone": "debian-12"}, "disks": {"ide3": {"iso": "local:iso/%s"}},
		"config_drive": {"storage": "local", "filename": %[1]q, "volume_label": "cidata", "content": {"user-data": %q}}}`
	h.Configure("")
	row := h.Stage("fw", fmt.Sprintf(context, "one.iso", "one"), `"device": `+h.device("pve2").String())
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(row, "blocked", `add "node" to push.allow`)

	h.Configure(allowHosts)
	expectHealthy(h.Scene, h.Sync())
	expectOptions(h.Scene, 100, "ide3", "~local:iso/one.iso")
	expect(h.Scene, "the drive's node", h.volumes("local:iso/one.iso")[0].Node, "pve2")
	h.expectImage(h.volumes("local:iso/one.iso")[0].Data, "cidata", "/user-data")

	h.Intend(row, fmt.Sprintf(context, "one.iso", "two"))
	h.Sync()
	h.expectRow(row, "blocked", "give it a new filename")
	h.Intend(row, fmt.Sprintf(context, "two.iso", "two"))
	expectHealthy(h.Scene, h.Sync())
	expectPushes(h.Scene, "upload", "config")
}

func TestWhatIsNotTaggedOrNotDeclaredCostsNothing(t *testing.T) {
	h := hostsWith(t)
	reads := func() int { h.PVE.ResetRequests(); h.Quiet(); return h.PVE.RequestCount() }
	tagged := reads()
	h.declare(`{"pools": [{"poolid": "web"}]}`)
	h.context(`{"dns": {"search": "other.example.net"}, "cpu": "host", "qemu": {"bios": "ovmf"}}`)
	for _, row := range []scene.Row{h.cluster(), h.device("pve1")} {
		h.NetBox.Tag(row, "-"+model.TagManaged)
	}
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	expect(h.Scene, "requests to Proxmox", reads(), tagged)

	h.NetBox.Tag(h.Intend(h.device("pve1"), `{"dns": {"search": "other.example.net"}, "bridgez": []}`), model.TagManaged)
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(h.device("pve1"), "blocked", "proxmox.bridgez: unknown key", "bridges")
}

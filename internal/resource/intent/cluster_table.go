package intent

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

const (
	fixed = model.Immutable

	plainName = `[A-Za-z0-9_.-]+`
	userName  = `[^\s:/!,;]+@[A-Za-z][A-Za-z0-9_.-]+`
	tokenName = `[A-Za-z][A-Za-z0-9_.-]+`
)

// ClusterResources is every key of pvebox_resources, apart from on_drift, in
// the order in which they are made.
var ClusterResources = []*Resource{Pools, Storage, Users, Tokens, ACLs, HARules, BackupJobs, SecurityGroups, Zones}

// Pools are resource pools.
var Pools = &Resource{
	Key: "pools", Noun: "pool", Doc: "Resource pools", Permit: model.PermitAccess, Identity: []string{"poolid"}, Required: []string{"poolid"},
	Attributes: options(
		Option{Path: "poolid", Type: Text, Pattern: `\w[\w.-]*(/\w[\w.-]*){0,2}`, Sample: `"shop/web"`, Doc: "Up to three levels, with `/` between them"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"Front ends"`, Doc: "A comment"},
		purged,
	),
}

// StorageType is what one type of storage takes besides [StorageCommon].
type StorageType struct {
	Name string
	// Needed attributes must be there when it is created. Optional ones may be.
	Needed, Optional []string
	// Content is what it can hold.
	Content []string
}

// Takes reports whether the type has an attribute.
func (t StorageType) Takes(attribute string) bool {
	return slices.Contains(slices.Concat(StorageCommon, t.Needed, t.Optional), attribute)
}

var (
	anyContent  = []string{"backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl"}
	diskContent = []string{"images", "rootdir"}
	words       = strings.Fields
)

// StorageCommon lists the attributes of every type of storage.
var StorageCommon = words("storage type content nodes disable purged")

// StorageTypes lists the types of storage.
var StorageTypes = []StorageType{
	{"dir", words("path"), words("shared"), anyContent},
	{"nfs", words("server export"), words("path options"), anyContent},
	{"cifs", words("server share"), words("path username password domain"), anyContent},
	{"lvm", words("vgname"), words("shared"), diskContent},
	{"lvmthin", words("vgname thinpool"), nil, diskContent},
	{"zfspool", words("pool"), words("sparse"), diskContent},
	{"rbd", nil, words("pool monhost username keyring namespace krbd"), diskContent},
	{"cephfs", nil, words("path monhost username keyring"), words("backup import iso snippets vztmpl")},
	{"iscsi", words("portal target"), nil, words("images none")},
	{"pbs", words("server datastore"), words("username password fingerprint namespace"), words("backup none")},
}

// StorageTypeOf returns the type with a name, or the zero type.
func StorageTypeOf(name string) StorageType {
	return lo.FindOrElse(StorageTypes, StorageType{}, func(t StorageType) bool { return t.Name == name })
}

func storageTypeNames() (names []string) {
	for _, t := range StorageTypes {
		names = append(names, t.Name)
	}
	return names
}

// Storage is the cluster's storage configuration.
var Storage = &Resource{
	Key: "storage", Noun: "storage", Doc: "Storage", Permit: model.PermitStorage, Identity: []string{"storage"}, Required: []string{"storage", "type"}, check: checkStorage,
	Attributes: options(
		Option{Path: "storage", Type: Text, Pattern: `[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]`, Sample: `"nas"`, Doc: "Its name"},
		Option{Path: "type", Type: Text, Enum: storageTypeNames(), Class: fixed, Sample: `"nfs"`, Doc: "Its type"},
		Option{Path: "content", Type: List, Separator: ",", Enum: append(slices.Clone(anyContent), "none"), Class: live, Sample: `["images", "iso"]`, Doc: "What it may hold"},
		Option{Path: "nodes", Type: List, Separator: ",", Unordered: true, Pattern: `[A-Za-z0-9-]+`, Class: live, Sample: `["pve1"]`, Doc: "The nodes that have it; all, if not set"},
		Option{Path: "shared", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Is the same on every node (dir, lvm)"},
		Option{Path: "disable", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Turns it off"},
		Option{Path: "path", Type: Text, Pattern: absolute, Class: fixed, Sample: `"/mnt/data"`, Doc: "The folder (dir), or where it is mounted (nfs, cifs, cephfs)"},
		Option{Path: "server", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"nas.example.net"`, Doc: "The server (nfs, cifs, pbs)"},
		Option{Path: "export", Type: Text, Pattern: absolute, Class: fixed, Sample: `"/export/pve"`, Doc: "The export (nfs)"},
		Option{Path: "options", Type: Text, Pattern: `\S+`, Class: live, Sample: `"vers=4.2"`, Doc: "Mount options (nfs)"},
		Option{Path: "share", Type: Text, Class: fixed, Sample: `"pve"`, Doc: "The share (cifs)"},
		Option{Path: "domain", Type: Text, Class: live, Sample: `"OFFICE"`, Doc: "The user's domain (cifs)"},
		Option{Path: "pool", Type: Text, Pattern: `\S+`, Class: live, Sample: `"tank/guests"`, Doc: "The pool (rbd, zfspool); fixed for zfspool"},
		Option{Path: "sparse", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Thin volumes (zfspool)"},
		Option{Path: "vgname", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"data"`, Doc: "The volume group (lvm, lvmthin)"},
		Option{Path: "thinpool", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"thin"`, Doc: "The thin pool (lvmthin)"},
		Option{Path: "monhost", Type: List, Separator: " ", Class: live, Sample: `["192.0.2.11", "192.0.2.12"]`, Doc: "The monitors of an external Ceph (rbd, cephfs)"},
		Option{Path: "krbd", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Use the kernel's client (rbd)"},
		Option{Path: "namespace", Type: Text, Pattern: `\S+`, Class: live, Sample: `"lab"`, Doc: "The namespace (rbd, pbs)"},
		Option{Path: "portal", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"192.0.2.20"`, Doc: "The portal (iscsi)"},
		Option{Path: "target", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"iqn.2026-01.net.example:pve"`, Doc: "The target (iscsi)"},
		Option{Path: "datastore", Type: Text, Pattern: `\S+`, Class: fixed, Sample: `"main"`, Doc: "The datastore (pbs)"},
		Option{Path: "fingerprint", Type: Text, Pattern: `([A-Fa-f0-9]{2}:){31}[A-Fa-f0-9]{2}`, Class: live, Sample: `"` + strings.Repeat("ab:", 31) + `ab"`, Doc: "Of the server's certificate (pbs)"},
		Option{Path: "username", Type: Text, Class: live, Sample: `"backup@pbs"`, Doc: "The login (cifs, pbs, rbd, cephfs)"},
		Option{Path: "password", Type: SecretName, Class: live, Sample: `"secret:nas"`, Doc: "A secret of pvebox's config (cifs, pbs)"},
		Option{Path: "keyring", Type: SecretName, Class: live, Sample: `"secret:ceph"`, Doc: "A secret of pvebox's config (rbd, cephfs)"},
		purged,
	),
}

var expire = Option{Path: "expire", Type: Text, Pattern: `0|[1-9][0-9]{0,11}`, Default: "0", Class: live, Sample: `1893456000`, Doc: "When it ends, in seconds since 1970; 0 is never"}

// Users are accounts. Their passwords are not managed.
var Users = &Resource{
	Key: "users", Noun: "user", Doc: "Users, without their passwords", Permit: model.PermitAccess, Identity: []string{"userid"}, Required: []string{"userid"},
	Attributes: options(
		Option{Path: "userid", Type: Text, Pattern: userName, Sample: `"ops@pve"`, Doc: "The name, with its realm"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"On call"`, Doc: "A comment"},
		Option{Path: "email", Type: Text, Pattern: `\S+@\S+`, Class: live, Sample: `"ops@example.net"`, Doc: "E-mail address"},
		Option{Path: "enable", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Whether the user may log in"},
		expire,
		Option{Path: "firstname", Type: Text, Class: live, Sample: `"Night"`, Doc: "First name"},
		Option{Path: "lastname", Type: Text, Class: live, Sample: `"Shift"`, Doc: "Last name"},
		Option{Path: "groups", Type: List, Separator: ",", Unordered: true, Pattern: plainName, Class: live, Sample: `["operators"]`, Doc: "All of the user's groups; they must exist"},
		Option{Path: "keys", Type: SecretName, Class: live, Sample: `"secret:ops-keys"`, Doc: "Keys for a second factor, as a secret of pvebox's config"},
		purged,
	),
}

// Tokens are API tokens.
var Tokens = &Resource{
	Key: "tokens", Noun: "token", Doc: "API tokens; a new one's secret is saved in `secrets_dir`", Permit: model.PermitAccess,
	Identity: []string{"userid", "tokenid"}, Joiner: "!", Required: []string{"userid", "tokenid"},
	Attributes: options(
		Option{Path: "userid", Type: Text, Pattern: userName, Sample: `"ops@pve"`, Doc: "Its user"},
		Option{Path: "tokenid", Type: Text, Pattern: tokenName, Sample: `"ci"`, Doc: "Its name"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"Deploys"`, Doc: "A comment"},
		Option{Path: "privsep", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "`false` gives it all that its user may do"},
		expire,
		purged,
	),
}

// ACLs are grants: one role, for one user, token or group, on one path.
var ACLs = &Resource{
	Key: "acls", Noun: "grant", Doc: "Grants of one role on one path", Permit: model.PermitAccess,
	Identity: []string{"path", "userid", "group", "role"}, Joiner: " ", Required: []string{"path", "role"}, check: checkACL,
	Attributes: options(
		Option{Path: "path", Type: Text, Pattern: `/[A-Za-z0-9_./-]*`, Sample: `"/pool/shop"`, Doc: "What it is granted on"},
		Option{Path: "userid", Type: Text, Pattern: userName + `(!` + tokenName + `)?`, Sample: `"ops@pve"`, Doc: "A user, or a token as `user@realm!name`; not with `group`"},
		Option{Path: "group", Type: Text, Pattern: plainName, Sample: `"operators"`, Doc: "A group; not with `userid`"},
		Option{Path: "role", Type: Text, Pattern: plainName, Sample: `"PVEVMUser"`, Doc: "The role"},
		Option{Path: "propagate", Type: Bool, Default: "1", Class: live, Sample: `false`, Doc: "Whether it holds below the path too"},
		purged,
	),
}

func checkStorage(e *Entry) error {
	if e.Purged() {
		return nil
	}
	t := StorageTypeOf(e.Values["type"])
	for _, name := range sortedKeys(e.Values) {
		if !t.Takes(name) {
			return fmt.Errorf("a storage of type %s has no %s; take it out", t.Name, name)
		}
	}
	for _, content := range SplitList(e.Values["content"]) {
		// Proxmox would drop it without a word.
		if !slices.Contains(t.Content, content) {
			return fmt.Errorf("a storage of type %s cannot hold %s; choose from %s", t.Name, content, strings.Join(t.Content, ", "))
		}
	}
	return nil
}

func checkACL(e *Entry) error {
	if (e.Values["userid"] == "") == (e.Values["group"] == "") {
		return errors.New("a grant is for a userid or for a group; give exactly one")
	}
	e.Values["path"] = path.Clean(e.Values["path"])
	return nil
}

package cluster

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/backupjob"
	"pvebox/internal/resource/firewall"
	"pvebox/internal/resource/intent"
)

// exporter is a cluster's resources as they were read, whatever it inherits.
type exporter struct {
	out resource.Export
}

func (x exporter) Traits() model.Traits { return model.Traits{Name: x.out.Key.ID()} }

func (x exporter) Export(json.RawMessage) resource.Export { return x.out }

// exported says where each kind is listed, and gives an entry of that list the
// attributes' names. An entry that becomes nil is not exported.
var exported = []struct {
	kind   *intent.Resource
	list   func(*observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index]
	rename func(id string, have proxmox.Config) proxmox.Config
}{
	{intent.Pools, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.Pools }, nil},
	{intent.Storage, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.StorageConfigs }, exportedStorage},
	{intent.HARules, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.HARules }, exportedHARule},
	{intent.Users, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.Accounts }, exportedUser},
	{intent.Tokens, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.Accounts }, exportedToken},
	{intent.ACLs, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.Grants }, exportedGrant},
	{intent.SecurityGroups, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.SecurityGroups }, firewall.ExportedGroup},
	{intent.BackupJobs, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.BackupOptions }, backupjob.Export},
	{intent.Zones, func(f *observe.ProxmoxFacts) *observe.Lookup[observe.None, proxmox.Index] { return f.Zones }, exportedZone},
}

func exportedStorage(_ string, have proxmox.Config) proxmox.Config {
	delete(have, "digest")
	if !intent.StorageTypeOf(have["type"]).Takes("shared") {
		delete(have, "shared") // It follows from the type.
	}
	return have
}

func exportedUser(id string, have proxmox.Config) proxmox.Config {
	if strings.Contains(id, "!") || id == "root@pam" {
		return nil
	}
	return lo.OmitByKeys(have, []string{"tokens", "realm-type", "totp-locked", "tfa-locked-until"})
}

func exportedToken(id string, have proxmox.Config) proxmox.Config {
	user, _, isToken := strings.Cut(id, "!")
	if have["userid"] = user; !isToken {
		return nil
	}
	return have
}

func exportedGrant(_ string, have proxmox.Config) proxmox.Config {
	subject := "userid"
	if have["type"] == "group" {
		subject = "group"
	}
	return proxmox.Config{"path": have["path"], subject: have["ugid"], "role": have["roleid"], "propagate": have["propagate"]}
}

func exportedZone(id string, have proxmox.Config) proxmox.Config {
	have["zone"] = id
	return have
}

// newExporter reads all that the credential may see.
func newExporter(o *resource.Object) exporter {
	out, all := resource.Export{Key: o.Key}, intent.Object{}
	for _, e := range exported {
		index, err := e.list(o.Plan.Live).Get(observe.None{})
		if err != nil {
			out.Lacks(e.kind.Key, "not read: "+err.Error())
		}
		var entries []intent.Object
		for _, id := range slices.Sorted(maps.Keys(index)) {
			have := maps.Clone(index[id])
			if e.rename != nil {
				have = e.rename(id, have)
			}
			if entry := exportEntry(&out, e.kind, e.kind.Key+"."+id, have); entry != nil {
				if entries = append(entries, entry); e.kind == intent.SecurityGroups {
					firewall.ExportGroupRules(o.Plan, &out, id, entry)
				}
			}
		}
		if entries != nil {
			all[e.kind.Key] = intent.JSON(entries)
		}
	}
	if len(all) > 0 {
		out.Resources = intent.JSON(all)
	}
	return exporter{out}
}

// exportEntry returns an entry that the parser takes, or nil, and notes its gaps.
func exportEntry(out *resource.Export, kind *intent.Resource, name string, have proxmox.Config) intent.Object {
	if have == nil {
		return nil
	}
	entry, unsaid := kind.Write(have)
	for _, attribute := range slices.Sorted(maps.Keys(entry)) {
		if kind == intent.Storage && !intent.StorageTypeOf(have["type"]).Takes(attribute) {
			delete(entry, attribute)
			unsaid = append(unsaid, attribute)
		}
	}
	if _, problems := intent.ParseCluster(intent.At(kind.Key, intent.JSON([]intent.Object{entry})), ""); problems != nil {
		out.Lacks(name, resource.Unsayable)
		return nil
	}
	for _, attribute := range unsaid {
		out.Lacks(name+"."+attribute, resource.Unsayable)
	}
	switch {
	case kind == intent.Zones:
		out.Lacks(name+".vlan_group", "a zone's vnets and subnets come from tagged VLANs and prefixes; name their VLAN group")
	case kind == intent.Tokens:
		out.Lacks(name+".secret", "Proxmox never gives it back; a token that is made anew gets another")
	case kind == intent.Users && strings.HasSuffix(have["userid"], "@pve"):
		out.Lacks(name+".password", "Proxmox never gives it back, and pvebox sets none")
	case kind == intent.Storage && have["username"] != "":
		out.Lacks(name+".password", "Proxmox never gives a password or keyring back; name it as secret:NAME")
	}
	if have["groups"]+have["group"] != "" {
		out.Lacks(name+".group", "pvebox creates no groups; they must exist")
	}
	return entry
}

package doctor

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Privilege is some of Proxmox's privileges on one path.
type Privilege struct {
	// Words of push.allow call for it. With none, the mirror does.
	Words []model.Permit
	// Names are separated by spaces. On8 replaces them on Proxmox 8.
	Names, On8 string
	Path       string
	// Only, if set, is the one feature that needs it. It is then not granted unasked.
	Only string
}

func words(permits ...model.Permit) []model.Permit { return permits }

var (
	editing  = words(model.PermitConfigure, model.PermitCreate)
	creating = words(model.PermitCreate)
)

const nodesPath = "/nodes"

// Privileges is all that pvebox asks of Proxmox.
var Privileges = []Privilege{
	{Names: "Sys.Audit", Path: "/"},
	{Names: "VM.Audit", Path: "/vms"},
	{Names: "VM.GuestAgent.Audit", On8: "VM.Monitor", Path: "/vms"},
	{Names: "Pool.Audit", Path: "/pool"},
	{Names: "SDN.Audit", Path: "/sdn"},
	{Words: editing, Path: "/vms",
		Names: "VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options"},
	{Words: editing, Names: "Datastore.Audit Datastore.AllocateSpace", Path: "/storage"},
	{Words: editing, Names: "SDN.Use", Path: "/sdn"},
	{Words: words(model.PermitPower, model.PermitReboot, model.PermitCreate, model.PermitDestroy), Names: "VM.PowerMgmt", Path: "/vms"},
	{Words: words(model.PermitCreate, model.PermitDestroy), Names: "VM.Allocate", Path: "/vms"},
	{Words: creating, Names: "VM.Clone", Path: "/vms"},
	{Words: words(model.PermitMigrate), Names: "VM.Migrate", Path: "/vms"},
	{Words: words(model.PermitNodeNetwork, model.PermitNode), Names: "Sys.Modify", Path: nodesPath},
	{Words: words(model.PermitNode), Names: "Sys.AccessNetwork", Path: nodesPath},
	{Words: words(model.PermitNode), Names: "Datastore.AllocateTemplate", Path: "/storage"},
	{Words: words(model.PermitNode, model.PermitStorage), Names: "Datastore.Audit Datastore.Allocate", Path: "/storage"},
	{Words: words(model.PermitAccess), Names: "Pool.Allocate", Path: "/pool"},
	{Words: words(model.PermitAccess), Names: "User.Modify Realm.AllocateUser", Path: "/access"},
	{Words: words(model.PermitAccess), Names: "Permissions.Modify", Path: "/"},

	{Words: editing, Names: "Pool.Allocate", Path: "/pool", Only: "changing a guest's pool"},
	{Words: words(model.PermitConfigure), Names: "VM.Allocate", Path: "/vms", Only: "changing a guest's pool, or a container's nesting"},
	{Words: words(model.PermitDestroy), Names: "VM.Config.Options", Path: "/vms", Only: "the mark that proves a guest's wait; without it, each destroy needs accepting"},
	{Words: editing, Names: "Sys.Modify", Path: "/", Only: "a VM's startup order, registered tags, and a new privileged container"},
	{Words: creating, Names: "VM.Migrate", Path: "/vms", Only: "cloning from another node's local storage"},
	{Words: creating, Names: "Sys.AccessNetwork", Path: nodesPath, Only: "downloading an image"},
	{Words: creating, Names: "Datastore.AllocateTemplate Datastore.Allocate", Path: "/storage", Only: "images, and the ISOs that carry cloud-init packages"},
	{Words: creating, Names: "VM.Snapshot VM.GuestAgent.FileRead", On8: "VM.Snapshot", Path: "/vms", Only: "a definition's snapshot"},
}

// On lists the privileges by their names in a major release.
func (p Privilege) On(major int) []string {
	if major < 9 && p.On8 != "" {
		return strings.Fields(p.On8)
	}
	return strings.Fields(p.Names)
}

// Applies reports whether a list of allowed pushes calls for the privilege.
func (p Privilege) Applies(allow []model.Permit) bool {
	return p.Words == nil || slices.ContainsFunc(p.Words, func(word model.Permit) bool { return slices.Contains(allow, word) })
}

// reach says whether a privilege is held on all of the path, or on some part.
func (p Privilege) reach(held proxmox.Privileges, name string) (all, part bool) {
	if p.Path == "/" {
		return held.Has("/", name), false
	}
	for path, names := range held {
		_, has := names[name]
		part = part || has && (strings.HasPrefix(path, p.Path+"/") || p.Path == "/vms" && strings.HasPrefix(path, "/pool/"))
	}
	return held.Has(p.Path+"/*", name), part
}

// Proxmox refuses a role whose name begins with "pve", in any letter case.
const (
	role     = "NetBoxSync"
	nodeRole = "NetBoxSyncNodes"
)

// Setup returns the commands that make a user and a token with just what a list
// of allowed pushes needs.
func Setup(major int, allow []model.Permit) []string {
	const user = "pvebox@pve"
	commands := []string{"pveum user add " + user}
	commands = append(commands, grant(major, allow, "--users "+user, "pveum role add %")...)
	return append(commands, "pveum user token add "+user+" sync --privsep 0")
}

// repair returns the commands that give the same to an identity that exists.
func repair(major int, allow []model.Permit, identity string) []string {
	user, _, isToken := strings.Cut(identity, "!")
	who := "--users " + model.ShellWord(user)
	if isToken {
		who += " --tokens " + model.ShellWord(identity)
	}
	return grant(major, allow, who, "pveum role add %", "pveum role modify % --append 1")
}

// grant writes each role with the first of some commands that works, and hands it out.
func grant(major int, allow []model.Permit, who string, ways ...string) []string {
	var everywhere, onNodes []string
	for _, p := range Privileges {
		switch {
		case !p.Applies(allow) || p.Only != "":
		case p.Path == nodesPath:
			// On the root, Sys.Modify would also allow editing roles.
			onNodes = append(onNodes, p.On(major)...)
		default:
			everywhere = append(everywhere, p.On(major)...)
		}
	}
	write := func(role string, names []string) string {
		slices.Sort(names)
		var tries []string
		for _, way := range ways {
			tries = append(tries, strings.Replace(way, "%", role, 1)+" --privs "+strings.Join(slices.Compact(names), ","))
		}
		return strings.Join(tries, " || ")
	}
	commands := []string{write(role, everywhere), "pveum acl modify / " + who + " --roles " + role}
	if onNodes != nil {
		// A deeper grant replaces what is inherited, so it repeats the first role.
		commands = append(commands, write(nodeRole, onNodes), "pveum acl modify "+nodesPath+" "+who+" --roles "+role+","+nodeRole)
	}
	return commands
}

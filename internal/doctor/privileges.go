package doctor

import (
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/kinds"
)

const nodesPath = "/nodes"

// reach says whether a privilege is held on all of the path, or on some part.
func reach(p resource.Privilege, held proxmox.Privileges, name string) (all, part bool) {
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
	for _, p := range kinds.Privileges() {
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
		privileges := " --privs " + strings.Join(set(names), ",")
		tries := lo.Map(ways, func(way string, _ int) string { return strings.Replace(way, "%", role, 1) + privileges })
		return strings.Join(tries, " || ")
	}
	commands := []string{write(role, everywhere), "pveum acl modify / " + who + " --roles " + role}
	if onNodes != nil {
		// A deeper grant replaces what is inherited, so it repeats the first role.
		commands = append(commands, write(nodeRole, onNodes), "pveum acl modify "+nodesPath+" "+who+" --roles "+role+","+nodeRole)
	}
	return commands
}

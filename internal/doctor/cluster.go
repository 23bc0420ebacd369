package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/kinds"
)

// clusterExam checks one Proxmox cluster.
type clusterExam struct {
	findings
	config   config.Cluster
	snapshot *proxmox.Snapshot
}

func (e *clusterExam) run(ctx context.Context) {
	client, standing := e.reach(ctx)
	if client == nil {
		return
	}
	e.checkTLS(e.config.Proxmox.URLs[0], e.config.Proxmox.Insecure, "set ca_file to a copy of /etc/pve/pve-root-ca.pem, in place of insecure")
	if major := standing.Version.Major; major != 8 && major != 9 {
		e.say(Warning, "version", "pvebox is written for Proxmox VE 8 and 9", "read the plan closely before the first sync")
	}
	if e.checkPrivileges(standing); e.failed() {
		return
	}
	var err error
	if e.snapshot, err = client.Survey(ctx); err != nil {
		e.tell(Failed, "cluster", err.Error())
		return
	}
	e.checkExpiry(e.snapshot.TokenExpiry)
	e.checkMembers()
}

// reach tries each URL on its own: a spare one is otherwise first used on the day it is needed.
func (e *clusterExam) reach(ctx context.Context) (working *proxmox.Client, standing proxmox.Standing) {
	pve := e.config.Proxmox
	var faults []error
	for _, url := range e.config.Proxmox.URLs {
		pve.URLs = []string{url}
		client := proxmox.New(proxmox.Options{Access: pve})
		found, err := client.Standing(ctx)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		e.say(OK, "reach", fmt.Sprintf("Proxmox VE %s at %s, as %s", found.Version, url, found.Identity), "")
		if working == nil {
			working, standing = client, found
		}
	}
	level := Warning
	if working == nil {
		level = Failed
	}
	for _, err := range faults {
		e.tell(level, "reach", err.Error())
	}
	return working, standing
}

func (e *clusterExam) checkPrivileges(s proxmox.Standing) {
	settings := &e.config.Settings
	var missing, partial, extras []string
	var facts, options []resource.Privilege
	for _, p := range kinds.Privileges() {
		if p.Facts != "" {
			facts = append(facts, p)
		}
		if p.Facts != "" || !p.Applies(settings.Push.Allow) {
			continue
		}
		for _, name := range p.On(s.Version.Major) {
			switch all, part := reach(p, s.Privileges, name); {
			case all, p.Only != "" && (part || slices.Contains(missing, name)):
			case name == s.Version.AgentPrivilege() && settings.Skips("addresses"):
			case p.Only != "" && p.Words == nil:
				options = append(options, p)
			case p.Only != "":
				extras = append(extras, name)
			case part:
				partial = append(partial, name)
			default:
				missing = append(missing, name)
			}
		}
	}
	purpose := "a mirror"
	if len(settings.Push.Allow) > 0 {
		purpose += fmt.Sprintf(" and push.allow %v", settings.Push.Allow)
	}
	commands := repair(s.Version.Major, settings.Push.Allow, s.Identity)
	switch {
	case missing != nil:
		fix := "run these as root on a node"
		if len(settings.Push.Allow) > 0 {
			fix = "take words out of push.allow ([] makes a pure mirror), or " + fix
		}
		e.add(Check{Name: "privileges", Level: Failed, Detail: s.Identity + " lacks privileges for " + purpose, Missing: set(missing), Fix: fix, Commands: commands})
	case partial != nil:
		e.add(Check{Name: "privileges", Level: Warning, Detail: "these are held only on some objects, and the others are out of reach",
			Missing: set(partial), Fix: "if that is not meant, run these as root on a node", Commands: commands})
	default:
		e.say(OK, "privileges", "all that is needed for "+purpose, "")
	}
	if extras != nil {
		e.add(Check{Name: "extra privileges", Level: Note, Detail: "a few kinds of push need more, such as pools, downloads and snapshots",
			Missing: set(extras), Fix: "grant those that you use; docs/permissions.md says what each is for"})
	}
	for _, p := range options {
		e.add(Check{Name: "optional privilege", Level: Note, Detail: "not allowed: " + p.Only,
			Missing: p.On(s.Version.Major), Fix: "if you want that, grant it on " + p.Path})
	}
	for _, p := range facts {
		if !settings.Skips(string(p.Facts)) {
			e.checkFacts(s, p, commands)
		}
	}
}

// checkFacts names what a group of facts lacks. That never fails: a pass does without.
func (e *clusterExam) checkFacts(s proxmox.Standing, p resource.Privilege, commands []string) {
	lacking := func(p resource.Privilege) []string {
		return slices.DeleteFunc(p.On(s.Version.Major), func(name string) bool {
			all, part := reach(p, s.Privileges, name)
			return all || part
		})
	}
	missing := lacking(p)
	if len(missing) == 0 || p.Or != nil && len(lacking(*p.Or)) == 0 {
		return
	}
	check := Check{Name: string(p.Facts), Level: Warning, Detail: "these facts are left empty", Missing: missing,
		Fix: fmt.Sprintf("add %s to skip, or run these as root on a node", p.Facts), Commands: commands}
	if p.Only != "" {
		check.Level, check.Detail, check.Commands = Note, "not allowed: "+p.Only, nil
		check.Fix = "if you want that, read Facts in docs/permissions.md, and grant it on " + p.Path
	}
	e.add(check)
}

func set(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (e *clusterExam) checkMembers() {
	s := e.snapshot
	offline := lo.FilterMap(s.Nodes, func(node *proxmox.Node, _ int) (string, bool) { return node.Name, !node.Online })
	switch {
	case !s.Quorate:
		e.say(Warning, "cluster", s.Name+" has no quorum, so nothing is pushed or orphaned", "see pvecm status")
	case len(offline) > 0:
		e.say(Warning, "cluster", "offline: "+some(offline), "their guests are left as they are until they return")
	default:
		e.say(OK, "cluster", fmt.Sprintf("%s; nodes: %d, guests: %d", s.Name, len(s.Nodes), len(s.Guests)), "")
	}
}

// findRow warns of a cluster that NetBox has under another name, all of whose
// guests would get second rows.
func (e *clusterExam) findRow(ctx context.Context, nb *netBoxExam) {
	name := cmp.Or(e.config.Settings.Name, e.snapshot.Name)
	if row, _, err := cluster.Find(nb.catalog, name); row != nil || err != nil {
		return
	}
	names := lo.FilterMap(e.snapshot.Guests, func(g *proxmox.Guest, _ int) (string, bool) { return g.Name, g.Name != "" })
	vms, err := netbox.ListBy[struct {
		netbox.Row
		Cluster netbox.Link `json:"cluster"`
	}](ctx, nb.client, netbox.VMs, nil, "name__ie", names)
	if err != nil {
		e.tell(Failed, "takeover", err.Error())
	}
	var homes []string
	for _, vm := range vms {
		if vm.State == nil && vm.Cluster.ID != 0 {
			homes = append(homes, fmt.Sprintf("%q", vm.Cluster.Name))
		}
	}
	if homes != nil {
		e.say(Warning, "takeover", fmt.Sprintf("NetBox has no cluster %q, but rows named like its guests are in %s", name, strings.Join(set(homes), " and ")),
			"if that is this cluster, give its name as name in pvebox's config, or every guest gets a second row")
	}
}

func (e *clusterExam) judgePlan(plan *model.Report) {
	if plan.Error != "" {
		e.tell(Failed, "plan", plan.Error)
		return
	}
	for _, unread := range plan.Unread {
		e.tell(Warning, "plan", "not read: "+unread.What+": "+unread.Reason)
	}
	held := slices.DeleteFunc(slices.Clone(plan.Holds), func(h model.Hold) bool { return h.Status.Healthy() })
	if len(held) > 0 || plan.Guard != nil {
		e.say(Warning, "plan", "a pass would hold some of its changes", "run: pvebox plan")
	} else {
		e.say(OK, "plan", fmt.Sprintf("changes in the next pass: %d", len(plan.Changes)), "")
	}
}

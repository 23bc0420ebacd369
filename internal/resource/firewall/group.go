package firewall

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

const groupsPath = "/cluster/firewall/groups"

func groupThing(name string) resource.Thing {
	return resource.Thing{Kind: intent.SecurityGroups.Noun, Name: name}
}

// group is one entry of a cluster's security_groups.
type group struct {
	list  *declared.List
	entry intent.Entry
}

// GroupItem pairs an entry of security_groups with Proxmox.
func GroupItem(l *declared.List, e intent.Entry) declared.Item {
	g, name := group{l, e}, e.ID()
	existing, err := l.Plan.Live.SecurityGroups.Get(observe.None{})
	it := declared.Item{Entry: e, Thing: groupThing(name), Have: existing[name], Unread: err, Remove: g.remove}
	it.Create = func(params proxmox.Params) (resource.Request, error) {
		params["group"] = name
		return resource.Request{Kind: declared.Create, Line: e.Field(), Write: proxmox.Post(groupsPath, params)}, nil
	}
	it.Update = func(params proxmox.Params) (resource.Request, error) {
		// Proxmox edits a group by renaming it to its own name.
		params["group"], params["rename"], params["digest"] = name, name, it.Have["digest"]
		return resource.Request{Kind: declared.Update, Write: proxmox.Post(groupsPath, params)}, nil
	}
	if e.Has("rules") {
		it.Then = func() { g.mergeRules(it.Have != nil) }
		g.mayChangeUnread(err)
	}
	return it
}

// mayChangeUnread keeps guests from relying on the group's rules after a read that has failed for now.
func (g group) mayChangeUnread(err error) {
	if _, passes := errors.AsType[*resource.HoldError](resource.Unreadable(err)); passes && !g.entry.Purged() {
		g.changes()
	}
}

func (g group) changes() { g.list.Plan.Missing = append(g.list.Plan.Missing, newRules(g.entry.ID())) }

func (g group) field() field { return field{name: g.entry.Field() + ".rules"} }

// mergeRules keeps guests from joining a group until that has its rules.
func (g group) mergeRules(exists bool) {
	l, f := g.list, g.field()
	l.Own(f.name, f.name+ownSuffix)
	if !exists && !slices.ContainsFunc(l.Requests, func(r resource.Request) bool { return r.Makes == groupThing(g.entry.ID()) }) {
		return
	}
	agreed, err := g.merge(f, exists)
	if err != nil {
		l.HoldFor(f.name, err)
	}
	if exists && !agreed {
		l.Plan.Missing = append(l.Plan.Missing, groupThing(g.entry.ID()))
	}
}

func (g group) merge(f field, exists bool) (agreed bool, err error) {
	l, key := g.list, resource.IntentPrefix+f.name
	have, want := proxmox.RuleList{Of: proxmox.GroupRules(g.entry.ID())}, rulesOf(g.entry.Nested[fieldRules])
	if len(want) > intent.MaxRules {
		return false, intent.ErrTooManyRules
	}
	if want = Own(want); !exists {
		l.Row.SetBase(key, model.Pair{}) // A new group has none.
	} else if have, err = l.Plan.Live.RuleLists.Get(have.Of); err != nil {
		l.Partial = true
		l.Skip(g.entry.Field())
		g.mayChangeUnread(err)
		return false, resource.Unreadable(err)
	}
	f.have, f.want, f.fingerprint = describeAll(shown(have.Rules, want)), describeAll(want), ruleFingerprint(have.Rules)
	asked := f.merge(l.Row, func() error {
		g.request(f, GroupSteps(have, want), lo.Ternary(exists, plan.AltersResource, plan.AddsResource))
		return nil
	})
	if asked {
		g.changes()
	}
	remarkOnRules(l.Object, f.name, have.Rules, want)
	return l.Row.Next.Base[key] == model.Agreed(f.have, f.want), nil
}

func (g group) request(f field, steps []Step, risk plan.Risk) {
	part := g.entry.Field()
	for _, step := range steps {
		r := f.request(g.list.Object, step)
		if r.Line, r.Risk, r.Stops = part, risk, g.entry.Purged(); !r.Prepares {
			r.Change.Part, r.Change.Fields[0].Name = g.entry.String(), fieldRules
		}
		g.list.Requests = append(g.list.Requests, g.list.For(part, model.Hash(part, step.kind, step.subject), r))
	}
}

// remove empties a group, as Proxmox demands, and then deletes it.
func (g group) remove() (resource.Request, error) {
	have, err := g.list.Plan.Live.RuleLists.Get(proxmox.GroupRules(g.entry.ID()))
	if err != nil {
		return resource.Request{}, resource.Unreadable(err)
	}
	if theirs := slices.DeleteFunc(slices.Clone(have.Rules), isOwn); len(theirs) > 0 {
		return resource.Request{}, fmt.Errorf("it is not purged, since people have made rules in it; ask an operator to delete those in Proxmox: %s", describeAll(theirs))
	}
	if err := g.checkUnused(); err != nil {
		return resource.Request{}, err
	}
	g.request(g.field(), GroupSteps(have, nil), plan.AltersResource)
	return resource.Request{Kind: declared.Delete, Line: g.entry.Field(), Write: proxmox.Delete(string(have.Of), nil)}, nil
}

// checkUnused proves that no rule names the group, which Proxmox does not check.
func (g group) checkUnused() error {
	p := g.list.Plan
	if !p.Proxmox.Privileges.Has("/vms", "VM.Audit") {
		return g.list.Lacks("VM.Audit", "/vms")
	}
	users := []lo.Entry[string, proxmox.RulesOf]{{Key: "the cluster's firewall", Value: proxmox.ClusterRules}}
	for _, node := range p.Proxmox.Nodes {
		users = append(users, lo.Entry[string, proxmox.RulesOf]{Key: "the node " + node.Name, Value: proxmox.NodeRules(node.Name)})
	}
	for _, guest := range p.Proxmox.Guests {
		users = append(users, lo.Entry[string, proxmox.RulesOf]{Key: string(model.GuestKey(guest.Kind, guest.VMID)), Value: guest.Ref().Rules()})
	}
	var unread error
	for _, user := range users {
		list, err := p.Live.RuleLists.Get(user.Value)
		if err != nil {
			unread = resource.Holdf(model.Waiting, "it is not purged while the rules of %s, which may name it, cannot be read: %s", user.Key, err.Error())
		}
		if slices.ContainsFunc(list.Rules, func(r proxmox.Rule) bool { return r.Type == proxmox.GroupRule && r.Action == g.entry.ID() }) {
			return fmt.Errorf("it is not purged, since a rule of %s names it; take that out first", user.Key)
		}
	}
	return unread
}

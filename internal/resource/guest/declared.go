package guest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/push"
)

// This file ties a guest to what nodes and clusters declare: it waits for what
// it needs of that, and may declare a config drive itself.

// driveBase starts the names of a config drive's baselines.
var driveBase = resource.IntentPrefix + intent.GuestConfigDrive.Key

// configDriveSteps puts the VM's config drive on its node, or purges it.
func (g *requester) configDriveSteps() []step {
	if g.intent.ConfigDrive == nil {
		return nil
	}
	list := declared.On(push.NewQueue(g.Object, g.tasks.watch), g.pve.Node)
	from, missing := len(g.Desired), len(g.Plan.Missing)
	for _, e := range g.intent.ConfigDrive {
		list.File(e, nil)
	}
	if g.Desired = g.Desired[:from]; len(list.Requests) > 0 {
		// The upload leads the guest's other requests, so they need not wait for it by name.
		g.Plan.Missing = g.Plan.Missing[:missing]
	}
	for i := range list.Requests {
		r := &list.Requests[i]
		r.Target, r.Label, r.Risk, r.Leads, r.Needs, r.Removes = r.Hash, "", plan.Disturbs, true, nil, resource.Thing{}
		if g.Tenant != nil {
			r.Barred = g.Tenant.Refuse("write files on a node", "take "+intent.GuestConfigDrive.Key+" out of the config context")
		}
	}
	return list.Requests
}

// awaitedThing is a reason to wait if one of some names is that of a thing which is
// declared, but not there yet. A file may be named in any way that a source can.
func (g *requester) awaitedThing(node string, named needs) error {
	thing, waits := g.Plan.Awaited(node, func(t resource.Thing) bool {
		return slices.ContainsFunc(named[t.Kind], func(name string) bool {
			file := path.Base(t.Name)
			return name == t.Name || t.Kind == resource.ThingFile && (name == file || name == strings.TrimSuffix(file, path.Ext(file)) || isRelease(file, name))
		})
	})
	if !waits {
		return nil
	}
	return resource.Holdf(model.Waiting, "for %s", thing.String())
}

// needs lists names by the kind of thing that they may stand for.
type needs map[string][]string

func (n needs) add(kind string, names ...string) { n[kind] = append(n[kind], names...) }

// volume adds a file or disk, and its storage.
func (n needs) volume(name string) {
	n.add(resource.ThingFile, name)
	if storage, _, isVolume := strings.Cut(name, ":"); isVolume {
		n.add(resource.ThingStorage, storage)
	}
}

// buildNeeds are all that a staged row names.
func (g *requester) buildNeeds(s source) needs {
	n := needs{}
	n.add(resource.ThingPool, g.vm.Custom[netbox.FieldPool])
	if s.way != byClone {
		n.volume(s.name)
	}
	for _, e := range g.intent.ConfigDrive {
		n.add(resource.ThingStorage, e.Values["storage"])
	}
	for _, setting := range g.intent.Settings {
		if setting.Name == "storage" || strings.HasSuffix(setting.Name, ".storage") {
			n.add(resource.ThingStorage, setting.Value)
		} else if strings.HasSuffix(setting.Name, ".iso") && !setting.IsDirective() {
			n.volume(setting.Value)
		}
	}
	for _, disk := range g.vm.Disks {
		n.add(resource.ThingStorage, model.Clean(disk.Custom[netbox.FieldStorage]))
	}
	usual := cmp.Or(g.intent.Text("bridge"), "vmbr0")
	for _, port := range g.vm.Ports {
		n.add(resource.ThingBridge, cmp.Or(model.Clean(port.Custom[netbox.FieldBridge]), usual))
	}
	if len(g.vm.Ports) == 0 {
		n.add(resource.ThingBridge, usual)
	}
	return n
}

// editNeeds are all that the next edit newly names.
func (g *requester) editNeeds() needs {
	n, e := needs{}, &g.edit
	if e.repool {
		n.add(resource.ThingPool, e.pool)
	}
	for _, key := range e.keys() {
		if nicSlot.MatchString(key) {
			n.add(resource.ThingBridge, e.props(e.config, key, "").Get("bridge"))
		} else if key != "description" {
			n.volume(declared.Volumes(e.config[key])[0])
		}
	}
	return n
}

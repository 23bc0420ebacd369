package kinds

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

const (
	targetKey = "replication.target"

	// The kinds of request. They are stored in rows, so their names are fixed.
	addReplica    = "add replication"
	editReplica   = "edit replication"
	removeReplica = "remove replication"
)

var replicas = resource.Kind{
	Name: "replication job", Doc: "The jobs that copy a guest's disks to other nodes", Permits: words(model.PermitReplication),
	Privileges: []resource.Privilege{
		{Words: words(model.PermitReplication), Names: "VM.Replicate", Path: "/vms", Major: 9},
		{Words: words(model.PermitReplication), Names: "Datastore.Allocate", Path: "/storage", Major: 8},
	},
	Service: &resource.Service{Key: intent.Replication, Plan: planReplicas, Export: exportReplicas},
}

// jobOptions are the keys that each of a guest's jobs has alike.
var jobOptions = []string{"schedule", "rate", "disable"}

// replicated is a guest with its jobs.
type replicated struct {
	*resource.Guest
	// jobs leaves out those that Proxmox is removing.
	jobs, removing []proxmox.Replica
}

func readReplicas(g *resource.Guest) (replicated, error) {
	r := replicated{Guest: g}
	if g.Unbuilt {
		return r, nil
	}
	all, err := g.Plan.Live.Replicas.Get(observe.None{})
	r.removing, r.jobs = lo.FilterReject(all[g.Proxmox.VMID], func(job proxmox.Replica, _ int) bool { return job.Removing })
	for i, job := range r.jobs {
		// After a failover the guest's new node turns the job around, but only when it next looks.
		if job.Target == g.Proxmox.Node && job.Config["source"] != "" {
			r.jobs[i].Target = job.Config["source"]
		}
	}
	return r, err
}

func targetsOf(jobs []proxmox.Replica) []string {
	return lo.Map(jobs, func(job proxmox.Replica, _ int) string { return job.Target })
}

func sortedList(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), ",") }

func planReplicas(g *resource.Guest) {
	r, err := readReplicas(g)
	if !g.CouldRead(err) {
		return
	}
	kept := r.jobs
	if g.Wanted.Purged() || g.Wanted.Has("target") {
		kept = r.mergeTargets()
	} else if len(kept) == 0 {
		g.Remark("replication", "the guest has no replication job; name a target in the config context")
	}
	r.mergeOptions(kept)
}

// mergeTargets returns the jobs that stay. A migration to a target turns that job
// around, so while the guest is on a target, a job to any other node stands for it.
func (r replicated) mergeTargets() (kept []proxmox.Replica) {
	list, unknown := r.Plan.SpellNodes(r.Wanted.Values["target"])
	want, here := intent.SplitList(list), r.Proxmox.Node
	kept, surplus := lo.FilterReject(r.jobs, func(job proxmox.Replica, _ int) bool { return slices.Contains(want, job.Target) })
	have := targetsOf(kept)
	if slices.Contains(want, here) && len(r.jobs) > 0 {
		if have = lo.Union(have, []string{here}); len(surplus) > 0 {
			kept, surplus = append(kept, surplus[0]), surplus[1:]
		}
	}
	r.MergeKey(targetKey, sortedList(slices.Concat(have, targetsOf(surplus))), list, func() error {
		missing := lo.Without(want, append(have, here)...)
		switch {
		case unknown != nil:
			return unknown
		case len(missing) > 0:
			return r.add(missing)
		case len(surplus) > 0:
			return r.remove(surplus, kept)
		}
		return errors.New("the guest is on " + here + " itself; name another node, or list both, so that each stands in for the other")
	})
	r.tellLast(0, targetKey)
	return kept
}

func (r replicated) add(targets []string) error {
	if busy := lo.Intersect(targets, targetsOf(r.removing)); len(busy) > 0 {
		return resource.Holdf(model.Waiting, "Proxmox is still removing the last job to %s; the new one follows", busy[0])
	}
	params, change := proxmox.Params{}, model.Change{}
	for _, name := range jobOptions {
		if value := r.Wanted.Values[name]; value != "" {
			params[name], change.Fields = value, append(change.Fields, model.FieldChange{Name: "replication." + name, New: value})
		}
	}
	taken := slices.Concat(r.jobs, r.removing)
	for _, target := range targets {
		job := r.Proxmox.Ref().NewReplica(target, taken)
		taken = append(taken, job)
		// The disks must be there, and the guest on its node.
		r.request(resource.Request{Kind: addReplica, Target: target, Write: job.Create(params), Change: change, Follows: true}, targetKey)
	}
	return nil
}

// remove deletes jobs with their copies, but not before each job that replaces them has made one.
func (r replicated) remove(surplus, kept []proxmox.Replica) error {
	for _, job := range kept {
		states, err := r.Plan.Live.ReplicaStates.Get(r.Proxmox.Node)
		if err != nil {
			return resource.Unreadable(err)
		}
		if states[job.ID].Int("last_sync") == 0 {
			return resource.Holdf(model.Waiting, "the job to %s goes once the one to %s has made its first copy", surplus[0].Target, job.Target)
		}
	}
	for _, job := range surplus {
		change := model.Change{Note: "the job is deleted, with its copy there"}
		r.request(resource.Request{Kind: removeReplica, Target: job.Target, Write: job.Remove(), Change: change, Follows: true, Stops: true}, targetKey)
	}
	return nil
}

func (r replicated) mergeOptions(jobs []proxmox.Replica) {
	if len(jobs) == 0 {
		for _, name := range jobOptions {
			r.ForgetKey("replication." + name) // A new job gets them as it is made.
		}
		return
	}
	changed, names := map[string]proxmox.Params{}, []string(nil)
	for _, name := range jobOptions {
		want := r.Wanted.Normal(name, r.Wanted.Values[name])
		differ := lo.Filter(jobs, func(job proxmox.Replica, _ int) bool { return r.Wanted.Normal(name, job.Config[name]) != want })
		r.MergeAttribute(name, lo.FirstOr(differ, jobs[0]).Config[name], func(value string) error {
			names = append(names, "replication."+name)
			for _, job := range differ {
				changed[job.ID] = lo.Assign(changed[job.ID], proxmox.Params{name: value})
			}
			return nil
		})
	}
	from := len(r.Requests)
	for _, job := range jobs {
		if params := changed[job.ID]; params != nil {
			r.request(resource.Request{Kind: editReplica, Target: job.Target, Write: job.Update(params)}, names...)
		}
	}
	r.tellLast(from, names...)
}

// tellLast has the last of the latest requests tell of the wishes that it completes.
func (r replicated) tellLast(from int, names ...string) {
	if len(r.Requests) > from {
		change := &r.Requests[len(r.Requests)-1].Change
		change.Fields = append(r.Tells("", names...).Fields, change.Fields...)
	}
}

func (r replicated) request(request resource.Request, keys ...string) {
	request.Change.Action, request.Change.Part = model.ActionUpdate, "replication to "+request.Target
	request.Risk, request.Prepare = plan.Disturbs, resource.CarriesOn(keys...)
	r.Requests = append(r.Requests, request)
}

func exportReplicas(g *resource.Guest, out *resource.Export) (json.RawMessage, error) {
	r, err := readReplicas(g)
	if err != nil || len(r.jobs) == 0 {
		return nil, err
	}
	have := proxmox.Config{"target": sortedList(targetsOf(r.jobs))}
	for _, name := range jobOptions {
		if values := lo.UniqMap(r.jobs, func(job proxmox.Replica, _ int) string { return intent.Replication.Normal(name, job.Config[name]) }); len(values) == 1 {
			have[name] = values[0]
		} else {
			out.Lacks("replication."+name, "the guest's jobs differ in this, and intent has one value for all")
		}
	}
	return intent.JSON(out.Attributes(intent.Replication, have)), nil
}

package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/backupjob"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/firewall"
	"pvebox/internal/resource/intent"
)

// handlers has, for each kind of resource, what pairs an entry with Proxmox.
var handlers = map[*intent.Resource]func(*Cluster, intent.Entry) declared.Item{
	intent.Pools: (*Cluster).pool, intent.Storage: (*Cluster).storage,
	intent.Users: (*Cluster).user, intent.Tokens: (*Cluster).token, intent.ACLs: (*Cluster).grant,
	intent.HARules:        (*Cluster).haRule,
	intent.SecurityGroups: func(c *Cluster, e intent.Entry) declared.Item { return firewall.GroupItem(c.list, e) },
	intent.BackupJobs:     func(c *Cluster, e intent.Entry) declared.Item { return backupjob.Item(c.Object, e) },
}

// planResources merges what a tagged cluster lists in pvebox_resources.
func (c *Cluster) planResources(row *netbox.Cluster) {
	if c.Managed = row.Tags.Has(model.TagManaged); !c.Managed {
		declared.Forget(c.Row.Next)
		c.Examined = true
		return
	}
	wanted, problems := intent.ParseCluster(json.RawMessage(row.Custom[netbox.FieldResources]), netbox.FieldResources)
	c.list, c.Drift, c.Merged = declared.NewList(c.Object, ""), wanted.Drift, true
	for _, problem := range problems {
		if c.HoldFor("", problem); problem.Within == nil {
			c.Merged = false
		} else {
			c.list.SkipAll(problem.Within.Key)
		}
	}
	c.wanted, c.Plan.Declared, c.list.Held = wanted, wanted, !c.Merged
	if ended, err := c.list.End(); ended != nil {
		c.noteRefusedToken(ended, err)
	}
	c.checkSecrets()
	for _, e := range wanted.Entries {
		if e.Resource != intent.Zones { // Those wait for the nodes' plans.
			c.list.Merge(handlers[e.Resource](c, e))
		}
	}
}

// item looks an entry up in a list. Proxmox filters lists in silence, so the entry
// is known to be absent only with one of the privileges, given with their paths.
func (c *Cluster) item(e intent.Entry, list *observe.Lookup[observe.None, proxmox.Index], privileges ...[2]string) declared.Item {
	index, err := list.Get(observe.None{})
	it := declared.Item{Entry: e, Thing: resource.Thing{Kind: e.Noun, Name: e.ID()}, Have: index[e.ID()], Unread: err}
	held := func(p [2]string) bool { return c.Plan.Proxmox.Privileges.Has(p[1], p[0]) }
	if it.Have == nil && err == nil && !slices.ContainsFunc(privileges, held) {
		it.Unread = c.list.Lacks(privileges[0][0], privileges[0][1])
	}
	return it
}

// writer makes an item's Create or Update, which sends some fixed parameters too.
func writer(kind string, method func(string, proxmox.Params) proxmox.Write, path string, fixed proxmox.Params) func(proxmox.Params) (resource.Request, error) {
	return func(params proxmox.Params) (resource.Request, error) {
		maps.Copy(params, fixed)
		return resource.Request{Kind: kind, Write: method(path, params)}, nil
	}
}

func (c *Cluster) pool(e intent.Entry) declared.Item {
	id, live := e.ID(), c.Plan.Live
	it := c.item(e, live.Pools, [2]string{"Pool.Audit", "/pool/" + id})
	if parent := path.Dir(id); parent != "." {
		it.Needs = []resource.Thing{{Kind: resource.ThingPool, Name: parent}}
	}
	// The form with the name in the path cannot nest.
	named := proxmox.Params{"poolid": id}
	it.Create, it.Update = writer(declared.Create, proxmox.Post, "/pools", named), writer(declared.Update, proxmox.Put, "/pools", named)
	it.Remove = func() (resource.Request, error) {
		members, err := live.PoolMembers.Get(id)
		for _, other := range slices.Sorted(maps.Keys(live.Pools.Find(observe.None{}))) {
			if path.Dir(other) == id && !c.declares(intent.Pools, other) {
				members = append(members, "pool/"+other)
			}
		}
		if len(members) > 0 {
			return resource.Request{}, fmt.Errorf("it is not purged, since it has members; take them out first: %s", model.Line(strings.Join(members, ", "), 200))
		}
		return resource.Request{Kind: declared.Delete, Write: proxmox.Delete("/pools", named)}, resource.Unreadable(err)
	}
	return it
}

// declares reports whether the cluster has an entry, purged or not. The queue keeps those in order.
func (c *Cluster) declares(r *intent.Resource, id string) bool {
	return slices.ContainsFunc(c.wanted.Of(r), func(e intent.Entry) bool { return e.ID() == id })
}

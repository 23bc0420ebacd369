// Package sdn is the handler for the zones that a cluster lists, for the vnets of
// their tagged VLANs, and for the subnets of those VLANs' tagged prefixes.
//
// Each entry is merged with the SDN that runs, which gives the SDN that is wanted.
// Proxmox's shared edits are then brought to that, one entry a request, and applied
// once. An edit of pvebox's that is no longer wanted is taken back the same way.
// Start at [Plan].
package sdn

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// part names the SDN as a whole, in holds and in the state.
const part = "zones"

type key = proxmox.SDNKey

// planner is one plan of a cluster's SDN.
type planner struct {
	*declared.List
	state *model.SDN
	// former are the links that the row had. The state gets those that still hold.
	former        []model.SDNLink
	running, want proxmox.SDN
	// wishes has a request, still without its write, for each entry that is to change.
	wishes map[key]resource.Request
	// groups has the zone of each VLAN group.
	groups map[int]string
	// unread is true if VLANs, prefixes or bridges could not be read. Nothing is sent then: it might take back what is still wanted.
	unread bool
}

// Plan adds to a cluster's list the requests that its zones need. Call it once the nodes
// are planned, and before the guests. Faulty is true if an entry had to be left out.
func Plan(list *declared.List, zones []intent.Entry, faulty bool) {
	s := &planner{List: list, state: &list.Row.Next.SDN, wishes: map[key]resource.Request{}, groups: map[int]string{}}
	s.former, s.state.Links, s.Plan.VNets.Incomplete = s.state.Links, nil, faulty
	defer s.forgetGateways()
	if len(zones) == 0 && !faulty && s.state.Staged == nil && s.state.Unloaded == nil {
		return
	}
	var err error
	if !list.Held {
		s.running, err = readRunning(s.Plan)
		s.want = maps.Clone(s.running)
	}
	if list.Held {
		tellPending(s.Object, "mend the field Resources")
	}
	if err != nil || list.Held {
		s.skip(err, zones...)
		s.keep(key{})
		return
	}
	for _, e := range zones {
		s.planZone(e)
	}
	for _, link := range s.former {
		if faulty && !slices.ContainsFunc(zones, func(e intent.Entry) bool { return e.ID() == link.Zone }) {
			s.keep(keyOf(link))
		}
	}
	s.stage()
}

func readRunning(p *resource.Plan) (proxmox.SDN, error) {
	switch snapshot := p.Proxmox; {
	case snapshot.SDNUnread != "":
		return nil, errors.New("not read: " + snapshot.SDNUnread)
	case len(snapshot.VNets) > 0:
		return lo.Assign(snapshot.SDN), nil
	}
	zones, err := p.Live.Zones.Get(observe.None{})
	return lo.MapKeys(zones, func(_ proxmox.Config, id string) key { return key{Zone: id} }), err
}

// skip leaves the SDN, or the vnets of a zone, as they are on record.
func (s *planner) skip(err error, zones ...intent.Entry) {
	s.Partial, s.Plan.VNets.Incomplete = true, true
	if s.Skip(part, zones...); err != nil {
		s.HoldFor(part, resource.Unreadable(err))
	}
}

func keyOf(link model.SDNLink) key { return key{Zone: link.Zone, VNet: link.VNet, Subnet: link.Subnet} }

// holds reports whether an entry is another, or has it inside. The zero key holds all.
func holds(outer, k key) bool {
	return outer == k || k != key{} && holds(outer, k.Parent())
}

// entryOf is an entry that only names something.
func entryOf(k key) intent.Entry {
	e := intent.Entry{Resource: intent.Zones, Values: intent.Values{"zone": k.Zone, "vnet": k.VNet, "subnet": k.Subnet}}
	if k.Subnet != "" {
		e.Resource = intent.Subnets
	} else if k.VNet != "" {
		e.Resource = intent.VNets
	}
	return e
}

func fieldOf(k key) string { return entryOf(k).Field() }

func (s *planner) link(k key, row int) {
	if !Claims(*s.state, k) {
		s.Plan.VNets.Linked = append(s.Plan.VNets.Linked, k.VNet)
		s.state.Links = append(s.state.Links, model.SDNLink{Zone: k.Zone, VNet: k.VNet, Subnet: k.Subnet, Row: row})
		slices.SortFunc(s.state.Links, func(a, b model.SDNLink) int { return keyOf(a).Compare(keyOf(b)) })
	}
}

// keep carries over the links, baselines and failures of an entry and all in it.
func (s *planner) keep(outer key) {
	for _, link := range s.former {
		if k := keyOf(link); holds(outer, k) {
			s.link(k, link.Row)
			s.Skip(fieldOf(k), entryOf(k))
		}
	}
}

// Claims reports whether a tagged row stands for a vnet or a subnet, which is then not mirrored. The key needs no zone.
func Claims(state model.SDN, k proxmox.SDNKey) bool {
	return slices.ContainsFunc(state.Links, func(link model.SDNLink) bool {
		return link.VNet == k.VNet && keyOf(link).Prefix() == k.Prefix() && (k.Zone == "" || link.Zone == k.Zone)
	})
}

// Forget clears from the state of a cluster without the tag all that its zones left there,
// but for the edits that are still pending. Its row tells of those.
func Forget(cluster *resource.Object) {
	state := cluster.Row.Next
	state.SDN = model.SDN{Staged: state.SDN.Staged}
	tellPending(cluster, "tag this row "+model.TagManaged+" again")
	maps.DeleteFunc(state.Base, func(name string, _ model.Pair) bool { return strings.HasPrefix(name, part+".") })
}

// merge decides one entry. Vet is asked before it is given new options, or with nil removed.
func (s *planner) merge(k key, e intent.Entry, vet func(proxmox.Config) error) {
	change := func(changed proxmox.Params) (resource.Request, error) {
		options := lo.OmitByValues(lo.Assign(s.running[k], proxmox.Config(changed)), []string{""})
		if e.Purged() {
			options = nil
		}
		return resource.Request{}, s.wish(k, options, vet)
	}
	it := declared.Item{Entry: e, Have: s.running[k], Thing: resource.Thing{Kind: e.Noun, Name: e.ID()}, Create: change, Update: change}
	if it.Remove = func() (resource.Request, error) { return change(nil) }; e.Resource == intent.VNets {
		it.Thing = bridge(k.VNet, "")
	}
	from := len(s.Requests)
	if s.Merge(it); len(s.Requests) > from {
		s.wishes[k], s.Requests = s.Requests[from], s.Requests[:from]
	}
}

// wish changes an entry in the SDN that is wanted.
func (s *planner) wish(k key, options proxmox.Config, vet func(proxmox.Config) error) error {
	if parent := k.Parent(); parent != (key{}) && s.want[parent] == nil {
		return resource.Holdf(model.Waiting, "for the %s", parent.String())
	}
	if err := vet(options); err != nil {
		return err
	}
	if s.want[k] = options; options == nil {
		delete(s.want, k)
	}
	return nil
}

// bridge is a vnet as guests wait for it.
func bridge(name, node string) resource.Thing {
	return resource.Thing{Kind: resource.ThingBridge, Name: name, Node: node}
}

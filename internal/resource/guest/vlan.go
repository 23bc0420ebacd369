package guest

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

const (
	maxVID = 4094
	// maxTrunk is the longest trunk that is not one of all VLANs, with VLAN 1 or without.
	maxTrunk = maxVID - 2
	// maxListed is the most VLANs that are mirrored one by one. A longer trunk shows as "all".
	maxListed = 256
)

// vlans is a NIC's untagged VLAN and its trunk. As text it is "30", "trunk
// 10;20-29" or "30, trunk all".
type vlans struct {
	untagged int
	tagged   []int
	// all stands for every tagged VLAN, and qinq for a mode that only NetBox has.
	all, qinq bool
}

// parseVIDs reads "10;20-29", leaving out what is no VLAN.
func parseVIDs(list string) []int {
	var has [maxVID + 1]bool
	var vids []int
	for part := range strings.SplitSeq(list, ";") {
		first, last, _ := strings.Cut(part, "-")
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(cmp.Or(last, first))
		for vid := max(from, 1); vid <= min(to, maxVID); vid++ {
			if !has[vid] {
				has[vid], vids = true, append(vids, vid)
			}
		}
	}
	slices.Sort(vids)
	return vids
}

// upTo turns a trunk of more than limit VLANs into one of all.
func (v vlans) upTo(limit int) vlans {
	if v.all || len(v.tagged) > limit {
		v.all, v.tagged = true, nil
	}
	return v
}

// trunk writes the tagged VLANs, with runs as ranges if allowed.
func (v vlans) trunk(ranges bool) string {
	var parts []string
	for i := 0; i < len(v.tagged); i++ {
		part, start := strconv.Itoa(v.tagged[i]), i
		for ranges && i+1 < len(v.tagged) && v.tagged[i+1] == v.tagged[i]+1 {
			i++
		}
		if i > start {
			part += "-" + strconv.Itoa(v.tagged[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ";")
}

func (v vlans) String() string {
	if v.qinq {
		return "q-in-q"
	}
	var parts []string
	if v.untagged != 0 {
		parts = append(parts, strconv.Itoa(v.untagged))
	}
	if v.all {
		parts = append(parts, "trunk all")
	} else if len(v.tagged) > 0 {
		parts = append(parts, "trunk "+v.trunk(true))
	}
	return strings.Join(parts, ", ")
}

func (n *nic) proxmoxVLANs() (vlans, bool) {
	p := n.guest.Plan
	var v vlans
	if trunks := n.props.Get("trunks"); trunks != "" {
		v.tagged = parseVIDs(trunks)
	}
	if tag, _ := strconv.Atoi(n.props.Get("tag")); tag > 0 && tag <= maxVID {
		v.untagged = tag
	}
	// With SDN unread, a VLAN that NetBox shows may be the vnet's.
	mayBeVNet := v.untagged == 0 && p.Proxmox.SDNUnread != "" && n.Next.Base["vlan"].Proxmox == "" && n.Next.Base["vlan"].NetBox != ""
	mayBeVNet = mayBeVNet || p.VNets.IsUnknown(n.props.Get("bridge"))
	return v.upTo(maxTrunk), !p.Settings.Skips("vlans") && !mayBeVNet && !n.unplaced
}

func (n *nic) netboxVLANs() vlans {
	v := vlans{untagged: n.stored.Untagged.VID, all: n.stored.Mode == "tagged-all", qinq: n.stored.Mode == "q-in-q"}
	for _, link := range n.stored.Tagged {
		v.tagged = append(v.tagged, link.VID)
	}
	slices.Sort(v.tagged)
	v.tagged = slices.Compact(v.tagged)
	return v.upTo(maxTrunk)
}

func (n *nic) shownVLANs(v vlans) vlans {
	v.untagged = cmp.Or(v.untagged, n.guest.Plan.VNetVLAN(n.props.Get("bridge")))
	return v.upTo(maxListed)
}

// mirrorVLANs sends the mode and both lists together: NetBox drops whichever the mode does not allow.
func (n *nic) mirrorVLANs(v vlans) error {
	var untagged *netbox.Ref
	var tagged []*netbox.Ref
	var err error
	mode := netbox.Null
	if v.untagged != 0 {
		if untagged, err = n.vlan(v.untagged); err != nil {
			return err
		}
		mode = netbox.Text("access")
	}
	for _, vid := range v.tagged {
		vlan, err := n.vlan(vid)
		if err != nil {
			return err
		}
		tagged, mode = append(tagged, vlan), netbox.Text("tagged")
	}
	if v.all {
		mode = netbox.Text("tagged-all")
	}
	if n.IsNew() && v.String() == "" {
		return nil
	}
	n.Set("mode", mode)
	n.Set("untagged_vlan", netbox.To(untagged))
	if !n.IsNew() || tagged != nil {
		n.Set("tagged_vlans", netbox.ToAll(tagged))
	}
	return nil
}

// vlan keeps the VLAN with a VID that the interface has already, which may be a person's choice.
func (n *nic) vlan(vid int) (*netbox.Ref, error) {
	g := n.guest
	for _, link := range n.storedVLANs() {
		if link.VID == vid && !n.leavesBehind(link) {
			return &netbox.Ref{ID: g.Plan.OriginalVLAN(link)}, nil
		}
	}
	if vnet := g.Plan.VNets.Named(n.props.Get("bridge")); vnet != nil && vnet.VLAN.VID == vid {
		n.chosen = append(n.chosen, netbox.VLANLink{ID: vnet.VLAN.ID, VID: vid})
		return &vnet.VLAN.Ref, nil
	}
	if n.onPrefix != nil && n.onPrefix.VLAN.VID == vid {
		n.chosen = append(n.chosen, n.onPrefix.VLAN)
		return &netbox.Ref{ID: g.Plan.OriginalVLAN(n.onPrefix.VLAN)}, nil
	}
	vlan, err := g.Plan.VLAN(vid, resource.VLANScope{Site: g.site, Placement: g.placed.Placement, Machine: g.machine, Networks: n.networks})
	if err == nil {
		n.chosen = append(n.chosen, netbox.VLANLink{ID: vlan.ID, VID: vid})
	}
	return vlan, err
}

func (n *nic) pushVLANs(v vlans) error {
	if v.qinq {
		return errors.New("a NIC in Proxmox has no Q-in-Q mode; use a vnet of a QinQ zone as its bridge")
	}
	e, tag := &n.guest.edit, resource.Positive.Format(int64(v.untagged))
	if v.untagged == n.guest.Plan.VNetVLAN(e.props(e.config, n.slot, "").Get("bridge")) {
		tag = "" // The vnet tags it already.
	}
	if v.all {
		v.tagged = parseVIDs("2-4094")
	}
	// A container's trunks have no ranges.
	return cmp.Or(n.put("tag", tag), n.put("trunks", v.trunk(n.guest.kind == model.KindQEMU)))
}

package ipam

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// Network returns the row of a prefix in a VRF, or nil.
func Network(p *resource.Plan, network netip.Prefix, vrf int) *netbox.Prefix {
	rows := p.Rows.Prefixes.Find(network.Masked())
	if i := slices.IndexFunc(rows, func(row *netbox.Prefix) bool { return row.VRF.ID == vrf }); i >= 0 {
		return rows[i]
	}
	return nil
}

// Gateway is the one that a prefix names, if any. A mask after it is allowed.
func Gateway(row *netbox.Prefix) (netip.Addr, error) {
	if row == nil || strings.TrimSpace(row.Custom[netbox.FieldGateway]) == "" {
		return netip.Addr{}, nil
	}
	text, _, _ := strings.Cut(strings.TrimSpace(row.Custom[netbox.FieldGateway]), "/")
	gateway, err := netip.ParseAddr(text)
	if err != nil || gateway.Zone() != "" || gateway.Is4() != row.Prefix.Addr().Is4() {
		return netip.Addr{}, fmt.Errorf("the gateway of the prefix %s is not an address of that family; correct its field Gateway", row.Prefix)
	}
	return gateway, nil
}

// Allocate plans that a port gets the next free address of a prefix. NetBox picks
// and assigns it in one request, so that no address is taken twice or lost.
func Allocate(host resource.Placed, port *Port, prefix *netbox.Prefix) error {
	o, p, network := host.Object, host.Object.Plan, prefix.Prefix
	if err := o.Tenant.MayUse("the prefix "+network.String(), prefix.Tenant.ID); err != nil {
		return err
	}
	gateway, err := Gateway(prefix)
	if err != nil {
		return err
	}
	r := o.NewRow(netbox.Addresses, netbox.StageAddresses, nil, nil, "from "+network.String()+" for "+string(o.Key)+" "+port.Name)
	r.Op.Verb, r.Op.From, r.Op.Body.Holder = netbox.Allocate, &prefix.Ref, port.Ref
	r.Part, r.Note = "address", "the next free one of "+network.String()+", for "+port.Name
	r.Set("assigned_object_type", netbox.Text(port.Model.Type))
	r.Set("assigned_object_id", netbox.To(port.Ref))
	r.Mark(nil)
	r.Next.Origin = model.Allocated
	var tenant netbox.Link
	if tenant, r.Next.Tenant = tenantFor(choose.Prefixes{prefix}, host.Tenant()); tenant.ID != 0 {
		r.Set("tenant", netbox.To(resource.RefOf(tenant)))
	}
	if reserve := reserveGateway(p, gateway, prefix); reserve != nil {
		r.Op.After = []*netbox.Op{reserve}
	}
	if !r.Commit() {
		return resource.Holdf(model.Failed, "no address could be taken from %s; free one there, or choose another network", network.String())
	}
	return nil
}

// Source finds the row of the prefix that a context names.
func Source(o *resource.Object, traits model.Traits, port choose.Port, network netip.Prefix) (*netbox.Prefix, error) {
	facts := o.Plan.IPAM()
	if vrf := facts.RuledVRF(traits, network.Addr()); vrf != nil {
		if row := Network(o.Plan, network, vrf.ID); row != nil {
			return row, nil
		}
		return nil, fmt.Errorf("NetBox has no prefix %s in %s; create it, or correct the context", network, resource.TableName(vrf))
	}
	rows := choose.Prefix(facts, o.Plan.Rows.Prefixes.Find(network.Masked()), network, port)
	// The first release looked only in the global table. What it refused must not be pushed by an upgrade.
	refused := fmt.Sprintf("NetBox has no prefix %s in the global table", network)
	switch {
	case len(rows) == 0:
		return nil, fmt.Errorf("NetBox has no prefix %s; create it, or correct the context", network)
	case rows.Ambiguous():
		return nil, fmt.Errorf("the prefix could be %s; set the interface's VRF, or vrf in pvebox's config", resource.Alternatives(rows))
	case rows[0].VRF.ID != 0 && strings.Contains(o.Row.Custom(netbox.FieldMessage), refused) && o.Resolution("") != model.NetBox:
		return nil, fmt.Errorf("%s, where an earlier release looked. To use the one in %s, "+o.Acting.Step("use-netbox")+": pvebox resolve %s --use netbox",
			refused, resource.TableName(resource.VRFOf(rows)), o.Key)
	}
	return rows[0], nil
}

// reserveGateway gives the gateway a row if NetBox would offer it as free.
func reserveGateway(p *resource.Plan, gateway netip.Addr, prefix *netbox.Prefix) *netbox.Op {
	known := func(row *netbox.Address) bool { return row.VRF.ID == prefix.VRF.ID }
	if !prefix.Prefix.Contains(gateway) || slices.ContainsFunc(p.Rows.Addresses.Find(gateway), known) || isPopulated(p, place{prefix.VRF.ID, gateway}) {
		return nil
	}
	address := netip.PrefixFrom(gateway, prefix.Prefix.Bits()).String()
	return p.Once(netbox.Addresses, strings.TrimSpace(address+" "+prefix.VRF.Name), func(op *netbox.Op) {
		op.Body.Set("address", netbox.Text(address))
		op.Body.Set("status", netbox.Text("reserved"))
		op.Body.Set("description", netbox.Text(netbox.GatewayDescription))
		if prefix.VRF.ID != 0 {
			op.Body.Set("vrf", netbox.To(&netbox.Ref{ID: prefix.VRF.ID}))
		}
	}).Creation
}

// foldGateway removes a second row for the gateway of an allocated address, which
// an overlapping process can make where NetBox lets duplicates in.
func foldGateway(o *resource.Object, allocated *netbox.Address) {
	gateway, err := Gateway(Network(o.Plan, allocated.Address, allocated.VRF.ID))
	if err != nil || !gateway.IsValid() {
		return
	}
	rows := slices.DeleteFunc(slices.Clone(o.Plan.Rows.Addresses.Find(gateway)), func(row *netbox.Address) bool { return row.VRF.ID != allocated.VRF.ID })
	for i, row := range rows {
		if i > 0 && row.PortID == 0 && row.Status == "reserved" {
			o.OpenPart(netbox.Addresses, netbox.StageDeletes, &row.Part, row.State).Fold(row.Address.String())
		}
	}
}

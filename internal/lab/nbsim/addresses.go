package nbsim

import (
	"cmp"
	"math/big"
	"net/http"
	"net/netip"
	"slices"
)

// addressSpan is the addresses from first to last, both included.
type addressSpan struct{ first, last netip.Addr }

func (s addressSpan) has(a netip.Addr) bool { return !a.Less(s.first) && !s.last.Less(a) }

func (s addressSpan) size() *big.Int {
	n := new(big.Int).SetBytes(s.last.AsSlice())
	return n.Sub(n, new(big.Int).SetBytes(s.first.AsSlice())).Add(n, big.NewInt(1))
}

func rangeSpan(r *row) addressSpan {
	return addressSpan{r.get("start_address").network().Addr(), r.get("end_address").network().Addr()}
}

func networkSpan(p netip.Prefix) addressSpan {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return addressSpan{p.Masked().Addr(), last}
}

// pointToPoint networks have no address set aside.
func pointToPoint(p netip.Prefix) bool { return p.Bits() >= p.Addr().BitLen()-1 }

func mayBeShared(ip *row) bool {
	return slices.Contains([]string{"anycast", "vip", "vrrp", "hsrp", "glbp", "carp"}, ip.text("role"))
}

func cleanIP(c *call, d *draft) *failure {
	address := d.get("address").network()
	host, reserved := address.Addr(), d.get("assigned_object_id") != null && !pointToPoint(address)
	switch ends := networkSpan(address); {
	case address.Bits() == 0:
		return invalid("address", "Cannot create IP address with /0 mask.")
	case reserved && host == ends.first:
		return invalid(allFields, "%s is a network ID, which may not be assigned to an interface.", host)
	case reserved && host == ends.last && host.Is4():
		return invalid(allFields, "%s is a broadcast address, which may not be assigned to an interface.", host)
	}
	for _, twin := range c.duplicates(d.row, "address") {
		if !mayBeShared(twin) || !mayBeShared(d.row) {
			return invalid("address", "Duplicate IP address found in %s: %s", c.tableName(d.row), twin)
		}
	}
	if full := c.populatedRange(host, d.get("vrf")); full != nil && (d.old == nil || c.release < v44+9) {
		return invalid("address", "Cannot create IP address %s inside range %s.", address, full)
	}
	if d.text("status") == "slaac" && host.Is4() {
		return invalid("status", "Only IPv6 addresses can be assigned SLAAC status")
	}
	if holder := c.hostOf(c.follow(d.old, "assigned_object")); holder != nil && !holder.is(c.hostOf(c.follow(d.row, "assigned_object"))) {
		switch num(d.id) {
		case holder.get("primary_ip4"), holder.get("primary_ip6"):
			return invalid(allFields, "Cannot reassign IP address while it is designated as the primary IP for the parent object")
		case holder.get("oob_ip"):
			return invalid(allFields, "Cannot reassign IP address while it is designated as the OOB IP for the parent object")
		}
	}
	return nil
}

func (s *store) populatedRange(host netip.Addr, vrf value) *row {
	for r := range s.all(rangeType) {
		if r.get("mark_populated") == yes && r.get("vrf") == vrf && rangeSpan(r).has(host) {
			return r
		}
	}
	return nil
}

// freeAddresses lists the first unused addresses of a prefix or range, up to a number.
func (c *call) freeAddresses(pool *row, wanted int) []netip.Prefix {
	network := cmp.Or(pool.get("prefix"), pool.get("start_address")).network()
	usable := rangeSpan(pool)
	if pool.model.label == prefixType {
		usable = networkSpan(network)
		if !pointToPoint(network) && (pool.get("is_pool") == no || !usable.first.Is4()) {
			if usable.first = usable.first.Next(); usable.first.Is4() {
				usable.last = usable.last.Prev()
			}
		}
	}
	// A global container holds the addresses of every VRF.
	anyVRF := pool.get("vrf") == null && pool.text("status") == "container"
	taken := func(ip *row) bool { return anyVRF || ip.get("vrf") == pool.get("vrf") }
	ips := c.byLabel[ipType]
	var free []netip.Prefix
	for host := usable.first; host.IsValid() && usable.has(host) && len(free) < wanted; host = host.Next() {
		if full := c.populatedRange(host, pool.get("vrf")); full != nil {
			host = rangeSpan(full).last
		} else if !slices.ContainsFunc(c.lookup(ips, ips.byName["address"], host.String()), taken) {
			free = append(free, netip.PrefixFrom(host, network.Bits()))
		}
	}
	return free
}

// availableIPs lists the free addresses of a prefix or range, or takes the next ones.
func (c *call) availableIPs(m *model, id int) reply {
	ips := c.byLabel[ipType]
	if refusal, refused := c.admit(ips); refused {
		return refusal
	}
	pool := c.find(m, id)
	switch {
	case pool == nil || !c.may("view", pool):
		return notFound(m).reply()
	case !c.writes():
		return reply{status: http.StatusOK, body: listOf(c.freeAddresses(pool, c.limit()), func(p netip.Prefix) value {
			address := str(p.String())
			return object{"family": familyOf(address), "address": address, "vrf": c.nest(c.follow(pool, "vrf"), "")}.value()
		})}
	case c.request.Method != http.MethodPost:
		return c.notAllowed()
	}
	items := spread(c.body)
	free := c.freeAddresses(pool, len(items))
	if len(free) < len(items) {
		return refuse(http.StatusConflict, "Insufficient resources are available to satisfy the request").reply()
	}
	for i, item := range items {
		asked := item.object()
		asked["address"], asked["vrf"] = str(free[i].String()), pool.get("vrf")
		items[i] = asked.value()
	}
	answer := c.validateThenCreate(ips, items)
	if !c.body.isList() && answer.body.isList() && (answer.status == http.StatusCreated || answer.status == http.StatusBadRequest) {
		answer.body = answer.body.items()[0]
	}
	return answer
}

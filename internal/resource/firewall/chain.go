package firewall

import "slices"

// chain is all that a packet meets, in its order: the filters, a guest's rules with those
// of its groups in their places, and the policies. The first link that has it decides.
type chain []link

type link struct {
	region
	accepts bool
}

// mayExceed reports whether the chain may accept a packet of a region that two others both drop. If not, that is proven.
func (c chain) mayExceed(among region, first, second chain) bool {
	return mayFind(among, nil, []fate{{c, true}, {first, false}, {second, false}})
}

// fate is what a chain is to do to a packet.
type fate struct {
	chain    chain
	accepted bool
}

// mayFind looks for a packet with some fates that is in one region and outside some others.
// It tries each link that could decide so: no link above that may then decide otherwise.
func mayFind(among region, outside []region, fates []fate) bool {
	if len(fates) == 0 {
		return true
	}
	// Mostly one of two chains settles it alone, which spares trying each pair of their links.
	if len(fates) == 2 && !mayFind(among, outside, fates[1:]) {
		return false
	}
	outside = slices.Clip(outside)
	for _, l := range fates[0].chain {
		both, meets := among.meet(l.region)
		switch {
		case !meets:
			continue
		case l.accepts != fates[0].accepted:
			outside = append(outside, l.region)
		case !both.within(outside...) && mayFind(both, outside, fates[1:]):
			return true
		}
		if among.within(l.region) {
			break
		}
	}
	return false
}

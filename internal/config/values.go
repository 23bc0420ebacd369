package config

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

// choose finds a word among the choices, in any letter case and with - for _.
func choose[T, C ~string](into *T, text []byte, choices []C) error {
	for _, choice := range choices {
		if foldKey(string(choice)) == foldKey(string(text)) {
			*into = T(choice)
			return nil
		}
	}
	return fmt.Errorf("%s is not known; %s", quote(string(text)), model.Suggest(string(text), model.Words(choices)))
}

type (
	permit    string
	policy    string
	skippable string
)

func (p *permit) UnmarshalText(text []byte) error    { return choose(p, text, kinds.Permits()) }
func (p *policy) UnmarshalText(text []byte) error    { return choose(p, text, model.Policies) }
func (s *skippable) UnmarshalText(text []byte) error { return choose(s, text, kinds.Skips()) }

// pattern is a shell pattern.
type pattern string

func (p *pattern) UnmarshalText(text []byte) error {
	if _, err := path.Match(string(text), ""); err != nil || len(text) == 0 {
		return fmt.Errorf(`%s is not a name or a shell pattern such as "web-*"`, quote(string(text)))
	}
	*p = pattern(text)
	return nil
}

// kindPattern is a pattern that matches at least one kind.
type kindPattern string

func (k *kindPattern) UnmarshalText(text []byte) error {
	kinds := []string{"qemu", "lxc", "qemu-template", "lxc-template", "node"}
	selector := model.Selector{Kinds: []string{string(text)}}
	if slices.ContainsFunc(kinds, func(kind string) bool { return selector.Matches(model.Traits{Kind: kind}) }) {
		*k = kindPattern(strings.ToLower(string(text)))
		return nil
	}
	return choose(k, text, kinds)
}

type vmidRange model.VMIDRange

func (r *vmidRange) UnmarshalText(text []byte) error {
	first, last, isRange := strings.Cut(string(text), "-")
	if !isRange {
		last = first
	}
	from, errFrom := strconv.Atoi(strings.TrimSpace(first))
	to, errTo := strconv.Atoi(strings.TrimSpace(last))
	if errFrom != nil || errTo != nil || from < 1 || to < from {
		return fmt.Errorf("%s is not a VMID or a rising range such as 100-199", quote(string(text)))
	}
	*r = vmidRange{from, to}
	return nil
}

// network is a prefix, or an address that stands for itself.
type network struct{ prefix netip.Prefix }

func (n *network) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		n.prefix = netip.PrefixFrom(addr, addr.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil {
		return fmt.Errorf("%s is not a network such as 192.0.2.0/24", quote(string(text)))
	}
	n.prefix = prefix.Masked()
	return nil
}

type percent int

func (p *percent) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(string(text), "%")))
	if err != nil || n < 0 || n > 100 {
		return fmt.Errorf("%s is not a whole number from 0 to 100", quote(string(text)))
	}
	*p = percent(n)
	return nil
}

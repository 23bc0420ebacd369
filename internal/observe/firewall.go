package observe

import "pvebox/internal/proxmox"

// FirewallFacts are read only for what asks for a firewall.
type FirewallFacts struct {
	// Firewalls are by a guest of the snapshot.
	Firewalls      *Lookup[*proxmox.Guest, proxmox.Firewall]
	RuleLists      *Lookup[proxmox.RulesOf, proxmox.RuleList]
	SecurityGroups *Lookup[None, proxmox.Index]
	// FirewallIsOn is the cluster's switch.
	FirewallIsOn *Lookup[None, bool]
}

func newFirewallFacts(s *set, c *proxmox.Client) FirewallFacts {
	r := proxmox.Firewalls{Client: c}
	return FirewallFacts{Firewalls: byNode(s, r.Of), RuleLists: each(s, r.Rules), SecurityGroups: single(s, r.SecurityGroups), FirewallIsOn: single(s, r.IsOn)}
}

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
	return FirewallFacts{
		Firewalls: byNode(s, c.Firewall), RuleLists: each(s, c.Rules), SecurityGroups: single(s, c.SecurityGroups), FirewallIsOn: single(s, c.FirewallIsOn),
	}
}

package pvesim

import "fmt"

// Backup is a guest as a backup holds it.
type Backup struct {
	guest    Guest
	firewall *firewallFile
}

// BackUp takes a backup of a guest. Pending changes and snapshots are not in it.
func (s *Sim) BackUp(vmid int) (b Backup, err error) {
	err = s.changeGuest(vmid, func(g *guest) error {
		b.guest = Guest{VMID: vmid, Kind: g.kind, Config: g.current.without("lock", "parent"), Agent: g.agent}
		b.firewall = s.firewalls.of(vmid).clone()
		return nil
	})
	return b, err
}

// Restore brings a backup back on a node, stopped, under its own VMID and in place
// of any guest that has that. Its UUID, MACs and tags are the old ones.
func (s *Sim) Restore(b Backup, node string) error {
	defer s.lock()()
	if old := s.guests[b.guest.VMID]; old != nil {
		if old.running {
			return fmt.Errorf("unable to restore %s - it is running", old.label())
		}
		s.remove(old, false)
	}
	b.guest.Node = node
	vmid, err := s.addGuest(b.guest)
	if err != nil {
		return err
	}
	g := s.guests[vmid]
	s.firewalls.guests[vmid] = b.firewall.clone()
	if id := g.current["vmgenid"]; id != "" && id != "0" {
		g.current["vmgenid"] = s.newUUID("vmgenid " + g.id())
	}
	s.byPerson = true
	defer func() { s.byPerson = false }()
	s.spawnAs(RootUser, g.node, job{kind: g.taskType("restore"), id: g.id(), run: func() error { return nil }})
	return nil
}

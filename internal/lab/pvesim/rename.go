package pvesim

import (
	"fmt"
	"maps"
	"slices"
)

// NameCluster gives the cluster another name. A standalone node founds a cluster of that name.
func (s *Sim) NameCluster(name string) {
	defer s.lock()()
	s.spec.Cluster, s.spec.Standalone = name, false
}

// RenameNode gives a node another host name. It keeps its address, guests and
// volumes. Its tasks stay in its list, though their ids have the old name.
func (s *Sim) RenameNode(old, name string) error {
	defer s.lock()()
	n := s.node(old)
	if n == nil || s.node(name) != nil {
		return fmt.Errorf("there is no node %q, or %q is taken", old, name)
	}
	n.Name, n.formerly = name, append(n.formerly, old)
	for _, t := range s.tasks.all {
		if t.Node == old {
			t.Node = name
		}
	}
	for _, key := range slices.Collect(maps.Keys(s.volumes)) {
		if v := s.volumes[key]; key.node == old {
			delete(s.volumes, key)
			key.node, v.Node = name, name
			s.volumes[key] = v
		}
	}
	return nil
}

// presentName is the name that a node has now.
func (s *Sim) presentName(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.nodes {
		if slices.Contains(n.formerly, name) {
			return n.Name
		}
	}
	return name
}

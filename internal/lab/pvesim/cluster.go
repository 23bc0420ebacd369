package pvesim

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// release is the software of one major version.
type release struct{ version, repoID, qemu, machine, kernel string }

func (s *Sim) release() release {
	if s.spec.Major == 8 {
		return release{"8.4.1", "2a5fa54a8503f96d", "9.2.0", "9.2+pve1", "6.8.12-9-pve"}
	}
	return release{"9.1.1", "42db4a6cf33dac83", "10.1.2", "10.1", "6.17.2-1-pve"}
}

// SetQuorum gives or takes the cluster's quorum. Without it reads succeed and
// writes fail. Taking nodes offline does not change it.
func (s *Sim) SetQuorum(quorate bool) {
	defer s.lock()()
	s.noQuorum = !quorate
}

func (s *Sim) clusterRoutes() []route {
	return []route{
		on("GET /version", nil, s.getVersion),
		on("GET /cluster/status", s.needs("/", "Sys.Audit"), s.clusterStatus),
		on("GET /cluster/resources", nil, s.listResources),
		on("GET /cluster/log", nil, s.readLog),
		on("GET /cluster/nextid", nil, s.nextID),
		on("GET /cluster/options", nil, s.getDatacenter),
		on("PUT /cluster/options", s.needs("/", "Sys.Modify"), s.updateDatacenter),
	}
}

func (s *Sim) releaseOf(n *node) release {
	r := s.release()
	if n != nil && cmp.Or(n.Version, r.version) != r.version {
		r.version, r.repoID = n.Version, digestOf(n.Version)[:16]
	}
	return r
}

// getVersion answers for the node that the path names, or else for the one that was asked.
func (s *Sim) getVersion(c *call) (reply, error) {
	r := s.releaseOf(cmp.Or(c.node, s.node(c.entry)))
	return object{"version": r.version, "release": r.version[:max(strings.LastIndex(r.version, "."), 0)], "repoid": r.repoID}, nil
}

func (s *Sim) clusterStatus(c *call) (reply, error) {
	var rows []object
	for i, n := range s.nodes {
		address, _, _ := strings.Cut(n.Address, "/")
		rows = append(rows, object{
			"type": "node", "id": "node/" + n.Name, "name": n.Name, "nodeid": (i + 1) * bit(!s.spec.Standalone),
			"ip": address, "online": bit(n.online()), "local": bit(n.Name == c.entry), "level": "",
		})
	}
	if !s.spec.Standalone {
		rows = append(rows, object{
			"type": "cluster", "id": "cluster", "name": s.spec.Cluster,
			"nodes": len(s.nodes), "quorate": bit(!s.noQuorum), "version": len(s.nodes),
		})
	}
	return s.shuffled(rows), nil
}

func (s *Sim) nextID(c *call) (reply, error) {
	if c.params.has("vmid") {
		if s.guests[c.vmid()] != nil {
			return nil, badParam("vmid", "VM %d already exists", c.vmid())
		}
		return c.params["vmid"], nil
	}
	lowest, _ := strconv.Atoi(s.datacenterValue("next-id", "lower"))
	return strconv.Itoa(s.freeVMID(cmp.Or(lowest, firstVMID))), nil
}

// getDatacenter returns property strings as objects, as Proxmox does here alone.
func (s *Sim) getDatacenter(c *call) (reply, error) {
	data := object{}
	for key, value := range s.datacenter {
		switch {
		case !among(key, "console tag-style") && !s.can(c, "/", "Sys.Audit"):
		case among(key, "tag-style next-id user-tag-access ha crs"):
			data[key] = Options(schema.Object{}.Read(value)).object("case-sensitive")
		case key == "registered-tags":
			data[key] = schema.SplitList(value)
		default:
			data[key] = value
		}
	}
	return data, nil
}

func (s *Sim) updateDatacenter(c *call) (reply, error) {
	s.datacenter = s.datacenter.without(schema.SplitList(c.params["delete"])...)
	maps.Copy(s.datacenter, c.params.without("delete"))
	return nil, nil
}

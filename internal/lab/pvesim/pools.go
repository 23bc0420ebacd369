package pvesim

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"unicode"

	"pvebox/internal/lab/pvesim/schema"
)

// pool holds no guests: each guest names its own.
type pool struct {
	comment  string
	storages []string
}

func (s *Sim) ensurePool(id string) *pool {
	if parent := path.Dir(id); parent != "." && parent != id {
		s.ensurePool(parent)
	}
	if s.pools[id] == nil {
		s.pools[id] = &pool{}
	}
	return s.pools[id]
}

func (s *Sim) poolRoutes() []route {
	allocate := s.needs("/pool/{poolid}", "Pool.Allocate")
	return []route{
		on("GET /pools", nil, s.listPools),
		on("POST /pools", allocate, s.createPool),
		on("PUT /pools", allocate, s.updatePool),
		on("DELETE /pools", allocate, s.deletePool),
		on("GET /pools/{poolid}", nil, s.getPool),
		on("PUT /pools/{poolid}", allocate, s.updatePool),
		on("DELETE /pools/{poolid}", allocate, s.deletePool),
	}
}

func (s *Sim) checkPool(id string) error {
	if s.pools[id] == nil {
		return die("pool '%s' does not exist", id)
	}
	return nil
}

func (s *Sim) poolRow(id string) object {
	row := object{"poolid": id}
	if comment := s.pools[id].comment; comment != "" {
		row["comment"] = comment
	}
	return row
}

func (s *Sim) listPools(c *call) (reply, error) {
	if c.params.has("poolid") {
		row, err := s.getPool(c)
		return []reply{row}, err
	}
	var rows []object
	for _, id := range sortedKeys(s.pools) {
		if s.can(c, "/pool/"+id, "Pool.Audit") {
			rows = append(rows, s.poolRow(id))
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) getPool(c *call) (reply, error) {
	id := c.params["poolid"]
	if err := firstError(s.require(c, "/pool/"+id, "Pool.Audit"), s.checkPool(id)); err != nil {
		return nil, err
	}
	var members []object
	for _, g := range s.sortedGuests() {
		if g.pool == id && cmp.Or(Kind(c.params["type"]), g.kind) == g.kind {
			members = append(members, s.resourceRow(c, g))
		}
	}
	for _, member := range s.pools[id].storages {
		if st := s.storages[member]; st != nil && cmp.Or(c.params["type"], "storage") == "storage" {
			members = append(members, s.storageResource(s.nodes[0], st))
		}
	}
	row := s.poolRow(id)
	row["members"] = s.shuffled(members)
	return row, nil
}

func (s *Sim) createPool(c *call) (reply, error) {
	id := c.params["poolid"]
	switch parent := path.Dir(id); {
	case id == "":
		return nil, badParam("poolid", "property is missing and it is not optional")
	case s.pools[id] != nil:
		return nil, die("create pool failed: pool '%s' already exists", id)
	case s.spec.Major >= 9 && !unicode.IsLetter(rune(path.Base(id)[0])):
		return nil, die("create pool failed: pool name must start with a letter")
	case parent != "." && s.pools[parent] == nil:
		return nil, die("create pool failed: parent '%s' of pool '%s' does not exist", parent, id)
	}
	s.pools[id] = &pool{comment: c.params["comment"]}
	return nil, nil
}

func (s *Sim) updatePool(c *call) (reply, error) {
	id, leaving := c.params["poolid"], c.params.on("delete")
	if err := s.checkPool(id); err != nil {
		return nil, die("update pools failed: %v", err)
	}
	var guests []*guest
	for _, text := range schema.SplitList(c.params["vms"]) {
		vmid, _ := strconv.Atoi(text)
		if err := s.checkPoolMove(c, vmid); err != nil {
			return nil, err
		}
		guests = append(guests, s.guests[vmid])
	}
	p, storages := s.pools[id], slices.Clone(s.pools[id].storages)
	for _, member := range schema.SplitList(c.params["storage"]) {
		if err := s.require(c, "/storage/"+member, "Permissions.Modify", "Datastore.Allocate"); err != nil {
			return nil, err
		}
		switch i := slices.Index(storages, member); {
		case leaving && i < 0:
			return nil, die("update pools failed: Storage '%s' is not a pool member", member)
		case leaving:
			storages = slices.Delete(storages, i, i+1)
		case i >= 0:
			return nil, die("update pools failed: Storage '%s' is already a pool member", member)
		default:
			storages = append(storages, member)
		}
	}
	for _, g := range guests {
		if g.pool = id; leaving {
			g.pool = ""
		}
	}
	if p.storages = storages; c.params.has("comment") {
		p.comment = c.params["comment"]
	}
	return nil, nil
}

func (s *Sim) checkPoolMove(c *call, vmid int) error {
	id, g := c.params["poolid"], s.guests[vmid]
	if err := s.require(c, "/vms/"+strconv.Itoa(vmid), "Permissions.Modify", "VM.Allocate"); err != nil {
		return err
	}
	switch {
	case g == nil:
		return die("update pools failed: no such VMID '%d'", vmid)
	case c.params.on("delete") && g.pool != id:
		return die("update pools failed: VM %d is not a pool member", vmid)
	case c.params.on("delete"), g.pool == "":
		return nil
	case g.pool == id:
		return die("update pools failed: VM %d is already a pool member", vmid)
	case !c.params.on("allow-move"):
		return die("update pools failed: VM %d belongs already to pool '%s' and 'allow-move' is not set", vmid, g.pool)
	}
	return s.require(c, "/pool/"+g.pool, "Pool.Allocate")
}

func (s *Sim) deletePool(c *call) (reply, error) {
	id := c.params["poolid"]
	if err := s.checkPool(id); err != nil {
		return nil, die("delete pool failed: %v", err)
	}
	for _, other := range sortedKeys(s.pools) {
		if path.Dir(other) == id {
			return nil, die("delete pool failed: pool '%s' is not empty (contains pool '%s')", id, other)
		}
	}
	for _, g := range s.sortedGuests() {
		if g.pool == id {
			return nil, die("delete pool failed: pool '%s' is not empty (contains VM %d)", id, g.vmid)
		}
	}
	for _, member := range s.pools[id].storages {
		if s.storages[member] != nil {
			return nil, die("delete pool failed: pool '%s' is not empty (contains storage '%s')", id, member)
		}
	}
	delete(s.pools, id)
	s.access.revoke(func(path string, _ subject, _ string) bool { return path == "/pool/"+id })
	return nil, nil
}

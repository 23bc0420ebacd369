package pvesim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"
)

// Do makes any API call as root@pam, such as
//
//	sim.Do("POST", "/nodes/pve1/network", pvesim.Options{"iface": "vmbr7", "type": "bridge"})
//
// and returns its "data". The call is not logged and meets no fault. Its tasks
// finish at once, and one that fails is the error.
func (s *Sim) Do(method, path string, params Options) (json.RawMessage, error) {
	defer s.lock()()
	return s.do(method, path, params)
}

func (s *Sim) do(method, path string, params Options) (json.RawMessage, error) {
	s.byPerson = true
	defer func() { s.byPerson = false }()
	c := newCall(method, path)
	c.user, c.entry, c.sent = RootUser, s.nodes[0].Name, params.clone()
	earlier := len(s.tasks.all)
	data, err := s.dispatch(c, nil)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	for _, t := range s.tasks.all[earlier:] {
		if t.failed() {
			return nil, fmt.Errorf("%s %s: task %s failed: %s", method, path, t.Type, t.ExitStatus)
		}
	}
	return json.Marshal(data)
}

// changeGuest runs change on a guest, with the state locked.
func (s *Sim) changeGuest(vmid int, change func(*guest) error) error {
	defer s.lock()()
	if s.guests[vmid] == nil {
		return fmt.Errorf("there is no guest %d", vmid)
	}
	return change(s.guests[vmid])
}

func (g *guest) apiPath() string { return fmt.Sprintf("/nodes/%s/%s/%d", g.node.Name, g.kind, g.vmid) }

// DoGuest is [Sim.Do] for a path below a guest, such as "/resize", wherever the guest is.
func (s *Sim) DoGuest(vmid int, method, path string, params Options) error {
	return s.changeGuest(vmid, func(g *guest) error {
		_, err := s.do(method, g.apiPath()+path, params)
		return err
	})
}

// AddGuest adds a guest as it is given, and returns its VMID.
func (s *Sim) AddGuest(g Guest) (int, error) {
	defer s.lock()()
	return s.addGuest(g)
}

// Set changes options as the web UI does: they are checked and rewritten, and on a running guest some stay pending.
func (s *Sim) Set(vmid int, options Options) error {
	return s.DoGuest(vmid, http.MethodPut, "/config", options)
}

// Unset deletes options as the web UI does.
func (s *Sim) Unset(vmid int, keys ...string) error {
	return s.Set(vmid, Options{"delete": strings.Join(keys, ",")})
}

// Overwrite edits the config file itself: nothing is checked, rewritten or left
// pending. An empty value removes the option.
func (s *Sim) Overwrite(vmid int, options Options) error {
	return s.changeGuest(vmid, func(g *guest) error {
		maps.Copy(g.current, options)
		maps.DeleteFunc(g.current, func(_, value string) bool { return value == "" })
		s.adoptVolumes(g)
		return nil
	})
}

// Lock sets a guest's lock, such as "backup". An empty one unlocks it.
func (s *Sim) Lock(vmid int, lock string) error { return s.Overwrite(vmid, Options{"lock": lock}) }

// Action is something to do to a guest's power.
type Action string

// The actions of [Sim.Power]. Only a VM can be paused and resumed.
const (
	PowerOn  Action = "start"
	PowerOff Action = "stop"
	Shutdown Action = "shutdown"
	Reboot   Action = "reboot"
	Pause    Action = "suspend"
	Resume   Action = "resume"
)

// Power starts, stops, reboots, pauses or resumes a guest.
func (s *Sim) Power(vmid int, action Action) error {
	return s.DoGuest(vmid, http.MethodPost, "/status/"+string(action), nil)
}

// SetRunState puts a running VM in one of QEMU's states, such as "io-error", or back to "running".
func (s *Sim) SetRunState(vmid int, state string) error {
	return s.changeGuest(vmid, func(g *guest) error {
		if g.kind != QEMU || !g.running {
			return fmt.Errorf("%s is not a running VM", g.label())
		}
		if g.qmpStatus = state; state == "running" {
			g.qmpStatus = ""
		}
		return nil
	})
}

// Migrate moves a guest to a node, local disks included. A running container is restarted.
func (s *Sim) Migrate(vmid int, target string) error {
	return s.changeGuest(vmid, func(g *guest) error {
		_, err := s.do(http.MethodPost, g.apiPath()+"/migrate", Options{"target": target, g.kind.pick("online", "restart"): "1"})
		return err
	})
}

// Destroy removes a guest and its volumes, even if it is running, locked or protected.
func (s *Sim) Destroy(vmid int) error {
	return s.changeGuest(vmid, func(g *guest) error { s.remove(g, false); return nil })
}

// SetPool moves a guest to a pool, which is made if need be, or with "" out of its pool.
func (s *Sim) SetPool(vmid int, pool string) error {
	return s.changeGuest(vmid, func(g *guest) error {
		if g.pool = pool; pool != "" {
			s.ensurePool(pool)
		}
		return nil
	})
}

// SetHA puts a guest under the HA manager, or takes it out. Starts, stops and
// migrations then end OK at once, and are carried out by a second task of the
// usual type (qmstart, qmigrate), which can be held or slowed.
func (s *Sim) SetHA(vmid int, managed bool) error {
	return s.changeGuest(vmid, func(g *guest) error {
		if s.leaveHA(g); managed {
			g.ha = Options{}
		}
		return nil
	})
}

// SetAgent replaces what the inside of a guest reports.
func (s *Sim) SetAgent(vmid int, agent Agent) error {
	return s.changeGuest(vmid, func(g *guest) error { g.agent = agent; return nil })
}

// SetBootDelay sets how long after a start an agent stays silent, and a container without a lease.
func (s *Sim) SetBootDelay(d time.Duration) {
	defer s.lock()()
	s.bootDelay = d
}

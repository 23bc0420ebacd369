package pvesim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// Sim is a running simulated cluster.
type Sim struct {
	spec    Spec
	api     schema.API // nil without a data folder
	options map[Kind]schema.Guest
	routes  []route
	ca      *authority
	traffic traffic
	closed  chan struct{}

	firstToken string

	mu         sync.Mutex // guards everything below
	skew       time.Duration
	random     *rand.Rand
	draws      map[string]int
	nodes      []*node
	noQuorum   bool
	datacenter Options
	guests     map[int]*guest
	pools      map[string]*pool
	storages   map[string]*storage
	volumes    map[volumeKey]*volume
	remote     map[string]Download
	backupJobs []Options
	archives   map[backupGroup][]archive
	conditions map[location]*condition
	haRules    []HARule
	replicas   []*replica
	sdn        sdn
	access     access
	firewalls  firewalls
	tasks      taskQueue
	listing    listing
	log        clusterLog
	bootDelay  time.Duration
	byPerson   bool // the call in hand comes from the Go API
}

// Start builds the cluster and serves each node over HTTPS on loopback.
func Start(spec Spec) (*Sim, error) {
	spec, err := spec.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Sim{
		spec:       spec,
		options:    map[Kind]schema.Guest{QEMU: schema.QEMU(spec.Major), LXC: schema.LXC(spec.Major)},
		closed:     make(chan struct{}),
		random:     rand.New(rand.NewPCG(spec.Seed, 0)),
		draws:      map[string]int{},
		datacenter: Options{"keyboard": "en-us", "mac_prefix": "BC:24:11"},
		guests:     map[int]*guest{},
		pools:      map[string]*pool{},
		storages:   map[string]*storage{},
		volumes:    map[volumeKey]*volume{},
		remote:     map[string]Download{},
		archives:   map[backupGroup][]archive{},
		conditions: map[location]*condition{},
		tasks:      newTaskQueue(),
		firewalls:  newFirewalls(),
	}
	s.traffic.latency, s.traffic.discard = spec.Latency, spec.DiscardRequests
	s.routes = s.allRoutes()
	if spec.DataDir != "" && !spec.NoSchema {
		if s.api, err = schema.Load(spec.DataDir, spec.Major); err != nil {
			return nil, err
		}
	}
	if err := s.populate(); err != nil {
		return nil, err
	}
	if err := s.serve(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// StartTest is [Start] for a test: it fails the test on an error, and closes the simulator at its end.
func StartTest(tb testing.TB, spec Spec) *Sim {
	tb.Helper()
	s, err := Start(spec)
	if err != nil {
		tb.Fatalf("start the Proxmox simulator: %v", err)
	}
	tb.Cleanup(s.Close)
	return s
}

func (s *Sim) populate() error {
	s.initAccess()
	for i, n := range s.spec.Nodes {
		n = n.withDefaults(i + 1)
		if s.node(n.Name) != nil {
			return fmt.Errorf("node %s is listed twice", n.Name)
		}
		s.nodes = append(s.nodes, newNode(n))
	}
	for _, st := range s.spec.Storages {
		s.storages[st.ID] = &storage{id: st.ID, kind: st.Type, conf: st.Options.clone()}
	}
	for _, p := range s.spec.Pools {
		s.ensurePool(p.ID).comment = p.Comment
	}
	s.sdn = newSDN(s.spec.Zones)
	for _, f := range s.spec.Files {
		if err := s.addFile(f); err != nil {
			return err
		}
	}
	for _, g := range s.spec.Guests {
		if _, err := s.addGuest(g); err != nil {
			return err
		}
	}
	s.spec.Guests = nil // a large estate need not be held twice
	return firstError(
		each(s.spec.Usage, s.setUsage), each(s.spec.BackupJobs, s.setBackupJob), each(s.spec.Backups, s.runBackup),
		each(s.spec.HARules, s.setHARule), each(s.spec.Replications, s.addReplication))
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

// lock takes the state, and first lets happen what is due by now. That way
// the simulator needs no goroutine of its own.
func (s *Sim) lock() (unlock func()) {
	s.mu.Lock()
	s.settleTasks()
	s.ageListing()
	return s.mu.Unlock
}

func (s *Sim) now() time.Time { return time.Now().Add(s.skew) }

// Now reads the simulator's clock.
func (s *Sim) Now() time.Time {
	defer s.lock()()
	return s.now()
}

// Advance moves the simulator's clock forward: tasks finish, tickets expire, statistics age.
func (s *Sim) Advance(d time.Duration) {
	defer s.lock()()
	s.skew += d
}

// draw makes up bytes for a purpose. They depend only on how often that purpose
// was drawn for, so two runs agree even if they order their requests otherwise.
func (s *Sim) draw(purpose string) [sha256.Size]byte {
	s.draws[purpose]++
	return sha256.Sum256(fmt.Appendf(nil, "%d/%s/%s/%d", s.spec.Seed, s.spec.Cluster, purpose, s.draws[purpose]))
}

func (s *Sim) newUUID(purpose string) string {
	b := s.draw(purpose)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

func (s *Sim) newMAC(vmid int, option string) string {
	octets := strings.Split(strings.TrimSuffix(cmp.Or(s.datacenter["mac_prefix"], "BC:24:11"), ":"), ":")
	random := s.draw(fmt.Sprint(vmid, option))
	for len(octets) < 6 {
		octets = append(octets, fmt.Sprintf("%02X", random[len(octets)]))
	}
	return strings.Join(octets, ":")
}

// object is one JSON object of a reply.
type object map[string]any

// shuffled puts a list in no order, as Perl's hashes do.
func (s *Sim) shuffled(rows []object) []object {
	s.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	return append([]object{}, rows...)
}

func (o Options) clone() Options {
	clone := Options{}
	maps.Copy(clone, o)
	return clone
}

func (o Options) keys() []string { return sortedKeys(o) }

func (o Options) has(key string) bool { _, ok := o[key]; return ok }

func (o Options) on(key string) bool { return o[key] == "1" }

// number returns an option as an integer, or fallback if it is unset or no integer.
func (o Options) number(key string, fallback int) int {
	if n, err := strconv.Atoi(o[key]); err == nil {
		return n
	}
	return fallback
}

func (o Options) without(keys ...string) Options {
	rest := o.clone()
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// object returns the options for a reply, the named ones as numbers.
func (o Options) object(numbers ...string) object {
	row := make(object, len(o))
	for key, value := range o {
		row[key] = value
		if n, err := strconv.Atoi(value); err == nil && slices.Contains(numbers, key) {
			row[key] = n
		}
	}
	return row
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// among reports whether word is in a space-separated list.
func among(word, list string) bool {
	for candidate := range strings.FieldsSeq(list) {
		if candidate == word {
			return true
		}
	}
	return false
}

// family gives "net" for net3, and the option itself if it has no number.
func family(option string) string {
	name, _ := schema.Slot(option)
	return cmp.Or(name, option)
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

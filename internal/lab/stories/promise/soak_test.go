package promise

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

// heldByProduct is the live heap, less what the simulators allocated: their
// change log, journal and tasks grow, as the real ones do.
func heldByProduct() (bytes int64) {
	runtime.GC()
	runtime.GC()
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, n+1000)
	n, _ = runtime.MemProfile(records, false)
	for _, record := range records[:n] {
		if !isLab(record.Stack()) {
			bytes += record.InUseBytes()
		}
	}
	return bytes
}

func isLab(stack []uintptr) bool {
	for frames := runtime.CallersFrames(stack); ; {
		frame, more := frames.Next()
		if lab := labCode.MatchString(frame.Function); lab || !more {
			return lab
		}
	}
}

var labCode = regexp.MustCompile(`/lab/(nbsim|pvesim)|heldByProduct`)

// stir makes one change, such that the estate keeps its size.
func stir(s *scene.Scene, random *rand.Rand, round int) {
	vmid := 101 + random.IntN(4)
	memory := 512 << random.IntN(4)
	switch random.IntN(6) {
	case 0:
		s.Must(s.PVE.Set(vmid, options{"memory": fmt.Sprint(memory)}))
	case 1:
		s.NetBox.Patch(s.NetBox.One(scene.VMs, fmt.Sprint("cf_pvebox_vmid=", vmid)), `{"memory": %d}`, memory)
	case 2:
		s.Must(s.PVE.SetAgent(vmid, reports(vmid, fmt.Sprintf("192.0.2.%d/24", 1+random.IntN(20)))))
	case 3:
		s.Must(s.PVE.Migrate(vmid, map[string]string{"pve1": "pve2", "pve2": "pve1"}[s.PVE.Guest(vmid).Node]))
	case 4:
		guests := s.PVE.Guests()
		s.Must(s.PVE.Destroy(guests[len(guests)-1].VMID))
		_, err := s.PVE.AddGuest(vm(1000+round, fmt.Sprint("job", round)))
		s.Must(err)
	}
}

// Run it alone, and with -race: it counts the goroutines of the whole process.
func TestSoak(t *testing.T) {
	needLong(t)
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 4096
	s := scene.Start(t, scene.Options{
		Resident: true, NetBox: nbsim.Options{NoLog: true}, Config: "prune_after: 5m",
		Proxmox: pvesim.Spec{DiscardRequests: true, Guests: []pvesim.Guest{vm(101, "a"), vm(102, "b"), vm(103, "c"), vm(104, "d"), vm(999, "job")}},
	})
	s.Manage("a", "b")

	var mu sync.Mutex
	var struck atomic.Int64
	random, dice := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(2, 2))
	s.Wire.Intercept(func(e scene.Exchange) {
		mu.Lock()
		n := dice.IntN(100 * len(faults))
		mu.Unlock()
		if n >= len(faults) || faults[n].spoil == nil {
			e.Pass()
			return
		}
		struck.Add(1)
		faults[n].spoil(e)
	})
	var memory []int64
	var goroutines []int
	for round := 1; round <= 1000; round++ {
		stir(s, random, round)
		s.Advance(time.Minute)
		s.Once(engine.Request{Woken: round%3 == 0})
		if round%250 == 0 {
			memory, goroutines = append(memory, heldByProduct()), append(goroutines, runtime.NumGoroutine())
		}
	}
	t.Logf("%d faults; sampled bytes %v; goroutines %v", struck.Load(), memory, goroutines)
	// The slack is for idle connections, whose number varies.
	expect(s, "whether memory grew", memory[3] > memory[0]*5/4, false)
	expect(s, "whether goroutines piled up", goroutines[3] > goroutines[0]+30, false)

	s.Wire.Intercept(nil)
	for range 3 {
		s.Advance(time.Hour)
		s.Sync()
	}
	s.NetBox.ExpectCount(scene.VMs, "", 5)
	s.NetBox.ExpectCount(scene.MACs, "", 5)
	for _, g := range s.PVE.Guests() {
		s.VM(g.Config["name"]).Expect("memory", g.Config["memory"], "device.name", g.Node)
	}
}

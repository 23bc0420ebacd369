package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"pvebox/internal/lab/pvesim"
)

// Sample is one measurement.
type Sample struct {
	Wall, NetBoxCPU, OwnCPU time.Duration
	PeakKiB                 int
	NetBox, Proxmox         Traffic
	// Fastest and Slowest are the range of Wall, if the case was repeated.
	Fastest, Slowest time.Duration
	// Routes breaks down the requests to NetBox.
	Routes Routes
}

// Traffic counts requests.
type Traffic struct{ Requests, Writes int }

// Routes maps a method and path to the requests that had them.
type Routes map[string]Route

// Route is how many requests were sent, and how long they were open in all.
type Route struct {
	Requests int
	Open     time.Duration
}

// stage is a NetBox and a Proxmox, with a meter in front of each.
type stage struct {
	lab backend
	// sim is the last of sims.
	sim   *pvesim.Sim
	sims  []*pvesim.Sim
	proxy *httptest.Server
	meter *meter
	dir   string
	// direct is not metered.
	direct, metered api
}

func newStage(l backend, netbox api, dir string) (*stage, error) {
	target, err := url.Parse(netbox.url)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	// Like nginx, it opens a connection for each request, so a free web process gets the next.
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	st := &stage{lab: l, dir: dir, meter: &meter{pushed: make(chan time.Time, 1)}}
	st.meter.take()
	st.proxy = httptest.NewServer(st.meter.wrapNetBox(forward))
	st.direct, st.metered = netbox, api{st.proxy.URL, netbox.token}
	return st, nil
}

func (st *stage) close() {
	st.proxy.Close()
	for _, sim := range st.sims {
		sim.Close()
	}
}

// once measures some work. NetBox's CPU time includes the jobs that it leaves behind.
func (st *stage) once(ctx context.Context, work func(*Sample) error) (*Sample, error) {
	if err := st.lab.settle(ctx); err != nil {
		return nil, err
	}
	st.meter.take()
	before, err := st.lab.cpu()
	if err != nil {
		return nil, err
	}
	sample, started := &Sample{}, time.Now()
	if err := work(sample); err != nil {
		return nil, err
	}
	sample.Wall = cmp.Or(sample.Wall, time.Since(started))
	if err := st.lab.settle(ctx); err != nil {
		return nil, err
	}
	after, err := st.lab.cpu()
	sample.NetBoxCPU = after - before
	sample.NetBox, sample.Proxmox, sample.Routes = st.meter.take()
	return sample, err
}

// median measures some work several times.
func (st *stage) median(ctx context.Context, times int, work func(*Sample) error) (*Sample, error) {
	var samples []*Sample
	for range times {
		sample, err := st.once(ctx, work)
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	return middle(samples), nil
}

// middle returns the sample of middle length, or nil. It has the most writes and
// the most memory of any, and the range of their times.
func middle(samples []*Sample) *Sample {
	if len(samples) == 0 {
		return nil
	}
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b *Sample) int { return cmp.Compare(a.Wall, b.Wall) })
	m := *sorted[len(sorted)/2]
	m.Fastest = m.Wall
	for _, s := range sorted {
		m.NetBox.Writes, m.Proxmox.Writes = max(m.NetBox.Writes, s.NetBox.Writes), max(m.Proxmox.Writes, s.Proxmox.Writes)
		m.PeakKiB = max(m.PeakKiB, s.PeakKiB)
		m.Fastest, m.Slowest = min(m.Fastest, cmp.Or(s.Fastest, s.Wall)), max(m.Slowest, s.Slowest, s.Wall)
	}
	return &m
}

// expect fails unless NetBox has so many rows: a program that did less has not won.
func (st *stage) expect(ctx context.Context, who, list string, want int) error {
	got, err := st.direct.count(ctx, list)
	if err == nil && got != want {
		err = fmt.Errorf("%s left %d rows in %s, not %d", who, got, list, want)
	}
	return err
}

// meter counts the requests to both sides.
type meter struct {
	// pushed tells when Proxmox has carried out a write.
	pushed chan time.Time

	mu              sync.Mutex
	netbox, proxmox Traffic
	routes          Routes
}

// take returns the counts, and starts again from nothing.
func (m *meter) take() (netbox, proxmox Traffic, routes Routes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	netbox, proxmox, routes = m.netbox, m.proxmox, maps.Clone(m.routes)
	m.netbox, m.proxmox, m.routes = Traffic{}, Traffic{}, Routes{}
	return netbox, proxmox, routes
}

func (m *meter) proxmoxRequests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.proxmox.Requests
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodOptions && !strings.HasSuffix(r.URL.Path, "/access/ticket")
}

func (m *meter) count(t *Traffic, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t.Requests++; isWrite(r) {
		t.Writes++
	}
}

var rowID = regexp.MustCompile(`/\d+/$`)

func (m *meter) wrapNetBox(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.count(&m.netbox, r)
		// A reply that begins while the proxy still reads the request would make it hang up.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		started := time.Now()
		next.ServeHTTP(w, r)
		name := r.Method + " " + rowID.ReplaceAllString(strings.TrimPrefix(r.URL.Path, "/api/"), "/")
		m.mu.Lock()
		defer m.mu.Unlock()
		m.routes[name] = Route{m.routes[name].Requests + 1, m.routes[name].Open + time.Since(started)}
	})
}

func (m *meter) wrapProxmox(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.count(&m.proxmox, r)
		if next.ServeHTTP(w, r); isWrite(r) {
			select {
			case m.pushed <- time.Now():
			default:
			}
		}
	})
}

package proxmox

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"pvebox/internal/model"
)

const (
	marker    = "MARKER-7f3a"
	testToken = "sync@pve!box=" + marker
	auditor   = `{"Sys.Audit":1,"VM.Audit":1,"SDN.Audit":1,"Pool.Audit":1}`
	agentPath = "/nodes/pve1/qemu/100/agent/network-get-interfaces"
	agentData = `{"result":[{"name":"eth0","hardware-address":"bc:24:11:00:00:01","ip-addresses":[{"ip-address":"192.0.2.1","prefix":24}]}]}`
)

// fake serves canned replies by path, for the answers that are hard to get from
// the simulator. It starts as a cluster of two nodes with one running VM.
type fake struct {
	*httptest.Server
	mu     sync.Mutex
	routes map[string]http.HandlerFunc
	hits   map[string]int
}

func newFake(t *testing.T) *fake {
	t.Helper()
	f := &fake{hits: map[string]int{}, routes: map[string]http.HandlerFunc{
		"/access/permissions":    data(`{"/":` + auditor + `}`),
		"/version":               data(`{"version":"9.1.4","release":"9.1"}`),
		"/access/users/sync@pve": data(`{"expire":0}`),
		"/cluster/status": data(`[{"type":"node","name":"pve2","online":1,"ip":"192.0.2.12"},
			{"type":"cluster","name":"prod","quorate":1},{"type":"node","name":"pve1","online":"1","ip":"192.0.2.11"}]`),
		"/nodes":                      data(`[{"node":"pve1","status":"online","maxmem":1000,"mem":"400"},{"node":"pve2","status":"unknown"}]`),
		"/cluster/resources":          listing(vm(100, "pve1", "running")),
		"/nodes/pve1/qemu/100/config": data(`{"digest":"d1","agent":"1","net0":"virtio=` + mac1 + `"}`),
		agentPath:                     data(agentData),
		"/nodes/pve1/network":         data(`[{"iface":"vmbr0","type":"bridge"}]`),
		"/nodes/pve2/network":         data(`[{"iface":"vmbr0","type":"bridge"}]`),
		"/cluster/sdn/vnets":          data(`[]`),
	}}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimPrefix(r.URL.Path, "/api2/json")
		f.mu.Lock()
		f.hits[path]++
		handler := f.routes[path]
		f.mu.Unlock()
		if handler == nil {
			t.Errorf("unexpected request %s %s", r.Method, path)
			handler = refuse(501, "not implemented")
		}
		handler(w, r)
	}))
	t.Cleanup(f.Close)
	return f
}

// on sets a path's replies, of which the last repeats.
func (f *fake) on(path string, replies ...http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routes[path] = func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		next := replies[0]
		if len(replies) > 1 {
			replies = replies[1:]
		}
		f.mu.Unlock()
		next(w, r)
	}
}

func (f *fake) count(prefix string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for path, hits := range f.hits {
		if strings.HasPrefix(path, prefix) {
			n += hits
		}
	}
	return n
}

func (f *fake) options() Options {
	return Options{Access: Access{URLs: []string{f.URL + "/"}, Token: model.NewSecret(testToken)}}
}

func (f *fake) client() *Client { return New(f.options()) }

func raw(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func data(value string) http.HandlerFunc { return raw(200, `{"data":`+value+`}`) }

func refuse(status int, message string) http.HandlerFunc {
	text, _ := json.Marshal(message + "\n")
	return raw(status, `{"data":null,"message":`+string(text)+`}`)
}

func notHere() http.HandlerFunc {
	return refuse(500, "Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist")
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func vm(vmid int, node, status string) string {
	return fmt.Sprintf(`{"type":"qemu","vmid":%d,"node":%q,"status":%q,"uptime":100}`, vmid, node, status)
}

func listing(entries ...string) http.HandlerFunc { return data("[" + strings.Join(entries, ",") + "]") }

func deadURL() string {
	server := httptest.NewServer(nil)
	server.Close()
	return server.URL
}

// observe surveys and fills.
func observe(t *testing.T, c *Client, want Want) *Snapshot {
	t.Helper()
	s, err := c.Survey(t.Context())
	if err == nil {
		err = c.Fill(t.Context(), s, want)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) || strings.Contains(text, "\n") {
			t.Errorf("got %q, want one line with %q", text, part)
		}
	}
}

// send makes a request on any path.
func (c *Client) send(ctx context.Context, method, path string, params Params) (json.RawMessage, error) {
	return c.do(ctx, request{method: method, path: path, params: params})
}

func isStale(err error) bool { return RefusalOf(err) == StaleDigest }

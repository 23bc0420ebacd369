package scenario

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// enterThrough puts a URL before the cluster's own in the config. It leads to the
// same cluster, and spoil may answer in its place with a status other than 0.
func enterThrough(s *scene.Scene, spoil func(*http.Request) int) {
	s.T.Helper()
	entry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := spoil(r); status != 0 {
			w.WriteHeader(status)
			return
		}
		s.PVE.Handler().ServeHTTP(w, r)
	}))
	s.T.Cleanup(entry.Close)
	s.Configure("")
	config, err := os.ReadFile(s.ConfigFile())
	s.Must(err)
	s.Must(os.WriteFile(s.ConfigFile(), []byte(strings.Replace(string(config), "urls: [", fmt.Sprintf("urls: [%q, ", entry.URL), 1)), 0o600))
}

func TestAnEntryNodeThatFailsEverythingIsLeft(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web")))
	s.Manage("web")
	memory := 2048
	for _, status := range []int{http.StatusInternalServerError, pvesim.StatusNoConnection, pvesim.StatusBrokeLater} {
		for _, from := range []string{"/access/permissions", "/qemu/101/config"} {
			var broken atomic.Bool
			enterThrough(s, func(r *http.Request) int {
				if strings.HasSuffix(r.URL.Path, from) {
					broken.Store(true)
				}
				if broken.Load() {
					return status
				}
				return 0
			})
			memory += 256
			s.NetBox.Patch(s.VM("web"), `{"memory": %d}`, memory)
			report := s.Once(engine.Request{})
			expect(s, fmt.Sprintf("the error with %d from %s on", status, from), report.Error, "")
			expectOptions(s, 101, "memory", fmt.Sprint(memory))
		}
	}
}

func TestAnEntryNodeIsKeptWhenANodeBehindItIsAway(t *testing.T) {
	s := fieldStory(t, twoNodes())
	s.Sync()
	enterThrough(s, func(r *http.Request) int {
		if strings.Contains(r.URL.Path, "/nodes/pve2/") {
			return pvesim.StatusNoConnection
		}
		return 0
	})
	expectText(s, "what is unread", fmt.Sprint(s.Quiet().Unread), "pve2", "595")
	for _, r := range s.Wire.Requests() {
		if r.Side == model.Proxmox {
			t.Errorf("went to the second URL: %s", r)
		}
	}
}

func TestAWriteThatAnEntryNodeFailsIsNotSentToTheNext(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web")))
	s.Manage("web")
	var broken atomic.Bool
	enterThrough(s, func(r *http.Request) int {
		if r.Method != http.MethodGet && !broken.Swap(true) {
			s.PVE.Handler().ServeHTTP(httptest.NewRecorder(), r)
		}
		if broken.Load() {
			return pvesim.StatusBrokeLater
		}
		return 0
	})
	s.NetBox.Patch(s.VM("web"), `{"memory": 4096}`)
	expect(s, "the error", s.Once(engine.Request{}).Error, "")
	s.ExpectNoWrites(model.Proxmox)
	expectOptions(s, 101, "memory", "4096")
	s.Configure("")
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
}

package scene

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"pvebox/internal/lab/nbsim"
)

// IsReal reports whether stories run on a real NetBox.
func IsReal() bool { return os.Getenv("PVEBOX_TEST_NETBOX") == "real" }

// IsLong reports whether stories try every case, and not a sample.
func IsLong() bool { return os.Getenv("PVEBOX_TEST_LONG") == "1" }

// core has the names of the tests that called [Core].
var core sync.Map

// Core keeps a test in the short run on a real NetBox, which has time for only a few.
func Core(tb testing.TB) { core.Store(tb.Name(), true) }

func isCore(tb testing.TB) bool {
	name, _, _ := strings.Cut(tb.Name(), "/")
	_, marked := core.Load(name)
	return marked
}

// labs hands out the real labs, one story at a time each.
var labs = sync.OnceValue(func() chan string {
	names := strings.Split(cmp.Or(os.Getenv("PVEBOX_TEST_LABS"), "test"), ",")
	free := make(chan string, len(names))
	for _, name := range names {
		free <- name
	}
	return free
})

// Root is the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

func (s *Scene) startNetBox() {
	s.T.Helper()
	var handler http.Handler
	special := s.options.StandIn || !reflect.DeepEqual(s.options.NetBox, nbsim.Options{Plugin: s.options.NetBox.Plugin})
	switch {
	case IsReal() && special:
		s.T.Skip("this story runs on the stand-in alone")
	case IsReal() && testing.Short() && !isCore(s.T):
		s.T.Skip("on a real NetBox, -short runs only the core stories")
	case IsReal() && s.options.NetBox.Plugin && os.Getenv("PVEBOX_LAB_PLUGIN") == "0":
		s.T.Skip("this story needs netbox-proxbox, which PVEBOX_LAB_PLUGIN=0 leaves out")
	case IsReal():
		handler = s.claimLab()
	default:
		server, err := nbsim.Start(s.options.NetBox)
		s.Must(err)
		s.T.Cleanup(server.Close)
		s.StandIn, handler = server, server
		s.NetBox = &NetBox{scene: s, URL: server.URL, Token: server.Token, V1Token: server.V1Token}
	}
	proxy := httptest.NewServer(s.Wire.wrapNetBox(handler))
	s.T.Cleanup(proxy.Close)
	base, err := url.Parse(s.NetBox.URL)
	s.Must(err)
	s.proxyURL, s.NetBoxToken = proxy.URL+base.Path, s.NetBox.Token
}

// claimLab empties a real NetBox, and returns a proxy to it.
func (s *Scene) claimLab() http.Handler {
	s.T.Helper()
	name := <-labs()
	s.T.Cleanup(func() { labs() <- name })
	s.lab = name
	s.runLab("reset")
	env, err := os.ReadFile(filepath.Join(Root(), ".lab", name+".env"))
	s.Must(err)
	values := map[string]string{}
	for line := range strings.Lines(string(env)) {
		key, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		values[key] = value
	}
	s.NetBox = &NetBox{scene: s, URL: values["PVEBOX_NETBOX_URL"], Token: values["PVEBOX_NETBOX_TOKEN"], V1Token: values["PVEBOX_LAB_V1_TOKEN"]}
	target, err := url.Parse(s.NetBox.URL)
	s.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	// NetBox works on after its client has gone. The proxy would hang up too if the writer
	// could tell it so, and the request would look ended.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { proxy.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
}

// runLab runs a command of the lab's script on the story's lab.
func (s *Scene) runLab(command string) {
	s.T.Helper()
	cmd := exec.Command(filepath.Join(Root(), "deploy", "lab", "lab.sh"), command)
	// A worker would still be running the last story's jobs in the next one's database.
	cmd.Env = append(os.Environ(), "PVEBOX_LAB_NAME="+s.lab, "PVEBOX_LAB_WORKER=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.T.Fatalf("%s the lab %s: %v\n%s", command, s.lab, err, out)
	}
}

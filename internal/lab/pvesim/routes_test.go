package pvesim

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/fixtures"
)

// Where the published schema asks for one of some privileges on a path, the
// route must take each of those, and no other.
func TestRoutesAskForPublishedPrivileges(t *testing.T) {
	for _, major := range []int{8, 9} {
		s := StartTest(t, Spec{Major: major, DataDir: fixtures.Require(t)})
		all := s.access.roles["Administrator"]
		for _, privilege := range all {
			s.addToken("only"+privilege+"@pve!test", []Grant{{Privileges: []string{privilege}}})
		}
		compared := 0
		for _, r := range s.routes {
			endpoint, published := s.api[r.pattern][r.method]
			if !published && r.params == nil {
				t.Errorf("%d: nothing describes %s %s", major, r.method, r.pattern)
			}
			var check []json.RawMessage
			var want []string
			if json.Unmarshal(endpoint.Permissions.Check, &check) != nil || string(check[0]) != `"perm"` ||
				json.Unmarshal(check[2], &want) != nil || r.allowed == nil {
				continue
			}
			got := slices.DeleteFunc(slices.Clone(all), func(privilege string) bool {
				return r.allowed(&call{user: "only" + privilege + "@pve!test"}) != nil
			})
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Errorf("%d: %s %s takes %v, want %v", major, r.method, r.pattern, got, want)
			}
			compared++
		}
		if compared < 50 {
			t.Errorf("%d: compared only %d routes", major, compared)
		}
	}
}

// Without the published schema, handlers see requests that lack their parameters.
func TestNoRouteCrashesWithoutParameters(t *testing.T) {
	names := strings.NewReplacer("{node}", "pve1", "qemu/{vmid}", "qemu/100", "lxc/{vmid}", "lxc/101", "{storage}", "local",
		"{userid}", "pvebox@pve", "{tokenid}", "sync", "{iface}", "vmbr0", "{poolid}", "web")
	spec := Spec{NoSchema: true, Guests: []Guest{{Running: true, Pool: "web", Config: Options{"agent": "1"}}, {Kind: LXC}}}
	for _, r := range StartTest(t, spec).routes {
		s := StartTest(t, spec)
		if _, err := s.Do(r.method, names.Replace(r.pattern), nil); err != nil && asError(err).Status == http.StatusNotImplemented {
			t.Errorf("%s %s is not found", r.method, r.pattern)
		}
		s.Close()
	}
}

package nbsim_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/nbsim"
)

func standIn(t *testing.T, options nbsim.Options) (*nbsim.Server, *session) {
	t.Helper()
	server, err := nbsim.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server, newSession(t, server.URL, server.Token)
}

func newSession(t *testing.T, url, token string) *session {
	s := &session{t: t, url: url, token: token, known: map[string]any{
		"u": "u" + strings.ToLower(rand.Text()[:8]), "secret": (rand.Text() + rand.Text())[:40],
	}}
	t.Cleanup(s.cleanUp)
	return s
}

// realNetBox skips the test unless there is one.
func realNetBox(t *testing.T) *session {
	t.Helper()
	if os.Getenv("PVEBOX_TEST_NETBOX") != "real" {
		t.Skip("PVEBOX_TEST_NETBOX is not real")
	}
	url, token := os.Getenv("PVEBOX_NETBOX_URL"), os.Getenv("PVEBOX_NETBOX_TOKEN")
	if url == "" || token == "" {
		t.Fatal("PVEBOX_TEST_NETBOX=real needs PVEBOX_NETBOX_URL and PVEBOX_NETBOX_TOKEN; run deploy/lab/lab.sh up, then . .lab/env")
	}
	return newSession(t, strings.TrimSuffix(url, "/"), token)
}

// TestConformance runs each script on the stand-in, as every version. With a real
// NetBox it runs there too, and each reply must equal the stand-in's.
func TestConformance(t *testing.T) {
	files, err := filepath.Glob("testdata/*.script")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range files {
		file := filepath.Base(path)
		for _, version := range slices.Concat(nbsim.OldestVersions(), nbsim.Versions()) {
			t.Run(file+"/"+version, func(t *testing.T) {
				_, s := standIn(t, nbsim.Options{Version: version, Plugin: true})
				for _, st := range readScript(t, file, version) {
					s.run(st)
				}
			})
		}
		t.Run(file+"/real", func(t *testing.T) { runOnBoth(t, file) })
	}
}

func runOnBoth(t *testing.T, file string) {
	if testing.Short() && file != "guests.script" {
		t.Skip("-short compares only the guests' script with a real NetBox")
	}
	netbox := realNetBox(t)
	status := netbox.must("GET", "status/", "").body
	version, _, _ := strings.Cut(fmt.Sprint(dig(status, "netbox-version")), "-")
	plugin := dig(status, "plugins", "netbox_proxbox") != nil
	if !plugin && file == "proxbox.script" {
		t.Skip("this NetBox lacks netbox-proxbox")
	}
	_, sim := standIn(t, nbsim.Options{Version: version, Plugin: plugin})
	sim.known["u"] = netbox.known["u"]
	d := differ{unique: fmt.Sprint(sim.known["u"]), version: version, seen: map[string]bool{}}
	for _, st := range readScript(t, file, version) {
		want, got := netbox.run(st), sim.run(st)
		if st.loose || want.status != got.status {
			continue
		}
		d.found, d.method = nil, st.method
		d.compare("", want.body, got.body)
		d.compare("has ETag", want.header.Get("ETag") != "", got.header.Get("ETag") != "")
		if len(d.found) > 0 {
			t.Errorf("%s: %s %s\n%s", st.where, st.method, st.path, strings.Join(d.found, "\n"))
		}
	}
}

// differ compares replies, apart from what two servers cannot share: ids,
// times, and the custom fields that others have left on the real one.
type differ struct {
	unique, version, method string
	found                   []string
	seen                    map[string]bool
}

var (
	varyingText = regexp.MustCompile(`^http://[^/]+.*?/(api|dcim|ipam|virtualization|tenancy|extras|users|core)/|^[-0-9a-f]{36}$|\d+`)
	varyingKey  = regexp.MustCompile(`(\.|_)(id|by)$`)
	keepsDigits = regexp.MustCompile(`\.(name|address|prefix|mac_address|value|label|dns_name|utilization|description|comments|slug)$`)
)

func (d *differ) compare(path string, want, got any) {
	wantObject, isObject := want.(map[string]any)
	gotObject, bothObjects := got.(map[string]any)
	wantList, isList := want.([]any)
	gotList, bothLists := got.([]any)
	switch {
	case isObject && bothObjects:
		d.compareObjects(path, wantObject, gotObject)
	case isList && bothLists && len(wantList) == len(gotList):
		for i := range wantList {
			d.compare(path+"[]", wantList[i], gotList[i])
		}
	case !reflect.DeepEqual(comparable(path, want), comparable(path, got)):
		d.note(path, fmt.Sprintf("NetBox %.300s, stand-in %.300s", fmt.Sprintf("%#v", want), fmt.Sprintf("%#v", got)))
	}
}

func (d *differ) compareObjects(path string, want, got map[string]any) {
	keys := slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		w, inNetBox := want[key]
		g, inStandIn := got[key]
		switch {
		case !inStandIn && strings.HasSuffix(path, ".custom_fields") && !strings.Contains(key, d.unique):
		case !inStandIn:
			d.note(path+"."+key, fmt.Sprintf("only NetBox has it: %.200s", fmt.Sprintf("%#v", w)))
		case !inNetBox:
			d.note(path+"."+key, "only the stand-in has it")
		default:
			d.compare(path+"."+key, w, g)
		}
	}
}

func comparable(path string, v any) any {
	if _, isNumber := v.(float64); isNumber && varyingKey.MatchString(path) {
		return "an id"
	}
	if text, isText := v.(string); isText && !keepsDigits.MatchString(path) {
		return varyingText.ReplaceAllString(text, "#$1")
	}
	return v
}

// note reports a difference once for each script.
func (d *differ) note(path, difference string) {
	line := "  " + path + ": " + difference
	if !d.seen[line] && !d.isLacked(path) {
		d.seen[line] = true
		d.found = append(d.found, line)
	}
}

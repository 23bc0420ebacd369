package daemon_test

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
)

// prepared is a daemon that has nothing of NetBox but what setup made.
type prepared struct {
	*service
	// setup runs it again, with more flags.
	setup func(flags ...string) string
}

func serveAfterSetup(t *testing.T, pve cluster) prepared {
	admin := netboxToken
	setup := func(env []string, flags ...string) string {
		env = append([]string{"PVEBOX_NETBOX_ADMIN_TOKEN=" + admin}, env...)
		return mustRun(t, "", env, append([]string{binary, "setup", "--yes", "--name", pve.name}, flags...)...)
	}
	_, rest, _ := strings.Cut(setup(pve.variables()), "PVEBOX_NETBOX_TOKEN=")
	netboxToken, _, _ = strings.Cut(rest, "\n")
	defer func() { netboxToken = admin }()
	s := serve(t, "", pve)
	t.Cleanup(func() {
		for _, id := range listedIDs(t, "extras/event-rules/?name__isw=pvebox") {
			netbox(t, http.MethodDelete, fmt.Sprintf("extras/event-rules/%d/", id), "")
		}
	})
	return prepared{s, func(flags ...string) string { return setup(s.env, flags...) }}
}

func listedIDs(t *testing.T, list string) (ids []int) {
	t.Helper()
	var page struct{ Results []struct{ ID int } }
	must(t, json.Unmarshal(netbox(t, http.MethodGet, list, ""), &page))
	for _, row := range page.Results {
		ids = append(ids, row.ID)
	}
	return ids
}

func createRow(t *testing.T, list, format string, values ...any) int {
	t.Helper()
	var row struct{ ID int }
	must(t, json.Unmarshal(netbox(t, http.MethodPost, list, fmt.Sprintf(format, values...)), &row))
	return row.ID
}

func expectParts(t *testing.T, what, text string, want bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != want {
			t.Errorf("whether %s has %q is not %v:\n%.3000s", what, part, want, text)
		}
	}
}

// pagesOf logs in to NetBox, and returns a function that reads a page as that user.
func pagesOf(t *testing.T, user, password string) func(path string) string {
	jar, err := cookiejar.New(nil)
	must(t, err)
	client := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	read := func(reply *http.Response, err error) string {
		t.Helper()
		must(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if must(t, err); reply.StatusCode != http.StatusOK {
			t.Errorf("%s: %d %.300s", reply.Request.URL, reply.StatusCode, body)
		}
		return string(body)
	}
	csrf := regexp.MustCompile(`name="csrfmiddlewaretoken" value="(\w+)"`).FindStringSubmatch(read(client.Get(netboxURL + "/login/")))                            //nolint:bodyclose // read closes it.
	read(client.PostForm(netboxURL+"/login/", url.Values{"username": {user}, "password": {password}, "csrfmiddlewaretoken": csrf[1:], "next": {"/api/status/"}})) //nolint:bodyclose // So it does here,
	return func(path string) string { return read(client.Get(netboxURL + path)) }                                                                                 //nolint:bodyclose // and here.
}

func TestSetupGivesAWebhookAChatAndATeamsPages(t *testing.T) {
	needs(t)
	pve := newCluster(t, "prepared", "ours", "theirs")
	s := serveAfterSetup(t, pve)
	messages := make(chan string, 100)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			t.Errorf("the chat got no JSON: %v", err)
		}
		messages <- message.Text
	}))
	defer chat.Close()
	tenant := createRow(t, "tenancy/tenants/", `{"name": "Prepared", "slug": "prepared"}`)
	flags := []string{"--url", s.url, "--notify", chat.URL + "/hooks/key", "--team", "prepared"}
	s.setup(flags...)
	expectParts(t, "a second setup", s.setup(flags...), true, "Nothing to change.")
	ours, theirs := pve.row(t, 101).ID, pve.row(t, 102).ID

	t.Run("one failure is one message", func(t *testing.T) {
		next := func() string {
			select {
			case text := <-messages:
				return text
			case <-time.After(3 * time.Minute):
				t.Fatal("the chat got no message")
				return ""
			}
		}
		pve.edit(t, 101, tagManaged)
		s.mustSync()
		pve.FailNextTask("qmshutdown", "no \"way\" \\ ``` @channel <!here> [see](https://evil.example) www.evil.example {{ 7*7 }}")
		pve.edit(t, 101, `{"status": "offline"}`)
		text := next()
		expectParts(t, "the message", text, true, fmt.Sprintf("%s/virtualization/virtual-machines/%d/", netboxURL, ours), "ours", "failed", `no "way" \`, "{{ 7*7 }}")
		expectParts(t, "the message", text, false, "@", "<", "](", "https://", "evil.example")
		if strings.Count(text, "```") != 2 {
			t.Errorf("the code block is broken: %s", text)
		}

		pve.edit(t, 101, `{"description": "saved again"}`)
		s.mustSync()
		const entry = `{"assigned_object_type": "virtualization.virtualmachine", "assigned_object_id": %d, "kind": "danger", "comments": %q}`
		createRow(t, "extras/journal-entries/", entry, ours, "a person's own note")
		// The worker keeps the order, so no message is still on its way once this one has come.
		createRow(t, "extras/journal-entries/", entry, theirs, "the end\n\n*pvebox entry 0*")
		expectParts(t, "the next message", next(), true, "the end")
		expectParts(t, "doctor's report", mustRun(t, "", s.env, binary, "doctor"), true, "webhook: it reaches the daemon at "+s.url)
	})

	t.Run("a team sees its own", func(t *testing.T) {
		const password = "Long-enough-1234"
		createRow(t, "users/users/", `{"username": "prepared", "password": %q, "groups": [%d]}`, password, listedIDs(t, "users/groups/?name__ic=prepared")[0])
		pve.edit(t, 101, fmt.Sprintf(`{"tenant": %d, "custom_fields": {"pvebox_login": "a&b=\"<c>"}}`, tenant))
		page := pagesOf(t, "prepared", password)
		links := map[string]string{}
		for _, found := range regexp.MustCompile(`<a href="([^"]*)"[^>]*>(Open in Proxmox|Console|Order a VM like this)</a>`).
			FindAllStringSubmatch(page(fmt.Sprintf("/virtualization/virtual-machines/%d/", ours)), -1) {
			links[found[2]] = html.UnescapeString(found[1])
		}
		expectParts(t, "the link to Proxmox", links["Open in Proxmox"], true, pve.URLs()[0]+"/#v1:0:=qemu%2F101")
		expectParts(t, "the console's link", links["Console"], true, "/?console=kvm&novnc=1&vmid=101&node=prepared-pve1")
		order, err := (&url.URL{}).Parse(links["Order a VM like this"])
		must(t, err)
		form := page(order.String())
		expectParts(t, "the order form", form, true, `value="a&amp;b=&quot;&lt;c&gt;"`, `value="2048"`)
		chosen := regexp.MustCompile(`<option[^>]*\sselected[^>]*>[^<]*`).FindAllString(form, -1)
		expectParts(t, "the form's choices", strings.Join(chosen, "\n"), true, `"staged"`, "pvebox-managed", "Prepared")

		const vms = "/api/virtualization/virtual-machines/?brief=1&cluster=prepared"
		expectParts(t, "the team's guests", page(vms), true, `"count":1,`, `"ours"`)
		for _, list := range []string{"virtualization/interfaces", "ipam/ip-addresses", "ipam/prefixes", "dcim/mac-addresses", "dcim/devices", "extras/journal-entries"} {
			expectParts(t, list, page("/api/"+list+"/?limit=1"), true, `"results"`)
		}
		// Without its rule, NetBox wakes no pass that would take these back.
		netbox(t, http.MethodDelete, fmt.Sprintf("extras/event-rules/%d/", listedIDs(t, "extras/event-rules/?name__ic=prepared")[0]), "")
		s.idle()
		pve.edit(t, 102, `{"custom_fields": {"pvebox_kind": "qemu-template", "pvebox_oldest_snapshot": "2020-01-01", "pvebox_backup": "ok"}}`)
		for filter, want := range map[string]string{"templates": `"theirs"`, "old-snapshots": `"theirs"`, "no-backup": `"ours"`} {
			expectParts(t, "the filter "+filter, page(vms+"&filter=pvebox-"+filter), true, `"count":1,`, want)
		}
	})
}

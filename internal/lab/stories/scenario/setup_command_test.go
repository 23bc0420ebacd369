package scenario

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// setupLists are all that setup writes to.
var setupLists = []string{
	"users/users", "users/groups", "users/permissions", "users/tokens", "extras/custom-links", "extras/saved-filters",
	"extras/webhooks", "extras/event-rules", "extras/custom-fields", "extras/custom-field-choice-sets", scene.Tags,
}

func settingsCensus(s *scene.Scene) string {
	s.T.Helper()
	var text strings.Builder
	for _, list := range setupLists {
		fmt.Fprintln(&text, list, len(s.NetBox.List(list, "")))
	}
	return text.String()
}

// asAdmin runs a command with the administrator's token.
func asAdmin(s *scene.Scene, args ...string) scene.Result {
	s.T.Helper()
	file := filepath.Join(s.Dir, "admin-token")
	s.Must(os.WriteFile(file, []byte(s.NetBox.Token+"\n"), 0o600))
	result := command(s, append(args, "--admin-token-file", file)...)
	if strings.Contains(result.Stdout+result.Stderr, s.NetBox.Token) {
		s.T.Errorf("%s shows the administrator's token", args[0])
	}
	return result
}

func mustAsAdmin(s *scene.Scene, args ...string) string {
	s.T.Helper()
	result := asAdmin(s, args...)
	if result.Code != 0 {
		s.T.Fatalf("%v: %+v", args, result)
	}
	return result.Stdout
}

func shownToken(s *scene.Scene, stdout string) string {
	s.T.Helper()
	found := regexp.MustCompile(`(?m)^PVEBOX_NETBOX_TOKEN=(\S+)$`).FindStringSubmatch(stdout)
	if found == nil {
		s.T.Fatalf("no token is shown:\n%s", stdout)
	}
	return found[1]
}

func tokenWorks(s *scene.Scene, token string) bool {
	as := *s.NetBox
	as.Token = token
	status, _ := as.Try(http.MethodGet, scene.VMs+"/", "")
	return status == http.StatusOK
}

func TestSetupIsAllThatAnEmptyNetBoxNeedsAndUninstallUndoesIt(t *testing.T) {
	t.Parallel()
	// The releases differ in their tokens and tables. A real NetBox runs the one without a version.
	for _, version := range []string{"", "4.2", "4.3", "4.5.5", "4.6"} {
		t.Run("NetBox "+version, func(t *testing.T) {
			t.Parallel()
			o := hosting(vm(101, "web"))
			o.NetBox.Version, o.Config = version, "webhook_secret: long-and-random-enough"
			s := scene.Start(t, o)
			s.NetBox.Named("tenancy/tenants", "Team A")
			empty := settingsCensus(s)
			args := []string{"setup", "--url", s.NetBox.URL + "/static", "--team", "Team A", "--notify", s.NetBox.URL + "/static/chat-key"}

			expectText(s, "the list", mustAsAdmin(s, args...), "+ user pvebox", "+ custom field pvebox_state", "+ tag pvebox-managed",
				"+ custom link pvebox: Console", "+ saved filter Needs attention", "+ webhook pvebox chat", "+ group pvebox team team-a", "Nothing was changed")
			s.ExpectNoWrites(model.NetBox, model.Proxmox)
			made := mustAsAdmin(s, append(args, "--yes")...)
			expect(s, "whether the chat's address is shown", strings.Contains(made, "chat-key"), false)

			s.NetBoxToken = shownToken(s, made)
			s.Configure(o.Config)
			report := examine(s)
			expect(s, "whether doctor is content with "+report.text(), report.OK && !strings.Contains(report.text(), "extra permissions"), true)
			s.Manage("web")
			s.NetBox.Patch(s.VM("web"), `{"comments": "ours"}`)
			expectHealthy(s, s.Sync())
			expectOptions(s, 101, "description", "ours")
			s.Quiet()

			expectText(s, "a second run", mustAsAdmin(s, append(args, "--yes")...), "Nothing to change.")
			s.ExpectNoWrites(model.NetBox, model.Proxmox)

			expectText(s, "an uninstall by the daemon", command(s, "uninstall", "--yes").Stderr, "administrator's token")
			expectText(s, "the uninstall", mustAsAdmin(s, "uninstall", "--yes"), "Kept: 0.")
			expect(s, "what is left", settingsCensus(s), empty)
			s.VM("web").Expect("comments", "ours")
			s.EndsUnsettled() // The daemon's token is gone.
		})
	}
}

func TestSetupStoppedAtAnyWriteIsCompletedByTheNextRun(t *testing.T) {
	t.Parallel()
	o := hosting(vm(101, "web"))
	o.StandIn, o.Config = true, "webhook_secret: long-and-random-enough"
	s := scene.Start(t, o)
	s.NetBox.Named("tenancy/tenants", "Team A")
	file := filepath.Join(s.Dir, "netbox-token")
	args := []string{"setup", "--yes", "--token-file", file, "--url", s.NetBox.URL + "/static", "--team", "team-a", "--notify", s.NetBox.URL + "/static/chat"}
	mustAsAdmin(s, args...)
	whole, writes := settingsCensus(s), len(s.Wire.Writes(model.NetBox))
	mustAsAdmin(s, "uninstall", "--yes")

	// Each run gets one write further. Its reply is lost, and NetBox is gone after it.
	stopAfter := func(n int64) {
		var seen atomic.Int64
		s.Wire.Intercept(func(e scene.Exchange) {
			switch {
			case !e.IsWrite():
				e.Pass()
				return
			case seen.Add(1) < n:
				e.Pass()
				return
			case seen.Load() == n:
				e.ServeUnheard()
			}
			e.Hangup()
		})
		expectText(s, "the complaint", asAdmin(s, args...).Stderr, "running this again goes on from there")
		s.Wire.Intercept(nil)
	}
	for range writes {
		stopAfter(1)
	}
	// The last two runs have each left a token that nobody has. This one hands one over, and stops before it has deleted them.
	stopAfter(2)
	mustAsAdmin(s, args...)
	expect(s, "what there is", settingsCensus(s), whole)
	expectText(s, "a further run", mustAsAdmin(s, args...), "Nothing to change.")

	info, err := os.Stat(file)
	s.Must(err)
	expect(s, "the file's mode", info.Mode().Perm(), 0o600)
	token, err := os.ReadFile(file)
	s.Must(err)
	s.NetBoxToken = strings.TrimSpace(string(token))
	s.Configure(o.Config)
	expectHealthy(s, s.Sync())
}

func TestSetupAndUninstallLeaveWhatPeopleMade(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, hosting(vm(101, "web")))
	user := s.NetBox.Post("users/users", `{"username": "pvebox", "password": "Long-enough-1234"}`)
	theirToken := s.NetBox.NewToken(user)
	filter := s.NetBox.Post("extras/saved-filters", `{"name": "Templates", "slug": "t", "object_types": ["dcim.site"], "parameters": {"q": ["t"]}}`)
	s.NetBox.Named("tenancy/tenants", "Team A")
	expectText(s, "the complaint", asAdmin(s, "setup", "--yes", "--team", "team-b").Stderr, `no tenant "team-b"`)
	s.ExpectNoWrites(model.NetBox)
	refused := asAdmin(s, "setup", "--notify", "chat-key{{")
	expect(s, "whether a wrong address is refused, and not shown", refused.Code == 2 && !strings.Contains(refused.Stderr, "chat-key"), true)

	made := mustAsAdmin(s, "setup", "--yes", "--team", "team-a")
	expectText(s, "the notes", made, `the user "pvebox" is not setup's`, `the saved filter "Templates" is not setup's`, "no webhook is made")
	first := shownToken(s, made)
	expectText(s, "the complaint", asAdmin(s, "setup", "--yes", "--token-file", filepath.Join(s.Dir, "new")).Stderr, "add --new-token")
	second := shownToken(s, mustAsAdmin(s, "setup", "--yes", "--new-token"))
	expect(s, "which tokens work", fmt.Sprint(tokenWorks(s, theirToken), tokenWorks(s, first), tokenWorks(s, second)), "true false true")

	s.NetBox.Patch(s.NetBox.One("users/permissions", "name=pvebox:+delete"), `{"object_types": ["dcim.site"]}`)
	expectText(s, "the repair", mustAsAdmin(s, "setup", "--yes"), "~ permission pvebox: delete", "changes object_types", "Changed: 1.")

	group := s.NetBox.One("users/groups", "")
	s.NetBox.Post("users/permissions", `{"name": "racks", "actions": ["view"], "object_types": ["dcim.rack"], "groups": [%s]}`, group)
	expectText(s, "the uninstall", mustAsAdmin(s, "uninstall", "--yes"), "is kept: it has a permission that setup did not make", "Kept: 1.")
	user.Again().Expect("username", "pvebox")
	filter.Again().Expect("slug", "t")
	s.NetBox.ExpectCount("users/permissions", "", 1)
	s.NetBox.ExpectCount("users/tokens", "user_id="+user.String(), 1)
	s.Sync()
}

func TestDoctorFollowsTheWebhookToTheDaemon(t *testing.T) {
	t.Parallel()
	o := hosting(vm(101, "web"))
	o.StandIn, o.Config = true, "webhook_secret: long-and-random-enough"
	s := scene.Start(t, o)
	var status atomic.Int64
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
		fmt.Fprint(w, "{}")
	}))
	defer daemon.Close()
	mustAsAdmin(s, "setup", "--yes", "--url", daemon.URL)
	for code, want := range map[int64]string{200: "reports none from NetBox yet", 403: "refuses the signature", 404: "answers 404"} {
		status.Store(code)
		expectText(s, "the report", examine(s).text(), want)
	}
	expect(s, "whether setup's rule is found wanting", strings.Contains(examine(s).text(), "no event rule calls it"), false)
	s.NetBox.Patch(s.NetBox.One("extras/event-rules", ""), `{"object_types": ["virtualization.virtualmachine"]}`)
	expectText(s, "the report", examine(s).text(), "ipam.service")
	s.NetBox.Patch(s.NetBox.One("extras/event-rules", ""), `{"enabled": false}`)
	expectText(s, "the report", examine(s).text(), "no enabled event rule")
	s.Configure("webhook_secret: another-that-is-long")
	expectText(s, "the report", examine(s).text(), "none of NetBox's has this daemon's secret")
	s.Sync()
}

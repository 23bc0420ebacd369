package daemon

import (
	"context"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v4"

	"pvebox/internal/model"
)

const form = "Content-Type: application/x-www-form-urlencoded"

func TestRefusedWebhookWakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "lab"), quiet)
		huge := strings.Repeat(" ", maxWebhookBody+1)
		r.expect(http.StatusForbidden, "signature", "POST /webhook", "{}")
		r.expect(http.StatusForbidden, "signature", "POST /webhook", "{}", signature("{}", "other"))
		r.expect(http.StatusForbidden, "signature", "POST /webhook", "{ }", signature("{}", hookSecret))
		r.expect(http.StatusRequestEntityTooLarge, "4 MiB", "POST /webhook", huge, signature(huge, hookSecret))
		for range webhookBurst {
			r.send("POST /webhook", "")
		}
		r.expect(http.StatusTooManyRequests, "too many", "POST /webhook", "{}", signature("{}", hookSecret))

		r.Config.Daemon.WebhookSecret = model.Secret{}
		r.expect(http.StatusNotFound, "PVEBOX_WEBHOOK_SECRET", "POST /webhook", "{}", signature("{}", ""))
		r.expectAfter(time.Minute, "lab", "0s")
	})
}

var privateRoutes = []string{"GET /", "POST /sync", "GET /api/v1/status", "GET /api/v1/plan", "POST /api/v1/sync"}

func TestBeyondLoopbackThePageNeedsTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := configOf("@daily", "lab")
		cfg.Daemon.Listen = "0.0.0.0:9841"
		r := start(t, cfg, quiet)
		for _, route := range privateRoutes {
			r.expect(http.StatusForbidden, "set PVEBOX_API_TOKEN", route, "")
		}
		cfg.Daemon.APIToken = model.NewSecret("sesame")
		for _, route := range privateRoutes {
			r.expect(http.StatusUnauthorized, "bearer", route, "")
			r.expect(http.StatusUnauthorized, "bearer", route, "", "Authorization: Bearer sesam")
		}
		r.expectAfter(time.Minute, "lab", "0s")
		r.expect(http.StatusOK, `"lab"`, "GET /api/v1/status", "", "Authorization: Bearer sesame")
		r.expect(http.StatusOK, "Sync now", "GET /", "", "Authorization: Basic bWU6c2VzYW1l")
		for _, route := range []string{"GET /metrics", "GET /healthz", "GET /readyz"} {
			r.expect(http.StatusOK, "", route, "", "Host: pvebox.monitoring.svc")
		}
	})
}

func TestOtherSitesAndHostsAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := configOf("@daily", "lab")
		cfg.Daemon.AllowedHosts = []string{"pvebox.example.net"}
		r := start(t, cfg, quiet)
		for _, route := range append(privateRoutes, "GET /metrics") {
			r.expect(http.StatusMisdirectedRequest, "PVEBOX_ALLOWED_HOSTS", route, "", "Host: localhost.example.org:9841")
		}
		for _, route := range privateRoutes[1:] {
			r.expect(http.StatusForbidden, "another site", route, "", "Sec-Fetch-Site: cross-site")
			r.expect(http.StatusForbidden, "another site", route, "", "Sec-Fetch-Site: same-site")
		}
		r.expect(http.StatusForbidden, "another site", "POST /sync", "", "Origin: http://example.org")
		r.expectAfter(time.Minute, "lab", "0s")
		for _, host := range []string{"localhost:9841", "[::1]:9841", "PVEbox.example.net."} {
			r.expect(http.StatusOK, "Sync now", "GET /", "", "Host: "+host, "Sec-Fetch-Site: cross-site")
		}
	})
}

func TestSyncPlanAndAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "east", "west"), func(_ context.Context, p pass, _ int) *model.Report {
			if p.cluster == "east" && !slices.Contains(p.Accept, "abc") {
				return &model.Report{Guard: &model.GuardHold{Hash: "abc"}}
			}
			return &model.Report{}
		})
		r.expect(http.StatusNotFound, `did you mean \"east\"`, "POST /api/v1/sync", `{"cluster":"eats"}`)
		r.expect(http.StatusBadRequest, "unknown field", "POST /api/v1/sync", `{"clusters":"east"}`)
		r.expect(http.StatusRequestEntityTooLarge, "too large", "POST /api/v1/sync", strings.Repeat(" ", maxBody+1))
		r.expect(http.StatusConflict, "no held plan", "POST /api/v1/sync", `{"accept":"old"}`)
		r.expect(http.StatusConflict, "no held plan", "POST /sync", "cluster=west&accept=abc", form)
		r.expectAfter(time.Second, "east", "0s")

		r.expect(http.StatusSeeOther, "", "POST /sync", "accept=abc", form)
		r.expectAfter(time.Second, "west", "0s")
		r.expect(http.StatusAccepted, "west", "POST /api/v1/sync", "")
		r.expectAfter(time.Second, "east", "0s 1s 2s")
		r.expect(http.StatusOK, `"hash": "abc"`, "GET /api/v1/plan?cluster=east", "")
		if p := r.passesOf("east"); len(p[1].Accept) != 1 || len(p[2].Accept) != 0 || p[2].DryRun || !p[3].DryRun {
			t.Errorf("want a hash for one pass only, and then a dry run; got %v", p)
		}
	})
}

func TestThePageDropsAnAcceptedPlanAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "east"), func(_ context.Context, p pass, _ int) *model.Report {
			time.Sleep(time.Minute)
			if len(p.Accept) > 0 {
				return &model.Report{}
			}
			return &model.Report{Guard: &model.GuardHold{Hash: "abc"}}
		})
		time.Sleep(90 * time.Second)
		r.expect(http.StatusOK, `name="accept"`, "GET /", "")
		// A pass that began before the consent still reports the hold.
		r.expect(http.StatusAccepted, "east", "POST /api/v1/sync", "")
		time.Sleep(time.Second)
		r.expect(http.StatusSeeOther, "", "POST /sync", "accept=abc", form)
		for range 3 {
			if strings.Contains(r.send("GET /", "").Body.String(), `name="accept"`) {
				t.Error("the page still asks for consent")
			}
			time.Sleep(70 * time.Second)
		}
	})
}

func TestPageKeepsTextAsTextAndOutlivesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const markup = `"><img src=x>`
		object := model.Object{Key: markup, Name: markup, URL: "javascript:void(0)"}
		changes := []model.Change{{Object: object, Part: markup, Note: markup, Fields: []model.FieldChange{{Name: markup, Old: markup, New: markup}}}}
		r := start(t, configOf("@every 1m", markup), func(_ context.Context, _ pass, n int) *model.Report {
			if n > 0 {
				return &model.Report{Error: "down " + markup}
			}
			return &model.Report{
				Changes: changes, Guard: &model.GuardHold{Hash: markup, Reasons: []string{markup}, Changes: changes},
				Holds:  []model.Hold{{Object: object, Status: model.Failed, Reason: "held " + markup}},
				Unread: []model.Unread{{What: markup, Reason: markup}},
			}
		})
		r.expectAfter(time.Minute, markup, "0s 1m0s")
		r.expect(http.StatusOK, "held &#34;&gt;&lt;img", "GET /", "")
		r.expect(http.StatusOK, "down &#34;&gt;&lt;img", "GET /", "")
		if page := r.send("GET /", "").Body.String(); strings.Contains(page, "<img") || strings.Contains(page, "javascript:") {
			t.Errorf("markup got through:\n%s", page)
		}
	})
}

func TestOpenAPIFileHasEveryFieldOfTheReplies(t *testing.T) {
	var spec struct {
		Components struct {
			Schemas map[string]struct{ Properties map[string]yaml.Node }
		}
	}
	text, err := os.ReadFile("../../docs/openapi.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &spec)
	}
	if err != nil {
		t.Fatal(err)
	}
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		if typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			check(typ.Elem())
		}
		if typ.Kind() != reflect.Struct || typ == reflect.TypeFor[time.Time]() {
			return
		}
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" {
				continue
			}
			if _, ok := spec.Components.Schemas[typ.Name()].Properties[name]; !ok && !field.Anonymous {
				t.Errorf("docs/openapi.yaml lacks %s.%s", typ.Name(), name)
			}
			check(field.Type)
		}
	}
	check(reflect.TypeFor[Status]())
	check(reflect.TypeFor[Plan]())
}

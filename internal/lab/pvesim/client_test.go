package pvesim_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

type options = pvesim.Options

// client talks to a simulator over HTTPS.
type client struct {
	t      *testing.T
	sim    *pvesim.Sim
	http   *http.Client
	header http.Header
}

// response is a reply, and for a task its end.
type response struct {
	Status  int
	Reason  string
	Body    string
	Data    json.RawMessage   `json:"data"`
	Message string            `json:"message"`
	Errors  map[string]string `json:"errors"`
	Changes string            `json:"changes"`
}

func start(t *testing.T, spec pvesim.Spec) *client {
	t.Helper()
	sim := pvesim.StartTest(t, spec)
	return (&client{t: t, sim: sim, http: sim.Client()}).with(sim.Token())
}

func (c *client) with(token string) *client {
	return &client{c.t, c.sim, c.http, http.Header{"Authorization": {"PVEAPIToken=" + token}}}
}

func (c *client) granted(id string, grants ...pvesim.Grant) *client {
	c.t.Helper()
	token, err := c.sim.AddToken(id, grants...)
	must(c.t, err)
	return c.with(token)
}

func (c *client) asRoot() *client {
	c.t.Helper()
	login := decode[fixtures.Config](c, c.ok("POST", "/access/ticket", options{"username": pvesim.RootUser, "password": pvesim.RootPassword}))
	return &client{c.t, c.sim, c.http, http.Header{
		"Cookie": {"PVEAuthCookie=" + login["ticket"].Text}, "Csrfpreventiontoken": {login["CSRFPreventionToken"].Text},
	}}
}

func (c *client) send(method, path, contentType string, body io.Reader) response {
	c.t.Helper()
	request, err := http.NewRequest(method, c.sim.URL()+"/api2/json"+path, body)
	must(c.t, err)
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", contentType)
	reply, err := c.http.Do(request)
	must(c.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(c.t, err)
	r := response{Status: reply.StatusCode, Reason: reply.Status[4:], Body: string(text)}
	if strings.HasPrefix(reply.Header.Get("Content-Type"), "application/json") {
		must(c.t, json.Unmarshal(text, &r))
	}
	return r
}

func (c *client) call(method, path string, params options) response {
	c.t.Helper()
	form := url.Values{}
	for key, value := range params {
		form[key] = strings.Split(value, "\x00")
	}
	if method == "GET" || method == "DELETE" {
		return c.send(method, path+"?"+form.Encode(), "", nil)
	}
	return c.send(method, path, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

// failure returns a refusal's text, or the exit status of a task that failed, or "".
func (c *client) failure(r response) string {
	c.t.Helper()
	if r.Status != http.StatusOK {
		text := r.Reason
		for key, problem := range r.Errors {
			text += " " + key + ": " + problem
		}
		return text
	}
	if !strings.HasPrefix(string(r.Data), `"UPID:`) {
		return ""
	}
	if exit := c.task(r)["exitstatus"].Text; exit != "OK" {
		return exit
	}
	return ""
}

func (c *client) task(r response) fixtures.Config {
	c.t.Helper()
	upid := decode[string](c, r)
	return get[fixtures.Config](c, "/nodes/"+strings.Split(upid, ":")[1]+"/tasks/"+url.PathEscape(upid)+"/status", nil)
}

func (c *client) ok(method, path string, params options) response {
	c.t.Helper()
	r := c.call(method, path, params)
	if failure := c.failure(r); failure != "" {
		c.t.Fatalf("%s %s: %d %s", method, path, r.Status, failure)
	}
	return r
}

// fails expects a refusal with that status and text. With 200, it expects the task to fail.
func (c *client) fails(status int, text, method, path string, params options) {
	c.t.Helper()
	r := c.call(method, path, params)
	if failure := c.failure(r); r.Status != status || !strings.Contains(failure, text) {
		c.t.Errorf("%s %s %v: got %d %q, want %d %q", method, path, params, r.Status, failure, status, text)
	}
}

func decode[T any](c *client, r response) (value T) {
	c.t.Helper()
	must(c.t, json.Unmarshal(r.Data, &value))
	return value
}

func get[T any](c *client, path string, params options) T {
	c.t.Helper()
	return decode[T](c, c.ok("GET", path, params))
}

// index returns a list's rows by one of their keys.
func (c *client) index(key, path string, params options) map[string]options {
	c.t.Helper()
	rows := map[string]options{}
	for _, row := range get[[]fixtures.Config](c, path, params) {
		rows[row[key].Text] = row.Text()
	}
	return rows
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

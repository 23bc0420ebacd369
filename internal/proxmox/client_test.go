package proxmox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pvebox/internal/model"
)

func kinds(err error) string {
	var names []string
	for _, kind := range []struct {
		name string
		is   func(error) bool
	}{{"transient", Transient}, {"stale", isStale}, {"uncertain", Uncertain}, {"moved", Moved}} {
		if kind.is(err) {
			names = append(names, kind.name)
		}
	}
	return strings.Join(names, " ")
}

func reasonOnly(line string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", line)
			conn.Close()
		}
	}
}

func TestFailedWrites(t *testing.T) {
	for _, c := range []struct {
		reply       http.HandlerFunc
		kinds, text string
	}{
		{refuse(500, "VM is locked (backup)"), "transient", "Proxmox answered 500 to POST /x: VM is locked (backup)"},
		{reasonOnly("500 CT is locked (snapshot)"), "transient", "CT is locked"},
		{refuse(500, "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout"), "transient", "lock"},
		{refuse(500, "cfs-lock 'storage-a' error: got lock request timeout"), "transient", "lock"},
		{refuse(500, "cluster not ready - no quorum?"), "transient", "quorum"},
		{refuse(500, "VM quit/powerdown failed - got timeout"), "", "powerdown"},
		{refuse(500, "checksum mismatch (file change by other user?)"), "stale", "checksum"},
		{refuse(500, "detected modified configuration - file changed by other user? Try again."), "stale", "modified"},
		{refuse(500, "checksum mismatch: got 'ab' != expect 'cd'"), "", "checksum"},
		{notHere(), "moved", "does not exist"},
		{refuse(500, "storage 'tank' does not exist"), "", "tank"},
		{refuse(500, "first\nsecond"), "", "first second"},
		{refuse(500, "only root can set 'args' config"), "", "needs a login as root@pam"},
		{raw(400, `{"message":"Parameter verification failed.\n","errors":{"b":"bad\n","a":"worse"}}`), "", "failed. (a: worse; b: bad)"},
		{raw(401, ""), "", "pveum user token list 'sync@pve'"},
		{refuse(403, "Permission check failed (/vms/100, VM.Config.Memory)"), "", "sync@pve!box lacks VM.Config.Memory on /vms/100"},
		{refuse(403, "Permission check failed (mount point type bind is only allowed for root@pam)"), "", "needs a login as root@pam"},
		{raw(404, "<html>"), "", "check that the URL leads to Proxmox"},
		{reasonOnly("595 No route to host"), "transient", "No route to host; the node is down"},
		{reasonOnly("596 Connection timed out"), "transient uncertain", "596"},
		{raw(502, "<html>"), "transient uncertain", "Bad Gateway"},
		{raw(503, ""), "transient", "503"},
		{hangUp, "transient uncertain", "the connection broke"},
		{raw(200, `{"data":"UPID:pv`), "uncertain", "not the API's JSON"},
		{data(`"done"`), "uncertain", "names no task"},
		{raw(301, ""), "", "redirects"},
	} {
		first, second := newFake(t), newFake(t)
		first.on("/x", c.reply)
		o := first.options()
		o.URLs = append(o.URLs, second.URL)
		_, err := New(o).Submit(t.Context(), Post("/x", nil))
		wantText(t, err, c.text)
		if kinds(err) != c.kinds || first.count("/")+second.count("/") != 1 {
			t.Errorf("%v: is %q, want %q; sent %d and %d times", err, kinds(err), c.kinds, first.count("/"), second.count("/"))
		}
	}
}

func TestDeniedError(t *testing.T) {
	f := newFake(t)
	f.on("/x", refuse(403, "Permission check failed (/storage/local, Datastore.Audit|Datastore.AllocateSpace)"))
	_, err := f.client().Get(t.Context(), "/x", nil)
	denied, ok := errors.AsType[*DeniedError](err)
	if !ok || denied.Path != "/storage/local" || denied.Privilege != "Datastore.Audit|Datastore.AllocateSpace" || statusOf(err) != 403 {
		t.Errorf("got %#v", err)
	}
}

func TestFailover(t *testing.T) {
	pair := func(t *testing.T, reply http.HandlerFunc) (first, second *fake, c *Client) {
		first, second = newFake(t), newFake(t)
		first.on("/x", reply)
		second.on("/x", data(`{}`))
		o := first.options()
		o.URLs = []string{deadURL(), first.URL, second.URL}
		return first, second, New(o)
	}
	t.Run("a read moves on, and the next starts there", func(t *testing.T) {
		first, second, c := pair(t, hangUp)
		_, err := c.Get(t.Context(), "/x", nil)
		before := first.count("/x")
		_, err2 := c.Get(t.Context(), "/x", nil)
		if err != nil || err2 != nil || first.count("/x") != before || second.count("/x") != 2 {
			t.Error(err, err2, first.hits, second.hits)
		}
	})
	t.Run("a write moves on only until it has left", func(t *testing.T) {
		first, second, c := pair(t, hangUp)
		_, err := c.send(t.Context(), "PUT", "/x", nil)
		if !Uncertain(err) || first.count("/x") != 1 || second.count("/x") != 0 {
			t.Error(err, first.hits, second.hits)
		}
		if _, err := c.send(t.Context(), "PUT", "/x", nil); err != nil {
			t.Error("the next write did not use the next URL:", err)
		}
	})
	t.Run("a node behind the URL is down", func(t *testing.T) {
		first, second, c := pair(t, nil)
		first.on("/nodes/pve2/network", raw(595, ""))
		for range 3 {
			if _, err := c.Get(t.Context(), "/nodes/pve2/network", nil); statusOf(err) != 595 || second.count("/") != 0 {
				t.Error(err, second.hits)
			}
		}
	})
	t.Run("a refusal by a sound node is final", func(t *testing.T) {
		_, second, c := pair(t, refuse(500, "pool 'x' does not exist"))
		if _, err := c.Get(t.Context(), "/x", nil); statusOf(err) != 500 || second.count("/") != 0 {
			t.Error(err, second.hits)
		}
	})
	t.Run("a login moves on from a node that fails it", func(t *testing.T) {
		for _, status := range []int{500, 595, 596} {
			first, second := newFake(t), newFake(t)
			first.on(ticketPath, raw(status, ""))
			second.on(ticketPath, data(`{"ticket":"PVE:1"}`))
			c := New(Options{Access: Access{URLs: []string{first.URL, second.URL}, Username: "root@pam", Password: model.NewSecret("password")}})
			if _, err := c.Get(t.Context(), "/version", nil); err != nil || first.count("/") != 1 {
				t.Error(status, err, first.hits)
			}
		}
	})
	t.Run("all are down", func(t *testing.T) {
		urls := []string{deadURL(), deadURL()}
		_, err := New(Options{Access: Access{URLs: urls, Token: model.NewSecret(testToken)}}).send(t.Context(), "POST", "/x", nil)
		wantText(t, err, urls[0], urls[1], "connection refused")
		if kinds(err) != "transient" {
			t.Error(kinds(err))
		}
	})
}

func TestTokenIsReadForEachRequest(t *testing.T) {
	f := newFake(t)
	f.on("/x", func(w http.ResponseWriter, r *http.Request) { data(`"`+r.Header.Get("Authorization")+`"`)(w, r) })
	var token string
	c := New(Options{Access: Access{URLs: []string{f.URL}, Token: model.SecretFrom(func() string { return token })}})
	for _, secret := range []string{"old", "new"} {
		token = "a@pve!b=" + secret + "\n"
		if got, err := c.send(t.Context(), "GET", "/x", nil); string(got) != `"PVEAPIToken=a@pve!b=`+secret+`"` {
			t.Errorf("sent %s: %v", got, err)
		}
	}
}

func TestTicket(t *testing.T) {
	f := newFake(t)
	var valid, writes atomic.Int32
	f.on(ticketPath, func(w http.ResponseWriter, r *http.Request) {
		var login Params
		if json.NewDecoder(r.Body).Decode(&login) != nil || login["username"] != "root@pam" || login["password"] != "a&b;c" {
			t.Errorf("logged in with %v", login)
		}
		data(fmt.Sprintf(`{"ticket":"PVE:%d::a+b/=","CSRFPreventionToken":"csrf"}`, valid.Add(1)))(w, r)
	})
	f.on("/x", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != fmt.Sprintf("PVEAuthCookie=PVE:%d::a+b/=", valid.Load()) || r.Header.Get("CSRFPreventionToken") != "csrf" {
			raw(401, "")(w, r)
			return
		}
		writes.Add(1)
		data("null")(w, r)
	})
	now := time.Now()
	c := New(Options{Access: Access{URLs: []string{deadURL(), f.URL}, Username: "root@pam", Password: model.NewSecret("a&b;c")}, Now: func() time.Time { return now }})
	for i, step := range []struct {
		name   string
		before func()
		logins int
	}{
		{"at first", func() {}, 1},
		{"while it is fresh", func() { now = now.Add(time.Minute) }, 1},
		{"when it is old", func() { now = now.Add(time.Hour) }, 2},
		{"when it is rejected", func() { valid.Add(1) }, 3},
	} {
		step.before()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if _, err := c.send(t.Context(), "POST", "/x", nil); err != nil {
					t.Error(step.name, err)
				}
			})
		}
		wg.Wait()
		if f.count(ticketPath) != step.logins || int(writes.Load()) != 8*(i+1) {
			t.Errorf("%s: %d logins and %d writes", step.name, f.count(ticketPath), writes.Load())
		}
	}
}

func TestLoginFailures(t *testing.T) {
	for want, reply := range map[string]http.HandlerFunc{
		"check the password of root@pam": raw(401, ""),
		"needs a second factor":          data(`{"ticket":"PVE:!tfa!","NeedTFA":1}`),
		"it has no ticket":               data(`null`),
	} {
		f := newFake(t)
		f.on(ticketPath, reply)
		_, err := New(Options{Access: Access{URLs: []string{f.URL}, Username: "root@pam", Password: model.NewSecret("wrong")}}).Survey(t.Context())
		wantText(t, err, want)
		if f.count("/") != 1 {
			t.Errorf("%s: %v", want, f.hits)
		}
	}
}

func TestNoSecretIsInAnyError(t *testing.T) {
	echo := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			text, _ := json.Marshal(fmt.Sprint(r.Header["Authorization"], r.Header["Cookie"], r.Header["Csrfpreventiontoken"], string(body)))
			raw(status, fmt.Sprintf(`{"message":%s,"errors":{"x":%[1]s}}`, text))(w, r)
		}
	}
	ticket := data(`{"ticket":"PVE:` + marker + `","CSRFPreventionToken":"1:` + marker + `"}`)
	params := Params{"cipassword": "ci-" + marker, "password": "ct-" + marker, "url": "https://me:u" + marker + "@mirror.test/a.iso"}
	for _, reply := range []http.HandlerFunc{echo(400), echo(401), echo(403), echo(500), raw(200, marker), raw(502, marker), hangUp} {
		for _, login := range []http.HandlerFunc{ticket, reply} {
			f := newFake(t)
			f.on("/x", reply)
			f.on(ticketPath, login)
			for _, o := range []Access{
				{Token: model.NewSecret(testToken)},
				{Token: model.NewSecret(marker)},
				{Token: model.NewSecret("sync@pve!box:" + marker + "=x")},
				{Token: model.NewSecret(testToken + "\x00")},
				{Username: "root@pam", Password: model.NewSecret("login-" + marker)},
			} {
				o.URLs = []string{f.URL}
				c := New(Options{Access: o})
				_, err := c.send(t.Context(), "POST", "/x", params)
				if err == nil {
					t.Fatal("no error")
				}
				for ; err != nil; err = errors.Unwrap(err) {
					if text := fmt.Sprintf("%v %#v %+v", err, err, c); strings.Contains(text, marker) {
						t.Errorf("a secret is in %v", err)
					}
				}
			}
		}
	}
}

func TestABadNameLeadsToNoOtherEndpoint(t *testing.T) {
	c := newFake(t).client() // which fails the test on any request
	for _, name := range []string{"", ".", "..", "a/b", "/"} {
		_, err := c.send(t.Context(), "DELETE", Path("nodes", "pve1", "network", name), nil)
		wantText(t, err, "is not a path of the Proxmox API")
	}
	_, err := c.Submit(t.Context(), DeleteVolume("pve1", "local:iso/../../x"))
	wantText(t, err, "is not a path of the Proxmox API")
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	for name, c := range map[string]struct {
		paths []string
		limit int
	}{
		"plain":                {[]string{"/nodes/a/qemu/100/config"}, 4},
		"protected, one node":  {[]string{"/nodes/a/qemu/100/status/current", "/nodes/a/lxc/101/interfaces"}, 2},
		"protected, all nodes": {[]string{"/nodes/a/storage", "/nodes/b/storage", "/nodes/c/storage"}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			client := f.client()
			var inFlight atomic.Int32
			full := make(chan struct{})
			reached := sync.OnceFunc(func() { close(full) })
			var wg sync.WaitGroup
			for _, path := range c.paths {
				f.on(path, func(w http.ResponseWriter, r *http.Request) {
					if n := int(inFlight.Add(1)); n > c.limit {
						t.Errorf("%d requests in flight", n)
					} else if n == c.limit {
						reached()
					}
					select {
					case <-full:
					case <-time.After(10 * time.Second):
						t.Error("the limit is never used in full")
					}
					time.Sleep(2 * time.Millisecond)
					inFlight.Add(-1)
					data(`{}`)(w, r)
				})
				for range 10 {
					wg.Go(func() {
						if _, err := client.Get(t.Context(), path, nil); err != nil {
							t.Error(err)
						}
					})
				}
			}
			wg.Wait()
		})
	}
}

package nbsim_test

import (
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/nbsim"
)

// subscribe has NetBox send the events of the session's cluster, unless the VM is offline.
func subscribe(t *testing.T, s *session) <-chan any {
	t.Helper()
	bodies := make(chan any, 16)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha512.New, []byte("hush"))
		mac.Write(text)
		var body any
		if err := json.Unmarshal(text, &body); err != nil || r.Header.Get("X-Hook-Signature") != hex.EncodeToString(mac.Sum(nil)) {
			t.Errorf("bad signature or body (%v): %s", err, text)
		}
		bodies <- body
	}))
	t.Cleanup(receiver.Close)
	s.expect(`hook = POST extras/webhooks/ {"name": "$u", "payload_url": "`+receiver.URL+`", "secret": "hush"}`, 201, "")
	s.expect(`POST extras/event-rules/ {"name": "$u", "object_types": ["virtualization.virtualmachine"], `+
		`"event_types": ["object_created", "object_updated", "object_deleted"], `+
		`"conditions": {"and": [{"attr": "cluster.id", "value": $cluster}, {"attr": "status.value", "value": "offline", "negate": true}]}, `+
		`"action_type": "webhook", "action_object_type": "extras.webhook", "action_object_id": $hook}`, 201, "")
	return bodies
}

// provoke makes edits, and checks the events that they cause and those that they do not.
func provoke(t *testing.T, s *session, series string) (received []any) {
	t.Helper()
	for _, st := range readScript(t, "estate.inc", series) {
		s.run(st)
	}
	bodies := subscribe(t, s)
	next := func(want string) {
		t.Helper()
		var wanted any
		if err := json.Unmarshal([]byte(s.expand(want)), &wanted); err != nil {
			t.Fatal(err)
		}
		select {
		case body := <-bodies:
			if received = append(received, body); !contains(body, wanted) {
				t.Errorf("got event %v, want %s", body, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("no event %s", want)
		}
	}
	shape := map[string]string{
		"4.2": `"model": "virtualmachine", "object_type": "<absent>", "username": "lab", "request": "<absent>"`,
		"4.3": `"model": "virtualmachine", "object_type": "<absent>", "request_id": "${new_request}"`,
		"4.4": `"model": "virtualmachine", "object_type": "virtualization.virtualmachine", "username": "lab"`,
		"4.5": `"model": "<absent>", "object_type": "virtualization.virtualmachine", "request": "<absent>"`,
		"4.6": `"username": "lab", "request": {"user": "lab", "id": "${new_request}"}`,
		"4.7": `"username": "<absent>", "request_id": "<absent>", "request": {"user": "lab", "id": "${new_request}"}`,
	}[series]
	s.expect(`new = POST virtualization/virtual-machines/ {"name": "new", "cluster": $cluster}`, 201, "")
	next(`{"event": "created", "data": {"id": $new}, "snapshots": {"prechange": null, "postchange": {"name": "new"}}, ` + shape + `}`)

	s.expect(`POST virtualization/virtual-disks/ {"virtual_machine": $vm, "name": "scsi0", "size": 1}`, 201, "")
	s.expect(`PATCH virtualization/virtual-machines/$vm/ {"status": "offline"}`, 200, "")
	s.expect(`PATCH virtualization/virtual-machines/ [{"id": $new, "memory": 7}, {"id": $vm, "memory": -1}]`, 400, "")
	if series < "4.7" {
		next(`{"event": "updated", "data": {"memory": 7}}`)
	}
	s.expect(`PATCH virtualization/virtual-machines/$new/ {}`, 200, "")
	next(`{"event": "updated", "data": {"id": $new, "memory": null}}`)
	s.expect(`DELETE virtualization/virtual-machines/$new/`, 204, "")
	next(`{"event": "deleted", "data": {"name": "new"}, "snapshots": {"postchange": null}}`)
	return received
}

func TestWebhooks(t *testing.T) {
	for _, version := range nbsim.Versions() {
		t.Run(version, func(t *testing.T) {
			_, s := standIn(t, nbsim.Options{Version: version})
			provoke(t, s, version[:len("4.7")])
		})
	}
	t.Run("real", func(t *testing.T) {
		netbox := realNetBox(t)
		_, sim := standIn(t, nbsim.Options{})
		sim.known["u"] = netbox.known["u"]
		want, got := provoke(t, netbox, "4.7"), provoke(t, sim, "4.7")
		// Snapshots hold bare ids and NetBox's private columns.
		for _, body := range append(want, got...) {
			delete(body.(map[string]any), "snapshots")
		}
		d := differ{unique: sim.expand("$u"), seen: map[string]bool{}}
		if d.compare("", want, got); len(d.found) > 0 {
			t.Error(strings.Join(d.found, "\n"))
		}
	})
}

func TestWaitForWebhooks(t *testing.T) {
	for noWorker, want := range map[bool]int{false: 2, true: 0} {
		server, s := withEstate(t, nbsim.Options{NoWorker: noWorker})
		bodies := subscribe(t, s)
		s.expect(`POST virtualization/virtual-machines/ [{"name": "a", "cluster": $cluster}, {"name": "b", "cluster": $cluster}]`, 201, "")
		server.WaitForWebhooks()
		if len(bodies) != want {
			t.Errorf("NoWorker %v: got %d events, want %d", noWorker, len(bodies), want)
		}
	}
}

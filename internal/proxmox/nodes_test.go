package proxmox

import (
	"net/http"
	"sync"
	"testing"
	"time"
)

func TestAHungNodeIsNotTriedThroughEveryURL(t *testing.T) {
	f, spare := newFake(t), newFake(t)
	f.populate(20, hang, nil, vm(200, "pve2", "stopped"))
	f.on("/nodes/pve2/qemu/200/config", withAgent)
	o := f.options()
	o.URLs, o.Timeout = append(o.URLs, spare.URL), 2*time.Second
	c := New(o)
	s := observe(t, c, Want{})
	if f.count("/nodes/pve1/") != maxTimeouts || spare.count("/") != 0 || s.Guest(200).Config == nil {
		t.Errorf("asked %v, and at the spare URL %v", f.hits, spare.hits)
	}

	_, err := c.send(t.Context(), http.MethodPut, "/nodes/pve1/qemu/100/config", nil)
	wantText(t, err, "node pve1 does not answer")
	if kinds(err) != "transient" || f.count("/nodes/pve1/") != maxTimeouts {
		t.Errorf("a write to the hung node is %q, after %v", kinds(err), f.hits)
	}
}

func TestANodeThatAnswersLateComesBack(t *testing.T) {
	f := newFake(t)
	f.populate(5, raw(596, ""), nil)
	c := f.client()
	observe(t, c, Want{})

	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	f.populate(5, func(w http.ResponseWriter, r *http.Request) { <-answer; withAgent(w, r) }, nil)
	wantText(t, observe(t, c, Want{}).Guest(104).Unread, "node pve1 does not answer")

	// The question of that pass is still out, and no other is asked.
	release()
	for deadline := time.Now().Add(time.Minute); c.limiter.gateOf("pve1").hung(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the late answer was not heard")
		}
	}
	if g := observe(t, c, Want{}).Guest(104); g.Config == nil {
		t.Errorf("got %+v", g)
	}
}

func TestAHungStorageIsNotHeldAgainstItsNode(t *testing.T) {
	f := newFake(t)
	f.on("/nodes/pve1/storage", raw(596, ""))
	c := f.client()
	observe(t, c, Want{})
	for range 2 * maxTimeouts {
		if _, err := c.Storages(t.Context(), "pve1"); statusOf(err) != 596 {
			t.Errorf("got %v", err)
		}
	}
	if _, err := c.Get(t.Context(), "/nodes/pve1/qemu/100/config", nil); err != nil {
		t.Error(err)
	}
}

package scenario

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestAnEditIsPushedWhileAFullPassReads(t *testing.T) {
	isRows := func(e scene.Exchange) bool {
		return strings.Contains(e.Path, scene.VMs+"/?cluster_id=") && strings.Contains(e.Path, "vcpus")
	}
	isConfig := func(e scene.Exchange) bool { return strings.HasSuffix(e.Path, "/qemu/101/config") }
	// The pass gets one side as it was before the edit, which would look like drift, or like an edit back.
	for name, isSlow := range map[string]func(scene.Exchange) bool{"the row is outdated": isRows, "the guest is outdated": isConfig} {
		t.Run(name, func(t *testing.T) {
			s := remembering(t, scene.Options{}, 3)
			s.Advance(16 * time.Minute)
			reading, pushed := s.NewEvent(), s.NewEvent()
			var held atomic.Bool
			s.Wire.Intercept(func(e scene.Exchange) {
				switch {
				case isSlow(e) && held.CompareAndSwap(false, true):
					reply := e.ServeUnheard().Body.Bytes()
					reading.Happen()
					pushed.Await("the edit is pushed")
					_, _ = e.Writer.Write(reply)
				case e.Side == model.Proxmox && e.IsWrite():
					e.Pass()
					pushed.Happen()
				default:
					e.Pass()
				}
			})
			wake := make(chan struct{}, 1)
			result := scene.Beside(s, func() *model.Report { return s.Once(engine.Request{Wake: wake}) })
			reading.Await("the full pass reads")
			s.NetBox.Patch(s.VM("vm1"), `{"comments": "in a hurry"}`)
			wake <- struct{}{}

			expect(s, "the error", result().Error, "")
			expectPushes(s, "config")
			expectOptions(s, 101, "description", "~in a hurry")
			s.VM("vm1").Expect("comments", "in a hurry", "custom_fields.pvebox_sync.value", "synced")
		})
	}
}

func TestAWokenPassThatIsAFullOnePushesFirst(t *testing.T) {
	s := remembering(t, scene.Options{StandIn: true}, 3)
	s.Advance(16 * time.Minute)
	s.NetBox.Patch(s.VM("vm1"), `{"comments": "in a hurry"}`)
	s.SyncWith(engine.Request{Woken: true})
	expect(s, "the guests read before the push", len(configsRead(beforeFirstPush(s))), 1)
	expect(s, "a full read", readEverything(s), true)
}

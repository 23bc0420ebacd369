package netbox

import (
	"testing"

	"pvebox/internal/model"
)

func TestASealedStateIsSentAsItWas(t *testing.T) {
	vm, port := NewRow(StageVMs, VMs, "web"), NewRow(StageParts, VMPorts, "net0")
	port.Body.Holder = vm.Row
	port.Body.State = &model.State{
		Version: model.StateVersion, Key: "net0", Created: true, OwnMAC: true,
		Base: model.Baseline{"mtu": model.Agreed("", "1500"), "bridge": model.Agreed("vmbr0", "vmbr0"), "mac": {Lost: true}},
	}
	open := *port
	port.Body.Seal()
	vm.Row.ID = 7 // The holder gets its id only after the plan is made.

	if port.Body.Empty() || port.Fingerprint() != open.Fingerprint() {
		t.Error("the sealed op does not count as the same write")
	}
	want, err := request(Version{}, []*Op{&open})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := request(Version{}, []*Op{port}); err != nil || string(got.Body) != string(want.Body) {
		t.Errorf("the sealed op sends %s (%v), want %s", got.Body, err, want.Body)
	}
}

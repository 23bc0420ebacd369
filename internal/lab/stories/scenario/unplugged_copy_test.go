package scenario

import (
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

const sharedAddress = "192.0.2.90/24"

// originalAndCopy are VM 191, and 190, which was restored from its backup and started unplugged.
func originalAndCopy(more ...options) (original, restored pvesim.Guest) {
	original = reporting(vm(191, "db", more...), sharedAddress)
	restored = vm(190, "db-restored", append(more, options{"net0": original.Config["net0"] + ",link_down=1"})...)
	restored.Agent = original.Agent
	return original, restored
}

func expectAddressOnOriginal(s *scene.Scene) {
	s.T.Helper()
	s.Address("192.0.2.90").Expect("assigned_object.virtual_machine.name", "db")
	s.VM("db").Expect("primary_ip4.address", sharedAddress, "pvebox_message", "")
	s.VM("db-restored").Expect("primary_ip4", "", "pvebox_sync", "mirrored", "pvebox_message", "~stays on db (net0)")
}

func TestAnUnpluggedCopyDoesNotWinAnAddress(t *testing.T) {
	static := options{"ipconfig0": "ip=" + sharedAddress}
	for name, guests := range map[string]func() (original, restored pvesim.Guest){
		"both report it": func() (original, restored pvesim.Guest) { return originalAndCopy() },
		"only the copy's agent answers": func() (original, restored pvesim.Guest) {
			original, restored = originalAndCopy(static)
			original.Agent = pvesim.Agent{}
			return original, restored
		},
		"the original is stopped": func() (original, restored pvesim.Guest) {
			original, restored = originalAndCopy(static)
			return stopped(original), restored
		},
	} {
		t.Run(name, func(t *testing.T) {
			original, restored := guests()
			s := story(t, "", restored, original)
			s.Sync()
			expectAddressOnOriginal(s)
		})
	}
}

func TestAnUnpluggedCopyGivesAnAddressBack(t *testing.T) {
	original, restored := originalAndCopy()
	original.Agent = agent(191)
	s := story(t, "", restored, original)
	s.Sync()
	row := s.Address("192.0.2.90").Expect("assigned_object.virtual_machine.name", "db-restored")

	s.Must(s.PVE.SetAgent(191, restored.Agent))
	s.Sync()
	expectAddressOnOriginal(s)
	s.Address("192.0.2.90").Expect("id", row.String())
}

func TestAnUnpluggedGuestKeepsWhatAPersonAssigned(t *testing.T) {
	original, restored := originalAndCopy()
	original.Agent, restored.Agent = agent(191), agent(191)
	s := story(t, "", restored, original)
	s.Sync()
	row := s.Assign(s.Interface("db-restored", "net0"), sharedAddress)

	s.Must(s.PVE.SetAgent(191, agent(191, sharedAddress)))
	s.Sync()
	row.Again().Expect("assigned_object.virtual_machine.name", "db-restored")
	s.VM("db").Expect("pvebox_message", "~stays on db-restored (net0)")
}

package guest

import (
	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// This file deals with the states of a VM that are neither running, stopped nor paused.

// runs reports whether the guest has a process, whatever that is doing.
func (g *guest) runs() bool {
	return g.pve.Status == proxmox.Running || g.pve.Status == proxmox.Paused || g.pve.RunState != ""
}

// isOffInBackup reports whether a VM that was stopped has a process only for its backup.
func (g *guest) isOffInBackup() bool {
	return g.pve.RunState == proxmox.Prelaunch && g.pve.Lock == lockBackup && g.state != nil && g.state.Base["status"].Proxmox == plan.Offline
}

// startsFrozen reports whether the VM is as its option "freeze" has it after a start.
func (g *guest) startsFrozen() bool {
	return g.pve.RunState == proxmox.Prelaunch && g.pve.Config.Bool("freeze")
}

// holdUnknownPower tells of a status that cannot be acted on while the guest's power is in doubt.
func (g *guest) holdUnknownPower() {
	status := string(g.vm.Status)
	base, known := g.Row.Next.Base["status"]
	awaitsShutdown := status == plan.Decommissioning && base.Proxmox != plan.Offline
	switch {
	case !known, g.Building:
	case awaitsShutdown && g.pve.Lock == lockBackup: // The shutdown waits for the lock.
	case !g.power().Known && (awaitsShutdown || base.NetBox != status && plan.IsPower(status)):
		g.Hold(model.Waiting, "status", "the VM is in the passing state "+model.Line(g.pve.RunState, 40)+"; if that lasts, ask an operator to stop or resume it in Proxmox")
	}
}

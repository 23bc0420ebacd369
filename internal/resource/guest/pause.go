package guest

import (
	"errors"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// This file pauses a VM. It keeps its memory, and the status Active resumes it.

const taskPause = "pause"

func pushPause(g *guest) error {
	switch {
	case g.kind == model.KindLXC:
		return errors.New("only a VM can be paused; set the status to Active or Offline")
	case g.pve.Status != proxmox.Running:
		return errors.New("only a running VM can be paused; set the status to Active first")
	case !g.Allows("status", model.PermitPause):
		return errors.New("the VM keeps running; set the status back to Active")
	}
	g.edit.power = proxmox.Pause
	return nil
}

func (g *requester) pauseStep() step {
	s := g.newStep(taskPause, model.ActionUpdate, named("status"))
	s.Stops, s.Write = true, g.pve.Ref().Power(proxmox.Pause, nil)
	return s
}

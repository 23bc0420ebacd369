package guest

import (
	"errors"
	"slices"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file takes the one snapshot that a definition may ask for.

const (
	snapshotName = "provisioned"
	taskSnapshot = "snapshot"
	// firstBoot is how long after a start pvebox looks again soon, and not only at its next pass.
	firstBoot = 15 * time.Minute
)

var snapshotChange = model.Change{Action: model.ActionUpdate, Part: "snapshot " + snapshotName, Note: "taken once cloud-init has finished"}

// enableAgent turns on the agent of a new VM whose snapshot depends on it.
func (g *builder) enableAgent() {
	if g.recipe != nil && g.recipe.Snapshot && !g.intent.Has("agent") && !hasAgent(g.pve) {
		_ = g.edit.putPart("agent", "enabled", "enabled", "1") // The value is a plain word.
	}
}

// snapshotStep returns the snapshot, once it is due and nothing else is.
func (g *builder) snapshotStep(before []step) []step {
	built := g.Row.Next.Definition
	switch {
	case built == nil || !built.SnapshotDue || g.Building || len(before) > 0:
		return nil
	case g.recipe == nil || isTemplate(g.pve) || g.vm.Status == plan.Decommissioning:
		built.SnapshotDue = false
		return nil
	case g.Row.Old.Build != nil:
		// The end of the build is written to the row first.
		g.Wait("for cloud-init to finish, and then the snapshot")
		return nil
	}
	taken, err := g.Plan.Live.Snapshots.Get(g.pve.Ref())
	if err == nil && slices.Contains(taken, snapshotName) {
		built.SnapshotDue = false
		return nil
	}
	if err = resource.Unreadable(err); err == nil {
		err = g.awaitCloudInit()
	}
	if err != nil {
		g.HoldFor("snapshot", err)
		return nil
	}
	if !g.Allows("snapshot", model.PermitCreate) {
		return nil
	}
	s := g.requests.newStep(taskSnapshot, "", nil)
	s.Risk, s.Change = 0, snapshotChange
	s.Write = g.pve.Ref().TakeSnapshot(snapshotName, "Taken by pvebox after cloud-init. Definition "+built.Name+", "+built.Hash)
	return []step{s}
}

// awaitCloudInit returns nil only on proof that cloud-init has finished, and well.
func (g *builder) awaitCloudInit() error {
	const without = "; to do without the snapshot, remove the definition's tag"
	switch {
	case g.pve.Status != proxmox.Running:
		return resource.Holdf(model.Waiting, "%s", "it is taken once the VM runs and cloud-init has finished")
	case !hasAgent(g.pve):
		return errors.New("only the guest agent can tell when cloud-init has finished; turn on the option agent" + without)
	}
	state, err := g.Plan.Live.CloudInit.Get(g.pve.Ref())
	switch {
	case err != nil:
		return resource.Holdf(model.Blocked, "the agent cannot be asked whether cloud-init has finished: %s", err.Error()+without)
	case state == proxmox.CloudInitFailed:
		return errors.New("cloud-init ended with errors; in the guest, run: cloud-init status --long" + without)
	case state == proxmox.CloudInitDone:
		return nil
	}
	if g.pve.Uptime < firstBoot {
		g.Unsettled = true
	} else if state == proxmox.AgentSilent {
		return resource.Holdf(model.Waiting, "%s", "the guest agent does not answer; install qemu-guest-agent in the guest"+without)
	}
	return resource.Holdf(model.Waiting, "%s", "it is taken once the guest agent shows that cloud-init has finished")
}

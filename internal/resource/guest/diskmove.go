package guest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// This file moves a disk to another storage of its node.

const taskMoveDisk = "move disk"

func pushStorage(d *disk, name string) error {
	g := d.guest
	switch {
	case !storageName.MatchString(name):
		return errBadStorage
	case d.drive.storage() == "":
		return errors.New("this disk is a device of the node, and on no storage; empty the field")
	case isTemplate(g.pve):
		return errors.New("a template's disk stays where it is, as linked clones may need it; set the storage back")
	case g.kind == model.KindLXC && g.runs() && g.edit.power != proxmox.Shutdown:
		return errors.New("Proxmox moves no volume of a running container; set its status to Offline, and to Active again afterwards")
	}
	if err := g.checkStorage(g.pve.Node, name); err != nil {
		return err
	}
	g.edit.moves = lo.Assign(g.edit.moves, map[string]string{d.slot: name})
	return nil
}

func diskContent(kind model.Kind) string { return either(kind, "images", "rootdir") }

func listStorages(names []string) string { return cmp.Or(strings.Join(names, ", "), "none for disks") }

// checkStorage says why a node cannot keep the guest's disks on a storage.
func (g *guest) checkStorage(node, name string) error {
	names, err := g.storagesFor(node, diskContent(g.kind))
	if err == nil && !slices.Contains(names, name) {
		return fmt.Errorf("the node %s has no active storage %s for disks; choose another (it has: %s)", node, model.Line(name, 64), listStorages(names))
	}
	return err
}

// isMove reports whether a field is the storage of a disk that the edit moves.
func (e *edit) isMove(field string) bool {
	slot, isStorage := strings.CutSuffix(field, ".storage")
	return isStorage && e.moves[slot] != ""
}

func (g *requester) moveStep(slot, storage string) step {
	s := g.newStep(taskMoveDisk, model.ActionUpdate, named(slot+".storage"))
	s.Part, s.Target, s.Options = taskMoveDisk+" "+slot, storage, []string{slot}
	s.Change.Note = "the old volume is deleted once the copy is complete"
	s.Write = g.pve.Ref().MoveDisk(slot, storage, g.edit.base["digest"])
	return s
}

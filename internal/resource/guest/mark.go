package guest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// This file keeps the destroy mark: a tag on the guest in Proxmox that says when its
// wait began. A row can be restored or forged, so only the two together prove a wait.

const (
	taskMark   = "mark"
	taskUnmark = "unmark"
	markPart   = "destroy mark"
)

var markForm = regexp.MustCompile(`^` + model.TagDestroy + `-\d{8}-\d{6}$`)

func markFor(since time.Time) string {
	return model.TagDestroy + since.UTC().Format("-20060102-150405")
}

func (g *retirer) tagsInProxmox() []string { return proxmox.SplitTags(g.pve.Config["tags"]) }

// isMarked reports whether the guest has the mark of the wait that its row records.
func (g *retirer) isMarked() bool {
	since := g.Row.Next.DestroyMarkedAt
	return !since.IsZero() && slices.Contains(g.tagsInProxmox(), markFor(since))
}

func (g *retirer) hasAnyMark() bool {
	return g.pve != nil && strings.Contains(g.pve.Config["tags"], model.TagDestroy) && slices.ContainsFunc(g.tagsInProxmox(), markForm.MatchString)
}

// mayMark reports whether the credential may edit the guest's tags.
func (g *retirer) mayMark() bool {
	const privilege = "VM.Config.Options"
	held := g.Plan.Proxmox.Privileges
	return held.Has("/vms/"+strconv.Itoa(g.vmid), privilege) || g.pve.Pool != "" && held.Has("/pool/"+g.pve.Pool, privilege)
}

// hasStrayMark reports whether the guest has a mark that pvebox must take off. It
// does so even from a guest that is no longer managed, but never as a pure mirror.
func (g *retirer) hasStrayMark() bool {
	return g.hasAnyMark() && !g.isMarked() && len(g.Plan.Settings.Push.Allow) > 0 && g.mayMark()
}

// markStep begins the wait. The time is always that of the write: a mark that is sent late proves no more than it saw.
func (g *retirer) markStep(before []string) step {
	now := g.Plan.Now
	s := g.retagStep(taskMark, model.ActionCreate, markFor(now))
	s.Change.Note = "a tag in Proxmox, from which the wait is counted"
	s.Prepare = func(state *model.State) {
		state.DestroyMarkedAt, state.Retirement = now, &model.Retirement{Stopped: true, Mark: model.MarkSent, Node: g.pve.Node, Before: before}
	}
	return s
}

func (g *retirer) unmarkStep() step {
	s := g.retagStep(taskUnmark, model.ActionDelete)
	s.Change.Note, s.Unguarded = "the guest is no longer to be destroyed", true
	return s
}

// retagStep replaces the guest's marks, and keeps its other tags.
func (g *retirer) retagStep(kind string, action model.Action, marks ...string) step {
	e := newEdit(g.kind, g.pve.Config)
	e.put("tags", strings.Join(append(slices.DeleteFunc(g.tagsInProxmox(), markForm.MatchString), marks...), ";"))
	s := g.requests.newStep(kind, action, nil)
	s.Risk, s.Change.Part = 0, markPart
	s.Write = g.pve.Ref().Configure(e.params(e.keys()))
	return s
}

package guest

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file takes an action off its row, and tells what became of it. The write that
// clears the field also records the action, and no request follows from a record.

const (
	// actionLife is how long an action may wait to be run, and how long the row shows that one went wrong.
	actionLife = time.Hour
	// clockSlack is how far a node's clock may be behind NetBox's.
	clockSlack = 15 * time.Minute
	// actionPart is the field that an action's holds name, and the part that its request is for.
	actionPart = "action"

	chooseAgain = "; choose it again if it is still wanted"
)

// actor runs the action that a row asks for.
type actor struct {
	*guest
	// asked is the action on the row, once it is known to be somebody's recent wish, and askedAt is when they set it.
	asked   *model.TakenAction
	askedAt time.Time
	// readTooEarly is true if the guest may have been read before its rollback ended.
	readTooEarly bool
}

// begin comes before the merge, which an action may steer.
func (g *actor) begin() {
	if g.Acting.Offered = g.Plan.Catalog.Field(netbox.FieldAction) != nil; !g.stored {
		return
	}
	if word := g.vm.Custom[netbox.FieldAction]; word != "" && g.Plan.Resolve == nil {
		g.consider(model.RowAction(word), g.vm.Custom[netbox.FieldActionName])
	}
	g.steer()
}

// consider drops an action that nobody is known to want now, and takes one that needs no request.
func (g *actor) consider(word model.RowAction, name string) {
	asking, err := g.Plan.Rows.Askings.Get(netbox.AskedAction{VM: g.vm.ID, Stamp: g.vm.Stamp, Word: string(word), Name: name})
	if err != nil && !netbox.IsDenied(err) {
		g.Hold(model.Waiting, actionPart, "NetBox's change log cannot be read: "+err.Error())
		return
	}
	a := &model.TakenAction{Word: word, Name: model.Line(strings.TrimSpace(name), 100), By: model.Line(asking.User, 100), At: g.Plan.Now}
	if a.ID = model.Hash(strconv.Itoa(asking.Record), asking.At.UTC().String())[:12]; asking.Record == 0 {
		a.ID = model.Hash(g.vm.Stamp)[:12]
	}
	switch last := g.Row.Next.Action; {
	case last != nil && last.ID == a.ID:
		g.take(last)
	case last.IsOpen():
		g.Hold(model.Waiting, actionPart, "for the action "+string(last.Word)+" to end")
	case err != nil:
		g.decline(a, model.ActionRefused, "pvebox may not read the change log, which shows when it was set; ask an administrator to grant it view on core.objectchange")
	case asking.Record == 0:
		g.decline(a, model.ActionDropped, "the change log does not show who set it, or when"+chooseAgain)
	case asking.WithRow:
		g.decline(a, model.ActionDropped, "it came with the row, when that was cloned or imported"+chooseAgain)
	case g.Plan.Now.Sub(asking.At) > actionLife:
		g.decline(a, model.ActionDropped, "it was set over an hour ago"+chooseAgain)
	case !slices.Contains(model.RowActions, word):
		g.decline(a, model.ActionRefused, "there is no such action; "+model.Suggest(model.Cut(string(word), 40), model.Words(model.RowActions)))
	case !g.Managed:
		g.decline(a, model.ActionDropped, "the row is only mirrored; add the tag "+model.TagManaged+", and choose it again")
	default:
		g.asked, g.askedAt = a, asking.At
		g.takeLocal(a)
	}
}

// takeLocal deals with all of an action that must come before the merge.
func (g *actor) takeLocal(a *model.TakenAction) {
	switch s := g.Row.Next; {
	case a.Word == model.DoRetry:
		g.retry(a)
	case a.Word == model.DoUseProxmox, a.Word == model.DoUseNetBox && g.pve == nil:
		g.take(a)
	case g.pve == nil || s.Build != nil:
		g.decline(a, model.ActionRefused, "the row has no finished guest; choose it again once it has")
	case a.Word == model.DoRollback && s.Task == nil && g.pve.Config != nil:
		// A row from before the rollback must not push its old values back either.
		a.Restored = !g.isNew(a, taskTypes[taskRollback]...) && a.Outcome != ""
	case a.Word != model.DoUseNetBox:
	case s.Task != nil || g.pve.Config == nil:
		g.Unsettled = g.Unsettled || s.Task != nil
	case !g.isNew(a, "config", "resize", "migrate"):
	case s.Disputed != "" && s.Disputed != g.configHash():
		g.decline(a, model.ActionDropped, "the guest has changed in Proxmox since the message that it answers; read the message anew"+chooseAgain)
	default:
		g.take(a)
	}
}

// retry ends the pause after each failure.
func (g *actor) retry(a *model.TakenAction) {
	a.Outcome, a.Reason = model.ActionDone, "nothing was waiting to be tried again"
	for part, failure := range g.Row.Next.Failures {
		if !failure.Shows {
			failure.Retry, a.Reason = g.Plan.Now, "what had failed is tried again"
			g.Row.Next.Failures[part] = failure
		}
	}
	g.take(a)
}

func clearedAction() netbox.Attrs {
	return netbox.Attrs{netbox.FieldAction: netbox.Null, netbox.FieldActionName: netbox.Null}
}

// take records an action in whichever write of the row comes first, and clears its fields in the same.
func (g *actor) take(a *model.TakenAction) {
	g.asked, g.Row.Next.Action, g.Acting.Clears = nil, a, clearedAction()
	for name, value := range g.Acting.Clears {
		g.Row.SetCustom(name, value)
	}
	g.Row.Changed(actionPart, string(a.Word), "")
}

func (g *actor) decline(a *model.TakenAction, outcome model.ActionOutcome, reason string) {
	g.end(a, outcome, reason)
	g.take(a)
}

func (g *actor) end(a *model.TakenAction, outcome model.ActionOutcome, reason string) {
	a.Outcome, a.Reason, a.At = outcome, model.Line(reason, 450), g.Plan.Now
}

// isNew reports whether Proxmox's tasks show that an action is yet to run, and drops one that has. A row
// that was restored from a dump asks again for what was done since, and knows nothing of that task.
func (g *actor) isNew(a *model.TakenAction, types ...string) bool {
	g.wantFresh()
	nodes := []string{g.pve.Node}
	if was := g.Plan.Proxmox.Node(g.all.nodes.Name(g.vm.Device.ID)); was != nil && was.Online && was.Name != g.pve.Node {
		nodes = append(nodes, was.Name)
	}
	var tasks []proxmox.TaskEntry
	for _, node := range nodes {
		more, err := g.Plan.Live.Tasks.Get(proxmox.Ref{Node: node, VMID: g.vmid})
		if err != nil {
			g.HoldFor(actionPart, resource.Unreadable(err))
			return false
		}
		tasks = append(tasks, more...)
	}
	slices.SortStableFunc(tasks, func(a, b proxmox.TaskEntry) int { return b.Started.Compare(a.Started) })
	task, ran := lo.Find(tasks, func(t proxmox.TaskEntry) bool {
		fits := slices.ContainsFunc(types, func(end string) bool { return strings.HasSuffix(t.Type, end) })
		return fits && g.isOwn(t) && t.Follows(g.Row.Next.KnownTasks) && t.Started.After(g.askedAt.Add(-clockSlack))
	})
	if ran {
		g.Row.Next.KnownTasks = proxmox.Newest(tasks)
		g.decline(a, model.ActionDropped, "Proxmox shows that pvebox did this at "+task.Started.UTC().Format(time.RFC3339)+
			", which the row does not know; NetBox may have been restored"+chooseAgain)
	}
	return !ran
}

// isOwn reports whether a task is pvebox's. Its token may have been replaced by another of the same user.
func (g *actor) isOwn(t proxmox.TaskEntry) bool {
	user, _, isToken := strings.Cut(g.Plan.Proxmox.Identity, "!")
	return t.UPID.User() == g.Plan.Proxmox.Identity || isToken && strings.HasPrefix(t.UPID.User(), user+"!")
}

// noteTask remembers that the row knows of a task which has ended, and of all before it.
func (g *actor) noteTask(t *model.Task) {
	if t != nil && t.UPID != "" && taskTypes[t.Kind] != nil && t.Kind != taskDownload {
		g.Row.Next.KnownTasks = append(slices.Clone(t.Before), t.UPID)
	}
}

// configHash stands for the guest's config, but for what a backup or a snapshot changes.
func (g *actor) configHash() string {
	config := lo.OmitByKeys(g.pve.Config, []string{"digest", "lock", "parent"})
	return model.Hash(lo.Map(slices.Sorted(maps.Keys(config)), func(key string, _ int) string { return key + "=" + config[key] })...)[:12]
}

// steer lets the recorded action decide the merge, until the row has the result.
func (g *actor) steer() {
	a := g.Row.Next.Action
	if a == nil || !g.Managed {
		return
	}
	if g.Acting.Restored = a.Restored; a.Restored && g.pve != nil {
		g.wantFresh()
	}
	use := map[model.RowAction]model.Side{model.DoUseNetBox: model.NetBox, model.DoUseProxmox: model.Proxmox}[a.Word]
	switch {
	case use == "" || a.Outcome != "":
	case g.Plan.Now.Sub(a.At) > actionLife:
		g.end(a, model.ActionDropped, "the row could not be compared with its guest for an hour"+chooseAgain)
	default:
		g.Acting.Choice = &resource.Resolve{Field: a.Name, Use: use}
		if use == model.NetBox && g.vm.Status != plan.Active {
			g.Acting.Spared = "status" // It would stop the guest.
		}
	}
}

// vouchesForGuest reports whether a guest with a new birthmark is known to be the row's. Whoever
// may edit a tenant's row must not gain the next guest on its VMID by saying so.
func (g *actor) vouchesForGuest() bool {
	return g.Acting.Restored || g.Resolution("") != "" && (g.Acting.Choice == nil || g.mayClaimGuest())
}

func (g *actor) mayClaimGuest() bool { return g.Tenant == nil }

// claimHint tells how to accept a guest with a new birthmark.
func (g *actor) claimHint() string {
	if g.mayClaimGuest() {
		return g.ResolveHint()
	}
	return "Ask an operator to run: pvebox resolve " + string(g.Key) + " --use netbox|proxmox"
}

// conclude comes before the row's own write. It tells the outcome of an action that has one.
func (g *actor) conclude() {
	s := g.Row.Next
	merged := g.Merged && !g.Partial
	if !g.Managed {
		s.Disputed = ""
	} else if merged {
		disputed := slices.ContainsFunc(g.Holds, func(h model.Hold) bool { return h.Status == model.Conflict || h.Status == model.Drifted })
		s.Disputed = lo.TernaryF(disputed, g.configHash, lo.Empty[string])
	}
	a := s.Action
	if a == nil || g.Ignored {
		return
	}
	if g.Unsettled = g.Unsettled || g.readTooEarly; merged && !g.readTooEarly || !g.Managed {
		a.Restored = false
	}
	if a.Outcome == "" && !g.close(a) {
		return
	}
	if !a.Told {
		g.Row.TellAction(a)
		// Another action may be waiting, and this pass has listed the backups before it made one.
		backedUp := a.Word == model.DoBackup && a.Outcome == model.ActionDone
		a.Told, g.Unsettled = true, g.Unsettled || backedUp || g.Row.Shown(netbox.FieldAction) != ""
	}
	g.show(a)
}

// close gives an open action its outcome, if it has come to an end.
func (g *actor) close(a *model.TakenAction) bool {
	switch choice, task := g.Acting.Choice, g.Row.Next.Task; {
	case choice == nil && task != nil && task.Part == actionPart, choice != nil && !g.Merged && !g.Examined:
		return false
	case choice == nil:
		g.end(a, model.ActionFailed, lostTrack)
	case choice.Field != "" && !g.Acting.Matched:
		g.end(a, model.ActionRefused, "the row has no such field; in Action name, enter the word that its message begins with, or nothing for all fields")
	case slices.ContainsFunc(g.Holds, func(h model.Hold) bool { return h.Status == model.Conflict || h.Status == model.Drifted }):
		g.end(a, model.ActionDone, "the row's message has what is still to be settled")
	default:
		g.end(a, model.ActionDone, "")
	}
	return true
}

// show keeps an action that went wrong on the row, for an hour or until the next.
func (g *actor) show(a *model.TakenAction) {
	if a.Outcome == model.ActionDone || g.Plan.Now.Sub(a.At) > actionLife {
		return
	}
	text := string(a.Word) + lo.Ternary(a.Outcome == model.ActionFailed, " failed: ", " was not run: ") + a.Reason
	if a.Outcome == model.ActionDropped {
		g.Remark(actionPart, text)
		return
	}
	g.Row.SkipEntry(g.Hold(lo.Ternary(a.Outcome == model.ActionFailed, model.Failed, model.Blocked), actionPart, text))
}

package resource

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// consentLife is how long a hash on the cluster's row counts.
const consentLife = time.Hour

var hashForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// Consent is what a person has entered on the cluster's row, to accept a held plan.
type Consent struct {
	Hash string
	// Stamp is the version of the row that has it.
	Stamp string
	// Refused is why it accepts nothing, or empty.
	Refused string
}

// EnteredConsent judges what the cluster's row has against the changes that are held. It is nil if
// the row has nothing. Spent are the stamps of consents that this process has used.
func (p *Plan) EnteredConsent(held []plan.RiskyChange, spent []string) *Consent {
	row := p.Cluster
	if row == nil || row.Custom[netbox.FieldAccept] == "" || IsTooNew(&row.Row) {
		return nil
	}
	c := &Consent{Hash: strings.ToLower(model.Clean(row.Custom[netbox.FieldAccept])), Stamp: row.Stamp}
	entered, _ := time.Parse(time.RFC3339Nano, row.Stamp) // A row with no stamp is too old.
	switch {
	case !p.Settings.Guards.AcceptInNetBox:
		c.Refused = "pvebox's administrator has not turned on guards.accept_in_netbox"
	case len(held) == 0:
		c.Refused = "no plan is waiting to be accepted"
	case !hashForm.MatchString(c.Hash):
		c.Refused = "a hash is 12 digits and letters, with nothing around them"
	case c.Hash != plan.HashChanges(held):
		c.Refused = "that is not the hash of the held plan, which may have changed since"
	case p.Now.Sub(entered) > consentLife:
		c.Refused = "it was entered over an hour ago"
	case p.NoStops:
		c.Refused = "it was found by a pass that took Proxmox's side, as after a restore of NetBox"
	case slices.Contains(spent, row.Stamp) || p.wasCarriedOut(held, entered):
		c.Refused = "it seems to have been used already, so NetBox may have been restored; check the plan against what exists"
	}
	return c
}

// wasCarriedOut reports whether Proxmox shows work on held objects since a time. A restored
// NetBox has forgotten that it spent a consent, so only Proxmox can tell.
func (p *Plan) wasCarriedOut(held []plan.RiskyChange, since time.Time) bool {
	found := false
	for _, c := range held {
		vmid, _ := strconv.Atoi(c.Key.ID())
		switch g := p.Proxmox.Guest(vmid); {
		case c.Risk&plan.Creates != 0:
			found = found || p.hasGuestWithoutRow(c.Name)
		case g != nil && model.GuestKey(g.Kind, vmid) == c.Key && c.Target == model.Proxmox:
			// Each is asked for, so that all are read at once.
			tasks := p.Live.Tasks.Find(proxmox.Ref{Node: g.Node, VMID: vmid})
			found = found || slices.ContainsFunc(tasks, func(t proxmox.TaskEntry) bool {
				return t.UPID.User() == p.Proxmox.Identity && t.Started.After(since)
			})
		}
	}
	return found
}

// hasGuestWithoutRow also finds one whose new row gets a suffix, as the name is taken.
func (p *Plan) hasGuestWithoutRow(name string) bool {
	return slices.ContainsFunc(p.Objects, func(o *Object) bool {
		return o.Row != nil && o.Row.IsNew() && o.Row.Op.Model == netbox.VMs && strings.HasPrefix(o.Name, name)
	})
}

// Spend returns the writes that put a consent on record and clear it, and how a report shows them.
func (p *Plan) Spend(c *Consent) ([]*netbox.Op, model.Change) {
	stored := &p.Cluster.Row
	o := &Object{Object: model.Object{Key: model.NewKey(model.KindCluster, p.Name), Name: p.Called}, Plan: p}
	r := o.Own(o.NewRow(netbox.Clusters, netbox.StageRows, stored, stored.State, ""))
	r.SetCustom(netbox.FieldAccept, netbox.Null)
	r.Changed("accept", c.Hash, "")
	r.fillRequired(r.Op)

	tone, text := netbox.ToneInfo, "The held plan "+code(c.Hash)+" is accepted, and pvebox is carrying it out."
	if c.Refused == "" {
		r.Note, r.Next.Guards.Told = "the held plan is accepted", model.ToldHold{}
		r.SetCustom(netbox.FieldSync, netbox.Text(string(model.Waiting)))
		r.SetCustom(netbox.FieldMessage, netbox.Text("the held plan is accepted, and pvebox is carrying it out"))
	} else {
		entered := model.Line(c.Hash, 40)
		r.Note = fmt.Sprintf("%q accepted nothing, as %s", entered, c.Refused)
		tone, text, r.Next.Guards.Told.Refused = netbox.ToneWarning, code(entered)+" accepted nothing, as "+c.Refused+".", r.Note
	}
	if stored.State != nil {
		r.Op.Body.State = r.Next
	}
	// The entry follows the write, which alone decides whether the consent is this pass's.
	entry := netbox.NewEntry(netbox.Clusters, r.Ref(), tone, text, model.Hash(c.Hash, c.Stamp))
	r.Op.Stage, entry.After = netbox.StageHosts, []*netbox.Op{r.Op}
	change := r.Change()
	change.Object, change.Target, change.Action = o.Object, model.NetBox, model.ActionUpdate
	return []*netbox.Op{r.Op, entry}, change
}

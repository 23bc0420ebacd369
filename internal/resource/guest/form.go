package guest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file reads the order form. Its fields are the top layer of a row's intent, so
// what follows need not know whether the form or a context asked.

// The fields, as the form labels them.
const (
	labelTemplate = "Template"
	labelNetwork  = "Network"
	labelLogin    = "Login"
	labelKeys     = "Login keys"
)

// The keys that they fill.
const (
	cloneKey   = "source." + byClone
	networkKey = "networks.net0.prefix"
	loginKey   = "cloud_init.user"
	keysKey    = "cloud_init.ssh_keys"
)

// loginName is safe in the YAML that Proxmox writes for cloud-init, where it is not quoted.
var loginName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9._-]{0,31}$`)

// orderForm is the part of a row that people fill in to order a guest.
type orderForm struct{ *guest }

// formFault is a field whose value cannot be used.
type formFault struct {
	label string
	err   error
}

// over lays the filled fields over what the contexts ask of a kind of guest.
func (g orderForm) over(wanted *intent.Guest, kind model.Kind) (faults []formFault) {
	for _, f := range []struct {
		label string
		fill  func(*intent.Guest, model.Kind) error
	}{{labelTemplate, g.fillTemplate}, {labelNetwork, g.fillNetwork}, {labelLogin, g.fillLogin}, {labelKeys, g.fillKeys}} {
		if err := f.fill(wanted, kind); err != nil {
			faults = append(faults, formFault{f.label, err})
		}
	}
	return faults
}

// read completes the guest's intent. It is false, and the row held, if a field is wrong.
func (g orderForm) read() bool {
	if g.pve == nil {
		g.Row.Next.Order = model.Order{Template: g.template().ID, Network: g.network().ID != 0}
	}
	faults := g.over(&g.intent, g.kind)
	for _, f := range faults {
		g.HoldFor(f.label, f.err)
	}
	if chosen := g.template(); g.pve != nil && chosen.ID != 0 && chosen.ID != g.Row.Next.Order.Template {
		g.Remark(labelTemplate, "no effect, as the guest exists already; order a new one, or empty the field")
	}
	if g.pve != nil && g.kind == model.KindLXC && g.login() != "" && g.login() != "root" {
		g.Remark(labelLogin, "no effect, as a container's login is root; empty the field")
	}
	return faults == nil
}

func (g orderForm) template() netbox.Chosen { return g.vm.Custom.Chosen(netbox.FieldTemplate) }
func (g orderForm) network() netbox.Chosen  { return g.vm.Custom.Chosen(netbox.FieldNetwork) }
func (g orderForm) login() string           { return strings.TrimSpace(g.vm.Custom[netbox.FieldLogin]) }

// lacksOnlyTheTag reports whether a row that is not managed is otherwise an order.
func (g orderForm) lacksOnlyTheTag() bool { return g.vm.Status == plan.Staged && g.template().ID != 0 }

// fillTemplate names the source. Once the guest exists, that is the one on record:
// the template may since have been renamed, replaced or deleted.
func (g orderForm) fillTemplate(wanted *intent.Guest, kind model.Kind) error {
	vmid, isClone := strings.CutPrefix(g.Row.Next.Source, byClone+" ")
	switch {
	case g.pve != nil && (g.Row.Next.Order.Template == 0 || !isClone), g.pve == nil && g.template().ID == 0:
		return nil
	case g.pve == nil:
		number, err := g.templateVMID()
		if err != nil {
			return err
		}
		vmid = strconv.Itoa(number)
	}
	wanted.Drop(func(s intent.Setting) bool {
		way, isSource := strings.CutPrefix(s.Name, "source.")
		return isSource && (contents[way] != "" || way == "url")
	})
	return wanted.Fill(kind, cloneKey, netbox.FieldTemplate, vmid)
}

// templateVMID goes by the row's state, since anybody who may edit a row can type a VMID.
func (g orderForm) templateVMID() (int, error) {
	chosen, rows := g.template(), g.Plan.Inventory.VMs
	name := strconv.Quote(model.Line(chosen.Name, 64))
	i := slices.IndexFunc(rows, func(vm *netbox.VM) bool { return vm.ID == chosen.ID })
	if i < 0 {
		return 0, fmt.Errorf("%s is not in this row's cluster; choose a template that is, or the template's cluster", name)
	}
	state := rows[i].State
	switch pve := g.all.listed[vmidIn(state)]; {
	case pve == nil || state.Cluster != g.Plan.Name || !state.Gone.IsZero():
		return 0, fmt.Errorf("Proxmox shows no template for %s; choose another", name)
	case !isTemplate(pve):
		return 0, fmt.Errorf("%s is not a template; choose one from the list", name)
	default:
		return pve.VMID, nil
	}
}

// fillNetwork names net0's prefix. What other rows share of net0's addressing is for
// another network, so stays out, even if the field is emptied or its prefix deleted.
func (g orderForm) fillNetwork(wanted *intent.Guest, kind model.Kind) error {
	chosen := g.network()
	if chosen.ID == 0 && (g.pve == nil || !g.Row.Next.Order.Network) {
		return nil
	}
	own := g.definition.ownIntent(kind)
	wanted.Drop(func(s intent.Setting) bool {
		key, _ := strings.CutPrefix(s.Name, "networks.net0.")
		return slices.Contains([]string{"prefix", "prefix6", ipv4.gateway, ipv6.gateway}, key) && !own.Has(s.Name)
	})
	if chosen.ID == 0 {
		return nil
	}
	row, err := g.prefix()
	if err == nil {
		err = wanted.Fill(kind, networkKey, netbox.FieldNetwork, row.Prefix.String())
	}
	if g.pve != nil && !g.Building && err != nil {
		g.Remark(labelNetwork, err.Error())
		return nil
	}
	return err
}

// prefix reads the row that the field Network names.
func (g orderForm) prefix() (*netbox.Prefix, error) {
	rows, err := g.Plan.Rows.PrefixByID.Get(g.network().ID)
	switch {
	case err != nil:
		return nil, resource.Unreadable(err)
	case len(rows) == 0:
		return nil, errors.New("that prefix is deleted, or pvebox may not view it; choose another")
	}
	return rows[0], nil
}

func (g orderForm) fillLogin(wanted *intent.Guest, kind model.Kind) error {
	if g.login() == "" {
		return nil
	}
	if !loginName.MatchString(g.login()) {
		return errors.New("enter a user name of up to 32 letters, digits and ._- that starts with a letter")
	}
	return wanted.Fill(kind, loginKey, netbox.FieldLogin, g.login())
}

func (g orderForm) fillKeys(wanted *intent.Guest, kind model.Kind) error {
	keys := intent.KeyLines(g.vm.Custom[netbox.FieldLoginKeys])
	if keys == "" {
		return nil
	}
	return wanted.Fill(kind, keysKey, netbox.FieldLoginKeys, keys)
}

// labelOf names a key as the person who set it knows it.
func labelOf(s intent.Setting) string {
	labels := map[string]string{
		netbox.FieldTemplate: labelTemplate, netbox.FieldNetwork: labelNetwork, netbox.FieldLogin: labelLogin, netbox.FieldLoginKeys: labelKeys,
	}
	return cmp.Or(labels[s.Field], s.Name)
}

// explain says, of each key that the form can fill, whether it or a context did.
func (g orderForm) explain() {
	if g.Plan.Explain != g.Key {
		return
	}
	for _, key := range []string{cloneKey, networkKey, loginKey, keysKey} {
		s, ok := g.intent.Get(key)
		if !ok {
			continue
		}
		i := slices.IndexFunc(g.Fields, func(f model.FieldExplained) bool { return f.Name == key })
		if i < 0 {
			i = len(g.Fields)
			g.Fields = append(g.Fields, model.FieldExplained{Name: key, NetBox: model.Line(s.Value, 200), Owner: model.OwnedByIntent, Next: string(plan.Skip)})
		}
		g.Fields[i].From = cmp.Or(s.Field, "config context")
	}
}

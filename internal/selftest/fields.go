package selftest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	clone "github.com/huandu/go-clone/generic"
	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/intent"
)

// This file sets each field of a stopped scratch guest, and reads it back.

const (
	// secretName is the one in the table's sample of a password.
	secretName = "ops"
	// noBridge begins the names of bridges that no node has. Proxmox takes one on a stopped guest, and would not start that.
	noBridge = "pvebox-none"
)

// trial is some wishes that go in one step.
type trial struct {
	name, assumption string
	wishes           []wish
}

func (w wish) names() []string { return slices.Concat(w.fields, slices.Sorted(maps.Keys(w.keys))) }

func namesOf(wishes []wish) []string {
	return lo.FlatMap(wishes, func(w wish, _ int) []string { return w.names() })
}

func field(name string, edit func(*netbox.VM)) wish { return wish{fields: []string{name}, edit: edit} }

func nicField(name string, edit func(*netbox.Port)) wish {
	return field("net0."+name, func(vm *netbox.VM) {
		for _, port := range vm.Ports {
			edit(port)
		}
	})
}

func key(name, value string) wish { return wish{keys: keys{name: value}} }

// untried are the fields that would reach beyond the guest, or that need what the node may not have.
func untried(kind model.Kind) []string {
	names := slices.Concat([]string{"device", "pool", "storage"}, lo.Ternary(kind == model.KindQEMU, []string{"cicustom"}, []string{"net0.mtu"}))
	for _, o := range intent.Options {
		if o.For(kind) && o.Root {
			names = append(names, o.Name(o.Slot))
		}
	}
	return names
}

// ownSamples replace those of the table that a new guest may have already.
var ownSamples = map[model.Kind]keys{
	model.KindQEMU: {"kvm": "true", "disks.scsi0.iothread": "false", "balloon": "128", "boot": `"order=ide2;scsi0"`},
	model.KindLXC:  {"ostype": `"unmanaged"`, "features.nesting": "false"},
}

func (s *scratch) trials() []trial {
	set := func(on bool) []wish {
		return []wish{key("protection", fmt.Sprint(on)), field("start_on_boot", func(vm *netbox.VM) { vm.StartOnBoot = lo.Ternary[netbox.Choice](on, "on", "off") })}
	}
	trials := []trial{
		{"devices", "A new disk, drive or NIC is as it was asked for", s.devices()},
		{"fields", "A field reads back as it was set", s.rowFields()},
		{"options", "A key of the config context reads back as it was set", nil},
		{"addresses", "A static address and its gateway read back as they were set", addresses()},
		{"removals", "A NIC or CD-ROM drive that is removed is gone", lo.Ternary(s.isVM(), []wish{key("networks.net0", "null"), key("disks.ide3", "null")}, []wish{key("networks.net0", "null")})},
		// This one needs a privilege that most tokens lack, and would spoil the write of all others.
		{"startup", "The start order reads back as it was set", []wish{key("startup", `"order=2,up=30"`)}},
		{"flags-on", "Protection and start on boot can be turned on", set(true)},
		{"flags-off", "Protection and start on boot can be turned off", set(false)},
	}
	// Every other key is tried with the sample that the table has for it.
	elsewhere := slices.Concat(untried(s.ref.Kind), []string{"onboot", "unprivileged", "disks.ide3.cloud_init"},
		lo.FlatMap(trials, func(t trial, _ int) []string { return namesOf(t.wishes) }))
	options := &trials[slices.IndexFunc(trials, func(t trial) bool { return t.wishes == nil })]
	for _, o := range intent.Options {
		if name := o.Name(o.Slot); o.For(s.ref.Kind) && !o.IsDirective() && o.Type != intent.Removal && !slices.Contains(elsewhere, name) {
			options.wishes = append(options.wishes, key(name, lo.ValueOr(ownSamples[s.ref.Kind], name, o.Sample)))
		}
	}
	return trials
}

func (s *scratch) devices() []wish {
	nic := field("net0", func(vm *netbox.VM) {
		port := &netbox.Port{Part: newPart(nextPartID(vm), "net0"), Enabled: false}
		port.Custom[netbox.FieldBridge], vm.Ports = noBridge+"0", []*netbox.Port{port}
	})
	if !s.isVM() {
		mount := field("mp0", func(vm *netbox.VM) { addDisk(vm, "mp0", growth) })
		mount.keys = keys{"mounts.mp0.path": `"/srv/data"`}
		return []wish{nic, mount}
	}
	storage := quoted(s.test.Storage)
	return []wish{
		nic, field("scsi1", func(vm *netbox.VM) { addDisk(vm, "scsi1", growth) }), key("disks.ide3.iso", `"none"`), key("disks.ide0.cloud_init", "true"),
		{keys: keys{"disks.efidisk0.storage": storage, "disks.efidisk0.efitype": `"4m"`, "disks.efidisk0.pre_enrolled_keys": "true"}},
		{keys: keys{"disks.tpmstate0.storage": storage, "disks.tpmstate0.version": `"v2.0"`}},
	}
}

func (s *scratch) rowFields() []wish {
	wishes := []wish{
		field("vcpus", func(vm *netbox.VM) { vm.VCPUs = 2 }),
		field("memory", func(vm *netbox.VM) { vm.Memory = 3 * firstMemory }),
		field("comments", func(vm *netbox.VM) {
			vm.Comments = guest.ScratchMark(s.ref.VMID) + "\n\nText stays text: a=b, 100% \"größer\"; #1"
		}),
		field("tags", func(vm *netbox.VM) { vm.Tags = netbox.TagList{tag(model.TagManaged), tag("selftest"), tag("scratch")} }),
		nicField("bridge", func(p *netbox.Port) { p.Custom[netbox.FieldBridge] = noBridge + "1" }),
		nicField("mac", func(p *netbox.Port) { p.PrimaryMAC = netbox.MACLink{ID: 1, MAC: "02:00:5E:00:53:01"} }),
		nicField("vlan", func(p *netbox.Port) {
			p.Mode, p.Untagged, p.Tagged = "tagged", netbox.VLANLink{ID: 1, VID: 30}, []netbox.VLANLink{{ID: 2, VID: 10}, {ID: 3, VID: 11}, {ID: 4, VID: 20}}
		}),
	}
	if s.isVM() { // A container's is checked against its bridge's.
		wishes = append(wishes, nicField("mtu", func(p *netbox.Port) { p.MTU = 1400 }))
	}
	return wishes
}

// addresses are from the ranges that are kept for documentation.
func addresses() []wish {
	assign := func(id int, name, address, gatewayKey, gateway string) wish {
		w := nicField(name, func(p *netbox.Port) {
			p.Addresses = append(p.Addresses, &netbox.Address{Part: newPart(id, ""), Address: netip.MustParsePrefix(address), Status: "active", PortType: netbox.VMPorts.Type, PortID: p.ID})
		})
		w.keys = keys{"networks.net0." + gatewayKey: quoted(gateway)}
		return w
	}
	return []wish{assign(1, "ip", "192.0.2.5/24", "gateway", "192.0.2.254"), assign(2, "ip6", "2001:db8::5/64", "gateway6", "2001:db8::fe")}
}

func (s *scratch) tryFields(ctx context.Context) {
	if lo.FromPtr(s.pve).Status != proxmox.Stopped {
		s.test.judge(ctx, s.checkName("fields"), "A field reads back as it was set", func(context.Context) error { return skipf("the guest has not stopped") })
		return
	}
	for _, t := range s.trials() {
		s.runTrial(ctx, t)
	}
	if !s.test.stopped(ctx) {
		s.test.report.add(Check{Name: s.checkName("untried"), Assumption: "The other fields read back too", Fields: untried(s.ref.Kind)},
			skipf("they need root, or reach beyond the guest"))
	}
}

// runTrial sends all wishes at once. If that fails, it tries each alone, to name those that are at fault.
func (s *scratch) runTrial(ctx context.Context, t trial) {
	s.test.announce(s.checkName(t.name))
	from := len(s.sent)
	together := s.try(ctx, from, t.wishes...)
	errs := lo.Map(t.wishes, func(w wish, _ int) error {
		if together == nil || len(t.wishes) == 1 {
			return together
		}
		return s.try(ctx, from, w)
	})
	if s.test.stopped(ctx) {
		return
	}
	if worst(errs...) == nil { // Each works alone, so it is their meeting that Proxmox does not take.
		errs = lo.Map(errs, func(error, int) error { return together })
	}
	// Wishes that end alike share a line.
	for _, alike := range lo.PartitionBy(lo.Range(len(errs)), func(i int) string { return fmt.Sprint(errs[i]) }) {
		fields := lo.FlatMap(alike, func(i, _ int) []string { return t.wishes[i].names() })
		s.test.report.add(Check{Name: s.checkName(t.name), Assumption: t.assumption, Fields: fields}, errs[alike[0]])
	}
}

// try applies some wishes, and checks that each of their fields was in a request since
// some earlier one, and now reads back.
func (s *scratch) try(ctx context.Context, since int, wishes ...wish) error {
	names := namesOf(wishes)
	if missing := s.missingDevice(names); missing != "" {
		return skipf("it needs %s, which was not added", missing)
	}
	before := clone.Clone(s.row)
	err := s.apply(ctx, wishes...)
	if err == nil {
		err = s.verify(ctx, since, names)
	}
	if err != nil {
		s.takeBack(ctx, before)
	}
	return err
}

// missingDevice is the slot that some field is on, if the guest lacks it.
func (s *scratch) missingDevice(names []string) string {
	for _, slot := range []string{"net0", "mp0"} {
		isOn := func(name string) bool { return strings.Contains("."+name, "."+slot+".") || name == "networks."+slot }
		if lo.FromPtr(s.pve).Config[slot] == "" && !slices.Contains(names, slot) && slices.ContainsFunc(names, isOn) {
			return slot
		}
	}
	return ""
}

func (s *scratch) verify(ctx context.Context, since int, names []string) error {
	if s.pve == nil {
		return errors.New("the guest is gone")
	}
	for _, sent := range s.sent[since:] {
		names = lo.Without(names, lo.Map(sent.Push.Sent, func(w resource.DesiredChange, _ int) string { return w.Name })...)
	}
	if len(names) > 0 {
		return fmt.Errorf("no request had %s", strings.Join(names, ", "))
	}
	// The merge takes whatever Proxmox makes of a key for its baseline. Without that, it would send what differs again.
	row := clone.Clone(s.row)
	maps.DeleteFunc(row.State.Base, func(name string, _ model.Pair) bool { return strings.HasPrefix(name, resource.IntentPrefix) })
	o, err := s.plan(ctx, row, resource.PlanOptions{MirrorOnly: true})
	if err != nil {
		return err
	}
	return worst(lo.Map(o.Desired, func(w resource.DesiredChange, _ int) error {
		// All that a password shows is that there is one.
		return expect(w.Old == w.New, "%s reads back as %q, not %q", w.Name, w.Old, w.New)
	})...)
}

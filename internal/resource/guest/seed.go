package guest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/nocloud"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file keeps the seed: the ISO that a VM built with packages or user data has in place
// of Proxmox's cloud-init drive. Like that drive it follows the VM's config. Its name
// holds a hash of its contents, so the config shows whether it is up to date.
// Earlier seeds stay until the VM is destroyed, since a snapshot may name one.

const (
	packagesKey = "cloud_init.packages"
	userDataKey = "cloud_init.user_data"
	seedMark    = ":iso/pvebox-seed-"
	taskUpload  = "upload"
)

// seedSlot is the drive that holds a seed, or "". A clone starts with its template's.
func seedSlot(config proxmox.Config) string {
	return lo.FindOrElse(slotsIn(config, driveSlot), "", func(slot string) bool { return strings.Contains(config[slot], seedMark) })
}

// seeder brings a new VM what Proxmox's own cloud-init drive cannot carry.
type seeder struct{ *guest }

// seedPrefix has the row's id, as clusters that share a storage may share VMIDs.
func (g *seeder) seedPrefix() string { return fmt.Sprintf("%s%d-%d-", seedMark, g.vmid, g.vm.ID) }

// needsSeed reports whether a guest that is being built gets one.
func (g *seeder) needsSeed() bool {
	return g.kind == model.KindQEMU && g.intent.Bool("cloud_init.drive", true) && (g.intent.Text(packagesKey) != "" || g.intent.Text(userDataKey) != "" || seedSlot(g.edit.config) != "")
}

// hasSeed reports whether pvebox keeps a seed in one of the VM's drives.
func (g *seeder) hasSeed() bool {
	slot := seedSlot(g.edit.config)
	return g.Row.Next.Seed != nil && slot != "" && !g.intent.Under("disks."+slot)
}

// withSeed adds the step that brings the seed up to date: after the steps that
// it follows from, and before a start.
func (g *seeder) withSeed(steps []step) []step {
	state := g.Row.Next
	switch {
	case g.Building && g.needsSeed():
		state.Seed = cmp.Or(state.Seed, &model.Seed{})
	case !g.hasSeed():
		if g.intent.Text(packagesKey) != "" {
			g.Remark(packagesKey, "they are installed only in a VM that pvebox builds with them")
		}
		if g.intent.Text(userDataKey) != "" {
			g.Remark(userDataKey, "it reaches only a VM that pvebox builds with it, or with packages")
		}
		return steps
	}
	if g.intent.Has(packagesKey) {
		state.Seed.Packages = g.intent.Text(packagesKey)
	}
	if g.Building && g.awaits != "" {
		return steps
	}
	more, err := g.seedSteps()
	if err != nil {
		g.HoldFor("cloud_init", err)
	}
	starts := func(s step) bool { return s.Kind == taskStart }
	if at := slices.IndexFunc(steps, starts); at >= 0 {
		return slices.Insert(steps, at, more...)
	}
	return append(steps, more...)
}

func (g *seeder) seedSteps() ([]step, error) {
	known, config := g.Row.Next.Seed, g.edit.config
	password, err := g.Plan.Secret(g.intent.Text("cloud_init.password"))
	if err != nil {
		return nil, nil //nolint:nilerr // The password's own key holds the guest for it.
	}
	seed := nocloud.Seed{Config: config, VMID: g.vmid, Packages: intent.SplitList(known.Packages), Password: password, Serial: known.Serial,
		UserData: g.intent.Text(userDataKey)}
	name := g.seedPrefix() + seed.ID() + ".iso"
	slot, err := g.slotForSeed()
	current := parseDrive(g.kind, config[slot]).volume
	if err != nil || strings.HasSuffix(current, name) && known.Node == g.pve.Node {
		return nil, err
	}
	storage, err := g.seedStorage(g.pve.Node)
	if err != nil {
		return nil, err
	}
	volumes, err := g.Plan.Live.Volumes.Get(observe.StorageContent{Node: g.pve.Node, Storage: storage, Content: "iso"})
	if err != nil {
		return nil, resource.Unreadable(err)
	}
	var steps []step
	volume := storage + name
	if !slices.ContainsFunc(volumes, func(v proxmox.Volume) bool { return v.ID == volume }) {
		steps = append(steps, g.uploadStep(volume, seed))
	}
	if current != volume {
		steps = append(steps, g.insertStep(slot, current, volume))
	}
	if steps == nil {
		known.Node = g.pve.Node
	} else if !g.Allows("cloud_init", model.PermitConfigure) || !g.allowsUserData() {
		return nil, nil
	}
	return steps, nil
}

// allowsUserData is false, and the guest held, if it has some that may not be sent.
func (g *seeder) allowsUserData() bool {
	return g.intent.Text(userDataKey) == "" || g.Allows(userDataKey, model.PermitUserData)
}

// slotForSeed is the drive that has one, else Proxmox's own, which it replaces, else a free one.
func (g *seeder) slotForSeed() (string, error) {
	config := g.edit.config
	slot := cmp.Or(seedSlot(config), cloudInitDrive(config), g.builder.freeDriveSlot())
	switch {
	case slot == "":
		return "", errors.New("every IDE slot is in use, and packages and user data need a CD-ROM drive; free one")
	case g.intent.Under("disks." + slot):
		return "", fmt.Errorf("packages and user data come on an ISO that takes the place of the cloud-init drive; take disks.%s out of the config context", slot)
	case g.Building && config["cicustom"] != "":
		return "", errors.New("the ISO that carries packages and user data cannot hold the snippets of cicustom; set cicustom to null, or put those in a snippet")
	}
	return slot, nil
}

func (g *seeder) seedStorage(node string) (string, error) {
	names, err := g.storagesFor(node, "iso")
	wanted := g.Plan.Settings.ISOStorage
	switch {
	case err != nil:
		return "", err
	case slices.Contains(names, wanted):
		return wanted, nil
	case wanted != "":
		return "", fmt.Errorf("the node %s has no active storage %s that takes ISOs; ask pvebox's administrator to correct definitions.storage", node, wanted)
	case len(names) == 0:
		return "", fmt.Errorf("packages and user data come on an ISO, and no storage of the node %s takes ISOs; ask an operator to allow that content on one", node)
	}
	return names[0], nil
}

func (g *seeder) uploadStep(volume string, seed nocloud.Seed) step {
	s, node := g.requests.newStep(taskUpload, model.ActionCreate, nil), g.pve.Node
	s.Risk, s.Target, s.Change.Part = 0, volume, "cloud-init ISO"
	if g.Building {
		s.Change.Action = model.ActionUpdate // A build has one entry in the journal: its create.
	}
	s.Write = proxmox.UploadISO(node, volume, seed)
	return s
}

func (g *seeder) insertStep(slot, old, volume string) step {
	s := g.requests.newStep(taskConfigure, model.ActionUpdate, nil)
	s.Part, s.Target, s.Follows = "cloud-init ISO", volume, true
	s.Change.Fields = []model.FieldChange{{Name: slot, Old: old, New: volume, Class: model.InPlace, Reason: "the cloud-init ISO"}}
	if !g.Building && old != volume {
		s.Change.Note = "cloud-init will take the next boot for a first one, and make new SSH host keys"
	}
	params := proxmox.Params{slot: volume + ",media=cdrom", "digest": g.edit.base["digest"]}
	s.Write = g.pve.Ref().Configure(params)
	return s
}

// countPassword notes that a write sets the password, which no config shows.
func countPassword(state *model.State, keys []string) {
	if state.Seed != nil && slices.Contains(keys, "cipassword") {
		state.Seed.Serial++
	}
}

// dropSeeds deletes a VM's seeds just before it is destroyed: Proxmox leaves ISOs behind.
func (g *seeder) dropSeeds() []step {
	if g.Row.Next.Seed == nil {
		return nil
	}
	storages, err := g.storagesFor(g.pve.Node, "iso")
	var steps []step
	for _, storage := range storages {
		volumes, listErr := g.Plan.Live.Volumes.Get(observe.StorageContent{Node: g.pve.Node, Storage: storage, Content: "iso"})
		err = cmp.Or(err, listErr)
		for _, v := range volumes {
			if !strings.HasPrefix(v.ID, storage+g.seedPrefix()) {
				continue
			}
			s := g.requests.newStep(taskDiscard, model.ActionDelete, nil)
			s.Risk, s.Stops, s.Change.Part = 0, true, "cloud-init ISO "+v.ID
			s.Prepare = func(state *model.State) { state.Seed.Node = "" } // Should the VM be kept after all, it gets a new one.
			s.Write = proxmox.DeleteVolume(g.pve.Node, v.ID)
			steps = append(steps, s)
		}
	}
	if err != nil {
		g.Remark("cloud_init", "its ISOs cannot be listed, so may be left behind: "+err.Error())
	}
	return steps
}

// foresee checks, before anything is created, that the seed can be made, and
// lists what follows the create.
func (d *design) foresee() (seed, snapshot []step) {
	if d.seeds.needsSeed() {
		_, slotErr := d.seeds.slotForSeed()
		_, storageErr := d.seeds.seedStorage(d.build.Node)
		d.lack("cloud_init", cmp.Or(slotErr, storageErr))
		var fields []model.FieldChange
		if packages := d.intent.Text(packagesKey); packages != "" {
			fields = append(fields, model.FieldChange{Name: packagesKey, New: model.Line(packages, 2000)})
		}
		if text := d.intent.Text(userDataKey); text != "" && d.seeds.allowsUserData() {
			fields = append(fields, model.FieldChange{Name: userDataKey, New: fmt.Sprint(len(text), " bytes")}) // It may hold a secret.
		}
		seed = []step{{Change: model.Change{Action: model.ActionUpdate, Part: "cloud-init ISO", Fields: fields}}}
	}
	if d.recipe != nil && d.recipe.Snapshot && !d.edit.template {
		snapshot = []step{{Change: snapshotChange}}
	}
	return seed, snapshot
}

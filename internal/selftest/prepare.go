package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/kinds"
)

// Outline is what a run will do, for the person who is asked.
type Outline struct {
	Cluster, Node, Storage string
	// Template is the volume that the container is built from.
	Template string
	// Guests are built and removed. Leftovers are removed first, if they carry the mark.
	Guests, Leftovers []proxmox.Ref
	Absent            []Absent
}

// Absent is a kind of guest that cannot be built here.
type Absent struct {
	Kind   model.Kind
	Reason string
}

// InputError is a node, storage or template that the cluster does not have.
type InputError struct{ error }

// Prepare finds room for the scratch guests. It fails if they could not be built, or not be removed again.
func Prepare(ctx context.Context, o Options) (*Test, error) {
	t, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	t.Cluster = t.snapshot.Name
	if err := t.findNode(); err != nil {
		return nil, err
	}
	storages, err := t.client.Storages(ctx, t.Node)
	if err != nil {
		return nil, err
	}
	buildable, err := t.findStorage(ctx, storages)
	if err != nil {
		return nil, err
	}
	if err := t.findVMIDs(ctx, buildable); err != nil {
		return nil, err
	}
	t.findLeftovers(ctx)
	return t, t.checkPrivileges()
}

// pick returns the name that a person means, in Proxmox's spelling.
func pick(word string, names []string) (string, bool) {
	if word = strings.Trim(word, " /"); slices.Contains(names, word) {
		return word, true
	}
	return lo.Find(names, func(name string) bool { return strings.EqualFold(name, word) })
}

func (t *Test) findNode() error {
	names := lo.Map(t.snapshot.Nodes, func(n *proxmox.Node, _ int) string { return n.Name })
	var found bool
	switch t.Node, found = pick(t.options.Node, names); {
	case !found:
		return InputError{fmt.Errorf("--node: the cluster has no node %q; %s", t.options.Node, model.Suggest(t.options.Node, names))}
	case !t.snapshot.Node(t.Node).Online:
		return fmt.Errorf("the node %s is offline; choose another with --node", t.Node)
	case !t.snapshot.Quorate:
		return errors.New("the cluster has no quorum, so it takes no writes; see pvecm status")
	}
	return nil
}

func holding(storages []proxmox.StorageStatus, contents ...string) []string {
	return lo.FilterMap(storages, func(s proxmox.StorageStatus, _ int) (string, bool) {
		return s.Name, s.Active && lo.Some(s.Content, contents)
	})
}

// findStorage returns the kinds of guest that can be built on the storage.
func (t *Test) findStorage(ctx context.Context, storages []proxmox.StorageStatus) (buildable []model.Kind, err error) {
	fit := holding(storages, "images", "rootdir")
	var found bool
	switch t.Storage, found = pick(t.options.Storage, fit); {
	case len(fit) == 0:
		return nil, fmt.Errorf("the node %s shows no active storage for disks; the token may lack Datastore.Audit, which pvebox doctor tells", t.Node)
	case !found:
		return nil, InputError{fmt.Errorf("--storage: the node %s has no active storage %q for disks; %s", t.Node, t.options.Storage, model.Suggest(t.options.Storage, fit))}
	}
	storage, _ := lo.Find(storages, func(s proxmox.StorageStatus) bool { return s.Name == t.Storage })
	t.report.StorageType = storage.Type
	if err := t.findTemplate(ctx, holding(storages, "vztmpl")); err != nil {
		return nil, err
	}
	if !slices.Contains(storage.Content, "images") {
		t.Absent = append(t.Absent, Absent{model.KindQEMU, "the storage takes no disks of VMs; run again with one that does"})
	} else {
		buildable = append(buildable, model.KindQEMU)
	}
	switch {
	case !slices.Contains(storage.Content, "rootdir"):
		t.Absent = append(t.Absent, Absent{model.KindLXC, "the storage takes no containers; run again with one that does"})
	case t.Template == "":
		t.Absent = append(t.Absent, Absent{model.KindLXC, "the node has no container template; get one with pveam download, and run again"})
	default:
		buildable = append(buildable, model.KindLXC)
	}
	if buildable == nil {
		return nil, fmt.Errorf("nothing can be built: %s. And %s", t.Absent[0].Reason, t.Absent[1].Reason)
	}
	return buildable, nil
}

// plainSystems match the templates that are small and start nothing of their own, best first.
// A bare .tar is an application's image.
var plainSystems = []*regexp.Regexp{
	regexp.MustCompile(`/alpine-.*amd64\.tar\.`), regexp.MustCompile(`-(standard|default|base)_.*amd64\.tar\.`), regexp.MustCompile(`\.tar\.`),
}

// findTemplate takes a template that the node has. A download would be one more thing to leave behind.
func (t *Test) findTemplate(ctx context.Context, storages []string) error {
	var volumes []string
	for _, storage := range storages {
		found, err := t.client.Content(ctx, t.Node, storage, "vztmpl")
		if resultOf(err) == Failed {
			return err
		}
		volumes = append(volumes, lo.Map(found, func(v proxmox.Volume, _ int) string { return v.ID })...)
	}
	if given := t.options.Template; given != "" {
		t.Template, _ = lo.Find(volumes, func(id string) bool { _, ok := pick(given, []string{id, path.Base(id)}); return ok })
		if t.Template == "" {
			return InputError{fmt.Errorf("--template: the node %s has no container template %q; it has: %s", t.Node, given, cmp.Or(strings.Join(volumes, ", "), "none"))}
		}
	}
	for _, system := range plainSystems {
		t.Template = cmp.Or(t.Template, lo.FindOrElse(volumes, "", system.MatchString))
	}
	return nil
}

// findVMIDs avoids those that a backup job names: a destroy takes a VMID out of its jobs.
func (t *Test) findVMIDs(ctx context.Context, buildable []model.Kind) error {
	jobs, err := t.client.BackupJobs(ctx)
	if err != nil && !proxmox.NoRoute(err) {
		return err
	}
	named := lo.FlatMap(jobs, func(j proxmox.BackupJob, _ int) []int { return slices.Concat(j.VMIDs, j.Excluded) })
	for vmid := guest.FirstScratchVMID; vmid <= guest.LastScratchVMID; vmid++ {
		if t.snapshot.Guest(vmid) != nil || slices.Contains(named, vmid) {
			continue
		}
		free, err := t.client.IsFree(ctx, vmid)
		if err != nil {
			return err
		}
		if free {
			t.Guests = append(t.Guests, proxmox.Ref{Kind: buildable[len(t.Guests)], Node: t.Node, VMID: vmid})
		}
		if len(t.Guests) == len(buildable) {
			return nil
		}
	}
	return fmt.Errorf("the scratch guests need free VMIDs from %d to %d, and there are none", guest.FirstScratchVMID, guest.LastScratchVMID)
}

// findLeftovers also takes the guests that cannot show their mark yet. The sweep looks again.
func (t *Test) findLeftovers(ctx context.Context) {
	for _, g := range t.snapshot.Guests {
		if g.VMID < guest.FirstScratchVMID || g.VMID > guest.LastScratchVMID {
			continue
		}
		switch fresh, err := t.client.Refresh(ctx, g, false); {
		case err == nil && (guest.IsScratch(fresh) || isUnfinished(fresh)), err != nil && !proxmox.Moved(err):
			t.Leftovers = append(t.Leftovers, g.Ref())
		}
	}
}

// essential are the words of push.allow whose privileges it takes to build a guest, and to remove it.
var essential = []model.Permit{model.PermitConfigure, model.PermitPower, model.PermitDestroy}

// checkPrivileges demands those without which a guest could be left behind. Any other only skips a check.
func (t *Test) checkPrivileges() error {
	var missing []string
	for _, p := range kinds.Privileges() {
		if p.Words == nil || !p.Applies(essential) || p.Only != "" {
			continue
		}
		for _, ref := range t.Guests {
			at := map[string]string{"/vms": "/vms/" + strconv.Itoa(ref.VMID), "/storage": "/storage/" + t.Storage}[p.Path]
			for _, name := range p.On(t.snapshot.Version.Major) {
				if at != "" && !t.snapshot.Privileges.Has(at, name) {
					missing = append(missing, name)
				}
			}
		}
	}
	if slices.Sort(missing); missing == nil {
		return nil
	}
	return fmt.Errorf("%s lacks %s for the scratch guests; use --read-only, or make a token with: pvebox doctor --pveum %d --allow configure,power,destroy,snapshot,rollback",
		t.snapshot.Identity, strings.Join(slices.Compact(missing), ", "), t.snapshot.Version.Major)
}

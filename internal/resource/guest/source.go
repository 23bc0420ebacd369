package guest

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// The ways to build a guest, by their keys under "source".
const (
	byClone    = "clone"
	byISO      = "iso"
	byImage    = "image"
	byTemplate = "template"
)

// noMedium, in place of an ISO, leaves the CD-ROM drive empty.
const noMedium = "none"

// contents has the kind of storage content that each way's file is.
var contents = map[string]string{byISO: "iso", byImage: "import", byTemplate: "vztmpl"}

var errNoSource = errors.New("choose a Template, or in the config context set source.clone, source.image, source.iso or, for a container, source.template")

// source is what a guest is built from.
type source struct {
	kind      model.Kind
	way, name string
	url       string
	// template is the guest to clone, and volume the file to build from.
	template *proxmox.Guest
	volume   string
}

func (s source) String() string { return model.Line(s.way+" "+s.name, 200) }

func readSource(wanted intent.Guest) (source, error) {
	var s source
	for _, way := range []string{byClone, byISO, byImage, byTemplate} {
		name := wanted.Text("source." + way)
		if name != "" && s.way != "" {
			return s, fmt.Errorf("the config context has both %s and %s; set one of them to null", s.way, way)
		}
		if name != "" {
			s.way, s.name, s.url = way, name, wanted.Text("source.url")
		}
	}
	if s.way == "" {
		return s, errNoSource
	}
	// Only the file's name is kept: a URL may hold a credential.
	if parsed, err := url.Parse(s.name); err == nil && s.way != byClone && parsed.Host != "" {
		s.url, s.name = s.name, path.Base(parsed.Path)
	}
	return s, nil
}

// findTemplate returns the template with a name or VMID, which is given in some place.
func (g *builder) findTemplate(name, place string) (*proxmox.Guest, error) {
	found, err := g.findOriginal(name, place)
	if err == nil && !isTemplate(found) {
		return nil, fmt.Errorf("the guest %d is not a template; make it one, or name a template in %s", found.VMID, place)
	}
	return found, err
}

// findOriginal is findTemplate that takes another guest where no template has the name.
func (g *builder) findOriginal(name, place string) (*proxmox.Guest, error) {
	found := lo.FilterMap(g.Plan.Proxmox.Guests, func(listed *proxmox.Guest, _ int) (*proxmox.Guest, bool) {
		t := g.all.listed[listed.VMID]
		return t, strconv.Itoa(t.VMID) == name || strings.EqualFold(nameOf(t), name)
	})
	if slices.ContainsFunc(found, isTemplate) {
		found = slices.DeleteFunc(found, func(t *proxmox.Guest) bool { return !isTemplate(t) })
	}
	if here := slices.DeleteFunc(slices.Clone(found), func(t *proxmox.Guest) bool { return t.Node != g.device().Text }); len(here) > 0 {
		found = here
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("Proxmox shows no template %q; correct %s", model.Line(name, 64), place)
	case len(found) > 1:
		return nil, fmt.Errorf("both %d and %d have that name; give the VMID in %s", found[0].VMID, found[1].VMID, place)
	case found[0].Config == nil, !isTemplate(found[0]): // Whether it runs matters, and the listing lags.
		fresh, err := g.Plan.Live.Fresh.Get(g.Plan.Proxmox.Guest(found[0].VMID))
		return fresh, resource.Unreadable(err)
	}
	return found[0], nil
}

// placeFile finds the source's file on the node. If it is not there, it returns
// the step that downloads it.
func (d *design) placeFile() []step {
	s, node, content := &d.source, d.build.Node, contents[d.source.way]
	if s.way == byISO && s.name == noMedium && s.url == "" {
		s.volume = noMedium
		return nil
	}
	storage, file := d.intent.Text("source.storage"), s.name
	if before, _, isVolume := strings.Cut(s.name, ":"); isVolume {
		storage, file = before, path.Base(s.name)
	}
	storages, err := d.storagesFor(node, content)
	if storage != "" {
		storages = slices.DeleteFunc(storages, func(name string) bool { return name != storage })
	}
	if err == nil && len(storages) == 0 {
		err = fmt.Errorf("the node %s has no storage %s that takes the content type %s; allow that on one", node, cmp.Or(storage, "at all"), content)
	}
	names := d.fileNames(file)
	if err == nil {
		s.volume, err = d.findFile(storages, names)
	}
	if d.lack("source", err); err != nil || s.volume != "" {
		return nil
	}
	fetch, err := d.downloadStep(storages[0], names[len(names)-1])
	d.lack("source", err)
	return []step{fetch}
}

// fileNames lists the names under which the file may be there. It is downloaded under the last.
func (d *design) fileNames(file string) []string {
	names := []string{file}
	if d.source.url == "" {
		return names
	}
	if compression := d.intent.Text("source.compression"); compression != "" {
		file = strings.TrimSuffix(file, "."+compression)
	}
	if file = proxmox.NormalizeFileName(file); d.source.way == byImage {
		// An image for one import has a name of its own, so that deleting it hurts no other build.
		// Proxmox imports no ".img", and the cloud images of that name are qcow2.
		if base, isImg := strings.CutSuffix(file, ".img"); isImg {
			file = base + ".qcow2"
		}
		file = "pvebox-" + strconv.Itoa(d.vm.ID) + "-" + file
	}
	return append(names, file)
}

func (d *design) findFile(storages, names []string) (string, error) {
	var near []string
	for _, storage := range storages {
		volumes, err := d.Plan.Live.Volumes.Get(observe.StorageContent{Node: d.build.Node, Storage: storage, Content: contents[d.source.way]})
		if err != nil {
			return "", resource.Unreadable(err)
		}
		for _, v := range volumes {
			if file := path.Base(v.ID); slices.Contains(names, file) {
				return v.ID, nil
			} else if d.source.way == byTemplate && isRelease(file, names[0]) || strings.TrimSuffix(file, path.Ext(file)) == names[0] {
				near = append(near, v.ID)
			}
		}
	}
	return newest(near), nil
}

// isRelease reports whether a file is a release of a bare name: "debian-12-standard_12.7-1_amd64.tar.zst".
func isRelease(file, name string) bool { return strings.HasPrefix(file, name+"_") }

// newest picks the file with the highest numbers in its name, or "".
func newest(files []string) string {
	numbers := func(file string) []int {
		var found []int
		for _, digits := range strings.FieldsFunc(path.Base(file), func(r rune) bool { return r < '0' || r > '9' }) {
			n, _ := strconv.Atoi(digits)
			found = append(found, n)
		}
		return found
	}
	return slices.MaxFunc(append(files, ""), func(a, b string) int { return slices.Compare(numbers(a), numbers(b)) })
}

func (d *design) downloadStep(storage, file string) (step, error) {
	src, node := &d.source, d.build.Node
	s := d.requests.newStep(taskDownload, model.ActionDownload, nil)
	s.Risk = plan.Creates
	switch {
	case src.url != "":
		params, err := intent.Download(func(name string) string { return d.intent.Text("source." + name) }, contents[src.way], file)
		if err != nil {
			return s, err
		}
		params["url"] = src.url
		s.Write = proxmox.Download(node, storage, proxmox.Params(params))
	case src.way == byTemplate:
		index, err := d.Plan.Live.Appliances.Get(node)
		if err != nil {
			return s, resource.Unreadable(err)
		}
		name := file
		if file = newest(slices.DeleteFunc(slices.Clone(index), func(f string) bool { return f != name && !isRelease(f, name) })); file == "" {
			return s, fmt.Errorf("neither the node %s nor its appliance index has the template %q; see the names with: pveam available", node, name)
		}
		s.Write = proxmox.DownloadAppliance(node, storage, file)
	default:
		return s, resource.Holdf(model.Blocked, "the node %s has no file %q; upload it, or give source.url", node, file)
	}
	src.volume = storage + ":" + contents[src.way] + "/" + file
	s.Target, s.Change.Part = src.volume, src.volume
	if src.way == byImage {
		d.build.Fetched = src.volume
	}
	if d.all.fetching[src.volume] {
		d.Unsettled = true
		return s, resource.Holdf(model.Waiting, "another build is downloading %s", src.volume)
	}
	d.all.fetching[src.volume] = d.vm.Status == plan.Staged
	return s, nil
}

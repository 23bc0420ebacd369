package guest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// limiter holds a tenant's row to its limits.
//
// It judges what would be sent, whichever field, key or form asked for it, and only
// what is new: what a guest has already is never taken from it. Each request passes
// vetRequests or vetBuild. Before that, vetWish takes a wish that is over the line
// back out of the edit, so that it holds up no other.
type limiter struct {
	*guest
	// passed is the edit as far as it is within the limits.
	passed *edit
	// granted is what the guest may take of the quota in this plan.
	granted model.Use
	// source is the file that a new guest is built from.
	source string
}

// begin looks up the row's tenant. A blueprint is judged whole, by vetBuild.
func (g *limiter) begin() {
	if g.Tenant = g.Plan.Tenancy.Of(g.vm.Tenant); g.Tenant != nil && !g.blueprint {
		g.Vet = g.vetWish
		ledger{g.all}.forgetForgedBuild(g.guest)
	}
}

// vetWish judges what the edit has gained since the last wish. A build is judged only as a whole.
func (g *limiter) vetWish() error {
	if g.Building {
		return nil
	}
	if g.passed == nil {
		g.passed = new(newEdit(g.kind, g.pve.Config))
	}
	e, was := &g.edit, g.passed
	changed := lo.PickBy(e.config, func(key, value string) bool { return value != was.config[key] })
	if e.pool != was.pool {
		changed["pool"] = e.pool
	}
	_, err := g.vetOptions(was.config, changed)
	if err == nil && g.kind == model.KindLXC && was.config["cores"] != "" {
		err = g.vetCores(e.config)
	}
	if grown := e.use().Over(was.use()); err == nil && grown != (model.Use{}) {
		_, err = g.fitQuota(e.use())
	}
	if err != nil {
		*e, g.Forbidden = *was, true
	}
	*was = *e
	return err
}

// vetRequests bars each of an existing guest's requests that is over the line.
func (g *limiter) vetRequests() {
	if g.Tenant == nil {
		return
	}
	requests := g.queue.Requests
	var field string
	var overall error
	if g.Building && g.Merged {
		// A clone must not start with what its template has, unless the tenant may ask for that.
		field, overall = g.vetOptions(nil, networkOf(g.edit.config))
		overall = cmp.Or(overall, g.vetCores(g.edit.config))
	}
	if overall == nil && g.Merged && (g.Building || slices.ContainsFunc(requests, grows)) {
		field, overall = g.take(g.edit.use())
	}
	for i := range requests {
		r := &requests[i]
		label, err := g.vetRequest(*r, g.pve.Config)
		if err == nil && overall != nil && (grows(*r) || g.Building && r.Kind == taskStart) {
			label, err = field, overall
		}
		if err != nil {
			r.Label, r.Barred, g.Forbidden = label, err, true
		}
	}
}

// vetBuild holds a row whose new guest would be over the line.
func (g *limiter) vetBuild(d *design) {
	if g.Tenant == nil {
		return
	}
	holds := len(g.Holds)
	hold := func(field string, err error) {
		if err != nil {
			g.HoldFor(field, err)
		}
	}
	clone, _ := g.intent.Get(cloneKey)
	hold(cmp.Or(labelOf(clone), "source"), g.vetSource(d))
	hold("vcpus", g.vetCores(d.edit.config))
	draft := &d.limits
	draft.source = d.source.volume
	if template := d.source.template; template != nil {
		// A clone is given the rest in later requests.
		changed := lo.PickBy(d.edit.config, func(key, value string) bool { return value != d.edit.base[key] })
		hold(draft.vetOptions(lo.OmitByKeys(d.edit.base, lo.Keys(networkOf(d.edit.base))), lo.Assign(changed, networkOf(d.edit.config))))
	}
	for _, s := range d.steps {
		hold(draft.vetRequest(s, nil))
		if s.Kind == taskClone && s.Write.Params["storage"] == "" {
			hold("storage", g.vetCloneStorage(d))
		}
	}
	if slices.ContainsFunc(g.Holds, func(h model.Hold) bool { return !h.Status.Healthy() }) || len(g.Holds) > holds {
		hold(g.fitQuota(d.use()))
	} else {
		hold(g.take(d.use()))
	}
}

// vetRequest judges one request to a guest that has a config, and names the field at fault.
func (g *limiter) vetRequest(r step, config proxmox.Config) (string, error) {
	params := proxmox.Config(r.Write.Params)
	switch {
	case g.Plan.LedgerRefused != "" && r.Kind != taskStop:
		return "", resource.Holdf(model.Failed, "nothing is pushed for a tenant while NetBox refuses pvebox's record on the cluster's row; tell an operator: %s", g.Plan.LedgerRefused)
	case r.Barred != nil:
		return r.Label, r.Barred
	case r.Kind == taskDiscard && !g.isOwnFile(r.Write.Path):
		return "source", g.Tenant.Refuse("delete a file that was not made for this guest", "tell an operator")
	case r.Kind == taskBackup:
		return "", nil // Its storage is the operators' choice.
	case r.Kind == taskUpload:
		return "cloud_init", g.vetSecrets()
	case r.Kind == taskRollback:
		return actionPart, g.vetRollback(path.Base(path.Dir(r.Write.Path)))
	case r.Kind == taskPool && params["delete"] != "", r.Kind == taskDownload, r.Kind == taskBackup:
		return "", nil // Anybody may leave a pool, a download is judged as the source, and the row has no say in a backup's storage.
	}
	return g.vetOptions(config, params)
}

// vetRollback judges the sizes and networks that a snapshot would bring back.
func (g *limiter) vetRollback(snapshot string) error {
	config, err := g.Plan.Live.SnapshotConfigs.Get(proxmox.SnapshotOf{Guest: g.pve.Ref(), Name: snapshot})
	if err != nil {
		return resource.Unreadable(err)
	}
	if _, err = g.vetOptions(g.pve.Config, networkOf(config)); err == nil {
		_, err = g.take(useOf(g.kind, config, nil))
	}
	return err
}

// isOwnFile reports whether a volume is a seed or an image that pvebox made for this row.
func (g *limiter) isOwnFile(volume string) bool {
	file := path.Base(strings.ReplaceAll(volume, "%2F", "/")) // It may be the end of a request's path.
	return strings.HasPrefix(file, path.Base(g.seeds.seedPrefix())) || strings.HasPrefix(file, "pvebox-"+strconv.Itoa(g.vm.ID)+"-")
}

// vetOptions judges the options or parameters that are to be laid over a config.
func (g *limiter) vetOptions(config, changed proxmox.Config) (string, error) {
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		if value := changed[key]; value != "" && (value != config[key] || key == "cipassword") {
			if err := g.vetOption(key, config[key], value); err != nil {
				return cmp.Or(slotIn(key), key), err
			}
		}
	}
	return "", nil
}

func (g *limiter) vetOption(key, old, value string) error {
	t := g.Tenant
	switch bus, _ := splitSlot(key); {
	case nicSlot.MatchString(key), bus == "ipconfig":
		return g.vetNIC(key, old, value)
	case driveSlot.MatchString(key), mountSlot.MatchString(key), bus == "efidisk", bus == "tpmstate":
		return g.vetDrive(parseDrive(g.kind, old), parseDrive(g.kind, value))
	case key == "pool", key == "poolid":
		return g.listed("pool", t.Pools, value)
	case strings.HasSuffix(key, "storage") && !g.intent.Has("extra."+key):
		return g.vetStorage(value)
	case strings.HasSuffix(key, "password"):
		return g.vetSecrets()
	case key == "url":
		return g.vetURL(value)
	case bus == "hostpci":
		device := proxmox.ParseProps(value, "host")
		if device.Has("host") || device.Has("romfile") || !device.Has("mapping") {
			return t.Refuse("name a device or a file of the node", "name a mapping, as mapping=NAME")
		}
		return g.listed("mapping", t.Mappings, device.Get("mapping"))
	case bus == "serial" && value != "socket":
		return t.Refuse("name a device of the node", "use socket")
	case key == "unprivileged" && value != "1":
		return t.Refuse("have a privileged container", "take the key unprivileged out of the config context")
	}
	for _, s := range g.intent.Settings {
		raw := s.Root || s.Path == "extra.*" || s.Key == "cicustom"
		if raw && s.Target() == key && s.Value != "" && (s.Part == "" || proxmox.ParseProps(old, "").Get(s.Part) != s.Value && s.Value != s.Default) {
			return t.Refuse("set raw options, or those that need root", "take "+s.Name+" out of the config context")
		}
	}
	return nil
}

// listed refuses a name that no pattern of a list fits.
func (g *limiter) listed(noun string, list model.Patterns, name string) error {
	if list.Match(name) {
		return nil
	}
	return g.Tenant.Refuse(fmt.Sprintf("use the %s %q", noun, model.Line(name, 64)), offer(list))
}

func offer(list model.Patterns) string {
	if len(list) == 0 {
		return "it may use none, so leave that out, or ask an operator"
	}
	return "it may use " + strings.Join(list, ", ")
}

func (g *limiter) vetStorage(name string) error {
	if g.Tenant.Storages == nil || name == "" {
		return nil
	}
	return g.listed("storage", g.Tenant.Storages, name)
}

func (g *limiter) vetDrive(old, d drive) error {
	switch {
	case d.volume == old.volume, d.volume == "none", d.volume == g.source, strings.Contains(d.volume, g.seeds.seedPrefix()):
		return nil
	case d.storage() == "":
		return g.Tenant.Refuse("use a folder or a drive of the node", "take it out of the config context, and add a virtual disk")
	}
	if err := g.vetFile(d.volume); err != nil {
		return err
	}
	return g.vetStorage(d.storage())
}

// vetFile refuses what pvebox has made for another guest: a seed holds its keys and password.
func (g *limiter) vetFile(volume string) error {
	if strings.HasPrefix(path.Base(volume), "pvebox-") && !g.isOwnFile(volume) {
		return g.Tenant.Refuse("use a file that was made for another guest", "choose another")
	}
	return nil
}

func (g *limiter) vetSecrets() error {
	for _, s := range g.intent.Settings {
		if s.Type == intent.SecretName && s.Value != "" {
			if err := g.listed("secret", g.Tenant.Secrets, s.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// vetURL never repeats the URL, which may hold a credential.
func (g *limiter) vetURL(url string) error {
	if url == "" || g.Tenant.URLs.MatchURL(url) {
		return nil
	}
	return g.Tenant.Refuse("download from that URL", offer(g.Tenant.URLs))
}

// vetCores refuses a container that could take all of its node's CPUs.
func (g *limiter) vetCores(config proxmox.Config) error {
	if _, limited := g.Tenant.Quota[model.VCPUs]; limited && g.kind == model.KindLXC && config["cores"] == "" {
		return g.Tenant.Refuse("leave the vCPUs of a container empty, which means all of the node's", "enter a number")
	}
	return nil
}

func (g *limiter) vetSource(d *design) error {
	s, t := d.source, g.Tenant
	if s.template != nil {
		return g.vetClone(s.template)
	}
	storage, _, isVolume := strings.Cut(s.name, ":")
	if !isVolume {
		storage = g.intent.Text("source.storage")
	}
	var unlisted error
	if t.Templates != nil {
		unlisted = g.listed("template or file", t.Templates, path.Base(s.name))
	}
	return cmp.Or(g.vetURL(s.url), unlisted, g.vetStorage(storage), g.vetFile(s.volume))
}

// vetCloneStorage judges where the disks end up of a clone whose request names no storage.
func (g *limiter) vetCloneStorage(d *design) (err error) {
	if d.build.Relocates {
		storage, _ := d.builder.finalStorage(d.build.Node) // The draft is held for any error.
		return g.vetStorage(storage)
	}
	for _, slot := range diskSlots(g.kind, d.edit.base) {
		err = cmp.Or(err, g.vetStorage(parseDrive(g.kind, d.edit.base[slot]).storage()))
	}
	return err
}

// vetClone judges a guest to copy. One that is no template holds somebody's data, so
// having no tenant is not enough: it must be the tenant's own, or on its list.
func (g *limiter) vetClone(source *proxmox.Guest) error {
	t, name, owner := g.Tenant, nameOf(source), g.all.holdings.Of(source.VMID).Tenant
	if err := t.MayUse("the guest to clone", owner); err != nil {
		return err
	}
	if t.Templates == nil && (isTemplate(source) || owner == t.ID) || t.Templates.Match(strconv.Itoa(source.VMID)) {
		return nil
	}
	if t.Templates == nil {
		return t.Refuse("copy a guest that is neither its own nor a template", "choose a template")
	}
	return g.listed("template", t.Templates, name)
}

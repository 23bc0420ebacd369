package guest

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// edit collects all that is to change on one guest, so that its options make one write.
type edit struct {
	kind model.Kind
	// base is the config as read, and config what it will be.
	base, config proxmox.Config
	// forced options are sent though they read the same, as a password does.
	forced []string
	// resize has the new size of each disk that grows, in MiB.
	resize map[string]int64
	// moves has the new storage of each disk that gets one.
	moves map[string]string
	// sized is true once the vCPUs have been spread over the sockets.
	sized bool

	pool, node       string
	power            proxmox.Verb
	repool, template bool
}

func newEdit(kind model.Kind, config proxmox.Config) edit {
	return edit{kind: kind, base: config, config: config}
}

// put sets an option, or with "" removes it.
func (e *edit) put(key, value string) {
	if e.config[key] == value {
		return
	}
	e.config = maps.Clone(e.config)
	if e.config[key] = value; value == "" {
		delete(e.config, key)
	}
}

// props reads an option of a config as a property string.
func (e *edit) props(config proxmox.Config, key, bare string) proxmox.Props {
	if nicSlot.MatchString(key) {
		return parseNIC(e.kind, config[key])
	}
	return proxmox.ParseProps(config[key], bare)
}

// putPart edits a composite in place, so that its MAC, volume and unknown parts survive.
func (e *edit) putPart(key, bare, part, value string) error {
	if err := proxmox.CheckBare(value); err != nil {
		return err
	}
	if props := e.props(e.config, key, bare); props.Get(part) != value {
		e.put(key, props.With(part, value).String())
	}
	return nil
}

// isNew reports whether the edit adds an option.
func (e *edit) isNew(key string) bool { return e.base[key] == "" && e.config[key] != "" }

// keys lists the options that change.
func (e *edit) keys() []string {
	changed := lo.PickBy(lo.Assign(e.base, e.config), func(key, _ string) bool { return e.base[key] != e.config[key] })
	return slices.Sorted(slices.Values(lo.Union(e.forced, lo.Keys(changed))))
}

// params is the write of some options, which fails if anybody has changed the config since it was read.
func (e *edit) params(keys []string) proxmox.Params {
	return proxmox.Edit(lo.SliceToMap(keys, func(key string) (string, string) { return key, e.config[key] }), e.base["digest"])
}

func (e *edit) grow(slot string, mib int64) {
	e.resize = lo.Assign(e.resize, map[string]int64{slot: mib})
}

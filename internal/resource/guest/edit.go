package guest

import (
	"maps"
	"slices"
	"strings"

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
	keys := slices.Clone(e.forced)
	for _, config := range []proxmox.Config{e.base, e.config} {
		for key := range config {
			if e.base[key] != e.config[key] {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// params is the write of some options, which fails if anybody has changed the config since it was read.
func (e *edit) params(keys []string) proxmox.Params {
	params := proxmox.Params{"digest": e.base["digest"]}
	var gone []string
	for _, key := range keys {
		if params[key] = e.config[key]; params[key] == "" {
			delete(params, key)
			gone = append(gone, key)
		}
	}
	if gone != nil {
		params["delete"] = strings.Join(gone, ",")
	}
	return params
}

func (e *edit) grow(slot string, mib int64) {
	if e.resize == nil {
		e.resize = map[string]int64{}
	}
	e.resize[slot] = mib
}

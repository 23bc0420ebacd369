package guest

import (
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// useOf is what a guest with a config takes, once some of its disks have grown.
func useOf(kind model.Kind, config proxmox.Config, grown map[string]int64) model.Use {
	use := model.Use{Guests: 1, VCPUs: max(countVCPUs(kind, config), 0), Memory: 512}
	if mib, err := strconv.ParseInt(proxmox.ParseProps(config["memory"], "current").Get("current"), 10, 64); err == nil {
		use.Memory = mib
	}
	for _, slot := range diskSlots(kind, config) {
		use.Disk += max(parseDrive(kind, config[slot]).mib(), grown[slot])
	}
	return use
}

// mib is the size of a volume, or of one that is asked for as "storage:GiB".
func (d drive) mib() int64 {
	_, name, _ := strings.Cut(d.volume, ":")
	if gib, err := strconv.ParseFloat(name, 64); err == nil {
		return int64(gib * 1024)
	}
	bytes, _ := proxmox.ParseSize(d.Get("size")) // A size that cannot be read counts as none.
	return proxmox.MiB(bytes)
}

func (e *edit) use() model.Use { return useOf(e.kind, e.config, e.resize) }

// held is what the ledger counts for the row already.
func (g *limiter) held() model.Use {
	if h := g.all.holdings.Of(vmidIn(g.state)); h.Row == g.vm.ID {
		return h.Use
	}
	return model.Use{}
}

// fitQuota says why the guest cannot take so much, and in which field.
func (g *limiter) fitQuota(want model.Use) (string, error) {
	measure, err := g.Plan.Tenancy.Room(g.Tenant, want.Over(g.held().AtLeast(g.granted)))
	if measure == model.Guests {
		measure = ""
	}
	return string(measure), err
}

// take is fitQuota that keeps what fits from the rows that are planned later.
func (g *limiter) take(want model.Use) (string, error) {
	field, err := g.fitQuota(want)
	if err == nil && g.vm.Status != plan.Planned {
		g.Plan.Tenancy.Grant(g.Tenant, want.Over(g.held().AtLeast(g.granted)))
		g.granted = g.granted.AtLeast(want)
	}
	return field, err
}

// use is what a new guest will take. An image's own size shows only once it is imported.
func (d *design) use() model.Use {
	asked := model.Use{Disk: d.definition.bootSize()}
	for _, row := range d.vm.Disks {
		asked.Disk += row.Size
	}
	return d.edit.use().AtLeast(asked)
}

// grows are the kinds of request that carry the sizes of an edit.
func grows(s step) bool { return slices.Contains([]string{taskConfigure, taskResize}, s.Kind) }

package kinds

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const (
	fieldStorages = "pvebox_storages"
	// A storage reaches the next step of fullness at once, and falls back only once it is fullnessMargin below it.
	fullnessStep, fullnessMargin = 10, 5
	// sizeMargin is how far a size may move, in percent, as that of ZFS and Ceph does by itself.
	sizeMargin = 5
	shared     = "shared"
)

var storages = resource.Kind{
	Name: "storages", Doc: "The storages of a node and of the cluster, and how full they are", Facts: model.FactStorages,
	CustomFields: []netbox.OwnField{
		{Name: fieldStorages, Label: "Storages", Description: "Fullness is in steps of 10%", Type: netbox.LongTextField, On: onHosts, Group: factsGroup, Loose: true},
	},
	Privileges: []resource.Privilege{{Facts: model.FactStorages, Names: "Datastore.Audit", Path: "/storage"}},
	OfNode: []resource.Field[*resource.Node]{
		resource.Fact("storages", fieldStorages, "A table of the storages that it has", tableText, func(n *resource.Node) (string, bool) {
			return readStorages(n.Object, n.Proxmox.Name)
		}),
	},
	OfCluster: []resource.Field[*resource.Object]{
		resource.Fact("storages", fieldStorages, "A table of all storages", tableText, func(c *resource.Object) (string, bool) { return readStorages(c, "") }),
	},
	Prefetch: func(e *observe.Estate) { e.Facts.Storages.Find(e.Proxmox) },
	Report: func(p *resource.Plan, facts *model.Facts) {
		for _, s := range p.Facts.Storages.Find(p.Proxmox) {
			if s.Total > 0 {
				facts.Storages = append(facts.Storages, model.StorageUse{Name: s.Name, Node: s.Node, Used: s.Used, Total: s.Total})
			}
		}
	},
}

var storageHeader = []string{"Name", "Node", "Type", "Content", "Size", "Full"}

// storageRow is a row of that table.
type storageRow struct{ name, node, sort, content, size, full string }

// readStorages gives the table of one node, or of all for "".
func readStorages(o *resource.Object, node string) (string, bool) {
	p := o.Plan
	all, err := p.Facts.Storages.Get(p.Proxmox)
	// No cluster is without storage, so an empty list is one that is hidden.
	if !p.WasRead(model.FactStorages, "storages", err) || len(all) == 0 {
		return "", false
	}
	var old, rows []storageRow
	for _, cells := range rowsOf(stored(o, fieldStorages), len(storageHeader)) {
		old = append(old, storageRow{cells[0], cells[1], cells[2], cells[3], cells[4], cells[5]})
	}
	for _, s := range all {
		if node != "" && !slices.Contains(s.Nodes, node) {
			continue
		}
		row := storageRow{name: s.Name, node: cmp.Or(s.Node, shared), sort: s.Type, content: strings.Join(s.Content, ", ")}
		if i := slices.IndexFunc(old, func(was storageRow) bool { return was.name == row.name && was.node == row.node }); i >= 0 {
			row.size, row.full = old[i].size, old[i].full
		}
		if s.Total > 0 {
			row.size, row.full = steadySize(row.size, s.Total), steadyFullness(row.full, s)
		}
		rows = append(rows, row)
	}
	for _, was := range old {
		listed := slices.ContainsFunc(all, func(s proxmox.Storage) bool { return s.Name == was.name })
		// One that is not listed has gone only if the credential would be shown it.
		if !listed && (!p.Proxmox.Privileges.Has("/storage/"+was.name, "Datastore.Audit") || !p.Facts.AuditsStorage.Find(was.name)) {
			rows = append(rows, was)
		}
	}
	// The fullest come first, since NetBox shows the top of a long table and scrolls the rest.
	slices.SortFunc(rows, func(a, b storageRow) int {
		return cmp.Or(cmp.Compare(percentOf(b.full), percentOf(a.full)), cmp.Compare(a.name, b.name), cmp.Compare(a.node, b.node))
	})
	cells := make([][]string, len(rows))
	for i, r := range rows {
		cells[i] = []string{r.name, r.node, r.sort, r.content, r.size, r.full}
	}
	return table(storageHeader, cells), true
}

// percentOf reads a cell of the column Full. An empty one counts as 0.
func percentOf(cell string) int {
	percent, _ := strconv.Atoi(strings.TrimSuffix(cell, "%"))
	return percent
}

func steadyFullness(shown string, s proxmox.Storage) string {
	percent := min(100*float64(s.Used)/float64(s.Total), 100)
	// Whoever sets 80% means the step of 80%, whatever the bytes round to.
	step := int(percent+1e-6) / fullnessStep * fullnessStep
	if was := percentOf(shown); was > step && percent >= float64(was-fullnessMargin) {
		return shown
	}
	return strconv.Itoa(step) + "%"
}

var sizeUnits = []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}

func steadySize(shown string, bytes int64) string {
	number, unit, _ := strings.Cut(shown, " ")
	if n, err := strconv.ParseFloat(number, 64); err == nil && within(sizeMargin, int64(math.Ldexp(n, 10*slices.Index(sizeUnits, unit))), bytes) {
		return shown
	}
	size, power := float64(bytes), 0
	for ; size >= 1000; power++ {
		size /= 1024
	}
	size, _ = strconv.ParseFloat(strconv.FormatFloat(size, 'g', 3, 64), 64) // It is a number.
	return strconv.FormatFloat(size, 'f', -1, 64) + " " + sizeUnits[power]
}

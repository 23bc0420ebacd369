package reference

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/node"
)

// nodes writes the tables of nodes and clusters.
func nodes(page *strings.Builder) {
	for _, r := range append([]*intent.Resource{intent.GuestConfigDrive}, intent.Services...) {
		declarable(page, r)
	}

	header(page, "## A node's interface", "Field", "In Proxmox", "Owner", "Class")
	for _, c := range node.Describe() {
		row(page, "`"+c.Name+"`", c.Doc, string(c.Owner), string(c.Class))
	}
	page.WriteString("\n## A node's config context\n\nKeys sit under `proxmox`, or under `node:` there. See [Managing a node](nodes.md).\n")
	for _, r := range intent.NodeResources {
		declarable(page, r)
	}
	page.WriteString("\n## A cluster's resources\n\nEach key of `pvebox_resources` holds a list. See [Cluster resources](cluster-resources.md).\n")
	for _, r := range intent.ClusterResources {
		declarable(page, r)
	}
}

func declarable(page *strings.Builder, r *intent.Resource) {
	header(page, "### `"+r.Key+"`\n\n"+r.Doc+". Needs `"+string(r.Permit)+"` in `push.allow`.", "Attribute", "Example", "Meaning", "Class")
	attributes(page, r, "")
}

func attributes(page *strings.Builder, r *intent.Resource, prefix string) {
	for _, a := range r.Attributes {
		meaning := a.Doc + "."
		if slices.Contains(r.Required, a.Path) {
			meaning = "Required. " + meaning
		}
		if a.Enum != nil {
			meaning += " One of `" + strings.Join(a.Enum, "`, `") + "`."
		}
		if row(page, "`"+prefix+a.Path+"`", "`"+model.Line(a.Sample, 56)+"`", meaning, string(a.Class)); a.Of != nil {
			attributes(page, a.Of, prefix+a.Path+".")
		}
	}
}

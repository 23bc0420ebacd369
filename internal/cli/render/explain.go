package render

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"pvebox/internal/model"
)

// maxCell keeps six columns within a wide terminal.
const maxCell = 32

// Explanations writes a table of each object's fields.
func Explanations(w io.Writer, list []*model.Explanation, opts Options) error {
	p := &printer{Options: opts}
	for _, e := range list {
		managed := "not managed: NetBox follows Proxmox"
		if e.Managed {
			managed = "managed from NetBox"
		}
		p.paragraph(bold, fmt.Sprintf("%s in %s: %s (%s)", title(e.Object), cmp.Or(e.ClusterName, e.Cluster), e.Status, managed))
		for _, text := range []string{e.URL, e.Message} {
			if text != "" {
				p.line(plain, text)
			}
		}
		p.WriteString("\n")
		table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "FIELD\tPROXMOX\tNETBOX\tBASELINE\tOWNER\tNEXT")
		for _, f := range e.Fields {
			owner := string(f.Owner)
			if f.From != "" {
				owner += " (" + f.From + ")"
			}
			cells := []string{f.Name, p.value(f.Proxmox, maxCell), p.value(f.NetBox, maxCell), p.value(f.Baseline, maxCell), owner, f.Next}
			fmt.Fprintln(table, joinSafe(cells, "\t"))
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	return p.flush(w)
}

package render

import (
	"fmt"
	"io"
	"strings"

	"pvebox/internal/doctor"
)

var levelColors = map[doctor.Level]color{doctor.Warning: yellow, doctor.Failed: red}

// Doctor writes each check, with its fix below it.
func Doctor(w io.Writer, report doctor.Report, o Options) error {
	const indent = "           "
	p := &printer{Options: o}
	counts, heading := map[doctor.Level]int{}, ""
	for _, c := range report.Checks {
		system := "NetBox"
		if c.Cluster != "" {
			system = "Cluster " + clusterTitle(c.Cluster, c.ClusterName)
		}
		if system != heading {
			heading = system
			p.paragraph(bold, heading)
		}
		counts[c.Level]++
		p.line(levelColors[c.Level], fmt.Sprintf("  %-8s %s: %s", c.Level, c.Name, c.Detail))
		if c.Missing != nil {
			p.line(plain, indent+"Missing: "+strings.Join(c.Missing, ", "))
		}
		if c.Fix != "" {
			p.line(plain, indent+"Fix: "+c.Fix)
		}
		for _, command := range c.Commands {
			p.line(plain, indent+"  "+command)
		}
	}
	warnings := plural(counts[doctor.Warning], "warning", "warnings")
	if report.OK {
		p.paragraph(green, "Ready, with "+warnings+".")
	} else {
		p.paragraph(red, plural(counts[doctor.Failed], "check", "checks")+" failed, with "+warnings+". The checks that depend on those were left out.")
	}
	return p.flush(w)
}

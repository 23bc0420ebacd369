package render

import (
	"fmt"
	"io"
	"strings"

	"pvebox/internal/adopt"
)

// Adoption writes what adopt or release is about to do, or has done. The verb
// is "adopt" or "release".
func Adoption(w io.Writer, results []*adopt.Result, verb string, o Options) error {
	p := printer{Options: o}
	past := strings.TrimSuffix(verb, "e") + "ed"
	counts := map[adopt.Outcome]int{}
	for _, r := range results {
		if len(results) > 1 {
			p.paragraph(bold, "Cluster "+clusterTitle(r.Cluster, r.ClusterName))
		}
		for _, item := range r.Items {
			counts[item.Outcome]++
			if err := p.item(item, verb); err != nil {
				return err
			}
		}
		for _, unread := range r.Unread {
			p.line(yellow, "  ? "+unread.What+": "+unread.Reason)
		}
	}
	var totals []string
	for _, total := range []struct {
		outcome adopt.Outcome
		text    string
	}{{adopt.Due, "to " + verb}, {adopt.Done, past}, {adopt.Unchanged, "already " + past}, {adopt.Refused, "refused"}} {
		if n := counts[total.outcome]; n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", total.text))
		}
	}
	if totals == nil {
		totals = []string{"Nothing to " + verb}
	}
	p.paragraph(plain, strings.Join(totals, ", ")+".")
	return p.flush(w)
}

func (p *printer) item(item *adopt.Item, verb string) error {
	title := strings.TrimSpace(string(item.Key) + " " + item.Name)
	if item.Reason != "" {
		title += ": " + item.Reason
	}
	switch {
	case item.Outcome == adopt.Refused:
		p.line(red, "  ! "+title)
	case item.Outcome != adopt.Due:
	case verb == "release":
		p.line(yellow, "  - "+title)
	default:
		p.line(green, "  + "+title)
	}
	if item.Outcome != adopt.Due || item.Intent == nil {
		return nil
	}
	var text strings.Builder
	err := YAML(&text, item.Intent)
	for line := range strings.Lines(text.String()) {
		p.line(plain, "      "+p.value(strings.TrimRight(line, "\n"), 110))
	}
	var options []string
	for _, gap := range item.Gaps {
		if options = append(options, gap.Option); p.Verbose {
			p.line(plain, "      # gap in "+gap.Option+": "+gap.Reason)
		}
	}
	if len(options) > 0 && !p.Verbose {
		p.line(plain, "      # gaps: "+strings.Join(options, ", "))
	}
	return err
}

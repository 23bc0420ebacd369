package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"pvebox/internal/lab/manual"
)

// processPrefix is that of the library's own series, which differ from system to system.
const processPrefix = "pvebox_process_"

func countDeclared(m *Metrics) (n int) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		m.registry.Describe(descriptions)
		close(descriptions)
	}()
	for description := range descriptions {
		if !strings.Contains(description.String(), processPrefix) {
			n++
		}
	}
	return n
}

func TestTheMetricsPageIsCurrent(t *testing.T) {
	m := newLab()
	m.Daemon()
	m.Pass("lab", busyReport())
	families, err := m.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), processPrefix) {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		rows = append(rows, manual.Row(manual.Code(family.GetName()), strings.ToLower(family.GetType().String()), manual.Code(labels...), family.GetHelp()))
	}
	if declared := countDeclared(m); len(rows) != declared {
		t.Fatalf("busyReport sets %d of the %d series, so the page would lack the others", len(rows), declared)
	}
	manual.Check(t, "../../docs/metrics.md", map[string]string{"series": manual.Header("Name", "Type", "Labels", "Value") + strings.Join(rows, "")})
}

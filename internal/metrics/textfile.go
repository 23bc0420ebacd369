package metrics

import (
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

var lastSuccessLine = regexp.MustCompile(`(?m)^` + lastSuccessName + `\{cluster=(".*")\} (\S+)$`)

// WriteFile replaces a file for node_exporter's textfile collector, atomically.
// A cluster that failed keeps the time of its last success from the old file.
func (m *Metrics) WriteFile(path string) error {
	if old, err := os.ReadFile(path); err == nil {
		m.keepLastSuccess(string(old))
	}
	if err := prometheus.WriteToTextfile(path, m); err != nil {
		return fmt.Errorf("write the metrics file: %w", err)
	}
	return nil
}

func (m *Metrics) keepLastSuccess(old string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, line := range lastSuccessLine.FindAllStringSubmatch(old, -1) {
		cluster, _ := strconv.Unquote(line[1])
		at, err := strconv.ParseFloat(line[2], 64)
		if past := m.clusters[cluster]; err == nil && past != nil && !past.succeeded {
			m.lastSuccess.WithLabelValues(cluster).Set(at)
		}
	}
}

package metrics

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"pvebox/internal/config"
	"pvebox/internal/model"
)

// maxProblems caps the series that name an object, for each cluster.
const maxProblems = 50

var (
	results = []model.Result{model.ResultOK, model.ResultPartial, model.ResultFailed}
	sides   = []model.Side{model.Proxmox, model.NetBox}
	kinds   = []model.Kind{model.KindQEMU, model.KindLXC, model.KindNode, model.KindCluster, model.KindRow}
)

// Gather returns every series, between two passes' updates.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}

// SetClusters creates each cluster's series at zero, so that a first failure
// shows as a rise, and drops those of clusters that are no longer configured.
func (m *Metrics) SetClusters(clusters []config.Cluster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.clusters
	m.clusters = map[string]*history{}
	for _, c := range clusters {
		m.clusters[c.Label] = cmp.Or(old[c.Label], &history{})
		delete(old, c.Label)
		m.createSeries(c.Label)
		m.dryRun.WithLabelValues(c.Label).Set(oneIf(c.Settings.DryRun))
		m.interval.WithLabelValues(c.Label).Set(longestWait(c.Schedule).Seconds())
	}
	for label := range old {
		for _, vec := range m.perCluster {
			vec.DeletePartialMatch(prometheus.Labels{"cluster": label})
		}
	}
}

func (m *Metrics) createSeries(cluster string) {
	m.duration.WithLabelValues(cluster)
	m.lastSuccess.WithLabelValues(cluster)
	m.guardTrips.WithLabelValues(cluster)
	m.guardHeld.WithLabelValues(cluster)
	m.unread.WithLabelValues(cluster)
	for _, result := range results {
		m.runs.WithLabelValues(cluster, string(result))
		m.lastResult.WithLabelValues(cluster, string(result))
	}
	for _, side := range sides {
		m.planned.WithLabelValues(cluster, string(side))
		m.latency.WithLabelValues(cluster, string(side))
		for _, code := range []string{"2xx", "4xx", "5xx", "none"} {
			m.requests.WithLabelValues(cluster, string(side), http.MethodGet, code)
		}
		for _, kind := range kinds {
			for _, action := range model.Actions {
				m.changes.WithLabelValues(cluster, string(side), string(kind), string(action))
			}
		}
	}
}

// longestWait lets one alert rule suit both "@every 1m" and "weekdays at 9".
func longestWait(text string) (longest time.Duration) {
	schedule, err := config.ParseSchedule(text)
	if err != nil {
		return 0
	}
	start := schedule.Next(time.Now())
	// A week of minutes covers every pattern of days.
	for at, runs := start, 0; runs < 8*24*60 && (runs < 12 || at.Sub(start) < 8*24*time.Hour); runs++ {
		next := schedule.Next(at)
		if next.IsZero() {
			break
		}
		at, longest = next, max(longest, next.Sub(at))
	}
	return longest
}

// Pass records a finished pass. One that stopped early says nothing about the
// objects, so their gauges keep the values of the last pass that saw them.
func (m *Metrics) Pass(cluster string, r *model.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	past := m.clusters[cluster]
	if past == nil {
		return
	}
	m.runs.WithLabelValues(cluster, string(r.Result())).Inc()
	m.duration.WithLabelValues(cluster).Observe(r.Seconds)
	for _, result := range results {
		m.lastResult.WithLabelValues(cluster, string(result)).Set(oneIf(result == r.Result()))
	}
	m.countChanges(cluster, r)
	if r.Result() == model.ResultFailed {
		return
	}
	past.succeeded = true
	m.lastSuccess.WithLabelValues(cluster).Set(float64(r.Started.UnixMilli())/1000 + r.Seconds)
	m.unread.WithLabelValues(cluster).Set(float64(len(r.Unread)))
	m.setObjects(cluster, r)
	m.facts.set(cluster, r.Facts)
	m.tenants.set(cluster, r.Tenants)

	guard := cmp.Or(r.Guard, &model.GuardHold{})
	m.guardHeld.WithLabelValues(cluster).Set(float64(len(guard.Changes)))
	if guard.Hash != "" && guard.Hash != past.guardHash {
		m.guardTrips.WithLabelValues(cluster).Inc()
	}
	past.guardHash = guard.Hash

	m.tokenExpiry.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	for _, e := range r.TokenExpiry {
		m.tokenExpiry.WithLabelValues(cluster, string(e.Side)).Set(float64(e.At.Unix()))
	}
}

func (m *Metrics) countChanges(cluster string, r *model.Report) {
	for _, side := range sides {
		m.planned.WithLabelValues(cluster, string(side)).Set(0)
	}
	for _, c := range r.Changes {
		if r.DryRun {
			m.planned.WithLabelValues(cluster, string(c.Target)).Inc()
		} else {
			m.changes.WithLabelValues(cluster, string(c.Target), string(c.Key.Kind()), string(c.Action)).Inc()
		}
	}
}

func (m *Metrics) setObjects(cluster string, r *model.Report) {
	m.objects.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	for _, kind := range kinds {
		for _, status := range model.Statuses {
			m.objects.WithLabelValues(cluster, string(kind), string(status))
		}
	}
	for _, c := range r.Objects {
		m.objects.WithLabelValues(cluster, string(c.Kind), string(c.Status)).Add(float64(c.Count))
	}
	m.problems.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	for _, h := range worstOfEach(r.Holds) {
		// The library panics on a label that is not UTF-8.
		m.problems.WithLabelValues(cluster, strings.ToValidUTF8(string(h.Key), "?"), strings.ToValidUTF8(h.Name, "?"), string(h.Status)).Set(1)
	}
}

// worstOfEach returns one hold for each unhealthy object, worst first, up to the cap.
func worstOfEach(holds []model.Hold) []model.Hold {
	rank := func(h model.Hold) int { return slices.Index(model.Statuses, h.Status) }
	worst := map[model.Key]model.Hold{}
	for _, h := range holds {
		if !h.Status.Healthy() && rank(h) > rank(worst[h.Key]) {
			worst[h.Key] = h
		}
	}
	sorted := slices.SortedFunc(maps.Values(worst), func(a, b model.Hold) int {
		return cmp.Or(rank(b)-rank(a), a.Key.Compare(b.Key))
	})
	return sorted[:min(len(sorted), maxProblems)]
}

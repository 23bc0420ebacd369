package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"pvebox/internal/model"
)

// factSeries are about the cluster itself, not about pvebox's work on it. None names a guest.
type factSeries struct {
	backups, snapshots, oldestSnapshot, replication, storageUsed, storageSize, unread *prometheus.GaugeVec
}

func (m *Metrics) newFactSeries() factSeries {
	return factSeries{
		backups:        m.gauge("pvebox_backup_guests", "Guests, by the state of their backups.", "state"),
		snapshots:      m.gauge("pvebox_snapshot_guests", "Guests that have snapshots."),
		oldestSnapshot: m.gauge("pvebox_snapshot_oldest_timestamp_seconds", "The day of the oldest snapshot, if there is one."),
		replication:    m.gauge("pvebox_replication_guests", "Replicated guests, by the last run of their jobs: ok or failing.", "state"),
		storageUsed:    m.gauge("pvebox_storage_used_bytes", "What a storage holds. A shared one has no node.", "storage", "node"),
		storageSize:    m.gauge("pvebox_storage_size_bytes", "What a storage can hold. A shared one has no node.", "storage", "node"),
		unread:         m.gauge("pvebox_facts_unread", "1 for a group of facts of which some keep their last values.", "group"),
	}
}

// set leaves the series as they are after a pass without facts.
func (s factSeries) set(cluster string, f *model.Facts) {
	if f == nil {
		return
	}
	for _, vec := range []*prometheus.GaugeVec{s.backups, s.oldestSnapshot, s.replication, s.storageUsed, s.storageSize} {
		vec.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	}
	for _, state := range model.BackupStates {
		s.backups.WithLabelValues(cluster, string(state))
	}
	for _, b := range f.Backups {
		// A state may come from a row, where anybody can have written it.
		if slices.Contains(model.BackupStates, b.State) {
			s.backups.WithLabelValues(cluster, string(b.State)).Inc()
		}
	}
	s.snapshots.WithLabelValues(cluster).Set(float64(len(f.Snapshots)))
	if len(f.Snapshots) > 0 {
		s.oldestSnapshot.WithLabelValues(cluster).Set(float64(f.Snapshots[0].Oldest.Unix()))
	}
	healthy, failing := s.replication.WithLabelValues(cluster, "ok"), s.replication.WithLabelValues(cluster, "failing")
	for _, r := range f.Replication {
		healthy.Add(oneIf(!r.Failing))
		failing.Add(oneIf(r.Failing))
	}
	for _, use := range f.Storages {
		labels := []string{cluster, strings.ToValidUTF8(use.Name, "?"), strings.ToValidUTF8(use.Node, "?")}
		s.storageUsed.WithLabelValues(labels...).Set(float64(use.Used))
		s.storageSize.WithLabelValues(labels...).Set(float64(use.Total))
	}
	for _, group := range model.FactGroups {
		unread := slices.ContainsFunc(f.Unread, func(u model.UnreadFacts) bool { return u.Group == group })
		s.unread.WithLabelValues(cluster, string(group)).Set(oneIf(unread))
	}
}

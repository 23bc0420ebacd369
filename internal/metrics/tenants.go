package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"pvebox/internal/model"
)

type tenantSeries struct{ used, quota *prometheus.GaugeVec }

func (m *Metrics) newTenantSeries() tenantSeries {
	return tenantSeries{
		used:  m.gauge("pvebox_tenant_used", "What a tenant's guests take in this cluster: guests, vcpus, memory_bytes or disk_bytes.", "tenant", "resource"),
		quota: m.gauge("pvebox_tenant_quota", "What a tenant's guests may take in all clusters together.", "tenant", "resource"),
	}
}

func (s tenantSeries) set(cluster string, tenants []model.TenantUse) {
	s.used.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	s.quota.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	for _, t := range tenants {
		for _, m := range model.Measures {
			resource, unit := string(m), 1.0
			if m.IsSize() {
				resource, unit = resource+"_bytes", 1<<20
			}
			s.used.WithLabelValues(cluster, t.Name, resource).Set(float64(t.Here.Of(m)) * unit)
			if limit, limited := t.Quota[m]; limited {
				s.quota.WithLabelValues(cluster, t.Name, resource).Set(float64(limit) * unit)
			}
		}
	}
}

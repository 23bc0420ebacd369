package metrics

import (
	"strings"
	"testing"

	"pvebox/internal/model"
)

func TestATenantsUseIsOfOneClusterAndInBytes(t *testing.T) {
	m := newLab()
	m.Pass("lab", busyReport())
	expect(t, scrape(m),
		`pvebox_tenant_used{cluster="lab",resource="guests",tenant="team-a"} 2`,
		`pvebox_tenant_used{cluster="lab",resource="memory_bytes",tenant="team-a"} 1.048576e+06`,
		`pvebox_tenant_quota{cluster="lab",resource="guests",tenant="team-a"} 0`)
	if strings.Contains(scrape(m), `pvebox_tenant_quota{cluster="lab",resource="vcpus"`) {
		t.Error("a measure with no limit has a quota")
	}
	if m.Pass("lab", &model.Report{}); strings.Contains(scrape(m), "team-a") {
		t.Error("a tenant that is gone is still listed")
	}
}

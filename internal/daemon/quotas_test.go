package daemon

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/model"
)

func TestThePageShowsEachTenantsUseOfItsQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "lab"), func(context.Context, pass, int) *model.Report {
			return &model.Report{Tenants: []model.TenantUse{{
				Name: "<i>team", Total: model.Use{Guests: 2, VCPUs: 7, Memory: 1536}, Quota: model.Quota{model.Guests: 2, model.Memory: 1 << 20},
			}}}
		})
		r.expectAfter(time.Second, "lab", "0s")
		for _, text := range []string{"&lt;i&gt;team", `drifted">2 of 2 <`, ">7 <small>vcpus", "1.5 GiB of 1 TiB"} {
			r.expect(http.StatusOK, text, "GET /", "")
		}
		r.expect(http.StatusOK, `"tenants"`, "GET /api/v1/status", "")
	})
}

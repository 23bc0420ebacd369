package daemon

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/model"
)

// withTimeouts gives a config the default limits for a request.
func withTimeouts(cfg *config.Config) *config.Config {
	cfg.NetBox.Timeout = 2 * time.Minute
	for i := range cfg.Clusters {
		cfg.Clusters[i].Proxmox.Timeout = 30 * time.Second
	}
	return cfg
}

func TestAPassWithoutProgressFailsTheHealthCheckUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withTimeouts(configOf("@every 1m", "stuck", "fine")), func(_ context.Context, p pass, n int) *model.Report {
			if p.cluster == "stuck" && n == 0 {
				time.Sleep(20 * time.Minute)
			}
			return &model.Report{}
		})
		time.Sleep(4 * time.Minute)
		r.expect(http.StatusOK, "ok", "GET /healthz", "")
		time.Sleep(2 * time.Minute)
		r.expect(http.StatusServiceUnavailable, "no progress for 6m0s", "GET /healthz", "")

		// The pass is stuck all the same when its cluster has left the config.
		r.Load = func() (*config.Config, error) { return withTimeouts(configOf("@every 1m", "fine")), nil }
		r.reload()
		r.expect(http.StatusServiceUnavailable, "no progress", "GET /healthz", "")
		time.Sleep(15 * time.Minute)
		r.expect(http.StatusOK, "ok", "GET /healthz", "")
	})
}

func TestALongPassThatMakesProgressIsHealthyAndSoIsARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withTimeouts(configOf("@daily", "large")), func(context.Context, pass, int) *model.Report {
			time.Sleep(3 * time.Hour)
			return &model.Report{}
		})
		for step := range 60 {
			time.Sleep(4 * time.Minute)
			r.expect(http.StatusOK, "ok", "GET /healthz", "")
			if step < 20 {
				r.call("large", model.Call{Side: model.NetBox, Method: http.MethodGet, Status: http.StatusOK})
			} else if step < 45 {
				r.progress("large", "writing to NetBox", step, 45)
			}
		}
	})
}

package daemon

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/model"
)

func TestFirstPassAtOnceThenOnSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := configOf("@every 1h", "east", "west")
		// The clock starts at midnight UTC, which is 09:00 there.
		cfg.Clusters[1].Schedule = "CRON_TZ=Asia/Tokyo 30 10 * * *"
		r := start(t, cfg, quiet)
		r.expectAfter(2*time.Hour, "east", "0s 1h0m0s 2h0m0s")
		r.expectAfter(0, "west", "0s 1h30m0s")
	})
}

func TestHungOrPanickingClusterDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@every 1m", "hung", "buggy", "fine"), func(_ context.Context, p pass, n int) *model.Report {
			switch {
			case p.cluster == "hung" && n == 0:
				time.Sleep(150 * time.Second)
			case p.cluster == "buggy":
				panic("oops")
			}
			return &model.Report{}
		})
		r.expectAfter(4*time.Minute, "fine", "0s 1m0s 2m0s 3m0s 4m0s")
		r.expectAfter(0, "hung", "0s 3m30s")
		r.expect(http.StatusOK, "internal error: oops", "GET /api/v1/status", "")
		r.expect(http.StatusOK, "ok", "GET /readyz", "")
	})
}

func TestFailedOrUnsettledPassIsRepeatedBeforeItsTime(t *testing.T) {
	for name, report := range map[string]model.Report{"failed": {Error: "down"}, "unsettled": {Unsettled: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, configOf("@daily", "lab"), func(_ context.Context, _ pass, n int) *model.Report {
					if n < 3 {
						return new(report)
					}
					return &model.Report{}
				})
				if ready := r.send("GET /readyz", "").Code == http.StatusOK; ready != (report.Error == "") {
					t.Errorf("ready = %v", ready)
				}
				time.Sleep(time.Hour)
				p := r.passesOf("lab")
				if len(p) != 4 || p[3].at > time.Minute || p[3].at-p[2].at <= p[1].at {
					t.Errorf("want three more passes within a minute, with growing pauses; got %v", p)
				}
				r.expect(http.StatusOK, "ok", "GET /readyz", "")
			})
		})
	}
}

func TestReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@every 1m", "stays", "goes"), func(_ context.Context, p pass, n int) *model.Report {
			if p.cluster == "stays" && n == 0 {
				<-p.Stop
				time.Sleep(2 * time.Second)
				return &model.Report{Error: "stopped"}
			}
			return &model.Report{}
		})
		r.Load = func() (*config.Config, error) { return nil, errors.New("line 3: <bad>") }
		r.reload()
		r.expectAfter(70*time.Second, "goes", "0s 1m0s")
		r.expect(http.StatusOK, "pvebox_config_last_reload_successful 0", "GET /metrics", "")
		r.expect(http.StatusOK, "line 3: &lt;bad&gt;", "GET /", "")

		r.Load = func() (*config.Config, error) { return configOf("@every 10m", "stays", "comes"), nil }
		r.reload()
		r.expectAfter(11*time.Minute, "stays", "0s 1m12s 11m12s")
		r.expectAfter(0, "comes", "1m10s 11m10s")
		r.expectAfter(0, "goes", "0s 1m0s")
		r.expect(http.StatusOK, "pvebox_config_last_reload_successful 1", "GET /metrics", "")
		r.expect(http.StatusOK, `pvebox_sync_runs_total{cluster="stays",result="failed"} 0`, "GET /metrics", "")
	})
}

func TestStopAsksFirstAndCutsWithin30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "stuck"), func(ctx context.Context, p pass, _ int) *model.Report {
			<-p.Stop
			if ctx.Err() != nil {
				t.Error("the pass was cut before it could reach a safe point")
			}
			<-ctx.Done()
			return &model.Report{}
		})
		w := r.current.Load().workers[0]
		w.stop()
		<-w.done
		if took := time.Since(r.started); took >= 30*time.Second {
			t.Errorf("stopped after %v", took)
		}
	})
}

func TestWebhookOfEitherShapeWakesAtMostOnePassASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "lab"), quiet)
		time.Sleep(100 * time.Millisecond)
		for range 50 {
			r.hook(`{"model":"virtualmachine","request_id":"a"}`)
			time.Sleep(10 * time.Millisecond)
		}
		r.expectAfter(9500*time.Millisecond, "lab", "0s 100ms 1.1s")
		r.hook(`{"object_type":"virtualization.virtualmachine","request":{"id":"b"}}`)
		r.expectAfter(10*time.Second, "lab", "0s 100ms 1.1s 10.1s")
		r.hook(`not JSON`)
		r.expectAfter(10*time.Second, "lab", "0s 100ms 1.1s 10.1s 20.1s")
		if p := r.passesOf("lab"); p[0].Woken || !p[1].Woken {
			t.Errorf("only the later passes were woken; got %v", p)
		}
	})
}

func TestOwnWritesWakeNothingEvenWhenTheEventComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "lab"), quiet)
		r.writing.Store(true)
		for id, body := range map[string]string{"a": `{"request_id":"a"}`, "b": `{"request":{"id":"b"}}`} {
			r.hook(body)
			time.Sleep(90 * time.Millisecond)
			r.mu.Lock()
			r.own = append(r.own, id)
			r.mu.Unlock()
		}
		r.expectAfter(9820*time.Millisecond, "lab", "0s")
		r.hook(`{"request_id":"a"}`)
		time.Sleep(50 * time.Millisecond)
		r.hook(`{"request_id":"person"}`)
		r.expectAfter(time.Minute, "lab", "0s 10.2s")
	})
}

func TestWebhookDuringAPassGetsOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, configOf("@daily", "lab"), func(context.Context, pass, int) *model.Report {
			time.Sleep(20 * time.Second)
			return &model.Report{}
		})
		for range 3 {
			r.hook(`{}`)
			time.Sleep(5 * time.Second)
		}
		r.expectAfter(time.Hour, "lab", "0s 20s")
	})
}

// Package metrics turns reports and requests into Prometheus series.
//
// Every name starts with pvebox_. Labels come from small fixed sets, except on
// pvebox_object_problem, which names a capped number of unhealthy objects, and on
// the series of storages and tenants, which name each.
package metrics

import (
	"net/http"
	"runtime"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"pvebox/internal/model"
)

const lastSuccessName = "pvebox_sync_last_success_timestamp_seconds"

// Metrics holds the series of one process. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	runs, changes, guardTrips, requests    *prometheus.CounterVec
	duration, latency                      *prometheus.HistogramVec
	lastResult, lastSuccess, interval      *prometheus.GaugeVec
	objects, problems, planned             *prometheus.GaugeVec
	guardHeld, unread, tokenExpiry, dryRun *prometheus.GaugeVec
	facts                                  factSeries
	tenants                                tenantSeries
	// perCluster has every vector with a cluster label.
	perCluster []*prometheus.MetricVec

	// mu keeps a scrape from seeing half of a pass.
	mu       sync.Mutex
	clusters map[string]*history
}

// history is what the series cannot tell about a cluster's earlier passes.
type history struct {
	guardHash string
	succeeded bool
}

// New returns the series that a single run and the daemon share.
func New(version string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), clusters: map[string]*history{}}
	promauto.With(m.registry).NewGauge(prometheus.GaugeOpts{
		Name: "pvebox_build_info", Help: "Always 1. The labels give the version.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)

	m.runs = m.counter("pvebox_sync_runs_total", "Finished passes: ok (holds included), partial (an object failed) or failed (stopped early).", "result")
	m.duration = m.histogram("pvebox_sync_duration_seconds", "How long passes take.",
		[]float64{.1, .25, .5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800})
	m.lastResult = m.gauge("pvebox_sync_last_result", "1 for the result of the latest pass, 0 for the others.", "result")
	m.lastSuccess = m.gauge(lastSuccessName, "When a pass last ran to its end, partial ones included, or 0.")
	m.interval = m.gauge("pvebox_sync_interval_seconds", "The longest wait between two scheduled passes.")
	m.dryRun = m.gauge("pvebox_dry_run", "1 if the cluster is planned but not written.")

	m.objects = m.gauge("pvebox_objects", "Objects, by kind and sync status.", "kind", "status")
	m.problems = m.gauge("pvebox_object_problem", "1 for each unhealthy object, worst first, up to 50 a cluster.", "key", "name", "status")
	m.unread = m.gauge("pvebox_unread_parts", "Parts of the cluster that the latest pass could not read.")
	m.changes = m.counter("pvebox_changes_total", "Changes made, by the side that was written.", "target", "kind", "action")
	m.planned = m.gauge("pvebox_planned_changes", "Changes that the latest dry run would have made.", "target")
	m.guardTrips = m.counter("pvebox_guard_trips_total", "Distinct plans that a guard has held.")
	m.guardHeld = m.gauge("pvebox_guard_held_changes", "Changes that wait for a person to accept them.")

	m.requests = m.counter("pvebox_api_requests_total", "Requests to each side, by method and class of reply: such as 2xx, or none.", "side", "method", "code")
	m.latency = m.histogram("pvebox_api_request_duration_seconds", "How long requests to each side take.",
		[]float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 15, 60}, "side")
	m.tokenExpiry = m.gauge("pvebox_token_expiry_timestamp_seconds", "When a side's token or its Proxmox user expires, if that is known.", "side")
	m.facts, m.tenants = m.newFactSeries(), m.newTenantSeries()
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"cluster"}, labels...))
	m.perCluster = append(m.perCluster, vec.MetricVec)
	return vec
}

func (m *Metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	vec := promauto.With(m.registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"cluster"}, labels...))
	m.perCluster = append(m.perCluster, vec.MetricVec)
	return vec
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vec := promauto.With(m.registry).NewHistogramVec(
		prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, append([]string{"cluster"}, labels...))
	m.perCluster = append(m.perCluster, vec.MetricVec)
	return vec
}

// Call counts one request to either side.
func (m *Metrics) Call(cluster string, c model.Call) {
	code := "none"
	if c.Status != 0 {
		code = strconv.Itoa(c.Status/100) + "xx"
	}
	m.requests.WithLabelValues(cluster, string(c.Side), c.Method, code).Inc()
	m.latency.WithLabelValues(cluster, string(c.Side)).Observe(c.Duration.Seconds())
}

// Handler serves the series to Prometheus.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m, promhttp.HandlerOpts{MaxRequestsInFlight: 16})
}

// WebhookResult is what became of a request to the webhook route.
type WebhookResult string

// The results.
const (
	WebhookAccepted     WebhookResult = "accepted"
	WebhookBadSignature WebhookResult = "bad_signature"
	WebhookBadBody      WebhookResult = "bad_body"
	WebhookRateLimited  WebhookResult = "rate_limited"
)

// Daemon holds the series that only a resident process has.
type Daemon struct {
	webhooks *prometheus.CounterVec
	wakeups  prometheus.Counter
	reloadOK prometheus.Gauge
}

// Daemon adds the daemon's series. Call it once.
func (m *Metrics) Daemon() *Daemon {
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "pvebox"}))
	auto := promauto.With(m.registry)
	d := &Daemon{
		webhooks: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "pvebox_webhooks_total", Help: "Webhook requests: accepted, bad_signature, bad_body or rate_limited.",
		}, []string{"result"}),
		wakeups: auto.NewCounter(prometheus.CounterOpts{
			Name: "pvebox_webhook_wakeups_total", Help: "Bursts of webhooks that woke a pass.",
		}),
		reloadOK: auto.NewGauge(prometheus.GaugeOpts{
			Name: "pvebox_config_last_reload_successful", Help: "0 while the daemon runs on an older config than the file's.",
		}),
	}
	for _, result := range []WebhookResult{WebhookAccepted, WebhookBadSignature, WebhookBadBody, WebhookRateLimited} {
		d.webhooks.WithLabelValues(string(result))
	}
	d.reloadOK.Set(1)
	return d
}

// Webhook counts one request to the webhook route.
func (d *Daemon) Webhook(result WebhookResult) { d.webhooks.WithLabelValues(string(result)).Inc() }

// Woken counts one burst of webhooks that woke a pass.
func (d *Daemon) Woken() { d.wakeups.Inc() }

// Reloaded records how a reload went.
func (d *Daemon) Reloaded(ok bool) { d.reloadOK.Set(oneIf(ok)) }

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

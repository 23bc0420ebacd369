package daemon

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"pvebox/internal/metrics"
	"pvebox/internal/netbox"
)

const (
	// replyDelay lets the reply to one of pvebox's own writes catch up with the event that the write fired.
	replyDelay = 100 * time.Millisecond
	// burstRest follows a wake-up, so that a stream of edits brings one a second.
	burstRest = time.Second
	// An event holds its object three times, with the rendered config context.
	maxWebhookBody = 4 << 20
	// NetBox's workers send far fewer than this.
	webhooksPerSecond, webhookBurst = 200, 1000
	maxBurstIDs                     = 10_000
)

// inbox merges webhooks into wake-ups.
type inbox struct {
	limit   *rate.Limiter
	warn    rate.Sometimes
	arrived chan struct{}

	mu sync.Mutex
	// ids has the NetBox requests behind the events. "" stands for any unknown one.
	ids map[string]bool
	// last is when the latest one came.
	last time.Time
}

func newInbox() *inbox {
	return &inbox{
		limit: rate.NewLimiter(webhooksPerSecond, webhookBurst), warn: rate.Sometimes{Interval: time.Minute},
		arrived: make(chan struct{}, 1), ids: map[string]bool{},
	}
}

func (in *inbox) add(id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.ids) >= maxBurstIDs || len(id) > 64 {
		id = ""
	}
	in.ids[id], in.last = true, time.Now()
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

func (in *inbox) lastArrival() time.Time {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.last
}

func (in *inbox) take() map[string]bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	ids := in.ids
	in.ids = map[string]bool{}
	return ids
}

// run wakes at most once a second, and never for pvebox's own writes. It knows those by
// their request ids, so an edit by a person who shares its NetBox user still counts.
func (in *inbox) run(ctx context.Context, writer func() Writer, wake func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-in.arrived:
		}
		ids, own := in.take(), writer()
		if own.Writing() && !pause(ctx, replyDelay) {
			return
		}
		for id := range ids {
			if id == "" || !own.OwnRequest(id) {
				// The pass will also see whatever has arrived meanwhile.
				in.take()
				wake()
				pause(ctx, burstRest)
				break
			}
		}
	}
}

// pause waits, and reports whether the context has outlasted the wait.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// event is all that is read of a webhook's body: which request caused it.
type event struct {
	// NetBox 4.6 has both; older versions the first, newer ones the second.
	RequestID string `json:"request_id"`
	Request   struct {
		ID string `json:"id"`
	} `json:"request"`
}

func (d *daemon) serveWebhook(w http.ResponseWriter, r *http.Request) {
	secret := d.current.Load().config.Daemon.WebhookSecret
	if !secret.IsSet() {
		fail(w, http.StatusNotFound, "webhooks are off; set PVEBOX_WEBHOOK_SECRET")
		return
	}
	refuse := func(result metrics.WebhookResult, status int, message string) {
		d.series.Webhook(result)
		d.webhooks.warn.Do(func() { d.Logger.Warn("webhook refused", "reason", message, "from", r.RemoteAddr) })
		fail(w, status, message)
	}
	if !d.webhooks.limit.Allow() {
		w.Header().Set("Retry-After", "1")
		refuse(metrics.WebhookRateLimited, http.StatusTooManyRequests, "too many webhooks; the schedule will catch up")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxWebhookBody))
	if err != nil {
		refuse(metrics.WebhookBadBody, http.StatusRequestEntityTooLarge, "the body is cut short, or larger than 4 MiB")
		return
	}
	if !signed(body, r.Header.Get("X-Hook-Signature"), secret.Reveal()) {
		refuse(metrics.WebhookBadSignature, http.StatusForbidden,
			`the signature is missing or wrong; "pvebox webhook install" gives NetBox the daemon's secret`)
		return
	}
	if string(body) == netbox.Ping {
		reply(w, http.StatusOK, netbox.Pong{LastWebhook: d.webhooks.lastArrival()})
		return
	}
	// A signed body of another shape, as from a custom template, still wakes a pass.
	var e event
	_ = json.Unmarshal(body, &e)
	d.webhooks.add(cmp.Or(e.Request.ID, e.RequestID))
	d.series.Webhook(metrics.WebhookAccepted)
	w.WriteHeader(http.StatusAccepted)
}

func signed(body []byte, signature, secret string) bool {
	mac := hmac.New(sha512.New, []byte(secret))
	mac.Write(body)
	given, err := hex.DecodeString(signature)
	return err == nil && hmac.Equal(given, mac.Sum(nil))
}

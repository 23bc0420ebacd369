package doctor

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

const (
	makeWebhook = "run pvebox setup --url http://HOST:9841 with the daemon's config"
	pingTimeout = 5 * time.Second
)

type webhook struct {
	netbox.Ref
	URL    string `json:"payload_url"`
	Secret string `json:"secret"`
}

type eventRule struct {
	netbox.Ref
	Enabled bool     `json:"enabled"`
	Type    string   `json:"action_object_type"`
	Action  int      `json:"action_object_id"`
	On      []string `json:"object_types"`
}

// checkWebhook follows an edit from NetBox to the daemon. No fault fails it, as the schedule still works.
func (e *netBoxExam) checkWebhook(ctx context.Context) {
	secret := e.options.Config.Daemon.WebhookSecret
	if !secret.IsSet() {
		e.say(Note, "webhook", "the daemon takes none, so an edit waits for the next scheduled pass", "set PVEBOX_WEBHOOK_SECRET, and "+makeWebhook)
		return
	}
	hooks, err := netbox.List[webhook](ctx, e.client, netbox.Webhooks, nil)
	var rules []*eventRule
	if err == nil {
		rules, err = netbox.List[eventRule](ctx, e.client, netbox.EventRules, nil)
	}
	if err != nil {
		e.tell(Note, "webhook", "not checked: "+err.Error())
		return
	}
	// The secret tells this daemon's webhooks from those of others, and from any that a person has made by hand.
	own := slices.DeleteFunc(slices.Clone(hooks), func(h *webhook) bool { return h.Secret != secret.Reveal() })
	if len(own) == 0 && slices.ContainsFunc(hooks, func(h *webhook) bool { return netbox.IsOwnHook(h.Name) }) {
		e.say(Warning, "webhook", "none of NetBox's has this daemon's secret", makeWebhook)
	} else if len(own) == 0 {
		e.say(Warning, "webhook", "NetBox has none for pvebox, so an edit waits for the next scheduled pass", makeWebhook)
	}
	for _, hook := range own {
		calling := lo.Filter(rules, func(r *eventRule, _ int) bool {
			return r.Enabled && r.Type == netbox.Webhooks.Type && r.Action == hook.ID
		})
		if len(calling) == 0 {
			e.say(Warning, "webhook", fmt.Sprintf("no enabled event rule calls the webhook %q", hook.Name), makeWebhook)
			continue
		}
		if missed := lo.Without(netbox.WatchedTypes(), lo.FlatMap(calling, func(r *eventRule, _ int) []string { return r.On })...); len(missed) > 0 {
			e.say(Note, "webhook", "no event rule calls it for "+strings.Join(missed, ", ")+", so such an edit waits for the next scheduled pass", makeWebhook)
		}
		e.checkReach(ctx, hook)
	}
}

// checkReach calls the daemon as NetBox would. Only the daemon knows whether NetBox's own calls arrive.
func (e *netBoxExam) checkReach(ctx context.Context, hook *webhook) {
	address, err := url.Parse(hook.URL)
	if err != nil {
		e.say(Warning, "webhook", fmt.Sprintf("the webhook %q has no plain URL", hook.Name), makeWebhook)
		return
	}
	shown := address.Scheme + "://" + address.Host + address.Path
	status, pong, err := ping(ctx, hook.URL, e.options.Config.Daemon.WebhookSecret)
	switch {
	case err != nil:
		e.say(Warning, "webhook", fmt.Sprintf("%s does not answer from this machine: %v", shown, err),
			"start the daemon, with a PVEBOX_LISTEN that NetBox's worker reaches; if the address is wrong, "+makeWebhook)
	case status == http.StatusForbidden:
		e.say(Warning, "webhook", shown+" refuses the signature", "restart the daemon with this PVEBOX_WEBHOOK_SECRET")
	case status != http.StatusAccepted && pong == nil:
		e.say(Warning, "webhook", fmt.Sprintf("%s answers %d, and not as a daemon that takes webhooks", shown, status),
			"give the daemon PVEBOX_WEBHOOK_SECRET; if the address is wrong, "+makeWebhook)
	case pong != nil && !pong.LastWebhook.IsZero():
		e.say(OK, "webhook", fmt.Sprintf("it reaches the daemon at %s, last at %s", shown, pong.LastWebhook.UTC().Format(time.RFC3339)), "")
	default:
		e.say(Note, "webhook", "the daemon at "+shown+" takes a call from this machine, but reports none from NetBox yet",
			"save a virtual machine and run this again; if nothing changes, look under System > Background Tasks")
	}
}

// ping returns no pong if the reply is not a daemon's, or is that of an earlier release, which answers 202.
func ping(ctx context.Context, address string, secret model.Secret) (status int, pong *netbox.Pong, err error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(netbox.Ping))
	if err != nil {
		return 0, nil, err
	}
	mac := hmac.New(sha512.New, []byte(secret.Reveal()))
	mac.Write([]byte(netbox.Ping))
	request.Header.Set("X-Hook-Signature", hex.EncodeToString(mac.Sum(nil)))
	request.Header.Set("Content-Type", "application/json")
	// A bare round trip follows no redirect, and its errors do not quote the URL.
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(reply.Body, 1<<10))
	if decoder.DisallowUnknownFields(); reply.StatusCode != http.StatusOK || decoder.Decode(&pong) != nil {
		pong = nil
	}
	return reply.StatusCode, pong, nil
}

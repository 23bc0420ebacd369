package netbox

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	gonetbox "github.com/netbox-community/go-netbox/v4"

	"pvebox/internal/model"
)

// Hook is the webhook that wakes one daemon.
type Hook struct {
	// Daemon tells it from the hooks of other daemons on the same NetBox. It may be empty.
	Daemon string
	URL    string
	Secret model.Secret
}

// Name is that of both the webhook and its event rule.
func (h Hook) Name() string {
	if h.Daemon == "" {
		return "pvebox"
	}
	return "pvebox (" + h.Daemon + ")"
}

var hookName = regexp.MustCompile(`^pvebox( \(.+\))?$`)

// IsOwnHook reports whether a webhook or event rule has a name that pvebox gives.
func IsOwnHook(name string) bool { return hookName.MatchString(name) }

// watched are the models that can hold intent. An edit to a part is no event on its holder.
var watched = []*Model{VMs, VMPorts, Disks, MACs, Addresses, Services, Devices, DevicePorts, Clusters, ConfigContexts, VLANs, Prefixes}

// WatchedTypes are the object types for which the webhook is to be called.
func WatchedTypes() []string { return OwnField{On: watched}.ObjectTypes() }

// Webhook is the webhook's row.
func (h Hook) Webhook() Body {
	return bodyOfModel(gonetbox.WebhookRequest{Name: h.Name(), PayloadUrl: h.URL, Secret: new(h.Secret.Reveal()), Description: new("Wakes pvebox after an edit")})
}

// Rule is the row of the event rule that calls the webhook.
func (h Hook) Rule(webhook *Ref) Body {
	body := RuleCalling(webhook, watched, "object_created", "object_updated", "object_deleted")
	body.Set("name", Text(h.Name()))
	body.Set("enabled", Literal("true"))
	return body
}

// RuleCalling is an event rule that calls a webhook. It still needs a name.
func RuleCalling(webhook *Ref, on []*Model, events ...string) (body Body) {
	body.Set("object_types", Texts(OwnField{On: on}.ObjectTypes()))
	body.Set("event_types", Texts(events))
	body.Set("action_type", Text("webhook"))
	body.Set("action_object_type", Text(Webhooks.Type))
	body.Set("action_object_id", To(webhook))
	return body
}

// Ping is the body of a signed call that asks a daemon for a [Pong], and wakes no pass.
const Ping = `{"pvebox": "ping"}`

// Pong is a daemon's answer to a [Ping].
type Pong struct {
	// LastWebhook is zero if NetBox has not called since the daemon started.
	LastWebhook time.Time `json:"last_webhook,omitzero"`
}

// NoWorker is a warning for whoever has just made a webhook.
const NoWorker = "NetBox has no worker running, and sends no webhook without one: start netbox-rq"

// InstallWebhook makes NetBox call a daemon after each edit that may be intent.
// It can be repeated, and says what it did.
func (c *Client) InstallWebhook(ctx context.Context, h Hook) ([]string, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	hook, err := c.upsert(ctx, Webhooks, h.Name(), h.Webhook())
	if err != nil {
		return nil, err
	}
	rule, err := c.upsert(ctx, EventRules, h.Name(), h.Rule(hook.Row))
	if err != nil {
		return nil, err
	}

	ops := []*Op{hook, rule}
	if err := c.Preflight(ctx, ops); err != nil {
		return nil, err
	}
	if err := c.Apply(ctx, Run{Version: status.Version}, ops); err != nil {
		return nil, err
	}
	var done []string
	for _, op := range ops {
		if op.Result != Done {
			return done, fmt.Errorf("NetBox did not save the %s: %s", op.Model.Name, op.Reason)
		}
		done = append(done, fmt.Sprintf("%sd the %s %q", op.Verb, op.Model.Name, h.Name()))
	}
	if status.Workers == 0 {
		done = append(done, NoWorker)
	}
	return done, nil
}

func (c *Client) upsert(ctx context.Context, m *Model, name string, body Body) (*Op, error) {
	rows, err := List[Ref](ctx, c, m, url.Values{"name": {name}})
	op := NewRow(StageShared, m, name)
	if i := slices.IndexFunc(rows, func(r *Ref) bool { return r.Name == name }); i >= 0 {
		op = &Op{Stage: StageShared, Verb: Patch, Model: m, Row: rows[i]}
	}
	op.Body = body
	return op, err
}

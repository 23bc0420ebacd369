package netbox

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"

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

// name is that of both the webhook and its event rule.
func (h Hook) name() string {
	if h.Daemon == "" {
		return "pvebox"
	}
	return "pvebox (" + h.Daemon + ")"
}

var hookName = regexp.MustCompile(`^pvebox( \(.+\))?$`)

// IsOwnHook reports whether a webhook or event rule has a name that pvebox gives.
func IsOwnHook(name string) bool { return hookName.MatchString(name) }

// watched are the models that can hold intent. An edit to a part is no event on its holder.
var watched = []*Model{VMs, VMPorts, Disks, MACs, Addresses, Devices, DevicePorts, Clusters, ConfigContexts}

// InstallWebhook makes NetBox call a daemon after each edit that may be intent.
// It can be repeated, and says what it did.
func (c *Client) InstallWebhook(ctx context.Context, h Hook) ([]string, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	hook, err := c.upsert(ctx, Webhooks, h.name(), bodyOf(gonetbox.WebhookRequest{
		Name: h.name(), PayloadUrl: h.URL, Secret: new(h.Secret.Reveal()), Description: new("Wakes pvebox after an edit"),
	}))
	if err != nil {
		return nil, err
	}
	rule, err := c.upsert(ctx, EventRules, h.name(), bodyOf(gonetbox.WritableEventRuleRequest{
		Name: h.name(), Enabled: new(true), ObjectTypes: OwnField{On: watched}.ObjectTypes(),
		EventTypes:       []gonetbox.EventRuleEventTypesInner{"object_created", "object_updated", "object_deleted"},
		ActionType:       gonetbox.EventRuleActionTypeValue("webhook").Ptr(),
		ActionObjectType: Webhooks.Type,
	}))
	if err != nil {
		return nil, err
	}
	rule.Body.Set("action_object_id", To(hook.Row))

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
		done = append(done, fmt.Sprintf("%sd the %s %q", op.Verb, op.Model.Name, h.name()))
	}
	if status.Workers == 0 {
		done = append(done, "NetBox has no worker running, and sends no webhook without one: start netbox-rq")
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

package netbox

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	gonetbox "github.com/netbox-community/go-netbox/v4"

	"pvebox/internal/model"
)

// WebhookName names both the webhook and the event rule.
const WebhookName = "pvebox"

// watched are the models that can hold intent. An edit to a part is no event on its holder.
var watched = []*Model{VMs, VMPorts, Disks, MACs, Addresses, Devices, DevicePorts, Clusters, ConfigContexts}

// InstallWebhook makes NetBox call target after each edit that may be intent. It
// can be repeated, and says what it did.
func (c *Client) InstallWebhook(ctx context.Context, target string, secret model.Secret) ([]string, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	hook, err := c.upsert(ctx, Webhooks, bodyOf(gonetbox.WebhookRequest{
		Name: WebhookName, PayloadUrl: target, Secret: new(secret.Reveal()), Description: new("Wakes pvebox after an edit"),
	}))
	if err != nil {
		return nil, err
	}
	rule, err := c.upsert(ctx, EventRules, bodyOf(gonetbox.WritableEventRuleRequest{
		Name: WebhookName, Enabled: new(true), ObjectTypes: OwnField{On: watched}.ObjectTypes(),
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
		done = append(done, fmt.Sprintf("%sd the %s %q", op.Verb, op.Model.Name, WebhookName))
	}
	if status.Workers == 0 {
		done = append(done, "NetBox has no worker running, and sends no webhook without one: start netbox-rq")
	}
	return done, nil
}

func (c *Client) upsert(ctx context.Context, m *Model, body Body) (*Op, error) {
	rows, err := List[Ref](ctx, c, m, url.Values{"name": {WebhookName}})
	op := NewRow(StageShared, m, WebhookName)
	if i := slices.IndexFunc(rows, func(r *Ref) bool { return r.Name == WebhookName }); i >= 0 {
		op = &Op{Stage: StageShared, Verb: Patch, Model: m, Row: rows[i]}
	}
	op.Body = body
	return op, err
}

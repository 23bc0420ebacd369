package setup

import (
	"cmp"
	_ "embed"
	"strings"

	"pvebox/internal/netbox"
)

const chatName = "pvebox chat"

//go:embed templates/chat.jinja
var chatMessage string

// condition is one of an event rule's.
type condition struct {
	Attr   string      `json:"attr"`
	Op     string      `json:"op"`
	Value  netbox.Attr `json:"value"`
	Negate bool        `json:"negate,omitempty"`
}

// needsAPerson picks pvebox's journal entries that tell of a hold or a failure. Each
// matter is journalled once however long it lasts, whereas its row is saved many times.
var needsAPerson = []condition{
	{Attr: "kind.value", Op: "in", Value: netbox.Texts([]string{string(netbox.ToneWarning), string(netbox.ToneDanger)})},
	{Attr: "comments", Op: "contains", Value: netbox.Text("*" + netbox.MarkerPrefix)},
	// A push that undoes drift is a warning too, but leaves nothing to do.
	{Attr: "comments", Op: "regex", Value: netbox.Text("^pvebox is pushing"), Negate: true},
}

func (p *Plan) planChat() {
	if !p.options.Chat.IsSet() {
		return
	}
	pages := map[string]string{}
	for _, m := range []*netbox.Model{netbox.VMs, netbox.Devices, netbox.Clusters} {
		pages[m.Type] = strings.TrimRight(cmp.Or(p.options.PublicURL, p.client.URL()), "/") + "/" + m.Path
	}
	webhook := p.want(wanted{model: netbox.Webhooks, name: chatName, body: fixed(netbox.Attrs{
		"name": netbox.Text(chatName), "description": described("Posts to a chat"), "payload_url": netbox.Text(p.options.Chat.Reveal()),
		"body_template": netbox.Text("{%- set pages = " + string(jsonOf(pages)) + " -%}\n" + strings.TrimSpace(chatMessage)),
	})})
	if webhook == nil {
		return
	}
	p.want(wanted{model: netbox.EventRules, name: chatName, body: func() netbox.Body {
		body := netbox.RuleCalling(webhook, []*netbox.Model{netbox.Journal}, "object_created")
		body.Set("name", netbox.Text(chatName))
		body.Set("description", described("Tells the chat when a row needs a person"))
		body.Set("conditions", netbox.Raw(jsonOf(struct {
			All []condition `json:"and"`
		}{needsAPerson})))
		return body
	}})
	p.noteWorker()
}

// Package setup prepares a NetBox for pvebox and for the people who use it, with an
// administrator's token. It never talks to Proxmox.
//
// [Survey] compares what NetBox has with what it should have, and [Plan.Apply] closes
// the gap row by row. If that is cut short, running both again finishes it. Each row
// carries [netbox.SetupMark], and one that lacks it is never written.
package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Options says what is wanted beyond the rows that every setup has.
type Options struct {
	// Hook names the daemon. Without a URL, no webhook is made.
	Hook netbox.Hook
	// Clusters are those that the links lead to.
	Clusters []config.Cluster
	// Teams are tenants, by name or slug.
	Teams []string
	// Chat is the address that messages are posted to, and PublicURL that of NetBox in them.
	Chat      model.Secret
	PublicURL string
	Token     TokenOptions
}

// Step is one row that is to be made or changed.
type Step struct {
	Verb       netbox.Verb
	Kind, Name string
	// Details say what the row holds, or what changes in it.
	Details []string

	do func(context.Context) error
}

// Plan is what a NetBox lacks.
type Plan struct {
	Steps []Step
	// Notes say what is left out, and why.
	Notes []string

	options Options
	client  *netbox.Client
	catalog *netbox.Catalog
	// tables has the rows of each model that setup writes.
	tables map[*netbox.Model][]*netbox.WholeRow
	// absent are the models that this release of NetBox, or of its plugin, lacks.
	absent           []*netbox.Model
	user, managedTag *netbox.Ref
}

// Survey plans a setup. It writes nothing.
func Survey(ctx context.Context, c *netbox.Client, o Options) (*Plan, error) {
	p := &Plan{options: o, client: c, tables: map[*netbox.Model][]*netbox.WholeRow{}}
	if err := p.read(ctx); err != nil {
		return nil, err
	}
	if err := p.planSchema(ctx); err != nil {
		return nil, err
	}
	p.planLinks()
	p.planFilters()
	p.planWebhook()
	p.planChat()
	if err := p.planTeams(ctx); err != nil {
		return nil, err
	}
	p.planUser()
	// The token is last, so that whoever gets one can start the daemon.
	return p, p.planToken()
}

func (p *Plan) read(ctx context.Context) (err error) {
	if p.catalog, err = p.client.ReadCatalog(ctx); err != nil {
		return err
	}
	for _, m := range []*netbox.Model{
		netbox.Users, netbox.Groups, netbox.Permissions, netbox.Tokens, netbox.CustomLinks, netbox.SavedFilters, netbox.Webhooks, netbox.EventRules,
	} {
		if p.tables[m], err = netbox.ListWhole(ctx, p.client, m); err != nil {
			return err
		}
	}
	return p.findAbsentModels(ctx)
}

// Apply carries out the steps, and stops at the first failure: the later ones need the earlier.
func (p *Plan) Apply(ctx context.Context) error {
	for _, step := range p.Steps {
		if err := step.do(ctx); err != nil {
			return fmt.Errorf("%s the %s %s: %w; running this again goes on from there", step.Verb, step.Kind, step.Name, p.withoutSecrets(err))
		}
	}
	return nil
}

// hiddenError is an error whose text had a secret in it.
type hiddenError struct {
	text  string
	cause error
}

func (e hiddenError) Error() string { return e.text }
func (e hiddenError) Unwrap() error { return e.cause }

// withoutSecrets guards against a refusal that quotes what was sent.
func (p *Plan) withoutSecrets(err error) error {
	text := err.Error()
	for _, secret := range []model.Secret{p.options.Chat, p.options.Hook.Secret} {
		if secret.IsSet() {
			text = strings.ReplaceAll(text, secret.Reveal(), secret.String())
		}
	}
	return hiddenError{text, err}
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// wanted is a row as it should be.
type wanted struct {
	model *netbox.Model
	name  string
	// body is called again when the row is written, as the rows that it names have their ids by then.
	body    func() netbox.Body
	details []string
	// ownByName is for a row that pvebox knows by its name, with or without the mark.
	ownByName bool
}

func (p *Plan) find(m *netbox.Model, name string) *netbox.WholeRow {
	if i := slices.IndexFunc(p.tables[m], func(row *netbox.WholeRow) bool { return row.Name == name }); i >= 0 {
		return p.tables[m][i]
	}
	return nil
}

// want plans a row, and returns it. It is nil if somebody else's row has the name.
func (p *Plan) want(w wanted) *netbox.Ref {
	step, ref := Step{Verb: netbox.Create, Kind: w.model.Name, Name: w.name, Details: w.details}, &netbox.Ref{Name: w.name}
	if row := p.find(w.model, w.name); row != nil {
		if !w.ownByName && !row.MadeBySetup() {
			p.note("the %s %q is not setup's, and is left as it is", w.model.Name, w.name)
			return nil
		}
		differing := row.Differing(w.body())
		if ref = &row.Ref; len(differing) == 0 {
			return ref
		}
		step.Verb, step.Details = netbox.Patch, append([]string{"changes " + strings.Join(differing, ", ")}, w.details...)
	}
	step.do = func(ctx context.Context) error {
		_, err := netbox.Save(ctx, p.client, w.model, ref, w.body())
		return err
	}
	p.Steps = append(p.Steps, step)
	return ref
}

// fixed is a body that is known in full while planning.
func fixed(attrs netbox.Attrs) func() netbox.Body {
	return func() netbox.Body { return netbox.BodyOf(attrs) }
}

// described is a description that has the mark.
func described(text string) netbox.Attr { return netbox.Text(text + ". " + netbox.SetupMark + ".") }

func typesOf(models ...*netbox.Model) netbox.Attr {
	return netbox.Texts(netbox.OwnField{On: models}.ObjectTypes())
}

// jsonOf is also a literal of Jinja, as long as the value holds only texts.
func jsonOf[T any](value T) json.RawMessage {
	raw, _ := json.Marshal(value) // Texts, numbers and lists always marshal.
	return raw
}

func (p *Plan) planWebhook() {
	hook := p.options.Hook
	if hook.URL == "" {
		if p.find(netbox.Webhooks, hook.Name()) == nil {
			p.note("no webhook is made without --url, so an edit waits for the daemon's next scheduled pass")
		}
		return
	}
	webhook := p.want(wanted{model: netbox.Webhooks, name: hook.Name(), body: hook.Webhook, details: []string{"calls " + hook.URL}, ownByName: true})
	p.want(wanted{model: netbox.EventRules, name: hook.Name(), body: func() netbox.Body { return hook.Rule(webhook) }, ownByName: true})
	p.noteWorker()
}

func (p *Plan) noteWorker() {
	if p.catalog.Workers == 0 && !slices.Contains(p.Notes, netbox.NoWorker) {
		p.Notes = append(p.Notes, netbox.NoWorker)
	}
}

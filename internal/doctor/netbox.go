package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// netBoxExam checks NetBox.
type netBoxExam struct {
	findings
	options Options
	client  *netbox.Client
	catalog *netbox.Catalog
}

func (e *netBoxExam) run(ctx context.Context) {
	status, err := e.client.Status(ctx)
	if err != nil {
		e.tell(Failed, "reach", err.Error())
		return
	}
	e.say(OK, "reach", fmt.Sprintf("NetBox %s at %s", status.Version, e.client.URL()), "")
	e.checkTLS(e.client.URL(), e.options.Config.NetBox.Insecure, "set ca_file to its CA's certificate, in place of insecure")
	e.checkExpiry(e.client.TokenExpiry(ctx))
	if e.checkPermissions(ctx, status); e.failed() {
		return
	}
	if e.catalog, err = e.client.ReadCatalog(ctx); err != nil {
		e.tell(Failed, "reach", err.Error())
		return
	}
	e.checkRequiredFields()
	for _, check := range []func(context.Context) error{e.checkEventRules, e.checkOtherTools} {
		if err := check(ctx); err != nil {
			e.tell(Failed, "other tools", err.Error())
		}
	}
	e.checkWebhook(ctx)
	e.say(Note, "units", "sizes are MiB, and by default NetBox divides by 1000, so it shows a 32 GiB disk as 32.77 GB",
		"set RAM_BASE_UNIT and DISK_BASE_UNIT to 1024 in its configuration.py, unless that is done: its API does not tell")
}

func (e *netBoxExam) checkPermissions(ctx context.Context, status netbox.Status) {
	lacking := make([][]string, len(Permissions))
	var group errgroup.Group
	group.SetLimit(4)
	for i, p := range Permissions {
		if !p.ByHand && (status.Proxbox || !p.Plugin) {
			group.Go(func() (err error) {
				lacking[i], err = e.lacks(ctx, p)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		e.tell(Failed, "permissions", err.Error())
		return
	}
	var missing []string
	for i, p := range Permissions {
		if !p.Optional {
			missing = append(missing, lacking[i]...)
		}
	}
	if missing == nil {
		e.say(OK, "permissions", "all that a mirror and a push need", "")
	} else {
		e.add(Check{Name: "permissions", Level: Failed, Detail: "the token lacks permissions", Missing: missing,
			Fix: "run pvebox setup, or grant them to the token's user under Admin > Permissions, and let the token write"})
	}
	for i, p := range Permissions {
		if p.Optional && lacking[i] != nil {
			e.add(Check{Name: "extra permissions", Level: Note, Detail: "not allowed: " + p.Why, Missing: lacking[i], Fix: "if you use that, run pvebox setup, or grant them"})
		}
	}
}

func (e *netBoxExam) lacks(ctx context.Context, p Permission) ([]string, error) {
	var names []string
	for _, m := range p.Models {
		actions, err := e.client.Lacks(ctx, m, strings.Fields(p.Actions))
		if p.Optional && netbox.StatusOf(err) == http.StatusNotFound {
			continue // This release of the plugin has no such table.
		} else if err != nil {
			return nil, err
		}
		for _, action := range actions {
			names = append(names, m.Permission(action))
		}
	}
	return names, nil
}

// creates reports whether a pass may add rows of a type.
func creates(objectType string) bool {
	return slices.ContainsFunc(Permissions, func(p Permission) bool {
		return !p.Optional && strings.Contains(p.Actions, "add") && slices.ContainsFunc(p.Models, func(m *netbox.Model) bool { return m.Type == objectType })
	})
}

func (e *netBoxExam) checkRequiredFields() {
	for _, field := range e.catalog.Fields {
		if !field.Required || len(field.Default) > 0 && string(field.Default) != "null" {
			continue
		}
		for _, objectType := range field.ObjectTypes {
			filled := lo.EveryBy(e.options.Clusters, func(c config.Cluster) bool { return c.Settings.CustomFields[objectType][field.Name] != nil })
			if filled || !creates(objectType) {
				continue
			}
			// Rows of other types may never have to be created.
			level := Warning
			if objectType == netbox.VMs.Type {
				level = Failed
			}
			e.say(level, "required fields", fmt.Sprintf("NetBox refuses a new %s without the custom field %s", objectType, field.Name),
				fmt.Sprintf("give the field a default, or add to pvebox's config: custom_fields: {%s: {%s: VALUE}}", objectType, field.Name))
		}
	}
}

func (e *netBoxExam) checkEventRules(ctx context.Context) error {
	dangerous, err := e.client.DangerousRules(ctx)
	if err != nil {
		return err
	}
	rules, err := netbox.List[struct {
		netbox.Ref
		Enabled bool     `json:"enabled"`
		Types   []string `json:"object_types"`
	}](ctx, e.client, netbox.EventRules, nil)
	var others []string
	hooked := e.options.Config.Daemon.WebhookSecret.IsSet()
	for _, rule := range rules {
		switch {
		case !rule.Enabled, slices.Contains(dangerous, rule.Name):
		case netbox.IsOwnHook(rule.Name):
			hooked = true
		case slices.Contains(rule.Types, netbox.VMs.Type), slices.Contains(rule.Types, netbox.Disks.Type):
			others = append(others, rule.Name)
		}
	}
	if dangerous != nil {
		e.say(Failed, "event rules", "these would make netbox-proxmox-automation create, change or destroy guests: "+strings.Join(dangerous, ", "),
			"disable them under Operations > Event Rules; until then pvebox writes no virtual machine or disk")
	}
	if others != nil {
		e.say(Warning, "event rules", "these fire for each virtual machine or disk that pvebox writes: "+some(others),
			"make sure that none of them changes a guest")
	}
	e.checkWorker(hooked)
	return err
}

func (e *netBoxExam) checkWorker(hooked bool) {
	const detail, fix = "NetBox has no worker running, so it sends no webhook, and an edit waits for the next scheduled pass", "start netbox-rq"
	switch {
	case e.catalog.Workers > 0:
		e.say(OK, "worker", "one is running, so NetBox can send webhooks", "")
	case hooked:
		e.say(Warning, "worker", detail, fix)
	default:
		e.say(Note, "worker", detail, fix)
	}
}

// pruners are the tools that delete rows with their tag once they no longer see them.
var pruners = []struct{ tool, tag string }{{"netbox-ssot", "netbox-ssot"}, {"netbox-sync", "netbox-synced"}}

func (e *netBoxExam) checkOtherTools(ctx context.Context) error {
	for _, p := range pruners {
		count, err := e.countShared(ctx, p.tag)
		if err != nil {
			return err
		}
		if count > 0 {
			e.say(Warning, "other tools", fmt.Sprintf("rows of pvebox's also have the tag %s (%d), and %s deletes such rows when it no longer sees them", p.tag, count, p.tool),
				"stop "+p.tool+", or take that tag off these rows and their interfaces and disks before you drop its source")
		}
	}
	if e.catalog.Field("autostart") != nil && e.catalog.Field("replicated") != nil {
		e.say(Note, "other tools", "NetBox has netbox-pve-sync's custom fields, and each of its runs replaces a VM's tags, pvebox's included", "make sure that it no longer runs")
	}
	if e.catalog.Proxbox {
		e.say(Note, "other tools", "netbox-proxbox is installed, and its own sync would write the same rows", "turn its scheduled syncs off")
	}
	return nil
}

// countShared counts the rows that have both pvebox's tag and another.
func (e *netBoxExam) countShared(ctx context.Context, slug string) (int, error) {
	both := []string{model.TagOwn, slug}
	for _, slug := range both {
		// NetBox refuses a filter on a tag that it does not have.
		if !slices.ContainsFunc(e.catalog.Tags, func(t *netbox.Tag) bool { return t.Slug == slug }) {
			return 0, nil
		}
	}
	total := 0
	for _, m := range on(netbox.Clusters, netbox.Devices, netbox.VMs, netbox.Addresses) {
		count, err := e.client.Count(ctx, m, url.Values{"tag": both})
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

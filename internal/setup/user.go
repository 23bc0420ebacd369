package setup

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/doctor"
	"pvebox/internal/netbox"
)

const userName = "pvebox"

// findAbsentModels looks for the tables that only some releases have. NetBox refuses a permission on one that it lacks.
func (p *Plan) findAbsentModels(ctx context.Context) error {
	for _, need := range doctor.Permissions {
		if need.Plugin && !p.catalog.Proxbox {
			p.absent = append(p.absent, need.Models...)
			continue
		}
		for _, m := range lo.Ternary(need.Optional, need.Models, nil) {
			if _, err := p.client.Count(ctx, m, nil); netbox.StatusOf(err) == http.StatusNotFound {
				p.absent = append(p.absent, m)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// planUser plans the daemon's user, and one permission for each action of [doctor.Permissions].
func (p *Plan) planUser() {
	if row := p.find(netbox.Users, userName); row != nil {
		if p.user = &row.Ref; !row.MadeBySetup() {
			p.note("the user %q is not setup's; it gets the permissions and the token, and uninstall leaves it", userName)
		}
	} else {
		// Nobody learns the password, so nobody logs in. Its end meets NetBox's rules for one.
		p.user = p.want(wanted{model: netbox.Users, name: userName, body: fixed(netbox.Attrs{
			"username": netbox.Text(userName), "last_name": netbox.Text(netbox.SetupMark), "password": netbox.Text(rand.Text() + rand.Text() + "aA1!"),
		})})
	}
	byAction := map[string][]*netbox.Model{}
	for _, need := range doctor.Permissions {
		for action := range strings.FieldsSeq(lo.Ternary(need.ByHand, "", need.Actions)) {
			byAction[action] = lo.Union(byAction[action], lo.Without(need.Models, p.absent...))
		}
	}
	for _, action := range slices.Sorted(maps.Keys(byAction)) {
		p.grant(grant{name: userName + ": " + action, why: "What the daemon may " + action, actions: action, on: byAction[action]}, "users", p.user)
	}
}

// grant is a permission.
type grant struct {
	name, why string
	// actions are separated by spaces.
	actions string
	on      []*netbox.Model
	// where has the constraints, of which a row must meet one. Without any, all rows do.
	where []netbox.Attrs
}

// grant plans a permission for a holder, which is among its "users" or "groups".
func (p *Plan) grant(g grant, among string, holder *netbox.Ref) {
	details := []string{strings.ReplaceAll(g.actions, " ", ", ") + ": " + strings.Join(netbox.OwnField{On: g.on}.ObjectTypes(), ", ")}
	if g.where != nil {
		details = append(details, "where "+string(jsonOf(g.where)))
	}
	p.want(wanted{model: netbox.Permissions, name: g.name, details: details, body: fixed(netbox.Attrs{
		"name": netbox.Text(g.name), "description": described(g.why), "actions": netbox.Texts(strings.Fields(g.actions)),
		"object_types": typesOf(g.on...), "constraints": netbox.Raw(jsonOf(g.where)), among: netbox.ToAll([]*netbox.Ref{holder}),
	})})
}

package cluster

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

var tokenPrefix = intent.Tokens.Key + "."

// secretFile is in a folder for each cluster, as two may have tokens of one name.
func (c *Cluster) secretFile(token string) string {
	return filepath.Join(c.Plan.Settings.SecretsDir, resource.Slug(c.Plan.Name), token)
}

func (c *Cluster) token(e intent.Entry) declared.Item {
	id, user, name := e.ID(), e.Values["userid"], e.Values["tokenid"]
	at := proxmox.Path("access", "users", user, "token", name)
	it := c.item(e, c.Plan.Live.Accounts, seesAccounts...)
	it.Needs = []resource.Thing{account(user)}
	it.Create = func(params proxmox.Params) (resource.Request, error) { return c.createToken(user, name, params) }
	it.Update, it.Refuses = writer(declared.Update, proxmox.Put, at, nil), c.guardAccount(id)
	it.Remove = func() (resource.Request, error) {
		return resource.Request{Kind: declared.Delete, Write: proxmox.Delete(at, nil)}, c.protects(id)
	}
	return it
}

// createToken puts on record that the secret is unsaved, before there is one.
// Whatever stops pvebox then, a later pass sees from the file whether it is lost.
func (c *Cluster) createToken(user, name string, params proxmox.Params) (resource.Request, error) {
	if c.Plan.Settings.SecretsDir == "" {
		return resource.Request{}, errors.New("a token's secret is shown only once, and it has nowhere to go; ask pvebox's administrator to set secrets_dir")
	}
	id := user + "!" + name
	file := c.secretFile(id)
	stamp, err := c.Plan.Live.Saved.Get(file)
	return resource.Request{
		Kind: declared.Create, Change: model.Change{Note: "its secret goes to " + file},
		Write: proxmox.Post(proxmox.Path("access", "users", user, "token", name), params), Token: &resource.TokenFile{ID: id, Path: file},
		Prepare: func(s *model.State) { s.Unsaved = lo.Assign(s.Unsaved, model.Stamps{id: stamp}) },
	}, err
}

// noteRefusedToken forgets a token that was surely not made: one of its name is somebody else's.
func (c *Cluster) noteRefusedToken(t *model.Task, err error) {
	if id, isToken := strings.CutPrefix(t.Target, tokenPrefix); isToken && t.Kind == declared.Create && err != nil && !errors.Is(err, model.ErrUnsaved) {
		delete(c.Row.Next.Unsaved, id)
	}
}

// checkSecrets reports each token that pvebox made and whose secret is in no file,
// until the token is gone or a person accepts that.
func (c *Cluster) checkSecrets() {
	s, live := c.Row.Next, c.Plan.Live
	for _, id := range slices.Sorted(maps.Keys(s.Unsaved)) {
		field, file := tokenPrefix+id, c.secretFile(id)
		stamp, fileErr := live.Saved.Get(file)
		accounts, err := live.Accounts.Get(observe.None{})
		switch {
		case stamp != "" && stamp != s.Unsaved[id], c.Resolution(field) == model.Proxmox:
			delete(s.Unsaved, id)
		case err != nil || fileErr != nil:
			c.HoldFor(field, resource.Unreadable(errors.Join(err, fileErr)))
		case accounts[id] != nil:
			why := ""
			if f, failed := s.Failures[field]; failed {
				why = " (" + f.Reason + ")"
				c.list.Skip(field)
			}
			c.Hold(model.Failed, field, fmt.Sprintf("the token was made, but its secret is not in %s%s. Purge it and declare it again for a new one, "+
				"or accept that with: pvebox resolve %s --use proxmox", file, why, c.Key))
		case !c.list.Busy:
			delete(s.Unsaved, id)
		}
	}
}

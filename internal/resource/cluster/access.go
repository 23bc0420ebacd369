package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

const rootUser = "root@pam"

var (
	errOwnAccess = errors.New("pvebox never changes its own access; do that in Proxmox")
	errRoot      = errors.New("pvebox never removes or locks out " + rootUser)

	seesAccounts = [][2]string{{"Sys.Audit", "/access/groups"}, {"User.Modify", "/access/groups"}}
)

// ownUser is the one that pvebox logs in as, or whose token it has.
func (c *Cluster) ownUser() string {
	user, _, _ := strings.Cut(c.Plan.Proxmox.Identity, "!")
	return user
}

// protects says why a user or token must keep its access, if it must.
func (c *Cluster) protects(id string) error {
	switch id {
	case rootUser:
		return errRoot
	case c.ownUser(), c.Plan.Proxmox.Identity:
		return errOwnAccess
	}
	return nil
}

// guardAccount refuses the changes that could lock out a protected user or token.
func (c *Cluster) guardAccount(id string) func(attribute, value string) error {
	return func(attribute, value string) error {
		harmless := attribute == "enable" && value == "1" || attribute == "expire" && value == "0" ||
			slices.Contains([]string{"comment", "email", "firstname", "lastname"}, attribute)
		if harmless {
			return nil
		}
		return c.protects(id)
	}
}

func account(id string) resource.Thing {
	if strings.Contains(id, "!") {
		return resource.Thing{Kind: intent.Tokens.Noun, Name: id}
	}
	return resource.Thing{Kind: intent.Users.Noun, Name: id}
}

func (c *Cluster) user(e intent.Entry) declared.Item {
	id := e.ID()
	at := proxmox.Path("access", "users", id)
	it := c.item(e, c.Plan.Live.Accounts, seesAccounts...)
	it.Create = writer(declared.Create, proxmox.Post, "/access/users", proxmox.Params{"userid": id})
	it.Update, it.Refuses = writer(declared.Update, proxmox.Put, at, nil), c.guardAccount(id)
	it.Remove = func() (resource.Request, error) {
		request := resource.Request{Kind: declared.Delete, Write: proxmox.Delete(at, nil)}
		request.Change.Note = "with the grants that it still has"
		if err := c.protects(id); err != nil {
			return request, err
		}
		for _, other := range slices.Sorted(maps.Keys(c.Plan.Live.Accounts.Find(observe.None{}))) {
			if strings.HasPrefix(other, id+"!") && !c.declares(intent.Tokens, other) {
				return request, fmt.Errorf("it is not purged, since its token %s would go with it; declare that as purged too", other)
			}
		}
		return request, nil
	}
	return it
}

func (c *Cluster) grant(e intent.Entry) declared.Item {
	at, subject := e.Values["path"], e.Values["userid"]
	it := c.item(e, c.Plan.Live.Grants, [2]string{"Sys.Audit", "/access"}, [2]string{"Permissions.Modify", at})
	params := proxmox.Params{"path": at, "roles": e.Values["role"]}
	switch user, _, isToken := strings.Cut(subject, "!"); {
	case isToken:
		params["tokens"], it.Needs = subject, []resource.Thing{account(subject), account(user)}
	case subject != "":
		params["users"], it.Needs = subject, []resource.Thing{account(subject)}
	default:
		params["groups"] = e.Values["group"]
	}
	// Proxmox drops the grants on a pool or storage with it.
	for _, kind := range []string{resource.ThingPool, resource.ThingStorage} {
		if name, below := strings.CutPrefix(at, "/"+kind+"/"); below {
			it.Needs = append(it.Needs, resource.Thing{Kind: kind, Name: name})
		}
	}
	write := func(kind string) func(proxmox.Params) (resource.Request, error) {
		return func(more proxmox.Params) (resource.Request, error) {
			maps.Copy(more, params)
			return resource.Request{Kind: kind, Write: proxmox.Put("/access/acl", more)}, c.guardGrant(e)
		}
	}
	it.Create, it.Update = write(declared.Create), write(declared.Update)
	it.Remove = func() (resource.Request, error) { return write(declared.Delete)(proxmox.Params{"delete": "1"}) }
	return it
}

// guardGrant refuses any change to a grant that reaches pvebox itself. Even a new
// one can take rights away, since it replaces what is inherited at its path.
func (c *Cluster) guardGrant(e intent.Entry) error {
	if subject := e.Values["userid"]; subject == c.ownUser() || subject == c.Plan.Proxmox.Identity {
		return errOwnAccess
	} else if subject != "" {
		return nil
	}
	accounts, err := c.Plan.Live.Accounts.Get(observe.None{})
	switch own := accounts[c.ownUser()]; {
	case err != nil:
		return resource.Unreadable(err)
	case own == nil:
		return fmt.Errorf("pvebox cannot tell whether it is in that group itself: %w", c.list.Lacks(seesAccounts[0][0], seesAccounts[0][1]))
	case slices.Contains(intent.SplitList(own["groups"]), e.Values["group"]):
		return fmt.Errorf("%s is in that group, and %w", c.ownUser(), errOwnAccess)
	}
	return nil
}

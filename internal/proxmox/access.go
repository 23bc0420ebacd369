package proxmox

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Index has the entries of a list by their names.
type Index map[string]Config

func readIndex(ctx context.Context, c *Client, path, key string, params Params) (Index, error) {
	entries, err := c.GetList(ctx, path, params)
	return lo.KeyBy(entries, func(e Config) string { return e[key] }), err
}

// StorageConfigs reads the storage that the credential may see.
func (c *Client) StorageConfigs(ctx context.Context) (Index, error) {
	return readIndex(ctx, c, "/storage", "storage", nil)
}

// Pools reads the pools that the credential may see.
func (c *Client) Pools(ctx context.Context) (Index, error) {
	return readIndex(ctx, c, "/pools", "poolid", nil)
}

// PoolMembers lists a pool's guests and storage, such as "qemu/101", sorted.
func (c *Client) PoolMembers(ctx context.Context, pool string) ([]string, error) {
	pools, err := get[[]struct{ Members []Config }](ctx, c, "/pools", Params{"poolid": pool})
	if err != nil || len(pools) == 0 {
		return nil, err
	}
	return column(pools[0].Members, "id"), nil
}

// Accounts reads the users that the credential may see, and their tokens as "user@realm!name".
func (c *Client) Accounts(ctx context.Context) (Index, error) {
	users, err := readIndex(ctx, c, "/access/users", "userid", Params{"full": "1"})
	accounts := Index{}
	for id, user := range users {
		var tokens []Config
		if accounts[id] = user; user["tokens"] != "" && json.Unmarshal([]byte(user["tokens"]), &tokens) != nil {
			return nil, &ReplyError{Method: http.MethodGet, Path: "/access/users", Reason: "a user's tokens are not a list"}
		}
		for _, token := range tokens {
			accounts[id+"!"+token["tokenid"]] = token
		}
	}
	return accounts, err
}

// Grants reads the ACL entries that the credential may see, as "path subject role".
// A group's name has no "@", so the subject tells its own type.
func (c *Client) Grants(ctx context.Context) (Index, error) {
	entries, err := c.GetList(ctx, "/access/acl", nil)
	return lo.KeyBy(entries, func(e Config) string { return e["path"] + " " + e["ugid"] + " " + e["roleid"] }), err
}

// CreateToken makes an API token, and returns its secret, which Proxmox shows this once.
func (c *Client) CreateToken(ctx context.Context, w Write) (model.Secret, error) {
	r := request{method: w.Method, path: w.Path, params: w.Params}
	reply, err := fetch[Config](ctx, c, r)
	if err == nil && reply["value"] == "" {
		err = r.badReply("it has no secret")
	}
	return model.NewSecret(reply["value"]), err
}

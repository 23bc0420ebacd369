package proxmox

import "context"

// Standing is who the client is to Proxmox, and what it may do there.
type Standing struct {
	Identity   string
	Version    Version
	Privileges Privileges
}

// Standing needs a login, but no privilege.
func (c *Client) Standing(ctx context.Context) (Standing, error) {
	privileges, err := readPrivileges(ctx, c)
	if err != nil {
		return Standing{}, err
	}
	version, err := readVersion(ctx, c)
	return Standing{Identity: c.account.identity(), Version: version, Privileges: privileges}, err
}

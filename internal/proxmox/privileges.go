package proxmox

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// Privileges maps an ACL path to the privileges held there, and each of those
// to whether it propagates.
type Privileges map[string]map[string]bool

// Has reports whether a privilege is held on a path, directly or from above.
// Proxmox leaves out a path where nothing is held, so a NoAccess on one object
// does not show: true is no proof that a list is complete.
func (p Privileges) Has(aclPath, privilege string) bool {
	at := path.Clean("/" + aclPath)
	if held, listed := p[at]; listed {
		_, ok := held[privilege]
		return ok
	}
	for at != "/" {
		at = path.Dir(at)
		// A listed path replaces what is above it, but a grant that does not
		// propagate has no say below.
		if propagates, ok := p[at][privilege]; propagates || !ok && p[at] != nil {
			return propagates
		}
	}
	return false
}

// seesGuests reports whether any guest could be listed.
func (p Privileges) seesGuests() bool {
	for at, held := range p {
		if _, ok := held["VM.Audit"]; ok && (at == "/" || strings.HasPrefix(at, "/vms") || strings.HasPrefix(at, "/pool")) {
			return true
		}
	}
	return false
}

// anywhere reports whether a privilege is held on any path.
func (p Privileges) anywhere(privilege string) bool {
	for _, held := range p {
		if _, ok := held[privilege]; ok {
			return true
		}
	}
	return false
}

// hasBelow reports whether one of the privileges reaches the objects under a path.
func (p Privileges) hasBelow(aclPath string, privileges ...string) bool {
	return slices.ContainsFunc(privileges, func(privilege string) bool { return p.Has(aclPath+"/*", privilege) })
}

func readPrivileges(ctx context.Context, c *Client) (Privileges, error) {
	reply, err := get[map[string]Config](ctx, c, "/access/permissions", nil)
	if err != nil {
		return nil, err
	}
	return lo.MapValues(reply, func(held Config, _ string) map[string]bool {
		return lo.MapValues(held, func(_, privilege string) bool { return held.Bool(privilege) })
	}), nil
}

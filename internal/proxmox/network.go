package proxmox

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/samber/lo"
)

// Network reads a node's interfaces, by name. They include what is only staged;
// staged is the diff of that, or empty. Bridges that the credential may not
// audit are left out in silence.
func (c *Client) Network(ctx context.Context, node string) (interfaces []NodeInterface, staged string, err error) {
	entries, err := fetch[[]Config](ctx, c, request{method: http.MethodGet, path: Path("nodes", node, "network"), changes: &staged})
	if err != nil {
		return nil, "", err
	}
	interfaces = lo.Map(entries, func(e Config, _ int) NodeInterface {
		return NodeInterface{Name: e["iface"], Type: e["type"], Options: e}
	})
	slices.SortFunc(interfaces, func(a, b NodeInterface) int { return cmp.Compare(a.Name, b.Name) })
	return interfaces, staged, nil
}

// DNS reads a node's resolver: search, and dns1 to dns3.
func (c *Client) DNS(ctx context.Context, node string) (Config, error) {
	return c.Get(ctx, Path("nodes", node, "dns"), nil)
}

// EditNetwork makes a write, given without its path, one to a node's network: to an
// interface, or with "" to the whole, which a Put applies and a Delete reverts.
//
// All users of a node stage into one file, which has no digest. So the write is
// sent only if the staged diff is still the one that the caller has seen.
func EditNetwork(w Write, node, iface, seen string) Write {
	w.Path, w.network = Path("nodes", node, "network"), &stagedNetwork{node, seen}
	if iface != "" {
		w.Path += Path(iface)
	}
	return w
}

type stagedNetwork struct{ node, diff string }

func (c *Client) checkStaged(ctx context.Context, seen *stagedNetwork) error {
	if seen == nil {
		return nil
	}
	_, staged, err := c.Network(ctx, seen.node)
	if err == nil && staged != seen.diff {
		return &Error{kind: StaleDigest, Message: "detected modified configuration of the node's network"}
	}
	return err
}

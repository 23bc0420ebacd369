package proxmox

import "context"

// revision makes a write's parameters from what a path has at the last moment.
type revision struct {
	path   string
	revise func(Config) (Params, error)
}

// Revised returns a write for a list that many edit, and that Proxmox replaces whole
// and guards with no digest. Just before it is sent, revise is given what the path has
// then, and returns the parameters, or nil to send nothing. Such writes take turns.
func (w Write) Revised(path string, revise func(now Config) (Params, error)) Write {
	w.revision = &revision{path, revise}
	return w
}

func (c *Client) submitRevised(ctx context.Context, w Write) (UPID, error) {
	c.revising.Lock()
	defer c.revising.Unlock()
	now, err := c.Get(ctx, w.revision.path, nil)
	if err != nil {
		return "", err
	}
	if w.Params, err = w.revision.revise(now); err != nil || w.Params == nil {
		return "", err
	}
	w.revision = nil
	return c.Submit(ctx, w)
}

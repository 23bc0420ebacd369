package netbox

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
)

// Preflight finds a missing permission to add or change before anything is written.
func (c *Client) Preflight(ctx context.Context, ops []*Op) error {
	wanted := map[*Model][]string{}
	var models []*Model
	for _, op := range ops {
		action := actions[methods[op.Verb]]
		if _, known := c.granted.Load(op.Model.Permission(action)); known || op.Verb == Delete {
			continue
		}
		if wanted[op.Model] == nil {
			models = append(models, op.Model)
		}
		wanted[op.Model] = append(wanted[op.Model], action)
	}
	failures := make([]error, len(models))
	var group sync.WaitGroup
	for i, m := range models {
		group.Go(func() { failures[i] = c.permits(ctx, m, wanted[m]) })
	}
	group.Wait()
	return cmp.Or(failures...)
}

func (c *Client) permits(ctx context.Context, m *Model, wanted []string) error {
	body, err := c.Do(ctx, Request{Method: http.MethodOptions, Model: m})
	if status := StatusOf(err); status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented {
		return nil // A proxy that drops OPTIONS: the writes will tell.
	} else if err != nil {
		return err
	}
	var reply struct {
		Name    string
		Actions struct{ POST, PUT json.RawMessage }
	}
	if err := json.Unmarshal(body, &reply); err != nil || reply.Name == "" {
		return nil //nolint:nilerr // Not NetBox's own answer: the writes will tell.
	}
	has := map[string]bool{"add": reply.Actions.POST != nil, "change": reply.Actions.PUT != nil}
	for action, ok := range has {
		if ok {
			c.granted.Store(m.Permission(action), true)
		}
	}
	for _, action := range wanted {
		if !has[action] {
			return &DeniedError{Model: m, Action: action}
		}
	}
	return nil
}

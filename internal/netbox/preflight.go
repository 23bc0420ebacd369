package netbox

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/samber/lo"
	"github.com/samber/lo/parallel"
)

// Preflight finds a missing permission to add or change before anything is written.
func (c *Client) Preflight(ctx context.Context, ops []*Op) error {
	action := func(op *Op, _ int) string { return actions[methods[op.Verb]] }
	unsure := lo.Filter(ops, func(op *Op, i int) bool {
		_, known := c.granted.Load(op.Model.Permission(action(op, i)))
		return !known && op.Verb != Delete
	})
	byModel := lo.PartitionBy(unsure, func(op *Op) *Model { return op.Model })
	return cmp.Or(parallel.Map(byModel, func(ops []*Op, _ int) error { return c.permits(ctx, ops[0].Model, lo.Map(ops, action)) })...)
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

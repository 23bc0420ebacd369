package netbox

import (
	"context"
	"net/http"
)

// Lacks returns those of some actions that the token may not take on a model. It
// changes nothing.
func (c *Client) Lacks(ctx context.Context, m *Model, actions []string) ([]string, error) {
	var lacking []string
	for _, action := range actions {
		switch err := c.probe(ctx, m, action); {
		case IsDenied(err):
			lacking = append(lacking, action)
		case err != nil:
			return nil, err
		}
	}
	return lacking, nil
}

func (c *Client) probe(ctx context.Context, m *Model, action string) error {
	switch action {
	case "view":
		_, err := c.Count(ctx, m, nil)
		return err
	case "delete":
		// NetBox reports no right to delete, but checks it before it looks for the row, and none has id 0.
		_, err := c.Do(ctx, Request{Method: http.MethodDelete, Model: m, Path: m.Path + "0/"})
		if StatusOf(err) == http.StatusNotFound {
			return nil
		}
		return err
	}
	if _, known := c.granted.Load(m.Permission(action)); known {
		return nil
	}
	return c.permits(ctx, m, []string{action})
}

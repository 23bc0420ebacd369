package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// ErrNoObject means that a cluster has nothing by a name.
var ErrNoObject = errors.New("no such object")

// Explain shows how each field of an object is merged. The name is its key, its
// VMID, or its name on either side.
func (e *Engine) Explain(ctx context.Context, label, name string) (*model.Explanation, error) {
	var explanation *model.Explanation
	err := e.with(ctx, label, Request{DryRun: true}, func(p *pass) error {
		if err := p.observe(ctx); err != nil {
			return err
		}
		if err := p.replan(ctx); err != nil {
			return err
		}
		o, err := find(p.plan.Objects, name)
		if err != nil {
			return err
		}
		p.orders.Explain = o.Key
		if err := p.makePlan(ctx); err != nil {
			return err
		}
		if o, err = find(p.plan.Objects, string(o.Key)); err != nil {
			return err
		}
		explanation = &model.Explanation{
			Cluster: label, ClusterName: p.estate.Called, Object: o.Object, Managed: o.Managed, Status: o.Status(), Message: o.Message(),
			Fields: append([]model.FieldExplained{}, o.Fields...),
		}
		return nil
	})
	return explanation, err
}

func find(objects []*resource.Object, name string) (*resource.Object, error) {
	for _, matches := range []func(*resource.Object) bool{
		func(o *resource.Object) bool { return strings.EqualFold(string(o.Key), name) },
		func(o *resource.Object) bool { return o.Key.ID() == name && o.Key.Kind() != model.KindRow },
		func(o *resource.Object) bool { return o.Row != nil && strings.EqualFold(o.Row.Ref().Name, name) },
		func(o *resource.Object) bool { return strings.EqualFold(o.Name, name) },
	} {
		found := slices.DeleteFunc(slices.Clone(objects), func(o *resource.Object) bool { return o.Key == resource.SharedKey || !matches(o) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("%q could be %s or %s; give one of those", name, found[0].Key, found[1].Key)
		}
	}
	return nil, fmt.Errorf("%w: %s", ErrNoObject, name)
}

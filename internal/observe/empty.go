package observe

import "context"

// EmptyNetBoxFacts are those of a NetBox that has no rows. They send no request.
func EmptyNetBoxFacts() *NetBoxFacts {
	f := NewNetBoxFacts(nil, nil)
	for _, l := range f.set {
		l.findNothing()
	}
	return f
}

func (l *Lookup[K, V]) findNothing() {
	l.fetch = func(_ context.Context, keys []K) ([]answer[V], error) { return make([]answer[V], len(keys)), nil }
}

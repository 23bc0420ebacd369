package observe

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// ErrPending is the answer to a question that has not been fetched yet. The plan
// that asked it is thrown away, so it may go on with any guess.
var ErrPending = errors.New("not read yet")

// Lookup is a table of facts that are read only when asked for.
type Lookup[K comparable, V any] struct {
	fetch  func(context.Context, []K) ([]answer[V], error)
	known  map[K]answer[V]
	wanted []K
}

type answer[V any] struct {
	value V
	err   error
}

// Get returns a fact, or why it could not be read.
func (l *Lookup[K, V]) Get(key K) (V, error) {
	a, ok := l.known[key]
	if !ok {
		a.err = ErrPending
		l.known[key], l.wanted = a, append(l.wanted, key)
	}
	return a.value, a.err
}

// Find is Get for facts without which a pass fails. While pending it returns the zero value.
func (l *Lookup[K, V]) Find(key K) V {
	value, _ := l.Get(key)
	return value
}

// Put enters a fact as if it had been fetched.
func (l *Lookup[K, V]) Put(key K, value V, err error) { l.known[key] = answer[V]{value, err} }

// Asked reports whether a fact has been asked for.
func (l *Lookup[K, V]) Asked(key K) bool {
	_, ok := l.known[key]
	return ok
}

// Set gives a fact that need not be read.
func (l *Lookup[K, V]) Set(key K, value V) { l.known[key] = answer[V]{value: value} }

func (l *Lookup[K, V]) waiting() bool { return len(l.wanted) > 0 }

func (l *Lookup[K, V]) reset() { l.known, l.wanted = map[K]answer[V]{}, nil }

func (l *Lookup[K, V]) fetchWanted(ctx context.Context) error {
	answers, err := l.fetch(ctx, l.wanted)
	if err != nil {
		l.reset()
		return err
	}
	for i, key := range l.wanted {
		l.known[key] = answers[i]
	}
	l.wanted = nil
	return nil
}

type lookup interface {
	waiting() bool
	reset()
	findNothing()
	fetchWanted(context.Context) error
	size() int
	// A twin is the same lookup in another pass.
	askAs(twin lookup)
	answersAs(twin lookup) bool
}

type set []lookup

func add[K comparable, V any](s *set, fetch func(context.Context, []K) ([]answer[V], error)) *Lookup[K, V] {
	l := &Lookup[K, V]{fetch: fetch}
	l.reset()
	*s = append(*s, l)
	return l
}

// each makes a lookup that reads one key at a time. A failure is that key's answer.
func each[K comparable, V any](s *set, read func(context.Context, K) (V, error)) *Lookup[K, V] {
	return add(s, func(ctx context.Context, keys []K) ([]answer[V], error) {
		answers := make([]answer[V], len(keys))
		var group errgroup.Group
		group.SetLimit(8)
		for i, key := range keys {
			group.Go(func() error {
				answers[i].value, answers[i].err = read(ctx, key)
				return ctx.Err()
			})
		}
		return answers, group.Wait()
	})
}

// bulk makes a lookup that reads all keys at once. A failure fails the pass.
func bulk[K comparable, V any](s *set, read func(context.Context, []K) (map[K]V, error)) *Lookup[K, V] {
	return add(s, func(ctx context.Context, keys []K) ([]answer[V], error) {
		found, err := read(ctx, keys)
		answers := make([]answer[V], len(keys))
		for i, key := range keys {
			answers[i].value = found[key]
		}
		return answers, err
	})
}

package observe

import (
	"context"
	"reflect"
)

// CanAskAgain reports whether a later pass could tell that each answer which planning
// had is still true. [Facts] are left out: they only inform.
func (e *Estate) CanAskAgain() bool {
	// NetBox's answers must be ones that are inherited. What is asked by a guest is of its snapshot alone.
	return e.Rows.Keep().set.size() == e.Rows.set.size() && e.Live.Fresh.size()+e.Live.Firewalls.size() == 0
}

// AnswersAs asks Proxmox all that an earlier pass did on demand, and reports whether it says the same.
func (e *Estate) AnswersAs(ctx context.Context, earlier *ProxmoxFacts) (bool, error) {
	for i, l := range e.Live.set {
		l.askAs(earlier.set[i])
	}
	if _, err := e.Fetch(ctx); err != nil {
		return false, err
	}
	for i, l := range e.Live.set {
		if !l.answersAs(earlier.set[i]) {
			// Or a question that no plan has any more would be asked for ever.
			e.Live.Outdate()
			return false, nil
		}
	}
	return true, nil
}

func (s set) size() (n int) {
	for _, l := range s {
		n += l.size()
	}
	return n
}

func (l *Lookup[K, V]) size() int { return len(l.known) }

func (l *Lookup[K, V]) askAs(twin lookup) {
	for key := range twin.(*Lookup[K, V]).known {
		l.Find(key)
	}
}

func (l *Lookup[K, V]) answersAs(twin lookup) bool {
	return reflect.DeepEqual(l.known, twin.(*Lookup[K, V]).known)
}

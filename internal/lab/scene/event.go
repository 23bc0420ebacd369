package scene

import (
	"sync"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// Event puts the steps of a story in order where they run side by side.
type Event struct {
	scene    *Scene
	once     sync.Once
	happened chan struct{}
}

// NewEvent returns an event that has not happened yet.
func (s *Scene) NewEvent() *Event { return &Event{scene: s, happened: make(chan struct{})} }

// Happen ends every wait for the event. It may be called more than once.
func (e *Event) Happen() { e.once.Do(func() { close(e.happened) }) }

// Await waits for the event or the story's end, and fails the story if neither
// comes. Its limit is no claim about speed.
func (e *Event) Await(what string) bool {
	t := e.scene.T
	t.Helper()
	select {
	case <-e.happened:
		return true
	case <-t.Context().Done():
	case <-time.After(3 * time.Minute):
		t.Errorf("gave up waiting until %s", what)
	}
	return false
}

// Beside runs a function beside the story, and returns what waits for its result.
func Beside[T any](s *Scene, run func() T) (result func() T) {
	var value T
	ended := s.NewEvent()
	go func() {
		defer ended.Happen()
		value = run()
	}()
	return func() T {
		s.T.Helper()
		if !ended.Await("the pass ends") {
			s.T.FailNow()
		}
		return value
	}
}

// StartPass starts a pass over each cluster, and returns what waits for their reports.
func (s *Scene) StartPass() (reports func() []*model.Report) {
	return Beside(s, func() []*model.Report { return s.Pass(s.T.Context(), engine.Request{}) })
}

package scenario

import (
	"sync"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// event puts the steps of a story in order where they run side by side.
type event struct {
	happened <-chan struct{}
	happen   func()
}

func newEvent() event {
	happened := make(chan struct{})
	return event{happened, sync.OnceFunc(func() { close(happened) })}
}

// await fails the story if the event does not come. Its limit is no claim about speed.
func (e event) await(s *scene.Scene, what string) bool {
	s.T.Helper()
	select {
	case <-e.happened:
		return true
	case <-s.T.Context().Done():
	case <-time.After(3 * time.Minute):
		s.T.Errorf("gave up waiting until %s", what)
	}
	return false
}

// startPass starts a pass over each cluster, and returns what waits for their reports.
func startPass(s *scene.Scene) func() []*model.Report {
	var reports []*model.Report
	ended := newEvent()
	go func() {
		defer ended.happen()
		reports = s.Pass(s.T.Context(), engine.Request{})
	}()
	return func() []*model.Report {
		s.T.Helper()
		if !ended.await(s, "the passes end") {
			s.T.FailNow()
		}
		return reports
	}
}

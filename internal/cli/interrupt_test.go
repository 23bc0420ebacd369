package cli

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/engine"
)

func TestAnInterruptedCommandIsLeftBehindOnlyIfItIsStuck(t *testing.T) {
	for _, c := range []struct {
		name string
		// The command ends so long after its start, and is interrupted after an hour.
		takes time.Duration
		want  error
	}{
		{"never interrupted", 50 * time.Minute, nil},
		{"ends once its requests are cut", time.Hour + engine.StopGrace + time.Second, nil},
		{"would be killed by a service manager", time.Hour + 30*time.Second, errStuck},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				interrupted, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				err := abandonIfStuck(interrupted.Done(), func() error { time.Sleep(c.takes); return nil })
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
				time.Sleep(c.takes)
			})
		})
	}
}

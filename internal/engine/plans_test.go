package engine_test

import (
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// Each plan costs as much as the cluster is large, so their number is what an edit costs the daemon.
func TestAnEditTakesFewPlans(t *testing.T) {
	s := startClusters(t, 1)
	s.Sync()
	s.NetBox.Tag(s.VM("vm0"), model.TagManaged)
	s.Sync()

	plans := 0
	e := newEngine(s, engine.Options{Resident: true, Progress: func(_, step string, _, _ int) {
		if step == "planning" {
			plans++
		}
	}})
	expectError(t, e.Pass(t.Context(), "c0", engine.Request{}), "")
	if plans != 1 {
		t.Errorf("a pass with nothing to do made %d plans, want 1", plans)
	}

	plans = 0
	s.NetBox.Patch(s.VM("vm0"), `{"memory": 4096}`)
	report := e.Pass(t.Context(), "c0", engine.Request{Woken: true})
	// Ahead of the pass, one before the push and one after it. In the pass, one from memory and one from what that has read again.
	if expectError(t, report, ""); len(report.Changes) != 1 || plans != 4 {
		t.Errorf("%d plans made the changes %v, want 4 and the one push", plans, report.Changes)
	}
}

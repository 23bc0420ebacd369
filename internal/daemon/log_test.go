package daemon

import (
	"log/slog"
	"strings"
	"testing"

	"pvebox/internal/model"
)

func TestOnlyNewsIsLogged(t *testing.T) {
	var out strings.Builder
	log, b := slog.New(slog.NewTextHandler(&out, nil)), newBoard()
	r := &model.Report{
		Changes: []model.Change{{Target: model.Proxmox, Fields: []model.FieldChange{{Name: "vcpus", Old: "2", New: "4"}}}},
		Holds:   []model.Hold{{Status: model.Conflict}}, Unread: []model.Unread{{What: "SDN"}}, Guard: &model.GuardHold{Hash: "abc"},
	}
	logPass(log, b.status, r)
	for _, want := range []string{"vcpus: 2 -> 4", "status=conflict", "what=SDN", "hash=abc", "pass finished"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &out)
		}
	}

	b.record(r)
	out.Reset()
	r.Changes = nil
	if logPass(log, b.status, r); out.Len() > 0 {
		t.Errorf("the same state was logged again:\n%s", &out)
	}
}

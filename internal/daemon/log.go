package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// logPass says what is new since the pass before. The same lines every minute
// would bury those that matter.
func logPass(log *slog.Logger, before ClusterStatus, r *model.Report) {
	logChanges(log, r)
	if r.Result() == model.ResultFailed {
		log.Error("pass failed", "error", r.Error)
		return
	}
	for _, h := range lo.Without(r.Holds, before.Holds...) {
		if !h.Status.Healthy() {
			log.Warn("held", "key", h.Key, "name", h.Name, "status", h.Status, "reason", strings.TrimSpace(h.Field+" "+h.Reason))
		}
	}
	for _, u := range lo.Without(r.Unread, before.Unread...) {
		log.Warn("not read", "what", u.What, "reason", u.Reason)
	}
	if r.Guard != nil && r.Guard.Hash != lo.FromPtr(before.Guard).Hash {
		log.Warn("a guard holds part of the plan", "reason", strings.Join(r.Guard.Reasons, "; "), "hash", r.Guard.Hash)
	}
	level := slog.LevelDebug
	if before.LastPass == nil || before.LastPass.Result != r.Result() || len(r.Changes) > 0 && !r.DryRun {
		level = slog.LevelInfo
	}
	log.Log(context.Background(), level, "pass finished", "result", r.Result(), "changes", len(r.Changes),
		"held", len(r.Holds), "dry_run", r.DryRun, "seconds", math.Round(r.Seconds*100)/100)
}

func logChanges(log *slog.Logger, r *model.Report) {
	if r.DryRun {
		return
	}
	for _, c := range r.Changes {
		// NetBox has a change log of its own.
		level, message := slog.LevelDebug, "mirrored"
		if c.Target == model.Proxmox {
			level, message = slog.LevelInfo, "pushed"
		}
		fields := lo.Map(c.Fields, func(f model.FieldChange, _ int) string {
			return fmt.Sprintf("%s: %.80s -> %.80s", f.Name, f.Old, f.New)
		})
		log.Log(context.Background(), level, message, "key", c.Key, "name", c.Name,
			"action", strings.TrimSpace(string(c.Action)+" "+c.Part), "fields", strings.Join(fields, "; "))
	}
}

package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"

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
	for _, h := range added(before.Holds, r.Holds) {
		if !h.Status.Healthy() {
			log.Warn("held", "key", h.Key, "name", h.Name, "status", h.Status, "reason", strings.TrimSpace(h.Field+" "+h.Reason))
		}
	}
	for _, u := range added(before.Unread, r.Unread) {
		log.Warn("not read", "what", u.What, "reason", u.Reason)
	}
	if r.Guard != nil && r.Guard.Hash != hashOf(before.Guard) {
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
		var fields []string
		for _, f := range c.Fields {
			fields = append(fields, fmt.Sprintf("%s: %.80s -> %.80s", f.Name, f.Old, f.New))
		}
		log.Log(context.Background(), level, message, "key", c.Key, "name", c.Name,
			"action", strings.TrimSpace(string(c.Action)+" "+c.Part), "fields", strings.Join(fields, "; "))
	}
}

func added[T comparable](before, after []T) (news []T) {
	known := make(map[T]bool, len(before))
	for _, item := range before {
		known[item] = true
	}
	for _, item := range after {
		if !known[item] {
			news = append(news, item)
		}
	}
	return news
}

package daemon

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"time"

	"pvebox/internal/model"
)

// How many rows of each list the page shows. The API has the rest.
const pageHolds, pageGuarded, pageRecent = 100, 100, 12

var (
	//go:embed page.html
	pageText string
	//go:embed style.css
	style []byte

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"relative": relative}).Parse(pageText))
)

type pageView struct {
	Status
	Notice string
	// Refresh is the number of seconds until the page loads again.
	Refresh  int
	Clusters []clusterView
}

type clusterView struct {
	ClusterStatus
	// Health is a word for the whole cluster, and Tone its colour.
	Health, Tone string
	Counts       []statusCount
	Holds        shortList[model.Hold]
	Concerns     []concern
	Quotas       []quotaView
	Guarded      shortList[model.Change]
	Recent       shortList[RecentChange]
}

type statusCount struct {
	Status model.Status
	Count  int
}

type shortList[T any] struct {
	Rows []T
	More int
}

func shorten[T any](rows []T, limit int) shortList[T] {
	shown := min(len(rows), limit)
	return shortList[T]{rows[:shown], len(rows) - shown}
}

func viewOf(c ClusterStatus) clusterView {
	rank := func(h model.Hold) int { return slices.Index(model.Statuses, h.Status) }
	holds := slices.SortedStableFunc(slices.Values(c.Holds), func(a, b model.Hold) int {
		return cmp.Or(rank(b)-rank(a), a.Key.Compare(b.Key))
	})
	v := clusterView{ClusterStatus: c, Holds: shorten(holds, pageHolds), Recent: shorten(c.Recent, pageRecent)}
	v.Concerns, v.Quotas = concernsOf(c.Facts, time.Now()), quotasOf(c.Tenants)
	if c.Guard != nil {
		v.Guarded = shorten(c.Guard.Changes, pageGuarded)
	}
	for _, status := range model.Statuses {
		total := 0
		for _, count := range c.Objects {
			if count.Status == status {
				total += count.Count
			}
		}
		if total > 0 {
			v.Counts = append(v.Counts, statusCount{status, total})
		}
	}
	v.Health, v.Tone = health(c, v.Concerns)
	return v
}

func health(c ClusterStatus, concerns []concern) (word, tone string) {
	switch {
	case c.LastPass == nil:
		return "starting", "waiting"
	case c.LastPass.Result == model.ResultFailed:
		return "failing", "failed"
	case c.Guard != nil || len(c.Unread) > 0 || slices.ContainsFunc(c.Holds, func(h model.Hold) bool { return !h.Status.Healthy() }),
		slices.ContainsFunc(concerns, func(c concern) bool { return c.Tone == "failed" }):
		return "needs attention", "drifted"
	case c.DryRun && c.LastPass.Changes > 0:
		return "changes planned", "waiting"
	}
	return "in sync", "synced"
}

// relative gives a time as "5 min ago" or "in 40 s", which needs no time zone.
func relative(t time.Time) string {
	gap := time.Until(t).Round(time.Second)
	var text string
	switch size := gap.Abs(); {
	case size < time.Second:
		return "now"
	case size < 2*time.Minute:
		text = fmt.Sprintf("%.0f s", size.Seconds())
	case size < 2*time.Hour:
		text = fmt.Sprintf("%.0f min", size.Minutes())
	case size < 48*time.Hour:
		text = fmt.Sprintf("%.0f h", size.Hours())
	default:
		text = fmt.Sprintf("%.0f days", size.Hours()/24)
	}
	if gap > 0 {
		return "in " + text
	}
	return text + " ago"
}

func (d *daemon) servePage(w http.ResponseWriter, _ *http.Request) { d.render(w, http.StatusOK, "") }

func (d *daemon) render(w http.ResponseWriter, status int, notice string) {
	view := pageView{Status: d.status(), Notice: notice, Refresh: 30}
	for _, c := range view.Status.Clusters {
		view.Clusters = append(view.Clusters, viewOf(c))
		if (c.Running || c.Queued) && notice == "" {
			view.Refresh = 3
		}
	}
	var page bytes.Buffer
	if err := pageTemplate.Execute(&page, view); err != nil {
		fail(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w)
}

func serveStyle(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "style.css", time.Time{}, bytes.NewReader(style))
}

// serveSyncForm is behind the page's buttons.
func (d *daemon) serveSyncForm(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		d.render(w, statusOfBody(err), "the form could not be read")
		return
	}
	if _, refused := d.queue(syncRequest{Cluster: r.FormValue("cluster"), Accept: r.FormValue("accept")}); refused != nil {
		d.render(w, refused.status, refused.message)
		return
	}
	// http.Redirect would make this absolute, and so lose a proxy's base path.
	w.Header().Set("Location", "./")
	w.WriteHeader(http.StatusSeeOther)
}

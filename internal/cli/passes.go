package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/samber/lo/parallel"

	"pvebox/internal/cli/render"
	"pvebox/internal/config"
	"pvebox/internal/daemon"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// The pause between two passes of a cluster that has work under way.
const firstPause, longestPause = 250 * time.Millisecond, 4 * time.Second

func (f *passFlags) request() engine.Request {
	accept := lo.Map(f.accept, func(hash string, _ int) string { return strings.ToLower(strings.TrimSpace(hash)) })
	return engine.Request{Only: f.only, OnDrift: f.onDrift, Accept: accept}
}

// eachCluster runs f for all clusters at once, and keeps their order.
func eachCluster[T any](clusters []config.Cluster, f func(label string) T) []T {
	return parallel.Map(clusters, func(c config.Cluster, _ int) T { return f(c.Label) })
}

// followUp repeats a pass while work is under way, and starts none after the
// timeout. Its report has the changes of all of them and the state of the last.
func followUp(ctx context.Context, timeout time.Duration, pass func() *model.Report) *model.Report {
	deadline := time.Now().Add(timeout)
	total := pass()
	for pause := firstPause; total.Unsettled && !total.DryRun && total.Error == ""; pause = min(2*pause, longestPause) {
		if time.Until(deadline) < pause {
			break
		}
		select {
		case <-ctx.Done():
			return total
		case <-time.After(pause):
		}
		next := *pass()
		next.Changes = append(slices.Clone(total.Changes), next.Changes...)
		next.Started, next.Seconds = total.Started, next.Started.Sub(total.Started).Seconds()+next.Seconds
		next.Adoption.Add(total.Adoption)
		total = &next
	}
	return total
}

type reportWriter func(io.Writer, []*model.Report, render.Options) error

// report prints the reports, and returns exitFailed if anything in them failed.
func (a *app) report(reports []*model.Report, o outputFlags, text reportWriter) (err error) {
	a.stderr.clear()
	if o.json() {
		err = render.JSON(a.stdout, daemon.Plan{Clusters: reports})
	} else {
		err = text(a.stdout, reports, a.style(o))
	}
	for _, r := range reports {
		if r.Error != "" {
			a.complain(r.Cluster + ": " + r.Error)
		}
		if err == nil && r.Result() != model.ResultOK {
			err = exitFailed
		}
	}
	return err
}

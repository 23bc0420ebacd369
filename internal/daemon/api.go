package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/samber/lo/parallel"

	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// planTimeout limits GET /api/v1/plan, which may wait for a running pass.
const planTimeout = 10 * time.Minute

// Plan is the reply of GET /api/v1/plan, and the JSON that the commands print.
type Plan struct {
	Clusters []*model.Report `json:"clusters"`
}

type syncRequest struct {
	Cluster string `json:"cluster"`
	Accept  string `json:"accept"`
}

type syncReply struct {
	Queued []string `json:"queued"`
}

// refusal is a request that cannot be met.
type refusal struct {
	status  int
	message string
}

func (d *daemon) serveStatus(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, d.status())
}

// pick returns the worker of one cluster, or for "" of all.
func (d *daemon) pick(cluster string) ([]*worker, *refusal) {
	all := d.current.Load().workers
	if cluster == "" {
		return slices.Clone(all), nil
	}
	if w, ok := lo.Find(all, func(w *worker) bool { return strings.EqualFold(w.Label, cluster) }); ok {
		return []*worker{w}, nil
	}
	labels := lo.Map(all, func(w *worker, _ int) string { return w.Label })
	return nil, &refusal{http.StatusNotFound, "there is no such cluster; " + model.Suggest(cluster, labels)}
}

func (d *daemon) servePlan(w http.ResponseWriter, r *http.Request) {
	workers, refused := d.pick(r.URL.Query().Get("cluster"))
	if refused != nil {
		fail(w, refused.status, refused.message)
		return
	}
	// Plans queued without limit would keep real passes waiting.
	if !d.planning.TryLock() {
		w.Header().Set("Retry-After", "5")
		fail(w, http.StatusTooManyRequests, "another plan is being made; try again shortly")
		return
	}
	defer d.planning.Unlock()
	ctx, cancel := context.WithTimeout(r.Context(), planTimeout)
	defer cancel()
	// A writer that has no deadlines has none to extend.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(planTimeout + time.Minute))

	reply(w, http.StatusOK, Plan{parallel.Map(workers, func(w *worker, _ int) *model.Report { return w.safely(ctx, engine.Request{DryRun: true}) })})
}

func (d *daemon) serveSync(w http.ResponseWriter, r *http.Request) {
	// A cluster in the query must not be missed, or the request would widen to all.
	req := syncRequest{Cluster: r.URL.Query().Get("cluster"), Accept: r.URL.Query().Get("accept")}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil && !errors.Is(err, io.EOF) {
		fail(w, statusOfBody(err), fmt.Sprintf(`the body must be empty, or JSON such as {"cluster": "NAME", "accept": "HASH"}: %v`, err))
		return
	}
	queued, refused := d.queue(req)
	if refused != nil {
		fail(w, refused.status, refused.message)
		return
	}
	reply(w, http.StatusAccepted, syncReply{queued})
}

func statusOfBody(err error) int {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusBadRequest
}

// queue asks for passes. A hash goes only to a cluster that holds that plan now.
func (d *daemon) queue(req syncRequest) (queued []string, refused *refusal) {
	workers, refused := d.pick(req.Cluster)
	if refused != nil {
		return nil, refused
	}
	var ask engine.Request
	if hash := strings.ToLower(strings.TrimSpace(req.Accept)); hash != "" {
		ask.Accept = []string{hash}
		workers = slices.DeleteFunc(workers, func(w *worker) bool { return lo.FromPtr(w.status().Guard).Hash != hash })
		if len(workers) == 0 {
			return nil, &refusal{http.StatusConflict, "no held plan has that hash; it may have changed since, so look at it again"}
		}
	}
	for _, w := range workers {
		if ask.Accept != nil {
			w.log.Info("held plan accepted", "hash", ask.Accept[0])
		}
		w.board.ask(ask)
		queued = append(queued, w.Label)
	}
	return queued, nil
}

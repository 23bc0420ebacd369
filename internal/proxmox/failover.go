package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"pvebox/internal/transport"
)

const (
	// entryCheckPath needs pveproxy, pvedaemon and the cluster's file system on the
	// node at the URL, and no other node.
	entryCheckPath    = "/cluster/status"
	entryCheckTimeout = 10 * time.Second
)

// endpoints are the cluster's URLs, and which of them last worked.
type endpoints struct {
	options *Options
	http    *http.Client
	account *account
	// entry is the index of the URL to try first.
	entry atomic.Int64
}

// send tries each URL in turn, from the one that last worked. A write
// moves on only if it surely never left.
func (e *endpoints) send(ctx context.Context, r request, who credentials) (json.RawMessage, error) {
	urls := e.options.URLs
	if len(urls) == 0 {
		return nil, errors.New("there is no URL for Proxmox; set PVEBOX_PROXMOX_URL")
	}
	var earlier []string
	for at := e.entry.Load(); ; at = e.after(at) {
		data, err := e.exchange(ctx, urls[at], r, who)
		if len(urls) > 1 && e.entryFailed(ctx, urls[at], r, who, err) {
			e.entry.CompareAndSwap(at, e.after(at))
			if len(earlier)+1 < len(urls) && (r.repeatable() || transport.Unsent(err)) {
				earlier = append(earlier, err.Error())
				continue
			}
			if len(earlier) > 0 {
				// Only the last error is wrapped: it alone says whether a write left.
				err = fmt.Errorf("%w (tried before: %s)", err, strings.Join(earlier, " | "))
			}
		}
		return data, err
	}
}

func (e *endpoints) after(entry int64) int64 { return (entry + 1) % int64(len(e.options.URLs)) }

// entryFailed reports whether an error is the fault of the node at a URL, so that
// another may do better. In doubt it asks that node something of its own. After a
// write it does not: the next read finds out.
func (e *endpoints) entryFailed(ctx context.Context, url string, r request, who credentials, err error) bool {
	verdict := blameFor(r, err)
	if verdict == blameUnclear && r.repeatable() && ctx.Err() == nil {
		check := request{method: http.MethodGet, path: entryCheckPath, limits: transport.Limits{Timeout: min(entryCheckTimeout, e.options.Timeout)}}
		_, err = e.exchange(ctx, url, check, who)
		verdict = blameFor(check, err)
	}
	return verdict == blameEntry && ctx.Err() == nil
}

// blame says whether the node at the URL is at fault for an error.
type blame int

const (
	blameOther blame = iota
	blameEntry
	blameUnclear
)

func blameFor(r request, err error) blame {
	_, lost := errors.AsType[*transport.Error](err)
	_, tooLarge := errors.AsType[*transport.TooLargeError](err)
	status := statusOf(err)
	unreachable := timedOut(err) || status == statusNodeUnreachable
	switch {
	case tooLarge, r.limits.Once && (unreachable || status == http.StatusInternalServerError), Moved(err):
		// A guest's agent is often silent, and a guest that has left is no failure.
		return blameOther
	case unreachable && r.node() != "":
		return blameUnclear
	case unreachable, lost, status == http.StatusBadGateway, status == http.StatusServiceUnavailable:
		return blameEntry
	case status != http.StatusInternalServerError:
		return blameOther
	case r.path == entryCheckPath, r.path == ticketPath:
		return blameEntry
	}
	return blameUnclear // Nearly every refusal is a 500.
}

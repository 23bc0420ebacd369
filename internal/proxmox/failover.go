package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"pvebox/internal/transport"
)

const (
	// entryCheckPath needs pveproxy, pvedaemon and the cluster's file system on the
	// node at the URL, and no other node.
	entryCheckPath    = "/cluster/status"
	entryCheckTimeout = 10 * time.Second
)

// failOver tries each URL in turn, from the one that last worked. A write
// moves on only if it surely never left.
func (c *Client) failOver(ctx context.Context, r request, who credentials) (json.RawMessage, error) {
	urls := c.options.URLs
	if len(urls) == 0 {
		return nil, errors.New("there is no URL for Proxmox; set PVEBOX_PROXMOX_URL")
	}
	var earlier []string
	for at := c.entry.Load(); ; at = c.after(at) {
		data, err := c.exchange(ctx, urls[at], r, who)
		if len(urls) > 1 && c.entryFailed(ctx, urls[at], r, who, err) {
			c.entry.CompareAndSwap(at, c.after(at))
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

func (c *Client) after(entry int64) int64 { return (entry + 1) % int64(len(c.options.URLs)) }

// entryFailed reports whether an error is the fault of the node at a URL, so that
// another may do better. In doubt it asks that node something of its own. After a
// write it does not: the next read finds out.
func (c *Client) entryFailed(ctx context.Context, url string, r request, who credentials, err error) bool {
	verdict := blameFor(r, err)
	if verdict == blameUnclear && r.repeatable() && ctx.Err() == nil {
		check := request{method: http.MethodGet, path: entryCheckPath, limits: transport.Limits{Timeout: min(entryCheckTimeout, c.options.Timeout)}}
		_, err = c.exchange(ctx, url, check, who)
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

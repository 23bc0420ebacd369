package netbox

import (
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
)

// OwnWrites tells this process's writes from people's, by the request ids that NetBox's events carry.
type OwnWrites struct {
	ids *lru.Cache[string, struct{}]
	// underWay counts those whose ids may not be in ids yet.
	underWay atomic.Int32
}

// Has reports whether a request id belongs to a recent one.
func (w *OwnWrites) Has(id string) bool { return id != "" && w.ids.Contains(id) }

// UnderWay reports whether one awaits its reply, which has its id.
func (w *OwnWrites) UnderWay() bool { return w.underWay.Load() > 0 }

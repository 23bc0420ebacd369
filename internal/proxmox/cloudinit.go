package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"pvebox/internal/transport"
)

// CloudInitState is how far cloud-init has come in a VM's present boot.
type CloudInitState int

// The states.
const (
	// AgentSilent means that nobody inside answers, as is so early in a boot.
	AgentSilent CloudInitState = iota
	CloudInitRunning
	CloudInitDone
	CloudInitFailed
)

// cloudInitResult is written as cloud-init ends. It is in memory, so unlike the
// marks under /var it cannot be left over from the template.
const cloudInitResult = "/run/cloud-init/result.json"

// CloudInit asks a VM's agent whether cloud-init has finished. It reads a file,
// and runs nothing in the guest.
func (c *Client) CloudInit(ctx context.Context, ref Ref) (CloudInitState, error) {
	data, err := c.do(ctx, request{
		method: http.MethodGet, path: ref.path("agent", "file-read"), params: Params{"file": cloudInitResult},
		limits: transport.Limits{Timeout: min(agentTimeout, c.options.Timeout), MaxReply: maxAgentReply, Once: true},
	})
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Status == http.StatusInternalServerError {
		switch {
		case strings.Contains(refusal.Message, "No such file"):
			return CloudInitRunning, nil
		case strings.Contains(refusal.Message, "not running"):
			return AgentSilent, nil
		}
	}
	if err != nil {
		return AgentSilent, err
	}
	var file struct{ Content string }
	var result struct {
		V1 *struct{ Errors []json.RawMessage }
	}
	switch whole := json.Unmarshal(data, &file) == nil && json.Unmarshal([]byte(file.Content), &result) == nil && result.V1 != nil; {
	case !whole:
		return CloudInitRunning, nil
	case len(result.V1.Errors) > 0:
		return CloudInitFailed, nil
	}
	return CloudInitDone, nil
}

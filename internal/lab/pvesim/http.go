package pvesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	apiRoot      = "/api2/json"
	jsonType     = "application/json;charset=UTF-8"
	refusalDelay = 3 * time.Second
)

// answer is a reply, ready to send.
type answer struct {
	status      int
	reason      string
	contentType string
	body        []byte
}

func (s *Sim) serveHTTP(entry string, w http.ResponseWriter, r *http.Request) {
	leave := s.traffic.enter()
	defer leave()
	c, err := readCall(r)
	c.entry = entry
	fault, latency := s.traffic.plan(c)

	var reply answer
	switch {
	case err != nil:
		reply = plainAnswer(asError(err))
	case fault == nil:
		reply = s.answer(c, r)
	default:
		if fault.carriedOut() {
			reply = s.answer(c, r)
		}
		reply, latency = fault.replace(reply), latency+fault.Delay
	}
	s.traffic.record(c, reply)

	if wait := latency + c.delay; wait > 0 {
		select {
		case <-time.After(wait):
		case <-r.Context().Done():
		case <-s.closed:
		}
	}
	leave() // before the client can answer the reply with another request
	reply.send(w)
}

// answer carries out a call, and encodes the result while the state is still locked.
func (s *Sim) answer(c *call, r *http.Request) answer {
	defer s.lock()()
	if n := s.node(c.entry); n == nil || !n.online() {
		return answer{}
	}
	data, err := s.dispatch(c, r)
	s.settleTasks()
	if err == nil {
		c.envelope["data"] = data
		return jsonAnswer(http.StatusOK, "", c.envelope)
	}
	refusal := asError(err)
	if refusal.Status == http.StatusUnauthorized {
		s.stall(c, refusalDelay)
		if c.route == nil || !c.route.public {
			return answer{status: refusal.Status, reason: refusal.Message}
		}
	}
	return errorAnswer(refusal)
}

// stall holds the reply back, if Proxmox's own waits are on.
func (s *Sim) stall(c *call, d time.Duration) {
	if s.spec.Delays {
		c.delay += d
	}
}

func errorAnswer(e *Error) answer {
	if e.Status >= StatusNoConnection {
		return answer{status: e.Status, reason: e.Message}
	}
	body := object{"data": nil, "message": e.Message + "\n"}
	if e.Problems != nil {
		body["errors"] = e.Problems
	}
	return jsonAnswer(e.Status, e.Message, body)
}

func plainAnswer(e *Error) answer {
	return answer{status: e.Status, reason: e.Message, contentType: "text/plain", body: []byte(e.Message)}
}

func jsonAnswer(status int, reason string, body object) answer {
	encoded, err := json.Marshal(body)
	if err != nil {
		return plainAnswer(asError(fmt.Errorf("the simulator cannot encode its reply: %w", err)))
	}
	return answer{status, reason, jsonType, encoded}
}

// send writes the answer. One without a status drops the connection.
func (a answer) send(w http.ResponseWriter) {
	if a.status != http.StatusOK && a.sendRaw(w) {
		return
	}
	if a.status == 0 {
		panic(http.ErrAbortHandler)
	}
	if a.contentType != "" {
		w.Header().Set("Content-Type", a.contentType)
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(a.body)))
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // a client that left is not the simulator's fault
}

// sendRaw writes the status line by hand, as net/http has no way to set a
// reason phrase. It closes the connection, as Proxmox does after any error.
func (a answer) sendRaw(w http.ResponseWriter) bool {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	defer conn.Close()
	if a.status == 0 {
		return true
	}
	var head strings.Builder
	fmt.Fprintf(&head, "HTTP/1.1 %d %s\r\n", a.status, cmp.Or(firstLine(a.reason), http.StatusText(a.status)))
	if a.contentType != "" {
		fmt.Fprintf(&head, "Content-Type: %s\r\n", a.contentType)
	}
	fmt.Fprintf(&head, "Content-Length: %d\r\nConnection: close\r\nServer: pve-api-daemon/3.0\r\n\r\n", len(a.body))
	_, _ = conn.Write(append([]byte(head.String()), a.body...))
	return true
}

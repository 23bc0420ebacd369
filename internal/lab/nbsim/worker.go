package nbsim

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"net/http"
	"strings"
	"sync"
	"time"
)

// delivery is one webhook request that is due.
type delivery struct {
	hook *row
	body string
}

// worker sends webhooks one at a time, in order, and once each. It has a
// goroutine only while there is something to send.
type worker struct {
	mu     sync.Mutex
	queue  []delivery
	busy   chan struct{} // closed when the queue has run empty
	cancel context.CancelFunc
	closed bool
}

func (w *worker) enqueue(d delivery) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.queue = append(w.queue, d)
	if w.busy == nil {
		ctx, cancel := context.WithCancel(context.Background())
		w.busy, w.cancel = make(chan struct{}), cancel
		go func() {
			defer cancel()
			for d, ok := w.take(); ok; d, ok = w.take() {
				d.send(ctx)
			}
		}()
	}
}

func (w *worker) take() (d delivery, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		close(w.busy)
		w.busy = nil
		return d, false
	}
	d, w.queue = w.queue[0], w.queue[1:]
	return d, true
}

func (w *worker) wait() {
	w.mu.Lock()
	busy := w.busy
	w.mu.Unlock()
	if busy != nil {
		<-busy
	}
}

func (w *worker) close() {
	w.mu.Lock()
	w.closed, w.queue = true, nil
	if w.cancel != nil {
		w.cancel()
	}
	w.mu.Unlock()
	w.wait()
}

var webhookClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// send makes the request. As in NetBox, a failure is not retried.
func (d delivery) send(ctx context.Context) {
	request, err := http.NewRequestWithContext(ctx, d.hook.text("http_method"), d.hook.text("payload_url"), strings.NewReader(d.body))
	if err != nil {
		return
	}
	request.Header.Set("Content-Type", d.hook.text("http_content_type"))
	for line := range strings.Lines(d.hook.text("additional_headers")) {
		if name, content, ok := strings.Cut(line, ":"); ok {
			request.Header.Set(strings.TrimSpace(name), strings.TrimSpace(content))
		}
	}
	if secret := d.hook.text("secret"); secret != "" {
		mac := hmac.New(sha512.New, []byte(secret))
		mac.Write([]byte(d.body))
		request.Header.Set("X-Hook-Signature", hex.EncodeToString(mac.Sum(nil)))
	}
	if response, err := webhookClient.Do(request); err == nil {
		_ = response.Body.Close()
	}
}

package daemon_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"
)

// browser drives one tab of headless Chromium over its DevTools pipe.
type browser struct {
	t       *testing.T
	out, in *os.File
	replies *bufio.Reader
	session string
	calls   int
}

func startBrowser(t *testing.T) *browser {
	childIn, out, err := os.Pipe()
	must(t, err)
	in, childOut, err := os.Pipe()
	must(t, err)
	// Not t.TempDir, which fails the test if a dying helper process still writes there.
	profile, err := os.MkdirTemp("", "pvebox-chromium-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(profile) })
	cmd := command("", nil, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--hide-scrollbars", "--log-level=3",
		"--user-data-dir="+profile, "--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	cmd.ExtraFiles = []*os.File{childIn, childOut}
	background(t, cmd)
	childIn.Close()
	childOut.Close()

	b := &browser{t: t, out: out, in: in, replies: bufio.NewReader(in)}
	tab := b.call("Target.createTarget", `{"url": "about:blank"}`)
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID)).SessionID
	return b
}

// result has the fields of every reply that these tests read.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
}

func (b *browser) try(method, params string) (result, error) {
	b.calls++
	message, err := json.Marshal(struct {
		ID      int             `json:"id"`
		Session string          `json:"sessionId,omitempty"`
		Method  string          `json:"method"`
		Params  json.RawMessage `json:"params"`
	}{b.calls, b.session, method, []byte(params)})
	must(b.t, err)
	_, err = b.out.Write(append(message, 0))
	must(b.t, err)
	must(b.t, b.in.SetReadDeadline(time.Now().Add(2*time.Minute)))
	for {
		text, err := b.replies.ReadBytes(0)
		must(b.t, err)
		var reply struct {
			ID     int
			Result result
			Error  *struct{ Message string }
		}
		must(b.t, json.Unmarshal(text[:len(text)-1], &reply))
		switch {
		case reply.ID != b.calls:
		case reply.Error != nil:
			return result{}, fmt.Errorf("%s: %s", method, reply.Error.Message)
		default:
			return reply.Result, nil
		}
	}
}

func (b *browser) call(method, params string) result {
	b.t.Helper()
	r, err := b.try(method, params)
	must(b.t, err)
	return r
}

// eval returns an expression's value as JSON, or "" while the page is loading.
func (b *browser) eval(expression string) string {
	r, _ := b.try("Runtime.evaluate", fmt.Sprintf(`{"expression": %q, "returnByValue": true}`, expression))
	return string(r.Result.Value)
}

func (b *browser) open(url string, width int, scheme string) {
	b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 600, "deviceScaleFactor": 1.5, "mobile": %t}`, width, width < 600))
	b.call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
	b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
	eventually(b.t, "the page has loaded", func() bool {
		return b.eval(`document.readyState == "complete" && document.title == "pvebox"`) == "true"
	})
}

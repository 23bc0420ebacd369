package daemon_test

import (
	"fmt"
	"testing"
)

func TestAPersonCanUseTheLabsPages(t *testing.T) {
	needs(t, "chromium")
	b := startBrowser(t)
	// Where a style sheet or script is missing, NetBox leaves the page for an error page.
	arrives := func(path string) {
		t.Helper()
		eventually(t, "a page has loaded after "+path, func() bool {
			return b.eval(`document.readyState == "complete" && location.protocol == "http:" && !window.left`) == "true"
		})
		if got := b.eval("location.pathname"); got != fmt.Sprintf("%q", path) {
			t.Fatalf("the browser is at %s, want %s", got, path)
		}
		if b.eval(`[...document.querySelectorAll("link[rel=stylesheet]")].every(link => link.sheet?.cssRules.length > 0)`) != "true" {
			t.Fatalf("a style sheet of %s is empty", path)
		}
	}

	const list = "/virtualization/virtual-machines/"
	b.call("Emulation.setDeviceMetricsOverride", `{"width": 1300, "height": 700, "deviceScaleFactor": 1, "mobile": false}`)
	b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, netboxURL+list))
	arrives("/login/")
	b.eval(fmt.Sprintf(`window.left = true; id_username.value = "lab"; id_password.value = %q; id_password.form.submit()`, labPassword(t)))
	arrives(list)
}

package daemon_test

import (
	"fmt"
	"net/http"
	"testing"

	"pvebox/internal/lab/pvesim"
)

// heldCluster loses both of its guests, which a guard holds, once the daemon has seen them.
func heldCluster(t *testing.T, name string) (c cluster, lose func()) {
	c = newCluster(t, name, "cache-01", "cache-02")
	return c, func() {
		for _, guest := range c.Guests() {
			must(t, c.Power(guest.VMID, pvesim.PowerOff))
			must(t, c.Destroy(guest.VMID))
		}
	}
}

func TestPageInChromium(t *testing.T) {
	needs(t, "chromium")
	const name, message = `<img src=x onerror=alert(1)>`, `<script>alert(2)</script><h6>refused</h6>`
	pve := newCluster(t, "page", name)
	held, lose := heldCluster(t, "page-held")
	s := serve(t, "", pve, held)
	pve.edit(t, 101, tagManaged)
	s.mustSync()
	pve.edit(t, 101, `{"memory": 4096}`)
	for _, method := range []string{http.MethodPut, http.MethodPost} {
		pve.Inject(pvesim.Fault{Method: method, Path: "/101/config", Times: -1, Status: http.StatusInternalServerError, Message: message})
	}
	lose()
	s.mustSync()

	b := startBrowser(t)
	backgrounds := map[string]bool{}
	for scheme, width := range map[string]int{"light": 1100, "dark": 360} {
		b.open(s.url, width, scheme)
		backgrounds[b.eval(`getComputedStyle(document.body).backgroundColor`)] = true
		for _, claim := range []string{
			fmt.Sprintf(`document.querySelector(".holds a").innerText == %q`, name),
			fmt.Sprintf(`document.querySelector(".holds a").href == "%s/virtualization/virtual-machines/%d/"`, netboxURL, pve.row(t, 101).ID),
			fmt.Sprintf(`document.querySelector(".holds").innerText.includes(%q)`, message),
			fmt.Sprintf(`document.querySelector(".concerns").innerText.includes("no backup") && document.querySelector(".concerns a").innerText == %q`, name),
			`document.querySelector(".concerns a").href == document.querySelector(".holds a").href`,
			`document.querySelector("img, script, h6") === null`,
			fmt.Sprintf(`document.documentElement.scrollWidth <= %d`, width),
			`performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`,
		} {
			if b.eval(claim) != "true" {
				t.Errorf("%s, %d px: not true: %s\nthe page reads %s", scheme, width, claim, b.eval("document.body.innerText"))
			}
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark look the same: %v", backgrounds)
	}

	b.eval(`document.querySelector("button.accept").click()`)
	eventually(t, "the held plan has gone through", func() bool {
		return s.metric(`pvebox_changes_total{action="orphan",cluster="page-held",kind="qemu",target="netbox"}`) == 2
	})
	b.open(s.url, 1100, "light")
	before := s.status().Clusters[1].LastPass.Started
	b.eval(`document.querySelectorAll(".title button")[1].click()`)
	eventually(t, `"Sync now" has brought a pass`, func() bool { return s.status().Clusters[1].LastPass.Started.After(before) })
}

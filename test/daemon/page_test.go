package daemon_test

import (
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"pvebox/internal/lab/pvesim"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the status page, such as docs/status-page.png")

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

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("-screenshots names no folder")
	}
	needs(t, "chromium")
	pve := newCluster(t, "fra1", "db-01", "mail-01", "web-01", "web-02", "web-03", "git", "dns-01", "dns-02")
	held, lose := heldCluster(t, "ams1")
	// A first pass outside the daemon keeps its rows out of the recent changes.
	for _, c := range []cluster{pve, held} {
		mustRun(t, "", c.variables(), binary, "sync", "--once")
	}
	for vmid := 101; vmid <= 104; vmid++ {
		pve.edit(t, vmid, tagManaged)
	}
	mustRun(t, "", pve.variables(), binary, "sync", "--once")
	pve.edit(t, 101, `{"vcpus": 4}`)
	pve.edit(t, 102, `{"memory": 8192}`)
	pve.edit(t, 103, `{"name": "shop-01"}`)
	must(t, pve.Set(102, pvesim.Options{"memory": "4096"}))
	must(t, pve.Set(106, pvesim.Options{"memory": "6144"}))
	lose()
	s := serve(t, "push: {on_drift: adopt}", pve, held)

	b := startBrowser(t)
	b.open(s.url, 1100, "light")
	b.screenshot(filepath.Join(*screenshots, "status-page.png"))
	b.open(s.url, 390, "dark")
	b.screenshot(filepath.Join(*screenshots, "status-page-phone.png"))
}

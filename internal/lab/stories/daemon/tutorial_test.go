package daemon_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// commandsOf joins the shell blocks of a page.
func commandsOf(page string) string {
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1) {
		script.WriteString(block[1])
	}
	return script.String()
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	needs(t, "dpkg-deb", "tar")
	must(t, lab("reset"))
	t.Cleanup(func() { must(t, lab("reset")) })
	pve, dir := newCluster(t, "tutorial", "db-01"), t.TempDir()
	pve.addTemplate(t)
	mustRun(t, dir, []string{"VERSION=v1.2.3", "ARCHES=" + runtime.GOARCH, "DIST=."}, filepath.Join(checkout, "deploy/package/dist.sh"))

	text, err := os.ReadFile(filepath.Join(checkout, "docs/tutorial.md"))
	must(t, err)
	page := strings.NewReplacer(
		"amd64", runtime.GOARCH, "https://netbox.example.net", netboxURL, "ADMIN-TOKEN", netboxToken,
		"https://pve1.example.net:8006", pve.URL(), "pvebox@pve!sync=SECRET", pve.Token(), "'FINGERPRINT'", pve.Fingerprints()[0],
	).Replace(string(text))
	mirroring, ordering, _ := strings.Cut(page, "## 5. Order a VM")
	mustRun(t, dir, nil, "bash", "-ec", commandsOf(mirroring))
	if got := pve.row(t, 101).Memory; got != 2048 {
		t.Errorf("the mirrored row has %d MiB", got)
	}

	prefix := create(t, "ipam/prefixes", `{"prefix": "10.0.40.0/24", "custom_fields": {"pvebox_gateway": "10.0.40.1"}}`)
	create(t, "virtualization/virtual-machines", `{"name": "first", "status": "staged", "tags": [{"name": "pvebox-managed"}],
		"cluster": {"name": "tutorial"}, "custom_fields": {"pvebox_template": %d, "pvebox_network": %d}}`, pve.row(t, 900).ID, prefix)
	variables := strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(mirroring, -1), "")
	out := mustRun(t, dir, nil, "bash", "-ec", variables+commandsOf(ordering))
	if g := pve.Guest(100); g.Status != "running" || g.Booted["name"] != "first" || g.Booted["ipconfig0"] != "ip=10.0.40.2/24,gw=10.0.40.1" {
		t.Errorf("the ordered VM is %s, and booted with %v, after:\n%s", g.Status, g.Booted, out)
	}
}

package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
)

// expectSync has a binary mirror a change, from a folder outside the checkout.
func expectSync(t *testing.T, pve cluster, program string) {
	t.Helper()
	memory := pve.Guest(101).Config["memory"] + "0"
	must(t, pve.Set(101, pvesim.Options{"memory": memory}))
	out := mustRun(t, t.TempDir(), pve.variables(), program, "sync", "--once")
	t.Logf("%s%s", mustRun(t, "", nil, program, "version"), out[strings.LastIndex(strings.TrimSpace(out), "\n")+1:])
	if got := fmt.Sprint(pve.row(t, 101).Memory); got != memory {
		t.Errorf("the row has %s MiB, want %s", got, memory)
	}
}

func TestArchiveAndDeb(t *testing.T) {
	needs(t, "dpkg-deb", "tar")
	pve, dir, arch := newCluster(t, "packages", "db-01"), t.TempDir(), runtime.GOARCH
	mustRun(t, dir, []string{"VERSION=v1.2.3", "ARCHES=" + arch, "DIST=."}, filepath.Join(checkout, "deploy/package/dist.sh"))
	mustRun(t, dir, nil, "sha256sum", "--check", "SHA256SUMS")
	mustRun(t, dir, nil, "tar", "-xf", "pvebox_1.2.3_linux_"+arch+".tar.gz")
	mustRun(t, dir, nil, "dpkg-deb", "--extract", "pvebox_1.2.3_"+arch+".deb", "deb")
	for _, program := range []string{"pvebox_1.2.3_linux_" + arch + "/pvebox", "deb/usr/bin/pvebox"} {
		program = filepath.Join(dir, program)
		expectSync(t, pve, program)
		if version := mustRun(t, dir, nil, program, "--version"); version != "pvebox 1.2.3\n" {
			t.Errorf("%s calls itself %q", program, version)
		}
	}
	mustRun(t, dir, nil, "bash", "-n", "deb/usr/share/bash-completion/completions/pvebox")
	mustRun(t, dir, pve.variables(), "deb/usr/bin/pvebox", "plan", "--exit-code", "--config", "deb/etc/pvebox/config.yaml")
}

func TestInstallFromAGitURL(t *testing.T) {
	skipIfShort(t)
	needs(t, "git")
	dir := t.TempDir()
	mustRun(t, dir, nil, "git", "clone", "--quiet", "file://"+checkout, "clone")
	mustRun(t, filepath.Join(dir, "clone"), []string{"GOBIN=" + dir}, "go", "install", "./cmd/pvebox")
	expectSync(t, newCluster(t, "clone", "db-01"), filepath.Join(dir, "pvebox"))
}

// The first stage's COPY and RUN lines are carried out here, without Docker.
func TestDockerfilesBuildCommand(t *testing.T) {
	needs(t)
	text, err := os.ReadFile(filepath.Join(checkout, "Dockerfile"))
	must(t, err)
	stage, _, _ := strings.Cut(string(text), "\nFROM scratch")
	dir := t.TempDir()
	for line := range strings.SplitSeq(stage, "\n") {
		switch instruction, rest, _ := strings.Cut(line, " "); instruction {
		case "COPY":
			paths := strings.Fields(rest)
			paths[len(paths)-1] = filepath.Join(dir, paths[len(paths)-1])
			mustRun(t, checkout, nil, append([]string{"cp", "-R"}, paths...)...)
			// As .dockerignore does.
			must(t, os.RemoveAll(filepath.Join(dir, "internal/lab")))
		case "RUN":
			mustRun(t, dir, []string{"TARGETARCH=" + runtime.GOARCH, "VERSION=image"}, "sh", "-c", rest)
		}
	}
	expectSync(t, newCluster(t, "image", "db-01"), filepath.Join(dir, "pvebox"))
}

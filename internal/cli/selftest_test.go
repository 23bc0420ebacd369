package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/selftest"
)

// proxmoxAlone is a cluster with the variables set to reach it, and none for NetBox.
func proxmoxAlone(t *testing.T) *pvesim.Sim {
	isolate(t)
	pve := startCluster(t, "olympus")
	t.Setenv("PVEBOX_PROXMOX_URL", pve.URL())
	t.Setenv("PVEBOX_PROXMOX_TOKEN", pve.Token())
	t.Setenv("PVEBOX_PROXMOX_FINGERPRINT", pve.Fingerprints()[0])
	return pve
}

const selftestLine = "selftest --node olympus1 --storage local-lvm"

func TestSelftestWritesNothingUnasked(t *testing.T) {
	pve := proxmoxAlone(t)
	for line, want := range map[string]outcome{
		"selftest":                                     {code: 2, stderr: "give --node and --storage"},
		"selftest --read-only --node olympus1":         {code: 2, stderr: "leave out --node"},
		"selftest --node olympus --storage local-lvm":  {code: 2, stderr: `did you mean "olympus1"`},
		"selftest --node olympus1 --storage local-lvn": {code: 2, stderr: `did you mean "local-lvm"`},
		selftestLine:                                   {code: 2, stdout: "+ build qemu/990000", stderr: "add --yes"},
		"selftest --read-only":                         {stdout: "0 skipped, 0 failed."},
	} {
		expect(t, line, want)
	}
	dry := t.TempDir() + "/dry.yaml"
	if err := os.WriteFile(dry, []byte("dry_run: true\nnetbox: {token_file: /no/such/file}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, selftestLine+" --yes --config "+dry, outcome{code: 2, stderr: "the config has dry_run"})
	if writes := pve.Writes(); len(writes) > 0 {
		t.Errorf("it wrote: %v", writes)
	}
}

func TestSelftestReportsAFailureWithoutNames(t *testing.T) {
	pve := proxmoxAlone(t)
	pve.FailNextTask("qmstart", "olympus1 (10.255.0.1) cannot activate local-lvm for db-01 as "+pve.Token())
	got := expect(t, selftestLine+" --yes --output json", outcome{code: 1, stdout: "cannot activate", stderr: "+ build qemu/990000"})
	var report selftest.Report
	if err := json.Unmarshal([]byte(got.stdout), &report); err != nil || report.OK || report.Count(selftest.Failed) != 1 || report.StorageType != "lvmthin" {
		t.Errorf("%v: %s", err, got.stdout)
	}
	_, secret, _ := strings.Cut(pve.Token(), "=")
	for _, private := range []string{"olympus", "10.255", "127.0", "local-lvm", "db-01", "pvebox@pve", secret} {
		if strings.Contains(got.stdout, private) {
			t.Errorf("the report has %s: %s", private, got.stdout)
		}
	}
}

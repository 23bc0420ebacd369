package scenario

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestTheSelftestLeavesNoTraceInTheNetBoxOfItsCluster(t *testing.T) {
	o := hosting(vm(100, "web"))
	o.Resident, o.Proxmox.Files = true, []pvesim.File{{VolID: "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"}}
	s := scene.Start(t, o)
	s.Sync()
	before := s.PVE.Dump()

	// The daemon passes while each guest runs, and when it has the mark of a destroy.
	var passes atomic.Int64
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.IsWrite() && (strings.HasSuffix(e.Path, "/resize") || e.Method == http.MethodDelete) {
			if r := s.Pass(context.Background(), engine.Request{})[0]; r.Error == "" {
				passes.Add(1)
			}
		}
		e.Pass()
	})
	got := s.Run("selftest", "--node", "pve1", "--storage", "local-lvm", "--yes")
	if got.Code != 0 || !strings.Contains(got.Stdout, "2 skipped, 0 failed") || passes.Load() != 6 {
		t.Errorf("exit %d, with %d passes: %s%s", got.Code, passes.Load(), got.Stdout, got.Stderr)
	}
	if s.ExpectNoWrites(model.NetBox); s.PVE.Dump() != before {
		t.Errorf("the cluster is not as it was:\n%s", s.PVE.Dump())
	}
}

func TestAVMIsBuiltWithNoMedium(t *testing.T) {
	s := scene.Start(t, hosting())
	s.Sync()
	s.Stage("netboot", `{"source": {"iso": "none"}, "storage": "local-lvm"}`)
	s.Sync()
	s.VM("netboot").Expect("status", "active")
	if config := s.PVE.Guest(100).Config; config["ide2"] != "none,media=cdrom" || config["boot"] != "order=scsi0;ide2;net0" {
		t.Error(config)
	}
}

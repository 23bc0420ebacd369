package scenario

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
)

func TestATokenExpiresWithItsUser(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	token, err := s.PVE.AddToken("auditor@pve!sync", pvesim.Grant{Role: "PVEAuditor"})
	s.Must(err)
	s.ProxmoxLogin = fmt.Sprintf("token: %q", token)
	s.Configure("")
	soon, later := time.Now().AddDate(0, 0, 5).Unix(), time.Now().AddDate(1, 0, 0).Unix()
	for _, c := range []struct{ user, token, want int64 }{{soon, 0, soon}, {soon, later, soon}, {later, soon, soon}, {0, later, later}, {0, 0, 0}} {
		for path, expire := range map[string]int64{"/access/users/auditor@pve": c.user, "/access/users/auditor@pve/token/sync": c.token} {
			_, err := s.PVE.Do(http.MethodPut, path, options{"expire": fmt.Sprint(expire)})
			s.Must(err)
		}
		file := filepath.Join(s.Dir, "pvebox.prom")
		expect(s, "the exit code", command(s, "sync", "--once", "--metrics-file", file).Code, 0)
		metrics, err := os.ReadFile(file)
		s.Must(err)
		var got float64
		for line := range strings.Lines(string(metrics)) {
			if strings.HasPrefix(line, "pvebox_token_expiry_timestamp_seconds") && strings.Contains(line, `side="proxmox"`) {
				got, err = strconv.ParseFloat(strings.Fields(line)[1], 64)
				s.Must(err)
			}
		}
		expect(s, fmt.Sprintf("the expiry for %+v", c), int64(got), c.want)
	}
}

package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim"
)

const pveSyncVersion = "0.2.4"

// installPVESync puts netbox-pve-sync in the user's cache, once, and returns its command.
func installPVESync(ctx context.Context) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	venv := filepath.Join(cache, "netbox-pve-sync-"+pveSyncVersion)
	path := filepath.Join(venv, "bin", "nbpxsync")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	for _, args := range [][]string{
		{"python3", "-m", "venv", "--clear", venv},
		{filepath.Join(venv, "bin", "pip"), "install", "--quiet", "netbox-pve-sync==" + pveSyncVersion},
	} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("install netbox-pve-sync, or leave it out with --peers-up-to 0: %w\n%s", err, tail(out))
		}
	}
	return path, nil
}

// runPeer runs another program on a stage of its own: once to fill NetBox, and then with nothing to do.
func (s *session) runPeer(ctx context.Context, size *Size, name string, passes *Passes, setUp func(*stage) (func(*Sample) error, error)) error {
	st, err := s.stage(ctx, size.Guests)
	if err != nil {
		return err
	}
	defer st.close()
	run, err := setUp(st)
	if err != nil {
		return fmt.Errorf("set up %s: %w", name, err)
	}
	first, err := st.once(ctx, run)
	if err == nil {
		err = st.expect(ctx, name, vms, size.Guests)
	}
	if err != nil {
		return err
	}
	passes.First = first
	s.note(size, name+", first pass", first)
	if passes.Unchanged, err = st.once(ctx, run); err == nil && passes.Unchanged.Wall < time.Minute {
		passes.Unchanged, err = st.median(ctx, repeats, run)
	}
	s.note(size, name+", unchanged", passes.Unchanged)
	return err
}

func (s *session) runPVESync(ctx context.Context, size *Size) error {
	return s.runPeer(ctx, size, "netbox-pve-sync", &size.PVESync, func(st *stage) (func(*Sample) error, error) {
		cluster, err := preparePVESync(ctx, st)
		user, rest, _ := strings.Cut(st.sim.Token(), "!")
		id, secret, _ := strings.Cut(rest, "=")
		return command(ctx, st.dir, []string{
			"PVE_API_HOST=" + strings.TrimPrefix(st.sim.URL(), "https://"), "PVE_API_USER=" + user, "PVE_API_TOKEN=" + id, "PVE_API_SECRET=" + secret,
			"NB_API_URL=" + st.proxy.URL, "NB_API_TOKEN=" + st.direct.token, "NB_CLUSTER_ID=" + cluster,
			// The requests library would let these override the choice not to verify the simulator's certificate.
			"REQUESTS_CA_BUNDLE=", "CURL_CA_BUNDLE=", "no_proxy=*",
		}, s.pveSync), err
	})
}

// preparePVESync makes the rows that netbox-pve-sync expects, and returns the cluster's id.
func preparePVESync(ctx context.Context, st *stage) (cluster string, err error) {
	create := func(list, body string) (id string) {
		if err == nil {
			id, err = st.direct.create(ctx, list, body)
		}
		return id
	}
	const named = `"name": "lab", "slug": "lab"`
	site, role := create(sites, "{"+named+"}"), create("dcim/device-roles/", "{"+named+"}")
	kind := create("dcim/device-types/", `{"model": "lab", "slug": "lab", "manufacturer": `+create("dcim/manufacturers/", "{"+named+"}")+"}")
	cluster = create(clusters, `{"name": "lab", "type": `+create("virtualization/cluster-types/", "{"+named+"}")+"}")
	for _, node := range st.sim.NodeNames() {
		create(devices, fmt.Sprintf(`{"name": %q, "site": %s, "role": %s, "device_type": %s, "cluster": %s}`, node, site, role, kind, cluster))
	}
	const vm = "virtualization.virtualmachine"
	for _, field := range [][3]string{
		{"autostart", "boolean", vm}, {"replicated", "boolean", vm}, {"ha", "boolean", vm},
		{"backup", "boolean", "virtualization.virtualdisk"}, {"dns_name", "text", "ipam.prefix"},
	} {
		create("extras/custom-fields/", fmt.Sprintf(`{"name": %q, "type": %q, "object_types": [%q]}`, field[0], field[1], field[2]))
	}
	return cluster, err
}

const ssotConfig = `logger: {level: 2, dest: ""}
netbox: {apiToken: %q, hostname: 127.0.0.1, port: %d, httpScheme: http, timeout: 600}
source:
  - {name: lab, type: proxmox, hostname: %s, port: %s, username: %q, password: %q, validateCert: false, hostSiteRelations: [".* = lab"]}
`

func (s *session) runSSOT(ctx context.Context, size *Size) error {
	return s.runPeer(ctx, size, "netbox-ssot", &size.SSOT, func(st *stage) (func(*Sample) error, error) {
		host, port, err := net.SplitHostPort(strings.TrimPrefix(st.sim.URL(), "https://"))
		if err != nil {
			return nil, err
		}
		// It reads config.yaml in the folder that it runs in.
		dir, err := os.MkdirTemp(st.dir, "ssot")
		if err != nil {
			return nil, err
		}
		config := fmt.Appendf(nil, ssotConfig, st.direct.token, st.proxy.Listener.Addr().(*net.TCPAddr).Port, host, port, pvesim.RootUser, pvesim.RootPassword)
		return command(ctx, dir, nil, s.SSOT), os.WriteFile(filepath.Join(dir, "config.yaml"), config, 0o600)
	})
}

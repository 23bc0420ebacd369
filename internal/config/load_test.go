package config

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v4"

	"pvebox/internal/model"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

// four returns the four variables, with some changed.
func four(changes env) env {
	e := env{
		"PVEBOX_NETBOX_URL": "https://netbox.example.net", "PVEBOX_NETBOX_TOKEN": "nbt_key.MARKER",
		"PVEBOX_PROXMOX_URL": "https://pve1.example.net:8006", "PVEBOX_PROXMOX_TOKEN": "sync@pve!nb=MARKER",
	}
	maps.Copy(e, changes)
	return e
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, text string, e env) (*Config, error) {
	t.Helper()
	return Load(Source{Path: write(t, filepath.Join(t.TempDir(), "pvebox.yaml"), text), Getenv: e.get})
}

func mustLoad(t *testing.T, text string, e env) *Config {
	t.Helper()
	cfg, err := load(t, text, e)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func fullText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var compare = cmp.Options{
	cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{}),
	cmp.Transformer("reveal", model.Secret.Reveal), cmp.Transformer("zone", (*time.Location).String),
}

func TestFourVariablesAreEnough(t *testing.T) {
	got, err := Load(Source{Getenv: four(nil).get})
	if err != nil {
		t.Fatal(err)
	}
	want := &Config{
		NetBox: NetBox{URL: "https://netbox.example.net", Token: model.NewSecret("nbt_key.MARKER"), Timeout: 2 * time.Minute},
		Daemon: Daemon{Listen: "127.0.0.1:9841"},
		Clusters: []Cluster{{
			Label: "pve1.example.net", Schedule: "@every 1m", Settings: model.DefaultSettings(),
			Proxmox: Proxmox{URLs: []string{"https://pve1.example.net:8006"}, Token: model.NewSecret("sync@pve!nb=MARKER"), Timeout: 30 * time.Second},
		}},
	}
	if diff := cmp.Diff(want, got, compare); diff != "" {
		t.Error(diff)
	}
}

func eastSettings() model.Settings {
	return model.Settings{
		Name:      "east",
		Placement: model.Placement{Site: "fra1", Tenant: "ops", Role: "server", Platform: "linux", VRF: "red", VLANGroup: "fra1-vlans"},
		Rules:     []model.Rule{{Match: model.Selector{Pools: []string{"db-*"}, Kinds: []string{"qemu"}}, Set: model.Placement{Role: "database"}}},
		Include:   []model.Selector{{Nodes: []string{"pve1", "pve2"}}},
		Exclude:   []model.Selector{{Tags: []string{"scratch"}}},
		Networks: model.Networks{
			Include: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
			Exclude: []netip.Prefix{netip.MustParsePrefix("10.9.0.0/16")},
		},
		Skip: []string{"device"},
		CustomFields: model.FieldDefaults{"virtualization.virtualmachine": {
			"owner": []byte(`"platform"`), "tier": []byte(`2`), "since": []byte(`"2024-01-31"`), "teams": []byte(`["a","b"]`),
		}},
		DryRun: true,
		Push: model.Push{
			Allow: []model.Permit{model.PermitConfigure, model.PermitReboot}, OnDrift: model.Adopt, DestroyAfter: 48 * time.Hour,
			RebootWindow: &model.Window{
				Text: "Sat,Sun 22:00-04:30 UTC", Days: []time.Weekday{time.Sunday, time.Saturday},
				From: 22 * time.Hour, To: 270 * time.Minute, Zone: time.UTC,
			},
		},
		Guards:     model.Guards{MaxChanged: 5, MaxChangedPercent: 50, MaxCreated: 6, MaxDestroyed: 1, MaxAdoptionEdits: 7, AcceptInNetBox: true},
		PruneAfter: 720 * time.Hour, ContextKey: "pve", TouchCloudInit: true,
		Secrets: model.Secrets{"ops": model.NewSecret("MARKER-ops")}, SecretsDir: "/var/lib/pvebox",
		Images: model.Images{"debian-12": "9000"}, ISOStorage: "local",
		FullPassInterval: time.Hour, AgentInterval: 5 * time.Minute, AgentIntervalGiven: true,
		Tenants: model.Tenants{"*": {Quota: model.Quota{model.Guests: 0}}, "team-a": {
			Quota: model.Quota{model.Guests: 20, model.VCPUs: 64, model.Memory: 128 << 10, model.Disk: 1536 << 10},
			Allow: []model.Permit{model.PermitConfigure, model.PermitPower}, Pools: []string{"team-a"}, Bridges: []string{"vmbr[01]"},
			Templates: []string{"debian-*"}, Secrets: []string{"ops"}, URLs: []string{"https://cloud.debian.org/images/*"}, Mappings: []string{"gpu"},
		}},
	}
}

func TestEverySettingCanBeSet(t *testing.T) {
	got := mustLoad(t, fullText(t), nil).Clusters[0].Settings
	if diff := cmp.Diff(eastSettings(), got, compare); diff != "" {
		t.Error(diff)
	}
	for field, value := range reflect.ValueOf(got).Fields() {
		if value.IsZero() {
			t.Errorf("no key in testdata/full.yaml sets Settings.%s", field.Name)
		}
	}
}

func TestClusterOverridesTheTopLevel(t *testing.T) {
	want := eastSettings()
	want.Name, want.DryRun, want.Placement.VRF, want.Include, want.PruneAfter = "", false, "", nil, 0
	want.Rules = append([]model.Rule{{
		Match: model.Selector{Networks: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}}, Set: model.Placement{VRF: "blue"},
	}}, want.Rules...)
	want.Exclude = append(want.Exclude, model.Selector{VMIDs: []model.VMIDRange{{From: 100, To: 100}, {From: 900, To: 999}}})
	want.Skip = []string{"device", "comments"}
	want.CustomFields["virtualization.virtualmachine"]["tier"] = []byte("3")
	want.Push.Allow, want.Push.RebootWindow, want.Guards.MaxCreated = nil, nil, 0
	want.Secrets["db"] = model.NewSecret("MARKER-db")

	got := mustLoad(t, fullText(t), nil).Clusters[1]
	if diff := cmp.Diff(want, got.Settings, compare); diff != "" {
		t.Error(diff)
	}
	if got.Label != "pve9.example.net" || got.Schedule != "CRON_TZ=Europe/Berlin 0 3 * * *" {
		t.Errorf("label %q, schedule %q", got.Label, got.Schedule)
	}
}

func asUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	text := fullText(t)
	want := mustLoad(t, text, nil)
	for name, variant := range map[string]string{
		"BOM and CRLF":     "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":           asUTF16(text),
		"UTF-16, then LF":  asUTF16(text) + "\n",
		"document markers": "---\n" + text + "---\n",
		"other spelling":   strings.NewReplacer("dry_run: true", "Dry-Run: Yes", "adopt\n", "ADOPT\n", "0A:0B", "0a:0b").Replace(text),
		"merge key":        strings.Replace(text, "guards: {max_changed: 5,", "guards: {<<: {max_changed: 5, max_created: 99},", 1),
	} {
		if diff := cmp.Diff(want, mustLoad(t, variant, nil), compare); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestProblemsComeTogetherWithTheirLines(t *testing.T) {
	_, err := load(t, `netbox:
  url: ftp://netbox
  tokn: MARKER
clusters:
  - name: a
    token: MARKER
    push:
      allow: [configure, powr]
    prune_after: 30
  - name: A
    url: pve2
    token_file: /no/such/file
    site: x
    site: y
exclude: [{}]
skip:
schedule: CRON_TZ=UTC
`, nil)
	want := []string{
		`1: netbox.token: is missing; it takes a NetBox API token`,
		`2: netbox.url: "ftp://netbox" is not an address such as https://netbox.example.net`,
		`3: netbox.tokn: unknown key; did you mean "token"?`,
		`5: clusters[0].urls: is missing; it takes a node's address, such as https://pve1.example.net:8006`,
		`6: clusters[0].token: must be user@realm!id=secret, but lacks "user@realm!id=" before the secret`,
		`8: clusters[0].push.allow[1]: "powr" is not known; did you mean "power"?`,
		`9: clusters[0].prune_after: "30" is not a duration such as 90s, 15m, 12h or 30d`,
		`10: clusters[1].name: clusters[0] is also called "A"; give each its own name`,
		`12: clusters[1].token_file: cannot read "/no/such/file": no such file or directory`,
		`14: clusters[1].site: is already set on line 13; keep one`,
		`15: exclude[0]: would match every guest; give it a name, vmid, node, pool, tag or kind`,
		`16: skip: has no value; write [] for none, or remove the key for the default`,
		`17: schedule: "CRON_TZ=UTC" is not a schedule: it names no time; write "@every 5m", or a cron line such as "*/5 * * * *"`,
	}
	var got []string
	for line := range strings.SplitSeq(fmt.Sprint(err), "\n") {
		_, rest, _ := strings.Cut(line, "pvebox.yaml:")
		got = append(got, rest)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadInputIsNamedAndNoSecretShown(t *testing.T) {
	const uuid = "12345678-90ab-cdef-1234-567890MARKER"
	for _, c := range []struct {
		text string
		env  env
		want string
	}{
		{"", env{"PVEBOX_PROXMOX_TOKEN": "MARKER"}, `PVEBOX_PROXMOX_TOKEN: must be user@realm!id=secret, but lacks "user@realm!id="`},
		{"", env{"PVEBOX_PROXMOX_TOKEN": "sync@pve=MARKER"}, `lacks "!id"`},
		{"", env{"PVEBOX_PROXMOX_TOKEN": "sync@pve!MARKER"}, `lacks "=secret"`},
		{"", env{"PVEBOX_PROXMOX_TOKEN": "sync!nb=MARKER"}, `lacks "@realm"`},
		{"", env{"PVEBOX_PROXMOX_TOKEN": "sync@pve!nb MARKER"}, "has a space"},
		{"", env{"PVEBOX_PROXMOX_TOKEN": ""}, "PVEBOX_PROXMOX_TOKEN: is not set"},
		{"", env{"PVEBOX_NETBOX_TOKEN": "sync@pve!nb=MARKER"}, "looks like a Proxmox token"},
		{"", env{"PVEBOX_NETBOX_TOKEN": "nbt_MARKER"}, "lacks the secret"},
		{"", env{"PVEBOX_NETBOX_TOKEN_FILE": "/x"}, "so is PVEBOX_NETBOX_TOKEN_FILE"},
		{"", env{"PVEBOX_NETBOX_TOKEN": "", "PVEBOX_NETBOX_TOKEN_FILE": "nbt_key.MARKER"}, "PVEBOX_NETBOX_TOKEN_FILE: cannot read this value"},
		{"", env{"PVEBOX_NETBOX_URL": "nbt_key.MARKER"}, "is not an address"},
		{"", env{"PVEBOX_NETBOX_URL": "https://me:MARKER@netbox"}, "holds a user or a token"},
		{"", env{"PVEBOX_PROXMOX_URL": "http://pve1:8006"}, "write https://"},
		{"", env{"PVEBOX_PROXMOX_FINGERPRINT": "AB:CD"}, "PVEBOX_PROXMOX_FINGERPRINT: is not a SHA-256"},
		{"", env{"PVEBOX_PROXMOX_INSECURE": "maybe"}, "is not true or false"},
		{"", env{"PVEBOX_PROXMOX_INSECURE": "1", "PVEBOX_PROXMOX_CA_FILE": "x"}, "keep one"},
		{"", env{"PVEBOX_NETBOX_CA_FILE": "testdata/full.yaml"}, "holds no certificate"},
		{"", env{"PVEBOX_SCHEDULE": uuid}, "is not a schedule"},
		{"netbox: {token:MARKER}", nil, "netbox.token...: unknown key"},
		{"secrets: {a: *MARKER}", nil, "not valid YAML"},
		{"secrets:\n  a: !MARKER", nil, "put quotes"},
		{"secrets: {a: {env: NOPE}}", nil, `the variable "NOPE" is not set`},
		{"secrets: {a: {env: A, value: MARKER}}", nil, "more than one way"},
		{"netbox: MARKER", nil, "must be a mapping"},
		{"schedule: @every 1m", nil, "put quotes"},
		{"site: a\n---\nsite: b", nil, ":3: a second YAML document"},
		{"clusters:\n- name: a\n\u00a0\u00a0site: b", nil, ":3: has a no-break space"},
		{"site:\u00a0a", nil, ":1: has a no-break space"},
		{"```yaml\nsite: a\n```", nil, ":1: has a Markdown fence"},
		{"prune_after: 0", nil, "at once or never"},
		{"prune_after: 6M", nil, "is not a duration"},
		{"guards: {max_created: -1}", nil, "0 or more"},
		{"include: [{kind: vm}]", nil, "use one of: qemu, lxc"},
		{"include: [{name: '[a'}]", nil, "shell pattern"},
		{"include: [{network: 10.0.0.0/8}]", nil, "networks.exclude"},
		{"rules: [{match: {name: a}}]", nil, "sets nothing"},
		{"rules: [{match: {network: 10.0.0.0/8}, set: {site: a}}]", nil, "only vrf"},
		{"rules: [{set: {tenant: {pool}}}]", nil, "put quotes"},
		{"rules: [{set: {role: '{pool}'}}]", nil, "only tenant takes {pool}"},
		{"custom_fields: {vm: {a: 1}}", nil, "is not an object type"},
		{"push: &a {<<: *a}", nil, "alias"},
		{"custom_fields: {dcim.device: {a: &a [*a, *a]}}", nil, "alias"},
		{strings.Repeat("#", maxFileSize+1), nil, "larger than 1 MiB"},
	} {
		_, err := load(t, c.text, four(c.env))
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(strings.ToUpper(got), "MARKER") || strings.Contains(got, "\n") {
			t.Errorf("%.40q %v:\n got %s\nwant one line with %s", c.text, c.env, got, c.want)
		}
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	cfg := mustLoad(t, fullText(t), nil)
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", cfg, cfg, cfg)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", cfg)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", cfg)
	if err := errors.Join(json.NewEncoder(&out).Encode(cfg), yaml.NewEncoder(&out).Encode(cfg)); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(out.String(), "MARKER") || !strings.Contains(out.String(), "[hidden]") {
		t.Errorf("printed:\n%s", &out)
	}
}

func TestTokenFileIsReadAgain(t *testing.T) {
	dir := t.TempDir()
	token := write(t, filepath.Join(dir, "token"), asUTF16("Bearer first\r\n"))
	path := write(t, filepath.Join(dir, "c.yaml"), "netbox: {token_file: token}")
	cfg, err := Load(Source{Path: path, Getenv: four(env{"PVEBOX_NETBOX_TOKEN": ""}).get})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ write, want string }{{"", "first"}, {"second\n", "second"}, {"nbt_half", "second"}} {
		write(t, token, step.write)
		if got := cfg.NetBox.Token.Reveal(); got != step.want {
			t.Errorf("after writing %q: got %q, want %q", step.write, got, step.want)
		}
	}
}

func TestVariablesWinOverTheFile(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	dir := t.TempDir()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	cfg := mustLoad(t, "netbox: {url: old, token_file: /gone}\nclusters: [{name: a, url: old, insecure: true}]", four(env{
		"PVEBOX_NETBOX_URL": "", "PVEBOX_NETBOX_URL_FILE": write(t, filepath.Join(dir, "url"), "new/api/\n"),
		"PVEBOX_PROXMOX_URL": `"pve1, pve2"`, "PVEBOX_PROXMOX_CA_FILE": write(t, filepath.Join(dir, "ca"), "\uFEFF"+string(ca)),
	}))
	pve := cfg.Clusters[0].Proxmox
	if got, want := fmt.Sprint(cfg.NetBox.URL, pve.URLs), "https://new[https://pve1:8006 https://pve2:8006]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if pve.Insecure || pve.RootCAs == nil {
		t.Error("the CA file did not replace insecure")
	}
}

func TestProxmoxVariablesNeverReachOneOfSeveralClusters(t *testing.T) {
	cfg := mustLoad(t, "clusters: [{url: 'h:1', token: a@b!c=d}, {url: 'h:2', token: a@b!c=e}]", four(nil))
	first := cfg.Clusters[0]
	if first.Proxmox.Token.Reveal() != "a@b!c=d" || first.Label != "h:1" || len(cfg.Warnings) != 1 {
		t.Errorf("label %q, warnings %q", first.Label, cfg.Warnings)
	}
}

func TestSchemaAgreesWithTheDecoder(t *testing.T) {
	schema, err := JSONSchema()
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		strings.Replace(fullText(t), "2024-01-31", "x", 1): true,
		"skip: device": true, "sight: a": false, "push: {allow: [powr]}": false, "dry_run: null": false, "clusters: [{listen: a}]": false,
	} {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, loadErr := load(t, text, four(nil))
		if err := resolved.Validate(document); (err == nil) != valid || (loadErr == nil) != valid {
			t.Errorf("%.30q: want valid = %v; schema: %v; load: %v", text, valid, err, loadErr)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{fullText(f), "", "a: &a [*a]", "push: &a {<<: [*a, *a]}", "schedule: TZ=", "clusters: [{url: '::1'}]", "\xff\xfea"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "file") {
			t.Skip("it could name any path on this machine")
		}
		cfg, err := load(t, text, four(nil))
		if err != nil {
			if problems, ok := errors.AsType[*Error](err); !ok || len(problems.Problems) == 0 {
				t.Fatalf("an error without problems: %v", err)
			}
			return
		}
		for _, c := range cfg.Clusters {
			if _, err := ParseSchedule(c.Schedule); err != nil || c.Label == "" || len(c.Proxmox.URLs) == 0 {
				t.Fatalf("accepted %+v (%v)", c, err)
			}
		}
	})
}

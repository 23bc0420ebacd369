package config

import "encoding/json"

// The types in this file are the config file's grammar. The decoder, the JSON
// Schema and the manual's tables derive from their tags. A nil pointer or list was not given.

type file struct {
	NetBox   netboxFile    `json:"netbox,omitempty" jsonschema:"How to reach NetBox."`
	Clusters []clusterFile `json:"clusters,omitempty" jsonschema:"The Proxmox clusters and standalone nodes."`

	Listen            address    `json:"listen,omitempty" jsonschema:"The daemon's address. A change takes a restart. Default: 127.0.0.1:9841."`
	AllowedHosts      []hostname `json:"allowed_hosts,omitempty" jsonschema:"DNS names by which the status page and the API may be reached."`
	APIToken          string     `json:"api_token,omitempty" jsonschema:"The token that the status page and the API ask for."`
	APITokenFile      string     `json:"api_token_file,omitempty" jsonschema:"A file that holds api_token."`
	APITokenEnv       string     `json:"api_token_env,omitempty" jsonschema:"A variable that holds api_token."`
	WebhookSecret     string     `json:"webhook_secret,omitempty" jsonschema:"The secret with which NetBox signs webhooks."`
	WebhookSecretFile string     `json:"webhook_secret_file,omitempty" jsonschema:"A file that holds webhook_secret."`
	WebhookSecretEnv  string     `json:"webhook_secret_env,omitempty" jsonschema:"A variable that holds webhook_secret."`

	Tenants tenantsFile `json:"tenants,omitempty" jsonschema:"What the rows of each tenant may ask for, by its name or slug; * stands for the others."`

	settingsFile
}

// accessFile has the keys that both sides share.
type accessFile struct {
	Token     string    `json:"token,omitempty" jsonschema:"The API token."`
	TokenFile string    `json:"token_file,omitempty" jsonschema:"A file that holds the API token. It is read again when it changes."`
	TokenEnv  string    `json:"token_env,omitempty" jsonschema:"A variable that holds the API token."`
	CAFile    string    `json:"ca_file,omitempty" jsonschema:"A file of CA certificates to trust, PEM or DER, in place of the system's."`
	Insecure  bool      `json:"insecure,omitempty" jsonschema:"Accept any certificate."`
	Timeout   *interval `json:"timeout,omitempty" jsonschema:"The limit for each request. Default: 2m for NetBox, 30s for Proxmox."`
}

type netboxFile struct {
	URL netboxURL `json:"url,omitempty" jsonschema:"NetBox's address, with any base path."`
	accessFile
}

type clusterFile struct {
	Name string       `json:"name,omitempty" jsonschema:"The cluster's name in NetBox. Default: Proxmox's own."`
	URL  []proxmoxURL `json:"url,omitempty" jsonschema:"The same as urls."`
	URLs []proxmoxURL `json:"urls,omitempty" jsonschema:"The addresses of the cluster's nodes, tried in order. The port defaults to 8006."`
	accessFile
	Username     string        `json:"username,omitempty" jsonschema:"A user@realm to log in as, in place of a token."`
	Password     string        `json:"password,omitempty" jsonschema:"That user's password."`
	PasswordFile string        `json:"password_file,omitempty" jsonschema:"A file that holds the password."`
	PasswordEnv  string        `json:"password_env,omitempty" jsonschema:"A variable that holds the password."`
	Fingerprint  []fingerprint `json:"fingerprint,omitempty" jsonschema:"The SHA-256 fingerprint of each node's certificate."`
	settingsFile
}

// settingsFile has the keys that are valid both at the top and in a cluster.
type settingsFile struct {
	Schedule schedule `json:"schedule,omitempty" jsonschema:"When the daemon runs a pass: a cron line, @hourly, @daily, or @every and an interval. Default: @every 1m."`
	DryRun   *bool    `json:"dry_run,omitempty" jsonschema:"Plan and measure, but write nothing."`
	placementFile
	Rules        []ruleFile     `json:"rules,omitempty" jsonschema:"Placement by match. For each value, the first match that sets it wins."`
	Include      []selectorFile `json:"include,omitempty" jsonschema:"Limit the pass to guests that match any entry."`
	Exclude      []selectorFile `json:"exclude,omitempty" jsonschema:"Leave out guests that match any entry."`
	Networks     networksFile   `json:"networks,omitempty" jsonschema:"Which addresses are mirrored."`
	Skip         []skippable    `json:"skip,omitempty" jsonschema:"Fields and kinds to leave alone."`
	CustomFields customFields   `json:"custom_fields,omitempty" jsonschema:"Values for your own required custom fields on new rows, by object type."`

	Push        pushFile        `json:"push,omitempty" jsonschema:"What may be written to Proxmox."`
	Guards      guardsFile      `json:"guards,omitempty" jsonschema:"The sizes above which part of a plan waits for a person."`
	PruneAfter  *retention      `json:"prune_after,omitempty" jsonschema:"How long an orphan's row is kept. Default: never deleted."`
	ContextKey  string          `json:"context_key,omitempty" jsonschema:"The config context key that holds intent. Default: proxmox."`
	CloudInit   cloudInitFile   `json:"cloud_init,omitempty" jsonschema:"The mirrored cloud-init row."`
	Secrets     secretsFile     `json:"secrets,omitempty" jsonschema:"What secret:NAME in a config context refers to."`
	SecretsDir  string          `json:"secrets_dir,omitempty" jsonschema:"Where the secret of a new Proxmox API token is saved."`
	Definitions definitionsFile `json:"definitions,omitempty" jsonschema:"How environment definitions are built."`

	FullPassInterval *duration `json:"full_pass_interval,omitempty" jsonschema:"How long the daemon trusts what it remembers of either side. Default: 15m."`
	AgentInterval    *duration `json:"agent_interval,omitempty" jsonschema:"How often the daemon asks an unchanged guest for its addresses. Default: 1m, or with Sys.Syslog, whenever it reads the guest."`
}

type placementFile struct {
	Site      *string `json:"site,omitempty" jsonschema:"A site's name or slug, for new devices."`
	Tenant    *string `json:"tenant,omitempty" jsonschema:"A tenant's name or slug. {pool} in it stands for the guest's pool."`
	Role      *string `json:"role,omitempty" jsonschema:"A role's name or slug."`
	Platform  *string `json:"platform,omitempty" jsonschema:"A platform's name or slug."`
	VRF       *string `json:"vrf,omitempty" jsonschema:"A VRF's name."`
	VLANGroup *string `json:"vlan_group,omitempty" jsonschema:"A VLAN group's name or slug."`
}

type ruleFile struct {
	Match selectorFile  `json:"match,omitempty" jsonschema:"The objects that the rule is for. Default: all."`
	Set   placementFile `json:"set" jsonschema:"Where their rows go."`
}

type selectorFile struct {
	Name    []pattern     `json:"name,omitempty" jsonschema:"Names or shell patterns, in any letter case."`
	VMID    []vmidRange   `json:"vmid,omitempty" jsonschema:"VMIDs, or ranges such as 100-199."`
	Node    []pattern     `json:"node,omitempty" jsonschema:"Node names or patterns."`
	Pool    []pattern     `json:"pool,omitempty" jsonschema:"Pool names or patterns."`
	Tag     []pattern     `json:"tag,omitempty" jsonschema:"Proxmox tags or patterns."`
	Kind    []kindPattern `json:"kind,omitempty" jsonschema:"qemu, lxc, qemu-template, lxc-template or node, or a pattern."`
	Network []network     `json:"network,omitempty" jsonschema:"In a rule that sets vrf: the networks whose addresses it is for."`
}

type networksFile struct {
	Include  []network `json:"include,omitempty" jsonschema:"Mirror only addresses in these networks."`
	Exclude  []network `json:"exclude,omitempty" jsonschema:"Mirror no address in these networks."`
	DNSNames *bool     `json:"dns_names,omitempty" jsonschema:"Give a guest's primary addresses its full name as their DNS name."`
}

// customFields maps an object type to the values of its custom fields.
type customFields map[string]customValues

type customValues map[string]json.RawMessage

type pushFile struct {
	Allow        []permit  `json:"allow,omitempty" jsonschema:"The kinds of change that may be pushed. Default: configure, power, create. An empty list makes a pure mirror."`
	OnDrift      policy    `json:"on_drift,omitempty" jsonschema:"What follows a change made in Proxmox to a managed object: revert, adopt or report. Default: revert."`
	DestroyAfter *duration `json:"destroy_after,omitempty" jsonschema:"How long a guest must be stopped and marked before it is destroyed. Default: 24h."`
	FinalBackup  string    `json:"final_backup,omitempty" jsonschema:"A storage. A guest is destroyed only once a backup to it has succeeded. It needs the word backup. Default: none."`
	RebootWindow *window   `json:"reboot_window,omitempty" jsonschema:"When guests may be restarted, such as: Sat,Sun 02:00-04:00 Europe/Berlin. Default: always."`
}

type guardsFile struct {
	MaxChanged        *int     `json:"max_changed,omitempty" jsonschema:"Guests that one pass may orphan, delete, stop, restart or reconfigure. Default: 10."`
	MaxChangedPercent *percent `json:"max_changed_percent,omitempty" jsonschema:"The same as a share of the guests. A plan is held when it passes both. Default: 25."`
	MaxCreated        *int     `json:"max_created,omitempty" jsonschema:"Guests that one pass may create. Default: 20."`
	MaxDestroyed      *int     `json:"max_destroyed,omitempty" jsonschema:"Guests that may be destroyed within an hour. Default: 3."`
	MaxAdoptionEdits  *int     `json:"max_adoption_edits,omitempty" jsonschema:"Adopted rows whose name, status or primary IP one pass may change. Default: 10."`
	AcceptInNetBox    *bool    `json:"accept_in_netbox,omitempty" jsonschema:"Let whoever may edit the cluster in NetBox accept a held plan there. Default: false."`
}

type cloudInitFile struct {
	Touch *bool `json:"touch,omitempty" jsonschema:"Move the row's synced time on every pass."`
}

type secretsFile map[string]secretFile

// secretFile is a secret's text, or a mapping that says where to find it.
type secretFile struct {
	Value string `json:"value,omitempty" jsonschema:"The secret itself."`
	File  string `json:"file,omitempty" jsonschema:"A file that holds it."`
	Env   string `json:"env,omitempty" jsonschema:"A variable that holds it."`
}

func (s *secretFile) shorthand(text string) { s.Value = text }

type definitionsFile struct {
	Images  imagesFile `json:"images,omitempty" jsonschema:"For each image name, a template's name or VMID."`
	Storage string     `json:"storage,omitempty" jsonschema:"The storage for the ISOs that carry cloud-init packages. Default: the node's first that holds ISOs."`
}

type imagesFile map[string]string

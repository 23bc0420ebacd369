netbox:
  url: https://netbox.example.net/netbox
  token: nbt_abcdefghijkl.MARKER-netbox
  timeout: 90s
listen: ":9841"
allowed_hosts: [pvebox.example.net]
api_token: MARKER-api
webhook_secret: MARKER-webhook
schedule: "@every 5m"
site: fra1
tenant: ops
role: server
platform: linux
vrf: red
vlan_group: fra1-vlans
rules:
  - match: {pool: "db-*", kind: qemu}
    set: {role: database}
include:
  - {node: [pve1, pve2]}
exclude:
  - {tag: scratch}
networks:
  include: [10.0.0.0/8]
  exclude: [10.9.0.0/16]
skip: [device]
custom_fields:
  virtualization.virtualmachine: {owner: platform, tier: 2, since: 2024-01-31, teams: [a, b]}
dry_run: true
push:
  allow: [configure, reboot]
  on_drift: adopt
  destroy_after: 2d
  reboot_window: Sat,Sun 22:00-04:30 UTC
guards: {max_changed: 5, max_changed_percent: 50, max_created: 6, max_destroyed: 1, max_adoption_edits: 7, accept_in_netbox: true}
prune_after: 30d
context_key: pve
cloud_init: {touch: true}
secrets:
  ops: MARKER-ops
secrets_dir: /var/lib/pvebox
definitions:
  images: {debian-12: 9000}
  storage: local
full_pass_interval: 1h
agent_interval: 5m
tenants:
  team-a:
    quota: {guests: 20, vcpus: 64, memory: 128GiB, disk: 1.5 TB}
    allow: [configure, power]
    pools: team-a
    storages: []
    bridges: ["vmbr[01]"]
    templates: ["debian-*"]
    secrets: [ops]
    urls: ["https://cloud.debian.org/images/*"]
    mappings: [gpu]
  "*": {quota: {guests: 0}}
clusters:
  - name: east
    urls: ["https://pve1.example.net:8006", "https://pve2.example.net:8006"]
    token: sync@pve!nb=MARKER-proxmox
    fingerprint: "00:01:02:03:04:05:06:07:08:09:0A:0B:0C:0D:0E:0F:10:11:12:13:14:15:16:17:18:19:1A:1B:1C:1D:1E:1F"
  - url: pve9.example.net
    username: root@pam
    password: MARKER-password
    insecure: true
    schedule: "CRON_TZ=Europe/Berlin 0 3 * * *"
    dry_run: false
    vrf: ""
    rules:
      - match: {network: 10.1.0.0/16}
        set: {vrf: blue}
    include: []
    exclude:
      - {vmid: [100, 900-999]}
    skip: [comments]
    custom_fields:
      virtualization.virtualmachine: {tier: 3}
    push: {allow: [], reboot_window: always}
    guards: {max_created: 0}
    prune_after: never
    secrets:
      db: {value: MARKER-db}

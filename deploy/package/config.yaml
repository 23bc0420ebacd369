# pvebox's config. docs/configuration.md lists every key.
# Take the "# " off the lines below and fill them in, then try: pvebox plan

# netbox:
#   url: https://netbox.example.net
#   token_file: netbox-token      # beside this file; root:pvebox, mode 0640
# clusters:
#   - name: prod
#     urls: [pve1.example.net, pve2.example.net]
#     token_file: proxmox-token   # user@realm!id=secret
#     ca_file: pve-root-ca.pem    # a copy of /etc/pve/pve-root-ca.pem
# schedule: "@every 1m"
# push:
#   allow: [configure, power, create]   # [] makes a pure mirror

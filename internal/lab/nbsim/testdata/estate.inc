# A site, a cluster with one node, and a VM with one interface.
site = POST dcim/sites/ {"name": "$u", "slug": "$u"}
  201 {"status": {"value": "active", "label": "Active"}}
maker = POST dcim/manufacturers/ {"name": "$u", "slug": "$u"}
  201
model = POST dcim/device-types/ {"manufacturer": $maker, "model": "$u", "slug": "$u"}
  201
role = POST dcim/device-roles/ {"name": "$u", "slug": "$u"}
  201
kind = POST virtualization/cluster-types/ {"name": "$u", "slug": "$u"}
  201
cluster = POST virtualization/clusters/ {"name": "$u", "type": {"slug": "$u"}}
  201 {"type": {"id": $kind}, "scope": null}
node = POST dcim/devices/ {"name": "pve1", "site": $site, "role": $role, "device_type": $model, "cluster": $cluster}
  201 {"cluster": {"id": $cluster}}
vrf = POST ipam/vrfs/ {"name": "$u"}
  201
vm = POST virtualization/virtual-machines/ {"name": "web", "cluster": $cluster, "device": $node, "vcpus": 2, "memory": 2048}
  201 {"vcpus": 2.0, "disk": null, "interface_count": 0, "local_context_data": null}
nic = POST virtualization/interfaces/ {"virtual_machine": $vm, "name": "net0"}
  201 {"virtual_machine": {"id": $vm, "name": "web"}, "mac_addresses": [], "enabled": true}

// Package nbsim is a stand-in for NetBox 4.2 to 4.7 that runs in process.
//
// It speaks NetBox's REST API with the same shapes, rules and refusals, so a test
// that talks only HTTP runs on it and on a real NetBox alike. Where the two
// differ, the stand-in is wrong. It imports none of the product's NetBox code.
//
//	nb, err := nbsim.Start(nbsim.Options{Version: "4.5", Plugin: true})
//	if err != nil { ... }
//	defer nb.Close()
//	// Point a client at nb.URL, with the header "Authorization: Token " + nb.Token.
//	nb.ClearLog()
//	// Run a pass that should be quiet.
//	if writes := nb.Writes(); len(writes) > 0 { ... }
//
// [New] gives the bare [http.Handler], to put behind TLS or a proxy that injects
// faults. There is no back door to the data: fill and inspect it over HTTP.
//
// # What it has
//
//   - dcim: regions, site-groups, sites, locations, rack-groups, racks, manufacturers, device-types,
//     interface-templates, device-roles, platforms, devices, interfaces, mac-addresses, cables
//   - virtualization: cluster-types, cluster-groups, clusters, virtual-machine-types,
//     virtual-machines, interfaces, virtual-disks
//   - ipam: vrfs, vlan-groups, vlans, prefixes and ip-ranges (with available-ips),
//     ip-addresses, services
//   - tenancy: tenants, contacts, contact-roles, contact-assignments
//   - extras: tags, custom-fields, custom-field-choice-sets, config-contexts,
//     config-context-profiles, journal-entries, webhooks, event-rules
//   - core: object-changes, jobs; users: users, groups, tokens, permissions
//   - status, authentication-check, and OPTIONS on every model
//   - with [Options.Plugin], under plugins/proxbox: vm-cloudinit, sync-state/virtual-machines
//
// NetBox's traps are here on purpose. Unknown filters and body keys are ignored.
// fields= also filters a write's input. Bulk writes fail in each version's own way.
// A write validates the whole row. Deletes cascade. A VM's last_updated ignores
// its disks and interfaces. A request line over 4094 bytes is a 400 in HTML, as from
// Gunicorn, and a query over about 1,700 is a 502, as from nginx with uWSGI.
//
// A change record can be filtered by related_object_type and related_object_id, but
// does not show them: an interface's VM is in its prechange_data or postchange_data.
//
// For a token with fewer rights, create a user, an object permission and a token
// through the API, as on a real NetBox. Constraints are enforced. The token's
// secret is in the reply to the POST, and 4.7 ignores one that the request proposes.
//
// # What it lacks
//
// Tenant groups, IPAM roles, owners and config templates read as
// null, and refuse any other value. Roles and platforms do not nest.
// Object types have no ids, so a filter that wants one refuses every value.
// Older releases have 4.7's counters, and mostly its wording.
// Only the common interface types exist. Webhooks ignore body_template. Messages
// are in English, and there are no web pages. Requests take turns, so nothing
// deadlocks and change ids commit in order; [Server.DuringNextPatch] stages the one
// race that loses data.
//
// # How it is built
//
// The models_*.go files are tables: each model's fields, the releases that have
// them, its constraints, filters and rules. The rest is one engine that knows no
// model. TestConformance runs the same requests here and, with
// PVEBOX_TEST_NETBOX=real, on a real NetBox, and compares the replies; add a case
// to a script in testdata. It runs on any release that the lab does; between the
// releases that were compared, the stand-in follows NetBox's source. Give it a lab
// of its own: for a moment, it has a config context that applies to a whole cluster
// and custom fields on every VM.
package nbsim

package setup

import (
	_ "embed"
	"strconv"
	"strings"

	"pvebox/internal/netbox"
)

// The templates are Jinja, which NetBox renders. What a person can type reaches them only as a number, or escaped.
var (
	//go:embed templates/proxmox.jinja
	findInProxmox string
	//go:embed templates/order.jinja
	orderURL string
)

// link is a button on a row's page.
type link struct {
	text string
	on   []*netbox.Model
	// prelude sets variables for the other two: when the button is shown, and where it leads.
	prelude, when string
	url           func() string
	leavesNetBox  bool
}

func (p *Plan) planLinks() {
	p.link("pvebox", link{
		text: "Order a VM like this", on: []*netbox.Model{netbox.VMs},
		when: "object.custom_field_data.get('" + netbox.FieldKind + "') and perms.virtualization.add_virtualmachine",
		url:  func() string { return strings.ReplaceAll(orderURL, "MANAGED_TAG", strconv.Itoa(p.managedTag.ID)) },
	})
	if len(p.options.Clusters) == 0 {
		p.note("the links to Proxmox are left out, as the config has no cluster")
		return
	}
	// A cluster's state has its name, and its label only if the daemon has several.
	urls := map[string]string{}
	for _, c := range p.options.Clusters {
		urls[c.Label] = c.Proxmox.URLs[0]
	}
	if only := p.options.Clusters[0]; len(urls) == 1 && only.Settings.Name == "" {
		if p.options.Hook.Daemon != "" {
			p.note("the links to Proxmox are left out, as they could not tell this daemon's cluster from the others'; give it its name in the config")
			return
		}
		urls = map[string]string{"*": only.Proxmox.URLs[0]}
	}
	// Each daemon has links of its own, which show only on the rows of its clusters.
	owner, prelude := p.options.Hook.Name(), "{%- set urls = "+string(jsonOf(urls))+" -%}\n"+findInProxmox
	p.link(owner, link{
		text: "Open in Proxmox", on: []*netbox.Model{netbox.VMs, netbox.Devices, netbox.Clusters}, leavesNetBox: true,
		prelude: prelude, when: "base and (vmid or is_node or is_cluster)",
		url: func() string {
			return "{{ base }}/{% if vmid %}#v1:0:={{ kind }}%2F{{ vmid }}{% elif is_node %}#v1:0:=node%2F{{ node }}{% endif %}"
		},
	})
	p.link(owner, link{
		text: "Console", on: []*netbox.Model{netbox.VMs}, leavesNetBox: true,
		prelude: prelude, when: "base and vmid and node and not is_template",
		url: func() string {
			return "{{ base }}/?console={{ 'lxc' if kind == 'lxc' else 'kvm' }}&novnc=1&vmid={{ vmid }}&node={{ node }}&resize=off"
		},
	})
}

func (p *Plan) link(owner string, l link) {
	name := owner + ": " + l.text
	p.want(wanted{model: netbox.CustomLinks, name: name, body: func() netbox.Body {
		return netbox.BodyOf(netbox.Attrs{
			"name": netbox.Text(name), "object_types": typesOf(l.on...), "new_window": netbox.Literal(strconv.FormatBool(l.leavesNetBox)),
			"link_text": netbox.Text("{#- " + netbox.SetupMark + ". -#}\n" + l.prelude + "{%- if " + l.when + " %}" + l.text + "{% endif %}"),
			"link_url":  netbox.Text(strings.TrimSpace(l.prelude + l.url())),
		})
	}})
}

package nocloud

import (
	"strconv"
	"strings"

	"pvebox/internal/proxmox"
)

// maxNICs is as many as a VM can have.
const maxNICs = 32

// nic is a NIC that has an ipconfig.
type nic struct {
	name, mac string
	settings  proxmox.Props
}

func (s Seed) nics() []nic {
	var nics []nic
	for i := range maxNICs {
		n := strconv.Itoa(i)
		mac, settings := proxmox.ParseNIC(s.Config["net"+n]).Get("macaddr"), s.Config["ipconfig"+n]
		if mac != "" && settings != "" {
			nics = append(nics, nic{"eth" + n, strings.ToLower(mac), proxmox.ParseProps(settings, "")})
		}
	}
	return nics
}

// networkData is cloud-init's network config, version 1, which every distribution renders.
type networkData struct {
	Version int      `yaml:"version"`
	Config  []device `yaml:"config"`
}

type device struct {
	Type    string   `yaml:"type"`
	Name    string   `yaml:"name,omitempty"`
	MAC     string   `yaml:"mac_address,omitempty"`
	Subnets []subnet `yaml:"subnets,omitempty"`
	// Servers and Search are for the type "nameserver".
	Servers []string `yaml:"address,omitempty"`
	Search  []string `yaml:"search,omitempty"`
}

type subnet struct {
	Type    string `yaml:"type"`
	Address string `yaml:"address,omitempty"`
	Gateway string `yaml:"gateway,omitempty"`
}

func (s Seed) network() networkData {
	data := networkData{Version: 1}
	for _, nic := range s.nics() {
		data.Config = append(data.Config, device{Type: "physical", Name: nic.name, MAC: nic.mac, Subnets: nic.subnets()})
	}
	if servers := words(s.Config["nameserver"]); len(servers) > 0 && len(data.Config) > 0 {
		data.Config = append(data.Config, device{Type: "nameserver", Servers: servers, Search: words(s.Config["searchdomain"])})
	}
	return data
}

func (n nic) subnets() []subnet {
	var subnets []subnet
	for _, family := range []struct{ suffix, dhcp string }{{"", "dhcp4"}, {"6", "dhcp6"}} {
		switch address := n.settings.Get("ip" + family.suffix); address {
		case "":
		case "dhcp":
			subnets = append(subnets, subnet{Type: family.dhcp})
		case "auto":
			subnets = append(subnets, subnet{Type: "ipv6_slaac"})
		default:
			subnets = append(subnets, subnet{"static" + family.suffix, address, n.settings.Get("gw" + family.suffix)})
		}
	}
	return subnets
}

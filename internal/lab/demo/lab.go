// Package demo starts both simulators with a generated estate, and walks the real
// program through its main jobs on them.
package demo

import (
	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// Options describes a lab.
type Options struct {
	Estate estate.Options
	// Proxmox is a major version, and NetBox the stand-in's, or "none".
	Proxmox int
	NetBox  string
}

// Lab is a simulated cluster, and a NetBox stand-in unless that was left out.
type Lab struct {
	proxmox *pvesim.Sim
	netbox  *nbsim.Server
}

// Start serves both on loopback.
func Start(o Options) (*Lab, error) {
	spec, err := estate.New(o.Estate)
	if err != nil {
		return nil, err
	}
	spec.Major, spec.DiscardRequests = o.Proxmox, true
	lab := &Lab{}
	if lab.proxmox, err = pvesim.Start(spec); err != nil || o.NetBox == "none" {
		return lab, err
	}
	if lab.netbox, err = nbsim.Start(nbsim.Options{Version: o.NetBox, NoLog: true}); err != nil {
		lab.proxmox.Close()
	}
	return lab, err
}

// Environment is the variables that point pvebox at the lab.
func (l *Lab) Environment() []string {
	variables := []string{
		"PVEBOX_PROXMOX_URL=" + l.proxmox.URL(),
		"PVEBOX_PROXMOX_TOKEN=" + l.proxmox.Token(),
		"PVEBOX_PROXMOX_FINGERPRINT=" + l.proxmox.Fingerprints()[0],
	}
	if l.netbox != nil {
		variables = append(variables, "PVEBOX_NETBOX_URL="+l.netbox.URL, "PVEBOX_NETBOX_TOKEN="+l.netbox.Token)
	}
	return variables
}

// Close stops both.
func (l *Lab) Close() {
	if l.proxmox.Close(); l.netbox != nil {
		l.netbox.Close()
	}
}

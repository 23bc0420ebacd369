// Package demo starts both simulators with a generated estate, and walks the real
// program through its main jobs on them.
package demo

import (
	"context"
	"errors"
	"time"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
)

// Options describes a lab.
type Options struct {
	Estate estate.Options
	// NetBox is the stand-in's version, or "none".
	NetBox string
}

// Lab is a simulated cluster, and a NetBox stand-in unless that was left out.
type Lab struct {
	proxmox *pvesim.Sim
	netbox  *nbsim.Server
	estate  estate.Options
	spec    pvesim.Spec
}

// Start serves both on loopback.
func Start(o Options) (*Lab, error) {
	o.Estate.Now = time.Now()
	spec, err := estate.New(o.Estate)
	if err != nil {
		return nil, err
	}
	spec.DiscardRequests = true
	lab := &Lab{estate: o.Estate, spec: spec}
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

// RunBackups runs the cluster's backup jobs on their schedules, until the context ends.
func (l *Lab) RunBackups(ctx context.Context) error {
	for from := l.estate.Now; ; {
		select {
		case <-ctx.Done():
			return nil
		case to := <-time.After(time.Minute):
			runs, err := l.estate.Runs(l.spec, from, to)
			for _, run := range runs {
				err = errors.Join(err, l.proxmox.RunBackup(run))
			}
			if from = to; err != nil {
				return err
			}
		}
	}
}

// Close stops both.
func (l *Lab) Close() {
	if l.proxmox.Close(); l.netbox != nil {
		l.netbox.Close()
	}
}

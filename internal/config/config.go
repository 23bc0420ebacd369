// Package config turns the environment and the config file into one validated
// Config.
//
// It accepts input as people write it, and reports every problem at once, each
// with its file, line and key. No message holds a credential. Start at [Load].
package config

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// Config is all that pvebox was told.
type Config struct {
	NetBox   NetBox
	Clusters []Cluster
	Daemon   Daemon
	// Warnings are about input that is valid but may not do what was meant.
	Warnings []string
}

// Daemon sets up the HTTP side of "pvebox sync".
type Daemon struct {
	// Listen is a host and port.
	Listen string
	// AllowedHosts are the lower-case names by which the page and the API may
	// be reached, besides localhost and IP addresses.
	AllowedHosts  []string
	APIToken      model.Secret
	WebhookSecret model.Secret
}

// NetBox says how to reach NetBox.
type NetBox = netbox.Options

// Cluster is one Proxmox cluster or standalone node.
type Cluster struct {
	// Label tells the cluster apart in flags, logs and metrics before it has
	// answered: its configured name, or else the host of its first URL.
	Label    string
	Proxmox  Proxmox
	Settings model.Settings
	// Schedule is a cron line or an "@every" interval that [ParseSchedule] accepts.
	Schedule string
}

// Proxmox says how to reach a cluster.
type Proxmox = proxmox.Access

// Package kinds is the registry: the one list of what pvebox keeps in agreement.
//
// The custom fields, the words of push.allow and skip, the privileges that doctor
// checks, the field reference and what uninstall removes all come from [All].
package kinds

import (
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// All lists the kinds. NetBox shows their custom fields in this order.
var All = []*resource.Kind{
	&cluster, &guest, &nic, &disk, &address, &vlan, &nodeNetwork, &nodeFiles, &storage, &access, &cloudInit, &ha, &replicas, &actions,
	&haState, &backups, &snapshots, &replication, &passthrough, &hardware, &storages, &platform,
	&backupJobs, // After backups, which finds out when the guest was born.
	&sdn,
	&order,
	&firewalls,
	&heldPlan,
}

// Permits lists every word of push.allow.
func Permits() []model.Permit {
	return lo.Uniq(gather(func(k *resource.Kind) []model.Permit { return k.Permits }))
}

// Skips lists every word of skip.
func Skips() (words []string) {
	for _, word := range gather(func(k *resource.Kind) []string { return k.SkipWords() }) {
		if !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

// Privileges is all that pvebox asks of Proxmox, the mirror's first.
func Privileges() []resource.Privilege {
	all := gather(func(k *resource.Kind) []resource.Privilege { return k.Privileges })
	slices.SortStableFunc(all, func(a, b resource.Privilege) int { return min(len(a.Words), 1) - min(len(b.Words), 1) })
	return all
}

// IsOwnField reports whether a custom field is pvebox's.
func IsOwnField(name string) bool { return resource.IsOwnField(All, name) }

func gather[T model.Permit | string | resource.Privilege](of func(*resource.Kind) []T) []T {
	var all []T
	for _, k := range All {
		all = slices.Concat(all, of(k))
	}
	return all
}

func words(permits ...model.Permit) []model.Permit { return permits }

func names[S ~string](values []S) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}

func on(models ...*netbox.Model) []*netbox.Model { return models }

const proxmoxGroup = "Proxmox"

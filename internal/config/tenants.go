package config

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

type tenantsFile map[string]tenantFile

type tenantFile struct {
	Quota     quotaFile    `json:"quota,omitempty" jsonschema:"The most that the tenant's guests may take, in all clusters together. Default: no limit."`
	Allow     []permit     `json:"allow,omitempty" jsonschema:"The words of push.allow that hold for the tenant. Default: all of them."`
	Pools     []pattern    `json:"pools,omitempty" jsonschema:"The pools that its guests may join. Default: none."`
	Storages  []pattern    `json:"storages,omitempty" jsonschema:"The storages that it may use. Default: any."`
	Bridges   []pattern    `json:"bridges,omitempty" jsonschema:"The bridges and vnets that it may use. Default: any."`
	Templates []pattern    `json:"templates,omitempty" jsonschema:"The templates, by name or VMID, and the ISOs and images that it may build from. Default: any that is not another tenant's."`
	Secrets   []pattern    `json:"secrets,omitempty" jsonschema:"The secrets that it may name. Default: none."`
	URLs      []urlPattern `json:"urls,omitempty" jsonschema:"What a node may download for it. Default: nothing."`
	Mappings  []pattern    `json:"mappings,omitempty" jsonschema:"The PCI mappings that it may pass through. Default: none."`

	BackupJobs []pattern `json:"backup_jobs,omitempty" jsonschema:"The backup jobs that its guests may join. Default: any that the cluster lists."`
}

type quotaFile struct {
	Guests *int  `json:"guests,omitempty" jsonschema:"VMs, containers and templates, running or not."`
	VCPUs  *int  `json:"vcpus,omitempty" jsonschema:"Their vCPUs."`
	Memory *size `json:"memory,omitempty" jsonschema:"Their memory, such as 128GiB."`
	Disk   *size `json:"disk,omitempty" jsonschema:"The size of their disks, such as 2TiB."`
}

// size is in MiB.
type size int64

var sizeForm = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?) *([MGTP])(?:i?B)?$`)

func (s *size) UnmarshalText(text []byte) error {
	if string(text) == "0" {
		return nil
	}
	if m := sizeForm.FindStringSubmatch(string(text)); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64)
		if n *= math.Pow(1024, float64(strings.Index("MGTP", strings.ToUpper(m[2])))); n < 1<<42 {
			*s = size(n)
			return nil
		}
	}
	return fmt.Errorf("%s is not a size with a unit, such as 512MiB, 128GiB or 1.5TiB", quote(string(text)))
}

// urlPattern is a pattern that can match a URL.
type urlPattern string

var urlForm = regexp.MustCompile(`^(\*|(https?|http\*|\*)://[^/@\s]+/\S+)$`)

func (u *urlPattern) UnmarshalText(text []byte) error {
	if !urlForm.Match(text) || new(pattern).UnmarshalText(text) != nil {
		return fmt.Errorf(`it is not a pattern with a scheme, a host and a path, such as "https://cloud.debian.org/images/*"`)
	}
	*u = urlPattern(text)
	return nil
}

func (l *loader) tenants(f tenantsFile) model.Tenants {
	if f == nil {
		if l.lines["tenants"] != 0 {
			l.fail("tenants", `has no entry; remove the key, or write {"*": {}} to give every tenant the default limits`)
		}
		return nil
	}
	tenants, seen := model.Tenants{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		switch key, twin := join("tenants", name), seen[strings.ToLower(name)]; {
		case name == "" || name != model.OtherTenants && strings.Contains(name, "*"):
			l.fail(key, `is no tenant's name or slug; only "*" alone stands for the other tenants`)
		case twin != "":
			l.fail(key, "is the same tenant as %s; keep one", quote(twin))
		}
		seen[strings.ToLower(name)], tenants[name] = name, f[name].limits()
	}
	return tenants
}

func (f tenantFile) limits() model.Limits {
	limits := model.Limits{
		Quota: model.Quota{}, Pools: patterns(f.Pools), Storages: patterns(f.Storages), Bridges: patterns(f.Bridges),
		Templates: patterns(f.Templates), Secrets: patterns(f.Secrets), URLs: patterns(f.URLs), Mappings: patterns(f.Mappings),
		BackupJobs: patterns(f.BackupJobs),
	}
	if f.Allow != nil {
		limits.Allow = lo.Map(f.Allow, func(word permit, _ int) model.Permit { return model.Permit(word) })
	}
	limit(limits.Quota, model.Guests, f.Quota.Guests)
	limit(limits.Quota, model.VCPUs, f.Quota.VCPUs)
	limit(limits.Quota, model.Memory, f.Quota.Memory)
	limit(limits.Quota, model.Disk, f.Quota.Disk)
	return limits
}

func limit[T int | size](quota model.Quota, measure model.Measure, given *T) {
	if given != nil {
		quota[measure] = int64(*given)
	}
}

// patterns keeps an empty list apart from one that was left out.
func patterns[T ~string](list []T) model.Patterns {
	if list == nil {
		return nil
	}
	return append(model.Patterns{}, model.Words(list)...)
}

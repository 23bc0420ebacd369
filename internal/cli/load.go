package cli

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// defaultConfigPath is where the packages put the config file.
const defaultConfigPath = "/etc/pvebox/config.yaml"

func (a *app) source() config.Source {
	if _, err := os.Stat(defaultConfigPath); a.configPath == "" && !errors.Is(err, fs.ErrNotExist) {
		return config.Source{Path: defaultConfigPath}
	}
	return config.Source{Path: a.configPath}
}

// loadClusters also picks the clusters that --cluster names.
func (a *app) loadClusters(names []string) (*config.Config, []config.Cluster, error) {
	cfg, err := a.load(a.source())
	if err != nil {
		return nil, nil, err
	}
	clusters, err := pickClusters(cfg, names)
	return cfg, clusters, err
}

// loadNetBox reads the config for a command that can do without Proxmox.
func (a *app) loadNetBox() (*config.Config, error) {
	source := a.source()
	source.ClustersOptional = true
	return a.load(source)
}

func (a *app) load(source config.Source) (*config.Config, error) {
	cfg, err := config.Load(source)
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings {
		a.log.Warn(warning)
	}
	return cfg, nil
}

// engine builds an engine that logs and, unless opts says otherwise, shows its
// progress on a terminal.
func (a *app) engine(cfg *config.Config, opts engine.Options) *engine.Engine {
	opts.Logger = a.log
	if opts.Progress == nil {
		opts.Progress = a.stderr.progress
	}
	return engine.New(cfg, opts)
}

// pickClusters returns the clusters that --cluster names, or else all. The
// engine still gets the whole config, as guests can move between clusters.
func pickClusters(cfg *config.Config, names []string) ([]config.Cluster, error) {
	labels := labelsOf(cfg)
	among := func(list []string, word string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, word) })
	}
	for _, name := range names {
		if !among(labels, name) {
			return nil, usagef("--cluster: the config has no cluster %q; %s", name, model.Suggest(name, labels))
		}
	}
	return slices.DeleteFunc(slices.Clone(cfg.Clusters), func(c config.Cluster) bool { return len(names) > 0 && !among(names, c.Label) }), nil
}

func labelsOf(cfg *config.Config) []string {
	return lo.Map(cfg.Clusters, func(c config.Cluster, _ int) string { return c.Label })
}

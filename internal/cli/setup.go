package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// defaultConfigPath is where the packages put the config file.
const defaultConfigPath = "/etc/pvebox/config.yaml"

// stopGrace is how long an interrupted pass may take to reach a safe point.
const stopGrace = 25 * time.Second

func (a *app) source() config.Source {
	if _, err := os.Stat(defaultConfigPath); a.configPath == "" && !errors.Is(err, fs.ErrNotExist) {
		return config.Source{Path: defaultConfigPath}
	}
	return config.Source{Path: a.configPath}
}

// load reads the config.
func (a *app) load() (*config.Config, error) { return a.loadFrom(a.source()) }

// loadNetBox reads the config for a command that can do without Proxmox.
func (a *app) loadNetBox() (*config.Config, error) {
	source := a.source()
	source.ClustersOptional = true
	return a.loadFrom(source)
}

func (a *app) loadFrom(source config.Source) (*config.Config, error) {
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
	opts.Logger, opts.Now = a.log, time.Now
	if opts.Progress == nil {
		opts.Progress = a.stderr.progress
	}
	return engine.New(cfg, opts)
}

// pickClusters returns the clusters that --cluster names, or else all. The
// engine still gets the whole config, as guests can move between clusters.
func pickClusters(cfg *config.Config, names []string) ([]config.Cluster, error) {
	var labels []string
	for _, c := range cfg.Clusters {
		labels = append(labels, c.Label)
	}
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

// interruptible returns a context that ends at the first SIGINT or SIGTERM.
// A second signal then ends the process at once.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, cancel)
	return ctx, cancel
}

// withGrace returns a context that ends stopGrace after its parent does.
func withGrace(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	context.AfterFunc(parent, func() { time.AfterFunc(stopGrace, cancel) })
	return ctx, cancel
}

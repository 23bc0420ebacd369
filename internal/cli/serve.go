package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/daemon"
	"pvebox/internal/definition/store"
	"pvebox/internal/engine"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

// serve is "pvebox sync" without --once.
func (f *syncFlags) serve(ctx context.Context, a *app) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	if err := a.startLog(slog.LevelInfo); err != nil {
		return err
	}

	// The daemon sees the picked clusters, and the engine the whole config.
	var whole *config.Config
	load := func() (*config.Config, error) {
		cfg, clusters, err := a.loadClusters(f.clusters)
		if err != nil {
			return nil, err
		}
		picked := *cfg
		whole, picked.Clusters = cfg, clusters
		return &picked, nil
	}
	cfg, err := load()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.Daemon.Listen)
	if err != nil {
		return fmt.Errorf("%w; is another pvebox running? If not, set PVEBOX_LISTEN to a free address", err)
	}
	return daemon.Run(ctx, listener, daemon.Options{
		Config: cfg, Load: load, Reload: reload, Logger: a.log, Metrics: metrics.New(Version()), Version: Version(),
		NewEngine: func(_ *config.Config, options engine.Options) daemon.Engine {
			return resident{a.engine(whole, options), f.only}
		},
	})
}

// resident is the engine as the daemon sees it.
type resident struct {
	*engine.Engine
	only []model.Key
}

func (r resident) Pass(ctx context.Context, cluster string, req engine.Request) *model.Report {
	req.Only = r.only
	return r.Engine.Pass(ctx, cluster, req)
}

func (r resident) Definitions() daemon.Definitions {
	return store.Store{NetBox: r.NetBox(), Now: time.Now}
}

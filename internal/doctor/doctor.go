// Package doctor checks that pvebox can do what its config asks, and words the
// fix for each fault. It changes nothing on either side.
//
// [Permissions] and the kinds' privileges are the only lists of what the two tokens need:
// the checks, the printed commands and the manual all come from them. Start at [Run].
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Level is how a check ended.
type Level string

// The levels. Only Failed keeps pvebox from doing what its config asks.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Failed  Level = "failed"
)

// Check is one finding.
type Check struct {
	Side model.Side `json:"side"`
	// Cluster is empty for what holds for all of NetBox.
	Cluster     string `json:"cluster,omitempty"`
	ClusterName string `json:"cluster_name,omitempty"`
	Name        string `json:"name"`
	Level       Level  `json:"level"`
	Detail      string `json:"detail"`
	// Missing names permissions or privileges.
	Missing []string `json:"missing,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// Commands carry out the fix, as root on a node.
	Commands []string `json:"commands,omitempty"`
}

// Report is all findings: NetBox's, then each cluster's.
type Report struct {
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

// Options says what to examine.
type Options struct {
	Config *config.Config
	// Clusters are those of the config that are checked.
	Clusters []config.Cluster
	// Plan runs a pass that writes nothing.
	Plan func(ctx context.Context, label string) *model.Report
	Now  time.Time
}

// Run makes all checks. One that depends on a failed one is left out.
func Run(ctx context.Context, o Options) Report {
	nb := &netBoxExam{findings: findings{side: model.NetBox, now: o.Now}, options: o, client: netbox.New(o.Config.NetBox)}
	clusters := make([]*clusterExam, len(o.Clusters))
	var all sync.WaitGroup
	all.Go(func() { nb.run(ctx) })
	for i, c := range o.Clusters {
		clusters[i] = &clusterExam{findings: findings{side: model.Proxmox, cluster: c.Label, now: o.Now}, config: c}
		all.Go(func() { clusters[i].run(ctx) })
	}
	all.Wait()

	checks := nb.checks
	for _, c := range clusters {
		if !nb.failed() && !c.failed() {
			c.findRow(ctx, nb)
			c.judgePlan(o.Plan(ctx, c.cluster))
		}
		for _, check := range c.checks {
			check.ClusterName = cmp.Or(c.config.Settings.Name, lo.FromPtr(c.snapshot).Name)
			checks = append(checks, check)
		}
	}
	return Report{OK: !slices.ContainsFunc(checks, isFailed), Checks: checks}
}

func isFailed(c Check) bool { return c.Level == Failed }

// findings collects the checks of one system.
type findings struct {
	side    model.Side
	cluster string
	now     time.Time
	checks  []Check
}

func (f *findings) add(c Check) {
	c.Side, c.Cluster = f.side, f.cluster
	f.checks = append(f.checks, c)
}

func (f *findings) say(level Level, name, detail, fix string) {
	f.add(Check{Name: name, Level: level, Detail: detail, Fix: fix})
}

// tell splits a message of the form "cause; what to do".
func (f *findings) tell(level Level, name, message string) {
	detail, fix, _ := strings.Cut(message, "; ")
	f.say(level, name, detail, fix)
}

func (f *findings) failed() bool { return slices.ContainsFunc(f.checks, isFailed) }

const expiryWarning = 14 * 24 * time.Hour

func (f *findings) checkExpiry(at time.Time) {
	if !at.IsZero() && at.Sub(f.now) < expiryWarning {
		f.say(Warning, "token", "it expires on "+at.Format(time.DateOnly), "extend it, or give pvebox a new one")
	}
}

func (f *findings) checkTLS(url string, insecure bool, fix string) {
	switch {
	case strings.HasPrefix(url, "http://"):
		f.say(Note, "tls", "the token travels unencrypted", "use https:// unless the server is on this machine")
	case insecure:
		f.say(Warning, "tls", "any certificate is accepted, so whoever is in between can read the token", fix)
	default:
		f.say(OK, "tls", "the certificate is verified", "")
	}
}

// some lists the first few of many names.
func some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

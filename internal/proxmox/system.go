package proxmox

import (
	"context"
	"time"
)

// systemRest is how long a VM that keeps running is not asked for its system again.
const systemRest = 15 * time.Minute

// System is what a VM's agent says that it runs. The guest's root can make it say anything.
type System struct {
	// ID, Name and Version are those of os-release. Variant is "server" on a Windows Server.
	ID, Name, Version, Variant string
}

type askedSystem struct {
	System
	at     time.Time
	uptime time.Duration
}

// System asks a VM's agent. It is zero if the agent will not say.
func (f Facts) System(ctx context.Context, g *Guest) (System, error) {
	known, now, life := &f.client.facts.systems, f.client.options.Now(), g.Config["smbios1"]
	// The listing's uptime lags, so a small fall is no restart.
	if last, ok := known.get(g.VMID, life); ok && now.Sub(last.at).Abs() < systemRest && g.Uptime > last.uptime+now.Sub(last.at)-time.Minute {
		return last.System, nil
	}
	reply, err := readFact[Config](ctx, f, g.Ref().path("agent", "get-osinfo"), nil)
	if err != nil && !guestsFault(err) {
		return System{}, err
	} else if !unanswered(err) {
		err = nil // An old agent lacks the command, and some have it turned off.
	}
	info := reply.object("result")
	system := System{ID: info["id"], Name: info["name"], Version: info["version-id"], Variant: info["variant-id"]}
	for _, text := range []*string{&system.ID, &system.Name, &system.Version, &system.Variant} {
		*text = oneLine(*text, maxLiveName)
	}
	known.put(g.VMID, life, askedSystem{system, now, g.Uptime})
	return system, err
}

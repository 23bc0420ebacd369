package proxmox

import (
	"errors"
	"regexp"
)

// Refusal is the kind of an [Error]. Proxmox gives nearly all of them the status
// 500, so they are told apart by whole sentences of its source, here and nowhere else.
type Refusal int

// The kinds of refusal.
const (
	// Unclassified is every other error. Sending the request again is of no use.
	Unclassified Refusal = iota
	// Locked means that a guest, a file, a storage or the cluster takes no write for now.
	Locked
	// StaleDigest means that the config changed since it was read.
	StaleDigest
	// NotOnNode means that the guest has migrated, or is gone.
	NotOnNode
	// Overtaken means that somebody else has just taken the VMID, or done what was asked.
	Overtaken
	// ShutdownIgnored means that the guest did not stop in time.
	ShutdownIgnored
	// ShutdownWhilePaused means that the VM could not be asked to stop.
	ShutdownWhilePaused
	// StorageCannot means that a volume's storage has no snapshots, or no templates.
	StorageCannot
)

// refusals is searched from the top.
var refusals = []struct {
	kind    Refusal
	pattern *regexp.Regexp
}{
	// A download's checksum fails in nearly the words of a stale digest.
	{Unclassified, regexp.MustCompile(`checksum mismatch: got`)},
	{StaleDigest, regexp.MustCompile(`checksum mis+match|detected modified configuration`)},
	{Locked, regexp.MustCompile(`(?i)\b(VM|CT)( \d+)? is locked \(|can't lock file.*got timeout|got lock (request )?timeout|no quorum|not quorate`)},
	{Locked, sdnLockPattern},
	{NotOnNode, regexp.MustCompile(`Configuration file '[^']*' does not exist|unable to find configuration file for`)},
	{Overtaken, regexp.MustCompile(`\b(VM|CT) \d+ already exists on node|^(VM|CT) \d+ (already|not) running$|` +
		`^unable to create VM \d+: config file already exists|^you can't convert a template to a template`)},
	{ShutdownIgnored, regexp.MustCompile(`^VM quit/powerdown failed|^container did not stop`)},
	{ShutdownWhilePaused, regexp.MustCompile(`^VM is paused - cannot shutdown`)},
	{StorageCannot, regexp.MustCompile(`(snapshot|Template) feature is not available`)},
}

// RefusalOf classifies Proxmox's refusal of a request, or a task's failure.
func RefusalOf(err error) Refusal {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return Unclassified
	}
	if e.kind != Unclassified {
		return e.kind
	}
	cause := e.Cause()
	for _, r := range refusals {
		if r.pattern.MatchString(cause) {
			return r.kind
		}
	}
	return Unclassified
}

// LostRace reports whether a request was refused since the guest has changed after
// it was read. Reading it again shows what is left to do.
func LostRace(err error) bool {
	kind := RefusalOf(err)
	return kind == StaleDigest || kind == NotOnNode || kind == Overtaken
}

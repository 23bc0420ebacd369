package proxmox

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// logLine is an entry of the cluster log. Its text holds the values that were set, so it is never kept or shown.
type logLine struct {
	lineID
	Msg scalar
}

// lineID names a line. Each node counts its own, from 1 again when its pmxcfs restarts.
type lineID struct{ Node, UID, Time scalar }

// logMark is the cluster log as a pass found it: one ring of some hundred lines, for all nodes.
type logMark struct {
	seen map[lineID]bool
	// newest is zero if the log was empty.
	newest lineID
	// last has each node's latest uid, even once its line has left the ring.
	last map[scalar]int64
}

// logNews is what the log has gained.
type logNews struct {
	// named has the time of the latest line about each guest.
	named map[int]time.Time
	// complete is false if lines may have been lost.
	complete bool
	// busy is true if any is about a guest or a task, as those of logins are not.
	busy bool
}

// readLog returns the log's end, and what it has gained since an earlier one, which may be nil.
func readLog(ctx context.Context, c *Client, since *logMark) (*logMark, logNews, error) {
	lines, err := readFact[[]logLine](ctx, c.Facts(), "/cluster/log", Params{"max": "5000"})
	if err != nil {
		return nil, logNews{}, err
	}
	mark, news := since.advance(lines)
	return mark, news, nil
}

// advance takes the log's lines, newest first.
func (m *logMark) advance(lines []logLine) (*logMark, logNews) {
	news := logNews{named: map[int]time.Time{}, complete: m != nil}
	m = cmp.Or(m, &logMark{})
	next := &logMark{seen: make(map[lineID]bool, len(lines)), last: map[scalar]int64{}}
	maps.Copy(next.last, m.last)
	for _, line := range lines {
		next.seen[line.lineID], next.newest = true, cmp.Or(next.newest, line.lineID)
	}
	// While the ring has the line that was newest, it has all that came after.
	overlaps := next.seen[m.newest]
	news.complete = news.complete && (overlaps || len(m.seen) == 0 && len(lines) < fewLines)
	for _, line := range slices.Backward(lines) {
		if m.seen[line.lineID] {
			continue
		}
		// The earlier lines of a quiet node may have left the ring before the first look.
		if last, known := next.last[line.Node]; line.UID.int() != last+1 && (known || !overlaps) {
			news.complete = false
		}
		next.last[line.Node] = line.UID.int()
		news.busy = news.busy || namingLine.MatchString(string(line.Msg))
		for _, vmid := range guestsIn(string(line.Msg)) {
			news.named[vmid] = unixTime(line.Time.int())
		}
	}
	return next, news
}

// fewLines fit into the ring however long they are.
const fewLines = 30

// A task's id may name two guests, as that of a disk which changes hands does.
var namingLine = regexp.MustCompile(`^(?:starting|end) task UPID:(?:[^:]*:){5}([^:]*):|^[a-z ]*\b(?:VM|CT) (\d+)`)

// guestsIn lists the VMIDs that a line may be about. One too many costs only a request.
func guestsIn(text string) []int {
	m := namingLine.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	if vmid, err := strconv.Atoi(m[2]); err == nil {
		return []int{vmid}
	}
	return numbersIn(m[1])
}

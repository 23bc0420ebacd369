package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// logRing is how many bytes of lines pmxcfs shows: its ring, less the room for the next line.
	logRing    = 128<<10 - maxLogLine
	maxLogLine = 4096
	// logHeader is the size of a line without its texts.
	logHeader = 48
)

// clusterLog is the one ring in which pmxcfs keeps the lines of all nodes.
type clusterLog struct {
	lines []logLine // oldest first
	size  int
	// counted has each node's last uid, and newest its last line that was let in.
	counted map[*node]int
	newest  map[string]logLine
}

type logLine struct {
	node, user, text string
	uid              int
	time             int64
}

func (l logLine) size() int {
	return (min(logHeader+len(l.node)+len(l.user)+len("pvedaemon")+len(l.text), maxLogLine) + 7) &^ 7
}

// addLine adds a line. One that seems no newer than its node's last is taken for a repeat, and dropped.
func (s *Sim) addLine(n *node, user, text string) {
	log := &s.log
	if log.counted == nil {
		log.counted, log.newest = map[*node]int{}, map[string]logLine{}
	}
	log.counted[n]++
	line := logLine{node: n.Name, user: user, text: text, uid: log.counted[n], time: s.now().Unix()}
	if last := log.newest[n.Name]; line.time < last.time || line.time == last.time && line.uid <= last.uid {
		return
	}
	log.newest[n.Name], log.lines, log.size = line, append(log.lines, line), log.size+line.size()
	for log.size > logRing {
		log.size, log.lines = log.size-log.lines[0].size(), log.lines[1:]
	}
}

// logUpdate writes the line that comes before a VM's config is saved. A container gets none.
func (s *Sim) logUpdate(c *call, g *guest) {
	var words []string
	for _, key := range c.sent.without("digest", "background_delay").keys() {
		value := c.sent[key]
		if key == "cipassword" {
			value = "<hidden>"
		}
		words = append(words, "-"+key, value)
	}
	s.addLine(g.node, c.user, fmt.Sprintf("update VM %d: %s", g.vmid, strings.Join(words, " ")))
}

// LogIn adds the lines of some logins on the first node. A few thousand push all others out of the cluster log.
func (s *Sim) LogIn(times int) {
	defer s.lock()()
	for range times {
		s.logLogin(s.nodes[0], RootUser)
	}
}

func (s *Sim) logLogin(n *node, user string) {
	s.addLine(n, RootUser, "successful auth for user '"+user+"'")
}

// RestartClusterService restarts a node's pmxcfs, as a boot does too. It counts its lines
// from 1 again, and gets the earlier ones back only from another node.
func (s *Sim) RestartClusterService(name string) error {
	defer s.lock()()
	n := s.node(name)
	if n == nil {
		return fmt.Errorf("there is no node %q", name)
	}
	s.restartLog(n)
	return nil
}

func (s *Sim) restartLog(n *node) {
	if delete(s.log.counted, n); len(s.nodes) == 1 {
		s.log = clusterLog{}
	}
}

// readLog gives the newest lines first. Without Sys.Syslog it gives the caller's own, and no error.
func (s *Sim) readLog(c *call) (reply, error) {
	rows, all, most := []object{}, s.can(c, "/", "Sys.Syslog"), c.params.number("max", 0)
	if most == 0 {
		most = 50
	}
	for _, l := range slices.Backward(s.log.lines) {
		if len(rows) < most && (all || l.user == c.user) {
			rows = append(rows, object{
				"id": fmt.Sprint(l.uid, ":", l.node), "uid": l.uid, "time": l.time, "pri": 6, "tag": "pvedaemon", "pid": 1200,
				"node": l.node, "user": l.user, "msg": l.text,
			})
		}
	}
	return rows, nil
}

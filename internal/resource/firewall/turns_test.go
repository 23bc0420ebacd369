package firewall_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource/firewall"
)

// jointChange is what a guest's firewall and its groups are to become.
type jointChange struct {
	*rig
	goal   firewall.Goal
	groups [][]proxmox.Rule
}

// beginJointly puts the guest into its groups, and draws new rules for all from those that any has.
func (r *rig) beginJointly(seed uint64) jointChange {
	r.begin(seed)
	r.do(proxmox.Put("/nodes/pve1/qemu/100/firewall/options", proxmox.Params{"enable": "1"}))
	var common, joins []proxmox.Rule
	for _, group := range groupNames {
		join := firewall.Own([]proxmox.Rule{{Match: proxmox.Match{Type: proxmox.GroupRule, Action: group}}})
		r.do(r.read().Add(join[0]))
		r.do(r.read().Move(0, r.IntN(len(r.read().Rules)+1)))
		common, joins = append(common, r.group(group).Rules...), append(joins, join[:min(1, r.IntN(6))]...)
	}
	common = lo.Reject(append(common, r.read().Rules...), func(rule proxmox.Rule, _ int) bool { return rule.Type == proxmox.GroupRule })
	want := r.rules(common, false)
	want = firewall.Own(slices.Insert(want, r.IntN(len(want)+1), joins...))
	return jointChange{
		rig: r, goal: firewall.Goal{Rules: &want, Filters: map[string]firewall.Filter{"net0": {Addresses: r.addresses(), Off: r.IntN(2) == 0}}},
		groups: lo.Map(groupNames, func(string, int) []proxmox.Rule { return firewall.Own(r.rules(common, false)) }),
	}
}

func (c jointChange) courses() (proxmox.Config, []firewall.Course) {
	have := c.read()
	courses := []firewall.Course{{Rules: have.Rules, Steps: firewall.Steps(have, c.goal)}}
	for i, name := range groupNames {
		group := c.group(name)
		courses = append(courses, firewall.Course{Group: name, Rules: group.Rules, Steps: firewall.GroupSteps(group, c.groups[i])})
	}
	return have.Options, courses
}

// round sends what a pass may: the guest's step, one group's, or both in either order. Any may be lost.
func (c jointChange) round(sent func(proxmox.Write)) (turns []firewall.Turn, moved bool) {
	options, courses := c.courses()
	turns = firewall.TakeTurns(options, courses)
	going := lo.Filter(c.Perm(len(courses)), func(i, _ int) bool { return turns[i] == firewall.Goes && len(courses[i].Steps) > 0 })
	going = lo.UniqBy(going, func(i int) bool { return i == 0 })
	for _, i := range lo.Subset(going, 0, pick[uint](c.rig, 1, 2, 2)) {
		c.do(courses[i].Steps[0].Write)
		sent(courses[i].Steps[0].Write)
	}
	return turns, len(going) > 0
}

// force takes the steps that are left, in any order, and reports whether there were any.
func (c jointChange) force() (left bool) {
	_, courses := c.courses()
	for _, course := range courses {
		for _, step := range course.Steps {
			delete(step.Write.Params, "digest")
			c.do(step.Write)
			left = true
		}
	}
	return left
}

func TestAGuestAndItsGroupsAreNeverMoreOpenThanBeforeAndAfter(t *testing.T) {
	r, seeds, ordered, held := start(t), lo.Ternary(os.Getenv("PVEBOX_TEST_LONG") == "", 50, 2000), 0, 0
	for seed := range uint64(seeds) {
		c := r.beginJointly(seed)
		verdicts, story := [][]bool{r.Admits(vmid, packets...)}, fmt.Sprintf("seed %d: from %q, %q and %q", seed, r.Firewall(vmid), r.SecurityGroup("shared"), r.SecurityGroup("other"))
		var turns [][]firewall.Turn
		for moved := true; moved; {
			var now []firewall.Turn
			now, moved = c.round(func(w proxmox.Write) {
				verdicts, story = append(verdicts, r.Admits(vmid, packets...)), fmt.Sprintf("%s\n%d: %s %s %v", story, len(verdicts), w.Method, w.Path, w.Params)
			})
			turns = append(turns, now)
		}
		switch left := c.force(); {
		case left && !slices.Contains(turns[len(turns)-1], firewall.Stuck):
			t.Fatalf("%s\nall wait for each other, and none is said to be stuck", story)
		case left:
			held++
		case slices.Contains(slices.Concat(turns...), firewall.Waits):
			ordered++
		}
		first, last := verdicts[0], r.Admits(vmid, packets...)
		for step, now := range verdicts {
			for i, packet := range packets {
				if now[i] && !first[i] && !last[i] {
					t.Fatalf("%s\nafter step %d, and neither before nor after the change, %+v is let through", story, step, packet)
				}
			}
		}
	}
	t.Logf("of %d changes, %d took turns and %d were held", seeds, ordered, held)
	if ordered < seeds/10 || held > seeds/10 {
		t.Error("too few take turns to prove anything, or too many are held")
	}
}

// listOf reads rules such as "DROP source=10.0.0.0/8; ACCEPT proto=tcp port=22; group".
func listOf(text string) (rules []proxmox.Rule) {
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		m := proxmox.Match{Type: lo.Ternary(strings.HasPrefix(words[0], "group"), proxmox.GroupRule, "in"), Action: words[0]}
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			*map[string]*string{"type": &m.Type, "source": &m.Source, "proto": &m.Proto, "port": &m.Port, "macro": &m.Macro, "on": &m.Interface}[key] = value
		}
		rules = append(rules, proxmox.Rule{Match: m})
	}
	return firewall.Own(rules)
}

func course(group, have, want string) firewall.Course {
	return firewall.Course{Group: group, Rules: listOf(have), Steps: firewall.GroupSteps(proxmox.RuleList{Rules: listOf(have)}, listOf(want))}
}

func TestTwoStepsThatAreSafeOnlyAloneDoNotGoSideBySide(t *testing.T) {
	const drop, ssh = "DROP source=10.9.0.0/16; ", "ACCEPT proto=tcp port=22"
	turns := firewall.TakeTurns(nil, []firewall.Course{
		course("", drop+"group; group2", "group; group2"), course("group", drop+"DROP proto=udp", "DROP proto=udp"), course("group2", ssh, drop+ssh),
	})
	if want := []firewall.Turn{firewall.Waits, firewall.Goes, firewall.Goes}; !slices.Equal(turns, want) {
		t.Errorf("the turns are %v, want %v", turns, want)
	}
}

func TestAFilterNarrowsBeforeAGroupOpensAndWidensAfterItHasClosed(t *testing.T) {
	const closed, open = "DROP type=out", "DROP type=out proto=udp"
	have := proxmox.Firewall{RuleList: proxmox.RuleList{Rules: listOf("group")}, Sets: map[string]proxmox.IPSet{"ipfilter-net0": {
		Entries: []proxmox.IPSetEntry{{CIDR: own[0].String(), Comment: "pvebox"}, {CIDR: own[1].String(), Comment: "pvebox"}},
	}}}
	for _, c := range []struct {
		addresses int
		from, to  string
		want      []firewall.Turn
	}{
		{1, closed, open, []firewall.Turn{firewall.Goes, firewall.Waits}},
		{3, open, closed, []firewall.Turn{firewall.Waits, firewall.Goes}},
		{3, closed, open, []firewall.Turn{firewall.Goes, firewall.Goes}},
	} {
		steps := firewall.Steps(have, firewall.Goal{Filters: map[string]firewall.Filter{"net0": {Addresses: own[:c.addresses]}}})
		if turns := firewall.TakeTurns(nil, []firewall.Course{{Rules: have.Rules, Steps: steps}, course("group", c.from, c.to)}); !slices.Equal(turns, c.want) {
			t.Errorf("%+v: the turns are %v", c, turns)
		}
	}
}

// The guest's drop of one thing becomes that of another, while its group's accept changes likewise.
// The guest can go first if what the group accepts now is no part of what the guest no longer drops, or is still dropped or accepted in the end.
func TestWhatIsKnownOfRulesThatOverlap(t *testing.T) {
	for _, c := range []struct {
		name, dropped, drops, accepted, accepts string
		goes                                    bool
	}{
		{"other ports", "proto=tcp port=23:80", "proto=udp", "proto=tcp port=22,81", "proto=icmp", true},
		{"a port at the edge of a range", "proto=tcp port=23:80", "proto=udp", "proto=tcp port=22,80", "proto=icmp", false},
		{"a protocol by its number", "proto=6", "proto=udp", "proto=tcp", "proto=icmp", false},
		{"a protocol by a name that is not known", "proto=47", "proto=udp", "proto=gre", "proto=icmp", false},
		{"a port by its name", "proto=tcp port=22", "proto=udp", "proto=tcp port=ssh", "proto=icmp", false},
		{"other networks", "source=10.0.0.0/9", "proto=udp", "source=10.128.0.0-10.128.0.9", "proto=icmp", true},
		{"the last address of a network", "source=10.0.0.0/9", "proto=udp", "source=10.127.255.255", "proto=icmp", false},
		{"another IP version", "source=0.0.0.0/0", "proto=udp", "source=::/0", "proto=icmp", true},
		{"another direction", "type=out", "proto=udp", "proto=tcp", "proto=icmp", true},
		{"another NIC's drop does not stand in", "on=net0", "on=net1", "proto=tcp", "proto=icmp", false},
		{"a macro may be any port", "macro=ssh", "proto=udp", "proto=tcp port=80", "proto=icmp", false},
		{"but is the same everywhere", "source=10.0.0.0/8", "macro=ssh", "macro=ssh", "proto=icmp", true},
		{"an IP set may be the guest's own", "proto=tcp", "source=+office", "source=+office", "proto=icmp", false},
		{"a list that becomes two rules", "source=10.0.0.0/8", "proto=udp", "proto=tcp port=22,80", "proto=tcp port=22; ACCEPT proto=tcp port=80", true},
		{"a list that loses a part", "source=10.0.0.0/8", "proto=udp", "proto=tcp port=22,80", "proto=tcp port=22; ACCEPT proto=tcp port=81", false},
	} {
		turns := firewall.TakeTurns(nil, []firewall.Course{
			course("", "DROP "+c.dropped+"; group", "DROP "+c.drops+"; group"), course("group", "ACCEPT "+c.accepted, "ACCEPT "+c.accepts),
		})
		if (turns[0] == firewall.Goes) != c.goes {
			t.Errorf("%s: the turns are %v; that the guest goes should be %t", c.name, turns, c.goes)
		}
	}
}

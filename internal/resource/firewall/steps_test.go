package firewall_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/firewall"
)

const vmid = 100

var groupNames = []string{"shared", "other"}

var (
	own   = []netip.Addr{netip.MustParseAddr("192.0.2.5"), netip.MustParseAddr("192.0.2.6"), netip.MustParseAddr("2001:db8::5")}
	peers = []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.1.0.1"), netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("2001:db8:1::1")}
)

// packets has one of each sort that the random rules can tell apart.
var packets = func() (all []pvesim.Packet) {
	for _, address := range own {
		for _, peer := range peers {
			for _, p := range []pvesim.Packet{{Proto: "tcp", ToPort: 22}, {Proto: "tcp", ToPort: 80}, {Proto: "tcp", ToPort: 443}, {Proto: "udp", ToPort: 53}} {
				in, out := p, p
				in.From, in.To, out.From, out.To, out.Out = peer, address, address, peer, true
				if peer.Is4() == address.Is4() {
					all = append(all, in, out)
				}
			}
		}
	}
	return all
}()

// rig is a guest's firewall in the simulator, read as pvebox reads it.
type rig struct {
	*pvesim.Sim
	*rand.Rand
	t      *testing.T
	client proxmox.Firewalls
	guest  *proxmox.Guest
}

func start(t *testing.T) *rig {
	r := &rig{t: t, guest: &proxmox.Guest{VMID: vmid, Kind: model.KindQEMU, Node: "pve1"}, Sim: pvesim.StartTest(t, pvesim.Spec{})}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.CAPEM())
	r.client.Client = proxmox.New(proxmox.Options{Access: proxmox.Access{URLs: []string{r.URL()}, Token: model.NewSecret(r.Token()), RootCAs: roots}})
	r.do(proxmox.Put("/cluster/firewall/options", proxmox.Params{"enable": "1"}))
	return r
}

func (r *rig) do(w proxmox.Write) {
	r.t.Helper()
	if _, err := r.Do(w.Method, w.Path, pvesim.Options(w.Params)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) read() proxmox.Firewall {
	r.t.Helper()
	f, err := r.client.Of(context.Background(), r.guest)
	if err != nil {
		r.t.Fatal(err)
	}
	return f
}

func (r *rig) group(name string) proxmox.RuleList {
	return lo.Must(r.client.Rules(context.Background(), proxmox.GroupRules(name)))
}

func pick[T any](r *rig, choices ...T) T { return choices[r.IntN(len(choices))] }

// rule draws from few enough that they overlap, and that two lists have some in common.
func (r *rig) rule(groups bool) proxmox.Rule {
	if groups && r.IntN(8) == 0 {
		return proxmox.Rule{Match: proxmox.Match{Type: proxmox.GroupRule, Action: pick(r, groupNames...)}}
	}
	m := proxmox.Match{Type: pick(r, "in", "in", "out"), Action: pick(r, "ACCEPT", "ACCEPT", "DROP", "REJECT")}
	if m.Port = pick(r, "", "22", "22:80", "80,443"); m.Port != "" {
		m.Proto = "tcp"
	}
	if peer := pick(r, "", "", "10.0.0.0/8", "10.0.0.0/16"); m.Type == "in" {
		m.Source = peer
	} else {
		m.Dest = peer
	}
	return proxmox.Rule{Match: m, Comment: pick(r, "", "", "", "why")}
}

// rules draws a list, partly from another.
func (r *rig) rules(from []proxmox.Rule, groups bool) (rules []proxmox.Rule) {
	for range r.IntN(7) {
		if rule := r.rule(groups); len(from) > 0 && r.IntN(3) > 0 {
			rules = append(rules, proxmox.Rule{Match: pick(r, from...).Match})
		} else {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (r *rig) addresses() []netip.Addr {
	return lo.Filter(own, func(netip.Addr, int) bool { return r.IntN(2) == 0 })
}

// scatter fills a list with rules of pvebox's and of people's, some of them disabled or there twice.
func (r *rig) scatter(of proxmox.RulesOf, groups bool) {
	for _, rule := range r.rules([]proxmox.Rule{r.rule(groups), r.rule(groups), r.rule(groups), r.rule(groups), r.rule(groups)}, groups) {
		if rule.Disabled = r.IntN(8) == 0; r.IntN(3) > 0 {
			rule = firewall.Own([]proxmox.Rule{rule})[0]
		}
		r.do(proxmox.RuleList{Of: of}.Add(rule))
	}
}

// begin makes a new guest and new security groups, each with a firewall at random.
func (r *rig) begin(seed uint64) {
	r.Rand = rand.New(rand.NewPCG(seed, 18))
	if seed > 0 {
		for _, group := range groupNames {
			for range r.SecurityGroup(group) {
				r.do(proxmox.RuleList{Of: proxmox.GroupRules(group)}.Remove(0))
			}
			r.do(proxmox.Delete(string(proxmox.GroupRules(group)), nil))
		}
		r.do(r.guest.Ref().Destroy())
	}
	if _, err := r.AddGuest(pvesim.Guest{VMID: vmid, Config: pvesim.Options{"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0,firewall=1"}}); err != nil {
		r.t.Fatal(err)
	}
	for _, group := range groupNames {
		r.do(proxmox.Post("/cluster/firewall/groups", proxmox.Params{"group": group}))
		r.scatter(proxmox.GroupRules(group), false)
	}
	r.scatter(r.guest.Ref().Rules(), true)
	r.do(proxmox.Put("/nodes/pve1/qemu/100/firewall/options", proxmox.Params{
		"enable": pick(r, "1", "1", "1", "0"), "policy_in": pick(r, "DROP", "DROP", "ACCEPT"), "policy_out": pick(r, "ACCEPT", "DROP"), "ipfilter": pick(r, "0", "0", "0", "1"),
	}))
	if f, set := (proxmox.Firewall{Guest: r.guest.Ref()}), pick(r, "", "ipfilter-net0", "ipfilter-net0", "pvebox-net0"); set != "" {
		r.do(f.CreateSet(set, "pvebox"))
		for _, address := range r.addresses() {
			r.do(f.AddAddress(set, address.String(), "pvebox"))
		}
	}
}

// follow sends the first step that a fresh read gives, until none is left: just what becomes of a
// series that is stopped after every request. It holds each state against the first and the last.
func (r *rig) follow(what string, lines func() []string, steps func() []firewall.Step) {
	r.t.Helper()
	theirs := func(lines []string) []string {
		return lo.Reject(lines, func(line string, _ int) bool { return strings.Contains(line, "# pvebox") })
	}
	twice := func(lines []string) []string {
		return lo.FindDuplicates(lo.FilterMap(lines, func(line string, _ int) (string, bool) {
			rule, _, ours := strings.Cut(strings.TrimPrefix(line, "|"), "# pvebox")
			return rule, ours
		}))
	}
	foreseen, before := steps(), lines()
	verdicts, story := [][]bool{r.Admits(vmid, packets...)}, fmt.Sprintf("%s: from %q", what, r.Firewall(vmid))
	for left := foreseen; len(left) > 0; left = steps() {
		if sent := len(verdicts) - 1; len(left) != len(foreseen)-sent || left[0].Write.Path != foreseen[sent].Write.Path {
			r.t.Fatalf("%s\nstep %d is not the one that the plan showed", story, sent)
		}
		r.do(left[0].Write)
		verdicts, story = append(verdicts, r.Admits(vmid, packets...)), fmt.Sprintf("%s\n%d: %s %s: %q", story, len(verdicts), left[0].Write.Method, left[0].Write.Path, lines())
		if now := lines(); !slices.Equal(theirs(now), theirs(before)) {
			r.t.Fatalf("%s\npeople's rules have changed", story)
		} else if len(lo.Without(twice(now), twice(before)...)) > 0 {
			r.t.Fatalf("%s\na rule is there twice", story)
		}
	}
	first, last := verdicts[0], verdicts[len(verdicts)-1]
	for step, now := range verdicts {
		for i, packet := range packets {
			if now[i] != first[i] && now[i] != last[i] {
				r.t.Fatalf("%s\nafter step %d, and neither before nor after the change, %+v is %s", story, step, packet, lo.Ternary(now[i], "let through", "dropped"))
			}
		}
	}
}

// expectRules checks that a list has the wanted rules in their order, and no others of pvebox's.
func (r *rig) expectRules(have, want []proxmox.Rule) {
	r.t.Helper()
	left := want
	for _, rule := range have {
		if len(left) > 0 && rule.Match == left[0].Match && !rule.Disabled {
			left = left[1:]
		}
	}
	ours := lo.Filter(have, func(rule proxmox.Rule, _ int) bool { return strings.HasPrefix(rule.Comment, "pvebox") })
	if len(left) > 0 || !lo.Every(want, ours) || len(lo.FindDuplicates(ours)) > 0 {
		r.t.Fatalf("got %+v\nwant %+v", have, want)
	}
}

func TestEachPacketGetsTheOldVerdictOrTheNewAfterEveryStep(t *testing.T) {
	r := start(t)
	for seed := range uint64(lo.Ternary(os.Getenv("PVEBOX_TEST_LONG") == "", 60, 2000)) {
		r.begin(seed)
		want, filter := firewall.Own(r.rules(r.read().Rules, true)), firewall.Filter{Addresses: r.addresses(), Off: r.IntN(4) == 0}
		goal := firewall.Goal{Enable: new(r.IntN(5) > 0), Rules: &want, Filters: map[string]firewall.Filter{"net0": filter}}
		r.follow(fmt.Sprint("the guest of seed ", seed), func() []string { return r.Firewall(vmid).Rules }, func() []firewall.Step { return firewall.Steps(r.read(), goal) })

		r.expectRules(r.read().Rules, want)
		sets := lo.Ternary(filter.Off, "map[]", fmt.Sprintf("map[ipfilter-net0:%v]", filter.Addresses))
		if f := r.Firewall(vmid); fmt.Sprint(f.Sets) != sets || (f.Options["enable"] == "1") != *goal.Enable {
			t.Fatalf("seed %d: got %v, want %s and enable %t", seed, f, sets, *goal.Enable)
		}

		group := func() proxmox.RuleList { return r.group("shared") }
		want = firewall.Own(r.rules(group().Rules, false))
		r.follow(fmt.Sprint("the group of seed ", seed), func() []string { return r.SecurityGroup("shared") }, func() []firewall.Step { return firewall.GroupSteps(group(), want) })
		r.expectRules(group().Rules, want)
	}
}

// parse reads rules as one letter each: a capital is one of people's, and a "|" disables the next.
func parse(letters string) (rules []proxmox.Rule) {
	for i, letter := range letters {
		rule := proxmox.Rule{Disabled: i > 0 && letters[i-1] == '|', Match: proxmox.Match{Type: "in", Action: "ACCEPT", Proto: "tcp", Port: fmt.Sprint(letter | ' ')}}
		if letter == 'x' {
			rule.Action = "DROP"
		}
		if letter >= 'a' {
			rule.Comment = "pvebox"
		}
		if letter != '|' {
			rules = append(rules, rule)
		}
	}
	return rules
}

func TestWhereRulesGoAndHowManyRequestsThatTakes(t *testing.T) {
	r := start(t)
	for i, c := range []struct {
		name, have, want, ends string
		requests               int
	}{
		{"accepts into an empty list take one each", "", "abc", "abc", 3},
		{"a drop must be there before what it overrules", "", "xa", "xa", 4},
		{"people's rules decide first", "PQ", "a", "PQa", 3},
		{"a new rule joins its neighbours", "aPbQ", "abc", "aPbcQ", 3},
		{"one rule for another is one edit", "aPbQ", "ac", "aPcQ", 1},
		{"a rule moves up, past people's too", "aPb", "ba", "baP", 1},
		{"a rule of people's stands in", "PAQ", "ab", "PAbQ", 3},
		{"but not out of order", "AB", "ba", "bAB", 1},
		{"a rule that somebody disabled is enabled", "a|b", "ab", "ab", 1},
		{"a request that arrived twice is undone", "aPa", "a", "aP", 1},
		{"only pvebox's are deleted", "aP|QbA", "", "P|QA", 2},
	} {
		r.guest.VMID = vmid + i
		for _, rule := range slices.Backward(parse(c.have)) {
			r.do(proxmox.RuleList{Of: r.guest.Ref().Rules()}.Add(rule))
		}
		steps := firewall.GroupSteps(r.read().RuleList, parse(c.want))
		for _, step := range steps {
			delete(step.Write.Params, "digest")
			r.do(step.Write)
		}
		if got := r.read().Rules; !slices.Equal(got, parse(c.ends)) || len(steps) != c.requests {
			t.Errorf("%s: %d requests give %q", c.name, len(steps), r.Firewall(r.guest.VMID).Rules)
		}
	}
}

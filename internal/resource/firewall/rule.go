package firewall

import (
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/intent"
)

// mark is the comment of all that pvebox has made in a firewall, or its start.
const mark = "pvebox"

const accept = "ACCEPT"

func isMarked(comment string) bool { return comment == mark || strings.HasPrefix(comment, mark+":") }

func isOwn(r proxmox.Rule) bool { return isMarked(r.Comment) }

// Own makes some rules pvebox's. A second rule with the same match would never be reached, so is left out.
func Own(rules []proxmox.Rule) []proxmox.Rule {
	return lo.Map(lo.UniqBy(rules, func(r proxmox.Rule) proxmox.Match { return r.Match }), func(r proxmox.Rule, _ int) proxmox.Rule {
		r.Comment = strings.TrimSuffix(mark+": "+strings.TrimSpace(model.Line(r.Comment, 200)), ": ")
		return r
	})
}

// remarkOf is a comment without the mark.
func remarkOf(r proxmox.Rule) string {
	if !isOwn(r) {
		return r.Comment
	}
	return strings.TrimLeft(strings.TrimPrefix(r.Comment, mark), ": ")
}

// rulesOf stops once it is past the most that a list may have.
func rulesOf(entries []intent.Entry) (all []proxmox.Rule) {
	for _, e := range entries {
		rules, _ := e.Rules() // The parser has checked them.
		if all = append(all, rules...); len(all) > intent.MaxRules {
			break
		}
	}
	return all
}

// describe gives a rule as plans and baselines have it: "in accept tcp port 22 from 192.0.2.0/24".
func describe(r proxmox.Rule) string {
	words := []string{r.Type, lo.Ternary(r.Type == proxmox.GroupRule, r.Action, strings.ToLower(r.Action))}
	for _, part := range [][2]string{
		{"", r.Macro}, {"", r.Proto}, {"", r.ICMPType}, {"port ", r.Port}, {"from ", r.Source}, {"from port ", r.SourcePort},
		{"to ", r.Dest}, {"on ", r.Interface}, {"log ", r.Log},
	} {
		if part[1] != "" {
			words = append(words, part[0]+part[1])
		}
	}
	if remark := remarkOf(r); remark != "" {
		words = append(words, "("+remark+")")
	}
	if r.Disabled {
		words = append(words, "[off]")
	}
	return strings.Join(words, " ")
}

func describeAll(rules []proxmox.Rule) string {
	return strings.Join(lo.Map(rules, func(r proxmox.Rule, _ int) string { return describe(r) }), "; ")
}

// ruleFingerprint stands for pvebox's rules in a list.
func ruleFingerprint(rules []proxmox.Rule) string {
	return model.Hash(describeAll(lo.Filter(rules, func(r proxmox.Rule, _ int) bool { return isOwn(r) })))
}

package proxmox

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// ring makes a log from lines such as "a7", oldest first: the node a's seventh, about the guest 107.
func ring(text string) (lines []logLine) {
	for word := range strings.FieldsSeq(text) {
		word, at, _ := strings.Cut(word, "@")
		lines = append(lines, logLine{lineID{scalar(word[:1]), scalar(word[1:]), scalar(at)}, scalar("update VM 10" + word[1:] + ": -cores 2")})
	}
	slices.Reverse(lines)
	return lines
}

func TestLostLinesAreNoticed(t *testing.T) {
	for _, c := range []struct {
		name, before, after string
		complete            bool
		named               []int
	}{
		{"nothing new", "a1 b1", "a1 b1", true, nil},
		{"new lines", "a1 b1", "a1 b1 a2 b2 a3", true, []int{102, 103}},
		{"old lines have left", "a1 a2 a3", "a3 a4", true, []int{104}},
		{"a quiet node speaks", "a1", "a1 b7", true, []int{107}},
		{"a merge sorts a line in", "a1 b1 a2", "a1 b1 b2 a2", true, []int{102}},
		{"the first lines ever", "", "a1 a2", true, []int{101, 102}},
		{"a gap", "a1 b1", "a1 b1 a3", false, []int{103}},
		{"another node's lines may have left", "b1 a1", "a2 a3", false, []int{102, 103}},
		{"a node has restarted", "a1 a2", "a1 a2 a1@9", false, []int{101}},
		{"the only node has restarted", "a1 a2", "", false, nil},
		{"lines came and went", "", "a5", false, []int{105}},
	} {
		mark, first := (*logMark)(nil).advance(ring(c.before))
		_, news := mark.advance(ring(c.after))
		if named := slices.Sorted(maps.Keys(news.named)); first.complete || news.complete != c.complete || !slices.Equal(named, c.named) {
			t.Errorf("%s: complete is %t, and %v are named; want %t and %v", c.name, news.complete, named, c.complete, c.named)
		}
	}
}

func TestGuestsThatALineNames(t *testing.T) {
	for line, want := range map[string][]int{
		"update VM 100: -description VM 200":                                                     {100},
		"delete snapshot VM 100: nightly":                                                        {100},
		"starting task UPID:pve1:00001000:00010000:66000000:vzstart:101:root@pam:":               {101},
		"end task UPID:pve1:00001000:00010000:66000000:qmmove:100-scsi0>101-scsi1:a@pve!b: VM 7": {100, 0, 101, 1},
		"starting task UPID:pve1:00001000:00010000:66000000:vzdump::root@pam:":                   nil,
		"successful auth for user 'VM 100@pam'":                                                  nil,
	} {
		if got := guestsIn(line); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}
